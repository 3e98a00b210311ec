"""Test rows that lie later than the training rows, or in stretches of time between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.data.evidence import Evidence, Likeness, Pair, excess
from ensemble_cli.data.relations import names
from ensemble_cli.folds import period_starts
from ensemble_cli.task import Array

_MOSTLY = 0.8
_STRAYS = 0.002  # a mistyped year is not the end of the file
_ENOUGH_LEARNT, _LEAST_LEARNT = 0.6, 0.15  # of the rows, by the first fold
_ENOUGH_SCORED = 2000  # rows; with fewer, weights and scores are mostly luck
_USUAL_FOLDS = 3
_PERIODS = 100
_MOST_SERIES_COLUMNS = 10


@dataclass(frozen=True)
class Clock:
    """Times from one column, or from several such as year and month."""

    columns: list[str]
    train: Array
    test: Array | None
    is_date: bool
    series: str | None = None

    @property
    def name(self) -> str:
        return ", ".join(map(repr, self.columns))

    @property
    def blanks(self) -> dict[str, bool]:
        return {"blanks": True} if np.isnan(self.train).any() else {}

    @cached_property
    def moments(self) -> Array:
        return np.unique(self.train[~np.isnan(self.train)])

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.moments))) if len(self.moments) > 1 else 0.0

    @cached_property
    def end(self) -> float:
        return float(np.nanquantile(self.train, 1 - _STRAYS, method="higher"))

    @property
    def later(self) -> float:
        """The share of test rows that follow all training rows."""
        return 0.0 if self.test is None else float(np.mean(self.test > self.end))


@dataclass(frozen=True)
class Future:
    clock: Clock
    horizon: float  # from the first test row to the last
    gap: float  # from the last training row to the first test row, less one step

    @property
    def why(self) -> str:
        clock = self.clock
        if clock.test is None:
            return f"the outcome moves with {clock.name}, and new rows will come later"
        reach = f"{rounded(self.gap + self.horizon):g}{' days' if clock.is_date else ''}"
        own = f" of their {clock.series!r}" if clock.series else ""
        return f"by {clock.name}, the test rows come up to {reach} after the training rows{own}"

    def settings(self, count: int, is_fixed: bool) -> dict[str, Any] | None:
        """The last fold is as long as the test period, as far as that leaves rows to learn from
        and to score. None if the training rows have too few different times."""
        clock, ordered = self.clock, np.sort(np.nan_to_num(self.clock.train, nan=-np.inf))
        enough = clock.end - ordered[-min(len(ordered) // 4, _ENOUGH_SCORED)]
        if not is_fixed:  # a time fold costs twice a random one, since it stops early inside
            count = int(np.clip(np.ceil(enough / self.horizon), _USUAL_FOLDS, count))
        longest = clock.end - ordered[int(_ENOUGH_LEARNT * len(ordered))]
        last = rounded(max(min(max(self.horizon, enough / count), longest), clock.step))
        gap = rounded(min(self.gap, last / 2)) if self.gap > last / 4 else 0

        def learnt(lengths: list[float]) -> float:
            first = ordered[period_starts(ordered, lengths)[0]]
            return float(ordered.searchsorted(first - gap) / len(ordered))

        # Folds that learn from far less than the submission does would be too gloomy.
        counts = range(count, count - 1 if is_fixed else 1, -1)
        horizon: float | list[float] = last
        if not (found := next((n for n in counts if learnt([last] * n) >= _ENOUGH_LEARNT), 0)):
            found = counts[-1]
            short = rounded(max(last / 3 / (found - 1), clock.step))
            horizon = [*[short] * (found - 1), last]
            if learnt(horizon) < _LEAST_LEARNT:
                return None
        time = clock.columns if len(clock.columns) > 1 else clock.columns[0]
        settings: dict[str, Any] = {"count": found, "time": time, "horizon": horizon, "gap": gap}
        settings |= {"series": clock.series, **clock.blanks}
        return {key: value for key, value in settings.items() if value}

    def without_order(self, count: int) -> tuple[dict[str, Any], str]:
        """With too few periods for time folds, each can still be predicted from the others."""
        clock = self.clock
        if len(clock.moments) < 2 or clock.series:
            return {}, f"{self.why}, but there are too few periods to mirror that"
        count = min(count, len(clock.moments))
        return {"count": count, "group": clock.columns, **clock.blanks}, self.why


def rounded(length: float) -> float:
    """To three digits, or to a whole number."""
    length = round(length) if length >= 100 else float(f"{length:.3g}")
    return int(length) if length == int(length) else length


def calendar_time(parts: list[Array], lows: list[float], highs: list[float]) -> Array:
    """Year, month, day and the like as one number, in units of the first."""
    total, unit = parts[0], 1.0
    for part, low, high in zip(parts[1:], lows[1:], highs[1:], strict=True):
        unit /= high - low + 1
        total = total + (part - low) * unit
    return total


def series_ends(times: Array, series: Array) -> pd.Series:
    return pd.Series(times).groupby(series, dropna=False).max()


def find_future(evidence: Evidence, differs_beside: Callable[[str], bool]) -> Future | None:
    clocks = list(_clocks(evidence))
    if all(pair.test is None for pair in evidence.pairs):
        return next(filter(None, (_shown_by_training(clock, evidence) for clock in clocks)), None)
    later = [clock for clock in clocks if _is_later(clock)]
    later = later or [c for c in _by_series(clocks, evidence) if _is_later(c)]
    later = later or [c for c in _counters(evidence) if differs_beside(c.columns[0])]
    # The finest of them; `year` may be later too, but cannot be divided.
    best = max(later, key=lambda c: (round(c.later, 1), len(c.moments)), default=None)
    return _reach(best) if best else None


def _clocks(evidence: Evidence) -> Iterator[Clock]:
    amounts = [pair for pair in evidence.pairs if pair.kind != "level"]
    usable = [pair for pair in amounts if np.isnan(pair.train[evidence.sample]).mean() < 0.2]
    for pair in sorted(usable, key=lambda pair: pair.kind != "date"):
        if pair.kind == "date" or names.suggests_time(pair.name):
            yield _clock(pair)
    numbers = {pair.name: pair for pair in usable if pair.kind == "number"}
    if parts := [numbers[name] for name in names.calendar_parts(list(numbers))]:
        lows, highs = ([limit(p.train) for p in parts] for limit in (np.nanmin, np.nanmax))
        train = calendar_time([pair.train for pair in parts], lows, highs)
        tests = [pair.test for pair in parts if pair.test is not None]
        test = calendar_time(tests, lows, highs) if len(tests) == len(parts) else None
        yield Clock([pair.name for pair in parts], train, test, False)


def _clock(pair: Pair) -> Clock:
    return Clock([pair.name], pair.train, pair.test, pair.kind == "date")


def _is_later(clock: Clock) -> bool:
    return clock.test is not None and len(clock.test) > 2 and clock.later >= 0.5


def _by_series(clocks: list[Clock], evidence: Evidence) -> Iterator[Clock]:
    """Times that count back from the last training row of each shop, city or customer."""
    codes = [p for p in evidence.pairs if p.kind == "level" or names.suggests_code(p.name)]
    for clock, code in product(clocks[:2], codes[:_MOST_SERIES_COLUMNS]):
        if clock.test is None or code.test is None or np.isnan(code.train).any():
            continue
        for rows in (evidence.sample, slice(None)):  # the sample rules out most
            ends = series_ends(clock.train[rows], code.train[rows])
            test = clock.test - ends.reindex(code.test).to_numpy()
            if np.sum(test > 0) <= _MOSTLY * np.sum(~np.isnan(test)):
                break
        else:
            share, by_chance = float(np.mean(test > 0)), len(ends) / (len(ends) + len(code.train))
            if share > _MOSTLY and excess(share, len(test), by_chance, len(code.train)) > 6:
                train = clock.train - ends.reindex(code.train).to_numpy()
                yield replace(clock, train=train, test=test, series=code.name)


def _counters(evidence: Evidence) -> Iterator[Clock]:
    """Numbers that rise down the file and on into the test file, while the outcome moves with
    them. Ids do the first in most competitions, so the test rows must also look different."""
    for pair in evidence.pairs:
        if pair.kind != "number" or pair.test is None or names.suggests_entity(pair.name):
            continue
        if _in_order(pair.train[evidence.sample]) > 0.99 and (clock := _clock(pair)).later > 0.99:
            is_sorted_by_target = _in_order(evidence.target.y) > 0.995
            if not is_sorted_by_target and _by_period(pair.train, evidence).neighbours_are_alike:
                yield clock


def _in_order(values: Array) -> float:
    """The share of the changes from row to row that go the usual way."""
    steps = np.diff(values)
    up, down = int((steps > 0).sum()), int((steps < 0).sum())
    return max(up, down) / max(up + down, 1)


def _by_period(times: Array, evidence: Evidence) -> Likeness:
    filled = np.sort(times[~np.isnan(times)])
    periods = filled[:: len(filled) // _PERIODS + 1].searchsorted(times)
    return Likeness.of(np.where(np.isnan(times), np.nan, periods), evidence.truth)


def _moves_with(times: Array, evidence: Evidence) -> bool:
    """Whether rows that are near in time have like outcomes, from step to step or over longer."""
    by_step, by_period = Likeness.of(times, evidence.truth), _by_period(times, evidence)
    return by_step.neighbours_are_alike or by_step.groups_are_alike or by_period.groups_are_alike


def _shown_by_training(clock: Clock, evidence: Evidence) -> Future | None:
    """With no test rows to ask, new rows are taken to come after a file of dated events."""
    in_order = _in_order(clock.train) >= (0.9 if clock.is_date else 1)  # `day` may start again
    is_own = clock.is_date and names.is_plain_date(clock.columns[0])
    if not (in_order or is_own) or _in_order(evidence.target.y) > 0.995:
        return None
    if len(clock.moments) < 20 or not _moves_with(clock.train, evidence):
        return None
    return Future(clock, (clock.end - np.nanquantile(clock.train, _STRAYS)) / 10, 0)


def _reach(clock: Clock) -> Future:
    assert clock.test is not None
    ahead = clock.test[clock.test > clock.end]
    end = clock.moments[clock.moments < ahead.min()].max()
    last = min(ahead.max() - end, 1.1 * (np.quantile(ahead, 0.99) - end))
    gap = max(ahead.min() - end - clock.step, 0)
    return Future(clock, max(last - gap, last / 100), gap)


@dataclass(frozen=True)
class Stretches:
    """The test rows lie in periods that have no training rows, and are not all at the end."""

    clock: Clock
    span: float

    @property
    def why(self) -> str:
        length = f"{self.span:g}{' days' if self.clock.is_date else ''}"
        return f"by {self.clock.name}, the test rows fill gaps in training of {length} or more"

    @property
    def settings(self) -> dict[str, Any]:
        return {"group": self.clock.columns, "span": self.span, **self.clock.blanks}

    @property
    def count(self) -> int:
        moments = self.clock.moments
        return len(np.unique((moments - moments[0]) // self.span))


def find_stretches(evidence: Evidence) -> Stretches | None:
    for clock in _clocks(evidence):
        moments = clock.moments
        if clock.test is None or len(clock.test) < 20 or len(moments) < 30:
            continue
        padded = np.r_[-np.inf, moments, np.inf]
        before, after = (moments.searchsorted(clock.test, side) for side in ("right", "left"))
        holes = np.where(np.isnan(clock.test), 0, padded[after + 1] - padded[before])
        hole = np.quantile(holes, 1 - _MOSTLY, method="lower")
        # A training row that is held out alone leaves a hole of two steps.
        is_wide = hole > 2 * np.quantile(moments[2:] - moments[:-2], 0.8)
        if is_wide and (clock.is_date or _moves_with(clock.train, evidence)):
            length = np.ptp(np.quantile(moments, [_STRAYS, 1 - _STRAYS]))
            return Stretches(clock, rounded(min(hole, length / 10)))
    return None
