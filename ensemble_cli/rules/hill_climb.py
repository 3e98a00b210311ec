"""Greedy selection with replacement (Caruana et al. 2004).

A climber scores "the blend so far plus this candidate", greater being better. The common metrics
have a fast one; any other metric is called as it is.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from ensemble_cli.core.task import Array
from ensemble_cli.metrics import Judged
from ensemble_cli.metrics.definitions import true_class_share
from ensemble_cli.rules import cuts
from ensemble_cli.rules.base import State, TrainingRows
from ensemble_cli.rules.binned_auc import binned_aucs
from ensemble_cli.rules.linear import gram

_SHORTLIST = 8
_STEPS_PER_FULL_SCAN = 12
_GUIDE_CELLS = 40_000
_SLOW_METRIC_CELLS = 60_000


class Climber(Protocol):
    def scores(self, candidates: Array, size: int) -> Array:
        """`size` is the number of picks, the candidate included."""

    def add(self, member: int) -> None: ...


def learn_hill_climb(training: TrainingRows) -> State:
    return _climb(training, lambda candidates, picks: candidates)[1]


def learn_within(costs: Array, allowed: float, training: TrainingRows) -> State:
    """The members that it picks cost no more than is allowed."""

    def affordable(most: float, _: Array, picks: list[int]) -> Array:
        left = min(allowed - costs[list(set(picks))].sum(), most)
        return np.union1d(np.flatnonzero(costs <= left), picks).astype(int)

    # One dear member may crowd out several cheap ones that are better together.
    caps = {costs[costs <= max(allowed / share, costs.min())].max() for share in (1, 2, 4)}
    climbs = (_climb(training, partial(affordable, most)) for most in sorted(caps))
    return max(climbs, key=lambda climb: climb[0])[1]


def _climb(
    training: TrainingRows, narrowed: Callable[[Array, list[int]], Array]
) -> tuple[float, State]:
    """Also gives the score that it reached."""
    climber, members = _climber(training), np.arange(len(training.members))
    # Among many members, most steps try only the front runners: those of the last full scan, and
    # those that would now cut the squared error most, which costs next to nothing to know.
    many = len(members) > 3 * _SHORTLIST and not isinstance(climber, _Squares)
    guide = _Squares(training.sampled(_GUIDE_CELLS)) if many else None
    picks: list[int] = []
    runners, path = members, []
    for size in range(1, training.spec.steps + 1):
        candidates = members
        if guide and size > 1 and size % _STEPS_PER_FULL_SCAN != 2:
            candidates = np.union1d(runners, _front(guide.scores(members, size)))
        candidates = narrowed(candidates, picks)
        scores = np.nan_to_num(climber.scores(candidates, size), nan=-np.inf)
        runners = _front(scores) if candidates is members else runners
        picks.append(candidates[scores.argmax()])
        path.append(scores.max())
        for follower in filter(None, (climber, guide)):
            follower.add(picks[-1])
    best = np.array(picks[: int(np.argmax(path)) + 1])
    weights = np.bincount(best, minlength=len(members)) / len(best)
    return max(path), {"weights": weights, "picks": best}


def _front(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")[:_SHORTLIST]


def _climber(training: TrainingRows) -> Climber:
    loss = training.metric.loss
    if loss in ("squared", "kappa"):  # kappa itself moves in steps, and a climb would fit those
        return _Squares(training.on_scale())
    if loss == "log":
        return _LogLoss(training)
    if loss == "pairs" and training.target.task.kind == "binary":
        return _BinnedAuc(training)
    return _AnyMetric(training)


class _Squares:
    """Squared error needs only the Gram matrix of the members' errors."""

    def __init__(self, training: TrainingRows) -> None:
        self.gram = gram(training, of_errors=True)[:-1, :-1]
        self.counts = np.zeros(len(self.gram))

    def scores(self, candidates: Array, size: int) -> Array:
        overlap = self.gram @ self.counts
        return -(self.counts @ overlap + 2 * overlap + self.gram.diagonal())[candidates] / size**2

    def add(self, member: int) -> None:
        self.counts[member] += 1


class _Summed:
    def __init__(self, values: Array) -> None:
        self.values, self.total = values, np.zeros_like(values[0])

    def add(self, member: int) -> None:
        self.total += self.values[member]


class _LogLoss(_Summed):
    """Log loss needs only the probability of each row's own class."""

    def __init__(self, training: TrainingRows) -> None:
        own = np.empty((len(training.members), len(training.rows)), np.float32)
        for member, row in zip(training.members, own, strict=True):
            np.maximum(true_class_share(member, training.target, training.rows), 1e-15, out=row)
        super().__init__(own)
        self.shares = None if training.target.weight is None else training.shares.astype(np.float32)

    def scores(self, candidates: Array, size: int) -> Array:
        return np.array([self._mean_log(member) for member in candidates]) - np.log(size)

    def _mean_log(self, member: int) -> float:
        work = self.total + self.values[member]
        if self.shares is not None:
            return float(np.multiply(np.log(work, out=work), self.shares, out=work).sum())
        # The logarithm is the dear part, and one serves the product of two rows.
        half = len(work) // 2
        work[len(work) - half :] *= work[:half]
        return float(np.log(work[half:], out=work[half:]).sum()) / len(work)


class _BinnedAuc(_Summed):
    def __init__(self, training: TrainingRows) -> None:
        values, target = training.stacked()[:, :, 0], training.target
        low, high = values[:, ::16].min(), values[:, ::16].max()
        if low < 0 or high > 1:  # scores: one scale for all members leaves every blend's order
            values = (values - low) / (high - low or 1) * 0.8 + 0.1
        super().__init__(np.ascontiguousarray(values, dtype=np.float32))
        self.positive, self.weights = target.y.astype(np.int32), target.weights.astype(np.float32)

    def scores(self, candidates: Array, size: int) -> Array:
        return binned_aucs(self.values, candidates, self.total, size, self.positive, self.weights)


class _AnyMetric(_Summed):
    """On an even sample of a large table, and at the cuts that suit the plain mean."""

    def __init__(self, training: TrainingRows) -> None:
        training = training.sampled(_SLOW_METRIC_CELLS)
        super().__init__(training.stacked().astype(float, copy=False))
        self.target, self.metric = training.target, training.metric
        self.cuts = None
        if self.metric.needs == "label":
            self.cuts = cuts.tune(self.values.mean(axis=0), self.target, self.metric)

    def scores(self, candidates: Array, size: int) -> Array:
        return np.array([self._score((self.total + self.values[m]) / size) for m in candidates])

    def _score(self, values: Array) -> float:
        labels = None if self.cuts is None else cuts.decide(values, self.cuts)
        return self.metric.sign * self.metric(Judged(self.target, values, labels))
