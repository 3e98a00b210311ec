"""Builds the ensembles over the finished models, and compares everything."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ensemble_cli.core.errors import RunError, some
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble import diversity
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.ensemble.crossfit import Blender
from ensemble_cli.ensemble.graph import Graph, RuleNode
from ensemble_cli.ensemble.levels import have_unlike_outcomes, levelled
from ensemble_cli.ensemble.lineup import default_lineup, narrowed, search_blends
from ensemble_cli.ensemble.members import Member, Members, Missing
from ensemble_cli.ensemble.stack import Nested, Stack
from ensemble_cli.metrics import Metric
from ensemble_cli.rules import stacking
from ensemble_cli.training.budget import OutOfTimeError
from ensemble_cli.training.trainer import Trainer

_DEFAULT_STACK_CELLS = 40_000_000
_DEFAULT_STACK_COLUMNS = 600
_DEFAULT_STACK_PRODUCTS = 400_000_000  # rows times weights; only many classes come to so much


def compare_models(models: Members, trainer: Trainer, metric: Metric) -> Comparison:
    workload, note, entries = trainer.setting.workload, trainer.listener.note, models.predictions
    folds = workload.folds
    comparison = Comparison(workload.scored, folds.for_blending(), metric)
    if metric.needs == "score" and have_unlike_outcomes(workload):
        note(
            "The folds' groups have unlike shares of the classes, so each fold's predictions are "
            "brought to one level before they are ranked together."
        )
        entries = [levelled(entry, comparison.folds, workload.target.task) for entry in entries]
    comparison.add(entries)
    for names in diversity.identical(models.predictions):
        note(f"{some(names)} make identical predictions; one of them is enough.")
    return comparison


def lineup_of(
    graph: Graph, models: Members, comparison: Comparison, dataset: Dataset
) -> list[RuleNode]:
    searches = search_blends(models.searches, dataset.task, comparison.metric)
    if graph.rules is not None:
        declared = {node.name for node in graph.rules}  # as in resolved.yaml
        return [*(node for node in searches if node.name not in declared), *graph.rules]
    nodes = {name: member.node for name, member in models.done.items()}
    trusted = {n: m for n, m in nodes.items() if not models.done[n].predictions.flatters}
    task, folds, cells = dataset.task, dataset.workload.folds, dataset.cells
    lineup = default_lineup(trusted or nodes, task, comparison.metric, folds)
    lineup = [node if node.rule.apply else _affordable(node, comparison, cells) for node in lineup]
    return [*searches, *lineup]


def _affordable(stack: RuleNode, comparison: Comparison, cells: int) -> RuleNode:
    """The default stack at any size: with only the best members, and on a sample of the rows."""
    task, spec = comparison.target.task, stack.spec
    most = max(min(_DEFAULT_STACK_CELLS // cells, _DEFAULT_STACK_COLUMNS // task.width), 2)
    rank = {scores.predictions.name: place for place, scores in enumerate(comparison.ranked())}
    best = sorted(stack.inputs, key=lambda name: rank.get(name, len(rank)))[:most]
    rows = max(_DEFAULT_STACK_PRODUCTS // (len(best) * task.width**2), 1000)
    if rows < len(comparison.target):
        meta = stacking.meta_spec(spec, task, []).model_copy(update={"max_rows": rows})
        spec = spec.model_copy(update={"meta": meta})
    return replace(stack, spec=spec, inputs=tuple(name for name in stack.inputs if name in best))


@dataclass(frozen=True)
class Blending:
    blender: Blender
    trainer: Trainer
    nested: dict[str, Nested]
    names_lacking: bool  # also where an ensemble did not name its inputs

    def run(self, lineup: list[RuleNode], models: list[Predictions]) -> Members:
        """Those that there was no time for are missing, as are declared ones that failed."""
        built = Members().plus(*self._each(lineup, {made.name: made for made in models}))
        if late := [name for name in built.missing if name not in built.failed]:
            self.trainer.listener.note(f"Skipped {some(late, 12)}: no time was left to blend.")
        return built.in_order([node.name for node in lineup])

    def _each(
        self, lineup: list[RuleNode], ready: dict[str, Predictions]
    ) -> Iterator[Member | Missing]:
        if self.trainer.budget and not any(node.declared for node in lineup):
            lineup = sorted(lineup, key=lambda node: 5 if node.is_hedge else node.rule.priority)
        for done, planned in enumerate(lineup):
            self.trainer.listener.progress(f"blending: {planned.name}", done / len(lineup), None)
            try:
                if node := self._narrowed(planned, ready):
                    yield (member := self._build(node, ready))
                    ready[node.name] = member.predictions
            except OutOfTimeError:
                yield Missing(planned, "skipped", "no time was left to blend")
            except RunError as error:
                if planned.declared:
                    yield Missing(planned, "failed", str(error))
                else:
                    self.trainer.listener.note(f"Skipped {planned.name}. {error}")

    def _narrowed(self, planned: RuleNode, ready: dict[str, Predictions]) -> RuleNode | None:
        lacking = some(name for name in planned.inputs if name not in ready)
        if (node := narrowed(planned, set(ready))) is None:
            self.trainer.listener.note(f"Skipped {planned.name}: this run lacks {lacking}.")
        elif lacking and (planned.spec.of or self.names_lacking):
            self.trainer.listener.note(f"{planned.name} goes without {lacking}.")
        return node

    def _build(self, node: RuleNode, ready: dict[str, Predictions]) -> Member:
        inputs, end, started = [ready[name] for name in node.inputs], None, time.monotonic()
        if budget := self.trainer.budget:
            learns = node.rule.learns(node.spec) and node.spec.weights is None
            end = (budget.blending_end if node.rule.apply else budget.stacking_end)(len(ready))
            needed = budget.rule_seconds(len(inputs), learns)
            if started + needed > end and not node.is_vital:
                raise OutOfTimeError
        if node.rule.apply:
            member = self.blender.build(node, inputs)
        else:
            meta, oof, test = Stack(node, inputs, self.trainer, end).train(self.nested)
            member = replace(self.blender.finish(node, inputs, (oof, test), None), stored=meta)
        made = replace(member.predictions, seconds=time.monotonic() - started)
        return replace(member, predictions=made)
