"""A side table with one row for each key, and how other tables' rows are found in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError, counted
from ensemble_cli.core.events import Listener
from ensemble_cli.core.tags import NativeFile, stored
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.schema import Schema
from ensemble_cli.tables.dates import holds_dates, read_dates
from ensemble_cli.tables.levels import Known
from ensemble_cli.tables.table import Table, distinct, loose


class Key:
    """One column of a side table's key. Other files may spell its values in their own way."""

    def __init__(self, side: Table, name: str) -> None:
        self.side, self.name = side, name
        self.levels, self.codes = distinct(pc.utf8_trim_whitespace(side.text(name)))

    def places(self, table: Table, schema: Schema) -> Array:
        """Each row's level, or -1. A blank matches nothing."""
        column = table.find(self.name) or ""
        spelt, index = distinct(pc.utf8_trim_whitespace(table.text(column)))
        places = pc.index_in(spelt, self.levels).fill_null(-1).to_numpy().copy()
        if len(unknown := np.flatnonzero(places < 0)):
            if holds_dates(self.side, self.name):
                return self._by_date(table, column, schema)
            places[unknown] = self._known.positions(spelt.take(unknown).to_pylist())
        return np.where(np.asarray(pc.equal(spelt, "")), -1, places)[index]

    @cached_property
    def _known(self) -> Known:
        return Known(self.levels.to_pylist())

    def _by_date(self, table: Table, column: str, schema: Schema) -> Array:
        own = pd.Series(self.codes, read_dates(self.side, self.name, schema.day_first)[0])
        own = own[own.index.notna() & ~own.index.duplicated()]
        dates = read_dates(table, column, schema.day_first, schema.dates.get(loose(column)))[0]
        return own.reindex(dates, fill_value=-1).to_numpy()


@stored("lookup", "name", "by", "file")
class Lookup:
    """With no `by`, rows go with those in the same place."""

    def __init__(self, side: Table, by: list[str]) -> None:
        self.side, self.name, self.by = side, side.name, by

    @cached_property
    def side(self) -> Table:
        cells = pa.ipc.open_stream(self.file.content).read_all()
        cells.validate(full=True)
        return Table(self.name, cells, np.arange(len(cells)) + 2)

    @cached_property
    def file(self) -> NativeFile:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.side.cells.schema) as stream:
            stream.write_table(self.side.cells)
        return NativeFile("arrows", sink.getvalue().to_pybytes())

    @property
    def columns(self) -> list[str]:
        return [name for name in self.side.columns if name not in self.by]

    def only(self, wanted: set[str]) -> "Lookup":
        kept = [*self.by, *(name for name in self.columns if name in wanted)]
        return Lookup(replace(self.side, cells=self.side.cells.select(kept)), self.by)

    @cached_property
    def _keys(self) -> list[Key]:
        return [Key(self.side, name) for name in self.by]

    @cached_property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([key.codes for key in self._keys])

    def rows_of(self, table: Table, schema: Schema) -> Array:
        """The side table's row for each of this table's, or -1."""
        if not self.by:
            return np.arange(len(table))
        if lacking := [name for name in self.by if not table.find(name)]:
            raise InputError(
                f"{self.name} is joined by {lacking[0]!r}, but {table.absent(lacking[0])}"
            )
        places = [key.places(table, schema) for key in self._keys]
        return self._index.get_indexer(pd.MultiIndex.from_arrays(places))

    def onto(self, table: Table, schema: Schema, listener: Listener) -> Table:
        """Columns that the table already has stay as they are."""
        if not (wanted := [name for name in self.columns if not table.find(name)]):
            return table
        rows, cells = self.rows_of(table, schema), table.cells
        if (unmatched := rows < 0).any():
            listener.note(self._about_unmatched(table, unmatched))
        found = self.side.cells.select(wanted).take(pa.array(rows, mask=unmatched))
        for name, column in zip(wanted, found.columns, strict=True):
            is_text = column.type == pa.large_string()
            cells = cells.append_column(name, column.fill_null("") if is_text else column)
        origins = dict.fromkeys(wanted, (self.name, self.side.lines[rows]))
        return replace(table, cells=cells, origins=table.origins | origins)

    def _about_unmatched(self, table: Table, unmatched: Array) -> str:
        keys = pd.DataFrame({n: table.text(table.find(n) or "").filter(unmatched) for n in self.by})
        count, rows = len(keys.drop_duplicates()), counted(len(keys), "row")
        example = spelt_key(table, self.by, int(unmatched.argmax()))
        lacking = f"{counted(count, 'key')} of {table.name} ({rows})"
        return f"{self.name} lacks {lacking}, such as {example}."


def spelt_key(table: Table, by: list[str], row: int) -> str:
    one = table.part(slice(row, row + 1))
    return ", ".join(f"{n} = {one.text(one.find(n) or '')[0].as_py()!r:.40}" for n in by)


def joined(table: Table, lookups: Sequence[Lookup], schema: Schema, listener: Listener) -> Table:
    for lookup in lookups:
        table = lookup.onto(table, schema, listener)
    return table
