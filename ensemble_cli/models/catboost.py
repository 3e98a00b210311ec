"""CatBoost."""

import inspect
import tempfile
from pathlib import Path
from typing import Any

import catboost as cb
import numpy as np
import pandas as pd
from catboost.core import is_maximizable_metric

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.models.base import (
    Context,
    Fit,
    Learner,
    NativeFile,
    Pace,
    by_class_index,
    check_names,
    take,
)
from ensemble_cli.task import Array, Target, Task

_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_LOSSES = {"binary": "Logloss", "multiclass": "MultiClass", "regression": "RMSE"}


class Booster(Learner):
    def __init__(self, model: cb.CatBoost, categorical: list[int], is_regression: bool) -> None:
        self.model, self.categorical, self.is_regression = model, categorical, is_regression

    def predict(self, x: Array, threads: int) -> Array:
        rows = _pool(x, None, self.categorical, threads)
        predict = self.model.predict if self.is_regression else self.model.predict_proba
        return np.asarray(predict(rows, ntree_end=self.rounds or 0, thread_count=threads))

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
    check_names(
        spec.params, inspect.signature(_class_for(task.is_regression)).parameters, "CatBoost"
    )


def has_gpu() -> bool:
    return True


def fit(fit: Fit) -> Booster:
    params, threads = _params(fit), fit.context.threads
    model = _class_for(fit.target.task.is_regression)(**params)
    train = _pool(fit.x, fit.target, fit.categorical, threads)
    watched = [_pool(x, target, fit.categorical, threads) for x, target in fit.watched]
    watcher = _Watcher(
        fit, params["iterations"], params.get("eval_metric", params["loss_function"])
    )
    booster = Booster(model, fit.categorical, fit.target.task.is_regression)
    if fit.context.gpu is None:
        needs_watching = watched or fit.context.rounds or fit.context.pace != Pace()
        model.fit(train, eval_set=watched or None, callbacks=[watcher] if needs_watching else None)
    else:
        model.fit(train)
        booster.rounds = fit.context.rounds and min(fit.context.rounds, model.tree_count_)
        watcher.replay(model, watched)
    return booster


def _params(fit: Fit) -> dict[str, Any]:
    params, context = by_class_index(fit.spec.params, fit.target.task), fit.context
    take(params, ["cat_features", "classes_count", "custom_metric", "custom_loss", "metric_period"])
    params["iterations"] = take(params, _ROUNDS, 1000)
    loss = take(params, ["loss_function", "objective"], _LOSSES[fit.target.task.kind])
    if not fit.watched:  # scoring the training rows after every round takes 5% of the time
        params["metric_period"] = params["iterations"]
    if context.gpu is not None:
        params |= {"task_type": "GPU", "devices": str(context.gpu)}
    return params | {
        "loss_function": loss,
        "random_seed": context.seed,
        "thread_count": context.threads,
        "use_best_model": False,  # it would choose the round on the rows being scored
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
        histories = [self._history(model.eval_metrics(pool, [self.metric])) for pool in watched]
        for losses in zip(*histories, strict=True):
            if self.fit.stopper and self.fit.stopper.has_ended([self.sign * x for x in losses]):
                break

    def _history(self, by_metric: dict[str, list[float]]) -> list[float]:
        stem = self.metric.partition(":")[0]
        return next(values for name, values in by_metric.items() if name.partition(":")[0] == stem)
