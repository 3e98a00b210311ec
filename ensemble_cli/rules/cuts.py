"""Decision thresholds, tuned for a label metric.

Binary: one `threshold`. Ordered classes: `edges` on the expected class.
Other multiclass: `factors` by which the probabilities are multiplied before the largest is taken.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from ensemble_cli.core import combine
from ensemble_cli.core.ordinal import expected_class
from ensemble_cli.core.task import Array, Target
from ensemble_cli.metrics import Judged, Metric
from ensemble_cli.rules.base import State

_CANDIDATES = 200
_MOST_CELLS = 200_000
_MOST_CLASSES = 30


def decide(values: Array, cuts: State) -> Array:
    if "edges" in cuts:
        return np.sort(cuts["edges"]).searchsorted(expected_class(values))
    if "factors" in cuts:
        return (values * cuts["factors"]).argmax(axis=1)
    return combine.decide(values, cuts.get("threshold", 0.5))


def tune(values: Array, target: Target, metric: Metric, are_scores: bool = False) -> State:
    if values.shape[1] == 1:
        cuts = {"threshold": _best_threshold(values[:, 0], target, metric)}
    else:
        rows = slice(None, None, values.size // _MOST_CELLS + 1)
        cuts = _best_multiclass(values[rows], target.take(rows), metric)
    if metric.loss != "errors" or are_scores:
        return cuts
    # The most probable class is already the most accurate guess, unless it is shown not to be.
    return cuts if _clearly_better(decide(values, cuts), values, target) else {}


def _clearly_better(labels: Array, values: Array, target: Target) -> bool:
    change = target.weights * (1.0 * (labels == target.y) - (combine.decide(values) == target.y))
    return bool(change.sum() > 2.5 * np.sqrt(change @ change))


def _best_threshold(scores: Array, target: Target, metric: Metric) -> Array:
    # Even steps, and finer ones at both ends, where a rare class has its cut.
    ends = np.geomspace(1 / len(scores), 0.05, _CANDIDATES // 8)
    levels = np.unique(np.quantile(scores, np.r_[np.linspace(0, 1, _CANDIDATES), ends, 1 - ends]))
    edges = np.unique(np.r_[(levels[1:] + levels[:-1]) / 2, 0.5])
    if metric.of_confusion is None:
        labelled = (Judged(target, scores[:, None], 1 * (scores > edge)) for edge in edges)
        results = np.array([metric.sign * metric(judged) for judged in labelled])
    else:
        cells = 2 * edges.searchsorted(scores) + target.y
        below = np.bincount(cells, target.weights, 2 * len(edges) + 2).reshape(-1, 2).cumsum(axis=0)
        results = np.array([metric.of_confusion(np.c_[b, below[-1] - b]) for b in below[:-1]])
    best = np.flatnonzero(np.nan_to_num(results, nan=-np.inf) >= np.nanmax(results) - 1e-12)
    return np.array(edges[best[len(best) // 2]])


def _best_multiclass(values: Array, target: Target, metric: Metric) -> State:
    width = values.shape[1]
    if metric.loss == "kappa":
        return {"edges": _kappa_edges(values, target, metric)}

    def score(cuts: State) -> float:
        return metric.sign * metric(Judged(target, values, decide(values, cuts)))

    sizes = np.bincount(target.y, target.weights, width) + target.weights.mean()
    best = max(({"factors": sizes**-power} for power in (0, 0.25, 0.5, 0.75, 1)), key=score)
    if metric.ordinal:
        start = {"edges": np.arange(width - 1) + 0.5}
        steps = (0.2, -0.2, 0.2, -0.2, 0.1, -0.1, 0.05, -0.05, 0.02, -0.02)
        return max(best, _nudged(start, "edges", steps, np.add, score), key=score)
    return _nudged(best, "factors", (1.5, 1 / 1.5, 1.2, 1 / 1.2), np.multiply, score)


def _kappa_edges(values: Array, target: Target, metric: Metric) -> Array:
    """Kappa is highest if the expected class is stretched about its mean by 1 / kappa, and then
    rounded. That takes two numbers from the rows, where a search for each cut would fit noise."""
    expected, middles = expected_class(values), np.arange(values.shape[1] - 1) + 0.5
    ours, theirs = (np.average(own, weights=target.weights) for own in (expected, target.y))
    spreads = np.cov(expected, target.y, aweights=target.weights, ddof=0)
    if not spreads[0, 1] > 1e-12:
        return middles
    slope, kappa = spreads[0, 1] / spreads[0, 0], spreads[0, 1] / np.sqrt(spreads.diagonal().prod())
    for _ in range(2):  # the correlation is a first guess at kappa
        edges = ours + (middles - theirs) * kappa / slope
        kappa = max(metric(Judged(target, values, edges.searchsorted(expected))), kappa / 2)
    return edges


def _nudged(
    cuts: State, key: str, steps: tuple[float, ...], move: np.ufunc, score: Callable[[State], float]
) -> State:
    """Moves one number at a time, keeping each move that helps."""
    best = score(cuts)
    for step, place in product(steps, range(min(len(cuts[key]), _MOST_CLASSES))):
        moved = {key: cuts[key].copy()}
        moved[key][place] = move(moved[key][place], step)
        if (result := score(moved)) > best:
            cuts, best = moved, result
    return cuts
