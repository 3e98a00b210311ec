"""Predictions in the shape that the sample and the metric ask for."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core import combine
from ensemble_cli.core.errors import RunError
from ensemble_cli.core.files import digest
from ensemble_cli.core.predictions import Output
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Task
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.sample import Form, SubmissionRows
from ensemble_cli.metrics import Metric
from ensemble_cli.metrics.definitions import top_classes

_DEVICE_NAMES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


@stored("format")
@dataclass(frozen=True)
class Format:
    form: Form
    task: Task
    target: str
    wants_labels: bool = False
    top: int = 0  # map@K lists this many labels
    non_negative: bool = False
    whole: bool = False

    @classmethod
    def of(cls, dataset: Dataset, metric: Metric) -> "Format":
        wants = metric.needs == "label", metric.top, metric.non_negative, metric.whole
        return cls(dataset.form, dataset.task, dataset.target_name, *wants)

    @classmethod
    def restore(cls, record: dict[str, Any]) -> "Format":
        """From a run's record."""
        shape, task = record["submission"], Task.from_json(record["task"])
        return cls(**shape | {"form": Form(**shape["form"]), "task": task})

    def for_labels(self) -> "Format":
        """An id and a label, for a vote whose result cannot fill a column for each class."""
        form = self.form
        if form.classes is not None and not self.task.targets:
            form = replace(form, columns=[self.target], classes=None, id_position=0)
        return replace(self, form=form, wants_labels=True, top=0)

    def submitting(self, output: Output) -> "Format":
        """A vote gives labels, unless the sample has a column for each class."""
        has_room = self.form.classes is None or self.task.targets
        return self.for_labels() if output == "label" and has_room else self

    def as_submitted(self, values: Array) -> Array:
        values = values.clip(min=0) if self.non_negative else values
        return np.rint(values).clip(-(2**62), 2**62).astype(np.int64) if self.whole else values

    def for_probabilities(self) -> "Format":
        return replace(self, form=replace(self.form, from_sample=False), wants_labels=False, top=0)

    def by_row_number(self) -> "Format":
        """For rows with no ids, whose numbers must not pass for them."""
        form = replace(self.form, id=self.form.id and "row", more_ids={})
        return replace(self, form=form)

    @property
    def forces_labels(self) -> bool:
        """The sample has one column, which cannot hold several classes' probabilities."""
        one_column = self.form.from_sample and self.form.classes is None
        return self.task.kind == "multiclass" and one_column and not (self.wants_labels or self.top)

    def table(self, rows: SubmissionRows, values: Array, labels: Array) -> pa.Table:
        """Checked: it has the form's header, one row for each id, and no missing value."""
        values = values[rows.order]
        if len(values) != len(rows.ids) or not np.isfinite(values).all():
            raise RunError("The predictions have missing values, so no submission was written.")
        labels = labels[rows.order]
        columns = list(self._columns(values, labels).items())
        if self.form.id is not None:
            columns.insert(self.form.id_position, (self.form.id, rows.ids))
        for name, position in self.form.more_ids.items():
            columns.insert(position, (name, rows.more_ids[name]))
        return pa.table([cells for _, cells in columns], names=[name for name, _ in columns])

    def _columns(self, values: Array, labels: Array) -> dict[str, Array | pa.Array]:
        form, spellings = self.form, pa.array(self.form.spellings, pa.string())
        if self.task.targets:
            named = list(zip(form.columns, form.classes or (), strict=True))
            if self.wants_labels:
                spelt = zip(named, form.by_column or self.task.labels, strict=True)
                return {name: pa.array(own).take(labels[:, at]) for (name, at), own in spelt}
            return {name: self.as_submitted(values[:, at]) for name, at in named}
        if form.classes is not None:
            shares = combine.certain(labels, self.task.width) if self.wants_labels else values
            return dict(zip(form.columns, combine.per_class(shares).T[form.classes], strict=True))
        if self.top:
            ranked = [spellings.take(column) for column in top_classes(values, self.top).T]
            return {form.columns[0]: pc.binary_join_element_wise(*ranked, " ")}
        if self.wants_labels or self.forces_labels:
            return {form.columns[0]: spellings.take(labels)}
        if self.task.kind == "multiclass":
            return dict(zip(self.task.classes, values.T, strict=True))
        return {form.columns[0]: self.as_submitted(values[:, 0])}


def file_names(names: list[str]) -> dict[str, str]:
    """Safe on every system, and distinct even where letter case is not."""
    files: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        stem = re.sub(r"[^\w+@=. -]|^[. -]", "_", name)[:60]
        if stem != name or stem.casefold() in taken or _DEVICE_NAMES.fullmatch(stem):
            stem = f"{stem.replace('.', '_')}-{digest(name)[:6]}"
        taken.add(stem.casefold())
        files[name] = f"{stem}.csv"
    return files
