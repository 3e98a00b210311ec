"""The recipe `aggregates`: a number against those of the training rows in its group."""

from collections.abc import Mapping
from itertools import product
from types import MappingProxyType

import numpy as np
import pandas as pd

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, affordable
from ensemble_cli.features.recipes.levels import ByLevel, Levels, level_columns, paired
from ensemble_cli.features.recipes.numbers import calculate
from ensemble_cli.features.recipes.options import Grouped
from ensemble_cli.features.recipes.screening import Screen


@stored("joint_key")
class JointKey:
    """Numbers the combinations of several columns' values."""

    def __init__(self, frame: Frame, names: list[str]) -> None:
        self.name = " and ".join(names)
        self.steps: list[tuple[str, Levels, Levels]] = []
        for name in names:
            own = Levels(frame[name])
            self.steps.append(
                (name, own, Levels(paired(self.codes(frame), own.codes(frame[name]))))
            )

    def codes(self, frame: Frame) -> Array:
        codes = np.zeros(len(frame), np.intp)
        for name, own, pairs in self.steps:
            codes = pairs.codes(paired(codes, own.codes(frame[name])))
        return codes


@stored("aggregates", shared=True)
class Aggregates(ByLevel):
    """A number's mean within a level and the row's distance from it, or other statistics."""

    takes = Grouped
    joint: JointKey | None = None
    statistics: Mapping[tuple[str, str, str], Array] = MappingProxyType({})

    def learn(self, frame: Frame, target: Target) -> Columns:
        by, stats = self._options.by, self._options.stats
        if by and len(by) > 1:
            self.joint = JointKey(frame, by)
            by = [self.joint.name]
        keyed, pairs = self._keyed(frame), self._pairs(frame, target, by)
        self.levels = {key: Levels(keyed[key]) for key, _ in pairs}
        weights = target.weights
        self.means = {p: self._means(keyed, *p, weights) for p in pairs if "mean" in stats}
        others = [(*pair, how) for pair in pairs for how in stats if how != "mean"]
        self.statistics = {own: self._statistic(keyed, *own, weights) for own in others}
        return self.generate(frame)

    def _keyed(self, frame: Frame) -> Frame:
        return frame.with_columns({self.joint.name: self.joint.codes(frame)} if self.joint else {})

    def _pairs(self, frame: Frame, target: Target, by: list[str] | None) -> list[tuple[str, str]]:
        """Of a key and a number."""
        if by and self._options.of:
            return list(product(by, self._options.of))
        screen = Screen(frame, target)
        numbers = self._options.of or screen.strongest(base.number_columns(frame), 5)
        keys = by or screen.strongest(frame.names("i"), 4) or level_columns(frame, target, 4)
        pairs = [(key, number) for number, key in product(numbers, keys) if key != number]
        return pairs[: affordable(len(frame), 40) // 2]

    def _means(self, frame: Frame, key: str, number: str, weights: Array) -> Array:
        levels, values = self.levels[key], frame[number]
        codes, known = levels.codes(frame[key]), np.isfinite(values)
        sums = levels.totals(codes[known], (values * weights)[known])
        return calculate([(sums, "/", levels.totals(codes[known], weights[known]))])[0]

    def _statistic(self, frame: Frame, key: str, number: str, how: str, weights: Array) -> Array:
        """Over the rows that carry weight, and blank for code -1."""
        levels, rows = self.levels[key], weights > 0
        found = pd.Series(frame[number][rows]).groupby(levels.codes(frame[key])[rows]).agg(how)
        return found.reindex(range(len(levels) + 1)).to_numpy(float, copy=True)

    def generate(self, frame: Frame) -> Columns:
        columns: Columns = {}
        codes = dict(zip(self.levels, self.codes(self._keyed(frame)), strict=True))
        means = {pair: table[codes[pair[0]]] for pair, table in self.means.items()}
        gaps = calculate((frame[number], "-", mean) for (_, number), mean in means.items())
        for ((key, number), mean), gap in zip(means.items(), gaps, strict=True):
            label = f"mean({number!r} by {base.plain(key)!r})"
            columns |= {label: mean, f"above {label}": gap}
        for (key, number, how), table in self.statistics.items():
            columns[f"{how}({number!r} by {base.plain(key)!r})"] = table[codes[key]]
        return columns
