"""The columns that may be times, by their kind, their name or their values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array
from ensemble_cli.dataset.survey import names
from ensemble_cli.dataset.survey.evidence import Evidence, Likeness, Pair, are_whole, excess

STRAYS = 0.002  # a mistyped year is not the end of the file
MOSTLY = 0.8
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
    backwards: bool = False

    @classmethod
    def of(cls, pair: Pair) -> "Clock":
        return cls([pair.name], pair.train, pair.test, pair.kind == "date")

    def reversed(self) -> "Clock":
        test = None if self.test is None else -self.test
        return replace(self, train=-self.train, test=test, backwards=True)

    @property
    def name(self) -> str:
        return ", ".join(map(repr, self.columns))

    def length(self, amount: float) -> str:
        unit = "days" if self.is_date else "years" if len(self.columns) > 1 else "of its units"
        return f"{amount:,} {unit}"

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
        return float(np.nanquantile(self.train, 1 - STRAYS, method="higher"))

    @property
    def later(self) -> float:
        """The share of test rows that follow all training rows."""
        if self.test is None or len(self.test) < 3:
            return 0.0
        return float(np.mean(self.test > self.end))


def calendar_time(parts: list[Array], training: list[Array]) -> Array:
    """Year, month, day and the like as one number, in units of the first. Each part has the range
    that it has in `training`."""
    total, unit = parts[0], 1.0
    for part, known in zip(parts[1:], training[1:], strict=True):
        low, high = np.nanmin(known), np.nanmax(known)
        unit /= high - low + 1
        total = total + (part - low) * unit
    return total


def series_ends(times: Array, series: Array) -> pd.Series:
    return pd.Series(times).groupby(series, dropna=False).max()


def plain_clocks(evidence: Evidence) -> Iterator[Clock]:
    """Dates, numbers that are named like times, and dates that are spread over columns."""
    amounts = evidence.amounts
    for pair in sorted(amounts, key=lambda pair: pair.kind != "date"):
        if pair.kind == "date" or names.suggests_time(pair.name):
            yield Clock.of(pair)
    for parts in _calendars([pair for pair in amounts if pair.kind == "number"], evidence):
        trains = [pair.train for pair in parts]
        tests = [pair.test for pair in parts if pair.test is not None]
        test = calendar_time(tests, trains) if len(tests) == len(parts) else None
        yield Clock([pair.name for pair in parts], calendar_time(trains, trains), test, False)


def _calendars(numbers: list[Pair], evidence: Evidence) -> Iterator[list[Pair]]:
    """Years and months are known by their values in any language; the other parts by name."""
    whole = [(p, own) for p in numbers if are_whole(own := p.train[evidence.sample])]
    ranges = [(pair, np.nanmin(own), np.nanmax(own)) for pair, own in whole]

    def named(words: str, least: float) -> list[Pair]:
        return [p for p, _, high in ranges if high >= least and names.ends_in(p.name, words)]

    years = named("year yr", 0) + [p for p, low, high in ranges if 1900 <= low <= high <= 2100]
    seconds = named("month mnth", 2) + named("week weekofyear dayofyear quarter", 4)
    seconds += [pair for pair, low, high in ranges if (low, high) == (1, 12)]
    finer = [*named("day", 28)[:1], *named("hour hr", 12)[:1]] if named("day", 28) else []
    for year in list({pair.name: pair for pair in years}.values())[:4] if seconds else ():
        yield [year, seconds[0], *finer]


def by_series(clocks: list[Clock], evidence: Evidence) -> Iterator[Clock]:
    """Times that count back from the last training row of each shop, city or customer."""
    codes = [p for p in evidence.pairs if p.kind == "level" or names.suggests_code(p.name)]
    for clock, code in product(clocks[:2], codes[:_MOST_SERIES_COLUMNS]):
        if clock.test is None or code.test is None or np.isnan(code.train).any():
            continue
        for rows in (evidence.sample, slice(None)):  # the sample rules out most
            ends = series_ends(clock.train[rows], code.train[rows])
            test = clock.test - ends.reindex(code.test).to_numpy()
            if np.sum(test > 0) <= MOSTLY * np.sum(~np.isnan(test)):
                break
        else:
            share, by_chance = float(np.mean(test > 0)), len(ends) / (len(ends) + len(code.train))
            if share > MOSTLY and excess(share, len(test), by_chance, len(code.train)) > 6:
                train = clock.train - ends.reindex(code.train).to_numpy()
                yield replace(clock, train=train, test=test, series=code.name)


def counters(evidence: Evidence, differs_beside: Callable[[str], bool]) -> Iterator[Clock]:
    """Numbers of any name that go on, up or down, where the training rows stop, while the outcome
    moves along them. Ids do the first in most competitions, so then the rows must differ too."""
    for pair in evidence.amounts:
        if pair.test is None or names.suggests_entity(pair.name):
            continue
        seen = pair.train[evidence.sample]
        up, down = np.mean(pair.test >= np.nanmax(seen)), np.mean(pair.test <= np.nanmin(seen))
        if max(up, down) < 0.99:
            continue
        clock = Clock.of(pair) if up > down else Clock.of(pair).reversed()
        if clock.later > MOSTLY and _goes_on(clock) and _drifts_along(clock, evidence):
            is_id = not pair.is_feature or names.suggests_code(pair.name)
            if not is_id or differs_beside(pair.name):
                yield clock


def _goes_on(clock: Clock) -> bool:
    """Unlike a measurement in other units, or one that has shifted."""
    assert clock.test is not None
    near = (clock.end - clock.moments[0]) / 5
    if are_whole(clock.moments):  # 202401 follows 202312
        near = max(near, 100 * clock.step)
    return clock.is_date or np.nanmin(clock.test) - clock.end <= near


def _drifts_along(clock: Clock, evidence: Evidence) -> bool:
    if len(clock.moments) < 4 or is_sorted_by_target(clock, evidence):
        return False
    likeness = _by_period(clock.train, evidence)
    if len(clock.moments) < _PERIODS:  # too few neighbours to be sure of each
        return likeness.groups_are_alike and likeness.is_smooth
    return likeness.neighbours_are_alike


def is_sorted_by_target(clock: Clock, evidence: Evidence) -> bool:
    rows = evidence.sample
    return in_order(evidence.target.y[rows][clock.train[rows].argsort(kind="stable")]) > 0.995


def in_order(values: Array) -> float:
    """The share of the changes from row to row that go the usual way."""
    steps = np.diff(values)
    up, down = int((steps > 0).sum()), int((steps < 0).sum())
    return max(up, down) / max(up + down, 1)


def _by_period(times: Array, evidence: Evidence) -> Likeness:
    filled = np.sort(times[~np.isnan(times)])
    periods = filled[:: len(filled) // _PERIODS + 1].searchsorted(times)
    return Likeness.of(np.where(np.isnan(times), np.nan, periods), evidence.truth)


def moves_with(times: Array, evidence: Evidence) -> bool:
    """Whether rows that are near in time have like outcomes, from step to step or over longer."""
    by_step, by_period = Likeness.of(times, evidence.truth), _by_period(times, evidence)
    return by_step.neighbours_are_alike or by_step.groups_are_alike or by_period.groups_are_alike
