"""Brings a target of extreme size to one that the libraries can learn.

They hold targets as float32, and take gains below fixed amounts for none.
"""

from dataclasses import dataclass, replace
from typing import Any

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target

_SPREADS = (1e-3, 1e10)  # the standard deviations that need no help
_LARGEST_OFFSET = 1e4  # in standard deviations; float32 then resolves a thousandth of one


@stored("units")
@dataclass(frozen=True)
class Units:
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, y: Array) -> "Units":
        """They leave an ordinary target as it is, and a positive one positive, as Poisson needs."""
        if not (spread := float(y.std())):
            return cls()
        if abs(y.mean()) > _LARGEST_OFFSET * spread:
            return cls(float(y.min()) - spread, spread)
        return cls() if _SPREADS[0] <= spread <= _SPREADS[1] else cls(0.0, spread)

    def __call__(self, values: Any) -> Any:
        return (values - self.centre) / self.spread


def in_ordinary_units(target: Target) -> Target:
    return replace(target, y=Units.of(target.y)(target.y)) if target.task.is_regression else target
