"""Weights by least squares, and by log loss on log-probabilities."""

import numpy as np

from ensemble_cli.core import combine
from ensemble_cli.core.calibration import log_loss_and_gradient, minimise
from ensemble_cli.core.task import Array
from ensemble_cli.features.units import Units
from ensemble_cli.rules.base import Stacked, State, TrainingRows

_BLOCK_CELLS = 1_000_000
_FLOOR = 1e-6
_SMOOTHING = 1e-3  # a forest's exact zeros would otherwise veto a class


def gram(training: TrainingRows, of_errors: bool, centre: float = 0.0) -> Array:
    """Weighted inner products of the members (or their errors), with the truth as the last."""
    count, truth = len(training.members), training.target.as_prediction()
    if of_errors:  # no large sums cancel, so the members' own precision is enough
        truth = truth.astype(np.result_type(*training.members))
    roots = np.sqrt(training.target.weights)[:, None]
    step = _BLOCK_CELLS // (count * truth.shape[1]) + 1
    products = np.zeros((count + 1,) * 2)
    for rows in (slice(start, start + step) for start in range(0, len(truth), step)):
        block = np.concatenate([training.stacked(rows), truth[None, rows]])
        if of_errors:
            block -= truth[rows]
        elif centre:
            block -= centre
        if training.target.weight is not None:
            block *= roots[rows]
        flat = block.reshape(len(block), -1)
        products += flat @ flat.T
    return products


def learn_linear(training: TrainingRows) -> State:
    from scipy.optimize import nnls

    bounded, training = np.array(not training.target.task.is_regression), training.on_scale()
    # Beside a huge offset, the members' differences would be lost in the products' rounding.
    units = Units.of(training.target.y) if training.target.task.is_regression else Units()
    products = gram(training, False, units.centre) / units.spread**2
    members = products[:-1, :-1] + training.spec.alpha / units.spread**2 * np.eye(len(products) - 1)
    # A square root of the Gram matrix stands in for the rows, less the directions of duplicates.
    sizes, directions = np.linalg.eigh(members)
    kept = sizes > max(sizes[-1], combine.TINY) * 1e-14
    root = directions[:, kept].T * np.sqrt(sizes[kept, None])
    wanted = directions[:, kept].T @ products[:-1, -1] / np.sqrt(sizes[kept])
    if training.spec.nonnegative and kept.any():
        weights = nnls(root, wanted, maxiter=50 * len(members))[0]
    else:
        weights = np.linalg.lstsq(root, wanted)[0]
    return {"weights": weights, "bounded": bounded, "centre": np.array(units.centre)}


def linear(members: Stacked, state: State) -> Array:
    if centre := float(state.get("centre", 0)):
        return centre + combine.weighted_sum(members.values - centre, state["weights"])
    total = combine.weighted_sum(members.values, state["weights"])
    return combine.rescaled(total.clip(_FLOOR, 1 - _FLOOR)) if state["bounded"] else total


def _logs(values: Array, smoothing: Array | float) -> Array:
    if not smoothing:
        return combine.logits(values)
    return combine.logits((values + float(smoothing)) / (1 + 2 * float(smoothing)))


def learn_log_pool(training: TrainingRows) -> State:
    """The unknowns are the members' weights, then (if smooth) an offset for each class."""
    smoothing = _SMOOTHING * training.spec.smooth
    logs = training.stacked()
    for member in logs:
        member[:] = _logs(member, smoothing)
    count, shape = len(logs), logs.shape[1:]
    flat, y, shares = logs.reshape(count, -1), training.target.y, training.shares
    pull = 1 / len(y)  # keeps the offset of a rare or absent class finite

    def objective(unknowns: Array) -> tuple[float, Array]:
        weights, offsets = unknowns[:count].astype(flat.dtype), unknowns[count:]
        pooled = (weights @ flat).reshape(shape) + offsets
        loss, slopes = log_loss_and_gradient(pooled, y, shares)
        by_offset = (np.einsum("rc->c", slopes) + pull * offsets) * training.spec.smooth
        by_weight = flat @ slopes.astype(flat.dtype, copy=False).ravel()
        return loss + pull * (offsets @ offsets) / 2, np.r_[by_weight, by_offset]

    lower = np.full(count + shape[1], -np.inf)
    lower[:count] = 0 if training.spec.nonnegative else -np.inf
    found = minimise(objective, np.r_[np.full(count, 1 / count), np.zeros(shape[1])], lower)
    return {"weights": found[:count], "offsets": found[count:], "smoothing": np.array(smoothing)}


def log_pool(members: Stacked, state: State) -> Array:
    used = state["weights"] != 0
    logs = _logs(members.values[used].astype(float, copy=False), state["smoothing"])
    return combine.softmax(combine.weighted_sum(logs, state["weights"][used]) + state["offsets"])
