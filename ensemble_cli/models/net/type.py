"""The tabular net as a model type."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Task
from ensemble_cli.models.base import Context, Learner, ModelType, Size, Training
from ensemble_cli.models.net import Network, Settings, train
from ensemble_cli.models.params import check_names, number


@stored("net")
@dataclass
class Net(Learner):
    network: Network
    categorical: list[int]

    def predict(self, x: Array, threads: int) -> Array:
        return self.network.predict(*_inputs(x, self.categorical))


def _inputs(x: Array, categorical: list[int]) -> tuple[Array, Array]:
    (is_number := np.ones(x.shape[1], dtype=bool))[categorical] = False
    return x[:, is_number], np.fmax(x[:, categorical], -1).astype(np.int32)


def _settings(spec: ModelSpec) -> Settings:
    return TypeAdapter(Settings).validate_python(spec.params)


class NeuralNet(ModelType):
    about, library, modules = "A net made for tables, fast on a CPU", "numpy", ("numba",)
    interruptible = needs_last_rounds = True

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
        snapshots = train(numbers, codes, training.target, settings, seed)
        for done, network in enumerate(snapshots, 1):  # noqa: B007
            if training.stop_after(done, np.inf):
                break
        return Net(network, training.categorical)

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        effort = number(params, 1, "effort") * number(params, 1, "members")
        hidden = params.get("hidden")
        breadth = (sum(hidden) / 192) ** 0.85 if isinstance(hidden, list) else 1
        steps = max(size.rows**0.55, size.rows / 250)
        return effort * breadth * steps * (size.columns + 12) * 1.3e-4
