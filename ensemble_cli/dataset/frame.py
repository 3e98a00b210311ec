"""Features as bare arrays, which is how models take them. pandas would cost more than the models
do on a few rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array

FEW_ROWS = 8  # up to here, plain Python is quicker than a call of pandas or Arrow


@dataclass(slots=True)
class Category:
    codes: Array  # -1 is missing
    levels: Sequence[Any]

    def __getitem__(self, rows: Array | slice) -> "Category":
        return Category(self.codes[rows], self.levels)


@dataclass(slots=True)
class Frame:
    """A column is floats, dates, a Category, or pandas' array of text."""

    columns: dict[str, Any]
    rows: int

    @classmethod
    def of(cls, columns: pd.DataFrame | Mapping[str, Any], rows: int | None = None) -> "Frame":
        bare = {name: _bare(column) for name, column in columns.items()}
        return cls(bare, len(columns) if rows is None else rows)

    def to_pandas(self) -> pd.DataFrame:
        columns = {name: _for_pandas(column) for name, column in self.columns.items()}
        return pd.DataFrame(columns, index=pd.RangeIndex(self.rows))

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, name: str) -> Any:
        """A category comes as its codes."""
        column = self.columns[name]
        return column.codes if type(column) is Category else column

    def names(self, kind: str) -> list[str]:
        """Of one kind, in NumPy's letters: `f` numbers, `M` dates, `i` categories, `O` text."""
        return [name for name in self.columns if self[name].dtype.kind == kind]

    @property
    def kinds(self) -> dict[str, str]:
        return {name: self[name].dtype.kind for name in self.columns}

    def take(self, rows: Array | slice) -> "Frame":
        count = len(np.empty(self.rows, bool)[rows])
        return Frame({name: column[rows] for name, column in self.columns.items()}, count)

    def select(self, names: Iterable[str]) -> "Frame":
        return Frame({name: self.columns[name] for name in names}, self.rows)

    def with_columns(self, columns: dict[str, Any]) -> "Frame":
        return Frame(self.columns | columns, self.rows) if columns else self


def as_matrix(columns: list[Array] | Array) -> Array:
    """(columns, rows) of floats."""
    if isinstance(columns, np.ndarray):
        return columns.astype(float)
    return np.concatenate(columns, dtype=float).reshape(len(columns), len(columns[0]))


def _bare(column: Any) -> Any:
    if isinstance(column, np.ndarray | Category):
        return column
    values = column.array if isinstance(column, pd.Series) else column
    if isinstance(values, pd.Categorical):
        return Category(values.codes, values.categories.tolist())
    if isinstance(values.dtype, pd.StringDtype):
        return values
    return values.to_numpy("M8[us]" if values.dtype.kind == "M" else float)


def _for_pandas(column: Any) -> Any:
    if isinstance(column, Category):
        return pd.Categorical.from_codes(column.codes, pd.Index(column.levels), validate=False)
    return column


class Prepared:
    """Rows on their way to a model. Each stage remembers its last result, so that fits which take
    turns with the same preparation compute it once."""

    __slots__ = ("_next", "_step", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self._step: Any = None

    def through(self, step: Callable[[Any], Any]) -> "Prepared":
        if step != self._step:
            self._step, self._next = step, Prepared(step(self.value))
        return self._next
