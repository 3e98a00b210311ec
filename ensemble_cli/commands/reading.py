"""Reads a project's data and metric, and says how they were read."""

from dataclasses import replace

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import SettingError, counted, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import ALL_TASKS
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.loading import load_dataset
from ensemble_cli.metrics import Metric, built_in, find_metric
from ensemble_cli.models import UNTRAINED_TYPES

_LEAST_SPREAD, _LARGE = 20, 100
_AIMS = {
    "squared": "a squared error",
    "squared_log": "a squared error of logarithms",
    "absolute": "an absolute error",
    "relative": "a relative error",
    "median": "one that counts near hits",
    "quantile": "the loss of the {:g} quantile",
}


def read(project: Project, listener: Listener) -> tuple[Dataset, Metric]:
    config, known = project.config, built_in(project.config.metric)
    tasks = known.tasks if known else ALL_TASKS
    if known and config.task and config.task not in tasks:
        problem = f"is {known.name}, which cannot score a {config.task} task. Change one of them."
        raise SettingError(("metric",), problem)
    tasks = (config.task,) if config.task else tasks
    dataset = load_dataset(project, tasks, _reads_features(project), listener)
    metric = find_metric(config.metric, dataset.workload.target, project.folder)
    is_whole = _submits_whole_numbers(config.data.whole, dataset, metric)
    return dataset, replace(metric, whole=is_whole)


def _submits_whole_numbers(given: bool | None, dataset: Dataset, metric: Metric) -> bool:
    """A sample of whole numbers may be a mere placeholder, so it counts only where rounding costs
    next to nothing: the best prediction is one of the target's values, or those are large."""
    if given and not dataset.task.is_regression:
        raise SettingError(("data", "whole"), "is for regression. Remove it.")
    if given is not None or not shows_whole_numbers(dataset):
        return bool(given)
    y = dataset.workload.target.y
    are_spread = np.all(y.std(axis=0) >= _LEAST_SPREAD)
    are_large = are_spread and (metric.loss == "squared" or np.median(np.abs(y)) >= _LARGE)
    return metric.steering in ("absolute", "relative", "quantile") or bool(are_large)


def shows_whole_numbers(dataset: Dataset) -> bool:
    """Whether both the sample and the target have nothing else."""
    is_quantity = dataset.task.is_regression and dataset.form.shows_whole
    return is_quantity and not (dataset.workload.target.y % 1).any()


def _reads_features(project: Project) -> bool:
    config = project.config
    trains = any(str(model.type) not in UNTRAINED_TYPES for model in config.models.values())
    passes = any(ensemble.passthrough for ensemble in (config.ensembles or {}).values())
    return trains or passes or not config.models or config.portfolio not in (None, "none")


def describe(project: Project, dataset: Dataset, metric: Metric, listener: Listener) -> None:
    task, train, test, say = dataset.task, dataset.train, dataset.test, listener.say
    sizes = f"{train.name}: {counted(len(train.ids), 'row')}"
    extra = len(dataset.workload.target) - len(train.ids)
    sizes += f" and {extra:,} extra" if extra else ""
    say(f"{sizes}; {test.name}: {counted(len(test.ids), 'row')}" if test else sizes)
    classes = some(task.classes, 6)
    if task.kind == "binary":
        classes = f"positive: {some(dict.fromkeys(own.classes[-1] for own in task.each))}"
    detail = f" ({classes})" if classes else ""
    which = f"{len(task.targets)} targets," if task.targets else "Target"
    folds = counted(dataset.workload.folds.count, "fold")
    say(f"{which} {dataset.target_name}: {task.kind}{detail}, by {metric.name}, on {folds}")
    if dataset.folds.why:
        say(dataset.folds.line)
    if project.config.metric and built_in(project.config.metric) is None:
        better = "higher" if metric.greater_is_better else "lower"
        say(f"  It is given {metric.needs} predictions, and {better} is better.")
        if metric.aim:
            say(f"  Built-in models take it for {_AIMS[metric.aim].format(metric.quantile)}.")
    if metric.whole:
        say("  Predictions are rounded to whole numbers (data.whole).")
    if dataset.series:
        say(f"  {dataset.series}")
    for kind, names in dataset.columns_by_kind().items():
        lines = [f"  {kind} ({len(names)}): {some(names, count)}" for count in range(12, 0, -1)]
        say(next((line for line in lines if len(line) <= 80), lines[-1]))
