"""Finds each point's nearest rows: among all of them, or only in the cells around the point."""

import numpy as np

from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.task import Array

NO_UNIT = -1
_EXACT_ROWS, _BLOCK_ROWS = 6_000, 512
_CELL_ROWS, _CELLS_SEARCHED, _MOVES = 256, 10, 3


def nearest(
    points: Array,
    units: Array,
    axes: Array,
    known_units: Array,
    count: int,
    cells: tuple[Array, Array] | None = None,
) -> Array:
    """The places of each point's nearest rows in other units, nearest first; -1 if too few.

    `axes` is (axes, known rows). Ties go to the earlier row, whatever is searched beside it.
    With `cells`, it may miss a row that lies in a cell whose middle is far away.
    """
    if cells:
        searched, bounds = _nearest_cells(points, cells[0], _CELLS_SEARCHED), cells[1]
    else:
        bounds = np.r_[0 : axes.shape[1] : _BLOCK_ROWS, axes.shape[1]]
        searched = np.tile(np.arange(len(bounds) - 1), (len(points), 1))
    return _search(points, units, axes, known_units, count, searched, bounds)


def cells_of(points: Array) -> tuple[Array, tuple[Array, Array] | None]:
    """An order for shuffled points that keeps each cell together; the middles and the bounds.

    A few steps of k-means. Few points need no cells.
    """
    if len(points) <= _EXACT_ROWS:
        return np.arange(len(points)), None
    count = len(points) // _CELL_ROWS
    cells = _nearest_cells(points, points[:count], 1)[:, 0]
    for _ in range(_MOVES):
        sizes = np.bincount(cells)
        sums = np.array([np.bincount(cells, axis) for axis in points.T]).T
        middles = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)
        cells = _nearest_cells(points, middles, 1)[:, 0]
    bounds = np.r_[0, np.bincount(cells, minlength=len(middles)).cumsum()]
    return cells.argsort(kind="stable"), (middles, bounds)


def _nearest_cells(points: Array, middles: Array, count: int) -> Array:
    units, axes = np.full(len(points), NO_UNIT), np.ascontiguousarray(middles.T)
    return nearest(points, units, axes, np.zeros(len(middles), int), min(count, len(middles)))


@compiled(fastmath={"contract"})
def _search(
    points: Array,
    units: Array,
    axes: Array,
    known_units: Array,
    count: int,
    cells: Array,
    bounds: Array,
) -> Array:
    def measure(point: Array, axes: Array, start: int, stop: int, squares: Array) -> None:
        squares[:] = 0
        fours = len(axes) - len(axes) % 4
        for at in range(0, fours, 4):  # three times as fast as one axis at a time
            a, b, c, d = point[at], point[at + 1], point[at + 2], point[at + 3]
            first, second = axes[at, start:stop], axes[at + 1, start:stop]
            third, fourth = axes[at + 2, start:stop], axes[at + 3, start:stop]
            for other in range(len(first)):
                w, x, y, z = (
                    first[other] - a,
                    second[other] - b,
                    third[other] - c,
                    fourth[other] - d,
                )
                squares[other] += w * w + x * x + y * y + z * z
        for at in range(fours, len(axes)):
            a, first = point[at], axes[at, start:stop]
            for other in range(len(first)):
                squares[other] += (first[other] - a) * (first[other] - a)

    found = np.full((len(points), count), -1)
    least = np.full(found.shape, np.inf, np.float32)
    room = np.empty(axes.shape[1], np.float32)
    for turn in range(cells.shape[1]):
        for row in range(len(points)):
            start, stop = bounds[cells[row, turn]], bounds[cells[row, turn] + 1]
            squares, bound, closer = room[: stop - start], least[row, -1], 0
            measure(points[row], axes, start, stop, squares)
            for other in range(len(squares)):  # apart from the next loop, so that it is vectorised
                closer += squares[other] < bound
            for other in range(len(squares) if closer else 0):
                if squares[other] < bound and known_units[start + other] != units[row]:
                    at = count - 1
                    while at and least[row, at - 1] > squares[other]:
                        least[row, at], found[row, at] = least[row, at - 1], found[row, at - 1]
                        at -= 1
                    least[row, at], found[row, at] = squares[other], start + other
                    bound = least[row, -1]
    return found
