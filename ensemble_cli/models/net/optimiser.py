"""AdamW, run for matrices in the eigenbasis of their gradients (the method known as SOAP)."""

import numpy as np

from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.task import Array

MOMENTUM, MEMORY = 0.9, 0.98
LARGEST_ROTATED = 400  # past this, a rotation costs more than it saves
STEPS_PER_BASIS = 60


class Adam:
    """Updates one array of weights in place."""

    def __init__(self, weights: Array, rate: float, decay: float | Array) -> None:
        self.weights, self.rate, self.decay = weights, rate, decay
        self.mean, self.square = np.zeros_like(weights), np.zeros_like(weights)
        self.steps = 0

    def step(self, gradient: Array, rate_factor: float, decay_factor: float) -> None:
        self.steps += 1
        rate = self.rate * rate_factor
        unbiased = (1 - MEMORY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        self.weights /= 1 + rate * decay_factor * self.decay
        self.weights -= self._change(gradient, rate * unbiased)

    def _change(self, gradient: Array, rate: float) -> Array:
        change = gradient.flatten()
        _adam(change, self.mean.ravel(), self.square.ravel(), rate)
        return change.reshape(gradient.shape)


class RotatedAdam(Adam):
    """Rotation undoes the correlation between a matrix's rows, and between its columns."""

    def __init__(self, weights: Array, rate: float, decay: float) -> None:
        super().__init__(weights, rate, decay)
        self.bases: dict[int, Array] = {
            axis: np.eye(size, dtype=np.float32)
            for axis, size in enumerate(weights.shape)
            if 1 < size <= LARGEST_ROTATED
        }
        self.covariances = {axis: np.zeros_like(basis) for axis, basis in self.bases.items()}
        self.next_basis = 4

    def _change(self, gradient: Array, rate: float) -> Array:
        if self.steps % 4 == 0 or self.steps < 20:
            for axis, covariance in self.covariances.items():
                covariance *= 0.95
                covariance += gradient.T @ gradient if axis else gradient @ gradient.T
        if self.steps == self.next_basis:
            self.next_basis += min(self.steps, STEPS_PER_BASIS)
            self._renew_bases()
        for axis, basis in self.bases.items():
            gradient = _rotated(gradient, basis, axis)
        change = super()._change(gradient, rate)
        for axis, basis in self.bases.items():
            change = _rotated(change, basis.T, axis)
        return change

    def _renew_bases(self) -> None:
        for axis, covariance in self.covariances.items():
            basis = np.linalg.eigh(covariance)[1]
            basis[abs(basis) < 1e-6] = 0  # their products would be denormal, which is slow
            turn = self.bases[axis].T @ basis
            self.mean = _rotated(self.mean, turn, axis)
            self.square = _rotated(self.square, turn**2, axis)
            self.bases[axis] = basis


def _rotated(matrix: Array, basis: Array, axis: int) -> Array:
    return matrix @ basis if axis else basis.T @ matrix


@compiled(fastmath=True, error_model="numpy")
def _adam(gradient: Array, mean: Array, square: Array, rate: float) -> None:
    """Update both moments, and overwrite the gradient with the step to take."""
    for index in range(len(gradient)):
        value = gradient[index] + np.float32(1e-15)  # keeps idle moments from going denormal
        mean[index] += np.float32(1 - MOMENTUM) * (value - mean[index])
        square[index] += np.float32(1 - MEMORY) * (value * value - square[index])
        size = np.sqrt(square[index]) + np.float32(1e-8)
        gradient[index] = np.float32(rate) * mean[index] / size
