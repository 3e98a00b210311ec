"""Recipes that borrow the targets of similar rows, which trees can only see axis by axis."""

from itertools import combinations

import numpy as np
import pandas as pd

from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe, values_of
from ensemble_cli.features.recipes.screening import Screen, pair_levels
from ensemble_cli.task import Array, Target


class Space:
    """Rows as points: numbers half by size and half by rank, common levels as flags."""

    def __init__(self, sample: pd.DataFrame, names: list[str]) -> None:
        self.knots: dict[str, tuple[Array, Array]] = {}
        self.levels: dict[str, Array] = {}
        for name in names:
            values = values_of(sample[name])
            if values.dtype.kind != "f":
                self.levels[name] = pd.Series(values).value_counts().index[:12].to_numpy()
            elif len(known := values[np.isfinite(values)]):
                quantiles = np.quantile(known, np.linspace(0.002, 0.998, 65))
                knots, ranks = np.unique(quantiles), pd.Series(quantiles).rank().unique()
                sizes = _standard(knots, quantiles)
                places = sizes + _standard(ranks, np.interp(quantiles, knots, ranks))
                self.knots[name] = knots, places / 2

    def points(self, frame: pd.DataFrame) -> Array:
        axes = [np.interp(values_of(frame[name]), *knots) for name, knots in self.knots.items()]
        for name, levels in self.levels.items():
            axes.extend(values_of(frame[name]) == levels[:, None])
        return np.nan_to_num(np.column_stack(axes or [np.zeros(len(frame))]).astype(np.float64))


def _standard(values: Array, reference: Array) -> Array:
    return (values - reference.mean()) / (reference.std() or 1.0)


def _units(target: Target) -> Array:
    """Rows of one unit may not see each other's labels."""
    return np.arange(len(target)) if target.groups is None else target.groups


class Neighbours(Recipe):
    """The mean target of the nearest rows on a map: two numbers that matter most as a pair."""

    SIZES = (3, 10, 40)

    def learn(self, frame: pd.DataFrame, target: Target) -> Columns:
        rows = base.sample_rows(target, 100_000)
        sample, known = frame.iloc[rows], target.take(rows)
        self.signals, self.weights = base.signals(known), known.weights
        self.spaces = {pair: Space(sample, list(pair)) for pair in self._maps(frame, target)}
        self.points = {pair: space.points(sample) for pair, space in self.spaces.items()}
        return self._columns(frame, _units(target), _units(target)[rows])

    def generate(self, frame: pd.DataFrame) -> Columns:
        return self._columns(frame, np.zeros(len(frame)), np.ones(len(self.weights)))

    def _maps(self, frame: pd.DataFrame, target: Target) -> list[tuple[str, str]]:
        screen = Screen(frame, target)
        names = [name for name in base.number_columns(frame) if screen.frame[name].nunique() > 20]
        bins = {name: screen.bins(name, 32) for name in screen.strongest(names, 16)}
        screen.explain_columns(list(bins))
        gains = {
            (a, b): screen.gain(pair_levels(bins[a], bins[b])) for a, b in combinations(bins, 2)
        }
        return sorted(gains, key=lambda pair: -gains[pair])[:1]

    def _columns(self, frame: pd.DataFrame, units: Array, known_units: Array) -> Columns:
        from scipy.spatial import KDTree

        columns: Columns = {}
        for pair, space in self.spaces.items():
            tree, points = KDTree(self.points[pair]), space.points(frame)
            ranks = list(range(1, min(max(self.SIZES) + 1, tree.n) + 1))
            blocks = []
            for rows in np.array_split(np.arange(len(frame)), len(frame) // 20_000 + 1):
                distances, nearest = tree.query(points[rows], ranks)
                allowed = known_units[nearest] != units[rows, None]
                blocks.append(self._summarise(distances, nearest, allowed))
            columns |= {f"near{i}{pair}": v for i, v in enumerate(np.vstack(blocks).T)}
        return columns

    def _summarise(self, distances: Array, nearest: Array, allowed: Array) -> Array:
        summaries, found, signals = [], allowed.cumsum(axis=1), self.signals[nearest]
        for size in self.SIZES:
            weights = self.weights[nearest] * (allowed & (found <= size))
            with np.errstate(invalid="ignore"):
                weights = weights / weights.sum(axis=1, keepdims=True)
            summaries += [np.einsum("rn,rns->rs", weights, signals), (weights * distances).sum(1)]
        return np.column_stack(summaries)


class Kernel(Recipe):
    """Predictions of kernel ridge regression, with a Laplace kernel on learnt axis lengths.

    Axes are stretched by the mean squared gradient of the fit before, as in the diagonal form
    of recursive feature machines. Training rows get exact leave-one-out (or -group-out) values.
    """

    ROWS, PILOT_ROWS, ROUNDS, WIDTH, PENALTY, POWER = 4_000, 1_200, 2, 3.0, 0.02, 0.5

    def learn(self, frame: pd.DataFrame, target: Target) -> Columns:
        names = base.number_columns(frame) + base.category_columns(frame)
        names = [name for name in names if not name.startswith(base.HIDDEN)]
        rows = base.sample_rows(target, self.ROWS)
        sample, known = frame.iloc[rows], target.take(rows)
        self.space = Space(sample, Screen(frame, target).strongest(names, 60))
        points, signals = self.space.points(sample), base.signals(known)
        weights = base.unit_weights(known)
        centred = signals - np.average(signals, axis=0, weights=weights)
        pilot = base.sample_rows(known, self.PILOT_ROWS)
        self.stretch = self._stretch(points[pilot], centred[pilot], weights[pilot])
        self.centres = points * self.stretch
        inverse = _inverse(self._similarities(self.centres), self.PENALTY / weights)
        self.coefficients = inverse @ signals
        if target.groups is None:
            outside = np.setdiff1d(np.arange(len(frame)), rows)
            values = np.empty((len(frame), self.coefficients.shape[1]))
            values[outside] = self._predict(frame.iloc[outside], self.coefficients)
            values[rows] = signals - self.coefficients / inverse.diagonal()[:, None]
            return self._named(values)
        return self._named(self._without_own_part(frame, target, rows, inverse))

    def generate(self, frame: pd.DataFrame) -> Columns:
        return self._named(self._predict(frame, self.coefficients))

    def _without_own_part(
        self, frame: pd.DataFrame, target: Target, rows: Array, inverse: Array
    ) -> Array:
        parts = target.random_parts(base.INNER_PARTS)
        values = np.empty((len(frame), self.coefficients.shape[1]))
        for part in np.unique(parts):
            own = parts[rows] == part
            errors = np.linalg.solve(inverse[np.ix_(own, own)], self.coefficients[own])
            coefficients = self.coefficients - inverse[:, own] @ errors
            values[parts == part] = self._predict(frame[parts == part], coefficients)
        return values

    def _stretch(self, points: Array, signals: Array, weights: Array) -> Array:
        stretch = self._to_width(points, np.ones(points.shape[1]))
        for _ in range(self.ROUNDS):
            distances = _distances(points * stretch, points * stretch)
            kernel = np.exp(-distances)
            coefficients = _inverse(kernel.copy(), self.PENALTY / weights) @ signals
            slopes = np.divide(kernel, distances, out=np.zeros_like(kernel), where=distances > 1e-5)
            energy = sum(
                ((slopes @ (c[:, None] * points) - (slopes @ c)[:, None] * points) ** 2).mean(0)
                for c in coefficients.T
            )
            stretch = self._to_width(points, (energy * stretch**4) ** self.POWER)
        return stretch

    def _to_width(self, points: Array, stretch: Array) -> Array:
        typical_distance = np.sqrt(2 * (points * stretch).var(axis=0).sum())
        return stretch / (self.WIDTH * typical_distance or 1.0)

    def _predict(self, frame: pd.DataFrame, coefficients: Array) -> Array:
        blocks = np.array_split(self.space.points(frame) * self.stretch, len(frame) // 256 + 1)
        return np.vstack([self._similarities(block) @ coefficients for block in blocks])

    def _similarities(self, points: Array) -> Array:
        """The constant acts as an intercept; a subtracted mean would hold the row's own label."""
        values = _distances(points, self.centres)
        np.exp(np.negative(values, out=values), out=values)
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
