"""Keeps one odd cell from carrying a regression model far from all that it has seen."""

from dataclasses import dataclass

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.frame import Frame


@stored("bounds")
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


@stored("cell_bounds", shared=True)
class CellBounds:
    """Bounds every number and date of a frame."""

    def __init__(self, frame: Frame, extrapolation: float, trends: bool = True) -> None:
        """Without `trends`, dates and evenly spread columns, such as counters, are left free."""
        self.bounds = {
            name: Bounds.of(_numbers(frame[name]), extrapolation)
            for name in (*frame.names("f"), *frame.names("M"))
            if trends or not _may_be_trend(frame[name])
        }

    def __call__(self, frame: Frame) -> Frame:
        odd = {}
        for name, bounds in self.bounds.items():
            if np.count_nonzero(bounds.exceeded(values := _numbers(frame[name]))):
                odd[name] = _like(frame[name], bounds(values))
        return frame.with_columns(odd)


def _may_be_trend(column: Array) -> bool:
    values = _numbers(column)[:: len(column) // 2000 + 1]
    values = values[~np.isnan(values)]
    if column.dtype.kind == "M" or not len(values):
        return True
    # Each distinct value at the middle of its share of the rows, so that a few years count too.
    levels, counts = np.unique(values, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / len(values)
    line = levels[0] + np.ptp(levels) * (shares - shares[0]) / (np.ptp(shares) or 1)
    return bool(np.abs(levels - line).max() <= 0.15 * np.ptp(levels))


def _numbers(column: Array) -> Array:
    if column.dtype.kind != "M":
        return column
    return np.where(np.isnat(column), np.nan, column.astype("M8[us]").view(np.int64))


def _like(column: Array, values: Array) -> Array:
    if column.dtype.kind != "M":
        return values
    bounded = values.astype("m8[us]") + np.datetime64(0, "us")
    return np.where(values == _numbers(column), column, bounded)
