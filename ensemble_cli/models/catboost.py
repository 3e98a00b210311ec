"""CatBoost."""

import inspect
import tempfile
from copy import deepcopy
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
from ensemble_cli.core.errors import SettingError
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
from ensemble_cli.models.stopping import Loss, Stopper
from ensemble_cli.task import Array, Target, Task

_TOKEN_ROWS = 200
_GPU_PATIENCE = 3  # times the model's, so that each part's own has nearly always run out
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
    watcher = _Watcher(
        fit, params["iterations"], str(params.get("eval_metric", params["loss_function"]))
    )
    if fit.context.gpu is not None:
        return _fit_on_gpu(fit, params, train, watched, watcher)
    needs_watching = watched or fit.context.rounds or fit.context.pace != Pace()
    callbacks = [watcher] if needs_watching else None
    model = _trained(fit, params, train, watched or _token_rows(fit, params), callbacks=callbacks)
    return Booster(model, fit.categorical, task.is_regression)


def _fit_on_gpu(
    fit: Fit, params: dict[str, Any], train: cb.Pool, watched: list[cb.Pool], watcher: "_Watcher"
) -> Booster:
    """A GPU takes no callback, and watches one set at most. So CatBoost's own detector watches the
    parts together, with patience to spare, and each part's round is chosen afterwards."""
    if fit.stopper:
        wait = int(_GPU_PATIENCE * fit.stopper.patience)
        model = _trained(fit, params, train, [_together(fit)], early_stopping_rounds=wait)
        losses = watcher.losses(model, watched)
        if len(losses) < params["iterations"] and not _ends(deepcopy(fit.stopper), losses):
            # One part's labels must not cut short the search for the other's best round.
            model = _trained(fit, params, train, _token_rows(fit, params))
            losses = watcher.losses(model, watched)
        _ends(fit.stopper, losses)
    else:
        model = _trained(fit, params, train, _token_rows(fit, params))
    booster = Booster(model, fit.categorical, fit.target.task.is_regression)
    booster.rounds = fit.context.rounds and min(fit.context.rounds, model.tree_count_)
    return booster


def _ends(stopper: Stopper, losses: list[list[Loss]]) -> bool:
    return any(map(stopper.has_ended, losses))


def _trained(
    fit: Fit, params: dict[str, Any], train: cb.Pool, eval_set: list[cb.Pool], **options: Any
) -> cb.CatBoost:
    settings = params | _round_settings(fit, params, bool(eval_set))
    model = _class_for(fit.target.task.is_regression)(**settings)
    return model.fit(train, eval_set=eval_set or None, **options)


def _together(fit: Fit) -> cb.Pool:
    rows, targets = zip(*fit.watched, strict=True)
    weight = None if fit.target.weight is None else np.concatenate([t.weights for t in targets])
    target = Target(fit.target.task, np.concatenate([t.y for t in targets]), weight)
    return _pool(np.concatenate(rows), target, fit.categorical, fit.context.threads)


def _token_rows(fit: Fit, params: dict[str, Any]) -> list[cb.Pool]:
    """The automatic learning rate is higher with an eval_set. So a fit that watches nothing gets
    a token one, to keep the rate at which its rounds were counted."""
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
        if "subsample" in params:  # which a GPU's default bootstrap refuses
            params.setdefault("bootstrap_type", "Bernoulli")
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

    def losses(self, model: cb.CatBoost, watched: list[cb.Pool]) -> list[list[Loss]]:
        """What the callback would have seen: each round's loss on each part."""
        with tempfile.TemporaryDirectory() as folder:  # `eval_metrics` would write catboost_info/
            options = 0, 0, 1, self.fit.context.threads, folder, folder, False, None
            scores = [model._eval_metrics(pool, [self.metric], *options) for pool in watched]
        return (self.sign * np.transpose([self._history(part) for part in scores])).tolist()

    def _history(self, by_metric: dict[str, list[float]]) -> list[float]:
        stem = self.metric.partition(":")[0]
        return next(values for name, values in by_metric.items() if name.partition(":")[0] == stem)
