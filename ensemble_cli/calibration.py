"""Probabilities from scores: one slope, and an offset per class (Platt scaling)."""

from collections.abc import Callable

import numpy as np

from ensemble_cli.combine import softmax
from ensemble_cli.task import Array, Target


def log_loss_and_gradient(logits: Array, truth: Array, shares: Array) -> tuple[float, Array]:
    """The mean log loss of `softmax(logits)`, and its gradient. `shares` sum to 1 over rows."""
    if logits.shape[1] == 1:
        normaliser = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    else:
        top = logits.max(axis=1, keepdims=True)
        normaliser = top + np.log(np.exp(logits - top).sum(axis=1, keepdims=True))
    loss = shares @ (normaliser[:, 0] - np.einsum("rc,rc->r", truth, logits))
    return float(loss), (np.exp(logits - normaliser) - truth) * shares[:, None]


def minimise(
    objective: Callable[[Array], tuple[float, Array]], start: Array, lower: Array
) -> Array:
    from scipy.optimize import Bounds, minimize

    options = {"maxiter": 100, "ftol": 1e-9, "gtol": 1e-6}
    return minimize(objective, start, jac=True, bounds=Bounds(lower), options=options).x


def learn_calibration(scores: Array, target: Target) -> Array:
    """The slope, then the offsets."""
    truth, shares = target.as_prediction(), target.weights / target.weights.sum()
    scale = scores.std() or 1.0
    # A weak pull to zero keeps separable scores and absent classes finite.
    pull = 0.1 / len(target)

    def objective(line: Array) -> tuple[float, Array]:
        loss, slopes = log_loss_and_gradient(scores * (line[0] / scale) + line[1:], truth, shares)
        gradient = np.r_[(slopes * scores).sum() / scale, slopes.sum(axis=0)]
        return loss + pull * (line @ line) / 2, gradient + pull * line

    offsets = np.zeros(scores.shape[1])
    line = minimise(objective, np.r_[1.0, offsets], np.r_[0.0, offsets - np.inf])
    return np.r_[line[0] / scale, line[1:]]


def calibrated(scores: Array, line: Array) -> Array:
    return softmax(scores * line[0] + line[1:])
