"""Recipes over numbers: arithmetic on pairs, and a number against its category's mean."""

from collections.abc import Iterable
from itertools import combinations, product

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe, affordable
from ensemble_cli.features.recipes.levels import ByLevel, Levels, level_columns
from ensemble_cli.features.recipes.screening import Screen, quantile_bins

OPERATIONS = {"/": np.divide, "-": np.subtract, "*": np.multiply, "+": np.add}
LARGEST = float(np.finfo(np.float32).max)


def calculate(formulas: Iterable[tuple[Array, str, Array]]) -> Array:
    """Missing where the result is undefined, or too large for the libraries that use float32."""
    with np.errstate(all="ignore"):
        results = np.array([OPERATIONS[sign](first, second) for first, sign, second in formulas])
    results[(results >= LARGEST) | (results <= -LARGEST)] = np.nan
    return results


@stored("arithmetic", shared=True)
class Arithmetic(Recipe):
    """The ratios, differences, products and sums that best explain what single columns do not."""

    MOST = 16

    def learn(self, frame: Frame, target: Target) -> Columns:
        screen = Screen(frame, target, rows=8_000)
        names = [n for n in base.number_columns(frame) if base.distinct_count(screen.frame[n]) > 2]
        names = screen.strongest(names, 14)
        screen.explain_columns(names + screen.strongest(frame.names("i"), 14))
        values = {name: screen.frame[name] for name in names}
        candidates = {
            (a, sign, b): quantile_bins(calculate([(values[a], sign, values[b])])[0])
            for (a, b), sign in product(combinations(names, 2), OPERATIONS)
        }
        most = affordable(len(frame), self.MOST)
        shortlist = sorted(candidates, key=lambda f: -screen.gain(candidates[f]))[: 4 * most]
        self.formulas = []
        # One at a time, so that near copies of the best formula do not take every place.
        for _ in range(min(most, len(shortlist))):
            best = max(shortlist, key=lambda formula: screen.gain(candidates[formula]))
            screen.explain(candidates[best], 0.5)
            shortlist.remove(best)
            self.formulas.append(best)
        return self.generate(frame)

    def generate(self, frame: Frame) -> Columns:
        results = calculate((frame[a], sign, frame[b]) for a, sign, b in self.formulas)
        labels = (f"{a!r} {sign} {b!r}" for a, sign, b in self.formulas)
        return dict(zip(labels, results, strict=True))


@stored("aggregates", shared=True)
class Aggregates(ByLevel):
    """A number's mean within a level, and the row's distance from that mean."""

    def learn(self, frame: Frame, target: Target) -> Columns:
        screen = Screen(frame, target)
        numbers = screen.strongest(base.number_columns(frame), 5)
        keys = screen.strongest(frame.names("i"), 4) or level_columns(frame, target, 4)
        pairs = [(key, number) for number, key in product(numbers, keys) if key != number]
        self.levels = {key: Levels(frame[key]) for key in keys}
        pairs = pairs[: affordable(len(frame), 40) // 2]
        self.means = {pair: self._means(frame, *pair, target.weights) for pair in pairs}
        return self.generate(frame)

    def _means(self, frame: Frame, key: str, number: str, weights: Array) -> Array:
        levels, values = self.levels[key], frame[number]
        codes, known = levels.codes(frame[key]), np.isfinite(values)
        sums = levels.totals(codes[known], (values * weights)[known])
        return calculate([(sums, "/", levels.totals(codes[known], weights[known]))])[0]

    def generate(self, frame: Frame) -> Columns:
        columns: Columns = {}
        codes = dict(zip(self.levels, self.codes(frame), strict=True))
        means = {pair: table[codes[pair[0]]] for pair, table in self.means.items()}
        gaps = calculate((frame[number], "-", mean) for (_, number), mean in means.items())
        for ((key, number), mean), gap in zip(means.items(), gaps, strict=True):
            label = f"mean({number!r} by {base.plain(key)!r})"
            columns |= {label: mean, f"above {label}": gap}
        return columns
