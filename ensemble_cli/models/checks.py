"""The checks on a model's settings that need no library."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError, located, suggestion
from ensemble_cli.core.task import Target, Task
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.features.recipes import RECIPES, name_of, options_of, recipe_of
from ensemble_cli.models import MODEL_TYPES, UNTRAINED_TYPES, ModelType, type_of
from ensemble_cli.models.params import class_weights
from ensemble_cli.models.recasting import is_recast, learnt_task
from ensemble_cli.models.specs import forecasts
from ensemble_cli.tables.levels import positions

_KEYS_OF = {"files": {"oof", "test", "models", "same_folds"}, "stored": {"run", "models", "output"}}


def check_spec(spec: ModelSpec, target: Target) -> None:
    name, given = spec.type, set(spec.changed()) - {"type", "threshold"}
    if spec.threshold is not None and target.task.kind != "binary":
        raise SettingError(("threshold",), "is for binary tasks only. Remove it.")
    untrained = isinstance(name, str) and name in _KEYS_OF
    wrong = given - _KEYS_OF[name] if untrained else given & set().union(*_KEYS_OF.values())
    if wrong:
        raise SettingError((min(wrong),), f"does not apply to type {name}. Remove it.")
    if not untrained:
        _check_task(spec, target.task)
        if is_recast(spec, target.task):  # the checks need only the least value
            target = Target(learnt_task(spec, target.task), np.zeros(1))
        _check_type(spec, target)
        _check_options(spec, type_of(name), target)
        _check_params(spec, target)
        _check_base(spec, target)


def _check_task(spec: ModelSpec, task: Task) -> None:
    as_classes = spec.task == "multiclass" and task.is_regression
    if spec.tolerance is not None and not as_classes:
        raise SettingError(("tolerance",), "is for a quantity under `task: multiclass`. Remove it.")
    if not is_recast(spec, task):
        return
    if spec.task == "regression" and task.kind != "multiclass":
        raise SettingError(("task",), "regression needs three or more ordered classes. Remove it.")
    if spec.task == "multiclass" and task.is_regression == bool(task.targets):
        problem = "multiclass needs one quantity, or several binary targets."
        raise SettingError(("task",), f"{problem} Remove it.")


def _check_params(spec: ModelSpec, target: Target) -> None:
    type_of(spec.type).check_settings(spec)
    classes = target.task.classes
    for name, weights in class_weights(spec.params).items():
        for label in map(str, weights):
            if positions([label], classes)[0] < 0:
                problem = f"has {label!r}, not a class. {suggestion(label, classes)}"
                raise SettingError(("params", name), problem)


def _check_type(spec: ModelSpec, target: Target) -> None:
    name, kind = spec.type, target.task.kind
    if isinstance(name, str) and name not in MODEL_TYPES and not usercode.is_import_path(name):
        hint = suggestion(name, [*MODEL_TYPES, *UNTRAINED_TYPES])
        hint = f"It is a recipe: use `features: [{name}]`." if name in RECIPES else hint
        raise SettingError(("type",), f"is {name!r}, which is not a model type. {hint}")
    if kind not in type_of(name).tasks:
        raise SettingError(("type",), f"is {name}, which cannot do {kind}. Try ridge.")
    check_steps(spec.features)


def check_steps(steps: list[Any], kinds: Mapping[str, str] | None = None) -> None:
    """`kinds` are those of the columns that the first step is given."""
    known = (RAW, FRAME, *RECIPES)
    for index, step in enumerate(steps):
        with located("features", index):
            if recipe_of(step):
                options = options_of(step)
                with located(name_of(step)):
                    if kinds:
                        options.check(kinds)
            elif isinstance(name := name_of(step), dict | list):
                hint = "Write each step as a name, or as {name: {option: value}}."
                raise SettingError((), f"has {name!r:.60}, which is not one step. {hint}")
            elif isinstance(step, dict) or (
                isinstance(name, str) and not (name in known or "." in name)
            ):
                hint = "Only recipes take options." if "." in str(name) else suggestion(name, known)
                raise SettingError((), f"has {name!r}, not a recipe. {hint}")
            elif step not in (RAW, FRAME):
                kinds = None  # only running it would tell


def _check_options(spec: ModelSpec, kind: ModelType, target: Target) -> None:
    regression, transform = target.task.is_regression, spec.target_transform
    floor = {"log1p": -1, "log": 0, "sqrt": -1e-300}.get(transform or "", -float("inf"))
    for key, is_wrong, problem in (
        ("early_stopping", not kind.stops_early, f"is for {_types_with('stops_early')}."),
        ("rule", not kind.combines, f"is for {_types_with('combines')}."),
        ("rule", regression and spec.rule == "majority", "majority needs classes."),
        ("device", spec.device == "cuda" and not kind.gpu, f"cuda is for {_types_with('gpu')}."),
        (
            "features",
            FRAME in spec.features and not kind.is_own,
            "frame is for your own estimators.",
        ),
        ("target_transform", not regression, "is for regression."),
        ("features", forecasts(spec) and not regression, "has a recipe that forecasts quantities."),
        ("series", not forecasts(spec), "is for the recipes seasons, trend, lags and history."),
        ("extrapolation", not regression, "is for regression."),
        ("target_transform", target.y.min() <= floor, f"cannot take the value {target.y.min():g}."),
    ):
        if getattr(spec, key) and is_wrong:
            raise SettingError((key,), f"{problem} Remove it.")


def _types_with(ability: str) -> str:
    return ", ".join(name for name, kind in MODEL_TYPES.items() if getattr(kind, ability))


def _check_base(spec: ModelSpec, target: Target) -> None:
    if (type_of(spec.type).wraps) != (spec.base is not None):
        problem = "is only for bagging types." if spec.base else "is required: the model to repeat."
        raise SettingError(("base",), problem)
    if spec.base is None:
        return
    outer_only = {"seeds", "refit", "threshold", "max_rows", "max_rounds", "task", "tolerance"}
    outer_only |= {"search", "pseudo_labels"}
    outer_only &= {*spec.base.changed()}
    with located("base"):
        if forecasts(spec.base):
            raise SettingError(
                ("features",), "forecasts, so it belongs on the bag itself. Move it up."
            )
        if outer_only:
            raise SettingError((min(outer_only),), "belongs on the bag itself. Move it up.")
        if isinstance(spec.base.type, str) and spec.base.type in UNTRAINED_TYPES:
            raise SettingError(("type",), "must be a model that can be trained.")
        check_spec(spec.base, target)
