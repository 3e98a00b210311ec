"""How much a score owes to the luck of which rows were drawn."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.metrics import Judged, Metric

# Runs record their replicates. Raise this with any change to the blocks or to how they are scored.
BLOCKS_VERSION = 1
_BLOCKS = 40
_LARGE_BLOCK = 1000  # rows; such a block can be scored on its own
_PERIODS = 5
_DRAWS = 1000
_FURTHEST = 8  # standard errors; one huge value would otherwise make an interval endless

Part = tuple[Array, Target]  # some rows, and their labels


def score_alone(metric: Metric, judged: Judged, part: Part) -> float:
    rows, target = part
    labels = None if judged.labels is None else judged.labels[rows]
    return metric(Judged(target, judged.values.take(rows, axis=0), labels))


@dataclass
class Blocks:
    """Random sets of rows with groups kept whole or, with time folds, consecutive periods."""

    target: Target
    folds: Folds
    metric: Metric

    @cached_property
    def _parts(self) -> list[Part]:
        if self.folds.times is not None:
            order = self.folds.times.argsort(kind="stable")
            blocks = np.array_split(order, min(_BLOCKS, len(self.target)))
        else:
            parts = self.target.random_parts(_BLOCKS, seed=1)
            blocks = np.split(parts.argsort(kind="stable"), np.bincount(parts).cumsum()[:-1])
        return [(rows, self.target.take(rows)) for rows in blocks]

    @cached_property
    def _are_large(self) -> bool:
        smallest = min(len(rows) for rows, _ in self._parts)
        if self.metric.loss == "median":  # which a jackknife misjudges
            return smallest >= 5
        counts = (np.bincount(own.y).min() for own in self.target.each if own.task.classes)
        rarest = min(counts, default=np.inf)
        return smallest >= _LARGE_BLOCK and bool(rarest >= 50 * _BLOCKS)

    def replicates(self, judged: Judged) -> Array:
        """Values whose spread, over the root of their count, is the score's standard error."""
        if self._are_large:
            return np.array([score_alone(self.metric, judged, part) for part in self._parts])
        return np.array([self._jackknifed(judged, rows) for rows, _ in self._parts])

    def _jackknifed(self, judged: Judged, rows: Array) -> float:
        weights = self.target.weights.copy()
        weights[rows] = 0
        return -(len(self._parts) - 1) * self.metric(judged, weights)


def by_period(replicates: Array) -> Array:
    """Consecutive blocks are alike, so they are also taken together, as a few longer periods."""
    filled = replicates[~np.isnan(replicates)]
    return np.array([part.mean() for part in np.array_split(filled, _PERIODS) if len(part)])


@cache
def draws(count: int) -> Array:
    """How often each of `count` blocks is in each bootstrap sample."""
    return np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)


def student(count: int) -> float:
    """The 97.5% point of Student's t for the mean of `count` values."""
    return 1.96 + 2.372 / (count - 1) + 2.823 / (count - 1) ** 2 + 2.556 / (count - 1) ** 3


@dataclass(frozen=True)
class Spread:
    """A standard error, and how many of it a 95% interval reaches down and up."""

    error: float
    down: float
    up: float

    @classmethod
    def of(cls, replicates: Array) -> "Spread":
        """By the bootstrap-t, which reaches further on the side of a long tail."""
        values = replicates[~np.isnan(replicates)]
        if (count := len(values)) < 2:
            return cls(np.nan, np.nan, np.nan)
        least, deviation = student(count), values.std(ddof=1)
        if not deviation:
            return cls(0.0, least, least)
        values = (values - values.mean()) / deviation
        means = draws(count) @ values / count
        variances = (draws(count) @ values**2 / count - means**2) / (count - 1)
        low, high = np.quantile(means / np.sqrt(variances.clip(1e-12)), [0.025, 0.975])
        down, up = np.clip([high, -low], least, max(least, _FURTHEST)).tolist()
        return cls(float(deviation / count**0.5), down, up)

    @property
    def reach(self) -> float:
        return max(self.down, self.up)


def paired_margin(replicates: Array, baseline: Array, by_time: bool) -> float:
    """The half-width of a 95% interval for the difference of two scores on the same blocks."""
    differences = replicates - baseline
    paired = Spread.of(differences)
    # Errors with a long tail have differences with one, also where these rows do not show it.
    reach = max(paired.reach, (paired.reach + Spread.of(baseline).reach) / 2)
    margin = reach * paired.error
    if by_time and (count := len(periods := by_period(differences))) > 1:
        margin = max(margin, student(count) * periods.std(ddof=1) / count**0.5)
    return float(margin)
