"""New rows as the columns that stored models take."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.schema import Column, Schema
from ensemble_cli.store import upgrades
from ensemble_cli.store.members import Member
from ensemble_cli.tables.table import Table


def schema_of(record: dict[str, Any]) -> Schema:
    return Schema.from_json(upgrades.schema(record))


def columns_of(member: Member, schema: Schema) -> tuple[Column, ...]:
    """`schema` is the run's; a member from an earlier run brings its own."""
    if "columns" in member.details:
        schema = schema_of({"columns": member.details["columns"]})
    known = {column.name: column for column in schema.columns}
    return tuple(known[name] for name in member.columns)


@dataclass
class Frames:
    """A table as each model's training file was read, shared by models with the same columns."""

    table: Table
    spec: DataSpec
    listener: Listener
    _read: dict[tuple[Column, ...], pd.DataFrame] = field(default_factory=dict)

    def of(self, columns: tuple[Column, ...]) -> pd.DataFrame:
        if columns not in self._read:
            reader = ColumnReader(self.table, self.spec, self.listener)
            self._read[columns] = reader.follow(list(columns), "the training file")
        return self._read[columns]
