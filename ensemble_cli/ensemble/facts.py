"""What the data and the metric tell the models: which are built in, and what the series are."""

import numpy as np

from ensemble_cli.config.schema import ModelSpec, SeriesSpec
from ensemble_cli.core.errors import SettingError, suggestion
from ensemble_cli.core.task import Target
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.series import reach_of, seasons_of, step_of, times_of
from ensemble_cli.metrics import Metric
from ensemble_cli.models import specs
from ensemble_cli.models.recasting import common_sets
from ensemble_cli.portfolios import Facts

_IN_COMMON_SETS = 0.97  # of the rows


def facts_of(dataset: Dataset, metric: Metric) -> Facts:
    target, task = dataset.workload.target, dataset.task
    kinds, y = [column.kind for column in dataset.columns if column.is_feature], target.y
    is_positive = task.is_regression and y.min() > 0
    skewed = is_positive and np.all(np.mean((y - y.mean(0)) ** 3, 0) > 0.8 * y.std(0) ** 3)
    return {
        "task": task.kind,
        "loss": metric.steering,
        "quantile": metric.quantile,
        "rows": len(y),
        "columns": len(kinds),
        "numbers": kinds.count("number") + kinds.count("date"),
        "categories": kinds.count("category"),
        "texts": kinds.count("text"),
        "classes": len(task.classes) or 1,
        "targets": len(dataset.targets),
        "positive_skew": int(skewed),
        "sign": "positive" if is_positive else "non_negative" if y.min() >= 0 else "any",
        "series": dataset.series.count if dataset.series else 0,
        "test_rows": 0 if dataset.workload.test is None else len(dataset.workload.test),
        "ordinal": int(metric.ordinal and task.kind == "multiclass"),
        "label_sets": _label_sets(target),
    }


def _label_sets(target: Target) -> int:
    """How many classes the targets would make, if they all but exclude each other; or else 0."""
    if not target.task.targets or target.task.is_regression or target.known is not None:
        return 0
    sets, share = common_sets(target.y)
    is_few = 2 < len(sets) <= 1.5 * len(target.task.targets) + 1
    return len(sets) if is_few and share >= _IN_COMMON_SETS else 0


def with_series(spec: ModelSpec, dataset: Dataset) -> ModelSpec:
    """With all that a forecasting recipe needs, so that it is part of the fits' keys."""
    if not specs.forecasts(spec):
        return spec
    if (folds := dataset.workload.folds).times is None:
        problem = "has a recipe that forecasts, which needs time folds."
        raise SettingError(("features",), f"{problem} Set `folds: {{time: COLUMN}}`.")
    by_folds = SeriesSpec.model_validate({"time": dataset.folds.spec.time})
    found = dataset.series.spec if dataset.series else by_folds
    series = found.model_copy(update=spec.series.changed() if spec.series else {})
    if series.keys is None:
        problem = "is required, since no columns give one row for each time."
        raise SettingError(("series", "keys"), f"{problem} List those that make a series, or [].")
    features = dataset.workload.features[spec.columns or slice(None)]
    for key, names, kinds in (("time", series.time, "fM"), ("keys", series.keys, "fO")):
        usable = [
            n for n, own in features.items() if own.dtype.kind in kinds and own.dtype != "str"
        ]
        if wrong := [name for name in names if name not in usable]:
            problem = f"has {wrong[0]!r}, which is not among the model's columns of that kind."
            raise SettingError(("series", key), f"{problem} {suggestion(wrong[0], usable)}")
    if series.seasons is None:
        times = times_of(features, series.time)
        step = step_of(np.unique(times[~np.isnan(times)]))
        series = series.model_copy(update={"seasons": seasons_of(features, series.time, step)})
    horizon = series.horizon or reach_of(dataset.folds, folds)
    return spec.model_copy(update={"series": series.model_copy(update={"horizon": horizon})})
