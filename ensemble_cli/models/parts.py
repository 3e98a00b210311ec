"""How a forest's trees or a bag's models become one prediction."""

from collections.abc import Iterable

import numpy as np

from ensemble_cli.core import combine
from ensemble_cli.core.task import Array


def combine_parts(parts: Iterable[Array], rule: str | None) -> Array:
    """Under `majority` the result is each class's share of the votes, so the winner is on top."""
    if rule == "median":
        stacked = np.stack(list(parts))
        return combine.median(stacked, np.ones(len(stacked)))
    total, count = np.zeros(()), 0
    for part in parts:
        if rule == "majority":
            part = combine.certain(combine.decide(part), part.shape[1])
        total, count = total + part, count + 1
    return total / count
