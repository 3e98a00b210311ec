"""Rows that are copies but for a little noise, as augmented data has."""

import numpy as np

from ensemble_cli.core.task import Array, sample_of
from ensemble_cli.dataset.survey.evidence import FEW_TEST_ROWS, Evidence, Pair, excess

_COLUMNS = range(3, 21)  # with fewer, rows are close by chance
_ASKED = 200  # rows of each file whose neighbours are sought
_SEARCHED = 50_000
_CERTAIN = 5  # standard errors
_CLUMP = 30  # rows; a tight set of more is a dense region, and no copies
_LINKS = 4  # from each row, which suffice to hold a set of copies together


def _places(columns: list[Array], rows: int) -> Array:
    """The first columns in their deviations over the first `rows` rows, with gaps at the mean."""
    places = np.column_stack(columns[: _COLUMNS[-1]])
    known = np.ma.masked_invalid(places[:rows][:: rows // 10_000 + 1])
    centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    return np.nan_to_num((places - centre) / np.where(spread > 0, spread, 1))


def near_keys(columns: list[Array], rows: int, radius: float) -> Array:
    """The same number for rows that a chain of steps under `radius` joins."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    places = _places(columns, rows)
    count = len(places)
    found = KDTree(places).query(places, _LINKS + 1, distance_upper_bound=radius)[1]
    ours, theirs = np.nonzero(found < count)[0], found[found < count]
    links = coo_array((np.ones(len(ours)), (ours, theirs)), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1], dtype=np.intp)


def near_copies(evidence: Evidence) -> Pair | None:
    """A key for them, if training rows lie far closer to each other than test rows lie to them."""
    numbers = [p for p in evidence.pairs if p.is_feature and p.kind == "number"][: _COLUMNS[-1]]
    tests = [pair.test for pair in numbers if pair.test is not None]
    if len(tests) not in _COLUMNS or len(tests[0]) < FEW_TEST_ROWS or len(evidence.target) < 100:
        return None
    rows, asked = sample_of(len(evidence.target), _SEARCHED), sample_of(len(tests[0]), _ASKED)
    both = [np.r_[pair.train[rows], test[asked]] for pair, test in zip(numbers, tests, strict=True)]
    train, test = np.split(_places(both, len(rows)), [len(rows)])
    if (radius := _radius(train, test)) is None:
        return None
    keys = near_keys([pair.train for pair in numbers], len(evidence.target), radius)
    return Pair("", "number", keys.astype(float), -1.0 - np.arange(len(tests[0])), radius=radius)


def _radius(train: Array, test: Array) -> float | None:
    """A distance within which many training rows have a few others, and test rows none."""
    nearest = _distances(test, train).min(axis=1)
    radius = float(f"{np.quantile(nearest, 0.05) / 2:.2g}")
    within = _distances(train[sample_of(len(train), _ASKED)], train)
    close, around = ((within < reach).sum(axis=1) - 1 for reach in (radius, 2 * radius))
    share, by_chance = float(np.mean(close > 0)), float(np.mean(nearest < radius))
    if radius < 0.01 or excess(share, len(close), by_chance, len(test)) < _CERTAIN:
        return None
    # In a dense region, doubling the radius would bring in many more rows.
    close, around = close[close > 0], around[close > 0]
    return radius if np.median(around) <= _CLUMP and around.sum() <= 1.5 * close.sum() else None


def _distances(some: Array, rows: Array) -> Array:
    some, rows = some.astype(np.float32), rows.astype(np.float32)
    squares = some @ (-2 * rows.T)
    squares += np.einsum("rc,rc->r", rows, rows)
    squares += np.einsum("rc,rc->r", some, some)[:, None]
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
