"""What one `run`, `oof` or `blend` works with."""

import time
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import SettingError, counted, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import digest
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.loading import load_dataset
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.metrics import Metric, built_in, find_metric
from ensemble_cli.models import UNTRAINED_TYPES
from ensemble_cli.outputs.folder import OutputFolder
from ensemble_cli.store.fits import Store
from ensemble_cli.tables.table import text_digest
from ensemble_cli.task import ALL_TASKS, Array, Task
from ensemble_cli.training.pools.base import Pool
from ensemble_cli.workflow.workers import Workers

_DOUBLE_PRECISION_CELLS = 150_000_000


@dataclass
class Session:
    project: Project
    workers: Workers
    listener: Listener
    dataset: Dataset
    metric: Metric
    store: Store
    started: float
    timings: dict[str, float] = field(default_factory=dict)
    member_count: int = 1

    @classmethod
    def open(
        cls, project: Project, listener: Listener, started: float, workers: Workers | None = None
    ) -> "Session":
        config, store = project.config, Store(project.store)
        known = built_in(config.metric)
        tasks = known.tasks if known else ALL_TASKS
        if known and config.task and config.task not in tasks:
            problem = (
                f"is {known.name}, which cannot score a {config.task} task. Change one of them."
            )
            raise SettingError(("metric",), problem)
        tasks = (config.task,) if config.task else tasks
        dataset = load_dataset(project, tasks, _reads_features(project), listener)
        metric = find_metric(config.metric, dataset.workload.target, project.folder)
        return cls(
            project,
            workers or Workers(project, listener),
            listener,
            dataset,
            metric,
            store,
            started,
        )

    @property
    def task(self) -> Task:
        return self.dataset.workload.target.task

    @cached_property
    def output(self) -> OutputFolder:
        return OutputFolder(self.project.output)

    @property
    def deadline(self) -> float | None:
        limit = self.project.config.time_limit
        return None if limit is None else self.started + limit

    def mark(self, stage: str) -> None:
        """Records the time since the stage before."""
        self.timings[stage] = round(time.monotonic() - self.started - sum(self.timings.values()), 3)

    @property
    def pool(self) -> Pool:
        return self.workers.pool

    @cached_property
    def format(self) -> Format:
        metric, dataset = self.metric, self.dataset
        wants_labels, non_negative = metric.needs == "label", metric.name == "rmsle"
        return Format(
            dataset.form, self.task, dataset.target_name, wants_labels, metric.top, non_negative
        )

    @property
    def cells(self) -> int:
        """The values in one member's predictions."""
        test = self.dataset.test
        return (
            len(self.dataset.workload.scored) + (len(test.ids) if test else 0)
        ) * self.task.width

    def compact(self, values: Array) -> Array:
        """Very large blends are held in single precision, as is whatever came in it."""
        is_huge = self.member_count * self.cells > _DOUBLE_PRECISION_CELLS
        return np.ascontiguousarray(values, dtype=np.float32 if is_huge else values.dtype)

    @cached_property
    def fingerprints(self) -> dict[str, str | None]:
        workload, rows = self.dataset.workload, len(self.dataset.train.ids)
        ids = self.dataset.train.ids if self.dataset.train.id_name else self.dataset.train.ids[:0]
        return {
            "labels": digest(workload.target.y[:rows], self.task.width, text_digest(ids)),
            "target": digest(workload.target_fingerprint, self.task.classes),
            "columns": digest(workload.column_fingerprints),
            "folds": digest(workload.folds.labels[:, :rows]),
            "test": self.dataset.test_file,
        }

    def describe(self, metric: str | None = None) -> None:
        """A few lines on how the data was read."""
        dataset, task, folds = self.dataset, self.task, self.dataset.workload.folds
        sizes = f"{dataset.train.name}: {counted(len(dataset.train.ids), 'row')}"
        extra = len(dataset.workload.target) - len(dataset.train.ids)
        sizes += f" and {extra:,} extra" if extra else ""
        sizes += (
            f"; {dataset.test.name}: {counted(len(dataset.test.ids), 'row')}"
            if dataset.test
            else ""
        )
        classes = (
            f"positive: {task.classes[-1]}" if task.kind == "binary" else some(task.classes, 6)
        )
        detail = f" ({classes})" if classes else ""
        self.listener.say(sizes)
        self.listener.say(
            f"Target {dataset.target_name}: {task.kind}{detail}, by {metric or self.metric.name}, "
            f"on {counted(folds.count, 'fold')}"
        )
        if dataset.folds.why:
            self.listener.say(dataset.folds.line)
        if built_in(self.project.config.metric) is None and self.project.config.metric:
            better = "higher" if self.metric.greater_is_better else "lower"
            self.listener.say(
                f"  It is given {self.metric.needs} predictions, and {better} is better."
            )
        for kind, names in columns_by_kind(dataset).items():
            lines = [f"  {kind} ({len(names)}): {some(names, count)}" for count in range(12, 0, -1)]
            self.listener.say(next((line for line in lines if len(line) <= 80), lines[-1]))


def columns_by_kind(dataset: Dataset) -> dict[str, list[str]]:
    kinds: dict[str, list[str]] = {}
    if id_name := dataset.train.id_name or (dataset.test and dataset.test.id_name):
        kinds["id"] = [id_name]
    for column in dataset.columns:
        kind = column.kind if column.is_feature else f"left out as {column.kind}"
        kinds.setdefault(kind, []).append(column.name)
    return kinds


def _reads_features(project: Project) -> bool:
    config = project.config
    trains = any(str(model.type) not in UNTRAINED_TYPES for model in config.models.values())
    passes = any(ensemble.passthrough for ensemble in (config.ensembles or {}).values())
    return trains or passes or not config.models or config.portfolio not in (None, "none")
