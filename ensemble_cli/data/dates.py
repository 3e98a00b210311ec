"""Dates in their usual spellings. An order that the file cannot settle is asked for."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.data.levels import as_number
from ensemble_cli.data.numbers import is_missing
from ensemble_cli.data.table import Table, distinct, matches
from ensemble_cli.errors import InputError
from ensemble_cli.task import Array

_TIME = r"(,?[ T]\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(st|nd|rd|th)?", r"\d\d(\d\d)?"
_YEAR_FIRST = r"[12]\d{3}([-/.]\d\d?[-/.]\d\d?|-[01]\d)"
_YEAR_LAST = rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
_NAMED = rf"([a-z]{{3,9}},? )?({_DAY}[-. ]+{_MONTH}|{_MONTH}[- ]{_DAY})[-, ]+{_YEAR}"
_ANY_DATE = rf"({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}|{_MONTH}[- ]\d{{4}}){_TIME}"
_TWO_NUMBERS = r"^(\d\d?)([-/.])(\d\d?)[-/.]"


def holds_dates(table: Table, column: str) -> bool:
    kind = table.cells[column].type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return True
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return False
    if all(as_number(cell) is not None for cell in map(str, table.cells[column][:9].to_pylist())):
        return False  # the usual case, and on a wide table the search below adds up
    text = table.text(column)
    sample = text.take(np.arange(0, len(text), len(text) // 1000 + 1))
    filled = ~is_missing(sample)
    return bool(filled.any() and matches(sample, _ANY_DATE)[filled].mean() >= 0.9)


def read_dates(table: Table, column: str, day_first: bool | None) -> tuple[Array, bool | None]:
    """Naive UTC times (NaT where missing), and the order of day and month that was used."""
    if pa.types.is_temporal(table.cells[column].type):
        return _naive(table.cells[column].to_pandas(date_as_object=False)), day_first
    levels, index = distinct(table.text(column))
    text = pd.Series(pc.if_else(matches(levels, _ANY_DATE), levels, None).to_pandas())
    year_last = matches(levels, f"({_YEAR_LAST}){_TIME}")
    if year_last.any():
        day_first = _order(text[year_last], day_first)
        if day_first is None:
            place = table.about(column, year_last[index])
            hint = "Set data.day_first to true or false."
            raise InputError(f"{place}, and no date there shows which part is the day. {hint}")
        text = text.mask(year_last, _year_first(text[year_last], day_first))
    times = _naive(text, format="ISO8601")
    if (unread := np.isnat(times) & text.notna().to_numpy()).any():
        times[unread] = _naive(text[unread], format="mixed", yearfirst=False)
    return times[index], day_first


def _naive(values: pd.Series, **how: object) -> Array:
    times = pd.to_datetime(values, utc=True, errors="coerce", **how).dt.tz_localize(None)
    return np.array(times, dtype="datetime64[us]")


def _order(text: pd.Series, assumed: bool | None) -> bool | None:
    parts = text.str.extract(_TWO_NUMBERS)
    lead = (parts[0].astype(int) > 12).sum() - (parts[2].astype(int) > 12).sum()
    if lead:
        return bool(lead > 0)
    return True if assumed is None and (parts[1] == ".").all() else assumed


def _year_first(text: pd.Series, day_first: bool) -> pd.Series:
    first, _, second, year, time = text.str.extract(_TWO_NUMBERS + r"(\d+),?(.*)").T.to_numpy()
    day, month = (first, second) if day_first else (second, first)
    century = [("" if len(y) == 4 else "19" if int(y) >= 69 else "20") for y in year]
    return pd.Series(
        np.array(century, dtype=object) + year + "-" + month + "-" + day + time, text.index
    )
