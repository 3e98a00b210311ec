"""Votes and averages as plain array functions.

`values` is (members, rows, width); a width of 1 is a regression value or the probability of
the positive class. `weights` has one entry per member.
"""

from functools import reduce

import numpy as np

from ensemble_cli.core.task import Array

TINY = 1e-15
_TIE = 1e-9  # sums of weights that differ by less are equal but for rounding


def per_class(values: Array) -> Array:
    """Probabilities with one column for each class, also when binary."""
    return np.concatenate([1 - values, values], axis=-1) if values.shape[-1] == 1 else values


def narrow(by_class: Array) -> Array:
    """The reverse of `per_class`."""
    return by_class[..., 1:] if by_class.shape[-1] == 2 else by_class


def decide(values: Array, threshold: Array | float = 0.5) -> Array:
    """The index of the most probable class."""
    if values.shape[-1] == 1:
        return (values[..., 0] > threshold).astype(np.intp)
    return values.argmax(axis=-1)


def certain(labels: Array, width: int) -> Array:
    """Class indices as probabilities of 0 and 1."""
    return labels[..., None].astype(float) if width == 1 else np.eye(width)[labels]


def row_sums(values: Array) -> Array:
    """Over the classes. For a few, `sum` adds in this same order but takes thrice as long."""
    if values.shape[-1] >= 8:
        return values.sum(axis=-1, keepdims=True)
    return reduce(np.add, np.moveaxis(values, -1, 0))[..., None]


def rescaled(values: Array) -> Array:
    """Multiclass rows that sum to 1."""
    if values.shape[-1] == 1:
        return values
    totals = row_sums(values)
    return values / totals if totals.all() else rescaled(np.where(totals == 0, 1, values))


def softmax(logits: Array) -> Array:
    """Probabilities from `logits`; one column is taken as log-odds."""
    if logits.shape[-1] == 1:
        return np.exp(-np.logaddexp(0, -logits))
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return raised / row_sums(raised)


def logits(probabilities: Array, floor: float = 1e-6) -> Array:
    """The reverse of `softmax`, kept finite."""
    logs = np.log(np.maximum(probabilities, floor))
    if probabilities.shape[-1] == 1:
        logs -= np.log(np.maximum(1 - probabilities, floor))
    return logs


def weighted_sum(values: Array, weights: Array) -> Array:
    # Member by member, so that a row's result does not depend on how rows are batched.
    total = np.zeros(values.shape[1:])
    for member in np.flatnonzero(weights):
        total += weights[member] * values[member]
    return total


def mean(values: Array, weights: Array) -> Array:
    return weighted_sum(values, weights) / weights.sum()


def median(values: Array, weights: Array) -> Array:
    """The value with half the weight on either side; between two, their midpoint."""
    by_row = np.moveaxis(values, 0, -1)
    if (weights == weights[0]).all():
        ordered, count = np.sort(by_row, axis=-1), len(weights)
        return rescaled((ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2)
    order = by_row.argsort(axis=-1)
    share = weights[order].cumsum(axis=-1) / weights.sum()
    middle = np.stack([(share < 0.5 - _TIE).sum(-1), (share <= 0.5 + _TIE).sum(-1)], axis=-1)
    ordered = np.take_along_axis(by_row, order, axis=-1)
    return rescaled(np.take_along_axis(ordered, middle, axis=-1).mean(axis=-1))


def geometric_mean(values: Array, weights: Array) -> Array:
    return rescaled(np.exp(mean(np.log(np.maximum(values, TINY)), weights)))


def correlations(centred: Array) -> Array:
    """Between the rows, which have mean 0. A constant row gives 0."""
    products = centred @ centred.T
    lengths = np.sqrt(products.diagonal())
    return products / np.maximum(np.outer(lengths, lengths), 1e-300)


def k_of_n(votes: Array, weights: Array, k: float) -> Array:
    """Positive where at least `k` members vote positive. `votes` is (members, rows)."""
    return weighted_sum(votes, weights * len(weights) / weights.sum()) >= k - _TIE


def majority(values: Array, votes: Array, weights: Array) -> Array:
    """The class with the most votes."""
    points = np.zeros((values.shape[1], max(values.shape[2], 2)))
    for vote, weight in zip(votes, weights, strict=True):
        points[np.arange(len(vote)), vote] += weight
    return _winner(points / weights.sum(), values, votes)


def borda(values: Array, votes: Array, weights: Array) -> Array:
    """Each member gives a class one point per class that it ranks lower."""
    if values.shape[2] == 1:
        return majority(values, votes, weights)
    points = np.stack([_classes_below(member) for member in values])
    return _winner(mean(points, weights), values, votes)


def _classes_below(values: Array) -> Array:
    order = values.argsort(axis=1)
    rises = np.diff(np.take_along_axis(values, order, axis=1), prepend=-np.inf) > 0
    below = np.empty(values.shape, dtype=np.float32)
    places = np.maximum.accumulate(rises * np.arange(values.shape[1]), axis=1)
    np.put_along_axis(below, order, places, axis=1)
    return below


def _winner(points: Array, values: Array, votes: Array) -> Array:
    """Ties go to the higher mean probability, then to the earliest member's vote."""
    tied = points >= points.max(axis=1, keepdims=True) - _TIE
    probability = np.where(tied, per_class(values.mean(axis=0, dtype=float)), -np.inf)
    tied &= probability >= probability.max(axis=1, keepdims=True) - _TIE
    winner = tied.argmax(axis=1)
    rows = np.flatnonzero(tied.sum(axis=1) > 1)
    for vote in votes[::-1, rows]:
        winner[rows] = np.where(tied[rows, vote], vote, winner[rows])
    return winner
