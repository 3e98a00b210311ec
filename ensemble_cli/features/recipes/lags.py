"""`lags`: what each series had shown by the time that a row would be forecast."""

from functools import cached_property

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes.base import Columns
from ensemble_cli.features.recipes.panel import Forecast, Sums, ends_of, mean_of, moving_means

_CYCLES, _FEW_HORIZONS = 8, 8
_ALL = 10**9  # steps
_LONG = 30  # steps; a longer season is smoothed, since its neighbouring steps are alike


@stored("lags", shared=True)
class Lags(Forecast):
    """A training row is seen from a random distance up to the horizon, as the test rows are."""

    def study(self, grid: Array, frame: Frame, series: Array, steps: Array) -> Columns:
        self.grid, self.ends = grid.astype(np.float32), ends_of(grid)
        past = steps - np.isnan(grid).argmin(axis=1)[series]
        farthest = np.minimum(self.reach, past // 2).clip(min=1)
        origins = steps - np.random.default_rng(0).integers(farthest)
        columns = self._seen_from(series, steps, origins)
        if grid.shape[1] < _FEW_HORIZONS * self.reach:
            columns["baseline"] = columns["baseline"] + self._drift(steps, origins)
        return columns

    def _drift(self, steps: Array, origins: Array) -> Array:
        """How the total's level moved after each origin. A short history has only a few such
        moves, so the model is given them: it would expect them to come again."""
        then = moving_means(self._total.grid, self._window)[0].take(steps, mode="clip")
        return np.nan_to_num(then - self._total.mean(0 * steps, origins - self._window, origins))

    @property
    def _short(self) -> int:
        return round(next((own for own in self.seasons if own <= _LONG), 1))

    @property
    def _window(self) -> int:
        """Of the level: the longest season, unless the horizon is far shorter or longer."""
        longest = round(max(self.seasons, default=1))
        if longest <= 4 * self.reach <= 8 * longest:
            return longest
        return self._short * max(round(self.reach / self._short), 2)

    def forecast(self, series: Array, steps: Array) -> Columns:
        return self._seen_from(series, steps, np.minimum(steps, self.ends[series]))

    @cached_property
    def _own(self) -> Sums:
        return Sums(self.grid)

    @cached_property
    def _total(self) -> Sums:
        """The sum of the series' mean changes, which no series that begins or ends disturbs."""
        changes = mean_of(np.diff(self.grid, axis=1), 0)
        level = np.r_[0, np.nancumsum(changes)]
        return Sums(np.where(np.isnan(self.grid).all(axis=0), np.nan, level)[None])

    def _seen_from(self, series: Array, steps: Array, origins: Array) -> Columns:
        """Only steps before its origin count for a row."""
        origins = np.where(series < 0, 0, origins)
        level, columns = self._past(self._own, series, steps, origins)
        if len(self.grid) > 1:
            total = self._past(self._total, np.zeros_like(series), steps, origins)[1]
            columns |= {f"total {name}": values for name, values in total.items()}
        lead = np.where(series < 0, np.nan, steps - origins + 1)
        return {"baseline": level, "level": level, "lead": lead} | columns

    def _past(self, sums: Sums, rows: Array, steps: Array, origins: Array) -> tuple[Array, Columns]:
        """The level, and all else against it."""
        short, window, longest = self._short, self._window, round(max(self.seasons, default=1))
        means = {
            w: sums.mean(rows, origins - w, origins)
            for w in (1, short, 4 * short, 13 * short, window, 4 * window, longest, _ALL)
        }
        level = np.where(np.isnan(means[window]), means[_ALL], means[window])
        columns = {
            f"mean({w if w < _ALL else 'all'})": own - level
            for w, own in means.items()
            if w != window
        }
        for season in self.seasons:
            columns |= _by_season(sums, rows, steps, origins, season, short, window)
        return level, columns


def _by_season(
    sums: Sums, rows: Array, steps: Array, origins: Array, season: float, short: int, window: int
) -> Columns:
    """The same step of earlier cycles, each against the level that went before it."""
    first = np.ceil((steps - origins + 1) / season)
    backs = (first + np.arange(_CYCLES if season <= _LONG else _CYCLES // 2)[:, None]) * season
    exact, aligned = np.rint(backs).astype(int), np.rint(backs / short).astype(int) * short
    is_long, columns = season > _LONG, {}
    levels = sums.mean(rows, origins - exact - window, origins - exact) if is_long else np.nan
    own = sums.mean(rows, origins - window, origins)
    widths = {"lag": (aligned, 0)}
    if is_long:
        widths |= {"same date": (exact, 0), "around": (exact, round(season / 26))}
    for name, (back, reach) in widths.items():
        values = sums.mean(
            rows, steps - back - reach, np.minimum(steps - back + reach + 1, origins)
        )
        columns[f"{name}({season:g})"] = values[0] - own
        columns[f"{name}({season:g}) mean"] = mean_of(values, 0) - own
        if is_long:
            columns[f"{name}({season:g}) change"] = mean_of(values - levels, 0)
    return columns
