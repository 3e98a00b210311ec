"""What is being predicted: the kind of task, its classes, and the labelled rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ensemble_cli.core.tags import stored

Array = NDArray[Any]
TaskKind = Literal["binary", "multiclass", "regression"]

ALL_TASKS: tuple[TaskKind, ...] = ("binary", "multiclass", "regression")
CLASSIFICATION: tuple[TaskKind, ...] = ("binary", "multiclass")


def sample_of(rows: int, most: int) -> Array:
    """Up to `most` of so many rows, in their order, and the same ones each time."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


@stored("task")
@dataclass(frozen=True)
class Task:
    """`classes` holds the labels as the user spells them; the positive one comes last."""

    kind: TaskKind
    classes: tuple[str, ...] = ()

    @property
    def is_regression(self) -> bool:
        return self.kind == "regression"

    @property
    def width(self) -> int:
        """Columns in a prediction: one per class, but only the positive one when binary."""
        return len(self.classes) if self.kind == "multiclass" else 1

    def columns_of(self, name: str) -> list[str]:
        """The headers of a member's predictions in a table of meta-features."""
        multiclass = self.kind == "multiclass"
        return [f"{name}__{label}" for label in self.classes] if multiclass else [name]


@dataclass(frozen=True)
class Target:
    """`y` is a class index or a value per row. `groups` are integers that splits keep whole."""

    task: Task
    y: Array
    weight: Array | None = None
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Target":
        weight, groups = (None if a is None else a[rows] for a in (self.weight, self.groups))
        return Target(self.task, self.y[rows], weight, groups)

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight

    @cached_property
    def is_first_class(self) -> Array:
        """As float32, which leaves the precision of whatever it meets as it is."""
        return (self.y == 0).astype(np.float32)

    def as_prediction(self) -> Array:
        """The perfect prediction, of shape (rows, width)."""
        if self.task.kind == "multiclass":
            return np.eye(self.task.width)[self.y]
        return self.y.astype(np.float64)[:, None]

    def random_parts(self, count: int, seed: int = 0) -> Array:
        """A part from 0 to `count` - 1 per row, drawn without labels and keeping groups whole."""
        units = np.arange(len(self))
        if self.groups is not None:
            units = np.unique(self.groups, return_inverse=True)[1]
        return np.random.default_rng(seed).permutation(units.max(initial=0) + 1)[units] % count
