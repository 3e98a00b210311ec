"""Rules that average."""

import numpy as np

from ensemble_cli.core import combine
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array
from ensemble_cli.metrics import METRICS, Judged
from ensemble_cli.rules.base import Stacked, State, TrainingRows

_MOST_KNOTS = 30_000


def mean(members: Stacked, state: State) -> Array:
    return combine.mean(members.values, state["weights"])


def median(members: Stacked, state: State) -> Array:
    counted = state["weights"] > 0
    values = members.values if counted.all() else members.values[counted]
    return combine.median(values, state["weights"][counted])


def geometric_mean(members: Stacked, state: State) -> Array:
    return combine.geometric_mean(members.values, state["weights"])


def rank_curves(members: list[Array]) -> State:
    """From value to rank, through `knots` and their `ranks`: both (members, width, knots).

    Equal values share their middle rank, as in `scipy.stats.rankdata`.
    """
    rows = len(members[0])
    kept = np.linspace(0, rows - 1, min(rows, _MOST_KNOTS)).round().astype(int)

    def curves(member: Array) -> list[tuple[Array, Array]]:
        return [
            (knots := c[kept], (c.searchsorted(knots) + c.searchsorted(knots, "right")) / 2 / rows)
            for c in np.sort(member.T, axis=1)
        ]

    both = np.array(in_threads(curves, members))
    return {"knots": both[:, :, 0], "ranks": both[:, :, 1]}


def rank_mean(members: Stacked, state: State) -> Array:
    total = np.zeros(members.values.shape[1:])
    for member in np.flatnonzero(state["weights"]):
        for column, values in enumerate(members.values[member].T):
            curve = state["knots"][member, column], state["ranks"][member, column]
            order = values.argsort()  # searching in sorted order is several times faster
            total[order, column] += state["weights"][member] * np.interp(values[order], *curve)
    return total / state["weights"].sum()


def weights_from_losses(training: TrainingRows) -> Array:
    """The inverse of each member's loss: the metric if it is one, else log loss or RMSE."""
    metric, target = training.metric, training.target
    if metric.greater_is_better:
        metric = METRICS["rmse" if target.task.is_regression else "logloss"]
    losses = np.array([metric(Judged(target, values)) for values in training.each()])
    inverse = 1 / np.maximum(losses, combine.TINY)
    return inverse / inverse.sum()
