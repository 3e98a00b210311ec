"""LightGBM, through its native interface, which also takes the scikit-learn names."""

from dataclasses import replace
from typing import Any

import lightgbm as lgb
import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.models.base import (
    Context,
    Fit,
    Learner,
    NativeFile,
    check_names,
    take,
    tried,
)
from ensemble_cli.models.specs import uses_opencl
from ensemble_cli.task import Array, Target, Task

_ALIASES = lgb.basic._ConfigAliases
_MAIN_NAMES = sorted(_ALIASES._get_all_param_aliases())
_MULTICLASS = ("multi", "softmax", "ov")
_OBJECTIVES = {"binary": "binary", "multiclass": "multiclass", "regression": "regression"}
_TABLE_ROWS = 4000
_TABLE_WORK = 4_000_000  # rows times trees: about what loading numba costs
_ROW_WISE_COLUMNS = 100


class Booster(Learner):
    def __init__(self, booster: lgb.Booster) -> None:
        self.booster = booster
        self._tables: dict[int, Any] = {}

    def predict(self, x: Array, threads: int) -> Array:
        if table := self._split_table(len(x) / threads):
            return table.predict(x)
        rows = np.ascontiguousarray(x)
        return np.asarray(
            self.booster.predict(rows, num_iteration=self.rounds, num_threads=threads)
        )

    def _split_table(self, rows: float) -> Any:
        """None for little work, where the library is quicker, or a model that no table holds."""
        rounds = self.rounds or self.booster.current_iteration()
        work = rows * rounds * self.booster.num_model_per_iteration()
        if rows < _TABLE_ROWS or work < _TABLE_WORK:
            return None
        if rounds not in self._tables:
            from ensemble_cli.models.split_table import SplitTable

            self._tables[rounds] = SplitTable.of(self.booster.model_to_string(num_iteration=rounds))
        return self._tables[rounds]

    def importance(self) -> Array:
        return self.booster.feature_importance("gain", self.rounds)

    def __reduce__(self) -> tuple[Any, ...]:
        text = self.booster.model_to_string(num_iteration=self.rounds)
        return _load, (NativeFile("lightgbm.txt", text.encode()),)


def _load(file: NativeFile) -> Booster:
    return Booster(lgb.Booster(model_str=file.content.decode()))


def check(spec: ModelSpec, task: Task, context: Context) -> None:
    known = _ALIASES.get(*_MAIN_NAMES)
    check_names(spec.params, [*known, "class_weight", "importance_type"], "LightGBM")
    with tried(spec.params, "LightGBM") as plain:
        params = _params(plain, task, replace(context, gpu=0 if uses_opencl(spec) else None))
        take(params, ["class_weight", "forcedsplits_filename"])
        if take(dict(spec.params), _ALIASES.get("monotone_constraints")) is not None:
            params["monotone_constraints"] = [1]  # some objectives take none
        has_metric = bool(_trial(params, task).eval_train())
    if spec.early_stopping and not has_metric:
        problem = "needs a metric, and LightGBM knows none by that name. Correct it or remove it."
        raise SettingError(("early_stopping",), problem)
    if spec.early_stopping and params.get("boosting") == "dart":
        raise SettingError(("early_stopping",), "cannot work with dart, which rescales old trees.")


def _trial(params: dict[str, Any], task: Task) -> lgb.Booster:
    y = np.linspace(0.1, 0.9, 100) if task.is_regression else np.arange(100) % 2
    return lgb.Booster(params, lgb.Dataset(np.arange(100.0)[:, None], y, params=params))


def has_gpu() -> bool:
    try:
        rows = lgb.Dataset(np.arange(100.0)[:, None], np.arange(100))
        lgb.train({"device_type": "cuda", "verbosity": -1}, rows, 1)
    except lgb.basic.LightGBMError:
        return False
    return True


def fit(fit: Fit) -> Booster:
    params = _params(fit.params, fit.target.task, fit.context)
    # Left to itself, LightGBM picks a layout by timing both, which is not repeatable.
    if not (params.get("force_row_wise") or params.get("force_col_wise")):
        params["force_row_wise" if _suits_rows(fit, params) else "force_col_wise"] = True
    rounds = take(params, ["num_iterations"], 100)
    train = lgb.Dataset(
        fit.x,
        fit.target.y,
        weight=_weights(fit.target, take(params, ["class_weight"])),
        categorical_feature=fit.categorical,
        params=params,
    )
    booster = lgb.Booster(params, train)
    for part, (x, target) in enumerate(fit.watched):
        booster.add_valid(train.create_valid(x, target.y, target.weight), str(part))
    if fit.stopper:
        fit.stopper.min_delta = params.get("early_stopping_min_delta", 0)
    metrics = slice(1 if params.get("first_metric_only") else None)
    for done in range(1, rounds + 1):
        booster.update()
        losses = [part[metrics] for part in _losses(booster, len(fit.watched))]
        if fit.stop_after(done, rounds, losses):
            break
    return Booster(booster.free_dataset())


def _params(given: dict[str, Any], task: Task, context: Context) -> dict[str, Any]:
    params = _under_main_names(given)
    take(params, ["importance_type", "num_class", "categorical_feature"])
    if str(params.setdefault("objective", _OBJECTIVES[task.kind])).startswith(_MULTICLASS):
        params["num_class"] = len(task.classes)
    device = take(params, ["device_type"], "cuda")
    if context.gpu is not None:
        # OpenCL heeds a device's number only together with a platform's.
        params = {
            "gpu_platform_id": 0,
            **params,
            "device_type": device,
            "gpu_device_id": context.gpu,
        }
    fixed = {"seed": context.seed, "num_threads": context.threads, "verbosity": -1}
    return {"deterministic": True, **params, **fixed}


def _under_main_names(given: dict[str, Any]) -> dict[str, Any]:
    """Among aliases the main name wins, then the shortest; the wrapper's own two come last."""
    params = dict(given)
    for main in _MAIN_NAMES:
        names = sorted(_ALIASES.get_sorted(main), key=("n_estimators", "objective").__contains__)
        if (value := take(params, names)) is not None:
            params[main] = value
    return params


def _suits_rows(fit: Fit, params: dict[str, Any]) -> bool:
    """On one thread both layouts add in the same order, and by rows is a tenth quicker."""
    uses_all = params.get("feature_fraction", 1) == 1
    return fit.context.threads == 1 and uses_all and fit.x.shape[1] <= _ROW_WISE_COLUMNS


def _weights(target: Target, class_weight: Any) -> Array | None:
    if class_weight is None or target.task.is_regression:
        return target.weight
    return target.weights * compute_sample_weight(class_weight, target.y)


def _losses(booster: lgb.Booster, parts: int) -> list[list[float]]:
    """Every metric on each watched part."""
    if not parts:
        return []
    losses = [-value if is_gain else value for _, _, value, is_gain, *_ in booster.eval_valid()]
    return np.reshape(losses, (parts, -1)).tolist()
