"""The declared models that wait for results: searches, and those that learn from pseudo-labels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ensemble_cli.config.schema import PseudoLabelSpec
from ensemble_cli.core.errors import counted, some
from ensemble_cli.ensemble.graph import Graph, ModelNode
from ensemble_cli.ensemble.teaching import Teachers
from ensemble_cli.metrics import Judged, Metric
from ensemble_cli.training.evidence import errors_on
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.sampling import Point, Sampler
from ensemble_cli.training.scheduler import Outcome
from ensemble_cli.training.study import Study, pruning_checks
from ensemble_cli.training.trainer import Trainer

_OF_LABELS = ("label", "top")


@dataclass
class Dependants:
    """`nodes` gains the trials. `finished` must gain each plan as its outcome is yielded."""

    graph: Graph
    plan: Callable[..., Plan]
    trainer: Trainer
    metric: Metric
    nodes: dict[str, ModelNode]
    finished: dict[str, Plan]
    studies: dict[str, Study] = field(default_factory=dict)
    teaching: list[Plan] = field(default_factory=list)

    @property
    def keys(self) -> tuple[str, ...]:
        """Of the fits that a later run needs to take the same steps."""
        plans = [*self.teaching, *(t.plan for study in self.studies.values() for t in study.trials)]
        return tuple(fit.key for plan in plans for fit in plan.fits if fit.about)

    def outcomes(self, others_wait: bool) -> Iterator[Outcome]:
        """Under a time limit, each search gets an equal share with all else that is to come."""
        waiting = self.graph.dependants
        for place, node in enumerate(waiting):
            yield from self._taught(node) if node.spec.pseudo_labels else ()
            if node.trial and node.name in self.finished:
                self.studies[node.entry] = self._study(self.nodes[node.name])
                yield from self._search(node.entry, 1 / (len(waiting) - place + others_wait))

    def unfinished(self) -> Iterator[Outcome]:
        """The searches again, with the time that the others have left."""
        entries = [entry for entry, study in self.studies.items() if study.open]
        for place, entry in enumerate(entries):
            if self.trainer.spare_seconds(len(self.finished)) > 0:
                yield from self._search(entry, 1 / (len(entries) - place))
        for entry, study in self.studies.items():
            self._sum_up(entry, study)

    def _taught(self, node: ModelNode) -> Iterator[Outcome]:
        given = node.spec.pseudo_labels
        assert given
        rivals = [
            self._trials_of(own) if own in list(self.graph.searches) else own
            for own in given.teachers
        ]
        resolved = given.model_copy(update={"teachers": rivals})
        teachers, trainer = Teachers(resolved, self.finished), self.trainer
        if not (teachers.are_finished and self._learn(teachers)):
            yield Outcome(self.plan(node), "skipped", f"{some(given.names)} gave no pseudo-labels")
            return
        self.nodes[node.name] = node = taught_by(node, resolved)
        plan = self.plan(node, pseudo_labels=(labels := teachers.labels(node.spec)))
        if not any(len(own.rows) for own in labels.values()):
            problem = f"{some(given.names)} is sure enough of no test row"
            trainer.listener.note(f"{problem}, so {node.entry} has no pseudo-labels.")
        elif plan.pending:
            rows = round(np.mean([len(np.unique(own.rows)) for own in labels.values()]))
            trainer.listener.say(
                f"{node.entry} also learns from about {counted(rows, 'test row')}."
            )
        trainer.prepare([plan])
        trainer.require_devices([plan])
        trainer.check({("models", node.entry): plan.spec} if plan.pending else {}, True)
        yield from trainer.train([plan], len(self.finished))

    def _learn(self, teachers: Teachers) -> bool:
        plans, budget = list(teachers.plans.values()), self.trainer.budget
        self.teaching += plans
        end = budget.training_end(len(self.finished) + 1) if budget else None
        outcomes = self.trainer.train_aside(plans, end, self.trainer.listener)
        return all(outcome.status == "done" for outcome in outcomes)

    def _trials_of(self, entry: object) -> list[str]:
        nodes = (self.nodes[name] for name in self.finished)
        return [node.name for node in sorted(nodes, key=lambda n: n.trial) if node.entry == entry]

    def _study(self, first: ModelNode) -> Study:
        searched, plan = self.graph.searches[first.entry], self.finished[first.name]

        def trial(number: int, point: Point) -> Plan:
            node = as_trial(first, number, self.graph, point)
            self.nodes[node.name] = node
            return self.plan(node, pseudo_labels=plan.setting.pseudo_labels)

        sampler = Sampler(searched.space, searched.first, plan.seed)
        folds = plan.setting.workload.folds
        checks = [*(pruning_checks(folds) if searched.prunes else ()), folds.splits]
        return Study(sampler, searched.count, trial, checks, partial(_loss, metric=self.metric))

    def _search(self, entry: str, share: float) -> Iterator[Outcome]:
        for outcome in self.trainer.tune(entry, self.studies[entry], share, self.finished):
            is_repeat = self.finished.get(outcome.plan.name) and not any(
                fit.started for fit in outcome.plan.fits
            )
            if outcome.status != "skipped" and not is_repeat:
                yield outcome

    def _sum_up(self, entry: str, study: Study) -> None:
        listener, searched = self.trainer.listener, self.graph.searches[entry]
        done = [trial for trial in study.trials if trial.state == "done"]
        ended = study.count - study.left
        if study.open:
            left = f"{ended} of its {study.count} trials"
            listener.note(f"The time limit stopped {entry} after {left}; the next run goes on.")
        elif study.count < searched.count:
            listener.note(f"{entry} has tried all {study.count} settings of its space.")
        if done:
            best = self.nodes[min(done, key=lambda trial: trial.losses[-1]).plan.name]
            point = ", ".join(f"{k}: {v}" for k, v in searched.point_of(best.spec).items())
            counts = f"{len(done)} of {counted(ended, 'trial')} got all folds and join the blend"
            by = " by its squared error" * (self.metric.needs in _OF_LABELS)
            listener.say(f"{entry}: {counts}. The best{by} is {best.name}, with {{{point}}}.")


def taught_by(node: ModelNode, teachers: PseudoLabelSpec) -> ModelNode:
    return replace(node, spec=node.spec.model_copy(update={"pseudo_labels": teachers}))


def as_trial(first: ModelNode, number: int, graph: Graph, point: Point) -> ModelNode:
    searched = replace(graph.searches[first.entry], spec=first.spec)
    return replace(
        first,
        name=f"{first.entry}_{number}",
        trial=number,
        spec=searched.at(point),
        declared=number == 1,
    )


def _loss(plan: Plan, splits: Sequence[int], metric: Metric) -> float:
    """By the metric, unless that counts labels: their thresholds are tuned only later, and few
    rows give only a few distinct scores."""
    workload, score = plan.setting.workload, math.nan
    if metric.needs not in _OF_LABELS:
        rows = np.concatenate([workload.folds.held_out(split) for split in splits])
        score = metric(Judged(workload.target.take(rows), plan.held_out_of(splits)))
    return (
        float(np.mean(errors_on(plan, splits) ** 2)) if math.isnan(score) else -metric.sign * score
    )
