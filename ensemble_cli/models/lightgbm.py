"""LightGBM, through its native interface, which also takes the scikit-learn names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.compiling import Late
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.tags import NativeFile, stored
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.models.base import Context, Learner, Size, Training
from ensemble_cli.models.boosting import DEVICE_NAMES, Boosting, histogram_seconds
from ensemble_cli.models.params import check_names, take, tried
from ensemble_cli.models.split_table import SplitTable

if TYPE_CHECKING:
    import lightgbm as lgb
else:
    lgb = Late("lightgbm")

_MULTICLASS = ("multi", "softmax", "ov")
_OBJECTIVES = {"binary": "binary", "multiclass": "multiclass", "regression": "regression"}
_TABLE_WORK = 4_000_000  # rows times trees: about what loading numba costs
_ROW_WISE_COLUMNS = 100
_LINEAR_TREE = ("linear_tree", "linear_trees")
_ONE_THREAD_ONLY = {  # with these, it draws or adds up thread by thread
    **dict.fromkeys(("data_sample_strategy", "boosting", "boosting_type", "boost"), "goss"),
    **dict.fromkeys(("use_quantized_grad", "force_row_wise", *_LINEAR_TREE), True),
}


@stored("lightgbm", "file")
class Booster(Learner):
    def __init__(self, booster: lgb.Booster) -> None:
        self._booster = booster

    @cached_property
    def _booster(self) -> lgb.Booster:
        return lgb.Booster(model_str=self.file.content.decode())

    @cached_property
    def file(self) -> NativeFile:
        return NativeFile("lightgbm.txt", self._booster.model_to_string(self.rounds).encode())

    @cached_property
    def _splits(self) -> SplitTable | None:
        is_stored = "file" in vars(self)
        return SplitTable.of(
            self.file.content.decode() if is_stored else self._booster.model_to_string()
        )

    def predict(self, x: Array, threads: int) -> Array:
        if table := self._table(len(x) / threads):
            return table.predict(x, self.rounds)
        rows = np.ascontiguousarray(x)
        return np.asarray(self._booster.predict(rows, 0, self.rounds, num_threads=threads))

    def _table(self, rows: float) -> SplitTable | None:
        """A stored model then needs no library. One that is being trained has it at hand."""
        if "file" in vars(self):
            return self._splits
        rounds = self.rounds or self._booster.current_iteration()
        work = rows * rounds * self._booster.num_model_per_iteration()
        return self._splits if work >= _TABLE_WORK else None

    def importance(self) -> Array:
        return self._booster.feature_importance("gain", self.rounds)


class LightGBM(Boosting):
    about, library, modules = "LightGBM gradient boosting", "lightgbm", ("lightgbm",)
    ranks_aliases = True

    def fit(self, training: Training) -> Booster:
        params = _params(training.params, training.target.task, training.context)
        # Left to itself, LightGBM picks a layout by timing both, which is not repeatable.
        if not (params.get("force_row_wise") or params.get("force_col_wise")):
            params["force_row_wise" if _suits_rows(training, params) else "force_col_wise"] = True
        rounds = take(params, ["num_iterations"], 100)
        train = lgb.Dataset(
            training.x,
            training.target.y,
            weight=_weights(training.target, take(params, ["class_weight"])),
            categorical_feature=training.categorical,
            params=params,
        )
        booster = lgb.Booster(params, train)
        for part, (x, target) in enumerate(training.watched):
            booster.add_valid(train.create_valid(x, target.y, target.weight), str(part))
        if training.stopper:
            training.stopper.min_delta = params.get("early_stopping_min_delta", 0)
        metrics = slice(1 if params.get("first_metric_only") else None)
        for done in range(1, rounds + 1):
            booster.update()
            losses = [part[metrics] for part in _losses(booster, len(training.watched))]
            if training.stop_after(done, rounds, losses):
                break
        return Booster(booster.free_dataset())

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        known = [name for names in _aliases().values() for name in names]
        check_names(spec.params, [*known, "class_weight", "importance_type"], "LightGBM")
        with tried(spec.params, "LightGBM") as plain:
            params = _params(plain, task, replace(context, gpu=0 if _uses_opencl(spec) else None))
            take(params, ["class_weight", "forcedsplits_filename"])
            if take(dict(spec.params), _aliases()["monotone_constraints"]) is not None:
                params["monotone_constraints"] = [1]  # some objectives take none
            has_metric = bool(_trial(params, task).eval_train())
        if spec.early_stopping and not has_metric:
            problem = "needs a metric, and LightGBM knows none by that name."
            raise SettingError(("early_stopping",), f"{problem} Correct it or remove it.")
        if spec.early_stopping and params.get("boosting") == "dart":
            problem = "cannot work with dart, which rescales old trees."
            raise SettingError(("early_stopping",), problem)

    def kept_from_gpu(self, spec: ModelSpec) -> str | None:
        return "lightgbm models"  # its CUDA build crashed on categories, and gained little

    def has_gpu(self, spec: ModelSpec) -> bool:
        if _uses_opencl(spec):
            return True
        try:
            rows = lgb.Dataset(np.arange(100.0)[:, None], np.arange(100))
            lgb.train({"device_type": "cuda", "verbosity": -1}, rows, 1)
        except lgb.basic.LightGBMError:
            return False
        return True

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        return histogram_seconds(size, params)

    def predicting_cost(self, rows: int) -> float:
        return 0.2 if rows > 100_000 else 0.4

    def remarks(self, spec: ModelSpec) -> Iterator[str]:
        share = take(params := dict(spec.params), ["subsample", "bagging_fraction", "sub_row"], 1)
        if share != 1 and not take(params, ["subsample_freq", "bagging_freq"]):
            yield "LightGBM ignores subsample without subsample_freq; add `subsample_freq: 1`."

    def settled(self, spec: ModelSpec) -> ModelSpec:
        settled = super().settled(spec)
        if str(take(dict(spec.params), DEVICE_NAMES)).lower() == "gpu":
            settled.params["device_type"] = "gpu"  # its name for OpenCL
        return settled

    def fixed_threads(self, spec: ModelSpec, task: Task) -> int | None:
        return 1 if any(spec.params.get(k) == v for k, v in _ONE_THREAD_ONLY.items()) else None

    def extrapolates(self, spec: ModelSpec) -> bool:
        return bool(take(dict(spec.params), _LINEAR_TREE))


def _uses_opencl(spec: ModelSpec) -> bool:
    return spec.device == "cuda" and spec.params.get("device_type") == "gpu"


@cache
def _aliases() -> dict[str, list[str]]:
    """By main name. That one wins, then the shortest; the wrapper's own two come last."""
    known, last = lgb.basic._ConfigAliases, ("n_estimators", "objective").__contains__
    mains = sorted(known._get_all_param_aliases())
    return {main: sorted(known.get_sorted(main), key=last) for main in mains}


def _trial(params: dict[str, Any], task: Task) -> lgb.Booster:
    y = np.linspace(0.1, 0.9, 100) if task.is_regression else np.arange(100) % 2
    return lgb.Booster(params, lgb.Dataset(np.arange(100.0)[:, None], y, params=params))


def _params(given: dict[str, Any], task: Task, context: Context) -> dict[str, Any]:
    params = _under_main_names(given)
    take(params, ["importance_type", "num_class", "categorical_feature"])
    if str(params.setdefault("objective", _OBJECTIVES[task.kind])).startswith(_MULTICLASS):
        params["num_class"] = len(task.classes)
    device = take(params, ["device_type"], "cuda")
    if context.gpu is not None:
        # OpenCL heeds a device's number only together with a platform's.
        params = {"gpu_platform_id": 0, **params}
        params |= {"device_type": device, "gpu_device_id": context.gpu}
    fixed = {"seed": context.seed, "num_threads": context.threads, "verbosity": -1}
    return {"deterministic": True, **params, **fixed}


def _under_main_names(given: dict[str, Any]) -> dict[str, Any]:
    params = dict(given)
    for main, names in _aliases().items():
        if (value := take(params, names)) is not None:
            params[main] = value
    return params


def _suits_rows(training: Training, params: dict[str, Any]) -> bool:
    """On one thread both layouts add in the same order, and by rows is a tenth quicker."""
    uses_all = params.get("feature_fraction", 1) == 1
    return training.context.threads == 1 and uses_all and training.x.shape[1] <= _ROW_WISE_COLUMNS


def _weights(target: Target, class_weight: Any) -> Array | None:
    if class_weight is None or target.task.is_regression:
        return target.weight
    from sklearn.utils.class_weight import compute_sample_weight

    return target.weights * compute_sample_weight(class_weight, target.y)


def _losses(booster: lgb.Booster, parts: int) -> list[list[float]]:
    """Every metric on each watched part."""
    if not parts:
        return []
    losses = [-value if is_gain else value for _, _, value, is_gain, *_ in booster.eval_valid()]
    return np.reshape(losses, (parts, -1)).tolist()
