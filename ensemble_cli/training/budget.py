"""Estimates of how long fits take, and how a time limit is shared among models."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from ensemble_cli.models import specs, type_of
from ensemble_cli.training.plan import Plan, Slot

_LARGEST_SHARE = 0.45  # of the whole budget, for one model while others wait
_USEFUL_PART = 0.5  # of its fit; a model that would be stopped sooner is not started
_FEWEST_ROWS = 1024


class Estimates:
    """The registry's rough costs, corrected by the fits that have finished."""

    def __init__(self) -> None:
        self._rough: dict[Plan, float] = {}
        self._ratios: dict[object, list[float]] = defaultdict(list)

    def rough(self, plan: Plan) -> float:
        if plan not in self._rough:
            self._rough[plan] = specs.estimated_seconds(plan.spec, plan.size)
        return self._rough[plan]

    def seconds(self, plan: Plan) -> float:
        own, kind, overall = (self._ratios[key] for key in self._keys(plan))
        if own:
            return self.rough(plan) * statistics.median(own)
        # Another type's error says little about this one's, so it counts half.
        others = statistics.median(kind or overall or [1]) ** (1 if kind else 0.5)
        return self.rough(plan) * others

    def learn(self, plan: Plan, slot: Slot) -> None:
        if slot.about and not slot.last_round and slot.need != "fit":
            for key in self._keys(plan):
                self._ratios[key].append(slot.about["seconds"] / self.rough(plan))
                del self._ratios[key][:-50]

    def _keys(self, plan: Plan) -> tuple[object, ...]:
        return (plan.name, plan.ingredients["its settings"]), type_of(plan.spec.type), None

    def memory(self, plan: Plan) -> float:
        size = plan.size
        columns = size.columns + 40 * len(plan.recipes)
        if type_of(plan.spec.type).encoding == "scaled":
            columns += 30 * size.categories
        nodes = 2000 * (1 + size.width) if type_of(plan.spec.type).module == "forest" else 0
        return min(size.rows, plan.spec.max_rows or size.rows) * (columns * 30 + nodes + 100)


@dataclass
class Budget:
    """`end` gives the moment by which training must stop, for a number of finished models."""

    end: Callable[[int], float]
    needs_one: bool = True  # the first model is started whatever it is expected to cost
    started: float = field(default_factory=time.monotonic)

    def allowance(self, plan: Plan, slots: int, owed: float, finished: int, left: int) -> float:
        """Seconds for each of the model's fits. `owed` are core-seconds promised to others."""
        end, fits = self.end(finished + 1), len(plan.pending)
        remaining = (end - time.monotonic()) * slots - owed
        fair = max(_LARGEST_SHARE * (end - self.started) * slots, remaining / left)
        turns = math.ceil(fits / slots)
        return min(min(remaining, fair) / fits, (end - time.monotonic()) / turns)


def is_worth_starting(plan: Plan, expected: float, allowance: float) -> bool:
    kind = type_of(plan.spec.type)
    degrades_well = kind.interruptible and kind.module != "neural"
    return expected * (_USEFUL_PART if degrades_well else 1) <= allowance


def affordable_rows(plan: Plan, expected: float, allowance: float) -> int | None:
    """A sample on which the first model can get somewhere; a power of two, so reruns find it."""
    rows = min(plan.size.rows, plan.spec.max_rows or plan.size.rows)
    fitting = max(rows * allowance / (expected * _USEFUL_PART), _FEWEST_ROWS)
    return 2 ** int(math.log2(fitting)) if fitting < rows / 2 else None


def fitting_share(plan: Plan) -> float:
    """The part of a job's time that can go to fitting; predicting and saving take the rest."""
    workload, size = plan.setting.workload, plan.size
    predicted = (
        len(workload.target) - size.rows + (0 if workload.test is None else len(workload.test))
    )
    return 1 / (1.1 + 0.4 * predicted / min(size.rows, plan.spec.max_rows or size.rows))
