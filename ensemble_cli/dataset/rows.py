"""New rows that come from Python: a table, a dict for one row, or a list of dicts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import within_cores
from ensemble_cli.dataset.columns import FLOAT32_MAX, ColumnReader
from ensemble_cli.dataset.frame import FEW_ROWS, Category, Frame
from ensemble_cli.dataset.schema import Column, Schema
from ensemble_cli.tables import typed
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.table import Table

NAME = "the input"
_NUMBERS: Any = (int, float, np.integer, np.floating)


@dataclass(frozen=True)
class NewRows:
    schema: Schema
    source: Table | pd.DataFrame | list[Any]
    cells: dict[Any, Any]  # of a few rows, by column

    @classmethod
    def of(cls, rows: Any, schema: Schema) -> "NewRows":
        if isinstance(rows, str | os.PathLike):
            return cls(schema, read_table(rows, None, schema.files), {})
        rows = as_table(rows)
        if not isinstance(rows, pd.DataFrame | list):
            rows = typed.from_object(rows, NAME)
        if not len(rows):
            raise InputError("There are no rows to predict.")
        if len(rows) > FEW_ROWS or isinstance(rows, Table):
            return cls(schema, rows, {})
        if isinstance(rows, list):
            return cls(schema, rows, {str(n).strip(): [r.get(n) for r in rows] for n in rows[0]})
        names = [str(name).strip() for name in rows.columns.tolist()]
        cells = dict(zip(names, rows.to_numpy(object).T.tolist(), strict=True))
        return cls(schema, rows, cells if len(cells) == len(names) else {})

    def read(self, columns: tuple[Column, ...], listener: Listener) -> Frame:
        """Plain cells of a few rows are taken as they are, and all else goes to the reader."""
        if isinstance(self.source, list) and len(self.source) > 1:
            _require_in_each(self.source, columns)
        plain = {
            c.name: own for c in columns if (own := _plain(c, self.cells.get(c.name))) is not None
        }
        if rest := [column for column in columns if column.name not in plain]:
            reader = ColumnReader(self._table(rest), self.schema.spec, listener, strict=True)
            with within_cores(1 if self.cells else None):
                plain |= Frame.of(reader.values(rest, "the training file"), 0).columns
        return Frame(plain, len(self.source))

    def whole_table(self) -> Table:
        source = self.source
        return (
            source if isinstance(source, Table) else typed.from_object(pd.DataFrame(source), NAME)
        )

    def _table(self, columns: list[Column]) -> Table:
        if isinstance(source := self.source, Table):
            return source
        names = [name for column in columns for name in column.sources]
        if all(name in self.cells for name in names):
            source = {name: self.cells[name] for name in names}
        return typed.from_object(pd.DataFrame(source), NAME)


def _require_in_each(rows: list[Any], columns: tuple[Column, ...]) -> None:
    """As a row alone would be refused."""
    wanted = {name for column in columns for name in column.sources} & set().union(*rows)
    for number, row in enumerate(rows, 1):
        if lacking := wanted - row.keys():
            raise InputError(
                f"Row {number} has no {min(lacking)!r}. Give None for a missing value."
            )


def as_table(rows: Any) -> Any:
    """One row becomes a list of one. A dict of lists is a table's columns."""
    if isinstance(rows, pd.Series):
        return [rows.to_dict()]
    if isinstance(rows, Mapping):
        sizes = {
            len(v) if isinstance(v, list | np.ndarray | pd.Series) else -1 for v in rows.values()
        }
        return pd.DataFrame(rows) if len(sizes) == 1 and -1 not in sizes else [rows]
    if isinstance(rows, list | tuple | np.ndarray):
        if not all(isinstance(row, Mapping) for row in rows):
            raise InputError("The new rows have no column names. Give a DataFrame, or dicts.")
        return list(rows)
    return rows


def _plain(column: Column, cells: list[Any] | None) -> Any:
    """None unless each cell is blank, or what the column holds."""
    if cells is None or column.item or column.formula:
        return None
    if column.kind == "number":
        if all(c is None or (isinstance(c, _NUMBERS) and not abs(c) > FLOAT32_MAX) for c in cells):
            return np.array(cells, dtype=float)
    elif column.kind == "category":
        is_plain = [type(c) in (str, int, bool) for c in cells]
        if all(
            p or c is None or (type(c) is float and c != c)
            for p, c in zip(is_plain, cells, strict=True)
        ):
            spelt = [str(c).strip() if p else "" for p, c in zip(is_plain, cells, strict=True)]
            levels = [level for level in dict.fromkeys(spelt) if level]
            return Category(np.array([levels.index(s) if s else -1 for s in spelt]), levels)
    return None


def as_typed(column: pd.Series) -> pd.Series:
    """Ids and labels become numbers or booleans only where that loses nothing: `007` stays text."""
    if column.isin(["True", "False"]).all():
        return column == "True"
    return column.astype("int64") if column.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() else column
