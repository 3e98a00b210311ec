"""Rules that average."""

import numpy as np

from ensemble_cli import combine
from ensemble_cli.metrics import METRICS, Judged
from ensemble_cli.rules.base import Ballots, Lesson, State
from ensemble_cli.task import Array


def mean(ballots: Ballots, state: State) -> Array:
    return combine.mean(ballots.values, state["weights"])


def median(ballots: Ballots, state: State) -> Array:
    counted = state["weights"] > 0
    values = ballots.values if counted.all() else ballots.values[counted]
    return combine.median(values, state["weights"][counted])


def geometric_mean(ballots: Ballots, state: State) -> Array:
    return combine.geometric_mean(ballots.values, state["weights"])


def rank_references(references: list[Array]) -> State:
    """Each member's test predictions, sorted: (members, width, rows)."""
    ordered = np.stack([reference.T for reference in references])
    ordered.sort(axis=2)
    return {"ordered": ordered}


def rank_mean(ballots: Ballots, state: State) -> Array:
    ranks = np.zeros(ballots.values.shape[1:])
    for values, ordered, weight in zip(
        ballots.values, state["ordered"], state["weights"], strict=True
    ):
        for column in range(values.shape[1] if weight else 0):
            own = values[:, column].astype(ordered.dtype, copy=False)
            ranks[:, column] += weight * combine.ranks(own, ordered[column])
    return ranks / state["weights"].sum()


def weights_from_losses(lesson: Lesson) -> Array:
    """The inverse of each member's loss: the metric if it is one, else log loss or RMSE."""
    metric, target = lesson.metric, lesson.target
    if metric.greater_is_better:
        metric = METRICS["rmse" if target.task.is_regression else "logloss"]
    losses = np.array([metric(Judged(target, values)) for values in lesson.each()])
    inverse = 1 / np.maximum(losses, combine.TINY)
    return inverse / inverse.sum()
