"""The ways in which people write a day and a time, taken apart into numbers."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.task import Array
from ensemble_cli.tables.table import amounts, distinct, extracted, mask, matches

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"'?(?P<year>\d\d(?:\d\d)?)"
_WEEKDAY = r"(?:[a-z]{3,9}\.?,? )?"
_DAYS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<year>(?:19|20|2[1-9](?=\d\d1231)|99)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>[12]\d{3})[-/](?P<month>[01]\d)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>0[1-9]|1[0-2])",
        r"(?P<year>[12]\d{3})[-_ ]?m(?P<month>\d\d?)",
        r"(?P<year>[12]\d{3})[-_/ ]?q(?P<quarter>[1-4])",
        r"q(?P<quarter>[1-4])[-_/ ]?(?P<year>[12]\d{3})",
        r"(?P<year>[12]\d{3})[-_ ]?w(?P<week>[0-4]?\d|5[0-3])",
        r"(?P<month>\d\d?)/(?P<year>(?:19|20)\d\d)",
        rf"(?P<day>\d\d?)(?P<mark>[-/])(?P<month>\d\d?)[-/]{_YEAR}",
        r"(?P<day>\d\d?)(?P<mark>\.)(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<day>\d\d)(?P<mark>\.)(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"{_WEEKDAY}{_DAY}[-./ ]*(?:of )?{_MONTH}[-,/ ]*{_YEAR}",
        rf"{_WEEKDAY}{_MONTH}[-/ ]+{_DAY}[-,/ ]+{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}(?:[-/ ]{_DAY})?",
        rf"{_MONTH}[-, ]+{_YEAR}",
    )
]
_RESPELT = {
    r"^(\d{8}|\d{4}-\d\d-\d\d)[t_ -]?(\d\d)(\d\d)(\d\d)($|\D)": r"\1 \2:\3:\4\5",
    r"^(\d{8}|\d{4}-\d\d-\d\d)[t_ -]?(\d\d)(\d\d)($|[-+z])": r"\1 \2:\3\4",
    r"^(\d{8}|\d{4}-\d\d-\d\d)[t_ ]?(\d\d)$": r"\1 \2:00",
    r"^(.*) (\d\d:\d\d:\d\d( \S+)?) (\d{4})$": r"\1 \4 \2",  # as C's ctime writes it
}
_STAMP = (
    r"(?P<day>.*?)(?:(?:,? +|, ?| at |[t_:])(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_LONGEST = 60


@dataclass(frozen=True)
class Days:
    """Distinct days as they are written. All are 0 where the text is no day."""

    year: Array
    month: Array
    day: Array
    short: Array  # the year has two digits
    unordered: Array  # as in 01/02/2024, where `day` is just the first number
    dotted: Array


def take_apart(text: pa.Array) -> tuple[Days, Array, Array]:
    """The distinct days, each cell's index into them, and its microseconds after 0:00 UTC."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    text = pc.if_else(pc.greater(pc.binary_length(text), _LONGEST), "", text)
    for pattern, replacement in _RESPELT.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    parts = {name: part.fill_null("") for name, part in extracted(text, _STAMP).items()}
    days, index = distinct(pc.if_else(amounts(parts["hour"]) > 24, "", parts["day"]))
    numbers = np.array([_numbers(day) for day in days.to_pylist()], dtype=np.int64).reshape(-1, 6).T
    return Days(*numbers[:3], *(numbers[3:] > 0)), index, _microseconds(parts)


def _numbers(day: str) -> tuple[int, ...]:
    if (found := next(filter(None, (shape.fullmatch(day) for shape in _DAYS)), None)) is None:
        return (0,) * 6
    parts = found.groupdict()
    if "quarter" in parts:
        parts["month"] = str(3 * int(parts["quarter"]) - 2)
    if "week" in parts:  # its Monday, as ISO 8601 counts
        first = date.fromisocalendar(int(parts["year"]), 1, 1)
        monday = first + timedelta(weeks=int(parts["week"]) - 1)
        return monday.year, monday.month, monday.day, False, False, False
    month = int(parts["month"]) if "month" in parts else _MONTHS.index(parts["name"]) + 1
    year, mark = parts["year"], parts.get("mark")
    return int(year), month, int(parts.get("day") or 1), len(year) == 2, bool(mark), mark == "."


def _microseconds(parts: dict[str, pa.Array]) -> Array:
    names = ("hour", "minute", "second", "zone", "zone_minutes")
    hour, minute, second, zone, zone_minutes = (amounts(parts[n]).astype(np.int64) for n in names)
    has_half = mask(pc.not_equal(parts["half"], ""))
    hour = np.where(has_half, hour % 12 + 12 * matches(parts["half"], "pm"), hour)
    ahead = np.where(matches(parts["sign"], "-"), -1, 1) * (zone * 60 + zone_minutes)
    fraction = amounts(pc.utf8_rpad(parts["fraction"], 6, "0")).astype(np.int64)
    return ((hour * 60 + minute - ahead) * 60 + second) * 1_000_000 + fraction
