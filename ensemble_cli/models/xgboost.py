"""XGBoost, through its native interface, with the defaults of its scikit-learn classes."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.compiling import Late
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.tags import NativeFile, stored
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.models.base import Context, Learner, Size, Training
from ensemble_cli.models.boosting import Boosting, histogram_seconds
from ensemble_cli.models.params import check_aliases, check_names, check_unused, number, take, tried
from ensemble_cli.models.per_column import for_xgboost

if TYPE_CHECKING:
    import xgboost as xgb
else:
    xgb = Late("xgboost")

_NATIVE_ONLY = """eta alpha lambda min_split_loss num_class num_boost_round updater process_type
refresh_leaf huber_slope quantile_alpha tweedie_variance_power rate_drop one_drop skip_drop
sample_type normalize_type max_cached_hist_node feature_selector top_k use_label_encoder"""
_WRAPPER_ONLY = ("enable_categorical", "importance_type", "use_label_encoder", "feature_types")
_ALIASES = (
    ("n_estimators", "num_boost_round"),
    ("learning_rate", "eta"),
    ("reg_alpha", "alpha"),
    ("reg_lambda", "lambda"),
    ("gamma", "min_split_loss"),
)
_OBJECTIVES = {"binary": "binary:logistic", "regression": "reg:squarederror"}


@stored("xgboost", "file", "missing", "linear")
class Booster(Learner):
    _threads = 0

    def __init__(self, booster: xgb.Booster, missing: float, linear: bool) -> None:
        self._booster, self.missing, self.linear = booster, missing, linear

    @cached_property
    def _booster(self) -> xgb.Booster:
        booster = xgb.Booster({"nthread": 1, "device": "cpu"}, None, bytearray(self.file.content))
        booster.save_config()  # settles it, before threads share it
        self._threads = 1
        return booster

    @cached_property
    def file(self) -> NativeFile:
        booster = self._booster[: self.rounds] if self.rounds else self._booster
        return NativeFile("xgboost.ubj", bytes(booster.save_raw("ubj")))

    def predict(self, x: Array, threads: int) -> Array:
        booster = self._booster
        if threads != self._threads:
            booster.set_param({"nthread": threads, "device": "cpu"})
            self._threads = threads
        if self.linear:
            return booster.predict(xgb.DMatrix(x, missing=self.missing))
        rows, trees = np.ascontiguousarray(x, dtype=np.float32), (0, self.rounds or 0)
        return booster.inplace_predict(
            rows, iteration_range=trees, missing=self.missing, validate_features=False
        )

    def importance(self) -> Array | None:
        if self.linear:
            return None
        gains = self._booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{i}", 0) for i in range(self._booster.num_features())])


class XGBoost(Boosting):
    about, library, modules = "XGBoost gradient boosting", "xgboost", ("xgboost",)

    def fit(self, training: Training) -> Booster:
        params = _params(training.params, training.target.task, training.context)
        rounds = take(params, _ALIASES[0], 100)
        missing = take(params, ["missing"], np.nan)
        train = _matrix(training, training.x, training.target, params, missing, None)
        if weights := take(params, ["feature_weights"]):
            train.set_info(feature_weights=np.array(weights, dtype=float))
        watched = [
            (_matrix(training, x, target, params, missing, train), str(part))
            for part, (x, target) in enumerate(training.watched)
        ]
        booster = xgb.Booster(params, [train, *(matrix for matrix, _ in watched)])
        for done in range(1, rounds + 1):
            booster.update(train, done - 1)
            if done == 1 and training.context.gpu is not None:
                _refuse_cpu_fallback(booster)
            if training.stop_after(done, rounds, _losses(booster, watched)):
                break
        return Booster(booster.reset(), missing, params.get("booster") == "gblinear")

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        known = {*xgb.XGBClassifier().get_params(), *_NATIVE_ONLY.split()}
        check_names(spec.params, known, "XGBoost")
        check_aliases(spec.params, _ALIASES)
        check_unused(spec.params, ["callbacks"], "To stop early, set the model's early_stopping.")
        if np.size(spec.params.get("quantile_alpha", 0.5)) > 1:
            raise SettingError(("params", "quantile_alpha"), "has several values. Use one.")
        if spec.device == "cuda" and spec.params.get("tree_method") == "exact":
            raise SettingError(("params", "tree_method"), "is exact, which a GPU lacks. Use hist.")
        with tried(spec.params, "XGBoost") as plain:
            rows = xgb.DMatrix(np.eye(2), [0, 1], nthread=1)
            xgb.Booster(_params(plain, task, context), [rows]).save_config()
        if spec.early_stopping and (kind := spec.params.get("booster")) in ("dart", "gblinear"):
            problem = f"cannot work with {kind}, which changes old rounds."
            raise SettingError(("early_stopping",), problem)

    def has_gpu(self, spec: ModelSpec) -> bool:
        return bool(xgb.build_info()["USE_CUDA"])

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        depth = min(number(params, 6, "max_depth"), 12)
        return histogram_seconds(size, {"learning_rate": 0.3, **params, "num_leaves": 2**depth})

    def fixed_threads(self, spec: ModelSpec, task: Task) -> int | None:
        return 1 if self.extrapolates(spec) else None  # gblinear adds up thread by thread

    def extrapolates(self, spec: ModelSpec) -> bool:
        return spec.params.get("booster") == "gblinear"


def _params(given: dict[str, Any], task: Task, context: Context) -> dict[str, Any]:
    params = for_xgboost(dict(given))
    take(params, [*_WRAPPER_ONLY, "num_class"])
    objective = str(params.setdefault("objective", _OBJECTIVES.get(task.kind, "multi:softprob")))
    # The wrapper overrules any other objective where there are more than two classes.
    if objective.startswith("multi:") or task.kind == "multiclass":
        params |= {"objective": "multi:softprob", "num_class": len(task.classes)}
    if isinstance(params.get("eval_metric"), list | tuple):  # XGBoost stops on the last of several
        params["eval_metric"] = params["eval_metric"][-1]
    device = "cpu" if context.gpu is None else f"cuda:{context.gpu}"
    fixed = {"seed": context.seed, "nthread": context.threads, "device": device, "verbosity": 0}
    return params | fixed


def _matrix(
    training: Training, x: Array, target: Target, params: dict[str, Any], missing: float, train: Any
) -> xgb.DMatrix:
    method, has_trees = params.get("tree_method", "hist"), params.get("booster") != "gblinear"
    binned = has_trees and method in ("hist", "auto")
    native = set(training.categorical if has_trees and method != "exact" else ())
    shared: dict[str, Any] = {
        "label": target.y,
        "weight": target.weight,
        "missing": missing,
        "nthread": training.context.threads,
        "feature_types": ["c" if column in native else "q" for column in range(x.shape[1])],
        "enable_categorical": True,
    }
    rows = np.ascontiguousarray(x, dtype=np.float32)
    # Predicting from a plain matrix is the faster way, and that is all a watched part is for.
    if binned and train is None:
        return xgb.QuantileDMatrix(rows, max_bin=params.get("max_bin"), **shared)
    return xgb.DMatrix(rows, **shared)


def _losses(booster: xgb.Booster, watched: list[tuple[xgb.DMatrix, str]]) -> list[float]:
    results = booster.eval_set(watched).split()[1:] if watched else []
    named = (result.partition("-")[2].rpartition(":") for result in results)
    gains = ("auc", "aucpr", "pre", "map", "ndcg")
    return [float(v) * (-1 if name.partition("@")[0] in gains else 1) for name, _, v in named]


def _refuse_cpu_fallback(booster: xgb.Booster) -> None:
    if json.loads(booster.save_config())["learner"]["generic_param"]["device"] == "cpu":
        raise RuntimeError("XGBoost could not use the GPU")
