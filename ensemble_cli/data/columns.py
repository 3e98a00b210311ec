"""What kind each feature column is. The training file decides; other files follow it."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.data.dates import holds_dates, read_dates
from ensemble_cli.data.levels import read_levels
from ensemble_cli.data.numbers import NumberReader, Numbers, is_missing
from ensemble_cli.data.table import Table
from ensemble_cli.errors import InputError, counted
from ensemble_cli.events import Listener
from ensemble_cli.parallel import in_threads
from ensemble_cli.task import Array

Kind = Literal["number", "category", "date", "text", "id-like", "empty"]
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row(.?(id|number|no))?|unnamed: 0)|.*[a-z](Id|ID)")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    day_first: bool | None = None

    @property
    def is_feature(self) -> bool:
        return self.kind not in ("id-like", "empty")


def named_like_id(column: str) -> bool:
    return _ID_NAME.fullmatch(column) is not None


def looks_like_id(table: Table, column: str) -> bool:
    if not named_like_id(column):
        return False
    return pc.count_distinct(table.text(column)).as_py() == len(table)


class ColumnReader:
    def __init__(self, table: Table, decimal: str | None, listener: Listener) -> None:
        self.table, self.listener = table, listener
        self.numbers = NumberReader(table, decimal)

    def infer(
        self, names: list[str], categorical: set[str], day_first: bool | None
    ) -> tuple[list[Column], pd.DataFrame]:
        def one(name: str) -> tuple[Column, Any]:
            if name in categorical:
                return Column(name, "category"), self._values(Column(name, "category"), name)
            return self._infer(name, day_first)

        found = in_threads(one, names)
        frame = self._frame({column.name: values for column, values in found if column.is_feature})
        return [column for column, _ in found], frame

    def follow(self, columns: list[Column], origin: str) -> pd.DataFrame:
        """The features of another file, matched by name and read as the training file's were."""

        def one(column: Column) -> Any:
            if (name := self.table.find(column.name)) is None:
                problem = f"{self.table.name} has no column {column.name!r}, which {origin} has."
                raise InputError(f"{problem} Add it, or list it under data.drop and train again.")
            return self._values(column, name)

        features = [column for column in columns if column.is_feature]
        names = [column.name for column in features]
        return self._frame(dict(zip(names, in_threads(one, features), strict=True)))

    def _frame(self, values: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(values, index=pd.RangeIndex(len(self.table)))

    def _infer(self, name: str, day_first: bool | None) -> tuple[Column, Any]:
        if looks_like_id(self.table, name) and not holds_dates(self.table, name):
            return Column(name, "id-like"), None
        if not pa.types.is_dictionary(self.table.cells[name].type):
            if holds_dates(self.table, name):
                times, day_first = read_dates(self.table, name, day_first)
                return Column(name, "date", day_first), self._checked_dates(name, times)
            numbers = self.numbers.read(name)
            if np.isnan(numbers.values).all() and not numbers.words.any():
                return Column(name, "empty"), None
            if self._only_strays(name, numbers):
                return Column(name, "number"), self._checked_numbers(name, numbers)
            if numbers.prevail:
                place = self.table.about(name, numbers.words)
                self.listener.note(f"{place} and other codes among numbers: read as categories.")
        column = Column(name, _kind_of_words(self.table.text(name)))
        return column, self._values(column, name) if column.is_feature else None

    def _values(self, column: Column, name: str) -> Any:
        if column.kind == "date":
            return self._checked_dates(name, read_dates(self.table, name, column.day_first)[0])
        if column.kind == "number":
            numbers = self.numbers.read(name)
            self._refuse_unless(
                self._few_words(name, numbers.words), name, numbers.words, "numbers"
            )
            return self._checked_numbers(name, numbers)
        text = pc.utf8_trim_whitespace(self.table.text(name))
        if column.kind == "text":
            return pc.if_else(is_missing(text), None, text).to_pandas().astype("str")
        return read_levels(text)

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
        if not words.any():
            return True
        spellings = pc.count_distinct(self.table.text(name).filter(words)).as_py()
        return bool(words.mean() < 0.001 or (spellings <= 5 and words.mean() < 0.9))

    def _refuse_unless(self, fine: bool, name: str, wrong: Array, expected: str) -> None:
        if not fine:
            problem = f"{self.table.about(name, wrong)}, but it was read as {expected}."
            hint = "Write it one way in every row and file, or list it under data.categorical."
            raise InputError(f"{problem} {hint}")

    def _checked_numbers(self, name: str, numbers: Numbers) -> Array:
        huge = (numbers.values > _FLOAT32_MAX) | (numbers.values < -_FLOAT32_MAX)
        self._note_missing(name, numbers.words, "not a number")
        self._note_missing(name, huge, "infinite or too large")
        return np.where(huge, np.nan, numbers.values) if huge.any() else numbers.values

    def _checked_dates(self, name: str, times: Array) -> Array:
        if np.isnat(times).any():
            unread = np.isnat(times) & ~is_missing(self.table.text(name))
            self._refuse_unless(unread.sum() <= max(1, len(times) / 10), name, unread, "dates")
            self._note_missing(name, unread, "not a date")
        return times

    def _note_missing(self, name: str, cells: Array, why: str) -> None:
        if cells.any():
            count = counted(int(cells.sum()), "such cell")
            self.listener.note(f"{self.table.about(name, cells)}, {why}: {count} read as missing.")


def _kind_of_words(text: pa.Array) -> Kind:
    filled = text.filter(~is_missing(text))
    levels = filled.unique()
    if len(levels) < 30:
        return "category"
    spaces = pc.mean(pc.count_substring(levels, " ")).as_py()
    if spaces >= 6 or (spaces >= 0.9 and len(levels) > len(filled) / 2):
        return "text"
    return "id-like" if len(levels) >= 0.99 * len(filled) else "category"
