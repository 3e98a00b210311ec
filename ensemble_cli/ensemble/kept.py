"""What a run keeps of its rows, beside its submitted out-of-fold predictions.

With these it can be compared with another run, or lined up with a teammate's rows, and neither
the data nor the store is needed.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ensemble_cli.core.files import digest
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target, Task, sample_of
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.ensemble.resampling import BLOCKS_VERSION
from ensemble_cli.ensemble.submitted import Submitted
from ensemble_cli.store import archives
from ensemble_cli.store.history import ARRAYS, Run

_PREFIX = "kept."
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 100, 30


def scoring(dataset: Dataset, comparison: Comparison, name: str) -> dict[str, Any]:
    """For the record. Two runs with the same `rows` and metric can be paired by this alone."""
    scores, target, folds = comparison.scores[name], comparison.target, dataset.workload.folds
    rows = folds.scored, target.weight, target.groups, target.known, comparison.folds.times
    replicates = [] if np.isnan(scores.pooled) else comparison.replicates(scores).tolist()
    apart = {"time": folds.times, "group": folds.groups}
    return {
        "name": name,
        "rows": digest(BLOCKS_VERSION, dataset.fingerprints["labels"], dataset.task.classes, *rows),
        "count": len(target),
        "test_count": len(dataset.test.ids) if dataset.test else 0,
        "apart": [kind for kind, values in apart.items() if values is not None],
        "output": scores.predictions.output,
        "flatters": scores.predictions.flatters,
        "replicates": [value if np.isfinite(value) else None for value in replicates],
    }


def to_arrays(dataset: Dataset) -> dict[str, Array]:
    workload, count = dataset.workload, len(dataset.train.ids)
    target, folds = workload.target.take(slice(count)), workload.folds
    arrays = {
        "ids": _packed(dataset.train.ids),
        "has_ids": np.array(bool(dataset.train.id_name)),
        "y": _narrow(target.y),
        "weight": target.weight,
        "groups": _narrow(target.groups),
        "known": target.known,
        "times": None if folds.times is None else folds.times[:count],
        "is_scored": np.isin(np.arange(count), folds.scored, kind="table"),
    }
    arrays |= _of_test_rows(dataset)
    return {_PREFIX + name: values for name, values in arrays.items() if values is not None}


def _of_test_rows(dataset: Dataset) -> dict[str, Array]:
    """A few of their numbers show whether another file's rows with these ids are the same rows."""
    test = dataset.workload.test
    if dataset.test is None or test is None:
        return {}
    names = [c.name for c in dataset.columns if c.kind == "number" and not c.item]
    names, rows = names[:_SAMPLE_COLUMNS], sample_of(len(test), _SAMPLE_ROWS)
    return {
        "test_ids": _packed(dataset.test.ids),
        "has_test_ids": np.array(bool(dataset.test.id_name)),
        "sample_rows": rows,
        "sample_names": np.array(names, dtype=str),
        "sample": test.take(rows)[names].to_numpy(float),
    }


def _narrow(values: Array | None) -> Array | None:
    if values is None or values.dtype.kind not in "iu":
        return values
    return values.astype(np.min_scalar_type(-int(np.abs(values).max()) - 1))


def _packed(ids: pa.Array) -> Array:
    sink, table = pa.BufferOutputStream(), pa.table({"id": ids})
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _unpacked(packed: Array) -> pa.Array:
    ids = pa.ipc.open_stream(pa.py_buffer(packed)).read_all()["id"].combine_chunks()
    ids.validate()
    return ids


@dataclass(frozen=True)
class Kept:
    run: Run
    arrays: Mapping[str, Array]
    submitted: Submitted

    @classmethod
    def of(cls, run: Run) -> "Kept | None":
        """None for a run of an earlier release, or if its file is gone or damaged."""
        if "scoring" not in run.record or not (path := run.folder / ARRAYS).is_file():
            return None
        with suppress(archives.DamagedModelError), archives.noticing_damage():
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                own = {n.removeprefix(_PREFIX): arrays[n] for n in arrays if n.startswith(_PREFIX)}
                submitted = Submitted.from_arrays(arrays)
            return cls(run, own, submitted) if own and submitted else None
        return None

    @cached_property
    def ids(self) -> pa.Array:
        """Of the labelled training rows; their numbers, if they have no ids."""
        return _unpacked(self.arrays["ids"])

    @cached_property
    def test_ids(self) -> pa.Array | None:
        return _unpacked(self.arrays["test_ids"]) if "test_ids" in self.arrays else None

    @cached_property
    def target(self) -> Target:
        """Of the same rows as `ids`."""
        y, weight, groups, known = (self._wide(n) for n in ("y", "weight", "groups", "known"))
        assert y is not None
        return Target(Task.from_json(self.run.record["task"]), y, weight, groups, known)

    def predictions(self, rows: Array) -> Predictions:
        """Of those rows among `ids`, which must be scored ones."""
        about, places = self.run.record["scoring"], (self.arrays["is_scored"].cumsum() - 1)[rows]
        values, labels = self.submitted.values[places], self.submitted.labels
        made = Predictions(str(self.run.headline), values, None, about["output"], "stored")
        return replace(made, oof_labels=labels[places] if len(labels) else None)

    def _wide(self, name: str) -> Array | None:
        values = self.arrays.get(name)
        return values.astype(int) if values is not None and values.dtype.kind == "i" else values
