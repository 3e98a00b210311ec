"""Columns of numbers. The training file settles what a point, a comma and a unit mean in each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.tables import number_spellings as spellings
from ensemble_cli.tables import spans
from ensemble_cli.tables.table import Table, distinct, mask, matches

_LARGEST_SHARE = 5
_POINT, _COMMA = 1, -1
_MARKS = {".": _POINT, ",": _COMMA, None: 0}


@stored("number_style")
@dataclass(frozen=True)
class NumberStyle:
    """How a training column writes its numbers, and how large they are."""

    decimal: str | None = "."
    marks: str = "."  # those of `.` and `,` whose part in this column is known
    semicolons: bool = False  # they go with decimal commas
    unit: str | None = None
    sign: str = ""  # its currency, or %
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
    strict: bool = False  # sizes alone settle nothing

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
        if style and not self.decimal:
            is_point = style.decimal == "." and self._is_known(".", style)
        else:
            is_point = self._table_mark == "."
        has_doubts = not is_point and pc.any(pc.match_substring(text, ".")).as_py()
        if has_doubts or (values := spellings.plain_numbers(text)) is None:
            return None
        shows_point = is_point and (not self._semicolons or (values > np.floor(values)).any())
        marks = "." if shows_point else ""
        style = style or NumberStyle(self._table_mark, marks, self._semicolons)
        return _without_words(values, style)

    def _read_decorated(self, column: str, style: NumberStyle | None) -> Numbers:
        levels, index = distinct(self.table.text(column))
        levels = pc.utf8_trim_whitespace(levels)
        levels = (
            spellings.as_flags(levels) if style and style.whole and style.largest <= 1 else levels
        )
        unit = style.unit if style else spellings.only_unit(levels)
        bare, other_unit = spellings.without_unit(levels, unit)
        point, comma = spellings.both_readings(bare)
        values = np.where(np.isnan(point), comma, point)
        words = (np.isnan(values) & ~spellings.is_missing(levels))[index]
        if style:
            self._refuse_other_signs(column, pc.if_else(np.isnan(values), None, bare), index, style)
        own = style or self._learn(bare, point, comma, unit)
        if (ambiguous := np.abs(point - comma) > 0).any() and (style or words.mean() < 0.5):
            marks = self._follow(bare, point, comma, style) if style else _MARKS[own.decimal]
            self._refuse_ambiguous(column, (ambiguous & (marks == 0))[index], style is None)
            values = np.where(ambiguous & (marks == _COMMA), comma, values)
        values = values[index]
        if style and unit:
            other_unit = other_unit[index] | (words & bool(spans.seconds_in(unit)))
            values = np.where(other_unit, self._converted(column, other_unit, style), values)
        return Numbers(values, words & np.isnan(values), own)

    def _learn(self, text: pa.Array, point: Array, comma: Array, unit: str | None) -> NumberStyle:
        numbers = text.filter(~(np.isnan(point) & np.isnan(comma)))
        held = {mark: mask(pc.match_substring(numbers, mark)) for mark in ".,"}
        decimal = self.decimal or spellings.mark_shown(point, comma) or self._mark_in_table
        sign = (
            only[0]
            if len(only := spellings.signs(numbers).drop_null().unique().to_pylist()) == 1
            else ""
        )
        if decimal is None and not self._semicolons and (sign in ("$", "£") or not held[","].all()):
            decimal = "."
        is_usual = decimal == "." and not self._semicolons
        marks = "." * bool(is_usual or held["."].any()) + "," * bool(held[","].any())
        return NumberStyle(decimal, marks, self._semicolons, unit, sign)

    def _follow(self, text: pa.Array, point: Array, comma: Array, style: NumberStyle) -> Array:
        """The decimal mark of each ambiguous cell, or 0 where what is known conflicts or is silent.

        A file saved as the training file was is read as that was. In one saved another way, the
        training column's sizes decide, and only failing that what the file shows.
        """
        if self.decimal:
            return np.full(len(text), _MARKS[self.decimal])
        has_comma = mask(pc.match_substring(text, ","))
        known = np.where(has_comma, self._is_known(",", style), self._is_known(".", style))
        by_size, own = (
            1 * style.fits(point) - style.fits(comma),
            _MARKS[spellings.mark_shown(point, comma)],
        )
        by_others = np.sign(by_size[np.abs(point - comma) > 0].sum())
        learnt, shown = _MARKS[style.decimal], own or _MARKS[self._mark_in_table] or by_others
        as_learnt = np.where((own == -learnt) & (by_size != learnt), 0, learnt)
        guessed = 0 if self.strict and not own else np.sign(by_size + shown)
        return np.where(known, as_learnt, guessed)

    def _is_known(self, mark: str, style: NumberStyle) -> bool:
        return bool(style.decimal) and mark in style.marks and style.semicolons == self._semicolons

    def _refuse_ambiguous(self, column: str, cells: Array, is_training: bool) -> None:
        if cells.any():
            problem = "where the mark could stand for decimals or for thousands"
            hint = 'Write it without thousands marks, or set data.decimal to "," or "."'
            if not is_training:
                hint = "Write it as the training file does, or give `predict` --set data.decimal"
            raise InputError(f"{self.table.about(column, cells)}, {problem}. {hint}.")

    def _refuse_other_signs(
        self, column: str, levels: pa.Array, index: Array, style: NumberStyle
    ) -> None:
        """Another currency, or per cents where the training file's sizes are not shares."""
        own = spellings.signs(levels).fill_null(style.sign)
        wrong = mask(pc.not_equal(own, style.sign))
        if not style.sign:
            wrong = mask(pc.equal(own, "%")) & (style.largest > _LARGEST_SHARE)
        if wrong.any():
            problem = f"but the training file has {style.sign or 'plain numbers'} there"
            raise InputError(f"{self.table.about(column, wrong[index])}, {problem}. Convert it.")

    def _converted(self, column: str, cells: Array, style: NumberStyle) -> Array:
        """Only durations can be brought to the training column's unit."""
        if size := spans.seconds_in(style.unit):
            clock = spans.SpanStyle(None, style.largest * size)
            return spans.read_spans(self.table, column, clock)[0] / size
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
        ends = pa.concat_tables([cells[:rows], cells[len(cells) // 2 :][:rows], cells[-rows:]])
        texts = [chunk for c in ends if c.type == pa.large_string() for chunk in c.chunks]
        sample = pa.chunked_array(texts, pa.large_string()).combine_chunks().drop_null()
        return spellings.mark_shown(
            *spellings.both_readings(sample.filter(matches(sample, r"-?[\d.,]+")))
        )


def _without_words(values: Array, style: NumberStyle) -> Numbers:
    return Numbers(values, np.zeros(len(values), dtype=bool), style)
