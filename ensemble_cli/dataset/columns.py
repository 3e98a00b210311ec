"""A table's feature columns. The training file decides how each is read; other files follow it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError, counted
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.schema import Column, Formula, Input, Item, Kind
from ensemble_cli.tables import spans
from ensemble_cli.tables.dates import holds_dates, read_dates
from ensemble_cli.tables.expressions import parsed
from ensemble_cli.tables.ids import looks_like_id
from ensemble_cli.tables.levels import exact_levels, learn_levels, respelt
from ensemble_cli.tables.number_spellings import is_missing
from ensemble_cli.tables.numbers import NumberReader, Numbers
from ensemble_cli.tables.table import Table, mask, matches
from ensemble_cli.tables.vectors import read_vectors, vector_size

FLOAT32_MAX = float(np.finfo(np.float32).max)
_FEW_WORDS = 5
_FEW_ROWS = 20

Read = list[tuple[Column, Any]]  # what one column of the file becomes, with the values


class ColumnReader:
    def __init__(
        self, table: Table, spec: DataSpec, listener: Listener, strict: bool = False
    ) -> None:
        """`strict` is for a program's rows, which may be too few to show how they are written: a
        cell that is unreadable, or written unlike the training file's, is then refused."""
        self.strict, self.spec = strict, spec
        self.table, self.day_first, self.listener = table, spec.day_first, listener
        self.numbers = NumberReader(table, spec.decimal, strict)

    def learn(
        self, names: list[str], categorical: set[str], ids_too: bool = False
    ) -> tuple[list[Column], pd.DataFrame]:
        """With `ids_too`, ids that are numbers are read as numbers."""

        def one(name: str) -> Read:
            if name in categorical:
                return [self._as(name, "category")]
            return self._learn(name, ids_too)

        found = [pair for read in in_threads(one, names) for pair in read]
        frame = self._frame({column.name: values for column, values in found if column.is_feature})
        return [column for column, _ in found], frame

    def follow(self, columns: list[Column], origin: str) -> pd.DataFrame:
        """The features of another file, matched by name and read as the training file's were."""
        return self._frame(self.values(columns, origin))

    def values(self, columns: list[Column], origin: str) -> dict[str, Any]:
        features = [column for column in columns if column.is_feature]
        items = {replace(column.item, place=0) for column in features if column.item}
        arrays = {
            item.source: read_vectors(
                self.table, self._find(item.source, origin), item.size, item.even
            )
            for item in items
        }

        def one(column: Column) -> Any:
            if item := column.item:
                return _finite(arrays[item.source][item.place])
            if column.formula:
                table = self.with_derived(column.name, column.formula)
                return ColumnReader(table, self.spec, self.listener)._follow(column, column.name)
            return self._follow(column, self._find(column.name, origin))

        names = [column.name for column in features]
        return dict(zip(names, in_threads(one, features), strict=True))

    def with_derived(self, name: str, formula: Formula) -> Table:
        """The table with that column, in place of any of its name."""
        inputs = {own.stand_in: self._operand(own, name) for own in formula.inputs}
        made = pa.chunked_array([pa.array(parsed(formula.expression).evaluate(inputs))])
        if pa.types.is_large_string(made.type):
            made = made.fill_null("")
        others = self.table.cells.select([own for own in self.table.columns if own != name])
        return replace(self.table, cells=others.append_column(name, made))

    def _operand(self, given: Input, name: str) -> pd.Series:
        values = self.values([given.column], f"data.derive.{name}")[given.column.name]
        if isinstance(values, pd.Categorical):
            return pd.Series(respelt(values, given.spellings))
        return pd.Series(values)

    def _find(self, name: str, origin: str) -> str:
        if (found := self.table.find(name)) is None:
            problem = f"{self.table.name} has no column {name!r}, which {origin} has."
            raise InputError(f"{problem} Add it, or list it under data.drop and train again.")
        return found

    def _frame(self, values: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(values, index=pd.RangeIndex(len(self.table)))

    def _learn(self, name: str, ids_too: bool) -> Read:
        size, even = vector_size(self.table, name)
        if size:
            return [
                (
                    Column(f"{name}[{at}]", "number", item=Item(name, at, size, even)),
                    _finite(values),
                )
                for at, values in enumerate(read_vectors(self.table, name, size, even))
            ]
        is_typed_category = pa.types.is_dictionary(self.table.cells[name].type)
        if not is_typed_category and (dates := self._dates(name)):
            return [dates]
        if not ids_too and looks_like_id(self.table, name):
            return [(Column(name, "id-like"), None)]
        amounts = None if is_typed_category else self._amounts(name)
        return [amounts or self._as(name, _kind_of_words(self.table.text(name)))]

    def learn_amounts(self, name: str) -> Column | None:
        """The column as dates, numbers or times, also if it is an id."""
        column, _ = self._dates(name) or self._amounts(name) or (None, None)
        return column if column and column.is_feature else None

    def _dates(self, name: str) -> tuple[Column, Any] | None:
        if not holds_dates(self.table, name):
            return None
        times, style = read_dates(self.table, name, self.day_first)
        return self._with_gaps(Column(name, "date", style), times, self._unread(name, times))

    def _amounts(self, name: str) -> tuple[Column, Any] | None:
        """The column as numbers or as times, if it is either."""
        if spans.is_typed(self.table.cells[name].type):
            return self._times(name)
        numbers = self.numbers.read(name)
        if np.isnan(numbers.values).all() and not numbers.words.any():
            return Column(name, "empty"), None
        if numbers.words.any() and _has_times(self.table.text(name).filter(numbers.words)):
            times = self._times(name)
            if times and np.isnan(times[1]).sum() < np.isnan(numbers.values).sum():
                return times
        if self._only_strays(name, numbers):
            column = Column(
                name, "number", numbers.learnt_style(), truths=self._truths(name, numbers.values)
            )
            return self._with_gaps(column, numbers.values, numbers.words)
        if numbers.prevail:
            place = self.table.about(name, numbers.words)
            self.listener.note(f"{place} and other codes among numbers: read as categories.")
        return None

    def _truths(self, name: str, values: Array) -> tuple[str, ...]:
        are_false, are_true = values == 0, values == 1
        if not (are_false.any() and are_true.any()) or (values > 1).any():
            return ()
        cells = self.table.cells[name]
        words = [str(cells[int(rows.argmax())].as_py()).strip() for rows in (are_false, are_true)]
        return tuple(words) if all(map(str.isalpha, words)) else ()

    def _times(self, name: str) -> tuple[Column, Any] | None:
        seconds, style = spans.read_spans(self.table, name, None)
        if not self._only_strays(name, Numbers(seconds, words := self._unread(name, seconds))):
            return None
        return self._with_gaps(Column(name, "time", style), seconds, words)

    def _as(self, name: str, kind: Kind) -> tuple[Column, Any]:
        column = Column(name, kind)
        if kind == "category":
            return column, learn_levels(self._trimmed(name))
        return column, self._follow(column, name) if column.is_feature else None

    def _with_gaps(self, column: Column, values: Array, words: Array) -> tuple[Column, Any]:
        if words.any():
            counts = self.table.text(column.name).filter(words).to_pandas().value_counts()
            column = replace(column, gaps=tuple(sorted(counts.index[:_FEW_WORDS])))
        return column, self._checked(column, column.name, values, words)

    def _follow(self, column: Column, name: str) -> Any:
        if column.kind == "category":
            return exact_levels(self._trimmed(name))
        if column.kind == "text":
            text = self._trimmed(name)
            return pc.if_else(is_missing(text), None, text).to_pandas().astype("str")
        if column.kind == "number":
            numbers = self.numbers.read(name, column.style)
            values, words = numbers.values, numbers.words
        else:
            if column.kind == "date":
                values = read_dates(self.table, name, self.day_first, column.style, self.strict)[0]
            else:
                values = spans.read_spans(self.table, name, column.style)[0]
            words = self._unread(name, values)
        self._refuse_many(column, name, words)
        return self._checked(column, name, values, words)

    def _trimmed(self, name: str) -> pa.Array:
        return pc.utf8_trim_whitespace(self.table.text(name))

    def _unread(self, name: str, values: Array) -> Array:
        gaps = np.isnan(values)
        return gaps & ~is_missing(self.table.text(name)) if gaps.any() else gaps

    def _only_strays(self, name: str, numbers: Numbers) -> bool:
        """Whether any words are slips or markers in a column of numbers, rather than levels."""
        if not numbers.words.any():
            return True
        real = numbers.values[~np.isnan(numbers.values)]
        if len(real) < 3 * numbers.words.sum() and len(np.unique(real)) < 20:
            return False
        rare = numbers.words.sum() <= max(1, 0.02 * len(real))
        return self._few_words(name, numbers.words) and (rare or len(np.unique(real)) >= 20)

    def _few_words(self, name: str, words: Array) -> bool:
        """A few rows alone get what they would get among many."""
        spellings = pc.count_distinct(self.table.text(name).filter(words)).as_py()
        is_minority = words.mean() < 0.9 or words.sum() < _FEW_ROWS
        return bool(words.mean() < 0.001 or (spellings <= _FEW_WORDS and is_minority))

    def _refuse_many(self, column: Column, name: str, words: Array) -> None:
        if not words.any():
            return
        known = pa.array(column.gaps, pa.large_string())
        new = words & ~mask(pc.is_in(self.table.text(name), known))
        are_few = self._few_words(name, new) or (column.kind == "date" and new.mean() <= 0.1)
        if not are_few or (self.strict and new.all()):
            problem = f"{self.table.about(name, new)}, but it was read as {column.kind}s."
            hint = "Write it one way in every row and file, or list it under data.categorical."
            raise InputError(f"{problem} {hint}")

    def _checked(self, column: Column, name: str, values: Array, words: Array) -> Array:
        self._note_missing(name, words, f"not a {column.kind}")
        if column.kind == "date":
            return values
        self._note_missing(name, _too_large(values), "infinite or too large")
        return _finite(values)

    def _note_missing(self, name: str, cells: Array, why: str) -> None:
        if cells.any():
            count = counted(int(cells.sum()), "such cell")
            self.listener.note(f"{self.table.about(name, cells)}, {why}: {count} read as missing.")


def _too_large(values: Array) -> Array:
    """The libraries hold their columns as float32."""
    return (values > FLOAT32_MAX) | (values < -FLOAT32_MAX)


def _finite(values: Array) -> Array:
    huge = _too_large(values)
    return np.where(huge, np.nan, values) if huge.any() else values


def _has_times(words: pa.Array) -> bool:
    sample = words[:: len(words) // 100 + 1]
    likely = sample.filter(matches(sample, r"\s*[-+]?(pt?)?\d.*"))  # most words end here
    # Seats and sizes such as `12D`, and metres, are no evidence.
    likely = likely.filter(pc.invert(pc.match_substring_regex(likely, r"^[\d.,]+ ?([A-Z]|m)$")))
    return len(likely) > 0 and not np.isnan(spans.parse(likely)).all()


def _kind_of_words(text: pa.Array) -> Kind:
    filled = text.filter(~is_missing(text))
    levels = filled.unique()
    if len(levels) < 30:
        return "category"
    spaces = pc.mean(pc.count_substring(levels, " ")).as_py()
    if spaces >= 6 or (spaces >= 0.9 and len(levels) > len(filled) / 2):
        return "text"
    return "id-like" if len(levels) >= 0.99 * len(filled) else "category"
