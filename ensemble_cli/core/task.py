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
    """`classes` holds the labels as the user spells them; the positive one comes last.

    Several `targets` are all binary or all regression, and `labels` has each one's classes.
    """

    kind: TaskKind
    classes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    labels: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Task":
        several = tuple(record.get("targets", ())), tuple(map(tuple, record.get("labels", ())))
        return cls(record["kind"], tuple(record["classes"]), *several)

    @property
    def each(self) -> list["Task"]:
        return [Task(self.kind, classes) for classes in self.labels] or [self]

    @property
    def is_regression(self) -> bool:
        return self.kind == "regression"

    @property
    def width(self) -> int:
        """Columns in a prediction. One binary target has only that of its positive class."""
        return len(self._headings) or 1

    @property
    def _headings(self) -> tuple[str, ...]:
        return self.classes if self.kind == "multiclass" else self.targets

    def columns_of(self, name: str) -> list[str]:
        """The headers of a member's predictions in a table of meta-features."""
        return [f"{name}__{heading}" for heading in self._headings] or [name]

    def by_target(self, values: Array) -> Array:
        """In the shape in which the last axis holds one target's prediction."""
        return values[..., None] if self.targets else values


@dataclass(frozen=True)
class Target:
    """`y` is a class index or a value per row. `groups` are integers that splits keep whole.

    Several targets each have a column of `y`, whose cells mean nothing where they are not `known`.
    """

    task: Task
    y: Array
    weight: Array | None = None
    groups: Array | None = None
    known: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Target":
        others = (None if a is None else a[rows] for a in (self.weight, self.groups, self.known))
        return Target(self.task, self.y[rows], *others)

    def column(self, place: int) -> "Target":
        """One of several targets. A row in which it is unknown has no weight."""
        task, y = Task(self.task.kind, self.task.labels[place]), self.y[:, place].copy()
        weight = self.weight if self.known is None else self.weights * self.known[:, place]
        return Target(task, y, weight, self.groups)

    @cached_property
    def _columns(self) -> list["Target"]:
        return [self.column(place) for place in range(len(self.task.targets))]

    @property
    def each(self) -> list["Target"]:
        return self._columns or [self]

    def as_one(self) -> "Target":
        """What stands for several targets where folds are made: the mean of the standardised
        values, or each row's rarest positive label."""
        if not self.task.targets:
            return self
        if self.task.is_regression:
            spread = np.where(self.y.std(axis=0) > 0, self.y.std(axis=0), 1)
            return Target(Task("regression"), (self.y / spread).mean(axis=1), self.weight)
        rarest_first = self.y.sum(axis=0).argsort(kind="stable")
        places = np.c_[self.y[:, rarest_first], np.ones(len(self), int)].argmax(axis=1)
        classes, y = np.unique(places, return_inverse=True)
        kind: TaskKind = "multiclass" if len(classes) > 2 else "binary"
        return Target(Task(kind, tuple(map(str, classes))), y, self.weight)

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
        return self.y.astype(np.float64).reshape(len(self), self.task.width)

    def random_parts(self, count: int, seed: int = 0) -> Array:
        """A part from 0 to `count` - 1 per row, drawn without labels and keeping groups whole."""
        units = np.arange(len(self))
        if self.groups is not None:
            units = np.unique(self.groups, return_inverse=True)[1]
        return np.random.default_rng(seed).permutation(units.max(initial=0) + 1)[units] % count
