"""Dates. The training file settles the order of their parts and the century of a short year."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.tables.date_spellings import Days, take_apart
from ensemble_cli.tables.levels import as_number
from ensemble_cli.tables.number_spellings import MISSING, is_missing
from ensemble_cli.tables.table import Table, distinct, mask, matches

_COMPACT = re.compile(r"(19|20|99)\d{6}(\d\d){0,3}(\.0)?|(19|20)\d\d(0[1-9]|1[0-2])(\.0)?")
_MONTHS_ALONE = 12  # distinct ones, since 201901 is more often an amount than 20190131 is
_NO_END = r"\+?inf(inity)?|open|present|current|ongoing|now"
_NO_START = r"-inf(inity)?"
# Databases stand in for "no end" and "no start" with years such as 9999 and 1.
_FAR = np.array(["0100", "2250"], dtype="datetime64[us]")
_YEAR = np.timedelta64(365, "D")


@stored("date_style")
@dataclass(frozen=True)
class DateStyle:
    day_first: bool | None = None
    dotted: bool | None = None  # the form that showed the order; None if none did
    year_first: bool = False  # 24-01-31
    first_year: int | None = None  # of the hundred that two digits stand for
    bounds: tuple[str, str] | None = None  # what stands in for an open start and an open end


def holds_dates(table: Table, column: str) -> bool:
    if _is_typed(table.cells[column].type):
        return True
    first = [str(cell) for cell in table.cells[column][:20].to_pylist() if cell is not None]
    first = [cell for cell in first if cell.lower() not in MISSING]
    if sum(as_number(c) is not None and not _COMPACT.fullmatch(c) for c in first) > len(first) / 2:
        return False  # the usual case, and on a wide table the search below adds up
    if pa.types.is_nested(table.cells[column].type) or not len(sample := _sample(table, column)):
        return False
    if not (has_digits := matches(sample, r".{4,}\d\d.*|.*\d\d.{4,}")).any():
        return False
    days, index, _ = take_apart(sample)
    valid = ~np.isnat(_calendar(_ordered(days, True), 1950))[index]
    valid |= ((days.unordered & days.short) & (days.month <= 12) & (days.year <= 31))[index]
    dates, others = (len(sample.filter(cells).unique()) for cells in (valid, ~valid))
    if matches(sample.filter(has_digits), r"\d+").all():  # as likely to be amounts or codes
        least = _MONTHS_ALONE if matches(sample.filter(valid), r"\d{6}").any() else 3
        return dates >= least and (others == 0 or (others <= 2 and dates >= 20))
    is_open = matches(sample, f"{_NO_END}|{_NO_START}")
    return bool(dates) and (float((valid | is_open).mean()) >= 0.9 or (others <= 5 and dates >= 20))


def _is_typed(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _sample(table: Table, column: str) -> pa.Array:
    text = _text(table, column)
    filled = np.flatnonzero(~is_missing(text))
    return text.take(filled[:: len(filled) // 1000 + 1])


def _text(table: Table, column: str) -> pa.Array:
    """A column of compact dates with gaps has been through floats."""
    cells = table.cells[column]
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64()).cast(pa.large_string()).combine_chunks().fill_null("")
    text = table.text(column)
    if pc.any(pc.ends_with(text, ".0")).as_py():
        return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    return text


def read_dates(
    table: Table,
    column: str,
    day_first: bool | None,
    style: DateStyle | None = None,
    strict: bool = False,
) -> tuple[Array, DateStyle]:
    """Naive UTC times, or NaT. `day_first` is the config's. With no `style`, it is learnt."""
    learnt = style or DateStyle(day_first)
    if _is_typed(table.cells[column].type):
        times, index = _naive(table.cells[column]), np.arange(len(table))
    else:
        levels, index = distinct(_text(table, column))
        if (plain := _in_iso_8601(levels)) is None:
            reader = _Reader(table, column, index, day_first, strict)
            plain, learnt = reader.read(levels, learnt, learning=style is None)
        times = plain
    learnt = style or _with_range(learnt, times)
    return _closed(times, learnt)[index], learnt


def _naive(stamps: pa.Array) -> Array:
    return mask(stamps.cast(pa.timestamp("us"), safe=False)).astype("datetime64[us]")


def _in_iso_8601(levels: pa.Array) -> Array | None:
    """The quick way, for a column with nothing else."""
    levels = pc.if_else(is_missing(levels), None, levels)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            levels[:100].cast(kind)  # a cast that fails still goes through every cell
            return _naive(levels.cast(kind))
    return None


@dataclass(frozen=True)
class _Reader:
    table: Table
    column: str
    index: Array  # each row's distinct cell
    day_first: bool | None
    strict: bool  # one date in the other order is refused, as a sign of the rows to come

    def read(self, levels: pa.Array, style: DateStyle, learning: bool) -> tuple[Array, DateStyle]:
        days, of_level, microseconds = take_apart(levels)
        if learning:
            style = replace(style, year_first=_shows_year_first(days))
        days = _with_year_first(days) if style.year_first else days
        day_first = self._order(days, of_level, style, learning)
        if learning and days.unordered.any():
            style = replace(style, day_first=day_first, dotted=bool(days.dotted.any()))
        if learning and days.short.any():
            style = replace(style, first_year=_first_year(np.unique(days.year[days.short])))
        # With nothing learnt, a century begins where C and dateutil have it.
        first_year = style.first_year or np.where(days.unordered, 1969, date.today().year - 50)
        times = _calendar(_ordered(days, day_first), first_year)[of_level] + microseconds
        times[matches(levels, _NO_START)], times[matches(levels, _NO_END)] = _FAR - [1, 0]
        return times, style

    def _order(self, days: Days, of_level: Array, style: DateStyle, learning: bool) -> bool | None:
        for_day, for_month = ((days.unordered & (n > 12)).sum() for n in (days.day, days.month))
        shown = None if for_day == for_month else bool(for_day > for_month)
        dotted = bool(days.dotted.any())
        is_confirmed = shown is not None and shown == self.day_first
        order: bool | None
        usual = style.day_first if style.dotted in (None, dotted) else None
        if dotted and style.dotted is not True and not learning:
            usual = next(order for order in (self.day_first, usual, True) if order is not None)
        if (
            usual is not None
            and not (learning or is_confirmed)
            and (dotted or style.dotted is False)
        ):
            order, is_clear = usual, shown in (None, usual)
            problem = "but other dates there have the day and the month the other way round"
            other = days.unordered & ((days.month if usual else days.day) > 12)
            if self.strict and other.any():
                place = self.table.about(self.column, other[of_level][self.index])
                first = "day" if usual else "month"
                raise InputError(
                    f"{place}, but the training file has the {first} first. Swap them."
                )
        elif min(for_day, for_month) > (for_day + for_month) / 10:
            order, is_clear = self.day_first, self.day_first is not None
            problem = "and some dates there start with the day, others with the month"
        else:
            orders = (shown, self.day_first, usual)
            order = next((own for own in orders if own is not None), dotted or None)
            is_clear, problem = order is not None, "and no date there shows which part is the day"
        could_swap = (np.maximum(days.day, days.month) <= 12) & (days.day != days.month)
        either = days.unordered & could_swap
        if either.any() and not is_clear:
            place = self.table.about(self.column, either[of_level][self.index])
            raise InputError(f"{place}, {problem}. Set data.day_first to true or false.")
        return order


def _shows_year_first(days: Days) -> bool:
    """By a first number that no day has, or by "years" that run through the days of a month."""
    cells = days.unordered & days.short
    first, last = np.unique(days.day[cells]), np.unique(days.year[cells])
    if not cells.any() or days.month[cells].max() > 12 or last.min() < 1 or last.max() > 31:
        return False
    are_days = len(last) >= 28 and last.max() >= 30 and 12 < first.max() < first.min() + 20
    return bool((days.day[cells] > 31).mean() > 0.05 or are_days)


def _with_year_first(days: Days) -> Days:
    cells = days.unordered & days.short
    year, day = np.where(cells, [days.day, days.year], [days.year, days.day])
    return replace(days, year=year, day=day, unordered=days.unordered & ~cells)


def _ordered(days: Days, day_first: bool | None) -> Days:
    """A cell that is a date in only one order is read in that one."""
    swapped = days.unordered & ((days.month > 12) | ((days.day <= 12) & (not day_first)))
    month, day = np.where(swapped, [days.day, days.month], [days.month, days.day])
    return replace(days, month=month, day=day)


def _calendar(days: Days, first_year: int | Array) -> Array:
    year = np.where(days.short, first_year + (days.year - first_year) % 100, days.year)
    months = np.datetime64("0000-01") + (year * 12 + days.month - 1)
    times = months.astype("datetime64[D]") + (days.day - 1)
    exists = (days.month >= 1) & (days.month <= 12) & (times.astype(months.dtype) == months)
    return np.where(exists, times, np.datetime64("NaT", "D")).astype("datetime64[us]")


def _first_year(years: Array) -> int:
    """The century turns in the widest gap between the years; in a close call, at 2030."""
    gaps = np.diff(years, append=years[0] + 100)
    holds_2030 = (29 - years) % 100 < gaps
    widest = np.argmax(gaps * np.where(holds_2030, 2.5, 1))
    turn = (years[widest] + (gaps[widest] + 1) // 2) % 100
    return int(1885 + (turn - 1885) % 100)  # so the years' middle is from 1935 to 2034


def _are_far(times: Array) -> Array:
    return (times < _FAR[0]) | (times >= _FAR[1])


def _with_range(style: DateStyle, times: Array) -> DateStyle:
    times = times[~np.isnat(times)]
    is_far = _are_far(times)
    real = times if len(np.unique(times[is_far])) > 10 or is_far.all() else times[~is_far]
    if not len(real):
        return style
    first, last = real.min(), real.max()
    margin = max((last - first) // 2, _YEAR)
    middle = int((first + (last - first) // 2).astype("datetime64[Y]").astype(int)) + 1970
    bounds = str(first - margin), str(last + margin)
    return replace(style, bounds=bounds, first_year=style.first_year or middle - 50)


def _closed(times: Array, style: DateStyle) -> Array:
    """An open end comes after every real date, but not so far that it dwarfs them."""
    is_far = _are_far(times)
    if not is_far.any():
        return times
    bounds = np.array(style.bounds or ["NaT", "NaT"], dtype=times.dtype)
    return np.where(is_far, times.clip(*bounds), times)
