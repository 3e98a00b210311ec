"""CatBoost."""

import inspect
import tempfile
from pathlib import Path
from typing import Any

import catboost as cb
import numpy as np
import pandas as pd
from catboost.core import (
    _check_train_params,
    _params_type_cast,
    _process_synonyms,
    is_maximizable_metric,
)

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.errors import SettingError
from ensemble_cli.models.base import (
    Context,
    Fit,
    Learner,
    NativeFile,
    Pace,
    by_class_index,
    check_aliases,
    check_names,
    check_unused,
    take,
    tried,
)
from ensemble_cli.models.specs import CATBOOST_ROUNDS, CPU_ONLY
from ensemble_cli.task import Array, Target, Task

_TOKEN_ROWS = 200
_LOSSES = {"binary": "Logloss", "multiclass": "MultiClass", "regression": "RMSE"}


class Booster(Learner):
    def __init__(self, model: cb.CatBoost, categorical: list[int], is_regression: bool) -> None:
        self.model, self.categorical, self.is_regression = model, categorical, is_regression

    def predict(self, x: Array, threads: int) -> Array:
        rows = _pool(x, None, self.categorical, threads)
        predict = self.model.predict if self.is_regression else self.model.predict_proba
        predicted = np.asarray(predict(rows, ntree_end=self.rounds or 0, thread_count=threads))
        # RMSEWithUncertainty gives the variance too.
        return predicted[:, 0] if self.is_regression and predicted.ndim > 1 else predicted

    def importance(self) -> Array:
        return np.asarray(self.model.get_feature_importance(thread_count=1))

    def __reduce__(self) -> tuple[Any, ...]:
        if self.rounds and self.rounds < self.model.tree_count_:
            self.model.shrink(self.rounds)
        with tempfile.TemporaryDirectory() as folder:
            self.model.save_model(path := Path(folder, "model"))
            file = NativeFile("catboost.cbm", path.read_bytes())
        # A loaded model no longer knows that these losses predict on the log scale.
        return _load, (file, self.categorical, self.is_regression, self.model.get_params())


def _load(file: NativeFile, categorical: list[int], is_regression: bool, params: Any) -> Booster:
    model = _class_for(is_regression)(loss_function=params["loss_function"])
    return Booster(model.load_model(blob=file.content), categorical, is_regression)


def _class_for(is_regression: bool) -> Any:
    return cb.CatBoostRegressor if is_regression else cb.CatBoostClassifier


def check(spec: ModelSpec, task: Task, context: Context) -> None:
    given, on_gpu = spec.params, spec.device == "cuda"
    check_names(given, inspect.signature(_class_for(task.is_regression)).parameters, "CatBoost")
    check_aliases(given, [CATBOOST_ROUNDS])
    check_unused(given, ["class_names"], "Key class_weights by label instead.")
    check_unused(given, ["text_features", "embedding_features"], "Use `features: [text]`.")
    check_unused(given, CPU_ONLY if on_gpu else (), "A GPU cannot take it; remove it, or use cpu.")
    if (loss := _loss(dict(given), task)).startswith("MultiQuantile"):
        raise SettingError(("params",), f"have the loss {loss}. Use one Quantile for each model.")
    with tried(given, "CatBoost") as plain:
        params = _params(by_class_index(plain, task), task, context)
        _process_synonyms(params)
        _class_for(task.is_regression)._check_is_compatible_loss(loss)
        if not on_gpu:  # its other options would be judged as the CPU's
            _check_train_params(_params_type_cast(params))


def has_gpu() -> bool:
    return True


def fit(fit: Fit) -> Booster:
    task, threads = fit.target.task, fit.context.threads
    params = _params(fit.params, task, fit.context)
    train = _pool(fit.x, fit.target, fit.categorical, threads)
    watched = [_pool(x, target, fit.categorical, threads) for x, target in fit.watched]
    eval_set = _eval_set(fit, params, watched)
    model = _class_for(task.is_regression)(**params | _round_settings(fit, params, bool(eval_set)))
    watcher = _Watcher(
        fit, params["iterations"], str(params.get("eval_metric", params["loss_function"]))
    )
    booster = Booster(model, fit.categorical, task.is_regression)
    if fit.context.gpu is None:
        needs_watching = watched or fit.context.rounds or fit.context.pace != Pace()
        model.fit(train, eval_set=eval_set or None, callbacks=[watcher] if needs_watching else None)
    else:
        model.fit(train, eval_set=eval_set or None)
        booster.rounds = fit.context.rounds and min(fit.context.rounds, model.tree_count_)
        watcher.replay(model, watched)
    return booster


def _eval_set(fit: Fit, params: dict[str, Any], watched: list[cb.Pool]) -> list[cb.Pool]:
    """The automatic learning rate is higher with an eval_set. So a refit gets a token one, to
    keep the rate at which its rounds were counted; as does a GPU, which cannot watch two."""
    if watched and fit.context.gpu is None:
        return watched
    if not fit.spec.early_stopping or params.keys() & {"learning_rate", "eta"}:
        return []
    rows = slice(None, None, len(fit.x) // _TOKEN_ROWS + 1)
    return [_pool(fit.x[rows], fit.target.take(rows), fit.categorical, 1)]


def _round_settings(fit: Fit, params: dict[str, Any], has_eval_set: bool) -> dict[str, Any]:
    """CatBoost keeps every tree: it would choose the round on the rows being scored."""
    rounds, keeps_best = params["iterations"], fit.params.get("use_best_model", True)
    if fit.stopper:
        fit.stopper.least_rounds = params.get("best_model_min_trees", 0) if keeps_best else rounds
    if not has_eval_set:  # scoring the training rows after every round takes 5% of the time
        return {"metric_period": rounds}
    return {"use_best_model": bool(keeps_best), "best_model_min_trees": rounds}


def _loss(params: dict[str, Any], task: Task) -> str:
    return str(take(params, ["objective", "loss_function"], _LOSSES[task.kind]))


def _params(given: dict[str, Any], task: Task, context: Context) -> dict[str, Any]:
    params = dict(given)
    take(params, ["cat_features", "classes_count", "custom_metric", "custom_loss", "metric_period"])
    params["iterations"] = take(params, CATBOOST_ROUNDS, 1000)
    params["loss_function"] = _loss(params, task)
    if context.gpu is not None:
        params |= {"task_type": "GPU", "devices": str(context.gpu)}
    return params | {
        "random_seed": context.seed,
        "thread_count": context.threads,
        "use_best_model": False,
        "allow_writing_files": False,
        "allow_const_label": True,
        "logging_level": "Silent",
    }


def _pool(x: Array, target: Target | None, categorical: list[int], threads: int) -> cb.Pool:
    frame = pd.DataFrame(x.astype(np.float32, order="F"), copy=False)
    for column in categorical:
        frame[column] = pd.Categorical(np.nan_to_num(x[:, column], nan=-1).astype(np.int32))
    labels = {} if target is None else {"label": target.y, "weight": target.weight}
    return cb.Pool(frame, cat_features=categorical, thread_count=threads, **labels)


class _Watcher:
    def __init__(self, fit: Fit, rounds: int, metric: str) -> None:
        self.fit, self.rounds, self.metric = fit, rounds, metric
        self.sign = -1 if is_maximizable_metric(metric) else 1

    def after_iteration(self, info: Any) -> bool:
        """CatBoost's callback; it goes on while this is true."""
        parts = (part for name, part in sorted(info.metrics.items()) if name != "learn")
        losses = [self.sign * self._history(part)[-1] for part in parts]
        return not self.fit.stop_after(info.iteration, self.rounds, losses)

    def replay(self, model: cb.CatBoost, watched: list[cb.Pool]) -> None:
        """A GPU fit takes no callback, so it runs in full and is judged afterwards."""
        with tempfile.TemporaryDirectory() as folder:  # `eval_metrics` would write catboost_info/
            options = 0, 0, 1, self.fit.context.threads, folder, folder, False, None
            scores = [model._eval_metrics(pool, [self.metric], *options) for pool in watched]
        histories = [self._history(by_metric) for by_metric in scores]
        for losses in zip(*histories, strict=True):
            if self.fit.stopper and self.fit.stopper.has_ended([self.sign * x for x in losses]):
                break

    def _history(self, by_metric: dict[str, list[float]]) -> list[float]:
        stem = self.metric.partition(":")[0]
        return next(values for name, values in by_metric.items() if name.partition(":")[0] == stem)
