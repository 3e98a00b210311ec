"""The tabular net as a model type."""

from dataclasses import dataclass, fields

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.models.base import Context, Fit, Learner, check_names
from ensemble_cli.models.net import Network, Settings, train
from ensemble_cli.task import Array, Task


@dataclass
class Net(Learner):
    network: Network
    categorical: list[int]

    def predict(self, x: Array, threads: int) -> Array:
        return self.network.predict(*_inputs(x, self.categorical))


def _inputs(x: Array, categorical: list[int]) -> tuple[Array, Array]:
    codes = np.nan_to_num(x[:, categorical], nan=-1).astype(np.int32)
    return np.delete(x, categorical, axis=1), codes


def _settings(spec: ModelSpec) -> Settings:
    return TypeAdapter(Settings).validate_python(spec.params)


def check(spec: ModelSpec, task: Task, context: Context) -> None:
    check_names(spec.params, (field.name for field in fields(Settings)), "neural_net")
    try:
        _settings(spec)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise SettingError(
            ("params", *error["loc"][:1]), f"is not valid: {error['msg']}."
        ) from None


def fit(fit: Fit) -> Net:
    numbers, codes = _inputs(fit.x, fit.categorical)
    snapshots = train(numbers, codes, fit.target, _settings(fit.spec), fit.context.seed)
    for done, network in enumerate(snapshots, 1):  # noqa: B007
        if fit.stop_after(done, np.inf):
            break
    return Net(network, fit.categorical)
