"""CatBoost."""

from __future__ import annotations

import inspect
import tempfile
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.compiling import Late
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.tags import NativeFile, stored
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.models.base import Context, Learner, Pace, Size, Training
from ensemble_cli.models.boosting import Boosting, expected_rounds
from ensemble_cli.models.params import (
    by_class_index,
    check_aliases,
    check_names,
    check_unused,
    number,
    take,
    tried,
)
from ensemble_cli.models.stopping import Loss, Stopper

if TYPE_CHECKING:
    import catboost as cb
else:
    cb = Late("catboost")

_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_CPU_ONLY = ("rsm", "colsample_bylevel", "monotone_constraints")
_QUANTILE_LOSSES = ("MAE", "MAPE", "Quantile")
_DETECTOR_PATIENCE = 20
_FRAME_CELLS = 2000  # with fewer, making a DataFrame takes longer than reading plain cells
_TOKEN_ROWS = 200
_GPU_PATIENCE = 3  # times the model's, so that each part's own has nearly always run out
_LOSSES = {"binary": "Logloss", "multiclass": "MultiClass", "regression": "RMSE"}


@stored("catboost", "file", "categorical", "is_regression", "loss")
class Booster(Learner):
    def __init__(self, model: cb.CatBoost, categorical: list[int], is_regression: bool) -> None:
        self._model, self.categorical, self.is_regression = model, categorical, is_regression
        # A loaded model no longer knows that some losses predict on the log scale.
        self.loss = model.get_params()["loss_function"]

    @cached_property
    def _model(self) -> cb.CatBoost:
        model = _class_for(self.is_regression)(loss_function=self.loss)
        return model.load_model(blob=self.file.content)

    @cached_property
    def file(self) -> NativeFile:
        if self.rounds and self.rounds < self._model.tree_count_:
            self._model.shrink(self.rounds)
        with tempfile.TemporaryDirectory() as folder:
            self._model.save_model(path := Path(folder, "model"))
            return NativeFile("catboost.cbm", path.read_bytes())

    def predict(self, x: Array, threads: int) -> Array:
        rows = _pool(x, None, self.categorical, threads)
        predict = self._model.predict if self.is_regression else self._model.predict_proba
        predicted = np.asarray(predict(rows, ntree_end=self.rounds or 0, thread_count=threads))
        # RMSEWithUncertainty gives the variance too.
        return predicted[:, 0] if self.is_regression and predicted.ndim > 1 else predicted

    def importance(self) -> Array:
        return np.asarray(self._model.get_feature_importance(thread_count=1))


def _class_for(is_regression: bool) -> Any:
    return cb.CatBoostRegressor if is_regression else cb.CatBoostClassifier


class CatBoost(Boosting):
    about, library, modules = "CatBoost gradient boosting", "catboost", ("catboost",)

    def fit(self, training: Training) -> Booster:
        task, threads = training.target.task, training.context.threads
        params = _params(training.params, task, training.context)
        train = _pool(training.x, training.target, training.categorical, threads)
        watched = [_pool(x, own, training.categorical, threads) for x, own in training.watched]
        watcher = _Watcher(training, params)
        if training.context.gpu is not None:
            return _fit_on_gpu(training, params, train, watched)
        needs_watching = watched or training.context.rounds or training.context.pace != Pace()
        callbacks = [watcher] if needs_watching else None
        scored = watched or _token_rows(training, params)
        model = _trained(training, params, train, scored, callbacks=callbacks)
        return Booster(model, training.categorical, task.is_regression)

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        given, on_gpu = spec.params, spec.device == "cuda"
        check_names(given, inspect.signature(_class_for(task.is_regression)).parameters, "CatBoost")
        check_aliases(given, [_ROUNDS])
        check_unused(given, ["class_names"], "Key class_weights by label instead.")
        check_unused(given, ["text_features", "embedding_features"], "Use `features: [text]`.")
        refused = _CPU_ONLY if on_gpu else ()
        check_unused(given, refused, "A GPU cannot take it; remove it, or use cpu.")
        if (loss := _loss(dict(given), task)).startswith("MultiQuantile"):
            raise SettingError(("params",), f"have the loss {loss}. Use one Quantile per model.")
        with tried(given, "CatBoost") as plain:
            context = replace(context, gpu=0 if on_gpu else None)  # judging needs no GPU
            params = _params(by_class_index(plain, task), task, context)
            cb.core._process_synonyms(params)
            _class_for(task.is_regression)._check_is_compatible_loss(loss)
            cb.core._check_train_params(cb.core._params_type_cast(params))

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        depth, columns = min(number(params, 6, "depth", "max_depth"), 16), size.columns
        counters = (2 if params.get("max_ctr_complexity") == 1 else 8) * max(size.width // 2, 1)
        columns += size.categories * counters
        tree = size.rows * (columns + 20) * depth * 1.2e-9 + 2**depth * columns * 1.6e-6
        rounds = expected_rounds(size, params, 1000, 0.05)
        return size.cells * 1e-7 + rounds * tree * (1 + size.width) / 2

    def extra_bytes(self, size: Size, params: dict[str, Any], rows: int, predicted: int) -> float:
        return 80 * size.categories * size.width * (rows + predicted / 2)  # its counters

    def settled(self, spec: ModelSpec) -> ModelSpec:
        settled = super().settled(spec)
        params, wait = settled.params, settled.early_stopping
        if number(spec.params, 1, "thread_count") > 1:
            params["thread_count"] = spec.params["thread_count"]  # it shapes the result
        detector, _ = take(params, ["od_type"]), take(params, ["od_pval"])
        if detector == "Iter":
            wait = wait or _DETECTOR_PATIENCE
        elif detector or (params.get("use_best_model") and not wait):
            # Nothing stops such a fit, and the best of all its rounds is kept.
            wait = spec.early_stopping or int(number(params, 1000, *_ROUNDS))
        return settled.model_copy(update={"early_stopping": wait})

    def columns_used(self, spec: ModelSpec, columns: list[str]) -> list[str]:
        given = spec.params.get("ignored_features")
        names = {given} if isinstance(given, str) else set(() if given is None else given)
        return [name for at, name in enumerate(columns) if not {name, at, str(at)} & names]

    def fixed_threads(self, spec: ModelSpec, task: Task) -> int | None:
        needs_one = spec.device != "cuda" and _backtracks(spec.params, task)
        return spec.params.get("thread_count", 1 if needs_one else None)

    def how_to_use(self, cores: int) -> str:
        return f"`thread_count: {cores}` in its params would use the idle cores"

    def kept_from_gpu(self, spec: ModelSpec) -> str | None:
        """On a GPU, its search for each leaf's quantile runs past the end of its arrays. Its other
        way, a gradient step, is too short for a target in large units."""
        loss = str(take(dict(spec.params), ["objective", "loss_function"])).partition(":")[0]
        return f"catboost models with the loss {loss}" if loss in _QUANTILE_LOSSES else None

    def for_gpu(self, spec: ModelSpec) -> ModelSpec:
        take(params := dict(spec.params), _CPU_ONLY)
        return spec.model_copy(update={"params": params})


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


def _fit_on_gpu(
    training: Training, params: dict[str, Any], train: cb.Pool, watched: list[cb.Pool]
) -> Booster:
    """A GPU takes no callback, and watches one set at most. So CatBoost's own detector watches the
    parts together, with patience to spare, and each part's round is chosen afterwards."""
    if training.stopper:
        wait, watcher = int(_GPU_PATIENCE * training.stopper.patience), _Watcher(training, params)
        model = _trained(training, params, train, [_together(training)], early_stopping_rounds=wait)
        losses = watcher.losses(model, watched)
        if len(losses) < params["iterations"] and not _ends(deepcopy(training.stopper), losses):
            # One part's labels must not cut short the search for the other's best round.
            model = _trained(training, params, train, _token_rows(training, params))
            losses = watcher.losses(model, watched)
        _ends(training.stopper, losses)
    else:
        model = _trained(training, params, train, _token_rows(training, params))
    booster = Booster(model, training.categorical, training.target.task.is_regression)
    booster.rounds = training.context.rounds and min(training.context.rounds, model.tree_count_)
    return booster


def _ends(stopper: Stopper, losses: list[list[Loss]]) -> bool:
    return any(map(stopper.has_ended, losses))


def _trained(
    training: Training, params: dict[str, Any], train: cb.Pool, scored: list[cb.Pool], **more: Any
) -> cb.CatBoost:
    settings = params | _round_settings(training, params, bool(scored))
    model = _class_for(training.target.task.is_regression)(**settings)
    return model.fit(train, eval_set=scored or None, **more)


def _together(training: Training) -> cb.Pool:
    rows, targets = zip(*training.watched, strict=True)
    weight = (
        None if training.target.weight is None else np.concatenate([t.weights for t in targets])
    )
    target = Target(training.target.task, np.concatenate([t.y for t in targets]), weight)
    return _pool(np.concatenate(rows), target, training.categorical, training.context.threads)


def _token_rows(training: Training, params: dict[str, Any]) -> list[cb.Pool]:
    """The automatic learning rate is higher with an eval_set. So a fit that watches nothing gets
    a token one, to keep the rate at which its rounds were counted."""
    if not training.spec.early_stopping or params.keys() & {"learning_rate", "eta"}:
        return []
    rows = slice(None, None, len(training.x) // _TOKEN_ROWS + 1)
    return [_pool(training.x[rows], training.target.take(rows), training.categorical, 1)]


def _round_settings(training: Training, params: dict[str, Any], scores: bool) -> dict[str, Any]:
    """CatBoost keeps every tree: it would choose the round on the rows being scored."""
    rounds, keeps_best = params["iterations"], training.params.get("use_best_model", True)
    if stopper := training.stopper:
        stopper.least_rounds = params.get("best_model_min_trees", 0) if keeps_best else rounds
    if not scores:  # scoring the training rows after every round takes 5% of the time
        return {"metric_period": rounds}
    return {"use_best_model": bool(keeps_best), "best_model_min_trees": rounds}


def _loss(params: dict[str, Any], task: Task) -> str:
    return str(take(params, ["objective", "loss_function"], _LOSSES[task.kind]))


def _params(given: dict[str, Any], task: Task, context: Context) -> dict[str, Any]:
    params = dict(given)
    take(params, ["cat_features", "classes_count", "custom_metric", "custom_loss", "metric_period"])
    params["iterations"] = take(params, _ROUNDS, 1000)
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
    import pandas as pd

    codes = np.fmax(x[:, categorical], -1).astype(np.int32)
    if target is None and x.size < _FRAME_CELLS:
        frame = x.astype(np.float32).astype(object)
        frame[:, categorical] = codes
    else:
        frame = pd.DataFrame(x.astype(np.float32, order="F"), copy=False)
        for column, own in zip(categorical, codes.T, strict=True):
            frame[column] = pd.Categorical(own)
    labels = {} if target is None else {"label": target.y, "weight": target.weight}
    return cb.Pool(frame, cat_features=categorical, thread_count=threads, **labels)


class _Watcher:
    def __init__(self, training: Training, params: dict[str, Any]) -> None:
        self.training, self.rounds = training, params["iterations"]
        self.metric = str(params.get("eval_metric", params["loss_function"]))
        self.sign = -1 if cb.core.is_maximizable_metric(self.metric) else 1

    def after_iteration(self, info: Any) -> bool:
        """CatBoost's callback; it goes on while this is true."""
        parts = (part for name, part in sorted(info.metrics.items()) if name != "learn")
        losses = [self.sign * self._history(part)[-1] for part in parts]
        return not self.training.stop_after(info.iteration, self.rounds, losses)

    def losses(self, model: cb.CatBoost, watched: list[cb.Pool]) -> list[list[Loss]]:
        """What the callback would have seen: each round's loss on each part."""
        with tempfile.TemporaryDirectory() as folder:  # `eval_metrics` would write catboost_info/
            options = 0, 0, 1, self.training.context.threads, folder, folder, False, None
            scores = [model._eval_metrics(pool, [self.metric], *options) for pool in watched]
        return (self.sign * np.transpose([self._history(part) for part in scores])).tolist()

    def _history(self, by_metric: dict[str, list[float]]) -> list[float]:
        stem = self.metric.partition(":")[0]
        return next(values for name, values in by_metric.items() if name.partition(":")[0] == stem)
