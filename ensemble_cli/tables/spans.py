"""Times of day and durations, in seconds: `13:45`, `1:02:03`, `2 days 04:00:00`, `1h 30m`."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.tables.table import Table, amounts, distinct, extracted, mask, matches

_DAY = 86_400
# unit: (its spellings, its seconds)
_UNITS = {
    "years": ("y|yrs?|years?", 365.25 * _DAY),
    "months": ("mos?|mths?|mons?|months?", 365.25 * _DAY / 12),
    "weeks": ("w|wks?|weeks?", 7 * _DAY),
    "days": ("d|days?", _DAY),
    "hours": ("h|hrs?|hours?", 3600),
    "minutes": ("m|mins?|minutes?", 60),
    "seconds": ("s|secs?|seconds?", 1),
    "milliseconds": ("ms|msecs?|milliseconds?", 1e-3),
    "microseconds": ("us|µs|microseconds?", 1e-6),
}
_AMOUNT = r"\d+(?:\.\d+|,\d\d?)?"
_IN_WORDS = "(?P<sign>-?)" + "".join(
    rf"(?:(?P<{unit}>{_AMOUNT}) ?(?:{spelt})\.?[ ,]*(?:and )?)?"
    for unit, (spelt, _) in _UNITS.items()
)
_ISO_8601 = "(?P<sign>-?)p{}(?:t{})?".format(
    *(
        "".join(rf"(?:(?P<{unit}>{_AMOUNT}){unit[0]})?" for unit in units)
        for units in (list(_UNITS)[:4], list(_UNITS)[4:7])
    )
)
_CLOCK = (
    r"(?:(?P<days>-?\d+)(?: days?,? |d ?|[.-]))?(?P<sign>[-+]?)(?P<first>\d+)"
    r"(?::(?P<second>[0-5]\d)(?::(?P<third>[0-6]\d))?(?P<fraction>[.,]\d+)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?z?"
)
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


@stored("span_style")
@dataclass(frozen=True)
class SpanStyle:
    clock: int | None  # the seconds that the 12 of `12:34` counts: hours or minutes
    typical: float


def seconds_in(unit: str | None) -> float | None:
    """None for a unit that is not one of time. A lone `m` is more often metres."""
    known = (size for spelt, size in _UNITS.values() if re.fullmatch(spelt, unit or "", re.I))
    return None if unit == "m" else next(known, None)


def is_typed(kind: pa.DataType) -> bool:
    return bool(pa.types.is_duration(kind) or pa.types.is_time(kind))


def read_spans(table: Table, column: str, style: SpanStyle | None) -> tuple[Array, SpanStyle]:
    """Seconds, or NaN. With no `style`, the column shows its own."""
    cells = table.cells[column]
    if is_typed(cells.type):
        ticks = cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64())
        seconds = mask(ticks.cast(pa.float64(), safe=False)) / _TICKS[cells.type.unit]
        return seconds, style or SpanStyle(None, _typical(seconds))
    levels, index = distinct(table.text(column))
    seconds, as_hours = parse(levels)
    style = style or _learn(seconds, as_hours)
    clock = style.clock or np.where(_nearer(as_hours, as_hours / 60, style.typical), 3600, 60)
    return np.where(np.isnan(seconds), as_hours / (3600 / clock), seconds)[index], style


def parse(text: pa.Array) -> tuple[Array, Array]:
    """The seconds of the cells that are clear, and of those like `12:34` if that means hours."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    seconds, as_hours = _on_a_clock(text)
    for pattern in (_IN_WORDS, _ISO_8601):
        if not (rest := np.isnan(seconds) & np.isnan(as_hours) & matches(text, r".*\d.*")).any():
            break
        parts = extracted(text.filter(rest), pattern)
        total = sum(amounts(parts[unit]) * _UNITS[unit][1] for unit in _UNITS if unit in parts)
        seconds[rest] = _signs(parts) * np.round(total, 9)
    seconds[matches(text, "0")] = 0
    return seconds, as_hours


def _on_a_clock(text: pa.Array) -> tuple[Array, Array]:
    parts = extracted(text, _CLOCK)
    has = {name: mask(pc.not_equal(part, "").fill_null(False)) for name, part in parts.items()}
    names = ("days", "first", "second", "third", "fraction")
    days, first, second, third, fraction = (amounts(parts[name]) for name in names)
    is_afternoon = matches(parts["half"].fill_null(""), "p")
    hours = np.where(has["half"], first % 12 + 12 * is_afternoon, first)
    is_short = ~(has["third"] | has["half"] | has["days"])
    within_day = hours * 3600 + second * 60 + third + fraction
    within_day = np.where(is_short & has["fraction"], first * 60 + second + fraction, within_day)
    # pandas writes an hour ago as `-1 days +23:00:00`.
    seconds = days * _DAY + _signs(parts) * within_day
    seconds[~(has["second"] | has["half"])] = np.nan
    is_open = is_short & ~has["fraction"]
    return np.where(is_open, np.nan, seconds), np.where(is_open, seconds, np.nan)


def _signs(parts: dict[str, pa.Array]) -> Array:
    return np.where(matches(parts["sign"].fill_null(""), "-"), -1, 1)


def _learn(seconds: Array, as_hours: Array) -> SpanStyle:
    """Race times go from `59:30` to `1:00:10`, and times of day from `13:45` to `13:45:10`."""
    if np.isnan(as_hours).all():
        return SpanStyle(None, _typical(seconds))
    short = _typical(as_hours)
    if np.isnan(seconds).all():
        are_hours = np.nanmax(as_hours) <= _DAY
    else:
        are_hours = bool(_nearer(np.array(short), np.array(short / 60), _typical(seconds)))
    return SpanStyle(3600, short) if are_hours else SpanStyle(60, short / 60)


def _typical(seconds: Array) -> float:
    sizes = np.abs(seconds[np.abs(seconds) > 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def _nearer(larger: Array, smaller: Array, typical: float) -> Array:
    """Whether `larger` is off by the lesser factor."""
    return larger * smaller <= typical**2
