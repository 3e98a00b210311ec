"""A target as a learner sees it: its scale, its baseline and its classes; and the way back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.combine import narrow, per_class, rescaled
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features import BASELINE, RAW
from ensemble_cli.features.units import Units
from ensemble_cli.models import type_of
from ensemble_cli.models.bounds import Bounds

TRANSFORMS: dict[str | None, tuple[Any, Any]] = {
    None: (np.positive, np.positive),
    "log1p": (np.log1p, np.expm1),
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, np.square),
}
_LEAST: dict[str | None, float] = {"log1p": -0.999, "log": 1e-300, "sqrt": 0}
_EXTRAPOLATION = 5.0  # leaves room for a trend, while 9999 for a year is far outside


@stored("outcomes")
@dataclass(frozen=True)
class Outcomes:
    """Maps targets to what the learner sees, and its predictions back."""

    task: Task
    present: Array  # the classes that the training rows have
    transform: str | None = None
    centre: float = 0.0
    spread: float = 1.0
    floor: float = -np.inf  # on the transformed scale
    bounds: Bounds | None = None

    @classmethod
    def learn(cls, target: Target, spec: ModelSpec, offset: Array | float = 0) -> "Outcomes":
        """`offset` is what the learner need not predict, on the transformed scale."""
        if not target.task.is_regression:
            return cls(target.task, np.flatnonzero(np.bincount(target.y)))
        transform = spec.target_transform
        units = _units(TRANSFORMS[transform][0](target.y) - offset, spec)
        floor = 0 if transform == "sqrt" else -np.inf  # squaring would turn a low value high
        bounds = Bounds.of(target.y, extrapolation_of(spec))
        return cls(target.task, np.arange(0), transform, units.centre, units.spread, floor, bounds)

    def inner(self, target: Target, offset: Array | float = 0) -> Target:
        if self.task.is_regression:
            y = TRANSFORMS[self.transform][0](target.y) - offset
            return replace(target, y=(y - self.centre) / self.spread)
        if len(self.present) == len(self.task.classes):
            return target
        task = Task(self.task.kind, tuple(self.task.classes[index] for index in self.present))
        # Watched rows of a class that training lacks pass for a neighbouring one.
        y = self.present.searchsorted(target.y).clip(max=len(self.present) - 1)
        return replace(target, task=task, y=y)

    def outer(self, predicted: Array, offset: Array | float = 0) -> Array:
        predicted = np.asarray(predicted, dtype=float).reshape(len(predicted), -1)
        if self.task.is_regression:
            return self._values(predicted, offset)
        fills_classes = max(predicted.shape[1], 2) == max(len(self.present), 2)
        bounded = np.minimum(np.maximum(predicted, 0), 1)
        if not fills_classes or np.count_nonzero(np.abs(predicted - bounded) > 1e-6):
            raise ValueError("it gave no probability for each class; use an objective for classes")
        if len(self.present) == len(self.task.classes):
            return rescaled(narrow(bounded))
        aligned = np.zeros((len(predicted), len(self.task.classes)))
        aligned[:, self.present] = per_class(bounded) if len(self.present) > 1 else 1
        return narrow(rescaled(aligned))

    def _values(self, predicted: Array, offset: Array | float) -> Array:
        if predicted.shape[1] > 1:
            raise ValueError("it gave several values for each row; use an objective that gives one")
        transformed = np.maximum(
            predicted * self.spread + self.centre + np.reshape(offset, (-1, 1)), self.floor
        )
        with np.errstate(over="ignore"):
            values = TRANSFORMS[self.transform][1](transformed)
        return self.bounds(values) if self.bounds else values


def offset_of(frame: Frame, transform: str | None) -> Array | float:
    """A forecasting recipe's baseline, on the learner's scale."""
    if BASELINE not in frame.columns:
        return 0
    return TRANSFORMS[transform][0](frame[BASELINE].clip(min=_LEAST.get(transform)))


def extrapolation_of(spec: ModelSpec) -> float:
    return _EXTRAPOLATION if spec.extrapolation is None else spec.extrapolation


def _units(y: Array, spec: ModelSpec) -> Units:
    kind = type_of(spec.type)
    if kind.scales_target and RAW not in spec.features:
        return Units(y.mean(), y.std() or 1.0)
    return Units() if kind.is_own else Units.of(y)  # its code may count on the units
