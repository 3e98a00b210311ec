"""scikit-learn's estimators, and users' own in the same style."""

import importlib
import inspect
import re
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.calibration import calibrated, learn_calibration
from ensemble_cli.core.combine import certain
from ensemble_cli.core.compiling import Late
from ensemble_cli.core.errors import SettingError, located
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import ALL_TASKS, CLASSIFICATION, Array, Target, Task
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.models.base import Context, Learner, ModelType, Training
from ensemble_cli.models.params import (
    SEED_NAMES,
    by_class_index,
    check_names,
    class_weights,
    object_params,
    own_seed,
)
from ensemble_cli.models.per_column import Layout, for_xgboost, placed

if TYPE_CHECKING:
    from ensemble_cli.features.encoding import Dtypes

sklearn, frames = Late("sklearn.base"), Late("ensemble_cli.models.frames")
_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")


@stored("estimator")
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


@dataclass
class Scikit(ModelType):
    """`classes` names a classifier and any regressor; `Tree*` is short for the usual two names."""

    about: str
    classes: str
    encoding = "scaled"

    def __post_init__(self) -> None:
        module, _, names = self.classes.partition(".")
        self.names = re.sub(r"(\w*)\*", r"\1Classifier \1Regressor", names).split()
        self.modules = (f"sklearn.{module}",)
        self.tasks = CLASSIFICATION if len(self.names) == 1 else ALL_TASKS

    def source(self, spec: ModelSpec, task: Task, context: Context) -> Any:
        return getattr(importlib.import_module(self.modules[0]), self.names[task.is_regression])

    def adapt(self, estimator: Any, training: Training) -> None:
        """Sets what depends on the rows."""

    def fit(self, training: Training) -> Learner:
        learner = self._fitted(training, training.x, training.target)
        has = partial(hasattr, learner.estimator)
        has_margins_only = has("decision_function") and not has("predict_proba")
        if has_margins_only and not training.target.task.is_regression:
            learner.calibration = self._calibration(training)
        return learner

    def _fitted(self, training: Training, x: Any, target: Target) -> Estimator:
        estimator = self.build(training.spec, target.task, training.context)
        self.place_columns(estimator, training.spec, training.layout)
        self.adapt(estimator, training)
        prefix = _last_step(estimator)[0]
        weights = {} if target.weight is None else {f"{prefix}sample_weight": target.weight}
        estimator.fit(x, target.y, **weights)
        return Estimator(estimator, target.task)

    def _calibration(self, training: Training) -> Array:
        """Learnt on a quarter of the training rows, by a copy that was fitted on the rest."""
        target = training.target
        held = target.random_parts(4) == 0
        if training.context.in_time_order:
            held = np.arange(len(target)) >= 0.75 * len(target)
        held[np.unique(target.y, return_index=True)[1]] = False  # the copy must know every class
        if not held.any():
            return np.r_[1.0, np.zeros(target.task.width)]
        inner = self._fitted(training, training.x[~held], target.take(~held))
        return learn_calibration(inner.margins(training.x[held]), target.take(held))

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        estimator = self.build(spec, task, context)
        self.place_columns(estimator, spec, Layout(context.columns, context.columns))
        if isinstance(estimator, sklearn.BaseEstimator):
            if (sklearn.is_classifier if task.is_regression else sklearn.is_regressor)(estimator):
                problem = f"is {spec.type!r:.60}, which does not suit a {task.kind} task."
                raise SettingError(("type",), problem)
            _check_values(estimator, spec)
        if context.columns and all(name in (RAW, FRAME) for name in spec.features):
            frames.check_columns(estimator, context.columns)
        from sklearn.utils.validation import has_fit_parameter

        if context.weighted and not has_fit_parameter(_last_step(estimator)[1], "sample_weight"):
            problem = f"is {spec.type!r:.60}, which cannot take the row weights of data.weight."
            raise SettingError(("type",), f"{problem} Remove the model or the weights.")

    def build(self, spec: ModelSpec, task: Task, context: Context) -> Any:
        """An unfitted estimator with the run's seed, on the threads that it was given."""
        source, params = self.source(spec, task, context), by_class_index(spec.params, task)
        if not isinstance(source, type):
            return _copied(source, params, task, context)
        accepted = _parameters_of(source, params)
        seeds = [name for name in SEED_NAMES if name in params] or ["random_state"]
        ours = {"n_jobs": context.threads, "thread_count": 1, "allow_writing_files": False}
        if context.threads == 1 and _is_scikit(source) and "n_jobs" not in params:
            del ours["n_jobs"]  # one is the default, and some estimators warn when it is set
        ours |= dict.fromkeys(seeds, context.seed)
        try:
            return source(**params | {key: ours[key] for key in ours.keys() & accepted})
        except Exception as error:
            raise SettingError(("params",), f"do not make a {source.__name__}: {error}") from None

    def place_columns(self, estimator: Any, spec: ModelSpec, layout: Layout) -> None:
        if layout.columns and (params := placed(self.library_params(spec), layout)):
            is_xgboost = type(estimator).__module__.startswith("xgboost")
            estimator.set_params(**for_xgboost(params) if is_xgboost else params)


class OwnEstimator(Scikit):
    is_own = True

    def source(self, spec: ModelSpec, task: Task, context: Context) -> Any:
        """A class or an object, once it is known to be an estimator."""
        source = spec.type
        if isinstance(source, str):
            with located("type"):
                source = usercode.load(source, context.folder)
        predicts = hasattr(source, "predict") or hasattr(source, "predict_proba")
        is_given = isinstance(source, type) or source is spec.type
        if not (hasattr(source, "fit") and predicts and is_given):
            problem = f"is {spec.type!r:.60}, which is not an estimator class with fit and predict."
            raise SettingError(("type",), problem)
        return source

    def settled(self, spec: ModelSpec) -> ModelSpec:
        return spec

    def library_params(self, spec: ModelSpec) -> dict[str, Any]:
        path = spec.type if isinstance(spec.type, str) else spec.type.__module__
        is_known = path.partition(".")[0] in _LIBRARIES
        return object_params(spec.type) | spec.params if is_known else {}

    def wanted_dtypes(self, spec: ModelSpec, task: Task, context: Context) -> "Dtypes | None":
        estimator = self.build(spec, task, context)
        return frames.wanted_dtypes(estimator, context.columns, FRAME in spec.features)


def _check_values(estimator: Any, spec: ModelSpec) -> None:
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except (ValueError, TypeError) as error:
        named = [name for name in spec.params if repr(name) in str(error)]
        raise SettingError(("params", *named[:1]), f"is not valid: {error}") from None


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
        return sklearn.clone(source)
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


def _last_step(estimator: Any) -> tuple[str, Any]:
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator
