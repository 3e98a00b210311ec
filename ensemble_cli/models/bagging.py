"""Which rows and columns each part of a bag gets."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, StrictInt, ValidationError

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.task import Array, Task
from ensemble_cli.models.base import Context, ModelType, Size
from ensemble_cli.models.params import check_names, number

Amount = Annotated[StrictInt, Field(ge=1)] | Annotated[float, Field(gt=0, le=1)]


class Draws(BaseModel, defer_build=True):
    """An amount is a count if it is whole, and else a share."""

    n_estimators: Annotated[int, Field(ge=1, le=10_000)] = 10
    max_samples: Amount
    max_features: Amount | tuple[Amount, Amount]
    with_replacement: bool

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


class Bagging(ModelType):
    library = "numpy"
    interruptible = combines = wraps = True

    def __init__(self, about: str, rows: float, columns: float, with_replacement: bool) -> None:
        self.about, self.with_replacement = about, with_replacement
        self.defaults = {"max_samples": rows, "max_features": columns}

    def draws(self, spec: ModelSpec) -> Draws:
        settings = self.defaults | spec.params | {"with_replacement": self.with_replacement}
        return Draws.model_validate(settings)

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        """In fits of the base model."""
        return number(params, 10, "n_estimators")

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        check_names(spec.params, ("n_estimators", "max_samples", "max_features"), spec.type)
        try:
            self.draws(spec)
        except ValidationError as failure:
            name = failure.errors()[0]["loc"][0]
            wanted = "a count" if name == "n_estimators" else "a count, or a share from 0 to 1"
            problem = f"is {spec.params[str(name)]!r}. Use {wanted}."
            raise SettingError(("params", name), problem) from None
