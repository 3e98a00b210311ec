"""Turns the graph's models into members, by training what the store lacks."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.combine import decide
from ensemble_cli.core.errors import some
from ensemble_cli.core.events import duration
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble import other_folds
from ensemble_cli.ensemble.devices import placed
from ensemble_cli.ensemble.graph import Graph, ModelNode
from ensemble_cli.ensemble.members import Member, Members, Missing, compact
from ensemble_cli.ensemble.spending import Spending
from ensemble_cli.metrics import Metric
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.scheduler import Outcome
from ensemble_cli.training.trainer import Trainer

_MOST_STORED_SHOWN = 30


@dataclass(frozen=True)
class ModelTraining:
    project: Project
    dataset: Dataset
    metric: Metric
    graph: Graph
    trainer: Trainer
    _records: dict[str, float] = field(default_factory=dict)

    def plan(self, node: ModelNode, **changes: Any) -> Plan:
        spec = placed(node, self.project.options.device, self.trainer)
        return self.trainer.plan(node.name, spec, **changes)

    def run(self, plans: list[Plan], members: Members) -> Iterator[Members]:
        """Adds to `members`, and yields them each time that they grow."""
        trains = any(plan.pending for plan in plans)
        spending = Spending(
            self.graph, plans, self.plan, self.trainer, self.metric, lambda: members
        )
        for outcome, node in spending.outcomes():
            yield (members := members.plus(self._member(outcome, node)))
        yield (members := replace(members, aside=spending.dependants.keys))
        if (budget := self.trainer.budget) is None:
            return
        members = self._without_starved(members)
        if not (members.done or members.failed):
            members, trains = members.plus(*self._fallback()), True
        if trains and members.stored and time.monotonic() > budget.deadline:
            self.trainer.listener.note("Went over the time limit, so that one model could finish.")
        yield members

    def _member(self, outcome: Outcome, node: ModelNode) -> Member | Missing:
        plan = outcome.plan
        if outcome.status != "done":
            return Missing(node, outcome.status, outcome.why)
        member, is_new = self.member(node, plan.stored()), any(fit.started for fit in plan.fits)
        is_listed = len(self.graph.models) <= _MOST_STORED_SHOWN and not (node.steps or node.trial)
        if not (is_new or is_listed or node.trial):
            return member
        score = self.metric.score(member.predictions, plan.setting.workload.scored)
        if self._is_news(node, score) and (is_new or is_listed):
            how = duration(member.predictions.seconds) if is_new else "stored"
            how += f", {plan.spec.seeds} seeds" * (plan.spec.seeds > 1)
            how += ", cut short" * any(fit.last_round for fit in plan.fits)
            self.trainer.listener.say(f"  {node.name:<24} {self.metric.name} {score:.6g}  ({how})")
        return member

    def _is_news(self, node: ModelNode, score: float) -> bool:
        """Of a search, only a trial that is its best so far."""
        record = self._records.get(node.entry, -np.inf)
        self._records[node.entry] = max(record, self.metric.sign * score)
        return not node.trial or self.metric.sign * score > record

    def member(self, node: ModelNode, stored: StoredModel) -> Member:
        store, workload = self.trainer.setting.store, self.trainer.setting.workload
        oof, test = stored.values(store, workload.folds, workload.target.task.width)
        if self._loses_rare_classes(oof := oof[workload.folds.scored]):
            # Not a refit, so that a change of metric still trains nothing.
            stored = stored.with_one_fit()
            test = stored.test_values(store)
        small, threshold = self.graph.single_precision, stored.spec.get("threshold", 0.5)
        oof, test = compact(oof, small), None if test is None else compact(test, small)
        made = Predictions(node.name, oof, test, node.output, "trained", stored.identity)
        return Member(node, replace(made, seconds=stored.seconds, threshold=threshold), stored)

    def _loses_rare_classes(self, oof: Array) -> bool:
        """The mean of models that give only 0 or 1 is a vote. If each finds under half of the
        rarer classes' rows, the vote finds fewer still, which only accuracy does not punish."""
        metric, target = self.metric, self.trainer.setting.workload.scored
        if metric.needs != "label" or metric.loss == "errors" or np.mean(oof % 1 == 0) < 0.95:
            return False
        is_rare = target.y != np.bincount(target.y.ravel()).argmax()
        return bool(np.mean((decide(target.task.by_target(oof)) == target.y)[is_rare]) < 0.5)

    def _without_starved(self, members: Members) -> Members:
        """On too small a sample, a model with large leaves makes no split, and gives a constant."""
        folds = self.dataset.workload.folds
        one_fold = folds.labels[0, folds.scored] == 0
        why = "it learnt nothing from the rows that there was time for"
        starved = {
            name: Missing(member.node, "skipped", why)
            for name, member in members.done.items()
            if _sampled_rows(member) and not np.ptp(member.predictions.oof[one_fold], axis=0).any()
        }
        done = {name: member for name, member in members.done.items() if name not in starved}
        return replace(members, done=done).plus(*starved.values())

    def _fallback(self) -> list[Member | Missing]:
        """A quick model that stops itself, so that even the shortest limit gives a submission."""
        name, spec = "fallback", ModelSpec(type="lightgbm", refit=False)
        while name in (*self.graph.models, *(rule.name for rule in self.graph.rules or ())):
            name += "_"
        self.trainer.listener.note(
            f"No model finished in time, so {name}, a small LightGBM, stands in. "
            "Raise the time limit."
        )
        output = model_output(self.dataset.task)
        node = ModelNode(name=name, output=output, spec=spec, entry=name)
        outcomes = self.trainer.train([self.trainer.plan(name, spec)])
        return [self._member(outcome, node) for outcome in outcomes]


def _sampled_rows(member: Member) -> int | None:
    """The size of the sample that a time limit left it."""
    node, stored = member.node, member.stored
    if not (isinstance(node, ModelNode) and node.is_trained and stored):
        return None
    return rows if (rows := stored.spec.get("max_rows")) != node.spec.max_rows else None


def remarks(members: Members) -> Iterator[str]:
    """On those that are missing, weakened or made on other folds."""
    skipped = {name: why for name, why in members.left_out.items() if name not in members.failed}
    for why in dict.fromkeys(skipped.values()):
        yield f"Skipped {some((name for name in skipped if skipped[name] == why), 12)}: {why}."
    if cut := [n for n, own in members.stored.items() if own.cut_short and not own.is_recalled]:
        yield f"Cut short by the time limit: {some(cut, 12)}."
    for name, member in members.done.items():
        if rows := _sampled_rows(member):
            yield f"For lack of time, {name} learnt from a sample of {rows:,} rows."
    yield from other_folds.remarks(members.predictions)
