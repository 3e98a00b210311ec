"""Probabilities from scores: one slope, and an offset per class (Platt scaling)."""

from collections.abc import Callable

import numpy as np

from ensemble_cli.core.combine import row_sums, softmax
from ensemble_cli.core.task import Array, Target


def log_loss_and_gradient(logits: Array, y: Array, shares: Array) -> tuple[float, Array]:
    """The mean log loss of `softmax(logits)`, and its gradient, which overwrites `logits`.

    `shares` sum to 1 over rows.
    """
    if logits.shape[1] == 1:
        odds, lesser = logits[:, 0], np.exp(-np.abs(logits[:, 0]))
        loss = shares @ (np.maximum(odds, 0) + np.log1p(lesser) - y * odds)
        odds[:] = (np.where(odds > 0, 1, lesser) / (1 + lesser) - y) * shares
        return float(loss), logits
    own = np.arange(len(y)), y
    logits -= logits.max(axis=1, keepdims=True)
    loss = -(shares @ logits[own])
    totals = row_sums(np.exp(logits, out=logits))
    logits *= shares[:, None] / totals
    logits[own] -= shares
    return float(loss + shares @ np.log(totals[:, 0])), logits


def minimise(
    objective: Callable[[Array], tuple[float, Array]], start: Array, lower: Array
) -> Array:
    from scipy.optimize import Bounds, minimize

    options = {"maxiter": 100, "ftol": 1e-9, "gtol": 1e-6}
    return minimize(objective, start, jac=True, bounds=Bounds(lower), options=options).x


def learn_calibration(scores: Array, target: Target) -> Array:
    """The slope, then the offsets."""
    y, shares = target.y, target.weights / target.weights.sum()
    scale = scores.std() or 1.0
    # A weak pull to zero keeps separable scores and absent classes finite.
    pull = 0.1 / len(target)

    def objective(line: Array) -> tuple[float, Array]:
        loss, slopes = log_loss_and_gradient(scores * (line[0] / scale) + line[1:], y, shares)
        gradient = np.r_[(slopes * scores).sum() / scale, slopes.sum(axis=0)]
        return loss + pull * (line @ line) / 2, gradient + pull * line

    offsets = np.zeros(scores.shape[1])
    line = minimise(objective, np.r_[1.0, offsets], np.r_[0.0, offsets - np.inf])
    return np.r_[line[0] / scale, line[1:]]


def calibrated(scores: Array, line: Array) -> Array:
    return softmax(scores * line[0] + line[1:])
