"""`seasons` and `trend`: each series as a level and its seasons."""

from functools import partial

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes.base import Columns
from ensemble_cli.features.recipes.panel import (
    Forecast,
    Sums,
    ends_of,
    mean_of,
    moving_means,
    ratio,
)
from ensemble_cli.features.recipes.profiles import phases, profile

_ORIGINS = 20_000  # that teach how long a departure lasts
_CYCLES = 12  # of a season, after which a step counts for a third
_PERIODS = 8  # whose changes show how steady a trend is
_NEARBY = np.r_[-5:0, 1:6]


@stored("seasons", shared=True)
class Seasons(Forecast):
    """The level returns from where it last was to its long-run mean, as fast as it used to.

    The total and each series' share of it do so at their own pace.
    """

    def study(self, grid: Array, frame: Frame, series: Array, steps: Array) -> Columns:
        self.ends, self.shapes, groupings = ends_of(grid), [], self._groupings(frame, series)
        rows, every = np.arange(len(grid))[:, None], np.arange(grid.shape[1])
        for season in self.seasons:
            weights = _fading(every - self.ends[:, None], max(_CYCLES * season, 2 * self.reach))
            # The mean of a shorter series has part of the season in it.
            is_whole = (self.ends - np.isnan(grid).argmin(axis=1) >= season)[:, None]
            deviations = np.where(is_whole, grid - moving_means(grid, round(season)), np.nan)
            self.shapes.append(profile(deviations, season, groupings, weights))
            grid = grid - self.shapes[-1][rows, phases(every, season)]
        self.means, self.slopes = self._lines(grid)
        self._learn_departures(grid - self._line(rows, every))
        return {"baseline": self._nearby(grid, series, steps) + self._seasonal(series, steps)}

    def forecast(self, series: Array, steps: Array) -> Columns:
        leads = np.log((steps - self.ends[series] + 1).clip(min=1))
        place = np.interp(leads, np.log(self.leads), np.arange(len(self.leads)))
        before, after = (
            self.departures[series, at(place).astype(int)] for at in (np.floor, np.ceil)
        )
        level = self._line(series, steps) + before + place % 1 * (after - before)
        seasonal = self._seasonal(series, steps)
        return {"baseline": np.where(series < 0, self.usual, level + seasonal)}

    def _groupings(self, frame: Frame, series: Array) -> list[Array]:
        count, firsts = len(self.axes.known), np.zeros(len(self.axes.known), int)
        firsts[series[series >= 0]] = np.flatnonzero(series >= 0)
        keys = [np.unique(frame[key][firsts], return_inverse=True)[1] for key in self.axes.keys]
        if count == 1:
            return [np.zeros(1, int)]
        return [np.zeros(count, int), *(keys if len(keys) > 1 else ()), np.arange(count)]

    def _seasonal(self, series: Array, steps: Array) -> Array:
        parts = zip(self.shapes, self.seasons, strict=True)
        return sum(
            (shape[series, phases(steps, own)] for shape, own in parts), np.zeros(len(steps))
        )

    def _lines(self, grid: Array) -> tuple[Array, Array]:
        """Each series' value at its end, and its slope."""
        return mean_of(grid, 1, self.usual), np.zeros(len(grid))

    def _line(self, series: Array, steps: Array) -> Array:
        ahead = np.minimum(steps - self.ends[series], 3 * self.reach)  # a far-off date is a slip
        return self.means[series] + self.slopes[series] * ahead

    def _nearby(self, grid: Array, series: Array, steps: Array) -> Array:
        """A training row's level, from its neighbours in time without itself. They are at its own
        point of a short season, whose shape may then have been another than it is now."""
        stride = max((own for own in self.seasons if own * 2 * _CYCLES <= grid.shape[1]), default=1)
        others = steps + np.rint(stride * _NEARBY[:, None]).astype(int)
        padded = np.pad(grid, ((0, 0), (1, 1)), constant_values=np.nan)
        level = mean_of(padded[series, (others + 1).clip(0, grid.shape[1] + 1)], 0)
        return np.where(np.isnan(level), self._line(series, steps), level)

    def _learn_departures(self, departures: Array) -> None:
        """For some leads, where each series will be against its line."""
        self.leads = np.unique(np.geomspace(1, self.reach, 8).round())
        longest = max(round(max(self.seasons, default=0)), self.reach, 8)
        windows = np.unique(np.geomspace(1, longest, 5).round()).astype(int)
        total = mean_of(departures, 0)[None]
        rows = np.arange(len(departures))
        carried = partial(_carried, ends=self.ends, windows=windows, leads=self.leads)
        self.departures = carried(total, rows * 0) + carried(departures - total, rows)


@stored("trend", shared=True)
class Trend(Seasons):
    """The same about a straight line, which goes on as far as it has been steady."""

    def _lines(self, grid: Array) -> tuple[Array, Array]:
        before = np.arange(grid.shape[1]) - self.ends[:, None]
        memory = max(3 * self.reach, 2 * max(self.seasons, default=0), 12)
        weights = _fading(before, memory) * ~np.isnan(grid)
        changes, grid, total = self._changes(grid), np.nan_to_num(grid), weights.sum(axis=1)
        centre, mean = (ratio((weights * own).sum(axis=1), total, 0) for own in (before, grid))
        centred = before - centre[:, None]
        products, squares = ((weights * centred * own).sum(axis=1) for own in (grid, centred))
        # A short series takes the slope of the others.
        pull = np.median(squares) / 2
        slopes = ratio(products + pull * products.sum() / (squares.sum() or 1), squares + pull, 0)
        shared, by_all = slopes.mean(), mean_of(changes, 0)[None]
        slopes = shared * _steadiness(by_all) + (slopes - shared) * _steadiness(changes - by_all)
        return np.where(total > 0, mean - slopes * centre, self.usual), slopes

    def _changes(self, grid: Array) -> Array:
        """From each of the last periods to the next. A period is a season or the horizon."""
        period = max(round(max(self.seasons, default=1)), self.reach)
        ends = self.ends[:, None] - period * np.arange(_PERIODS)[::-1]
        return np.diff(Sums(grid).mean(np.arange(len(grid))[:, None], ends - period, ends))


def _steadiness(changes: Array) -> float:
    """From 0 to 1: the share of the rows' mean changes that chance does not explain."""
    counts, means = (~np.isnan(changes)).sum(axis=1), mean_of(changes, 1, 0)
    if not (counts > 1).any():
        return 0.5
    chance = ratio(np.nansum((changes - means[:, None]) ** 2, axis=1), counts * (counts - 1), 0)
    return float(np.clip(1 - chance.sum() / ((means[counts > 1] ** 2).sum() or 1), 0, 1))


def _fading(before: Array, memory: float) -> Array:
    """Weights for steps so far before the end."""
    return np.exp(before.clip(-30 * memory, 0) / memory)


def _carried(grid: Array, rows: Array, ends: Array, windows: Array, leads: Array) -> Array:
    """(rows, leads): a weighted sum of the means of the last steps, as it fits earlier origins."""
    from scipy.optimize import nnls

    sums, cells = Sums(grid), np.flatnonzero(~np.isnan(grid))
    series, steps = np.divmod(np.random.default_rng(0).permutation(cells)[:_ORIGINS], grid.shape[1])

    def recent(own: Array, origins: Array) -> Array:
        return np.column_stack([sums.mean(own, origins - window, origins) for window in windows])

    latest, carried = np.nan_to_num(recent(rows, ends)), np.zeros((len(rows), len(leads)))
    for place, lead in enumerate(leads.astype(int)):
        past = recent(series, steps - lead + 1)
        if (is_known := ~np.isnan(past[:, -1])).sum() > len(windows):
            then, later = np.nan_to_num(past[is_known]), grid[series, steps][is_known]
            weights = nnls(then, later, maxiter=500)[0]
            carried[:, place] = latest @ weights / max(weights.sum(), 1)
    return carried
