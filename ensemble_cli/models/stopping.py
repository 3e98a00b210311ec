"""Early stopping that never lets a row's label choose the round that predicts it."""

import math


class Stopper:
    """Follows the loss on the watched parts: the two halves of a fold, or one inner split.

    A part's best round is fixed once its own patience ends, however long the other keeps the fit
    going. So it depends on that part's labels alone, and can be used to predict the other part.
    """

    def __init__(self, patience: int, sizes: list[float]) -> None:
        self.patience, self.sizes = patience, sizes
        self.done = 0
        self.best = [1] * len(sizes)
        self.best_overall = 1
        self._lowest = [math.inf] * len(sizes)
        self._lowest_overall = math.inf

    def has_ended(self, losses: list[float]) -> bool:
        self.done += 1
        for part, loss in enumerate(losses):
            if self.done - self.best[part] <= self.patience and loss < self._lowest[part]:
                self.best[part], self._lowest[part] = self.done, loss
        known = [(n, loss) for n, loss in zip(self.sizes, losses, strict=True) if loss == loss]
        if (overall := sum(n * loss for n, loss in known)) < self._lowest_overall:
            self.best_overall, self._lowest_overall = self.done, overall
        return self.done - max(self.best) >= self.patience
