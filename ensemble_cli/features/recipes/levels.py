"""Recipes over levels: the values of a category, or of a number that repeats."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import FEW_ROWS, Category, Frame, as_matrix
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe, affordable, plain
from ensemble_cli.features.recipes.options import OnColumns, OnPairs, Options, Smoothed
from ensemble_cli.features.recipes.screening import Screen, exact_levels, pair_levels

MAX_LEVELS = 200_000
_MISSING = 1e300  # stands for NaN, which equals nothing


@stored("levels")
class Levels:
    """Numbers the commonest values from 0. All other values, seen or not, get -1."""

    def __init__(self, values: Array) -> None:
        codes, known = pd.factorize(values, use_na_sentinel=False)
        if len(known) > MAX_LEVELS:
            known = known[np.argsort(-np.bincount(codes), kind="stable")[:MAX_LEVELS]]
        self.known = known

    def __len__(self) -> int:
        return len(self.known)

    def codes(self, values: Array) -> Array:
        return self._index.get_indexer(values)

    @cached_property
    def _index(self) -> pd.Index:
        (index := pd.Index(self.known)).get_indexer(self.known[:1])  # built before threads share it
        return index

    def totals(self, codes: Array, amounts: Array) -> Array:
        """A sum per level, then a 0 for code -1 to find."""
        sums = np.bincount(codes + 1, amounts, len(self) + 1)
        return np.append(sums[1:], 0.0)


def paired(first: Array, second: Array) -> Array:
    """One number for each pair of codes."""
    return first * (MAX_LEVELS + 1) + second


class Finder:
    """The codes of several columns. A few rows are found in one search, by (column, value)."""

    def __init__(self, levels: Iterable[Any]) -> None:
        self.levels = list(levels)

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array]:
        known = (np.fmin(own.known, _MISSING, dtype=float) for own in self.levels)
        keys = (at + 1j * values for at, values in enumerate(known))
        pairs = np.concatenate([*keys, [len(self.levels)]])
        codes = np.concatenate([*(np.arange(len(own.known)) for own in self.levels), [-1]])
        return pairs[order := pairs.argsort()], codes[order], np.arange(len(self.levels))[:, None]

    def codes(self, columns: Any) -> Array:
        """Both are (columns, rows)."""
        if not len(columns) or len(columns[0]) > FEW_ROWS:
            return np.array([own.codes(row) for own, row in zip(self.levels, columns, strict=True)])
        pairs, codes, places = self._sorted
        wanted = places + 1j * np.fmin(as_matrix(columns), _MISSING)
        return np.where(pairs[found := pairs.searchsorted(wanted)] == wanted, codes[found], -1)


class ByLevel(Recipe):
    takes: type[Options] = OnColumns
    levels: dict[str, Levels]

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.levels.values())

    def codes(self, frame: Frame) -> Array:
        codes = self._finder.codes([frame[name] for name in self.levels])
        return codes.reshape(len(self.levels), len(frame)).astype(np.intp, copy=False)

    def places(self, names: Iterable[str]) -> Array:
        """Of these columns, among the codes."""
        return np.array(list(map(list(self.levels).index, names)), dtype=np.intp)


def repeated_numbers(frame: Frame) -> list[str]:
    known = {name: np.count_nonzero(~np.isnan(frame[name])) for name in base.number_columns(frame)}
    return [name for name in known if 2 < base.distinct_count(frame[name]) <= known[name] / 2]


def level_columns(frame: Frame, target: Target, most: int) -> list[str]:
    names = frame.names("i") + repeated_numbers(frame)
    if len(names) <= most:
        return names
    screen = Screen(frame, target)
    return sorted(names, key=lambda name: -screen.gain(screen.levels(name)))[:most]


class Lookup(ByLevel):
    """New rows look their level up in one table per new column."""

    encodes_crosses = True
    tables: dict[str, tuple[str, Array]]  # by label: the column, and a value for each of its codes

    @cached_property
    def _joined(self) -> tuple[Array, Array, Array]:
        """All the tables in one, with the entry for code -1 before each."""
        tables = [np.roll(table, 1) for _, table in self.tables.values()]
        starts = np.cumsum([1, *map(len, tables)])[:-1, None]
        places = self.places(names for names, _ in self.tables.values())
        return np.concatenate([[], *tables]), starts, places

    def generate(self, frame: Frame) -> Columns:
        joined, starts, places = self._joined
        return dict(zip(self.tables, joined[starts + self.codes(frame)[places]], strict=True))


@stored("counts", shared=True)
class Counts(Lookup):
    """How many other training rows share the level, as a logarithm.

    A new row is not in the count, so a training row is not either, and nor is its group.
    Weights only say which rows count: they often follow the label, which would then leak.
    """

    def learn(self, frame: Frame, target: Target) -> Columns:
        self.levels, self.tables, columns = {}, {}, {}
        counted: Array = (target.weights > 0).astype(np.float64)
        for name in self.only or level_columns(frame, target, affordable(len(frame), 100)):
            levels, label = Levels(frame[name]), f"count({name})"
            codes = levels.codes(frame[name])
            totals, own = levels.totals(codes, counted), counted
            if target.groups is not None:
                cells = pair_levels(codes + 1, exact_levels(target.groups))
                own = np.bincount(cells, counted)[cells]
            self.levels[name] = levels
            self.tables[label] = name, np.log1p(totals).astype(np.float32).astype(float)
            columns[label] = np.log1p(np.maximum(totals[codes] - own, 0)).astype(np.float32)
        return {label: values.astype(np.float64) for label, values in columns.items()}


@stored("target_encoding", shared=True)
class TargetEncoding(Lookup):
    """How far the level's mean target lies from the overall mean, shrunk towards 0."""

    takes = Smoothed

    def learn(self, frame: Frame, target: Target) -> Columns:
        self.levels, self.tables, columns = {}, {}, {}
        signals, weights = base.signals(target).T, base.unit_weights(target)
        parts = target.random_parts(base.INNER_PARTS)
        most = max(affordable(len(frame), 160) // len(signals), 2)
        for name in self.only or level_columns(frame, target, most):
            self.levels[name] = levels = Levels(frame[name])
            slots = len(levels) + 1
            codes = levels.codes(frame[name]) % slots
            sizes = _sums_without_each_part(parts, codes, weights, slots)
            for index, signal in enumerate(signals):
                sums = _sums_without_each_part(parts, codes, weights * signal, slots)
                shifts, label = self._shifts(sums, sizes), f"target{index}({name})"
                self.tables[label], columns[label] = (name, shifts[-1].copy()), shifts[parts, codes]
        return columns

    def _shifts(self, sums: Array, sizes: Array) -> Array:
        overall = sums.sum(axis=1) / np.maximum(sizes.sum(axis=1), 1e-12)
        return (sums - sizes * overall[:, None]) / (sizes + self._options.smoothing)


def _sums_without_each_part(parts: Array, codes: Array, amounts: Array, slots: int) -> Array:
    """Row p holds each level's sum outside part p; the last row holds it over all parts."""
    count = base.INNER_PARTS
    sums = np.bincount(parts * slots + codes, amounts, count * slots).reshape(count, slots)
    return (1 - np.eye(count + 1, count)) @ sums


@stored("crosses", shared=True)
class Crosses(ByLevel):
    """A category for each pair of levels, where the pair tells more than its two columns."""

    MOST = most_categories = 30
    takes = OnPairs

    def learn(self, frame: Frame, target: Target) -> Columns:
        names = self.only or [n for n in level_columns(frame, target, 24) if base.CROSS not in n]
        screen = Screen(frame, target)
        levels = {name: screen.levels(name) for name in names}
        screen.explain_columns(screen.strongest(base.number_columns(frame), 24))
        for codes in levels.values():
            screen.explain(codes, 0.5)
        tried = combinations(names, 2)
        gains = {(a, b): screen.gain(pair_levels(levels[a], levels[b])) for a, b in tried}
        most = self._options.most or affordable(len(frame), self.MOST, cells=10_000_000)
        pairs = sorted(gains, key=lambda pair: -gains[pair])[:most]
        self.levels = {name: Levels(frame[name]) for pair in pairs for name in pair}
        keys = self._keys(frame, self.places(chain(*pairs)))
        self.pairs = dict(zip(pairs, map(Levels, keys), strict=True))
        return self.generate(frame)

    @cached_property
    def _crosses(self) -> tuple[Finder, Array, list[str], list[range]]:
        labels = [f"cross({plain(a)!r}, {plain(b)!r})" for a, b in self.pairs]
        levels = [range(len(own)) for own in self.pairs.values()]
        return Finder(self.pairs.values()), self.places(chain(*self.pairs)), labels, levels

    def generate(self, frame: Frame) -> Columns:
        finder, places, labels, levels = self._crosses
        codes = finder.codes(self._keys(frame, places))
        return dict(zip(labels, map(Category, codes, levels), strict=True))

    def _keys(self, frame: Frame, places: Array) -> Array:
        codes = self.codes(frame)
        return paired(codes[places[::2]], codes[places[1::2]])


@stored("categories", shared=True)
class Categories(ByLevel):
    """A category beside each number whose exact value tells more than its size does."""

    MOST = most_categories = 12

    def learn(self, frame: Frame, target: Target) -> Columns:
        self.levels = {name: Levels(frame[name]) for name in self.only or self._best(frame, target)}
        return self.generate(frame)

    def _best(self, frame: Frame, target: Target) -> list[str]:
        screen = Screen(frame, target)
        names = repeated_numbers(frame)
        screen.explain_columns(screen.strongest(list(base.number_columns(frame)), 24))
        surprises = {name: _surprise(screen, name) for name in names}
        return sorted((n for n in names if surprises[n] > 3), key=lambda n: -surprises[n])[
            : self.MOST
        ]

    def generate(self, frame: Frame) -> Columns:
        codes = zip(self.levels, self.codes(frame), strict=True)
        return {f"category({n})": Category(own, range(len(self.levels[n]))) for n, own in codes}


def _surprise(screen: Screen, name: str) -> float:
    """The gain of the exact levels, in standard deviations of the gain that noise would have."""
    levels = screen.levels(name)
    sizes = np.bincount(levels)
    row_variance = (screen.residuals**2).sum() / len(levels)
    pairs = (sizes * (sizes - 1) / (sizes + screen.SMOOTHING) ** 2).sum()
    noise = row_variance * np.sqrt(2 * pairs)
    return screen.gain(levels) / noise if noise else 0.0
