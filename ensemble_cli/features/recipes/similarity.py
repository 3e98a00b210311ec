"""Recipes that borrow the targets of similar rows, which trees can only see axis by axis."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe
from ensemble_cli.features.recipes.options import OnColumns
from ensemble_cli.features.recipes.screening import Screen, pair_levels


@stored("space")
class Space:
    """Rows as points: numbers half by size and half by rank, common levels as flags."""

    def __init__(self, sample: Frame, names: list[str]) -> None:
        self.knots: dict[str, tuple[Array, Array]] = {}
        self.levels: dict[str, Array] = {}
        for name in names:
            values = sample[name]
            if values.dtype.kind != "f":
                self.levels[name] = pd.Series(values).value_counts().index[:12].to_numpy()
            elif len(known := values[np.isfinite(values)]):
                quantiles = np.quantile(known, np.linspace(0.002, 0.998, 65))
                knots, ranks = np.unique(quantiles), pd.Series(quantiles).rank().unique()
                sizes = _standard(knots, quantiles)
                places = sizes + _standard(ranks, np.interp(quantiles, knots, ranks))
                self.knots[name] = knots, places / 2

    def points(self, frame: Frame) -> Array:
        axes = [np.interp(frame[name], *knots) for name, knots in self.knots.items()]
        for name, levels in self.levels.items():
            axes.extend(frame[name] == levels[:, None])
        points = np.array(axes or [np.zeros(len(frame))], dtype=float).T.copy()
        points[np.isnan(points)] = 0
        return points


def _standard(values: Array, reference: Array) -> Array:
    return (values - reference.mean()) / (reference.std() or 1.0)


def units_of(target: Target) -> Array:
    """Rows of one unit may not see each other's labels."""
    return np.arange(len(target)) if target.groups is None else target.groups


@stored("neighbours", shared=True)
class Neighbours(Recipe):
    """The mean target of the nearest rows on a map: two numbers that matter most as a pair."""

    takes = OnColumns
    SIZES = (3, 10, 40)

    def learn(self, frame: Frame, target: Target) -> Columns:
        rows = base.sample_rows(target, 100_000)
        sample, known = frame.take(rows), target.take(rows)
        self.signals, self.weights = base.signals(known), known.weights
        self.spaces = {pair: Space(sample, list(pair)) for pair in self._maps(frame, target)}
        # A search tree cannot split rows that share one spot, and would scan them all.
        jitter = np.random.default_rng(0).uniform(-1e-6, 1e-6, (len(rows), 2))
        self.points = {pair: space.points(sample) + jitter for pair, space in self.spaces.items()}
        return self._columns(frame, units_of(target), units_of(target)[rows])

    def generate(self, frame: Frame) -> Columns:
        return self._columns(frame, None, None)

    def _maps(self, frame: Frame, target: Target) -> list[tuple[str, str]]:
        screen = Screen(frame, target)
        names = [n for n in base.number_columns(frame) if base.distinct_count(screen.frame[n]) > 20]
        bins = {name: screen.bins(name, 32) for name in screen.strongest(names, 16)}
        screen.explain_columns(list(bins))
        pairs = combinations(bins, 2)
        gains = {(a, b): screen.gain(pair_levels(bins[a], bins[b])) for a, b in pairs}
        return sorted(gains, key=lambda pair: -gains[pair])[:1]

    @cached_property
    def _trees(self) -> dict[tuple[str, str], Any]:
        from scipy.spatial import KDTree

        return {pair: KDTree(points) for pair, points in self.points.items()}

    def _columns(self, frame: Frame, units: Any, known: Any) -> Columns:
        columns: Columns = {}
        for pair, space in self.spaces.items():
            tree, points, blocks = self._trees[pair], space.points(frame), []
            count = min(max(self.SIZES) + 1, tree.n)
            for rows in (slice(at, at + 20_000) for at in range(0, max(len(frame), 1), 20_000)):
                spot_of_row, spots = pd.factorize(points[rows].view(complex)[:, 0])
                found = tree.query(spots.view(float).reshape(-1, 2), count)
                distances, nearest = (own.reshape(-1, count)[spot_of_row] for own in found)
                allowed = nearest >= 0 if units is None else known[nearest] != units[rows, None]
                blocks.append(self._summarise(distances, nearest, allowed))
            columns |= {f"near{i}{pair}": v for i, v in enumerate(np.concatenate(blocks).T)}
        return columns

    def _summarise(self, distances: Array, nearest: Array, allowed: Array) -> Array:
        """For each size, the mean signals and the mean distance."""
        within = allowed.cumsum(axis=1) <= np.array(self.SIZES)[:, None, None]
        weights = self.weights[nearest] * (allowed & within)
        with np.errstate(invalid="ignore"):
            weights /= weights.sum(axis=2, keepdims=True)
        means = np.einsum("krn,rns->krs", weights, self.signals[nearest])
        both = np.concatenate([means, (weights * distances).sum(2, keepdims=True)], axis=2)
        return np.concatenate(both, axis=1)


@stored("kernel", shared=True)
class Kernel(Recipe):
    """Predictions of a Gaussian process, whose axis lengths are learnt on a smaller sample.

    The kernel is Matérn 3/2 for values, and the rougher Laplace for classes.
    Training rows get exact leave-one-out values, or leave out their part if there are groups.
    """

    takes = OnColumns
    ROWS, PILOT_ROWS, STEPS = 5_000, 700, 12
    # A sample holds few of a table's twin rows, so it overstates the noise in labels.
    LABEL_NOISE = 0.01

    @classmethod
    def seconds(cls, rows: int, axes: int) -> float:
        known, pilot = min(rows, cls.ROWS), min(rows, cls.PILOT_ROWS)
        return pilot**2 * 7e-7 + known**3 * 2e-11 + rows * known * 2e-8

    def learn(self, frame: Frame, target: Target) -> Columns:
        names = base.number_columns(frame) + frame.names("i")
        names = [name for name in names if base.CROSS not in name]
        rows = base.sample_rows(target, self.ROWS)
        sample, known = frame.take(rows), target.take(rows)
        self.space = Space(sample, Screen(frame, target).strongest(names, 60))
        self.smooth = target.task.is_regression
        points, signals = self.space.points(sample), base.signals(known)
        pilot = base.sample_rows(known, self.PILOT_ROWS)
        self.stretch, noise = self._tune(points[pilot], signals[pilot])
        self.centres = points * self.stretch
        noise = noise if self.smooth else self.LABEL_NOISE
        inverse = _inverse(self._similarities(self.centres), noise / base.unit_weights(known))
        self.coefficients = inverse @ signals
        if target.groups is not None:
            return self._named(self._without_own_part(frame, target, rows, inverse))
        outside = np.setdiff1d(np.arange(len(frame)), rows)
        values = np.empty((len(frame), signals.shape[1]))
        values[outside] = self._predict(frame.take(outside), self.coefficients)
        values[rows] = signals - self.coefficients / inverse.diagonal()[:, None]
        return self._named(values)

    def generate(self, frame: Frame) -> Columns:
        return self._named(self._predict(frame, self.coefficients))

    def _without_own_part(self, frame: Frame, target: Target, rows: Array, inverse: Array) -> Array:
        parts = target.random_parts(base.INNER_PARTS)
        values = np.empty((len(frame), self.coefficients.shape[1]))
        for part in np.unique(parts):
            own = parts[rows] == part
            errors = np.linalg.solve(inverse[np.ix_(own, own)], self.coefficients[own])
            coefficients = self.coefficients - inverse[:, own] @ errors
            values[parts == part] = self._predict(frame.take(parts == part), coefficients)
        return values

    def _tune(self, points: Array, signals: Array) -> tuple[Array, float]:
        """The most probable stretch of each axis and noise level, by marginal likelihood."""
        from scipy.optimize import minimize

        typical_distance = np.sqrt(2 * points.var(axis=0).sum()) or 1.0
        logs = np.log(np.append(np.full(points.shape[1], 0.7 / typical_distance), 0.05))
        centred = signals - signals.mean(axis=0)
        if self.STEPS and np.ptp(signals, axis=0).any():
            bounds = [(start - 5, start + 4) for start in logs]
            options = {"maxfun": self.STEPS}
            arguments = points, centred
            logs = minimize(self._loss, logs, arguments, jac=True, bounds=bounds, options=options).x
        return np.exp(logs[:-1]), float(np.exp(logs[-1]))

    def _loss(self, logs: Array, points: Array, signals: Array) -> tuple[float, Array]:
        """Minus twice the log likelihood per row, with the scale profiled out, and its gradient."""
        from scipy.linalg import blas, lapack

        rows, points, noise = len(points), points * np.exp(logs[:-1]), np.exp(logs[-1])
        kernel, slopes = self._kernel_and_slopes(points)
        kernel[np.diag_indices(rows)] += noise
        # From here on, one matrix is overwritten, and only its lower half counts.
        factor = lapack.dpotrf(kernel.T, lower=True, overwrite_a=True, clean=False)[0]
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        coefficients = blas.dsymm(1, inverse, signals, lower=True)
        misfit = (coefficients * signals).sum()
        by_kernel = blas.dsyrk(-rows / misfit, coefficients, 1, inverse, lower=1, overwrite_c=1)
        by_noise = noise * by_kernel.trace()
        by_kernel *= slopes.T
        pulls = blas.dsymm(1, by_kernel, np.c_[points, np.ones(rows)], lower=True)
        by_axis = 2 * ((pulls[:, :-1] * points).sum(axis=0) - pulls[:, -1] @ points**2)
        # A prior keeps the axes alike where the rows cannot tell them apart.
        spread = logs[:-1] - logs[:-1].mean()
        loss = rows * np.log(misfit) + log_determinant + spread @ spread
        return loss / rows, np.append(by_axis + 2 * spread, by_noise) / rows

    def _kernel_and_slopes(self, points: Array) -> tuple[Array, Array]:
        """A slope is the kernel's fall with the distance, over that distance."""
        distances = _distances(points, points)
        decay = np.exp(decay := -distances, out=decay)
        if self.smooth:
            distances += 1
            return np.multiply(distances, decay, out=distances), decay
        distances[distances <= 1e-5] = np.inf
        return decay, np.divide(decay, distances, out=distances)

    def _predict(self, frame: Frame, coefficients: Array) -> Array:
        blocks = np.array_split(self.space.points(frame) * self.stretch, len(frame) // 256 + 1)
        return np.vstack([self._similarities(block) @ coefficients for block in blocks])

    def _similarities(self, points: Array) -> Array:
        """The constant acts as an intercept; a subtracted mean would hold the row's own label."""
        distances = _distances(points, self.centres)
        values = np.exp(-distances)
        if self.smooth:
            values *= np.add(distances, 1, out=distances)
        return np.add(values, 100.0, out=values)

    def _named(self, values: Array) -> Columns:
        return {f"kernel{index}": column for index, column in enumerate(values.T)}


def _distances(first: Array, second: Array) -> Array:
    squares = (-2 * first) @ second.T
    squares += (first**2).sum(axis=1)[:, None]
    squares += (second**2).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def _inverse(kernel: Array, penalties: Array) -> Array:
    """Of the kernel plus a diagonal; overwrites the kernel."""
    from scipy.linalg import inv

    kernel[np.diag_indices_from(kernel)] += penalties
    return inv(kernel.T, overwrite_a=True, check_finite=False, assume_a="pos")
