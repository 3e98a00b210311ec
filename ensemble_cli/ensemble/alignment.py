"""Where this run's rows are among those of another run, which may have had them in any order."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import Array, Task
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.dataset import Dataset, Side
from ensemble_cli.dataset.schema import Schema
from ensemble_cli.ensemble.kept import Kept
from ensemble_cli.store.history import Run
from ensemble_cli.tables.ids import join
from ensemble_cli.tables.table import Table

_ALIKE = 0.9  # of a column's sampled values; the other side may have filled in its blanks


def training_rows(run: Run, dataset: Dataset) -> Array:
    """For each labelled row, its place in that run. The error says why there is none."""
    count, theirs = len(dataset.train.ids), Task.from_json(run.record["task"])
    if run.record["data"]["labels"] == dataset.fingerprints["labels"]:
        return np.arange(count)
    if theirs != dataset.task:
        raise InputError("It has other classes or targets, or has them in another order.")
    if (kept := Kept.of(run)) is None:
        raise InputError("If only their order differs, repeat that run, so that it keeps its ids.")
    if not (kept.arrays["has_ids"] and dataset.train.id_name):
        raise InputError("Rows in another order need `data.id` on both sides.")
    rows = _places(dataset.train, kept.ids, run)
    differs = ~np.isclose(kept.target.y[rows], dataset.workload.target.y[:count], 1e-6, 0)
    if len(wrong := np.flatnonzero(differs.reshape(count, -1).any(axis=1))):
        raise InputError(f"The first to differ has the id {dataset.train.ids[wrong[0]]}.")
    return rows


def _places(ours: Side, theirs: pa.Array, run: Run) -> Array:
    places = join(ours.ids, ours.name, theirs, f"Run {run.number}", spare=len(theirs))
    return np.arange(len(ours.ids)) if isinstance(places, slice) else places


def rows_of_test(run: Run, dataset: Dataset, table: Table | None) -> Array | None:
    """For each test row, its place in that run's test file; None if that lacks any of them.

    Ids that start again in another file prove nothing, so some of the rows' numbers must agree.
    """
    if dataset.test is None or (kept := Kept.of(run)) is None or kept.test_ids is None:
        return None
    try:
        rows = _places(dataset.test, kept.test_ids, run)
    except InputError:
        return None
    if agree := _agreement(kept, rows, table) if table else []:
        return rows if np.mean(agree) > 0.5 else None
    return rows if kept.arrays["has_test_ids"] and dataset.test.id_name else None


def _agreement(kept: Kept, rows: Array, table: Table) -> list[bool]:
    """For each numeric column that both have."""
    schema, sampled = Schema.from_json(kept.run.record), kept.arrays["sample_rows"]
    _, ours, theirs = np.intersect1d(rows, sampled, return_indices=True)
    if not len(ours):
        return []
    known, agree = {column.name: column for column in schema.columns}, []
    reader = ColumnReader(table.take(ours), schema.spec, Listener())
    for name, then in zip(
        kept.arrays["sample_names"], kept.arrays["sample"][theirs].T, strict=True
    ):
        with suppress(InputError, KeyError):
            now = reader.values([known[name]], "the other run")[name]
            if (both := ~np.isnan(now + then)).any():
                agree.append(np.isclose(now, then, rtol=1e-4)[both].mean() >= _ALIKE)
    return agree
