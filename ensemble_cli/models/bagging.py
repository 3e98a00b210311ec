"""Which rows and columns each part of a bag gets."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, StrictInt, ValidationError

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.models.base import Context, check_names
from ensemble_cli.task import Array, Task

Amount = Annotated[StrictInt, Field(ge=1)] | Annotated[float, Field(gt=0, le=1)]

_DEFAULTS = {
    "bagging": {"max_samples": 1.0, "max_features": 1.0},
    "random_subspace": {"max_samples": 1.0, "max_features": 0.5},
    "random_patches": {"max_samples": 0.7, "max_features": 0.7},
}


class Draws(BaseModel):
    """An amount is a count if it is whole, and else a share."""

    n_estimators: Annotated[int, Field(ge=1, le=10_000)] = 10
    max_samples: Amount
    max_features: Amount | tuple[Amount, Amount]
    with_replacement: bool

    @classmethod
    def of(cls, spec: ModelSpec) -> "Draws":
        settings = _DEFAULTS[spec.type] | spec.params
        return cls.model_validate({**settings, "with_replacement": spec.type != "random_subspace"})

    def rows(self, count: int, random: np.random.Generator) -> Array:
        size = _size(self.max_samples, count)
        return np.sort(random.choice(count, size, replace=self.with_replacement))

    def columns(self, count: int, random: np.random.Generator) -> Array:
        limits = self.max_features if isinstance(self.max_features, tuple) else [self.max_features]
        sizes = [_size(amount, count) for amount in limits]
        size = random.integers(min(sizes), max(sizes), endpoint=True)
        return np.sort(random.choice(count, size, replace=False))


def _size(amount: float, count: int) -> int:
    return min(amount, count) if isinstance(amount, int) else max(1, int(amount * count))


def check(spec: ModelSpec, task: Task, context: Context) -> None:
    check_names(spec.params, ("n_estimators", "max_samples", "max_features"), spec.type)
    try:
        Draws.of(spec)
    except ValidationError as failure:
        name = failure.errors()[0]["loc"][0]
        wanted = "a count" if name == "n_estimators" else "a count, or a share from 0 to 1"
        raise SettingError(
            ("params", name), f"is {spec.params[str(name)]!r}. Use {wanted}."
        ) from None
