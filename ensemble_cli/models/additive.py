"""A smooth curve for each number and an effect for each level, added up.

Each term has a Gaussian prior, whose size is learnt from the training rows by MacKay's evidence
updates. So a column that tells nothing is damped, and one that acts in a line stays a line.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.combine import softmax
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.models.base import Context, Learner, ModelType, Size, Training
from ensemble_cli.models.params import check_names

_KNOTS = 65
_MOST_TERMS, _MOST_WAVES, _MOST_LEVELS = 700, 12, 100
_UPDATES = 10
_BLOCK_ROWS = 4096
_POOLING = 1.0  # how many terms' worth of evidence pulls a column's prior towards its kind's
_LINE, _CURVE, _LEVEL = range(3)


@stored("additive")
@dataclass
class Curves(Learner):
    """A column's effects are at its knots, and then for a cell that is missing or a rare level."""

    knots: list[Array]
    effects: list[Array]
    categorical: list[int]
    intercepts: Array
    task: Task

    def predict(self, x: Array, threads: int) -> Array:
        total = np.tile(self.intercepts, (len(x), 1))
        for column, (knots, effects) in enumerate(zip(self.knots, self.effects, strict=True)):
            total += _at(x[:, column], knots, effects, column in self.categorical)
        return total if self.task.is_regression else softmax(total)


def _at(values: Array, knots: Array, table: Array, is_level: bool) -> Array:
    """The table's rows for these values: between two knots, in proportion."""
    if not len(knots):
        return np.zeros((len(values), table.shape[1]))
    places = np.interp(values, knots, np.arange(len(knots)))
    is_known = np.isin(values, knots) if is_level else ~np.isnan(values)
    below = np.where(is_known, places, len(knots)).astype(np.intp)
    share = np.where(is_known, places - below, 0)[:, None]
    return table[below] * (1 - share) + table[np.minimum(below + 1, len(knots))] * share


def _number_terms(values: Array, waves: int) -> tuple[Array, Array, list[int]]:
    """The knots, each term's value at them and for a gap, and the kind of each term."""
    known = np.sort(values[np.isfinite(values)])
    if not len(known):
        return known, np.zeros((1, 0)), []
    quantiles = known[np.linspace(0, len(known) - 1, _KNOTS).round().astype(int)]
    knots, (low, median, high) = np.unique(quantiles), np.quantile(quantiles, [0.05, 0.5, 0.95])
    ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / 2 / len(known)
    sizes = 3.3 * (knots - median) / (high - low or np.ptp(knots) or 1)
    lines = [sizes / np.hypot(1, sizes / 4), 3.5 * (ranks - 0.5)][: len(knots) - 1]
    counts = range(1, min(waves + 1, len(knots) - 1))
    # Ranks alone would put the sample's own jitter into every curve.
    places = (ranks + np.interp(lines[0], lines[0][[0, -1]], [0, 1])) / 2 if counts else ranks
    curves = [np.cos(np.pi * (count + 1) * places) / count for count in counts]
    table = np.pad(np.reshape([*lines, *curves], (-1, len(knots))).T, ((0, 1), (0, 0)))
    kinds = [_LINE] * len(lines) + [_CURVE] * len(curves)
    if len(known) < len(values):
        return knots, np.c_[table, np.arange(len(table)) == len(knots)], [*kinds, _LEVEL]
    return knots, table, kinds


def _level_terms(values: Array, most: int) -> tuple[Array, Array, list[int]]:
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    knots = np.sort(levels[np.argsort(-counts, kind="stable")[:most]])
    terms = len(knots) + (np.isin(values, knots).sum() < len(values))
    return knots, np.eye(len(knots) + 1, terms), [_LEVEL] * terms


class _Posterior:
    """`design` ends in a column of ones, and terms with one number in `groups` share a prior."""

    def __init__(self, design: Array, groups: Array, target: Target) -> None:
        self.design, self.groups, self.task = design, groups, target.task
        self.weights, self.goals = target.weights / target.weights.mean(), target.as_prediction()
        self.centre, self.spread = 0.0, 1.0
        if self.task.is_regression:
            self.centre, self.spread = self.goals.mean(), self.goals.std()
            self.goals = (self.goals - self.centre) / self.spread
        self.slopes = np.zeros((design.shape[1], self.task.width))
        self.margins = np.zeros(self.goals.shape)
        self.priors, self.noise = np.full(len(groups), 0.05), 1.0
        self.gram = self._gram(self.weights) if self.task.is_regression else np.zeros(0)

    def _gram(self, weights: Array) -> Array:
        total, roots = np.zeros((len(self.slopes),) * 2), np.sqrt(weights, dtype=np.float32)
        for at in range(0, len(weights), _BLOCK_ROWS):
            block = self.design[at : at + _BLOCK_ROWS] * roots[at : at + _BLOCK_ROWS, None]
            total += block.T @ block
        return total

    def update(self, adapts: bool) -> None:
        """A step of Newton's method for each class in turn, and then new priors."""
        penalties = np.r_[1 / self.priors, 0.01]
        variances = [self._step(output, penalties) for output in range(self.task.width)]
        if not adapts:
            return
        used = (1 - np.array(variances) * penalties).clip(1e-9, 1).sum(axis=0)[:-1]
        squares = (self.slopes[:-1] ** 2).sum(axis=1)

        def sums(keys: Array, amounts: Array) -> Array:
            return np.bincount(keys, amounts)[keys]

        usual = sums(self.groups % 3, squares) / sums(self.groups % 3, used)
        priors = (sums(self.groups, squares) + _POOLING * usual) / (
            sums(self.groups, used) + _POOLING
        )
        self.priors = priors.clip(1e-8, 100)
        if self.task.is_regression:
            errors = float(self.weights @ (self.margins - self.goals)[:, 0] ** 2)
            free = max(len(self.goals) - float(used.sum()) - 1, 1)
            self.noise = max(errors / free, 1e-4)

    def _step(self, output: int, penalties: Array) -> Array:
        """Gives the posterior variances."""
        if self.task.is_regression:
            means, curvature = self.margins[:, 0], self.gram / self.noise
        else:
            means = softmax(self.margins.copy())[:, output]
            curvature = self._gram(self.weights * np.maximum(means * (1 - means), 1e-4))
        errors = (self.goals[:, output] - means) * self.weights / self.noise
        pull = errors.astype(np.float32) @ self.design - penalties * self.slopes[:, output]
        # Terms may repeat each other, and the products have only single precision.
        covariance = np.linalg.inv(curvature + np.diag(penalties + 1e-6 * curvature.diagonal()))
        change = self.design @ (step := covariance @ pull).astype(np.float32)
        share = 1 if self.task.is_regression else min(1, 5 / (np.abs(change).max() or 1))
        self.slopes[:, output] += share * step
        self.margins[:, output] += share * change
        return covariance.diagonal()


class Additive(ModelType):
    about, library, seeded = "A smooth curve for each column, added up", "numpy", False

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        check_names(spec.params, (), "additive")

    def fit(self, training: Training) -> Curves:
        x, levelled = training.x, set(training.categorical)
        each = _MOST_TERMS // x.shape[1]
        waves, levels = np.clip(each - 2, 0, _MOST_WAVES), np.clip(2 * each, 4, _MOST_LEVELS)
        terms = [
            _level_terms(values, levels) if column in levelled else _number_terms(values, waves)
            for column, values in enumerate(x.T)
        ]
        groups = np.array([3 * at + kind for at, own in enumerate(terms) for kind in own[2]])
        design, ends = np.ones((len(x), len(groups) + 1), np.float32), [0]
        for column, (knots, table, kinds) in enumerate(terms):
            rows = _at(x[:, column], knots, table, column in levelled)
            table -= (means := rows.mean(axis=0))
            ends.append(ends[-1] + len(kinds))
            design[:, ends[-2] : ends[-1]] = rows - means
        posterior = _Posterior(design, groups, training.target)
        for done in range(_UPDATES):
            posterior.update(adapts=0 < done < _UPDATES - 1)
        *slopes, intercepts = np.split(posterior.slopes * posterior.spread, ends[1:])
        effects = [own[1] @ part for own, part in zip(terms, slopes, strict=True)]
        offsets, task = intercepts[0] + posterior.centre, training.target.task
        return Curves([own[0] for own in terms], effects, training.categorical, offsets, task)

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        terms = _terms(size)
        return (
            _UPDATES * size.width * (size.rows * terms * (terms + 100) * 1.5e-11 + terms**3 * 8e-11)
        )

    def extra_bytes(self, size: Size, params: dict[str, Any], rows: int, predicted: int) -> float:
        return 4 * rows * _terms(size) + 40 * _terms(size) ** 2


def _terms(size: Size) -> int:
    return max(min(10 * size.columns, _MOST_TERMS), 2 * size.columns)
