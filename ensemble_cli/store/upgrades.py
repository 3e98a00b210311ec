"""What earlier releases stored, in the form that is written today."""

import numpy as np

from ensemble_cli.task import Array

_SAME_VALUE = 1e-6  # a net's last digits differ between processors


def rule_state(state: dict[str, Array]) -> dict[str, Array]:
    """Release 0.1.0 kept `rank_mean`'s sorted test predictions, and ranked in steps among them."""
    if (ordered := state.get("ordered")) is None:
        return state
    knots, ranks = (np.empty((*ordered.shape, 4)) for _ in range(2))
    for place in np.ndindex(ordered.shape[:2]):
        values = ordered[place]
        below, up_to = (values.searchsorted(values, side) for side in ("left", "right"))
        middle = (below + up_to) / 2
        ranks[place] = np.column_stack([below, middle, middle, up_to]) / len(values)
        knots[place] = values[:, None] + np.outer(abs(values) * _SAME_VALUE + 1e-30, [-2, -1, 1, 2])
    flat = (*ordered.shape[:2], -1)
    knots = np.maximum.accumulate(knots.reshape(flat), axis=2)
    return state | {"knots": knots, "ranks": ranks.reshape(flat)}
