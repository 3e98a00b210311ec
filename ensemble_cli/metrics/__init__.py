"""The metric registry."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.core.errors import RunError, SettingError, located, suggestion
from ensemble_cli.core.task import CLASSIFICATION, Array, Target, TaskKind
from ensemble_cli.metrics import definitions as d
from ensemble_cli.metrics.base import Metric, judge
from ensemble_cli.metrics.custom import custom_metric
from ensemble_cli.metrics.definitions import Judged
from ensemble_cli.metrics.likeness import with_aim

__all__ = ["DEFAULT_METRICS", "METRICS", "Judged", "Metric", "built_in", "find_metric", "judge"]


def _of_labels(
    function: Callable[[Array], float], tasks: tuple[TaskKind, ...] = CLASSIFICATION, **facts: Any
) -> Metric:
    def score(judged: Judged, weights: Array) -> float:
        return function(judged.confusion(weights))

    return Metric(function.__name__, score, "label", True, tasks, function, **facts)


def _of_values(name: str, function: Callable[[Judged, Array], float], **facts: Any) -> Metric:
    return Metric(name, function, "value", False, ("regression",), **facts)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", d.auc, "score", True, CLASSIFICATION, loss="pairs"),
        Metric("average_precision", d.average_precision, "score", True, CLASSIFICATION),
        Metric("gini", d.gini, "score", True, ("binary", "regression"), loss="pairs", listed=False),
        Metric("logloss", d.logloss, "probability", False, CLASSIFICATION, loss="log"),
        Metric("brier", d.mean_squared_error, "probability", False, CLASSIFICATION, loss="squared"),
        _of_labels(d.accuracy, loss="errors"),
        _of_labels(d.balanced_accuracy),
        _of_labels(d.f1, ("binary",)),
        _of_labels(d.f1_macro),
        _of_labels(d.mcc),
        _of_labels(d.quadratic_kappa, loss="kappa", ordinal=True),
        _of_values("rmse", d.rmse, loss="squared"),
        _of_values("mse", d.mean_squared_error, loss="squared", listed=False),
        _of_values("mae", d.mae, loss="absolute"),
        _of_values("rmsle", d.rmsle, loss="squared_log", non_negative=True),
        Metric("r2", d.r2, "value", True, ("regression",), loss="squared"),
        _of_values("smape", d.smape, loss="relative", listed=False),
        _of_values("mape", d.mape, loss="relative", listed=False),
        _of_values("median_ae", d.median_ae, loss="median", listed=False),
    )
}
DEFAULT_METRICS = {"binary": "auc", "multiclass": "logloss", "regression": "rmse"}
_SPELLINGS = {
    "auc": "roc_auc auc_roc auroc roc_auc_ovr area_under_the_roc_curve mean_auc mcauc",
    "average_precision": "ap pr_auc auc_pr auprc",
    "gini": "normalized_gini normalised_gini",
    "logloss": "cross_entropy mlogloss multi_logloss binary_logloss multiclass_loss",
    "brier": "brier_score_loss",
    "accuracy": "acc categorization_accuracy",
    "f1_macro": "macro_f1",
    "mcc": "matthews_corrcoef matthews_correlation_coefficient",
    "quadratic_kappa": "qwk quadratic_weighted_kappa",
    "rmse": "root_mean_squared_error mcrmse",
    "mse": "mean_squared_error l2",
    "mae": "mean_absolute_error l1",
    "rmsle": "root_mean_squared_log_error root_mean_squared_logarithmic_error",
    "r2": "r_squared",
    "smape": "symmetric_mean_absolute_percentage_error",
    "mape": "mean_absolute_percentage_error",
    "median_ae": "medae median_absolute_error",
}


def _plain(name: str) -> str:
    """scikit-learn's `neg_` only turns a loss's sign, and we know which way each one points."""
    return re.sub(r"^neg_|score$|[\s_-]", "", name.lower())


def built_in(name: Any) -> Metric | None:
    """The metric of that name, or None for a user's function."""
    if not isinstance(name, str) or ("@" not in name and usercode.is_import_path(name)):
        return None
    if match := re.fullmatch(r"map@([1-9]\d{0,3})", _plain(name)):
        top = int(match[1])
        return Metric(match[0], partial(d.map_at, top), "top", True, CLASSIFICATION, top=top)
    if match := re.fullmatch(r"(?:pinball|quantile)(?:loss)?@(0?\.\d*[1-9]\d*)", _plain(name)):
        return _pinball(float(match[1]))
    for own, metric in METRICS.items():
        if _plain(name) in map(_plain, [own, *_SPELLINGS.get(own, "").split()]):
            return metric
    hint = suggestion(name, [*METRICS, "map@3", "pinball@0.9"])
    if re.search("pinball|quantile", _plain(name)):
        hint = "Give a quantile between 0 and 1, as in pinball@0.9."
    raise SettingError(("metric",), f"is {name!r}, which is not a metric. {hint}")


def _pinball(quantile: float) -> Metric:
    function = partial(d.pinball, quantile)
    return _of_values(f"pinball@{quantile:g}", function, loss="quantile", quantile=quantile)


def _name_of(function: Any) -> str:
    """Never a built-in's, whose score has a column of its own."""
    name = getattr(function, "__name__", str(function))
    return f"{getattr(function, '__module__', 'own')}.{name}" if name in METRICS else name


def find_metric(name: Any, target: Target, folder: Path) -> Metric:
    name = name or DEFAULT_METRICS[target.task.kind]
    if metric := built_in(name):
        return _for_target(metric, target)
    with located("metric"):
        if isinstance(name, str):
            usercode.require_importable(name, folder)
            metric = custom_metric(name, usercode.load(name, folder), target)
        else:
            metric = custom_metric(_name_of(name), name, target)
    known = [METRICS[own] for own in ("rmse", "mae", "rmsle", "smape", "mape", "median_ae")]
    known += [_pinball(level / 20) for level in range(1, 20) if level != 10]
    with suppress(RunError):  # it may fail on made-up predictions that no model would give
        return with_aim(metric, target.each[0], known)
    return metric


def _for_target(metric: Metric, target: Target) -> Metric:
    name, kind = metric.name, target.task.kind
    if kind not in metric.tasks:
        hint = suggestion(name, [m.name for m in METRICS.values() if kind in m.tasks])
        raise SettingError(("metric",), f"is {name}, which cannot score a {kind} task. {hint}")
    if metric.top and target.task.targets:
        raise SettingError(("metric",), f"is {name}, which needs one target. Choose another.")
    if metric.non_negative and target.y.min() < 0:
        raise SettingError(("metric",), f"is {name}, but the target has negative values. Use rmse.")
    if metric.function is d.mape and not all(own.y[own.weights > 0].all() for own in target.each):
        raise SettingError(
            ("metric",), f"is {name}, which a target of 0 makes infinite. Use smape."
        )
    if target.task.is_regression and metric.needs == "score":  # the mean gives the best order
        return replace(metric, needs="value", loss="other", aim="squared")
    return metric
