"""What can be told from a model's settings without importing its library."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.models import OWN_ESTIMATOR, type_of
from ensemble_cli.models.base import take
from ensemble_cli.models.costs import Size, number
from ensemble_cli.task import Task
from ensemble_cli.usercode.outline import modules_of

SEED_NAMES = ("random_state", "seed", "random_seed")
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
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "od_wait")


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


def recipes(spec: ModelSpec) -> list[Any]:
    return [feature for feature in spec.features if feature not in (RAW, FRAME)]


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
    """The same as import paths; for objects, also among `params`, the modules of their parts."""
    paths = {source for source in own_code(spec) if isinstance(source, str)}
    objects = [source for source in own_code(spec) if not isinstance(source, str)]
    return sorted(paths | modules_of([objects, [layer.params for layer in layers(spec)]]))


def fixed_threads(spec: ModelSpec, task: Task) -> int | None:
    """None for a model that may have any number."""
    core = innermost(spec)
    if core.type == "catboost":
        return core.params.get("thread_count", 1 if _backtracks(core.params, task) else None)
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
