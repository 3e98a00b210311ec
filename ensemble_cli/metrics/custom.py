"""A user's function as a metric. Trial calls show its direction and what it takes."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ensemble_cli.core.errors import RunError, SettingError
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.metrics.base import Metric, Needs
from ensemble_cli.metrics.definitions import Judged


def custom_metric(name: str, function: Any, target: Target) -> Metric:
    if not callable(function) or isinstance(function, type):
        raise SettingError((), f"is {name!r}, which is not a function of (y_true, y_pred).")
    if target.weight is not None and "sample_weight" not in inspect.signature(function).parameters:
        raise SettingError((), f"is {name!r}, which needs a sample_weight for data.weight.")
    is_weighted, target = target.weight is not None, target.each[0]
    firsts = np.unique(target.y, return_index=True)[1][:1000]
    trial = target.take(np.r_[firsts, : len(target)][:3000])
    options: list[Needs] = ["value"] if target.task.is_regression else ["probability", "label"]
    problem = "it scores good and bad predictions alike"
    for needs in options[-1:] if getattr(function, "needs_labels", False) else options:
        call = partial(_call, function, needs, is_weighted)
        try:
            good, bad = (call(Judged(trial, v), trial.weights) for v in _good_and_bad(trial))
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            continue
        if abs(good - bad) > 0:
            tasks = (target.task.kind,)
            return Metric(name, partial(_or_blank, name, call), needs, good > bad, tasks)
    raise SettingError((), f"is {name!r}, but a trial call (y_true, y_pred) failed: {problem}.")


def _good_and_bad(target: Target) -> tuple[Array, Array]:
    good = target.as_prediction()
    if not target.task.is_regression:
        good = 0.9 * good + 0.1 / len(target.task.classes)
    return good, np.random.default_rng(0).permutation(good)


def _call(
    function: Callable[..., float], needs: Needs, is_weighted: bool, judged: Judged, weights: Array
) -> float:
    target, rows = judged.target, weights > 0
    truth, predicted = (
        target.y,
        judged.values[:, 0] if judged.values.shape[1] == 1 else judged.values,
    )
    if needs == "label":
        truth, predicted = (_as_numbers(target.task)[y] for y in (truth, judged.decided))
    weighted = {"sample_weight": weights[rows]} if is_weighted else {}
    with warnings.catch_warnings(action="ignore"):
        return float(function(truth[rows], predicted[rows], **weighted))


def _as_numbers(task: Task) -> Array:
    """Whole-number labels of a multiclass task stand for themselves; others, for their place."""
    if task.kind == "multiclass" and all(label.lstrip("-").isdecimal() for label in task.classes):
        return np.array([int(label) for label in task.classes])
    return np.arange(len(task.classes))


def _or_blank(name: str, call: Callable[..., float], judged: Judged, weights: Array) -> float:
    try:
        return call(judged, weights)
    except ValueError:  # rows that lack a class, or predictions outside the metric's range
        return np.nan
    except Exception as error:
        raise RunError(f"The metric {name} failed: {type(error).__name__}: {error}") from None
