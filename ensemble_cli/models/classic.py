"""scikit-learn's classic models: what they cost, and what sets some of them apart."""

from dataclasses import dataclass
from math import log2
from typing import Any

import numpy as np

from ensemble_cli.core.calibration import calibrated
from ensemble_cli.core.combine import softmax
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Task
from ensemble_cli.models.base import Learner, Size, Training
from ensemble_cli.models.boosting import histogram_seconds
from ensemble_cli.models.params import number
from ensemble_cli.models.scikit import Estimator, Scikit

_MOST_NATIVE_LEVELS = 255


@stored("linear")
@dataclass
class Lines(Learner):
    """Bare coefficients, which no release of scikit-learn can outdate."""

    slopes: Array
    intercepts: Array
    task: Task
    calibration: Array | None

    @classmethod
    def of(cls, fitted: Estimator) -> "Lines":
        intercepts = np.asarray(fitted.estimator.intercept_)
        return cls(np.asarray(fitted.estimator.coef_), intercepts, fitted.task, fitted.calibration)

    def predict(self, x: Array, threads: int) -> Array:
        if np.isnan(margins := (x @ self.slopes.T + self.intercepts).reshape(len(x), -1)).any():
            raise ValueError("a linear model with `features: raw` takes no missing values")
        if self.calibration is None:
            return margins if self.task.is_regression else softmax(margins)
        if margins.shape[1] < self.task.width:
            margins = np.hstack([-margins, margins])
        return calibrated(margins, self.calibration)

    def coefficients(self) -> Array:
        slopes = np.atleast_2d(self.slopes)
        return np.c_[slopes, np.zeros(len(slopes)) + self.intercepts]


class Unseeded(Scikit):
    seeded = False


class Linear(Unseeded):
    is_linear = True

    def fit(self, training: Training) -> Lines:
        return Lines.of(super().fit(training))  # type: ignore[arg-type]


class Histogram(Scikit):
    encoding = "codes"

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        return histogram_seconds(size, params)

    def adapt(self, estimator: Any, training: Training) -> None:
        estimator.set_params(**_histogram_settings(training))


def _histogram_settings(training: Training) -> dict[str, Any]:
    native = [
        c for c in training.categorical if len(np.unique(training.x[:, c])) <= _MOST_NATIVE_LEVELS
    ]
    target = training.target
    # Its own stopping split is stratified and random: it would break groups and time order.
    splittable = target.groups is None and not training.context.in_time_order
    splittable &= target.task.is_regression or bool(np.bincount(target.y).min() > 1)
    given = training.params
    if str(training.spec.params.get("categorical_features", "from_dtype")) != "from_dtype":
        native = given.get("categorical_features", [])
    settings = {"early_stopping": given.get("early_stopping", splittable and "auto")}
    if given.get("interaction_cst") and _has_names(training.spec.params["interaction_cst"]):
        # It moves the categories to the front, and then reads these positions as they stand.
        order = sorted(range(training.x.shape[1]), key=lambda place: place not in native)
        settings["interaction_cst"] = [list(map(order.index, g)) for g in given["interaction_cst"]]
    return settings | {"categorical_features": native or None}


def _has_names(groups: Any) -> bool:
    listed = groups if isinstance(groups, list | tuple) else ()
    return any(isinstance(column, str) for group in listed for column in group)


class Tree(Scikit):
    encoding = "codes"

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        return size.cells * log2(size.rows + 1) * 1.5e-8


class AdaBoost(Tree):
    encoding = "filled"

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        return number(params, 50, "n_estimators") * super().seconds(size, params) / 4


class Perceptron(Scikit):
    scales_target = True

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        return size.rows * number(params, 200, "max_iter") * 2e-6


class Neighbours(Unseeded):
    takes_weights = False

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        return size.rows**2 * (size.one_hot_cells / size.rows + 30) * 4e-11


class SupportVectors(Unseeded):
    scales_target = True

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        return size.rows**2 * (size.one_hot_cells / size.rows + 20) * 1.2e-9
