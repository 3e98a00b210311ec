"""Recipes over levels: the values of a category, or of a number that repeats."""

from itertools import combinations

import numpy as np
import pandas as pd

from ensemble_cli.core.parallel import cached_apart
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import FEW_ROWS, Category, Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe, affordable, plain
from ensemble_cli.features.recipes.screening import Screen, exact_levels, pair_levels

MAX_LEVELS = 200_000
_MOST_IN_A_DICT = 5000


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
        if len(values) > FEW_ROWS or len(self.known) > _MOST_IN_A_DICT:
            return self._index.get_indexer(values)
        return np.array([self._places.get(v if v == v else None, -1) for v in values.tolist()], int)

    @cached_apart
    def _index(self) -> pd.Index:
        (index := pd.Index(self.known)).get_indexer(self.known[:1])  # built before threads share it
        return index

    @cached_apart
    def _places(self) -> dict[float | None, int]:
        return {v if v == v else None: code for code, v in enumerate(self.known.tolist())}

    def as_category(self, values: Array) -> Category:
        return Category(self.codes(values), range(len(self.known)))

    def totals(self, codes: Array, amounts: Array) -> Array:
        """A sum per level, then a 0 for code -1 to find."""
        sums = np.bincount(codes + 1, amounts, len(self) + 1)
        return np.append(sums[1:], 0.0)


def repeated_numbers(frame: Frame) -> list[str]:
    known = {name: np.count_nonzero(~np.isnan(frame[name])) for name in base.number_columns(frame)}
    return [name for name in known if 2 < base.distinct_count(frame[name]) <= known[name] / 2]


def level_columns(frame: Frame, target: Target, most: int) -> list[str]:
    names = frame.names("i") + repeated_numbers(frame)
    if len(names) <= most:
        return names
    screen = Screen(frame, target)
    return sorted(names, key=lambda name: -screen.gain(screen.levels(name)))[:most]


class Lookup(Recipe):
    """New rows look their level up in one table per new column."""

    encodes_crosses = True
    tables: dict[str, tuple[Levels, dict[str, Array]]]

    def generate(self, frame: Frame) -> Columns:
        columns: Columns = {}
        for name, (levels, tables) in self.tables.items():
            codes = levels.codes(frame[name])
            for label, table in tables.items():
                columns[label] = table[codes]
        return columns


@stored("counts", shared=True)
class Counts(Lookup):
    """How many other training rows share the level, as a logarithm.

    A new row is not in the count, so a training row is not either, and nor is its group.
    Weights only say which rows count: they often follow the label, which would then leak.
    """

    def learn(self, frame: Frame, target: Target) -> Columns:
        self.tables, columns = {}, {}
        counted: Array = (target.weights > 0).astype(np.float64)
        for name in level_columns(frame, target, affordable(len(frame), 100)):
            levels, label = Levels(frame[name]), f"count({name})"
            codes = levels.codes(frame[name])
            totals, own = levels.totals(codes, counted), counted
            if target.groups is not None:
                cells = pair_levels(codes + 1, exact_levels(target.groups))
                own = np.bincount(cells, counted)[cells]
            self.tables[name] = levels, {label: np.log1p(totals).astype(np.float32).astype(float)}
            columns[label] = np.log1p(np.maximum(totals[codes] - own, 0)).astype(np.float32)
        return {label: values.astype(np.float64) for label, values in columns.items()}


@stored("target_encoding", shared=True)
class TargetEncoding(Lookup):
    """How far the level's mean target lies from the overall mean, shrunk towards 0."""

    SMOOTHING = 5.0

    def learn(self, frame: Frame, target: Target) -> Columns:
        self.tables, columns = {}, {}
        signals, weights = base.signals(target).T, base.unit_weights(target)
        parts = target.random_parts(base.INNER_PARTS)
        most = max(affordable(len(frame), 160) // len(signals), 2)
        for name in level_columns(frame, target, most):
            levels, tables = Levels(frame[name]), {}
            slots = len(levels) + 1
            codes = levels.codes(frame[name]) % slots
            sizes = _sums_without_each_part(parts, codes, weights, slots)
            for index, signal in enumerate(signals):
                sums = _sums_without_each_part(parts, codes, weights * signal, slots)
                shifts, label = self._shifts(sums, sizes), f"target{index}({name})"
                tables[label], columns[label] = shifts[-1].copy(), shifts[parts, codes]
            self.tables[name] = levels, tables
        return columns

    def _shifts(self, sums: Array, sizes: Array) -> Array:
        overall = sums.sum(axis=1) / np.maximum(sizes.sum(axis=1), 1e-12)
        return (sums - sizes * overall[:, None]) / (sizes + self.SMOOTHING)


def _sums_without_each_part(parts: Array, codes: Array, amounts: Array, slots: int) -> Array:
    """Row p holds each level's sum outside part p; the last row holds it over all parts."""
    count = base.INNER_PARTS
    sums = np.bincount(parts * slots + codes, amounts, count * slots).reshape(count, slots)
    return (1 - np.eye(count + 1, count)) @ sums


@stored("crosses", shared=True)
class Crosses(Recipe):
    """A category for each pair of levels, where the pair tells more than its two columns."""

    MOST = most_categories = 30

    def learn(self, frame: Frame, target: Target) -> Columns:
        names = [name for name in level_columns(frame, target, 24) if base.CROSS not in name]
        screen = Screen(frame, target)
        levels = {name: screen.levels(name) for name in names}
        screen.explain_columns(screen.strongest(base.number_columns(frame), 24))
        for codes in levels.values():
            screen.explain(codes, 0.5)
        gains = {
            (a, b): screen.gain(pair_levels(levels[a], levels[b]))
            for a, b in combinations(names, 2)
        }
        most = affordable(len(frame), self.MOST, cells=10_000_000)
        pairs = sorted(gains, key=lambda pair: -gains[pair])[:most]
        self.levels = {name: Levels(frame[name]) for pair in pairs for name in pair}
        self.pairs = {pair: Levels(keys) for pair, keys in self._keys(frame, pairs).items()}
        return self.generate(frame)

    def generate(self, frame: Frame) -> Columns:
        keys = self._keys(frame, list(self.pairs))
        return {
            f"cross({plain(a)!r}, {plain(b)!r})": levels.as_category(keys[a, b])
            for (a, b), levels in self.pairs.items()
        }

    def _keys(self, frame: Frame, pairs: list[tuple[str, str]]) -> dict[tuple, Array]:
        codes = {name: known.codes(frame[name]) for name, known in self.levels.items()}
        return {(a, b): codes[a] * (MAX_LEVELS + 1) + codes[b] for a, b in pairs}


@stored("categories", shared=True)
class Categories(Recipe):
    """A category beside each number whose exact value tells more than its size does."""

    MOST = most_categories = 12

    def learn(self, frame: Frame, target: Target) -> Columns:
        screen = Screen(frame, target)
        names = repeated_numbers(frame)
        screen.explain_columns(screen.strongest(list(base.number_columns(frame)), 24))
        surprises = {name: _surprise(screen, name) for name in names}
        chosen = sorted((n for n in names if surprises[n] > 3), key=lambda n: -surprises[n])
        self.levels = {name: Levels(frame[name]) for name in chosen[: self.MOST]}
        return self.generate(frame)

    def generate(self, frame: Frame) -> Columns:
        return {
            f"category({name})": levels.as_category(frame[name])
            for name, levels in self.levels.items()
        }


def _surprise(screen: Screen, name: str) -> float:
    """The gain of the exact levels, in standard deviations of the gain that noise would have."""
    levels = screen.levels(name)
    sizes = np.bincount(levels)
    row_variance = (screen.residuals**2).sum() / len(levels)
    noise = row_variance * np.sqrt(
        2 * (sizes * (sizes - 1) / (sizes + screen.SMOOTHING) ** 2).sum()
    )
    return screen.gain(levels) / noise if noise else 0.0
