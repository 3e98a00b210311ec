"""Numbers as people write them: `1,234.5`, `1.234,5`, `$12`, `(3)`, `45%`, `7 kg`, `TRUE`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.data.table import Table, distinct, mask, matches
from ensemble_cli.errors import InputError
from ensemble_cli.task import Array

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
_WITH_COMMA = rf"[-+]?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d+)?|,\d+){_EXPONENT}"
_NO_PROSE = r"([^a-df-z]|true|false|inf(inity)?)*"
_WITH_UNIT = r"^(?P<number>[-+]?[\d.,]*\d)(?P<unit> [\pL°][\pL/²³.]*|[\pL°][\pL/²³]+)$"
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


@dataclass(frozen=True)
class Numbers:
    values: Array  # NaN where missing, or not a number
    words: Array  # where the cell is neither a number nor missing

    @property
    def prevail(self) -> bool:
        """Whether this is a column of numbers, give or take a few words."""
        return bool((~np.isnan(self.values)).sum() > 9 * self.words.sum())


@dataclass
class NumberReader:
    """Reads one table's columns, so that its clear cases settle the ambiguous ones."""

    table: Table
    decimal: str | None = None

    def read(self, column: str) -> Numbers:
        cells = self.table.cells[column]
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
        if any(is_kind(cells.type) for is_kind in kinds):
            values = _cast(cells)
        else:
            values = self._read_plain(
                cells if cells.type == pa.large_string() else self.table.text(column)
            )
        if values is None:
            return self._read_decorated(column)
        return Numbers(values, np.zeros(len(values), dtype=bool))

    def _read_plain(self, text: pa.Array) -> Array | None:
        """The quick way, for a column with nothing but plain numbers and gaps."""
        if self._usual_mark == ",":
            return None
        # A cast that fails still goes through every cell, and slowly, so the first are tried first.
        for prepared in (lambda cells: cells, _without_gaps):
            if _cast(prepared(text[:100])) is None:
                continue
            if (values := _cast(prepared(text))) is not None:
                return values
        return None

    def required(self, column: str, role: str) -> Array:
        """A column in which every cell must be a finite number."""
        values = self.read(column).values
        if not (finite := np.isfinite(values)).all():
            place = self.table.about(column, ~finite)
            raise InputError(f"{place}, but {role} must be a number. Correct or remove the row.")
        return values

    def predictions(self, columns: list[str]) -> Array:
        values = [self.required(column, "a prediction") for column in columns]
        return values[0][:, None] if len(values) == 1 else np.column_stack(values)

    def _read_decorated(self, column: str) -> Numbers:
        levels, index = distinct(self.table.text(column))
        point, comma = _both_readings(_without_unit(levels))
        ambiguous = np.abs(point - comma) > 0
        values = np.where(np.isnan(point), comma, point)
        words = (np.isnan(values) & ~is_missing(levels))[index]
        if ambiguous.any() and words.mean() < 0.5:
            mark = self.decimal or _mark_shown(point, comma) or self._usual_mark
            if mark == ",":
                values = np.where(ambiguous, comma, values)
            elif mark is None and (commas := matches(levels, ".*,.*"))[~np.isnan(values)].all():
                place = self.table.about(column, (ambiguous & commas)[index])
                hint = 'Set data.decimal to "," if it is the decimal mark, or else to ".".'
                raise InputError(f"{place}, where the comma could mean thousands. {hint}")
        return Numbers(values[index], words)

    @cached_property
    def _usual_mark(self) -> str | None:
        if self.decimal:
            return self.decimal
        head = self.table.cells.slice(0, max(5000 // len(self.table.columns), 5))
        texts = [c.combine_chunks() for c in head.columns if pa.types.is_large_string(c.type)]
        cells = pa.concat_arrays(texts) if texts else pa.array([], pa.large_string())
        return _mark_shown(*_both_readings(cells.filter(matches(cells.fill_null(""), r"[\d.,]+"))))


def _cast(cells: pa.Array) -> Array | None:
    try:
        return mask(cells.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None


def _without_gaps(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, _MISSING_CELLS), None, text)


def _without_unit(levels: pa.Array) -> pa.Array:
    """Only where there is one unit throughout: `2 kg` and `900 g` cannot be compared."""
    if not matches(levels[:20], _WITH_UNIT).any():
        return levels
    parts = pc.extract_regex(levels, _WITH_UNIT)
    units = pc.utf8_ltrim_whitespace(pc.struct_field(parts, "unit").drop_null())
    if len(units.unique()) > 1 or len(units) < len(levels) / 2:
        return levels
    return pc.coalesce(pc.struct_field(parts, "number"), levels)


def _mark_shown(point: Array, comma: Array) -> str | None:
    """The decimal mark that most of the unambiguous cells use."""
    lead = int(np.isnan(comma).sum()) - int(np.isnan(point).sum())
    return None if lead == 0 else "." if lead > 0 else ","


def _both_readings(text: pa.Array) -> tuple[Array, Array]:
    """Each cell's value if the decimal mark is a point, and if it is a comma; else NaN."""
    readings, possible = np.full((2, len(text)), np.nan), matches(text, _NO_PROSE)
    readings[:, possible] = _read_both_ways(text.filter(possible))
    return readings[0], readings[1]


def _read_both_ways(text: pa.Array) -> tuple[Array, Array]:
    scale = np.where(mask(pc.ends_with(text, "%")), 100, 1)
    if not matches(text, r"[-+\d.,e]*").all():
        if (full_width := matches(text, ".*[\uff10-\uff19].*")).any():
            text = pc.if_else(full_width, pc.utf8_normalize(text, "NFKC"), text)
        for pattern, replacement in _DECORATION.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
    point = pc.replace_substring(text, ",", "")
    comma = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    return (
        _cast_where(matches(text, _WITH_POINT), point) / scale,
        _cast_where(matches(text, _WITH_COMMA), comma) / scale,
    )


def _cast_where(valid: Array, text: pa.Array) -> Array:
    return pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
