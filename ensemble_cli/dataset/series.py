"""Whether the rows of a forecast are series: one row for each time and key."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_cli.config.schema import SeriesSpec, as_list
from ensemble_cli.core.errors import some
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.dataset.survey.choice import Choice
from ensemble_cli.dataset.survey.clocks import calendar_time
from ensemble_cli.dataset.survey.evidence import are_whole, as_numbers
from ensemble_cli.dataset.survey.times import rounded

YEAR = 365.25
_LATEST_ROWS, _LEAST_MOMENTS = 200_000, 8
_UNIQUE = 0.98  # of the rows
_FILLED = 0.2  # the share of all times at which the usual series has a row
_MOST_CANDIDATES = 60


@dataclass(frozen=True)
class Series:
    spec: SeriesSpec
    count: int
    unit: str

    def __str__(self) -> str:
        spec = self.spec
        keys = f" ({some(spec.keys)})" if spec.keys else ""
        ahead = f"up to {spec.horizon:g} {self.unit} ahead"
        return f"{self.count:,} series{keys} by {some(spec.time)}, {ahead}"


def step_of(moments: Array) -> float:
    """The usual distance between sorted times. Months, quarters and years vary by a few days."""
    step = float(np.median(np.diff(moments))) if len(moments) > 1 else 1.0
    units = (YEAR / 12, YEAR / 4, YEAR)
    return next((u for u in units if abs(step - u) < 1.5 and np.ptp(np.diff(moments)) > 0), step)


def times_of(features: pd.DataFrame, names: list[str]) -> Array:
    parts = [as_numbers(features[name]) for name in names]
    return calendar_time(parts, parts)


def find_series(features: pd.DataFrame, choice: Choice, folds: Folds) -> Series | None:
    """`features` are the training file's rows. Only their last stretch is looked at."""
    given = as_list(choice.spec.time)
    names = [name for name in given if name in features and features[name].dtype.kind in "fM"]
    if folds.times is None or names != given or choice.spec.backwards:
        return None
    times = times_of(features, names)
    moments = np.unique(times[~np.isnan(times)])
    if len(moments) < _LEAST_MOMENTS or not _is_regular(moments):
        return None
    start = min(np.sort(times[~np.isnan(times)])[-_LATEST_ROWS:][0], moments[-_LEAST_MOMENTS])
    latest = times >= start
    if (keys := _keys(features[latest].drop(columns=names), times[latest])) is None:
        return None
    count = len(features[keys].drop_duplicates()) if keys else 1
    if count * (np.ptp(moments) / step_of(moments) + 1) * _FILLED / 4 > len(features):
        return None
    seasons = seasons_of(features, names, step_of(moments))
    unit = "years" if len(names) > 1 else "of its units" if seasons is None else "days"
    spec = SeriesSpec(time=names, keys=keys, horizon=reach_of(choice, folds), seasons=seasons)
    return Series(spec, count, unit)


def reach_of(choice: Choice, folds: Folds) -> float:
    assert folds.times is not None
    last = folds.count - 1
    reach = folds.times[folds.held_out(last)].max() - folds.times[folds.training(last)].max()
    return rounded(reach * choice.overreach) if np.isfinite(reach) else 1


def seasons_of(features: pd.DataFrame, time: list[str], step: float) -> list[float] | None:
    """Those of the calendar. None for a mere counter, whose season must be found in the target."""
    if len(time) > 1:
        return [1.0]
    if features[time[0]].dtype.kind != "M":
        return None
    return [season for season in (1.0, 7.0, YEAR) if season >= 3 * step]


def _is_regular(moments: Array) -> bool:
    return bool(np.mean(np.abs(np.diff(moments) / step_of(moments) - 1) < 0.15) > 0.6)


def _keys(others: pd.DataFrame, times: Array) -> list[str] | None:
    """The fewest columns that, with the time, tell the rows apart."""
    columns = {
        name: pd.factorize(own, use_na_sentinel=False)[0]
        for name, own in others.items()
        if _may_be_key(own)
    }
    moments = pd.factorize(times)[0]

    def distinct(names: list[str], with_time: bool = True) -> int:
        numbers = moments * with_time
        for name in names:
            numbers = pd.factorize(numbers * (columns[name].max() + 1) + columns[name])[0]
        return int(numbers.max()) + 1

    def is_filled(names: list[str]) -> bool:
        return distinct(names) >= _FILLED * distinct(names, False) * (moments.max() + 1)

    keys: list[str] = []
    candidates = [name for name in list(columns)[:_MOST_CANDIDATES] if is_filled([name])]
    while (found := distinct(keys)) < _UNIQUE * len(times):
        # Among equals, a column that stays as it is within a series makes fewer of them.
        worth = {
            n: (distinct([*keys, n]), -distinct([*keys, n], False))
            for n in candidates
            if is_filled([*keys, n])
        }
        if not (candidates := [name for name in worth if worth[name][0] > found]):
            return None
        keys.append(max(candidates, key=worth.__getitem__))
    for name in keys[:]:
        if distinct(fewer := [key for key in keys if key != name]) == found:
            keys = fewer
    return [name for name in others if name in keys]


def _may_be_key(column: pd.Series) -> bool:
    is_code = column.dtype.kind == "f" and are_whole(column.to_numpy())
    return is_code or isinstance(column.dtype, pd.CategoricalDtype)
