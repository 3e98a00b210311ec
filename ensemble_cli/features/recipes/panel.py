"""The target as a grid of series by steps of time, and what the forecasting recipes share."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_cli.config.schema import SeriesSpec
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.dataset.series import step_of
from ensemble_cli.dataset.survey.clocks import calendar_time
from ensemble_cli.dataset.survey.evidence import row_keys
from ensemble_cli.features import BASELINE
from ensemble_cli.features.recipes.base import HIDDEN, Columns, Recipe

_MOST_CELLS = 200_000_000
_MOST_SEASON = 400  # steps, for one that the calendar does not give
_LEAST_CYCLES = 1.5


@stored("panel_axes")
class Axes:
    """Where a row lies in the grid. A series that training lacks is -1, as is a blank time."""

    def __init__(self, frame: Frame, spec: SeriesSpec) -> None:
        self.time, self.keys = spec.time, spec.keys or []
        self.ranges = [np.array([np.nanmin(own), np.nanmax(own)]) for own in self._parts(frame)]
        times = self._times(frame)
        moments = np.unique(times[~np.isnan(times)])
        self.step, self.known = step_of(moments), np.unique(self._hashes(frame))
        # One mistyped year must not make the grid endless.
        self.start = float(max(moments[0], moments[-1] - 4 * self.step * len(moments)))
        self.length = round((moments[-1] - self.start) / self.step) + 1
        if len(self.known) * self.length > _MOST_CELLS:
            raise ValueError("its series.keys give too many series, most of them nearly empty")

    def _parts(self, frame: Frame) -> list[Array]:
        return [frame[name if name in frame.columns else HIDDEN + name] for name in self.time]

    def _times(self, frame: Frame) -> Array:
        return calendar_time(self._parts(frame), self.ranges)

    def _hashes(self, frame: Frame) -> Array:
        return row_keys([np.zeros(len(frame)), *(frame[name].astype(float) for name in self.keys)])

    def places(self, frame: Frame) -> tuple[Array, Array]:
        hashes, steps = self._hashes(frame), np.rint((self._times(frame) - self.start) / self.step)
        series = self.known.searchsorted(hashes).clip(max=len(self.known) - 1)
        is_known = (self.known[series] == hashes) & ~np.isnan(steps)
        steps = np.nan_to_num(steps, nan=self.length).clip(-1, 1e9)
        return np.where(is_known, series, -1), steps.astype(int)

    def grid(self, series: Array, steps: Array, values: Array) -> Array:
        """The mean of each cell's values, or NaN."""
        inside = (series >= 0) & (steps >= 0)
        cells, size = (series * self.length + steps)[inside], len(self.known) * self.length
        sums, counts = (np.bincount(cells, own, size) for own in (values[inside], None))
        return ratio(sums, counts).reshape(-1, self.length)


@dataclass
class Sums:
    """Means over any stretches of a grid's rows, each in constant time. NaN is a gap."""

    grid: Array

    @cached_property
    def _running(self) -> tuple[Array, Array]:
        padded = np.c_[np.full(len(self.grid), np.nan), self.grid]
        counts = (~np.isnan(padded)).cumsum(axis=1, dtype=np.int32)
        return np.nancumsum(padded, axis=1, dtype=float), counts

    def totals(self, rows: Array, start: Array, end: Array) -> tuple[Array, Array]:
        """The sum and the count from `start` up to `end`."""
        end = np.clip(end, 0, self.grid.shape[1])
        start, (sums, counts) = np.clip(start, 0, end), self._running
        return sums[rows, end] - sums[rows, start], counts[rows, end] - counts[rows, start]

    def mean(self, rows: Array, start: Array, end: Array) -> Array:
        return ratio(*self.totals(rows, start, end))


def ratio(sums: Array, counts: Array, empty: float = np.nan) -> Array:
    return np.divide(sums, counts, out=np.full(np.shape(sums), empty, float), where=counts > 0)


def mean_of(values: Array, axis: int, empty: float = np.nan) -> Array:
    return ratio(np.nansum(values, axis, dtype=float), (~np.isnan(values)).sum(axis), empty)


def ends_of(grid: Array) -> Array:
    """The step after each series' last value."""
    return grid.shape[1] - np.isnan(grid)[:, ::-1].argmin(axis=1)


def moving_means(grid: Array, width: int) -> Array:
    """Each of so many steps, also at a series' ends."""
    first, end = np.isnan(grid).argmin(axis=1)[:, None], ends_of(grid)[:, None]
    start = np.clip(np.arange(grid.shape[1]) - width // 2, first, np.maximum(end - width, first))
    return Sums(grid).mean(np.arange(len(grid))[:, None], start, start + width)


class Forecast(Recipe):
    """It works on logarithms if the target has no negative value, so that effects multiply."""

    forecasts = True

    def __init__(self, series: SeriesSpec) -> None:
        self._spec = series

    @classmethod
    def seconds(cls, rows: int, axes: int) -> float:
        return 0.02 + rows * 4e-6

    @abstractmethod
    def study(self, grid: Array, frame: Frame, series: Array, steps: Array) -> Columns:
        """Fit, and return the training rows' `baseline` and other columns."""

    @abstractmethod
    def forecast(self, series: Array, steps: Array) -> Columns:
        """The same for rows that were not in the fit."""

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        return self._extend(frame, self.learn(frame, target))

    def learn(self, frame: Frame, target: Target) -> Columns:
        axes = self.axes = Axes(frame, self._spec)
        self.offset = _log_offset(target.y)
        values = target.y if self.offset is None else np.log(target.y + self.offset)
        series, steps = axes.places(frame)
        grid = axes.grid(np.where(target.weights > 0, series, -1), steps, values)
        self.usual = float(values.mean())
        self.reach = max(round((self._spec.horizon or 0) / axes.step), 1)
        lengths = self._spec.seasons
        found = _found_season(grid) if lengths is None else [own / axes.step for own in lengths]
        self.seasons = sorted(own for own in found if 2 <= own <= axes.length / _LEAST_CYCLES)
        return self._finished(self.study(grid, frame, series, steps))

    def generate(self, frame: Frame) -> Columns:
        return self._finished(self.forecast(*self.axes.places(frame)))

    def _finished(self, columns: Columns) -> Columns:
        baseline = np.nan_to_num(columns["baseline"], nan=self.usual)
        if self.offset is not None:
            baseline = np.maximum(np.exp(baseline.clip(max=200)) - self.offset, 0)
        return columns | {"baseline": baseline}

    def _extend(self, frame: Frame, columns: Columns) -> Frame:
        """The time and the year are hidden. By them a model would learn each period's own luck."""
        baseline, time = columns.pop("baseline"), self.axes.time[0]
        extended = super()._extend(frame, columns).with_columns({BASELINE: baseline}).columns
        hidden = (time, f"{time}.year")
        return Frame({HIDDEN * (n in hidden) + n: own for n, own in extended.items()}, len(frame))


def _log_offset(y: Array) -> float | None:
    """What lets zeros have a logarithm, and is small in any units. None if there can be none."""
    if y.min() < 0 or not y.any():
        return None
    return float(np.quantile(y[y > 0], 0.01)) if y.min() == 0 else 0.0


def _found_season(grid: Array) -> list[float]:
    """The shortest lag at which the steps' changes clearly repeat."""
    changes = np.nan_to_num(np.diff(grid[:200], axis=1))
    changes -= changes.mean(axis=1, keepdims=True)
    power = (np.abs(np.fft.rfft(changes, 2 * grid.shape[1])) ** 2).sum(axis=0)
    products = np.fft.irfft(power)[: min(grid.shape[1] // 2, _MOST_SEASON) + 1]
    if len(products) < 4 or not products[0]:
        return []
    # A season is a peak after a trough, where a slow drift only fades.
    alike = products / products[0]
    alike[: 1 + int((alike < 0).argmax())] = 0
    is_clear = alike.max() > max(0.15, 4 / changes.size**0.5)
    peaks = (alike >= 0.8 * alike.max()) & (alike >= np.r_[alike[1:], 0])
    return [float(peaks.argmax())] if is_clear else []
