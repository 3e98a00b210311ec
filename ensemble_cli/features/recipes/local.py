"""A small Gaussian process around each row, in a space that is learnt for it."""

from functools import cached_property

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe
from ensemble_cli.features.recipes.nearest import NO_UNIT, cells_of, nearest
from ensemble_cli.features.recipes.options import OnColumns
from ensemble_cli.features.recipes.screening import Screen
from ensemble_cli.features.recipes.similarity import Space, units_of

_BLOCK_ROWS = 256


@stored("local_kernel", shared=True)
class LocalKernel(Recipe):
    """What the nearest other rows predict under a Laplace kernel, and how sure that is.

    The space is a linear map of the columns, moved by gradient descent on the error of just these
    predictions. A training row never has itself or its group among its neighbours.
    """

    takes = OnColumns
    ROWS, CELLS, COLUMNS = 60_000, 1_000_000, 40
    NEIGHBOURS, LEARNING_NEIGHBOURS = 40, 24
    STEPS, BATCH, RATE = 80, 192, 0.06
    FULL_ROWS = 1_600  # with fewer, the map would learn them by heart, so it moves less
    cells: tuple[Array, Array] | None = None  # of many rows: each one's middle, and their bounds

    @classmethod
    def seconds(cls, rows: int, axes: int) -> float:
        searched = min(min(rows, cls.ROWS) * (axes + 8), cls.CELLS)
        return (1.25 * rows + cls.STEPS * cls.BATCH) * (3.5e-5 + searched * 1.4e-10)

    def learn(self, frame: Frame, target: Target) -> Columns:
        names = [n for n in base.number_columns(frame) + frame.names("i") if base.CROSS not in n]
        names = Screen(frame, target).strongest(names, self.COLUMNS)
        self.space = Space(frame.take(base.sample_rows(target, self.ROWS)), names)
        axes = self.space.points(frame.take(slice(1))).shape[1]
        rows = base.sample_rows(target, min(self.ROWS, self.CELLS // axes))
        rows = np.random.default_rng(0).permutation(rows)  # a sorted file would slow the search
        points, known = self.space.points(frame.take(rows)), target.take(rows)
        self.signals, self.weights = base.signals(known), base.unit_weights(known)
        self.middle, units = points.mean(axis=0), units_of(target)
        self.map, self.noise = self._tune(points - self.middle, units[rows])
        centres = ((points - self.middle) @ self.map).astype(np.float32)
        order, self.cells = cells_of(centres)
        self.centres, self.signals, self.weights = (
            own[order] for own in (centres, self.signals, self.weights)
        )
        return self._columns(frame, units, units[rows[order]])

    def generate(self, frame: Frame) -> Columns:
        return self._columns(frame, np.full(len(frame), NO_UNIT), np.zeros(len(self.centres), int))

    @cached_property
    def _axes(self) -> Array:
        return np.ascontiguousarray(self.centres.T)

    def _columns(self, frame: Frame, units: Array, known_units: Array) -> Columns:
        points = ((self.space.points(frame) - self.middle) @ self.map).astype(np.float32)
        blocks = []
        for rows in (slice(at, at + _BLOCK_ROWS) for at in range(0, len(frame) or 1, _BLOCK_ROWS)):
            sought = points[rows], units[rows], self._axes, known_units, self.NEIGHBOURS
            near = nearest(*sought, self.cells)
            blocks.append(self._summary(self.centres[near] - points[rows, None], near))
        return {f"local{at}": values for at, values in enumerate(np.concatenate(blocks).T)}

    def _summary(self, offsets: Array, near: Array) -> Array:
        """The process's mean and variance; the mean signals and distance of three and of all."""
        distances, kernel = _kernels(offsets)
        system, towards = self._system(kernel, near, self.noise)
        shares = np.linalg.solve(system, towards[..., None])[..., 0]
        signals, weights = self.signals[near], self.weights[near] * (near >= 0)
        parts = [np.einsum("rn,rns->rs", shares, signals), 1 - np.vecdot(shares, towards)[:, None]]
        both = np.concatenate([signals, distances[:, 0, 1:, None]], axis=2)
        for count in (3, self.NEIGHBOURS):
            total = np.einsum("rn,rns->rs", weights[:, :count], both[:, :count])
            parts.append(total / np.maximum(weights[:, :count].sum(axis=1)[:, None], 1e-12))
        return np.hstack(parts)

    def _system(self, kernel: Array, near: Array, noise: float) -> tuple[Array, Array]:
        """The neighbours' covariances, and theirs with the row. The constant is an intercept."""
        system, at = kernel[:, 1:, 1:] + np.float32(1), np.arange(near.shape[1])
        system[:, at, at] += np.where(near < 0, 1e9, noise / self.weights[near])
        return system, kernel[:, 0, 1:] + np.float32(1)

    def _tune(self, points: Array, units: Array) -> tuple[Array, float]:
        """By Adam, on a stretch for each axis, a matrix that mixes them, and the noise."""
        random, (count, axes) = np.random.default_rng(0), points.shape
        start, points = _whitening(points), points.astype(np.float32)
        goals = self.signals - np.average(self.signals, 0, self.weights)
        goals = (goals / (goals.std() or 1)).astype(np.float32)
        rates = np.r_[np.full(axes + 2, 2.0), np.full(axes**2, 2 / axes**0.5)] * self.RATE
        rates[2:] *= min(count / self.FULL_ROWS, 1) ** 4
        values, mean, square = np.zeros((3, len(rates)))
        for step in range(self.STEPS + 1):
            stretch, noise = (
                np.exp(values[2 : 2 + axes] + values[1])[:, None],
                np.exp(values[0] - 2),
            )
            mixing = np.eye(axes) + values[2 + axes :].reshape(axes, axes)
            matrix = stretch * (start @ mixing)
            if step == self.STEPS:
                break
            batch = random.choice(count, min(count, self.BATCH), replace=False)
            slope, by_noise = self._slopes(points, goals, units, batch, matrix, noise)
            by_axis = (slope * matrix).sum(axis=1)
            slopes = np.r_[by_noise, by_axis.sum(), by_axis, (start.T @ (stretch * slope)).ravel()]
            mean += 0.2 * (slopes - mean)
            square += max(0.05, 1 / (step + 1)) * (slopes**2 - square)
            values -= rates * min(1, 2 - 2 * step / self.STEPS) * mean / np.sqrt(square + 1e-20)
            values[0] = np.clip(values[0], -5, 6)
        return matrix, float(noise)

    def _slopes(
        self, points: Array, goals: Array, units: Array, batch: Array, matrix: Array, noise: float
    ) -> tuple[Array, float]:
        """Of the batch's squared error, by the map and by the noise's logarithm."""
        axes = matrix.T.astype(np.float32) @ points.T
        places = np.ascontiguousarray(axes.T[batch])
        near = nearest(places, units[batch], axes, units, self.LEARNING_NEIGHBOURS)
        offsets = points[near] - points[batch, None]
        distances, kernel = _kernels(mapped := offsets @ matrix.astype(np.float32))
        system, towards = self._system(kernel, near, noise)
        solved = np.linalg.solve(system, np.concatenate([towards[..., None], goals[near]], axis=2))
        shares, coefficients = solved[..., 0], solved[..., 1:]
        errors = np.einsum("rn,rns->rs", shares, goals[near]) - goals[batch]
        pulls = np.einsum("rns,rs->rn", coefficients, errors * self.weights[batch, None])
        by_kernel = (
            np.c_[np.ones(len(batch)), -shares][:, :, None]
            * np.pad(pulls, ((0, 0), (1, 0)))[:, None]
        )
        forces = -(by_kernel + by_kernel.mT) * kernel * (distances > 1e-3) / (distances + 1e-9)
        moved = forces.sum(axis=2)[:, 1:, None] * mapped - forces[:, 1:, 1:] @ mapped
        slope = offsets.reshape(-1, len(matrix)).T @ moved.reshape(-1, len(matrix))
        return slope, -noise * float((shares * pulls / self.weights[near]).sum())


def _whitening(points: Array) -> Array:
    """Part of the way to uncorrelated axes, with rows less than 1 apart."""
    sizes, directions = np.linalg.eigh(points.T @ points / len(points))
    scales = (sizes.clip(min=0) + 0.01 * sizes.mean() + 1e-12) ** -0.15
    return (directions * scales) @ directions.T / (2 * np.sqrt(sizes @ scales**2) or 1)


def _kernels(offsets: Array) -> tuple[Array, Array]:
    """The distances and similarities among a row, which comes first, and its neighbours."""
    points = np.pad(offsets, ((0, 0), (1, 0), (0, 0)))
    squares = points @ (-2 * points).mT
    lengths = squares.diagonal(axis1=1, axis2=2) / -2
    squares += lengths[:, :, None]
    squares += lengths[:, None]
    distances = np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    return distances, np.exp(-distances)
