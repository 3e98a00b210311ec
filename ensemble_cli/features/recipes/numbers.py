"""The recipe `arithmetic`: ratios, differences, products and sums of two numbers."""

from collections.abc import Iterable
from itertools import combinations, product

import numpy as np

from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe, affordable
from ensemble_cli.features.recipes.options import OnNumberPairs
from ensemble_cli.features.recipes.screening import Screen, quantile_bins

OPERATIONS = {"/": np.divide, "-": np.subtract, "*": np.multiply, "+": np.add}
Formula = tuple[str, str, str]
_BINS = 16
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

    FEWEST, MOST = 16, 48
    ROWS, CELLS = 8_000, 60_000_000  # rows times formulas
    takes = OnNumberPairs

    def learn(self, frame: Frame, target: Target) -> Columns:
        screen = Screen(frame, target, self.ROWS)
        names = self.only or [
            n for n in base.number_columns(frame) if base.distinct_count(screen.frame[n]) > 2
        ]
        names = screen.strongest(names, min(int((self.CELLS / 2 / len(screen.frame)) ** 0.5), 120))
        screen.explain_columns(screen.strongest(names, 24) + screen.strongest(frame.names("i"), 14))
        most = affordable(len(frame), int(np.clip(len(names), self.FEWEST, self.MOST)))
        most = self._options.most or most
        candidates = {
            (a, sign, b): quantile_bins(
                calculate([(screen.frame[a], sign, screen.frame[b])])[0], _BINS
            )
            for a, sign, b in _shortlist(screen, names, 4 * most)
        }
        gains = {formula: screen.gain(bins) for formula, bins in candidates.items()}
        self.formulas: list[Formula] = []
        # One at a time, so that near copies of the best formula do not take every place. Gains
        # only fall as others are taken, so just the leader's is worked out again.
        while gains and len(self.formulas) < most:
            best = max(gains, key=gains.__getitem__)
            gains[best] = screen.gain(candidates[best])
            if gains[best] >= max(gains.values()):
                screen.explain(candidates[best], 0.5)
                self.formulas.append(best)
                del gains[best]
        return self.generate(frame)

    def generate(self, frame: Frame) -> Columns:
        results = calculate((frame[a], sign, frame[b]) for a, sign, b in self.formulas)
        labels = (f"{a!r} {sign} {b!r}" for a, sign, b in self.formulas)
        return dict(zip(labels, results, strict=True))


def _shortlist(screen: Screen, names: list[str], count: int) -> list[Formula]:
    """Every formula on every pair is tried."""
    if len(names) < 2:
        return []
    columns, gains = np.array([screen.frame[name] for name in names], np.float32), []
    residuals = screen.residuals * screen.weights
    for at, first in enumerate(columns[:-1]):
        with np.errstate(all="ignore"):
            results = [operation(first, columns[at + 1 :]) for operation in OPERATIONS.values()]
        values = np.stack(results, axis=1).reshape(-1, len(first))
        values[~np.isfinite(values)] = np.nan
        gains.append(_gains(values, _rough_edges(values), residuals, screen.SMOOTHING))
    formulas = [(a, sign, b) for (a, b), sign in product(combinations(names, 2), OPERATIONS)]
    return [formulas[at] for at in np.argsort(-np.concatenate(gains), kind="stable")[:count]]


def _rough_edges(values: Array) -> Array:
    """Of each formula's bins, from a few of the rows."""
    some = np.sort(values[:, :: values.shape[1] // 128 + 1], axis=1)
    known = np.count_nonzero(~np.isnan(some), axis=1)[:, None]
    return np.take_along_axis(some, known * np.arange(1, _BINS) // _BINS, axis=1)


@compiled(error_model="numpy")
def _gains(values: Array, edges: Array, residuals: Array, smoothing: float) -> Array:
    """`Screen.gain` of each formula's bins. Plain loops compile soonest."""
    gains, bins = np.zeros(len(values)), np.zeros(values.shape[1], np.int32)
    for formula in range(len(values)):
        own = values[formula]
        for row in range(len(own)):
            bins[row] = 0 if own[row] == own[row] else _BINS
        for edge in edges[formula]:
            for row in range(len(own)):
                bins[row] += own[row] > edge
        for signal in residuals:
            totals = np.zeros((_BINS + 1, 3))
            for row in range(len(own)):
                totals[bins[row], 0] += 1
                totals[bins[row], 1] += signal[row]
                totals[bins[row], 2] += signal[row] * signal[row]
            for at in range(_BINS + 1):
                shared = totals[at, 1] * totals[at, 1] - totals[at, 2]
                gains[formula] += shared / (totals[at, 0] + smoothing)
    return gains
