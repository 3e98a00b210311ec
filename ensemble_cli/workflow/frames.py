"""New rows as the columns that stored models take."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ensemble_cli.data.columns import Column, ColumnReader
from ensemble_cli.data.table import Table
from ensemble_cli.events import Listener
from ensemble_cli.store.members import Member


@dataclass
class Frames:
    """A table as each model's training file was read, shared by models with the same columns."""

    table: Table
    decimal: str | None
    listener: Listener
    _read: dict[tuple[Column, ...], pd.DataFrame] = field(default_factory=dict)

    def of(self, member: Member, columns: list[dict[str, Any]]) -> pd.DataFrame:
        """`columns` is the run's reading; a member from an earlier run brings its own."""
        known = {c["name"]: Column(**c) for c in member.details.get("columns", columns)}
        wanted = tuple(known[name] for name in member.columns)
        if wanted not in self._read:
            reader = ColumnReader(self.table, self.decimal, self.listener)
            self._read[wanted] = reader.follow(list(wanted), "the training file")
        return self._read[wanted]
