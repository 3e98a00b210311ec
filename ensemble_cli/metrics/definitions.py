"""Each metric as a function of predictions and row weights.

A weight of 0 leaves a row out, so one `Judged` (sorted once) serves every metric, and the
resampling behind an interval.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ensemble_cli.core.combine import TINY, decide, median, per_class
from ensemble_cli.core.task import Array, Target
from ensemble_cli.metrics.ranking import Ranking


@dataclass
class Judged:
    target: Target
    values: Array
    labels: Array | None = None  # default: the most probable class
    memo: dict[object, Array] = field(default_factory=dict)

    @cached_property
    def each(self) -> list["Judged"]:
        """Of several targets."""
        values, labels = self.values, self.labels
        return [
            Judged(own, values[:, [at]], None if labels is None else labels[:, at])
            for at, own in enumerate(self.target.each)
        ]

    @cached_property
    def rounded(self) -> "Judged":
        return Judged(self.target, np.rint(self.values))

    @cached_property
    def errors(self) -> Array:
        return self.values[:, 0] - self.target.y

    @cached_property
    def rankings(self) -> list[Ranking]:
        y, width = self.target.y, self.values.shape[1]
        classes = [1] if width == 1 else range(width)
        return [Ranking(self.values[:, i], y == label) for i, label in enumerate(classes)]

    @cached_property
    def decided(self) -> Array:
        return decide(self.values) if self.labels is None else self.labels

    @cached_property
    def cells(self) -> Array:
        return self.target.y * len(self.target.task.classes) + self.decided

    @cached_property
    def surprise(self) -> Array:
        shares = true_class_share(self.values, self.target).astype(float, copy=False)
        return np.negative(np.log(shares.clip(TINY, 1, out=shares), out=shares), out=shares)

    @cached_property
    def squared_errors(self) -> Array:
        if self.values.shape[1] == 1:
            return np.square(self.values[:, 0] - self.target.y, dtype=float)
        errors = self.values.astype(float, order="C")
        errors.ravel()[np.arange(0, errors.size, errors.shape[1]) + self.target.y] -= 1
        return np.einsum("rc,rc->r", errors, errors)

    def confusion(self, weights: Array) -> Array:
        """Truth down, prediction across."""
        size = len(self.target.task.classes)
        if self.unless_plain(weights) is not None:
            return np.bincount(self.cells, weights, size * size).reshape(size, size)
        if "confusion" not in self.memo:
            self.memo["confusion"] = np.bincount(self.cells, None, size * size).astype(float)
        return self.memo["confusion"].reshape(size, size)

    def unless_plain(self, weights: Array) -> Array | None:
        """None where every row counts once, which is quicker, and shared among the metrics."""
        return None if self.target.weight is None and weights is self.target.weights else weights


def true_class_share(values: Array, target: Target, rows: Array | None = None) -> Array:
    """The probability that each of `rows` gives to its own class."""
    if (width := values.shape[1]) == 1:
        shares = (values[:, 0] if rows is None else values.take(rows)) - target.is_first_class
        return np.abs(shares, out=shares)
    return values.take((np.arange(len(values)) if rows is None else rows) * width + target.y)


def _mean(per_row: Array, weights: Array | None) -> float:
    if weights is None:
        return float(per_row.mean())
    return float(np.einsum("r,r->", per_row, weights) / weights.sum())


def _over_classes(scores: list[float]) -> float:
    return float(np.mean(scores)) if scores else np.nan


def auc(judged: Judged, weights: Array) -> float:
    """Multiclass: the mean of each class against the rest."""
    areas = []
    for ranking in judged.rankings:
        steps = ranking.steps(judged.unless_plain(weights))
        if steps.hits.any() and steps.negatives:
            areas.append(1 - _mean(steps.false - steps.tied / 2, steps.hits) / steps.negatives)
    return _over_classes(areas)


def average_precision(judged: Judged, weights: Array) -> float:
    areas = []
    for ranking in judged.rankings:
        steps = ranking.steps(judged.unless_plain(weights))
        if steps.hits.any():
            areas.append(_mean(steps.true / np.maximum(steps.true + steps.false, TINY), steps.hits))
    return _over_classes(areas)


def logloss(judged: Judged, weights: Array) -> float:
    return _mean(judged.surprise, judged.unless_plain(weights))


def mean_squared_error(judged: Judged, weights: Array) -> float:
    return _mean(judged.squared_errors, judged.unless_plain(weights))


def rmse(judged: Judged, weights: Array) -> float:
    return mean_squared_error(judged, weights) ** 0.5


def mae(judged: Judged, weights: Array) -> float:
    return _mean(np.abs(judged.errors), judged.unless_plain(weights))


def median_ae(judged: Judged, weights: Array) -> float:
    sizes = np.abs(judged.errors)
    if judged.unless_plain(weights) is None:
        return float(np.median(sizes))
    return float(median(sizes[weights > 0, None, None], weights[weights > 0])[0, 0])


def mape(judged: Judged, weights: Array) -> float:
    if not judged.target.y[weights > 0].all():
        return np.nan
    return 100 * _mean(_ratios(np.abs(judged.errors), np.abs(judged.target.y)), weights)


def smape(judged: Judged, weights: Array) -> float:
    """From 0 to 200. A 0 that is predicted as 0 has no error."""
    sizes = np.abs(judged.target.y) + np.abs(judged.values[:, 0])
    return 200 * _mean(_ratios(np.abs(judged.errors), sizes), weights)


def _ratios(parts: Array, wholes: Array) -> Array:
    return np.divide(parts, wholes, out=np.zeros(len(parts)), where=wholes > 0)


def pinball(quantile: float, judged: Judged, weights: Array) -> float:
    return _mean(judged.errors * ((judged.errors > 0) - quantile), weights)


def gini(judged: Judged, weights: Array) -> float:
    """Normalised: the share of the best possible order's Gini. For classes it is 2 AUC - 1."""
    if not judged.target.task.is_regression:
        return 2 * auc(judged, weights) - 1
    y = judged.target.y - _mean(judged.target.y, weights)
    ours, best = (_mean(y * _mid_ranks(by, weights), weights) for by in (judged.values[:, 0], y))
    return ours / best if best > 0 else np.nan


def _mid_ranks(values: Array, weights: Array) -> Array:
    places = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(places, weights)
    return (sizes.cumsum() - sizes / 2)[places]


def rmsle(judged: Judged, weights: Array) -> float:
    """Negative predictions count as 0, which is how they are submitted."""
    if judged.target.y.min() < 0:
        return np.nan
    errors = np.log1p(np.maximum(judged.values[:, 0], 0)) - np.log1p(judged.target.y)
    return _mean(errors**2, weights) ** 0.5


def r2(judged: Judged, weights: Array) -> float:
    y, own = judged.target.y, judged.unless_plain(weights)
    variance = _mean((y - _mean(y, own)) ** 2, own)
    return 1 - mean_squared_error(judged, weights) / variance if variance else np.nan


def top_classes(values: Array, k: int) -> Array:
    return (-per_class(values)).argsort(axis=1, kind="stable")[:, :k]


def map_at(k: int, judged: Judged, weights: Array) -> float:
    if k not in judged.memo:
        hits = top_classes(judged.values, k) == judged.target.y[:, None]
        judged.memo[k] = (hits / np.arange(1, hits.shape[1] + 1)).sum(axis=1)
    return _mean(judged.memo[k], weights)


def accuracy(confusion: Array) -> float:
    return float(confusion.trace() / confusion.sum())


def balanced_accuracy(confusion: Array) -> float:
    true = confusion.sum(axis=1)
    return float((confusion.diagonal()[true > 0] / true[true > 0]).mean())


def f1(confusion: Array) -> float:
    return float(2 * confusion[1, 1] / max(confusion[1].sum() + confusion[:, 1].sum(), TINY))


def f1_macro(confusion: Array) -> float:
    seen = confusion.sum(axis=0) + confusion.sum(axis=1)
    return float((2 * confusion.diagonal()[seen > 0] / seen[seen > 0]).mean())


def mcc(confusion: Array) -> float:
    shares = confusion / confusion.sum()
    true, predicted = shares.sum(axis=1), shares.sum(axis=0)
    spread = (1 - predicted @ predicted) * (1 - true @ true)
    return float((shares.trace() - true @ predicted) / spread**0.5) if spread > TINY else 0.0


def quadratic_kappa(confusion: Array) -> float:
    places = np.arange(len(confusion))
    cost = np.subtract.outer(places, places) ** 2
    by_chance = np.outer(confusion.sum(axis=1), confusion.sum(axis=0)) / confusion.sum()
    return float(1 - (cost * confusion).sum() / max((cost * by_chance).sum(), TINY))
