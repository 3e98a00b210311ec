"""The training and test files' columns as comparable numbers, and plain statistics on them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array, Target, sample_of
from ensemble_cli.tables.levels import positions
from ensemble_cli.tables.number_spellings import MISSING

FEW_TEST_ROWS = 20
_TEST_ROWS = 20_000
_SAMPLE_CELLS = 3_000_000
_GLANCE_ROWS = 20_000
_SIGNALS = 8
_MANY_LEVELS = 20_000
_STAND_INS = {*MISSING, "unknown", "pending", "tbd"}


@dataclass(frozen=True)
class Pair:
    """One column in both files. Dates are days, levels are numbered, and NaN is a gap."""

    name: str
    kind: Literal["number", "date", "level"]
    train: Array
    test: Array | None
    is_feature: bool = True
    is_prefix: bool = False  # the column's values without their last part
    parts: tuple[str, ...] = ()  # the columns of a key that combines several
    has_gaps: bool = False  # in one of those parts
    radius: float = 0.0  # within which the rows of such a key lie

    @property
    def has_blanks(self) -> bool:
        return self.has_gaps or bool(np.isnan(self.train).any())


@dataclass(frozen=True)
class Evidence:
    pairs: list[Pair]
    target: Target

    @cached_property
    def sample(self) -> Array:
        """Training rows that are enough for a first look at every column."""
        most = np.clip(_SAMPLE_CELLS // max(len(self.pairs), 1), 3000, 100_000)
        return sample_of(len(self.target), int(most))

    @cached_property
    def glance(self) -> Array:
        """Fewer still, for what is tried many times over."""
        return self.sample[sample_of(len(self.sample), _GLANCE_ROWS)]

    @property
    def has_test(self) -> bool:
        return any(pair.test is not None for pair in self.pairs)

    @cached_property
    def amounts(self) -> list[Pair]:
        """The numbers and dates that are mostly filled."""
        amounts = (pair for pair in self.pairs if pair.kind != "level")
        return [pair for pair in amounts if np.isnan(pair.train[self.sample]).mean() < 0.2]

    @cached_property
    def truth(self) -> Array:
        """Centred, with a total variance of 1: ranks of values, or flags of the common classes."""
        y = self.target.y
        if self.target.task.is_regression:  # so that a few large values do not decide
            truth = ranks(y)[:, None]
        else:
            common = np.argsort(-np.bincount(y))[: min(self.target.task.width, _SIGNALS)]
            truth = (y[:, None] == common).astype(float)
        truth = truth - truth.mean(axis=0)
        return truth / (np.sqrt(truth.var(axis=0).sum()) or 1)


def are_whole(values: Array) -> bool:
    return not (values[:1000] % 1 > 0).any()


def ranks(values: Array) -> Array:
    _, place, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - sizes / 2)[place]


def paired(train: pd.DataFrame, test: pd.DataFrame | None, are_features: bool) -> list[Pair]:
    """With a sample of the test rows, which is the same for every column."""
    test = pd.DataFrame() if test is None else test.take(sample_of(len(test), _TEST_ROWS))

    def pair(name: str) -> Pair:
        own, other = train[name], test.get(name)
        if own.dtype.kind in "fM":
            values = as_numbers(own), None if other is None else as_numbers(other)
            return Pair(name, "number" if own.dtype.kind == "f" else "date", *values, are_features)
        return Pair(name, "level", *_numbered(own, other), are_features)

    return in_threads(pair, train.columns)


def as_numbers(column: pd.Series) -> Array:
    if column.dtype.kind == "M":
        return (column.to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return column.to_numpy() if column.dtype.kind == "f" else _numbered(column, None)[0]


def _numbered(train: pd.Series, test: pd.Series | None) -> tuple[Array, Array | None]:
    """Levels that only the test rows have get the numbers after the training rows' own."""
    if not isinstance(train.dtype, pd.CategoricalDtype):
        codes = _with_gaps(pd.factorize(train if test is None else pd.concat([train, test]))[0])
        return codes[: len(train)], None if test is None else codes[len(train) :]
    if test is None:
        return _with_gaps(train.array.codes), None
    known, own = train.array.categories, test.array.remove_unused_categories()
    places = _places(own.categories.tolist(), known)
    return _with_gaps(train.array.codes), _with_gaps(np.r_[places, -1][own.codes])


def _places(levels: list[str], known: pd.Index) -> Array:
    places = known.get_indexer(levels)
    if len(known) < _MANY_LEVELS or np.mean(places < 0) > 0.05:  # else too slow for what it adds
        places = positions(levels, known.tolist())
    new = [at for at in np.flatnonzero(places < 0) if levels[at].lower() not in _STAND_INS]
    places[new] = len(known) + np.arange(len(new))
    return places


def _with_gaps(codes: Array) -> Array:
    return np.where(codes < 0, np.nan, codes)


def row_keys(columns: Iterable[Array]) -> Array:
    """A number for each row, which is the same only where all the columns are."""
    keys = np.zeros(1, np.uint64)
    for values in columns:
        filled = np.where(np.isnan(values), np.inf, values + 0.0)
        bits = filled.astype(float, copy=False).view(np.uint64)
        keys = (keys ^ (keys >> np.uint64(29)) ^ bits) * np.uint64(0x9E3779B97F4A7C15)
    return (keys >> np.uint64(11)).astype(float)


def excess(share: float, rows: int, usual: float, usual_rows: int) -> float:
    """By how many standard errors one share of rows lies above another."""
    pooled = (share * rows + usual * usual_rows) / (rows + usual_rows)
    error = np.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / usual_rows))
    return float((share - usual) / error) if error else 0.0


@dataclass(frozen=True)
class Likeness:
    """The correlation of two rows with the same value, and of two with neighbouring values."""

    same: float
    same_error: float
    near: float
    near_error: float

    @classmethod
    def of(cls, values: Array, truth: Array) -> "Likeness":
        filled = ~np.isnan(values)
        _, levels, sizes = np.unique(values[filled], return_inverse=True, return_counts=True)
        truth = truth[filled] - truth[filled].mean(axis=0)
        truth = truth / (np.sqrt(truth.var(axis=0).sum()) or 1)
        sums = np.column_stack([np.bincount(levels, column) for column in truth.T])
        products = (sums**2).sum(axis=1) - np.bincount(levels, (truth**2).sum(axis=1))
        pairs, next_pairs = int(sizes @ (sizes - 1)) or 1, int(sizes[1:] @ sizes[:-1]) or 1
        same, near = products.sum() / pairs, (sums[1:] * sums[:-1]).sum() / next_pairs
        variances = sizes + sizes * (sizes - 1) * max(same, 0)  # of the sums
        near_error = float(variances[1:] @ variances[:-1]) ** 0.5 / next_pairs
        return cls(same, np.sqrt(2 / pairs), near, near_error)

    @property
    def groups_are_alike(self) -> bool:
        return self.same > 4 * self.same_error

    @property
    def neighbours_are_alike(self) -> bool:
        return self.near > 3.5 * self.near_error

    @property
    def is_smooth(self) -> bool:
        """As an amount is, while a code's neighbours have nothing to do with it."""
        return self.near > self.same / 2
