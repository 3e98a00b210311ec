"""A quantity's last step, for a metric that asks for something else than the mean: a shift or a
factor, and rounding to the target's own values. Each is kept only if it clearly helps."""

from collections.abc import Iterator

import numpy as np

from ensemble_cli.core.errors import RunError
from ensemble_cli.core.task import Array, Target
from ensemble_cli.metrics import Judged, Metric
from ensemble_cli.models.recasting import common_values
from ensemble_cli.rules.base import State

_MOST_ROWS = 20_000
_PARTS, _CLEAR = 10, 2.0  # standard errors, between so many parts of the rows
_LEVELS = np.linspace(0.025, 0.975, 39)


def adjusted(values: Array, state: State) -> Array:
    values = values * state["factor"] + state["shift"]
    if len(grid := state["grid"]):
        return grid[((grid[1:] + grid[:-1]) / 2).searchsorted(values)]
    return values


def learn_adjustment(values: Array, target: Target, metric: Metric, may_move: bool) -> State:
    """One period's bias says little of the next one's, so with time folds it `may_move` not."""
    state = {"factor": np.array(1.0), "shift": np.array(0.0), "grid": np.zeros(0)}
    rows = slice(None, None, len(values) // _MOST_ROWS + 1)
    values, target = values[rows], target.take(rows)

    def score(own: State, weights: Array | None = None) -> float:
        try:
            scored = metric.sign * metric(Judged(target, adjusted(values, own)), weights)
        except RunError:  # a user's metric need not take values that are moved out of its range
            return -np.inf
        return -np.inf if np.isnan(scored) else scored

    def is_clearly_better(own: State) -> bool:
        parts = (target.weights * (np.arange(len(target)) % _PARTS == at) for at in range(_PARTS))
        gains = np.nan_to_num([score(own, part) - score(state, part) for part in parts])
        return bool(
            score(own) > score(state) and gains.mean() > _CLEAR * gains.std() / (_PARTS - 1) ** 0.5
        )

    moves = list(_moves(values[:, 0], target.y)) if may_move else []
    for changes in (moves, [{"grid": common_values(target.y)}]):
        best = max((state | change for change in changes), key=score, default=state)
        state = best if is_clearly_better(best) else state
    return state


def _moves(predicted: Array, y: Array) -> Iterator[State]:
    yield from ({"shift": np.array(shift)} for shift in np.quantile(y - predicted, _LEVELS))
    if y.min() >= 0 and (is_positive := predicted > 0).mean() > 0.9:
        ratios = y[is_positive] / predicted[is_positive]
        yield from ({"factor": np.array(factor)} for factor in np.quantile(ratios, _LEVELS))
