"""The tabular net as a model type."""

from dataclasses import fields
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.models.base import Context, Learner, ModelType, Size, Training
from ensemble_cli.models.net import Network, Settings, train
from ensemble_cli.models.net.inputs import Batch
from ensemble_cli.models.params import check_names, number


@stored("net", "network", "categorical")
class Net(Learner):
    """While it is being fitted, it holds the snapshots that early stopping may choose."""

    _rounds: int | None = None

    def __init__(self, snapshots: dict[int, Network], categorical: list[int]) -> None:
        self._snapshots, self.categorical = snapshots, categorical
        self.network = snapshots[max(snapshots)]

    @property
    def rounds(self) -> int | None:
        return self._rounds

    @rounds.setter
    def rounds(self, count: int | None) -> None:
        self._rounds, self.network = count, self._snapshots.get(count or 0, self.network)

    def predict(self, x: Array, threads: int) -> Array:
        return self.network.predict(*_inputs(x, self.categorical))


def _inputs(x: Array, categorical: list[int]) -> tuple[Array, Array]:
    (is_number := np.ones(x.shape[1], dtype=bool))[categorical] = False
    return x[:, is_number], np.fmax(x[:, categorical], -1).astype(np.int32)


def _settings(spec: ModelSpec) -> Settings:
    return TypeAdapter(Settings).validate_python(spec.params)


def _loss(predicted: Array, target: Target, settings: Settings) -> float:
    """For classes the Brier score: log loss turns up while the ranking is still improving."""
    errors = predicted - target.as_prediction()
    is_absolute = target.task.is_regression and settings.loss == "absolute"
    losses = abs(errors) + (1 - 2 * settings.quantile) * errors if is_absolute else errors**2
    return float(np.average(losses.sum(1), weights=target.weights))


class NeuralNet(ModelType):
    about, library, modules = "A net made for tables, fast on a CPU", "numpy", ("numba",)
    interruptible = needs_last_rounds = stops_early = True

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        check_names(spec.params, (field.name for field in fields(Settings)), "neural_net")
        try:
            _settings(spec)
        except ValidationError as failure:
            error = failure.errors()[0]
            problem = f"is not valid: {error['msg']}."
            raise SettingError(("params", *error["loc"][:1]), problem) from None

    def fit(self, training: Training) -> Net:
        numbers, codes = _inputs(training.x, training.categorical)
        settings, seed = _settings(training.spec), training.context.seed
        kept: dict[int, Network] = {}
        watched: list[tuple[Batch, Target]] = []
        for done, network in enumerate(train(numbers, codes, training.target, settings, seed), 1):
            watched = watched or [
                (network.encoder.encode(*_inputs(x, training.categorical)), target)
                for x, target in training.watched
            ]
            losses = [_loss(network.predict_encoded(x), y, settings) for x, y in watched]
            has_ended, stopper = training.stop_after(done, np.inf, losses), training.stopper
            wanted = [*stopper.best, stopper.best_overall] if stopper else []
            kept = {at: own for at, own in kept.items() if at in wanted} | {done: network}
            if has_ended:
                break
        return Net(kept, training.categorical)

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        effort = number(params, 1, "effort") * number(params, 1, "members")
        hidden = params.get("hidden")
        breadth = (sum(hidden) / 192) ** 0.85 if isinstance(hidden, list) else 1
        steps = max(size.rows**0.55, size.rows / 250)
        per_cell = 2.2e-4 if size.stops_early else 3.2e-4  # one that stops early seldom runs it all
        return effort * breadth * steps * (size.columns + 12) * per_cell
