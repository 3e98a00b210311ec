"""Everything that a run knows about its data, read once."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from ensemble_cli.core.errors import some
from ensemble_cli.core.files import digest
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.dataset.sample import Form, SubmissionRows
from ensemble_cli.dataset.schema import Column, Schema
from ensemble_cli.dataset.series import Series
from ensemble_cli.dataset.survey.choice import Choice
from ensemble_cli.dataset.survey.drift import Profile
from ensemble_cli.tables.table import FileOptions, text_digest


@dataclass(frozen=True)
class Workload:
    """What a fit needs, and all that a worker is sent. Extra rows come last."""

    features: pd.DataFrame
    target: Target
    folds: Folds
    test: pd.DataFrame | None
    unscaled: tuple[str, ...] = ()  # columns that linear models take as they are

    @cached_property
    def scored(self) -> Target:
        return self.target.take(self.folds.scored)

    @cached_property
    def target_fingerprint(self) -> str:
        return _target_fingerprint(self.target)

    @cached_property
    def target_fingerprints(self) -> list[str]:
        """Of each target, so that a change to one leaves the others' fits valid."""
        return [_target_fingerprint(own) for own in self.target.each]

    @cached_property
    def column_fingerprints(self) -> dict[str, str]:
        return _fingerprints(self.features)

    @cached_property
    def test_fingerprints(self) -> dict[str, str]:
        return {} if self.test is None else _fingerprints(self.test)


def _target_fingerprint(target: Target) -> str:
    known = [] if target.known is None else [target.known]
    return digest(target.task.kind, target.task.width, target.y, target.weight, *known)


def _fingerprints(frame: pd.DataFrame) -> dict[str, str]:
    columns = [column for _, column in frame.items()]
    return dict(zip(frame.columns, in_threads(_fingerprint, columns), strict=True))


def _first_rows(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """Without the levels that only later rows have."""
    part = frame[:count].copy(deep=False)
    for name in part.select_dtypes("category"):
        part[name] = part[name].cat.remove_unused_categories()
    return part


def _fingerprint(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return digest(column.cat.codes.to_numpy(), column.cat.categories.tolist())
    return digest(column.tolist() if column.dtype == "str" else column.to_numpy())


@dataclass(frozen=True)
class Features:
    """The columns as they were read. `train` ends in any extra rows."""

    columns: list[Column]
    train: pd.DataFrame
    test: pd.DataFrame | None

    def without_leaks(self, names: Collection[str]) -> "Features":
        return self._with([Column(c.name, "leak") if c.name in names else c for c in self.columns])

    def without(self, name: str | None) -> "Features":
        return self._with([column for column in self.columns if column.name != name])

    def _with(self, columns: list[Column]) -> "Features":
        kept = [column.name for column in columns if column.is_feature]
        return Features(columns, self.train[kept], None if self.test is None else self.test[kept])


@dataclass(frozen=True)
class Side:
    """The rows of the training file that have a label, or those of the test file."""

    name: str
    id_name: str | None
    ids: pa.Array  # row numbers where there is no id column
    file_rows: Array
    file_length: int
    files: FileOptions  # for predictions of these rows that were made elsewhere


@dataclass(frozen=True)
class Dataset:
    workload: Workload
    schema: Schema
    targets: list[str]
    train: Side
    test: Side | None
    form: Form
    submission_rows: SubmissionRows | None
    test_file: str | None  # a fingerprint of all its cells
    folds: Choice
    profile: Profile
    series: Series | None

    @property
    def columns(self) -> list[Column]:
        return self.schema.columns

    @property
    def target_name(self) -> str:
        return some(self.targets, 3)

    @property
    def task(self) -> Task:
        return self.workload.target.task

    @property
    def cells(self) -> int:
        """The values in one member's predictions."""
        on_test = len(self.test.ids) if self.test else 0
        return (len(self.workload.scored) + on_test) * self.task.width

    @property
    def fold_labels(self) -> Array:
        """Without any extra rows."""
        return self.workload.folds.labels[:, : len(self.train.ids)]

    @cached_property
    def fingerprints(self) -> dict[str, str | None]:
        workload, ids = self.workload, self.train.ids
        y, named = workload.target.y[: len(ids)], ids if self.train.id_name else ids[:0]
        return {
            "labels": digest(y, self.task.width, text_digest(named)),
            "target": digest(workload.target_fingerprint, self.task.classes),
            "columns": digest(workload.column_fingerprints),
            "folds": digest(self.fold_labels),
            "test": self.test_file,
        }

    @cached_property
    def contents(self) -> dict[str, Any]:
        """Finer fingerprints, by which a later run can say which part of the data has changed."""
        workload, count = self.workload, len(self.train.ids)
        own, extra = (workload.target.take(rows) for rows in (slice(count), slice(count, None)))
        whole = workload.column_fingerprints
        return {
            "rows": count,
            "labels": digest(own.y, own.known, self.task.kind, self.task.classes),
            "weights": digest(own.weight),
            "columns": _fingerprints(_first_rows(workload.features, count))
            if len(extra)
            else whole,
            "extra": len(extra),
            "extra_labels": digest(extra.y, extra.weights) if len(extra) else None,
            "with_extra": whole if len(extra) else {},
        }

    @property
    def leading_names(self) -> list[str]:
        """Of the columns before the models' in meta_train. `fold` keeps its name in any case."""
        first = self.train.id_name or "row"
        return [first, "fold", *(f"{t}_" if t in (first, "fold") else t for t in self.targets)]

    def columns_by_kind(self) -> dict[str, list[str]]:
        kinds: dict[str, list[str]] = {}
        if id_name := self.train.id_name or (self.test and self.test.id_name):
            kinds["id"] = [id_name]
        for column in self.columns:
            kind = column.kind if column.is_feature else f"left out as {column.kind}"
            kinds.setdefault(kind, []).append(column.name)
        return kinds
