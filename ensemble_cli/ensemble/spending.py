"""What is trained, in which order, and where a time limit's spare time goes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice

import numpy as np

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.errors import counted
from ensemble_cli.ensemble.dependants import Dependants
from ensemble_cli.ensemble.graph import Graph, ModelNode
from ensemble_cli.ensemble.members import Members
from ensemble_cli.ensemble.search import Search
from ensemble_cli.ensemble.seeds import next_seeds
from ensemble_cli.metrics import Metric
from ensemble_cli.rules.base import TrainingRows
from ensemble_cli.rules.linear import learn_linear
from ensemble_cli.training.evidence import trial_fits
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.scheduler import Outcome
from ensemble_cli.training.trainer import Trainer

_SAMPLE_CELLS = 5_000_000


class Spending:
    """`members` gives those that there are so far, with every outcome yielded before."""

    def __init__(
        self,
        graph: Graph,
        plans: list[Plan],
        plan: Callable[..., Plan],
        trainer: Trainer,
        metric: Metric,
        members: Callable[[], Members],
    ) -> None:
        self.graph, self.trainer, self.metric, self.members = graph, trainer, metric, members
        self.declared = [own for own in plans if graph.models[own.name].declared]
        self.built_in = [own for own in plans if own not in self.declared]
        self.plan, self.search = plan, Search(graph, self.built_in, plan, trainer)
        self.finished: dict[str, Plan] = {}
        self.dependants = Dependants(graph, plan, trainer, metric, self.search.nodes, self.finished)
        # A trial judges by squared errors, which say little of another loss on a quantity.
        is_quantity = trainer.setting.workload.target.task.is_regression
        self.has_trials = (not is_quantity or metric.loss == "squared") and any(
            map(trial_fits, plans)
        )

    def outcomes(self) -> Iterator[tuple[Outcome, ModelNode]]:
        for outcome in self._in_stages():
            node = self.search.nodes[outcome.plan.name]
            if outcome.status == "done":
                self.finished[node.name] = outcome.plan
            if outcome.status != "skipped" or not node.steps:
                yield outcome, node

    def _in_stages(self) -> Iterator[Outcome]:
        stored = list(self.search.stored()) if self.graph.is_searched else []
        if stored:
            self.trainer.listener.say(f"Taking {counted(len(stored), 'variant')} from the store.")
        plans = sorted(self.declared, key=self.trainer.estimates.rough) + self.built_in + stored
        if waiting := self.graph.dependants:
            teachers = {name for node in waiting for name in node.inputs}
            first = [plan for plan in plans if plan in self.declared or plan.name in teachers]
            plans = [plan for plan in plans if plan not in first]
            yield from self.trainer.train(first)
            yield from self.dependants.outcomes(others_wait=any(plan.pending for plan in plans))
        optional, is_searched = self._optional(self.built_in), self.graph.is_searched
        yield from self.trainer.train(plans, len(self.finished), optional, is_searched)
        yield from self.dependants.unfinished()
        if self.trainer.budget and self.built_in and self.finished:
            yield from self._variants() if self.graph.is_searched else ()
            yield from self._seeds()
            yield from self._left_out()

    def _optional(self, plans: Iterable[Plan]) -> list[str]:
        return [plan.name for plan in plans if self.has_trials]

    def _variants(self) -> Iterator[Outcome]:
        """Each round also gives one member that was given up another chance."""
        say, rounds, waiting = self.trainer.listener.say, count(), iter(self._unfinished())
        while self._has_time():
            plans = self.search.next_round(weights := self._weights(), self.has_trials)
            if not (plans := [*plans, *map(self.plan, islice(waiting, 1 if plans else None))]):
                break
            if not next(rounds):
                say("Searching for variants of the members that help.")
            rivals = [plan for name, plan in self.finished.items() if weights.get(name)]
            yield from self.trainer.train(plans, len(weights), self._optional(plans), True, rivals)
        if not self.search.places(self.finished):
            say("The search has all the variants that this table allows; more seeds follow.")

    def _seeds(self) -> Iterator[Outcome]:
        seeded = {
            n: plan for n, plan in self.finished.items() if _is_built_in(self.search.nodes[n])
        }
        while self._has_time() and (
            more := next_seeds(seeded, self.members().stored, self._weights, self.trainer)
        ):
            for outcome in self.trainer.train(more, len(self.finished)):
                del seeded[outcome.plan.name]
                if outcome.status == "done" and not outcome.plan.stored().cut_short:
                    seeded[outcome.plan.name] = outcome.plan
                    yield outcome

    def _left_out(self) -> Iterator[Outcome]:
        """Time that nothing else can use. A member that is still skipped keeps its first reason."""
        plans = [self.plan(node) for node in self._unfinished()]
        for outcome in self.trainer.train(plans, len(self.finished)):
            if outcome.status != "skipped" or outcome.plan.name not in self.members().missing:
                yield outcome

    def _unfinished(self) -> list[ModelNode]:
        failed = {name for name, own in self.members().missing.items() if own.status == "failed"}
        names = (plan.name for plan in self.built_in)
        return [self.graph.models[n] for n in names if n not in self.finished and n not in failed]

    def _has_time(self) -> bool:
        return self.trainer.spare_seconds(len(self.finished)) > 0

    def _weights(self) -> dict[str, float]:
        """Those of the trained members, in a blend by least squares."""
        done, target = self.members().done, self.trainer.setting.workload.scored
        values = [done[name].predictions.oof for name in self.finished]
        rows, spec = np.arange(len(target)), EnsembleSpec(rule="linear")
        training = TrainingRows(values, np.zeros(len(values)), rows, target, self.metric, spec)
        weights = learn_linear(training.sampled(_SAMPLE_CELLS // len(values)))["weights"]
        return dict(zip(self.finished, weights, strict=True))


def _is_built_in(node: ModelNode) -> bool:
    return not (node.declared or node.trial)
