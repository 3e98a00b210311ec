"""What the net's outputs mean for each task, and the gradient of the loss."""

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target


@stored("net_objective")
class Objective:
    """Outputs are (width, rows), and zero stands for the best constant prediction."""

    def __init__(self, target: Target, loss: str, quantile: float = 0.5) -> None:
        self.task, self.loss, self._tilt = target.task, loss, 1 - 2 * quantile
        if self.task.is_regression:
            y = target.y.astype(np.float64)
            self.low, self.high = y.min(), y.max()
            if loss == "absolute":
                self.centre = np.quantile(
                    y, quantile, weights=target.weights, method="inverted_cdf"
                )
                self.spread = np.average(abs(y - self.centre), weights=target.weights)
            else:
                self.centre = np.average(y, weights=target.weights)
                self.spread = np.average((y - self.centre) ** 2, weights=target.weights) ** 0.5
        else:
            weights = target.weights / target.weights.mean()
            prior = np.log(np.bincount(target.y, weights, len(self.task.classes)) + 0.5)
            prior = prior[1:] - prior[0] if self.task.kind == "binary" else prior
            self.prior = prior.astype(np.float32)[:, None]

    def goals(self, target: Target) -> Array:
        if self.task.is_regression:
            return ((target.y - self.centre) / (self.spread or 1)).astype(np.float32)
        return target.y.astype(np.int32)

    def gradient(self, output: Array, goals: Array) -> Array:
        """Of each row's loss, with respect to the output."""
        if self.task.is_regression:
            return (
                np.sign(output - goals) + self._tilt if self.loss == "absolute" else output - goals
            )
        gradient = self._probabilities(output)
        if self.task.kind == "binary":
            gradient -= goals
        else:
            gradient[goals, np.arange(len(goals))] -= 1
        return gradient

    def error(self, output: Array, goals: Array) -> Array:
        """Each row's squared error (for classes, the Brier score), or its absolute error."""
        if self.task.is_regression and self.loss == "absolute":
            return abs(output[0] - goals) + self._tilt * (output[0] - goals)
        return (self.gradient(output, goals) ** 2).sum(axis=0)

    def prediction(self, output: Array) -> Array:
        output = output.astype(np.float64)
        if self.task.is_regression:
            return (self.centre + self.spread * output.T).clip(self.low, self.high)
        return self._probabilities(output).T

    def _probabilities(self, output: Array) -> Array:
        logits = output + self.prior
        if self.task.kind == "binary":
            return 1 / (1 + np.exp(-logits.clip(-30, 30)))
        odds = np.exp((logits - logits.max(axis=0)).clip(min=-30))
        return odds / odds.sum(axis=0)
