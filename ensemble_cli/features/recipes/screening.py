"""Cheap estimates, on a sample of rows, of which columns and combinations are worth adding."""

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes.base import sample_rows, signals, unit_weights


def exact_levels(values: Array) -> Array:
    return pd.factorize(values, use_na_sentinel=False)[0]


def quantile_bins(values: Array, count: int = 16) -> Array:
    """Missing values get the last bin to themselves."""
    known = np.sort(values[np.isfinite(values)])
    edges = known[len(known) * np.arange(1, count) // count] if len(known) else known
    bins = (values > edges[:, None]).sum(axis=0, dtype=np.uint8)
    return np.where(np.isfinite(values), bins, count).astype(np.intp)


def pair_levels(first: Array, second: Array) -> Array:
    return exact_levels(first * (second.max() + 1) + second)


class Screen:
    """Holds the part of the target that the groupings seen so far do not explain."""

    SMOOTHING = 10.0

    def __init__(self, frame: Frame, target: Target, rows: int = 20_000) -> None:
        sample = sample_rows(target, rows)
        self.frame, target = frame.take(sample), target.take(sample)
        self.weights = unit_weights(target)
        wanted = signals(target)
        centred = wanted - np.average(wanted, axis=0, weights=self.weights)
        spread = np.sqrt(self.weights @ (centred**2).sum(axis=1))
        self.residuals = np.ascontiguousarray(centred.T) / (spread or 1.0)

    def levels(self, name: str) -> Array:
        return exact_levels(self.frame[name])

    def bins(self, name: str, count: int = 16) -> Array:
        values = self.frame[name]
        return quantile_bins(values, count) if values.dtype.kind == "f" else exact_levels(values)

    def gain(self, levels: Array) -> float:
        """The share of the target's variance that pairs of rows in one level have in common.

        Products of a row with itself are left out, so noise gains 0 however many levels it has.
        """
        sizes = np.bincount(levels, self.weights) + self.SMOOTHING
        weighted = self.residuals * self.weights
        shared = sum(np.bincount(levels, w) ** 2 - np.bincount(levels, w**2) for w in weighted)
        return float((shared / sizes).sum())

    def explain(self, levels: Array, rate: float = 1.0) -> None:
        sizes = np.bincount(levels, self.weights) + self.SMOOTHING
        for row in self.residuals:
            row -= rate * (np.bincount(levels, row * self.weights) / sizes)[levels]

    def explain_columns(self, names: list[str]) -> None:
        """Remove what an additive model of these columns knows."""
        bins = [self.bins(name) for name in names]
        for rate in (0.3, 0.5, 1.0, 1.0):
            for levels in bins:
                self.explain(levels, rate)

    def strongest(self, names: list[str], count: int) -> list[str]:
        if len(names) <= count:
            return names
        return sorted(names, key=lambda name: -self.gain(self.bins(name)))[:count]
