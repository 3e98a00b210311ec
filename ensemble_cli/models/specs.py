"""What can be told from a model's settings without importing its library."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.data.levels import positions
from ensemble_cli.errors import SettingError, suggestion
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.features.recipes import RECIPES
from ensemble_cli.models import MODEL_TYPES, OWN_ESTIMATOR, UNTRAINED_TYPES, ModelType, type_of
from ensemble_cli.models.base import class_weights, take
from ensemble_cli.models.costs import Size, number
from ensemble_cli.task import Target

SEED_NAMES = ("random_state", "seed", "random_seed")
_THREADS = ("n_jobs", "nthread", "nthreads", "num_thread", "num_threads", "thread_count")
_CHATTER = ("verbose", "verbosity", "silent", "logging_level", "allow_writing_files")
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "od_wait")
_CATEGORY_LISTS = {"categorical_feature", "categorical_column", "cat_feature", "cat_features"}
_KEYS_OF = {"files": {"oof", "test"}, "stored": {"run", "models", "output"}}


def layers(spec: ModelSpec) -> Iterator[ModelSpec]:
    """The model, then what it wraps."""
    yield spec
    if spec.base:
        yield from layers(spec.base)


def innermost(spec: ModelSpec) -> ModelSpec:
    return innermost(spec.base) if spec.base else spec


def settled(spec: ModelSpec, seed: int) -> tuple[ModelSpec, int]:
    """Lifts out of `params` what the run controls: seed, threads, device and early stopping."""
    params, kind = dict(spec.params), type_of(spec.type)
    update: dict[str, Any] = {"params": params, "base": spec.base and settled(spec.base, seed)[0]}
    own = take(dict(params), SEED_NAMES, own_seed(spec.type))
    if kind is not OWN_ESTIMATOR:
        take(params, SEED_NAMES + _THREADS + _CHATTER)
    if spec.type == "catboost" and number(spec.params, 1, "thread_count") > 1:
        params["thread_count"] = spec.params["thread_count"]  # it shapes the result
    if kind.gpu:
        take(params, ["use_best_model", "od_type", "devices"])
        patience = take(params, _PATIENCE)
        update["early_stopping"] = spec.early_stopping or patience or None
        if device := take(params, ["device", "device_type", "task_type"]):
            update["device"] = spec.device or ("cpu" if str(device).lower() == "cpu" else "cuda")
    return spec.model_copy(update=update), own if isinstance(own, int) else seed


def own_seed(source: Any) -> int | None:
    """The seed that an estimator object came with."""
    settings = (
        source.get_params()
        if hasattr(source, "get_params") and not isinstance(source, type)
        else {}
    )
    seeds = (value for name, value in settings.items() if name.endswith("random_state"))
    return next((seed for seed in seeds if isinstance(seed, int)), None)


def own_code(spec: ModelSpec) -> list[Any]:
    """The import paths and objects that the model takes from the user."""
    sources = [source for layer in layers(spec) for source in (layer.type, *layer.features)]
    return [s for s in sources if not isinstance(s, str) or usercode.is_import_path(s)]


def own_modules(spec: ModelSpec) -> list[str]:
    """The same as import paths; for an object, the modules of its class and of its parts."""
    return sorted({path for source in own_code(spec) for path in _paths_of(source)})


def _paths_of(source: Any) -> list[str]:
    if isinstance(source, str):
        return [source]
    has_parts = hasattr(source, "get_params") and not isinstance(source, type)
    parts = [source, *(source.get_params().values() if has_parts else ())]
    return [getattr(part, "__module__", None) or "builtins" for part in parts]


def fixed_threads(spec: ModelSpec) -> int | None:
    """None for a model that may have any number."""
    core = innermost(spec)
    if type_of(core.type).threaded or "n_jobs" in core.params:
        return None
    return int(core.params.get("thread_count", 1)) if core.type == "catboost" else 1


def stops_early(spec: ModelSpec) -> bool:
    return any(layer.early_stopping for layer in layers(spec))


def estimated_seconds(spec: ModelSpec, size: Size) -> float:
    recipes = [feature for feature in spec.features if feature not in (RAW, FRAME)]
    added = len(recipes) * min(size.columns + 10, 40)
    rows = min(size.rows, spec.max_rows or size.rows)
    size = replace(size, rows=rows, columns=size.columns + added, stops_early=stops_early(spec))
    seconds = type_of(spec.type).cost(size, spec.params)
    if spec.base:
        seconds *= estimated_seconds(spec.base, size)
    return 0.02 + seconds + rows * added * 6e-8


def check_spec(spec: ModelSpec, target: Target) -> None:
    name, given = spec.type, set(spec.changed()) - {"type", "threshold"}
    if spec.threshold is not None and target.task.kind != "binary":
        raise SettingError(("threshold",), "is for binary tasks only. Remove it.")
    untrained = isinstance(name, str) and name in _KEYS_OF
    wrong = given - _KEYS_OF[name] if untrained else given & set().union(*_KEYS_OF.values())
    if wrong:
        raise SettingError((min(wrong),), f"does not apply to type {name}. Remove it.")
    if not untrained:
        _check_type(spec, target)
        _check_options(spec, type_of(name), target)
        _check_params(spec, target)
        _check_base(spec, target)


def _check_params(spec: ModelSpec, target: Target) -> None:
    for name in spec.params.keys() & _CATEGORY_LISTS:
        if spec.params[name] not in ("auto", None):
            raise SettingError(
                ("params", name), "is set by the run. List such columns under data.categorical."
            )
    classes = target.task.classes
    for name, weights in class_weights(spec.params).items():
        for label in map(str, weights):
            if positions([label], classes)[0] < 0:
                raise SettingError(
                    ("params", name), f"has {label!r}, not a class. {suggestion(label, classes)}"
                )


def _check_type(spec: ModelSpec, target: Target) -> None:
    name, kind = spec.type, target.task.kind
    if isinstance(name, str) and name not in MODEL_TYPES and not usercode.is_import_path(name):
        hint = suggestion(name, [*MODEL_TYPES, *UNTRAINED_TYPES])
        raise SettingError(("type",), f"is {name!r}, which is not a model type. {hint}")
    if kind not in type_of(name).tasks:
        raise SettingError(("type",), f"is {name}, which cannot do {kind}. Try ridge.")
    for index, feature in enumerate(spec.features):
        known = (RAW, FRAME, *RECIPES)
        if isinstance(feature, str) and feature not in known and "." not in feature:
            hint = suggestion(feature, known)
            raise SettingError(("features", index), f"has {feature!r}, not a recipe. {hint}")


def _check_options(spec: ModelSpec, kind: ModelType, target: Target) -> None:
    regression, transform = target.task.is_regression, spec.target_transform
    floor = {"log1p": -1, "log": 0, "sqrt": -1e-300}.get(transform or "", -float("inf"))
    for key, is_wrong, problem in (
        ("early_stopping", not kind.stops_early, "is for lightgbm, xgboost and catboost."),
        ("rule", not kind.combines, "is for forests and bagging."),
        ("rule", regression and spec.rule == "majority", "majority needs classes."),
        ("device", spec.device == "cuda" and not kind.gpu, "cuda is for the three boosters."),
        (
            "features",
            FRAME in spec.features and kind is not OWN_ESTIMATOR,
            "frame is for your own estimators.",
        ),
        ("target_transform", not regression, "is for regression."),
        ("target_transform", target.y.min() <= floor, f"cannot take the value {target.y.min():g}."),
    ):
        if getattr(spec, key) and is_wrong:
            raise SettingError((key,), f"{problem} Remove it.")


def _check_base(spec: ModelSpec, target: Target) -> None:
    if (type_of(spec.type).module == "bagging") != (spec.base is not None):
        problem = "is only for bagging types." if spec.base else "is required: the model to repeat."
        raise SettingError(("base",), problem)
    if spec.base is None:
        return
    outer_only = {"seeds", "refit", "threshold", "max_rows", "max_rounds"} & set(
        spec.base.changed()
    )
    try:
        if outer_only:
            raise SettingError((min(outer_only),), "belongs on the bag itself. Move it up.")
        if isinstance(spec.base.type, str) and spec.base.type in UNTRAINED_TYPES:
            raise SettingError(("type",), "must be a model that can be trained.")
        check_spec(spec.base, target)
    except SettingError as error:
        raise error.under("base") from None


def remarks(spec: ModelSpec) -> Iterator[str]:
    """Settings that are valid, but do not do what they seem to."""
    for layer in layers(spec):
        params = dict(layer.params)
        share = take(params, ["subsample", "bagging_fraction", "sub_row"], 1)
        if (
            layer.type == "lightgbm"
            and share != 1
            and not take(params, ["subsample_freq", "bagging_freq"])
        ):
            yield "LightGBM ignores subsample without subsample_freq; add `subsample_freq: 1`."
