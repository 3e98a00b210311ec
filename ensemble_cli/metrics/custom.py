"""A user's function as a metric. Trial calls show its direction and what it takes."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemble_cli.errors import SettingError
from ensemble_cli.metrics.base import Metric, Needs
from ensemble_cli.metrics.definitions import Judged
from ensemble_cli.task import Array, Target


def custom_metric(name: str, function: Any, target: Target) -> Metric:
    if not callable(function) or isinstance(function, type):
        raise SettingError((), f"is {name!r}, which is not a function of (y_true, y_pred).")
    if target.weight is not None and "sample_weight" not in inspect.signature(function).parameters:
        raise SettingError((), f"is {name!r}, which needs a sample_weight for data.weight.")
    trial = target.take(
        np.r_[np.unique(target.y, return_index=True)[1][:1000], : len(target)][:3000]
    )
    options: list[Needs] = ["value"] if target.task.is_regression else ["probability", "label"]
    problem = "it scores good and bad predictions alike"
    for needs in options:
        scorer = _scorer(function, needs)
        try:
            good, bad = (scorer(Judged(trial, v), trial.weights) for v in _good_and_bad(trial))
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            continue
        if abs(good - bad) > 0:
            return Metric(name, scorer, needs, good > bad, (target.task.kind,))
    raise SettingError((), f"is {name!r}, but a trial call (y_true, y_pred) failed: {problem}.")


def _good_and_bad(target: Target) -> tuple[Array, Array]:
    good = target.as_prediction()
    if not target.task.is_regression:
        good = 0.9 * good + 0.1 / len(target.task.classes)
    return good, np.random.default_rng(0).permutation(good)


def _scorer(function: Callable[..., float], needs: Needs) -> Callable[[Judged, Array], float]:
    def score(judged: Judged, weights: Array) -> float:
        values = judged.values[:, 0] if judged.values.shape[1] == 1 else judged.values
        predicted, rows = judged.decided if needs == "label" else values, weights > 0
        weighted = {} if judged.target.weight is None else {"sample_weight": weights[rows]}
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(function(judged.target.y[rows], predicted[rows], **weighted))
        except ValueError:
            if rows.all():
                raise
            return np.nan  # a part of the rows may lack a class

    return score
