"""Time that is left over goes on variants of the built-in members that the blend uses.

A variant follows from its steps alone, so a later run finds it in the store.
"""

import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.files import digest
from ensemble_cli.ensemble.graph import Graph, ModelNode
from ensemble_cli.ensemble.shared_steps import with_shared, without_shared
from ensemble_cli.portfolios.variants import can_vary, variant
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.trainer import Trainer

_MOST_VARIANTS = 100
_ROWS_PER_VARIANT = 10  # with more members than that, their weights mostly fit noise
_LEAST_WEIGHT = 0.01  # so that a member without weight is varied now and then
_MOST_MISSES = 5  # steps in a row from one member that lead to nothing


def stepped(node: ModelNode, step: int, graph: Graph) -> ModelNode:
    steps = (*node.steps, step)
    seed = int(digest(node.entry, steps)[:8], 16)
    others = [
        without_shared(own.spec, graph.features).changed()
        for own in graph.trained.values()
        if not (own.declared or own.spec.series)
    ]
    settings = variant(
        without_shared(node.spec, graph.features).changed(), others, np.random.default_rng(seed)
    )
    name = f"{node.entry}_{seed % 10_000:04}"
    spec = with_shared(ModelSpec.model_validate(settings), graph.features, [])
    return replace(node, name=name, spec=spec, steps=steps)


def could_be_found(name: str, graph: Graph) -> bool:
    """Whether it has the form of a variant's name."""
    member, _, number = name.rpartition("_")
    return graph.is_searched and member in graph.trained and number.isdigit() and len(number) == 4


class Search:
    """`plans` are those of the built-in members, in their order. `plan` makes one for a node."""

    def __init__(
        self, graph: Graph, plans: list[Plan], plan: Callable[[ModelNode], Plan], trainer: Trainer
    ) -> None:
        self.graph, self.plan, self.trainer = graph, plan, trainer
        self.nodes, self.plans = dict(graph.models), {own.name: own for own in plans}
        self.rows = len(trainer.setting.workload.target)
        self.seen = {digest(own.ingredients) for own in plans}
        self.steps: Counter[str] = Counter()  # taken from each member
        self.misses: Counter[str] = Counter()

    def stored(self) -> Iterator[Plan]:
        """The variants that earlier runs finished. Those that they gave up count as tried."""
        is_first_run = not any(fit.about for plan in self.plans.values() for fit in plan.fits)
        parents = [] if is_first_run else list(self.plans)
        for parent in filter(self._can_vary, parents):
            step = 0
            while (step := step + 1) <= self.steps[parent] + _MOST_MISSES:
                plan = self.plan(node := stepped(self.nodes[parent], step, self.graph))
                plan.use_stopped_fits()
                if any(fit.about for fit in plan.fits) and self._take(node, plan):
                    self.steps[parent] = step
                    if not plan.needs_training:
                        parents.append(node.name)
                        yield self.plan(node)  # so that a fit cut short can be done in full

    def next_round(self, weights: dict[str, float], has_trials: bool) -> list[Plan]:
        """`weights` are those of the finished members."""
        slots = self.trainer.pool.slots
        wanted = min(3 * slots if has_trials else slots + 1, self.places(weights))
        return list(islice(self._promising(weights, has_trials), wanted))

    def places(self, finished: Collection[str]) -> int:
        """How many more variants the blend may take."""
        most = min(_MOST_VARIANTS, self.rows // _ROWS_PER_VARIANT)
        return max(most - sum(name not in self.graph.models for name in finished), 0)

    def _can_vary(self, name: str) -> bool:
        return name in self.plans and can_vary(self.plans[name].spec.type)

    def _promising(self, weights: dict[str, float], has_trials: bool) -> Iterator[Plan]:
        """Each member gets steps in proportion to its weight, over the root of its cost."""
        seconds = self.trainer.spare_seconds(len(weights)) * self.trainer.pool.slots
        costs = {
            name: self.trainer.estimates.cost(self.plans[name])
            for name in weights
            if self._can_vary(name)
        }
        # Or the cheapest, which have few settings, would take all the places.
        least = statistics.median(costs.values() or [0])
        worth = {
            name: (weights[name] + _LEAST_WEIGHT) / (cost + least) ** 0.5
            for name, cost in costs.items()
            if cost < 3 * seconds  # else no variant of it will be cheap enough
        }
        while parents := [name for name in worth if self.misses[name] < _MOST_MISSES]:
            parent = max(parents, key=lambda name: worth[name] / (self.steps[name] + 1))
            self.steps[parent] += 1
            plan = self.plan(node := stepped(self.nodes[parent], self.steps[parent], self.graph))
            is_taken = self.trainer.estimates.cost(plan) <= seconds and self._take(node, plan)
            self.misses[parent] = 0 if is_taken else self.misses[parent] + 1
            if is_taken:
                seconds -= 0 if has_trials else self.trainer.estimates.cost(plan)
                yield plan

    def _take(self, node: ModelNode, plan: Plan) -> bool:
        """Unless another has its name or its settings."""
        if is_new := node.name not in self.nodes and digest(plan.ingredients) not in self.seen:
            self.nodes[node.name], self.plans[node.name] = node, plan
            self.seen.add(digest(plan.ingredients))
        return is_new
