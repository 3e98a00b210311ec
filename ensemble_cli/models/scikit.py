"""scikit-learn's estimators, and users' own in the same style."""

import importlib
import inspect
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.calibration import calibrated, learn_calibration
from ensemble_cli.core.combine import certain
from ensemble_cli.core.errors import SettingError
from ensemble_cli.features import FRAME
from ensemble_cli.features.encoding import Dtypes
from ensemble_cli.models import frames
from ensemble_cli.models.base import (
    Context,
    Fit,
    Learner,
    by_class_index,
    check_names,
    class_weights,
)
from ensemble_cli.models.per_column import Layout, for_xgboost, placed
from ensemble_cli.models.specs import SEED_NAMES, library_params, own_seed, recipes
from ensemble_cli.task import Array, Target, Task

# type: (module, classifier, regressor)
_CLASSES = {
    "hist_gradient_boosting": (
        "ensemble",
        "HistGradientBoostingClassifier",
        "HistGradientBoostingRegressor",
    ),
    "adaboost": ("ensemble", "AdaBoostClassifier", "AdaBoostRegressor"),
    "decision_tree": ("tree", "DecisionTreeClassifier", "DecisionTreeRegressor"),
    "random_forest": ("ensemble", "RandomForestClassifier", "RandomForestRegressor"),
    "extra_trees": ("ensemble", "ExtraTreesClassifier", "ExtraTreesRegressor"),
    "logistic": ("linear_model", "LogisticRegression", ""),
    "ridge": ("linear_model", "RidgeClassifier", "Ridge"),
    "mlp": ("neural_network", "MLPClassifier", "MLPRegressor"),
    "knn": ("neighbors", "KNeighborsClassifier", "KNeighborsRegressor"),
    "svm": ("svm", "SVC", "SVR"),
    "naive_bayes": ("naive_bayes", "GaussianNB", ""),
}
_MOST_NATIVE_LEVELS = 255


@dataclass
class Estimator(Learner):
    estimator: Any
    task: Task
    calibration: Array | None = None

    def predict(self, x: Array, threads: int) -> Array:
        if self.calibration is not None:
            return calibrated(self.margins(x), self.calibration)
        if self.task.is_regression:
            return np.asarray(self.estimator.predict(x), dtype=float)
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(x))
        return certain(np.asarray(self.estimator.predict(x), dtype=int), self.task.width)

    def margins(self, x: Array) -> Array:
        margins = np.asarray(self.estimator.decision_function(x)).reshape(len(x), -1)
        return np.hstack([-margins, margins]) if margins.shape[1] < self.task.width else margins

    def coefficients(self) -> Array | None:
        if not hasattr(self.estimator, "coef_"):
            return None
        slopes = np.atleast_2d(self.estimator.coef_)
        return np.c_[slopes, np.zeros(len(slopes)) + getattr(self.estimator, "intercept_", 0)]


def check(spec: ModelSpec, task: Task, context: Context) -> None:
    estimator = build(spec, task, context)
    place_columns(estimator, spec, Layout(context.columns, context.columns))
    if isinstance(estimator, BaseEstimator):
        if (is_classifier if task.is_regression else is_regressor)(estimator):
            raise SettingError(
                ("type",), f"is {spec.type!r:.60}, which does not suit a {task.kind} task."
            )
        _check_values(estimator, spec)
    if context.columns and not recipes(spec):
        frames.check_columns(estimator, context.columns)
    if context.weighted and not has_fit_parameter(_last_step(estimator)[1], "sample_weight"):
        problem = f"is {spec.type!r:.60}, which cannot take the row weights of data.weight."
        raise SettingError(("type",), f"{problem} Remove the model or the weights.")


def wanted_dtypes(spec: ModelSpec, task: Task, context: Context) -> Dtypes | None:
    return frames.wanted_dtypes(build(spec, task, context), context.columns, FRAME in spec.features)


def named_columns(spec: ModelSpec, task: Task, context: Context) -> list[str]:
    return frames.named_columns(build(spec, task, context))


def place_columns(estimator: Any, spec: ModelSpec, layout: Layout) -> None:
    if layout.columns and (params := placed(library_params(spec), layout)):
        is_xgboost = type(estimator).__module__.startswith("xgboost")
        estimator.set_params(**for_xgboost(params) if is_xgboost else params)


def _check_values(estimator: Any, spec: ModelSpec) -> None:
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except (ValueError, TypeError) as error:
        named = [name for name in spec.params if repr(name) in str(error)]
        raise SettingError(("params", *named[:1]), f"is not valid: {error}") from None


def build(spec: ModelSpec, task: Task, context: Context) -> Any:
    """An unfitted estimator with the run's seed, on the threads that it was given."""
    source, params = _source(spec, task, context), by_class_index(spec.params, task)
    if not isinstance(source, type):
        return _copied(source, params, task, context)
    accepted = _parameters_of(source, params)
    seeds = [name for name in SEED_NAMES if name in params] or ["random_state"]
    ours = {"n_jobs": context.threads, "thread_count": 1, "allow_writing_files": False}
    if context.threads == 1 and _is_scikit(source) and "n_jobs" not in params:
        del ours["n_jobs"]  # one is the default, and some estimators warn when it is set
    ours |= dict.fromkeys(seeds, context.seed)
    try:
        return source(**params | {name: value for name, value in ours.items() if name in accepted})
    except Exception as error:
        raise SettingError(("params",), f"do not make a {source.__name__}: {error}") from None


def _parameters_of(source: type, given: dict[str, Any]) -> set[str]:
    named = inspect.signature(source).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in named.values()):
        check_names(given, named, source.__name__)
        return set(named)
    with suppress(Exception):  # it takes anything, and may pass it on to a parent class
        return {*named, *given, *source().get_params()}
    return {*named, *given}


def _is_scikit(source: type) -> bool:
    return source.__module__.startswith("sklearn.")


def _copied(source: Any, params: dict[str, Any], task: Task, context: Context) -> Any:
    if not hasattr(source, "get_params"):
        check_names(params, (), type(source).__name__)
        return deepcopy(source)
    current = source.get_params()
    check_names(params, current, type(source).__name__)
    ours = by_class_index(class_weights(current), task) | _catboost_defaults(source, context)
    for name, value in (current | params).items():
        is_seed = name.rpartition("__")[2] in SEED_NAMES
        if is_seed and (value is None or (name not in params and value == own_seed(source))):
            ours[name] = context.seed
        elif name.endswith("n_jobs") and (value or not _is_scikit(type(source))):
            ours[name] = context.threads
        elif name in params:
            ours[name] = context.seed if name in SEED_NAMES else value
    return _unfitted(source).set_params(**ours)


def _unfitted(source: Any) -> Any:
    try:
        return clone(source)
    except RuntimeError:  # CatBoost copies the lists that it is given, which `clone` forbids
        return deepcopy(source)


def _catboost_defaults(source: Any, context: Context) -> dict[str, Any]:
    """Its estimators list only the parameters that were given, so a missing seed is not seen."""
    ours: dict[str, Any] = {}
    for name, part in {"": source, **source.get_params()}.items():
        if type(part).__module__.startswith("catboost"):
            prefix = name and f"{name}__"
            ours[f"{prefix}allow_writing_files"] = False
            if not part.get_params().keys() & SEED_NAMES:
                ours[f"{prefix}random_state"] = context.seed
    return ours


def _source(spec: ModelSpec, task: Task, context: Context) -> Any:
    """A class or an object, once it is known to be an estimator."""
    source = spec.type
    if isinstance(source, str) and source in _CLASSES:
        module, classifier, regressor = _CLASSES[source]
        name = regressor if task.is_regression else classifier
        return getattr(importlib.import_module(f"sklearn.{module}"), name)
    if isinstance(source, str):
        try:
            source = usercode.load(source, context.folder)
        except SettingError as error:
            raise error.under("type") from None
    predicts = hasattr(source, "predict") or hasattr(source, "predict_proba")
    if not (
        hasattr(source, "fit") and predicts and (isinstance(source, type) or source is spec.type)
    ):
        problem = f"is {spec.type!r:.60}, which is not an estimator class with fit and predict."
        raise SettingError(("type",), problem)
    return source


def _last_step(estimator: Any) -> tuple[str, Any]:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator


def fit(fit: Fit) -> Estimator:
    learner = _fitted(fit, fit.x, fit.target)
    has_margins_only = hasattr(learner.estimator, "decision_function") and not hasattr(
        learner.estimator, "predict_proba"
    )
    if has_margins_only and not fit.target.task.is_regression:
        learner.calibration = _calibration(fit)
    return learner


def _fitted(fit: Fit, x: Any, target: Target) -> Estimator:
    estimator = build(fit.spec, target.task, fit.context)
    place_columns(estimator, fit.spec, fit.layout)
    if fit.spec.type == "hist_gradient_boosting":
        estimator.set_params(**_histogram_settings(fit))
    prefix = _last_step(estimator)[0]
    weights = {} if target.weight is None else {f"{prefix}sample_weight": target.weight}
    estimator.fit(x, target.y, **weights)
    return Estimator(estimator, target.task)


def _histogram_settings(fit: Fit) -> dict[str, Any]:
    native = [c for c in fit.categorical if len(np.unique(fit.x[:, c])) <= _MOST_NATIVE_LEVELS]
    target = fit.target
    # Its own stopping split is stratified and random: it would break groups and time order.
    splittable = target.groups is None and not fit.context.in_time_order
    splittable &= target.task.is_regression or bool(np.bincount(target.y).min() > 1)
    given = fit.params
    if str(fit.spec.params.get("categorical_features", "from_dtype")) != "from_dtype":
        native = given.get("categorical_features", [])
    settings = {"early_stopping": given.get("early_stopping", splittable and "auto")}
    if given.get("interaction_cst") and _has_names(fit.spec.params["interaction_cst"]):
        # It moves the categories to the front, and then reads these positions as they stand.
        order = sorted(range(fit.x.shape[1]), key=lambda place: place not in native)
        settings["interaction_cst"] = [list(map(order.index, g)) for g in given["interaction_cst"]]
    return settings | {"categorical_features": native or None}


def _has_names(groups: Any) -> bool:
    listed = groups if isinstance(groups, list | tuple) else ()
    return any(isinstance(column, str) for group in listed for column in group)


def _calibration(fit: Fit) -> Array:
    """Learnt on a quarter of the training rows, by a copy that was fitted on the rest."""
    target = fit.target
    held = target.random_parts(4) == 0
    if fit.context.in_time_order:
        held = np.arange(len(target)) >= 0.75 * len(target)
    held[np.unique(target.y, return_index=True)[1]] = False  # the copy must know every class
    if not held.any():
        return np.r_[1.0, np.zeros(target.task.width)]
    inner = _fitted(fit, fit.x[~held], target.take(~held))
    return learn_calibration(inner.margins(fit.x[held]), target.take(held))
