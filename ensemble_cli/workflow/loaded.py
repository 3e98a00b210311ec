"""Stored models, loaded to predict new rows."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ensemble_cli.data.columns import Column, ColumnReader
from ensemble_cli.data.table import Table
from ensemble_cli.errors import InputError, RunError
from ensemble_cli.events import Listener
from ensemble_cli.models.base import NativeFile
from ensemble_cli.parallel import in_threads
from ensemble_cli.store import archives
from ensemble_cli.store.fits import Store
from ensemble_cli.store.members import Member, Part


def load_parts(member: Member, store: Store) -> list[tuple[Part, Any]]:
    def load(part: Part) -> tuple[Part, Any]:
        path = store.model_path(part.key)
        if not path.is_file():
            hint = "Run again with `keep_models: true`."
            raise InputError(
                f"{member.name} cannot predict: its models are not in the store. {hint}"
            )
        try:
            return part, archives.unpack(path.read_bytes(), NativeFile)
        except archives.DamagedModelError:
            path.unlink()
            raise RunError(
                f"A model of {member.name} was damaged. `ensemble run` rebuilds it."
            ) from None
        except (ImportError, AttributeError) as error:
            hint = "Install the versions in run.json, or run again."
            raise RunError(f"{member.name} cannot be loaded here: {error}. {hint}") from None

    # The first one alone, since it imports the model's library.
    return [load(member.predicting[0]), *in_threads(load, member.predicting[1:])]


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
