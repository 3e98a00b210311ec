"""What can be told from a model's settings without importing its library."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.models import OWN_ESTIMATOR, per_column, type_of
from ensemble_cli.models.base import take
from ensemble_cli.models.costs import Size, number
from ensemble_cli.task import Task
from ensemble_cli.usercode.outline import modules_of

# Aliases are listed as LightGBM ranks them. The other libraries must not be given two.
SEED_NAMES = ("seed", "random_seed", "random_state")
_THREADS = ("n_jobs", "nthread", "nthreads", "num_thread", "num_threads", "thread_count")
_CHATTER = ("verbose", "verbosity", "silent", "logging_level", "allow_writing_files")
_LINEAR_TREE = ("linear_tree", "linear_trees")
# With these, LightGBM and XGBoost draw or add up thread by thread.
_ONE_THREAD_ONLY = {
    **dict.fromkeys(("data_sample_strategy", "boosting", "boosting_type", "boost"), "goss"),
    "use_quantized_grad": True,
    "force_row_wise": True,
    **dict.fromkeys(_LINEAR_TREE, True),
    "booster": "gblinear",
}
PATIENCE = (
    "early_stopping_round",
    "early_stopping",
    "n_iter_no_change",
    "early_stopping_rounds",
    "od_wait",
)
CATBOOST_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
CPU_ONLY = ("rsm", "colsample_bylevel", "monotone_constraints")  # of CatBoost's parameters
_CATBOOST_WAIT = 20
_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")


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
        update["early_stopping"] = _patience(spec, params)
        update["device"] = _device(spec, params)
    return spec.model_copy(update=update), own if isinstance(own, int) else seed


def _patience(spec: ModelSpec, params: dict[str, Any]) -> int | None:
    wait = take(params, PATIENCE)
    if spec.type == "catboost":
        detector = take(params, ["od_type"])
        if detector == "Iter":
            wait = wait or _CATBOOST_WAIT
        elif detector or (params.get("use_best_model") and not wait):
            # Nothing stops such a fit, and the best of all its rounds is kept.
            wait = take(dict(params), CATBOOST_ROUNDS, 1000)
        take(params, ["od_pval"])
    return spec.early_stopping or (int(wait) if isinstance(wait, int) and wait > 0 else None)


def _device(spec: ModelSpec, params: dict[str, Any]) -> str | None:
    take(params, ["devices"])
    device = str(take(params, ["device_type", "device", "task_type"], "")).lower()
    if spec.type == "lightgbm" and device == "gpu":
        params["device_type"] = "gpu"  # its name for OpenCL
    return (
        spec.device or ("cuda" if device.startswith(("gpu", "cuda")) else device and "cpu") or None
    )


def uses_opencl(spec: ModelSpec) -> bool:
    """For a settled model."""
    return spec.device == "cuda" and spec.params.get("device_type") == "gpu"


def _object_params(source: Any) -> dict[str, Any]:
    has_params = hasattr(source, "get_params") and not isinstance(source, type)
    return source.get_params() if has_params else {}


def library_params(spec: ModelSpec) -> dict[str, Any]:
    """Those whose names mean what our libraries mean by them. A user's own class has none."""
    path = spec.type if isinstance(spec.type, str) else spec.type.__module__
    if type_of(spec.type) is OWN_ESTIMATOR and path.partition(".")[0] not in _LIBRARIES:
        return {}
    return _object_params(spec.type) | spec.params


def moved_seeds(spec: ModelSpec, steps: int) -> dict[str, int]:
    """Seeds such as `bagging_seed` outrank the model's, so they must count up along with it."""
    core = innermost(spec)
    return {
        name: value + steps
        for name, value in (_object_params(core.type) | core.params).items()
        if steps and name.endswith(SEED_NAMES) and type(value) is int
    }


def reseeded(spec: ModelSpec, steps: int) -> ModelSpec:
    if spec.base:
        return spec.model_copy(update={"base": reseeded(spec.base, steps)})
    return spec.model_copy(update={"params": spec.params | moved_seeds(spec, steps)})


def columns_used(spec: ModelSpec, columns: list[str]) -> list[str]:
    """Recipes would carry an ignored column into the model under another name."""
    core = innermost(spec)
    if not any(recipes(layer) for layer in layers(spec)) or (spec.base and core.columns):
        return columns
    return per_column.not_ignored(core.params, columns) if core.type == "catboost" else columns


def recipes(spec: ModelSpec) -> list[Any]:
    return [feature for feature in spec.features if feature not in (RAW, FRAME)]


def own_seed(source: Any) -> int | None:
    """The seed that an estimator object came with."""
    named = _object_params(source).items()
    seeds = (value for name, value in named if name.rpartition("__")[2] in SEED_NAMES)
    return next((seed for seed in seeds if isinstance(seed, int)), None)


def own_code(spec: ModelSpec) -> list[Any]:
    """The import paths and objects that the model takes from the user."""
    sources = [source for layer in layers(spec) for source in (layer.type, *layer.features)]
    return [s for s in sources if not isinstance(s, str) or usercode.is_import_path(s)]


def own_modules(spec: ModelSpec) -> list[str]:
    """The same as import paths; for objects, also among `params`, the modules of their parts."""
    paths = {source for source in own_code(spec) if isinstance(source, str)}
    objects = [source for source in own_code(spec) if not isinstance(source, str)]
    return sorted(paths | modules_of([objects, [layer.params for layer in layers(spec)]]))


def fixed_threads(spec: ModelSpec, task: Task) -> int | None:
    """None for a model that may have any number."""
    core = innermost(spec)
    if core.type == "catboost":
        needs_one = core.device != "cuda" and _backtracks(core.params, task)
        return core.params.get("thread_count", 1 if needs_one else None)
    if any(core.params.get(name) == value for name, value in _ONE_THREAD_ONLY.items()):
        return 1
    return None if type_of(core.type).threaded or "n_jobs" in core.params else 1


def _backtracks(params: dict[str, Any], task: Task) -> bool:
    """CatBoost checks each step in a leaf against a loss that it sums thread by thread. Rounding
    then decides some steps, so the trees differ between thread counts."""
    if str(params.get("leaf_estimation_backtracking")).lower() in ("no", "false"):
        return False
    if "leaf_estimation_iterations" in params:
        return bool(params["leaf_estimation_iterations"] != 1)
    loss = take(dict(params), ["loss_function", "objective"])
    takes_one_step = loss in ("RMSE", "MultiClass") or (loss is None and task.kind != "binary")
    return not takes_one_step or "leaf_estimation_method" in params


def extrapolates(spec: ModelSpec) -> bool:
    """Whether predictions go on changing past a column's training range. A tree's do not."""
    has_lines = spec.params.get("booster") == "gblinear" or take(dict(spec.params), _LINEAR_TREE)
    return type_of(spec.type).encoding == "scaled" or bool(has_lines)


def stops_early(spec: ModelSpec) -> bool:
    return any(layer.early_stopping for layer in layers(spec))


def estimated_seconds(spec: ModelSpec, size: Size) -> float:
    added = len(recipes(spec)) * min(size.columns + 10, 40)
    rows = min(size.rows, spec.max_rows or size.rows)
    size = replace(size, rows=rows, columns=size.columns + added, stops_early=stops_early(spec))
    seconds = type_of(spec.type).cost(size, spec.params)
    if spec.base:
        seconds *= estimated_seconds(spec.base, size)
    return 0.02 + seconds + rows * added * 6e-8
