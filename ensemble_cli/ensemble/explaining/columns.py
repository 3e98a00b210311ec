"""The user's own columns: their values in words, and in a few bins."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array
from ensemble_cli.dataset.schema import Column

BLANK = "(blank)"
_CUTS = np.array([0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98])  # shares of the rows
_LONGEST_TEXT = 60


@dataclass(frozen=True)
class UserColumn:
    name: str
    kind: str  # the schema's, or `array`
    features: tuple[str, ...]  # the workload's columns that hold it
    truths: tuple[str, ...] = ()

    @property
    def is_ordered(self) -> bool:
        return self.kind in ("number", "date", "time")

    @property
    def has_levels(self) -> bool:
        """Whether rows with like values can be told: not so for text or arrays."""
        return self.is_ordered or self.kind == "category"

    def cells(self, features: pd.DataFrame, rows: Array) -> pd.Series:
        """An array gives its first number."""
        cells = features[self.features[0]].take(rows).reset_index(drop=True)
        if self.truths:
            return cells.map(dict(enumerate(self.truths)))
        return pd.to_timedelta(cells, unit="s") if self.kind == "time" else cells


def user_columns(columns: list[Column]) -> list[UserColumn]:
    parts: dict[str, list[Column]] = {}
    for column in columns:
        parts.setdefault(column.item.source if column.item else column.name, []).append(column)
    return [
        UserColumn(
            name,
            "array" if own[0].item else "category" if own[0].truths else own[0].kind,
            tuple(column.name for column in own if column.is_feature),
            own[0].truths,
        )
        for name, own in parts.items()
    ]


def in_words(value: Any) -> str:
    if pd.isna(value):
        return BLANK
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")
    if isinstance(value, pd.Timedelta):
        return str(timedelta(seconds=value.total_seconds()))
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, str):
        return value if len(value) <= _LONGEST_TEXT else f"{value[: _LONGEST_TEXT - 1]}…"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value + 0:.5g}"


def as_figure(value: float) -> str:
    """A mean, of which three digits are enough."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:#.3g}" if value else "0"


@dataclass(frozen=True)
class Bins:
    """Bin 0 holds the blank cells. The others are levels, or ranges in rising order."""

    column: UserColumn
    cells: pd.Series
    codes: Array

    @classmethod
    def of(cls, column: UserColumn, features: pd.DataFrame, rows: Array) -> "Bins":
        cells = column.cells(features, rows)
        if not column.has_levels:
            return cls(column, cells, cells.notna().to_numpy(np.intp))
        codes = pd.factorize(cells, sort=column.is_ordered)[0] + 1
        sizes = np.bincount(codes)[1:]
        if column.is_ordered and len(sizes) > len(_CUTS) + 1:
            ranges = _CUTS.searchsorted((sizes.cumsum() - sizes / 2) / sizes.sum())
            codes = np.r_[0, np.unique(ranges, return_inverse=True)[1] + 1][codes]
        return cls(column, cells, codes)

    def spans(self) -> tuple[Array, Array]:
        """The first and last bin of each set of rows that a few words can name."""
        count = self.codes.max() + 1
        if not self.column.is_ordered:
            return np.arange(count), np.arange(count)
        first, last = np.triu_indices(count - 1)
        return np.r_[0, first + 1], np.r_[0, last + 1]

    def rows_in(self, first: int, last: int) -> Array:
        return (self.codes >= first) & (self.codes <= last)

    def words(self, first: int, last: int) -> str:
        name, cells = self.column.name, self.cells[self.rows_in(first, last)]
        if not (first and self.column.has_levels):
            return f"{name} is {'not ' * bool(first)}blank"
        if cells.nunique() == 1:
            return f"{name} = {in_words(cells.iloc[0])}"
        return f"{name} {in_words(cells.min())} to {in_words(cells.max())}"

    def explained(self, values: Array) -> float:
        """The share of the values' variance that lies between the bins, beyond chance."""
        centred, sizes = values - values.mean(axis=0), np.bincount(self.codes)
        between = sum((np.bincount(self.codes, v) ** 2 / sizes.clip(1)).sum() for v in centred.T)
        return float(between / (np.square(centred).sum() or 1) - len(sizes) / len(values))
