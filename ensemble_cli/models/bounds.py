"""Keeps one odd cell from carrying a regression model far from all that it has seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.task import Array


@dataclass(frozen=True)
class Bounds:
    """The range of the training values, and how many times its width a value may lie outside."""

    low: float
    high: float
    extrapolation: float

    @classmethod
    def of(cls, values: Array, extrapolation: float) -> "Bounds":
        return cls(float(np.fmin.reduce(values)), float(np.fmax.reduce(values)), extrapolation)

    def exceeded(self, values: Array) -> Array:
        margin = self.extrapolation * (self.high - self.low)
        return (values < self.low - margin) | (values > self.high + margin)

    def __call__(self, values: Array) -> Array:
        """A value past the margin is a slip, not a trend, so it gets the nearest that was seen."""
        return np.where(self.exceeded(values), values.clip(self.low, self.high), values)


class CellBounds:
    """Bounds every number and date of a frame."""

    def __init__(self, frame: pd.DataFrame, extrapolation: float, trends: bool = True) -> None:
        """Without `trends`, dates and evenly spread columns, such as counters, are left free."""
        self.bounds = {
            name: Bounds.of(_numbers(frame[name]), extrapolation)
            for name, kind in frame.dtypes.items()
            if kind.kind in "fM" and (trends or not _may_be_trend(frame[name]))
        }

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for name, bounds in self.bounds.items():
            if bounds.exceeded(values := _numbers(frame[name])).any():
                frame[name] = _like(frame[name], bounds(values))
        return frame


def _may_be_trend(column: pd.Series) -> bool:
    values = _numbers(column)[:: len(column) // 2000 + 1]
    values = values[~np.isnan(values)]
    if column.dtype.kind == "M" or not len(values):
        return True
    # Each distinct value at the middle of its share of the rows, so that a few years count too.
    levels, counts = np.unique(values, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / len(values)
    line = levels[0] + np.ptp(levels) * (shares - shares[0]) / (np.ptp(shares) or 1)
    return bool(np.abs(levels - line).max() <= 0.15 * np.ptp(levels))


def _numbers(column: pd.Series) -> Array:
    if column.dtype.kind != "M":
        return column.to_numpy()
    return np.where(column.isna(), np.nan, column.to_numpy("M8[us]").view(np.int64))


def _like(column: pd.Series, values: Array) -> Any:
    if column.dtype.kind != "M":
        return values
    bounded = pd.Series(values.astype("m8[us]") + np.datetime64(0, "us"), column.index)
    return column.where(values == _numbers(column), bounded.astype(column.dtype))
