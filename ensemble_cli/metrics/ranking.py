"""True and false positives as a threshold falls through one column of scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_cli.core.task import Array


@dataclass(frozen=True)
class Steps:
    """Distinct scores, best first, by count or weight. Those of no positive may be left out."""

    hits: Array  # the positives with that score
    true: Array  # the positives with that score or more
    false: Array  # the same for negatives
    tied: Array  # the negatives with exactly that score
    negatives: float


@dataclass
class Ranking:
    scores: Array
    positive: Array

    def steps(self, weights: Array | None) -> Steps:
        if weights is None:
            return self._counted
        order, positive, ends = self._sorted_rows
        ordered = weights[order]
        hits = ordered * positive
        return _steps(hits.cumsum()[ends], (ordered - hits).cumsum()[ends])

    @cached_property
    def _sorted_rows(self) -> tuple[Array, Array, Array | slice]:
        order = (-self.scores).argsort()
        ends = _ends_of_ties(self.scores[order])
        return order, self.positive[order], slice(None) if len(ends) == len(order) else ends

    @cached_property
    def _counted(self) -> Steps:
        """Sorting is several times quicker than finding the order, so each label rides along in
        the last bit of its score. The sign bit makes room for it."""
        if self.scores.dtype.kind != "f" or self.scores.min() < 0:
            return self.steps(np.ones(len(self.scores)))
        keys = self.scores.view(f"u{self.scores.itemsize}") << 1
        keys |= self.positive
        np.invert(keys, out=keys).sort()  # best first; in a tie, positives first
        places = np.flatnonzero(keys & 1 == 0)
        ends = _ends_of_ties(own := keys[places])
        last, own = places[ends], own[ends]
        tied = np.zeros(len(last))
        followed = np.flatnonzero(keys.take(last + 1, mode="clip") == own + 1)
        tied[followed] = keys.searchsorted(own[followed] + 1, "right") - last[followed] - 1
        true = ends + 1.0
        return Steps(_rises(true), true, last - ends + tied, tied, len(keys) - len(places))


def _ends_of_ties(ordered: Array) -> Array:
    is_last = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_last[:-1])
    return np.flatnonzero(is_last)


def _rises(totals: Array) -> Array:
    rises = totals.copy()
    rises[1:] -= totals[:-1]
    return rises


def _steps(true: Array, false: Array) -> Steps:
    return Steps(_rises(true), true, false, _rises(false), false[-1])
