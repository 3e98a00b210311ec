"""Early stopping that never lets a row's label choose the round that predicts it."""

import math
from collections.abc import Sequence

import numpy as np

Loss = float | Sequence[float]  # one for each metric, where there are several


class _Record:
    """Each metric's best round. As in LightGBM, the first whose patience ends decides."""

    def __init__(self) -> None:
        self.lowest: dict[int, tuple[float, int]] = {}
        self.deciding: int | None = None

    @property
    def best(self) -> int:
        return self.lowest.get(self.deciding or 0, (math.inf, 1))[1]

    def add(self, losses: Sequence[float], done: int, patience: int, min_delta: float) -> None:
        for metric, loss in enumerate(losses):
            lowest, best = self.lowest.get(metric, (math.inf, 1))
            if loss < lowest - min_delta:
                self.lowest[metric] = loss, done
            elif done - best >= patience and self.deciding is None:
                self.deciding = metric


class Stopper:
    """Follows the loss on the watched parts: the two halves of a fold, or one inner split.

    A part's best round is fixed once its own patience ends, however long the other keeps the fit
    going. So it depends on that part's labels alone, and can be used to predict the other part.
    """

    min_delta = 0.0  # a smaller gain is none
    least_rounds = 0  # kept even past the best round, as far as the patience went

    def __init__(self, patience: int, sizes: list[float]) -> None:
        self.patience, self.sizes = patience, np.array(sizes) / (sum(sizes) or 1)
        self.done = 0
        self._parts, self._overall = [_Record() for _ in sizes], _Record()

    @property
    def best(self) -> list[int]:
        return [self._kept(part.best) for part in self._parts]

    @property
    def best_overall(self) -> int:
        return self._kept(self._overall.best)

    def _kept(self, best: int) -> int:
        return max(best, min(self.least_rounds, best + self.patience, self.done))

    def has_ended(self, losses: list[Loss]) -> bool:
        self.done += 1
        table = np.array(losses, dtype=float).reshape(len(self._parts), -1)
        rule = self.done, self.patience, self.min_delta
        for part, own in zip(self._parts, table.tolist(), strict=True):
            if part.deciding is None:
                part.add(own, *rule)
        self._overall.add((self.sizes @ np.where(np.isnan(table), 0, table)).tolist(), *rule)
        return all(part.deciding is not None for part in self._parts)
