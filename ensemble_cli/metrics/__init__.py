"""The metric registry."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.core.errors import SettingError, located, suggestion
from ensemble_cli.core.task import CLASSIFICATION, Array, Target, TaskKind
from ensemble_cli.metrics import definitions as d
from ensemble_cli.metrics.base import Metric, judge
from ensemble_cli.metrics.custom import custom_metric
from ensemble_cli.metrics.definitions import Judged

__all__ = ["DEFAULT_METRICS", "METRICS", "Judged", "Metric", "built_in", "find_metric", "judge"]


def _of_labels(
    function: Callable[[Array], float], tasks: tuple[TaskKind, ...] = CLASSIFICATION, **facts: Any
) -> Metric:
    def score(judged: Judged, weights: Array) -> float:
        return function(judged.confusion(weights))

    return Metric(function.__name__, score, "label", True, tasks, function, **facts)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", d.auc, "score", True, CLASSIFICATION, loss="pairs"),
        Metric("average_precision", d.average_precision, "score", True, CLASSIFICATION),
        Metric("logloss", d.logloss, "probability", False, CLASSIFICATION, loss="log"),
        Metric("brier", d.mean_squared_error, "probability", False, CLASSIFICATION, loss="squared"),
        _of_labels(d.accuracy, loss="errors"),
        _of_labels(d.balanced_accuracy),
        _of_labels(d.f1, ("binary",)),
        _of_labels(d.f1_macro),
        _of_labels(d.mcc),
        _of_labels(d.quadratic_kappa, ordinal=True),
        Metric("rmse", d.rmse, "value", False, ("regression",), loss="squared"),
        Metric("mae", d.mae, "value", False, ("regression",), loss="absolute"),
        Metric(
            "rmsle", d.rmsle, "value", False, ("regression",), loss="squared_log", non_negative=True
        ),
        Metric("r2", d.r2, "value", True, ("regression",), loss="squared"),
    )
}
DEFAULT_METRICS = {"binary": "auc", "multiclass": "logloss", "regression": "rmse"}


def built_in(name: Any) -> Metric | None:
    """The metric of that name, or None for a user's function."""
    if not isinstance(name, str) or usercode.is_import_path(name):
        return None
    if match := re.fullmatch(r"map@([1-9]\d{0,3})", name):
        top = int(match[1])
        return Metric(name, partial(d.map_at, top), "top", True, CLASSIFICATION, top=top)
    if name not in METRICS:
        hint = suggestion(name, [*METRICS, "map@3"])
        raise SettingError(("metric",), f"is {name!r}, which is not a metric. {hint}")
    return METRICS[name]


def _name_of(function: Any) -> str:
    """Never a built-in's, whose score has a column of its own."""
    name = getattr(function, "__name__", str(function))
    return f"{getattr(function, '__module__', 'own')}.{name}" if name in METRICS else name


def find_metric(name: Any, target: Target, folder: Path) -> Metric:
    kind = target.task.kind
    name = name or DEFAULT_METRICS[kind]
    if (metric := built_in(name)) is None:
        with located("metric"):
            if isinstance(name, str):
                usercode.require_importable(name, folder)
                return custom_metric(name, usercode.load(name, folder), target)
            return custom_metric(_name_of(name), name, target)
    if kind not in metric.tasks:
        hint = suggestion(name, [m.name for m in METRICS.values() if kind in m.tasks])
        raise SettingError(("metric",), f"is {name}, which cannot score a {kind} task. {hint}")
    if metric.non_negative and target.y.min() < 0:
        raise SettingError(("metric",), f"is {name}, but the target has negative values. Use rmse.")
    return metric
