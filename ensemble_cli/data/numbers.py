"""Numbers as people write them: `1,234.5`, `1.234,5`, `$12`, `(3)`, `45%`, `7 kg`, `TRUE`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.data import spans
from ensemble_cli.data.table import Table, distinct, extracted, mask, matches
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
_WITH_COMMA = rf"[-+]?((\d+(,\d+)?|,\d+){_EXPONENT}|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d+)?)"
_NO_PROSE = r"([^a-df-z]|true|false|inf(inity)?)*"
_WITH_UNIT = r"(?P<number>[-+]?[\d.,]*\d)(?P<unit> [\pL°][\pL/²³.]*|[\pL°][\pL/²³]+)"
_POINT, _COMMA = 1, -1
_MARKS = {".": _POINT, ",": _COMMA, None: 0}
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
class NumberStyle:
    """How a training column writes its numbers, and how large they are."""

    decimal: str | None = "."
    marks: str = "."  # those of `.` and `,` whose part in this column is known
    semicolons: bool = False  # they go with decimal commas
    unit: str | None = None
    smallest: float = 0.0
    largest: float = 0.0
    whole: bool = False

    def fits(self, values: Array) -> Array:
        sizes = np.abs(values)
        near = (sizes >= self.smallest / 10) & (sizes <= self.largest * 10)
        return near & (values == np.floor(values)) if self.whole else near


@dataclass(frozen=True)
class Numbers:
    values: Array  # NaN where missing, or not a number
    words: Array  # where the cell is neither a number nor missing
    style: NumberStyle = NumberStyle()

    @property
    def prevail(self) -> bool:
        """Whether this is a column of numbers, give or take a few words."""
        return bool((~np.isnan(self.values)).sum() > 9 * self.words.sum())

    def learnt_style(self) -> NumberStyle:
        sizes = np.abs(self.values[np.isfinite(self.values)])
        if not len(sizes):
            return self.style
        smallest, largest, whole = sizes.min(), sizes.max(), (sizes == np.floor(sizes)).all()
        return replace(
            self.style, smallest=float(smallest), largest=float(largest), whole=bool(whole)
        )


@dataclass
class NumberReader:
    """Reads one table's columns. `decimal` is the config's, and settles every doubt."""

    table: Table
    decimal: str | None = None

    def read(self, column: str, style: NumberStyle | None = None) -> Numbers:
        """With no `style`, the table's clear cases settle the ambiguous ones."""
        cells = self.table.cells[column]
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
        if any(is_kind(cells.type) for is_kind in kinds):
            return _without_words(mask(cells.cast(pa.float64(), safe=False)), NumberStyle())
        if style and spans.is_typed(cells.type):
            return _without_words(self._converted(column, ~mask(cells.is_null()), style), style)
        text = cells if cells.type == pa.large_string() else self.table.text(column)
        return self._read_plain(text, style) or self._read_decorated(column, style)

    def required(self, column: str, role: str, style: NumberStyle | None = None) -> Array:
        """A column in which every cell must be a finite number."""
        values = self.read(column, style).values
        if not (finite := np.isfinite(values)).all():
            place = self.table.about(column, ~finite)
            raise InputError(f"{place}, but {role} must be a number. Correct or remove the row.")
        return values

    def predictions(self, columns: list[str]) -> Array:
        values = [self.required(column, "a prediction") for column in columns]
        return values[0][:, None] if len(values) == 1 else np.column_stack(values)

    @property
    def _semicolons(self) -> bool:
        return self.table.separator == ";"

    def _read_plain(self, text: pa.Array, style: NumberStyle | None) -> Numbers | None:
        """The quick way, for a column with nothing but plain numbers and gaps."""
        if style and not self.decimal:
            is_point = style.decimal == "." and self._is_known(".", style)
        else:
            is_point = self._table_mark == "."
        if not is_point and pc.any(pc.match_substring(text, ".")).as_py():
            return None
        # A cast that fails still goes through every cell, and slowly, so the first are tried first.
        for prepared in (lambda cells: cells, _without_gaps):
            if _cast(prepared(text[:100])) is None:
                continue
            if (values := _cast(prepared(text))) is not None:
                has_points = is_point and (
                    not self._semicolons or (values > np.floor(values)).any()
                )
                own = style or NumberStyle(
                    self._table_mark, "." if has_points else "", self._semicolons
                )
                return _without_words(values, own)
        return None

    def _read_decorated(self, column: str, style: NumberStyle | None) -> Numbers:
        levels, index = distinct(self.table.text(column))
        levels = pc.utf8_trim_whitespace(levels)
        unit = style.unit if style else _only_unit(levels)
        bare, other_unit = _without_unit(levels, unit)
        point, comma = _both_readings(bare)
        values = np.where(np.isnan(point), comma, point)
        words = (np.isnan(values) & ~is_missing(levels))[index]
        own = style or self._learn(bare, point, comma, unit)
        if (ambiguous := np.abs(point - comma) > 0).any() and (style or words.mean() < 0.5):
            marks = self._follow(bare, point, comma, style) if style else _MARKS[own.decimal]
            self._refuse_ambiguous(column, (ambiguous & (marks == 0))[index])
            values = np.where(ambiguous & (marks == _COMMA), comma, values)
        values = values[index]
        if style and unit:
            other_unit = other_unit[index] | (words & bool(spans.seconds_in(unit)))
            values = np.where(other_unit, self._converted(column, other_unit, style), values)
        return Numbers(values, words & np.isnan(values), own)

    def _learn(self, text: pa.Array, point: Array, comma: Array, unit: str | None) -> NumberStyle:
        numbers = text.filter(~(np.isnan(point) & np.isnan(comma)))
        held = {mark: mask(pc.match_substring(numbers, mark)) for mark in ".,"}
        decimal = self.decimal or _mark_shown(point, comma) or self._mark_in_table
        if decimal is None and not self._semicolons and not held[","].all():
            decimal = "."
        marks = "".join(mark for mark in ".," if held[mark].any())
        is_usual = decimal == "." and not self._semicolons
        return NumberStyle(
            decimal, marks + "." * (is_usual and "." not in marks), self._semicolons, unit
        )

    def _follow(self, text: pa.Array, point: Array, comma: Array, style: NumberStyle) -> Array:
        """The decimal mark of each ambiguous cell, or 0. Other cells can object, never overrule.

        A file saved as the training file was is read as that was. In one saved another way, the
        training column's sizes decide, and only failing that what the file shows.
        """
        if self.decimal:
            return np.full(len(text), _MARKS[self.decimal])
        has_comma = mask(pc.match_substring(text, ","))
        known = np.where(has_comma, self._is_known(",", style), self._is_known(".", style))
        by_size, own = 1 * style.fits(point) - style.fits(comma), _MARKS[_mark_shown(point, comma)]
        learnt, shown = _MARKS[style.decimal], own or _MARKS[self._mark_in_table]
        as_learnt = np.where((own == -learnt) & (by_size != learnt), 0, learnt)
        return np.where(known, as_learnt, np.sign(by_size + shown))

    def _is_known(self, mark: str, style: NumberStyle) -> bool:
        return bool(style.decimal) and mark in style.marks and style.semicolons == self._semicolons

    def _refuse_ambiguous(self, column: str, cells: Array) -> None:
        if cells.any():
            problem = "where the mark could stand for decimals or for thousands"
            hint = 'Set data.decimal to this file\'s decimal mark, "," or ".".'
            raise InputError(f"{self.table.about(column, cells)}, {problem}. {hint}")

    def _converted(self, column: str, cells: Array, style: NumberStyle) -> Array:
        """Only durations can be brought to the training column's unit."""
        if size := spans.seconds_in(style.unit):
            return (
                spans.read_spans(self.table, column, spans.SpanStyle(None, style.largest * size))[0]
                / size
            )
        if cells.any():
            problem = f"but the training file has {style.unit or 'plain numbers'} there"
            raise InputError(f"{self.table.about(column, cells)}, {problem}. Convert it.")
        return np.full(len(cells), np.nan)

    @property
    def _table_mark(self) -> str | None:
        return self.decimal or self._mark_in_table or (None if self._semicolons else ".")

    @cached_property
    def _mark_in_table(self) -> str | None:
        """As a sample of the cells of all columns shows it."""
        cells, rows = self.table.cells, max(5000 // len(self.table.columns), 5)
        pieces = [cells[:rows], cells[len(cells) // 2 :][:rows], cells[-rows:]]
        texts = [
            c.combine_chunks() for c in pa.concat_tables(pieces) if c.type == pa.large_string()
        ]
        sample = pa.concat_arrays(texts) if texts else pa.array([], pa.large_string())
        return _mark_shown(
            *_both_readings(sample.filter(matches(sample.fill_null(""), r"-?[\d.,]+")))
        )


def _without_words(values: Array, style: NumberStyle) -> Numbers:
    return Numbers(values, np.zeros(len(values), dtype=bool), style)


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
    # Case tells mW from MW, but nothing in a longer name.
    units = pc.if_else(
        matches(units.fill_null(""), r"\pL{3,}\.?|kg|km|cm|lb|ft"), pc.utf8_lower(units), units
    )
    return parts["number"], pc.replace_substring_regex(
        units, r"(\pL\pL?)\.$|(\pL\pL)s\.?$", r"\1\2"
    )


def _only_unit(levels: pa.Array) -> str | None:
    """Only where there is one throughout: `2 kg` and `900 g` cannot be compared."""
    if not matches(levels[:20], _WITH_UNIT).any():
        return None
    units = _split_units(levels)[1].drop_null()
    return units[0].as_py() if len(units.unique()) == 1 and len(units) >= len(levels) / 2 else None


def _without_unit(levels: pa.Array, unit: str | None) -> tuple[pa.Array, Array]:
    """Also tells which cells have another unit."""
    if unit is None:
        return levels, np.zeros(len(levels), dtype=bool)
    numbers, units = _split_units(levels)
    is_own = pc.equal(units, unit)
    bare = pc.if_else(is_own.fill_null(False), numbers, levels)
    return bare, ~mask(is_own.fill_null(True))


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
    if not matches(text, r"[-+]?[\d.,]*(e[-+]?\d+)?").all():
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
