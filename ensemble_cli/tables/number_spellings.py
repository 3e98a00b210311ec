"""Numbers as people write them: `1,234.5`, `1.234,5`, `$12`, `(3)`, `45%`, `7 kg`, `TRUE`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.task import Array
from ensemble_cli.tables.table import distinct, extracted, mask, matches

_MISSING_WORDS = (
    "na n/a n.a. nan none null nil nat missing <na> #n/a #na #value! #div/0! #null! \\n"
)
MISSING = frozenset(["", "?", "-", "--", ".", "\u2013", "\u2014", *_MISSING_WORDS.split()])
_MISSING_CELLS = pa.array(
    [*{case(word) for word in MISSING for case in (str, str.upper, str.title)}, "NaN", "NaT"],
    pa.large_string(),
)

_EXPONENT = r"(e[-+]?\d+)?"
_WITH_POINT = rf"[-+]?(((\d+|[1-9]\d{{0,2}}(,\d\d\d?)*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}|inf)"
_WITH_COMMA = rf"[-+]?((\d+(,\d+)?|,\d+){_EXPONENT}|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d+)?)"
_NO_PROSE = r"([^a-df-z]|true|false|inf(inity)?)*"
_WITH_UNIT = r"(?P<number>[-+]?[\d.,]*\d)(?P<unit> [\pL°][\pL/²³.]*|[\pL°][\pL/²³]+)"
_DECORATION = {
    "^'|[$€£¥₹] ?| ?[€£%]$": "",
    "\u2212": "-",
    r"^\((.*)\)$": r"-\1",
    "^(.*\\d)-$": r"-\1",
    "[ '\u00a0\u202f\u2019](\\d{3})": r"\1",
    "(?i)^true$": "1",
    "(?i)^false$": "0",
    "(?i)infinity$": "inf",
}


def is_missing(text: pa.Array) -> Array:
    return mask(pc.is_in(text, _MISSING_CELLS))


def signs(text: pa.Array) -> pa.Array:
    """Each cell's currency or per cent sign; null if it has none."""
    return extracted(text, ".*(?P<sign>[$€£¥₹%]).*")["sign"]


def as_flags(text: pa.Array) -> pa.Array:
    """For a column of 0 and 1, which other programs write in words."""
    return pc.if_else(matches(text, "t|y|yes"), "1", pc.if_else(matches(text, "f|n|no"), "0", text))


def plain_numbers(text: pa.Array) -> Array | None:
    """The quick way, for a column with nothing but plain numbers and gaps."""
    # A cast that fails still goes through every cell, and slowly, so the first are tried first.
    for prepared in (lambda cells: cells, _without_gaps):
        if _cast(prepared(text[:100])) is None:
            continue
        if (values := _cast(prepared(text))) is not None:
            return values
    return None


def _cast(cells: pa.Array) -> Array | None:
    try:
        return mask(cells.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None


def _without_gaps(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, _MISSING_CELLS), None, text)


def _split_units(levels: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's number and its unit, in the singular; null where it has no unit."""
    parts = extracted(levels, _WITH_UNIT)
    units = pc.utf8_ltrim_whitespace(parts["unit"])
    is_name = matches(units.fill_null(""), r"\pL{3,}\.?|kg|km|cm|lb|ft")  # but mW is not MW
    units = pc.if_else(is_name, pc.utf8_lower(units), units)
    units = pc.replace_substring_regex(units, r"(\pL\pL?)\.$|(\pL\pL)s\.?$", r"\1\2")
    return parts["number"], units


def only_unit(levels: pa.Array) -> str | None:
    """Only where nearly all have the same: `2 kg` and `900 g` cannot be compared."""
    if not matches(levels[:20], _WITH_UNIT).any():
        return None
    units, index = distinct(_split_units(levels)[1].drop_null())
    counts = np.bincount(index)
    is_only = counts.max() >= max(0.95 * len(index), len(levels) / 2)
    return units[counts.argmax()].as_py() if is_only else None


def without_unit(levels: pa.Array, unit: str | None) -> tuple[pa.Array, Array]:
    """Also tells which cells have another unit."""
    if unit is None:
        return levels, np.zeros(len(levels), dtype=bool)
    numbers, units = _split_units(levels)
    is_own = pc.equal(units, unit)
    bare = pc.if_else(is_own.fill_null(False), numbers, levels)
    return bare, ~mask(is_own.fill_null(True))


def mark_shown(point: Array, comma: Array) -> str | None:
    """The decimal mark that most of the unambiguous cells use."""
    lead = int(np.isnan(comma).sum()) - int(np.isnan(point).sum())
    return None if lead == 0 else "." if lead > 0 else ","


def both_readings(text: pa.Array) -> tuple[Array, Array]:
    """Each cell's value if the decimal mark is a point, and if it is a comma; else NaN."""
    readings, possible = np.full((2, len(text)), np.nan), matches(text, _NO_PROSE)
    readings[:, possible] = _read_both_ways(text.filter(possible))
    return readings[0], readings[1]


def _read_both_ways(text: pa.Array) -> tuple[Array, Array]:
    scale = np.where(mask(pc.ends_with(text, "%")), 100, 1)
    if not matches(text, r"[-+]?[\d.,]*(e[-+]?\d+)?").all():
        if (full_width := matches(text, ".*[\uff10-\uff19].*")).any():
            text = pc.if_else(full_width, pc.utf8_normalize(text, "NFKC"), text)
        for pattern, replacement in _DECORATION.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
    point = pc.replace_substring(text, ",", "")
    comma = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    by_point = _cast_where(matches(text, _WITH_POINT), point) / scale
    return by_point, _cast_where(matches(text, _WITH_COMMA), comma) / scale


def _cast_where(valid: Array, text: pa.Array) -> Array:
    return pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
