"""`history`: what a series' other numbers, such as its weather, were in the steps before a row."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ensemble_cli.config.schema import SeriesSpec
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import HIDDEN, Columns, Recipe
from ensemble_cli.features.recipes.panel import Axes, Sums, ratio

_WINDOWS = (4, 12, 28)
_MOST_COLUMNS = 24


@stored("history", shared=True)
class History(Recipe):
    """It keeps the numbers of the rows that it is to predict, so that no row's prediction depends
    on which others come with it. Past those, a row has only its own values."""

    forecasts = sees_later_rows = True

    def __init__(self, series: SeriesSpec) -> None:
        self._spec = series
        self._later: Sequence[Frame] = ()

    def see(self, later: Sequence[Frame]) -> None:
        self._later = later

    def learn(self, frame: Frame, target: Target) -> Columns:
        frames, self._later = [frame, *self._later], ()
        places = [*self._spec.time, *(self._spec.keys or ())]

        def joined(name: str) -> Array:
            name = name if name in frame.columns else HIDDEN + name
            return np.concatenate([own[name] for own in frames], dtype=float)

        rows = Frame({name: joined(name) for name in places}, sum(map(len, frames)))
        self.axes = Axes(rows, self._spec)
        series, steps = self.axes.places(rows)
        names = [n for n in base.number_columns(frame) if n.partition(".")[0] not in places]
        most = base.affordable(3 * len(self.axes.known) * self.axes.length, _MOST_COLUMNS)
        grids = {name: self.axes.grid(series, steps, joined(name)) for name in names[:most]}
        self.grids = {name: grid for name, grid in grids.items() if _varies_in_time(grid)}
        return self.generate(frame)

    @cached_property
    def _sums(self) -> dict[str, Sums]:
        return {name: Sums(grid) for name, grid in self.grids.items()}

    def generate(self, frame: Frame) -> Columns:
        (series, steps), columns = self.axes.places(frame), {}
        ends = np.where(series < 0, 0, steps)
        for name, sums in self._sums.items():
            own = frame[name]
            for window in _WINDOWS:
                total, count = sums.totals(series, ends - window + 1, ends)
                mean = ratio(total + np.nan_to_num(own), count + ~np.isnan(own))
                columns[f"last{window}({name})"] = mean
        return columns


def _varies_in_time(grid: Array) -> bool:
    return bool((np.fmax.reduce(grid, axis=1) > np.fmin.reduce(grid, axis=1)).any())
