"""XGBoost, through its native interface, with the defaults of its scikit-learn classes."""

import json
from typing import Any

import numpy as np
import xgboost as xgb

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.errors import SettingError
from ensemble_cli.models.base import Context, Fit, Learner, NativeFile, check_names, take
from ensemble_cli.task import Array, Target, Task

_NATIVE_ONLY = """eta alpha lambda min_split_loss num_class num_boost_round updater process_type
refresh_leaf huber_slope quantile_alpha tweedie_variance_power rate_drop one_drop skip_drop
sample_type normalize_type max_cached_hist_node feature_selector top_k use_label_encoder"""
_WRAPPER_ONLY = ("enable_categorical", "importance_type", "use_label_encoder", "feature_types")
_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
}


class Booster(Learner):
    def __init__(self, booster: xgb.Booster, missing: float, linear: bool) -> None:
        self.booster, self.missing, self.linear = booster, missing, linear

    def predict(self, x: Array, threads: int) -> Array:
        self.booster.set_param({"nthread": threads, "device": "cpu"})
        if self.linear:
            return self.booster.predict(xgb.DMatrix(x, missing=self.missing))
        rows, trees = np.ascontiguousarray(x, dtype=np.float32), (0, self.rounds or 0)
        return self.booster.inplace_predict(rows, iteration_range=trees, missing=self.missing)

    def importance(self) -> Array | None:
        if self.linear:
            return None
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{i}", 0) for i in range(self.booster.num_features())])

    def __reduce__(self) -> tuple[Any, ...]:
        booster = self.booster[: self.rounds] if self.rounds else self.booster
        file = NativeFile("xgboost.ubj", bytes(booster.save_raw("ubj")))
        return _load, (file, self.missing, self.linear)


def _load(file: NativeFile, missing: float, linear: bool) -> Booster:
    return Booster(xgb.Booster(model_file=bytearray(file.content)), missing, linear)


def check(spec: ModelSpec, task: Task, context: Context) -> None:
    known = {*xgb.XGBClassifier().get_params(), *_NATIVE_ONLY.split()} - {"callbacks"}
    check_names(spec.params, known, "XGBoost")
    if spec.early_stopping and (kind := spec.params.get("booster")) in ("dart", "gblinear"):
        raise SettingError(
            ("early_stopping",), f"cannot work with {kind}, which changes old rounds."
        )


def has_gpu() -> bool:
    return bool(xgb.build_info()["USE_CUDA"])


def fit(fit: Fit) -> Booster:
    params = _params(fit)
    rounds = take(params, ["n_estimators", "num_boost_round"], 100)
    missing = take(params, ["missing"], np.nan)
    train = _matrix(fit, fit.x, fit.target, params, missing, None)
    watched = [
        (_matrix(fit, x, target, params, missing, train), str(part))
        for part, (x, target) in enumerate(fit.watched)
    ]
    booster = xgb.Booster(params, [train, *(matrix for matrix, _ in watched)])
    for done in range(1, rounds + 1):
        booster.update(train, done - 1)
        if done == 1 and fit.context.gpu is not None:
            _refuse_cpu_fallback(booster)
        if fit.stop_after(done, rounds, _losses(booster, watched)):
            break
    return Booster(booster.reset(), missing, params.get("booster") == "gblinear")


def _params(fit: Fit) -> dict[str, Any]:
    params = {name: value for name, value in fit.spec.params.items() if value is not None}
    take(params, [*_WRAPPER_ONLY, "num_class"])
    task, context = fit.target.task, fit.context
    if str(params.setdefault("objective", _OBJECTIVES[task.kind])).startswith("multi:"):
        params |= {"objective": "multi:softprob", "num_class": len(task.classes)}
    if isinstance(params.get("eval_metric"), list):  # XGBoost stops on the last of several
        params["eval_metric"] = params["eval_metric"][-1]
    if isinstance(params.get("monotone_constraints"), list):
        params["monotone_constraints"] = tuple(params["monotone_constraints"])
    device = "cpu" if context.gpu is None else f"cuda:{context.gpu}"
    return params | {
        "seed": context.seed,
        "nthread": context.threads,
        "device": device,
        "verbosity": 0,
    }


def _matrix(
    fit: Fit, x: Array, target: Target, params: dict[str, Any], missing: float, train: Any
) -> xgb.DMatrix:
    binned = params.get("tree_method", "hist") in ("hist", "auto") and "booster" not in params
    native = set(fit.categorical if binned or params.get("booster") == "gbtree" else ())
    shared: dict[str, Any] = {
        "label": target.y,
        "weight": target.weight,
        "missing": missing,
        "nthread": fit.context.threads,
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
    greater_is_better = ("auc", "aucpr", "pre", "map", "ndcg")
    return [
        -float(value) if name.partition("@")[0] in greater_is_better else float(value)
        for name, _, value in named
    ]


def _refuse_cpu_fallback(booster: xgb.Booster) -> None:
    if json.loads(booster.save_config())["learner"]["generic_param"]["device"] == "cpu":
        raise RuntimeError("XGBoost could not use the GPU")
