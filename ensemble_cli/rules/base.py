"""What a rule declares, is given and keeps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.combine import decide
from ensemble_cli.core.ordinal import expected_class
from ensemble_cli.core.task import ALL_TASKS, Array, Target, Task, TaskKind
from ensemble_cli.metrics import Metric

# A fitted rule is plain arrays, with `weights` (one for each member) always among them.
State = dict[str, Array]


@dataclass(frozen=True)
class Stacked:
    """Members' predictions for some rows: (members, rows, width)."""

    values: Array
    thresholds: Array

    @property
    def votes(self) -> Array:
        return decide(self.values, self.thresholds[:, None])


def gather(members: list[Array], rows: Array | slice) -> Array:
    """Some rows of every member: (members, rows, width)."""
    stacked = np.empty((len(members), *members[0][rows].shape), np.result_type(*members))
    for place, member in enumerate(members):
        if isinstance(rows, slice) or member.dtype != stacked.dtype:
            stacked[place] = member[rows]
        else:
            member.take(rows, axis=0, out=stacked[place], mode="clip")  # unbuffered
    return stacked


@dataclass(frozen=True)
class TrainingRows:
    """What a rule may learn from: `rows` of the members, whose labels are `target`.

    The rows are copied only as they are asked for, since all folds learn side by side.
    """

    members: list[Array]
    thresholds: Array
    rows: Array
    target: Target
    metric: Metric
    spec: EnsembleSpec

    def each(self) -> Iterator[Array]:
        return (member.take(self.rows, axis=0) for member in self.members)

    def stacked(self, part: slice = slice(None)) -> Array:
        return gather(self.members, self.rows[part])

    @property
    def shares(self) -> Array:
        return self.target.weights / self.target.weights.sum()

    def on_scale(self) -> "TrainingRows":
        """Under a metric of ordered classes, with each prediction as its expected class."""
        if not (self.metric.ordinal and self.target.task.kind == "multiclass"):
            return self
        members = [expected_class(own)[:, None] for own in self.each()]
        target = replace(self.target, task=Task("regression"), y=self.target.y.astype(float))
        return replace(self, members=members, rows=np.arange(len(target)), target=target)

    def sampled(self, cells: int) -> "TrainingRows":
        """With evenly spaced rows that hold about this many values of each member."""
        some = slice(None, None, len(self.rows) * self.target.task.width // cells + 1)
        return replace(self, rows=self.rows[some], target=self.target.take(some))


def _once(task: Task, members: int) -> dict[str, dict[str, Any]]:
    return {"{}": {}}


@dataclass(frozen=True)
class Rule:
    about: str
    apply: Callable[[Stacked, State], Array] | None  # None where a trained model applies it
    tasks: tuple[TaskKind, ...] = ALL_TASKS
    # `average` is of the members' kind; `fitted` is a probability or a value
    returns: Literal["label", "score", "average", "fitted"] = "average"
    options: tuple[str, ...] = ()
    learn: Callable[[TrainingRows], State] | None = None
    validation_weights: Callable[[TrainingRows], Array] | None = None
    takes_scores: bool = False
    fixed: Callable[[list[Array]], State] = field(default=lambda members: {})
    # Its default ensembles: settings by name, where `{}` stands for the rule's own.
    defaults: Callable[[Task, int], dict[str, dict[str, Any]]] = _once
    priority: int = 9  # where time is short, lower ones are built first
    hedged: bool = False  # one of those that are averaged under time folds
    sparse: bool = False  # a member with no weight plays no part, and need not be loaded
    needs_positive: bool = False
    calls_metric: bool = False  # on blends of its members as they are
    by_column: bool = False  # each column of the result depends on that column alone
    batch_cells: int = 1_000_000

    def learns(self, spec: EnsembleSpec) -> bool:
        return self.learn is not None or self.apply is None or spec.weights == "validation"

    def unlearnt(self, spec: EnsembleSpec, members: int) -> State:
        """The state that needs no labels."""
        weights = spec.weights if isinstance(spec.weights, list) else np.ones(members)
        return {"weights": np.array(weights, dtype=float), "k": np.array(spec.k or 0)}

    def fit(self, training: TrainingRows) -> State:
        state = self.unlearnt(training.spec, len(training.members))
        if self.validation_weights and training.spec.weights == "validation":
            state["weights"] = self.validation_weights(training)
        return state | (self.learn(training) if self.learn else {})
