"""What a user's metric asks for, found by how it ranks trial predictions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ensemble_cli.core.task import Array, Target
from ensemble_cli.metrics.base import Metric
from ensemble_cli.metrics.definitions import Judged

_ROWS, _TRIALS = 1000, 80
_ALIKE = 0.85  # the rank correlation of two metrics' scores
_SIMPLER_FIRST = 0.005


def with_aim(metric: Metric, target: Target, known: Iterable[Metric]) -> Metric:
    """Steered as the known metric that it is most like, if any is like it."""
    target = target.take(slice(None, None, len(target) // _ROWS + 1))
    if not target.task.is_regression:
        return replace(metric, ordinal=metric.needs == "label" and _counts_distance(metric, target))
    if not _rewards_averaging(metric, target):
        return replace(metric, aim="median")
    trials = [Judged(target, values[:, None]) for values in _trials(target.y)]
    own, best, bar = _ranks(metric, trials), metric, _ALIKE
    for other in known:
        if (alike := float(own @ _ranks(other, trials))) > bar:
            best = replace(metric, aim=other.steering, quantile=other.quantile)
            bar = alike + _SIMPLER_FIRST
    return best


def _trials(y: Array) -> Iterator[Array]:
    """Errors that are even or grow with the value, with long tails or short, and with a bias."""
    random, spread = np.random.default_rng(0), y.std() or 1
    for trial in range(_TRIALS):
        errors = random.normal(size=len(y)) * np.exp(
            random.uniform(0, 1.3) * random.normal(size=len(y))
        )
        errors = errors / np.abs(errors).mean() + random.normal() * (trial % 2)
        sizes = (np.abs(y) / (np.abs(y).mean() or 1) + 0.02) ** random.uniform(0, 1.5)
        values = y + errors * sizes / sizes.mean() * spread * random.uniform(0.05, 0.1)
        yield np.maximum(values, y / 4) if y.min() >= 0 else values


def _ranks(metric: Metric, trials: list[Judged]) -> Array:
    """Centred and of length 1, so that two give their correlation. All 0 if undefined."""
    scores = np.array([metric.sign * metric(trial) for trial in trials])
    if not np.isfinite(scores).all() or not np.ptp(scores):
        return np.zeros(len(trials))
    ranks = scores.argsort().argsort() - (len(trials) - 1) / 2
    return ranks / np.linalg.norm(ranks)


def _rewards_averaging(metric: Metric, target: Target) -> bool:
    """Not if it wants exact hits: a mean of models that each name a grade names none."""
    grid = np.unique(target.y)
    slips = np.random.default_rng(0).choice([-1, 0, 1], (5, len(target)), p=[0.2, 0.6, 0.2])
    guesses = grid.take(grid.searchsorted(target.y) + slips, mode="clip")[:, :, None]
    exact, mean, *each = (
        metric.sign * metric(Judged(target, values))
        for values in (target.as_prediction(), guesses.mean(axis=0), *guesses)
    )
    return not exact - mean > 1.1 * (exact - np.mean(each))


def _counts_distance(metric: Metric, target: Target) -> bool:
    """Whether a label that is far off costs much more than its neighbour does."""
    if target.task.kind != "multiclass":
        return False
    y, last, perfect = target.y, target.task.width - 1, target.as_prediction()
    is_wrong = np.arange(len(y)) % 4 == 0
    near, far = np.where(y < last, y + 1, y - 1), np.where(y < last / 2, last, 0)
    exact, by_near, by_far = (
        metric.sign * metric(Judged(target, perfect, np.where(is_wrong, labels, y)))
        for labels in (y, near, far)
    )
    # With the classes in another order, a metric that knows no distance scores alike.
    return bool(exact - by_far > 1.25 * (exact - by_near) > 0) and not _ignores_order(
        metric, target
    )


def _ignores_order(metric: Metric, target: Target) -> bool:
    count, random = target.task.width, np.random.default_rng(0)
    guesses, order = random.permutation(target.y), np.roll(np.arange(count), 1)
    moved, values = replace(target, y=order[target.y]), target.as_prediction()
    before, after = Judged(target, values, guesses), Judged(moved, values, order[guesses])
    return bool(np.isclose(metric(before), metric(after), rtol=1e-9, atol=0))
