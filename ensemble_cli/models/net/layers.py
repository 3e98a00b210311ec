"""The whole net's forward and backward pass. Activations are (features, rows)."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.models.net.embeddings import Backward, Curves, Levels, Weights
from ensemble_cli.models.net.inputs import Batch, Encoder
from ensemble_cli.models.net.settings import Settings


@stored("net_layers", shared=True)
class Architecture:
    """Embeddings, a learnt scale for each of their outputs, then dense layers and a linear path."""

    def __init__(self, encoder: Encoder, outputs: int, settings: Settings) -> None:
        self.curves = Curves(len(encoder.curved), settings)
        self.levels = Levels(encoder.lookups, settings.level_dropout)
        inputs = self.curves.width + self.levels.width + len(encoder.scales)
        self.sizes = (inputs, *settings.hidden, outputs)
        self.last = len(settings.hidden)

    def initial(self, rng: Generator) -> Weights:
        weights = self.curves.initial(rng) | self.levels.initial(rng)
        weights["scale"] = np.ones((self.sizes[0], 1))
        for depth, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            gain = 0.1 if depth == self.last else 1.0
            spread = gain / max(inputs, 1) ** 0.5
            weights[f"matrix{depth}"] = rng.normal(0, spread, (outputs, inputs))
            weights[f"bias{depth}"] = rng.normal(0, 0.1 * gain, outputs)
        weights["matrix_direct"] = np.zeros((self.sizes[-1], self.sizes[0]))
        return {name: array.astype(np.float32) for name, array in weights.items()}

    def forward(
        self, weights: Weights, rows: Batch, rng: Generator | None = None, dropout: float = 0.0
    ) -> tuple[Array, Backward]:
        """The output, and a function from its gradient to the weights'. `rng` is for training."""
        curves, curves_backward = self.curves.forward(weights, rows.ranks)
        levels, levels_backward = self.levels.forward(weights, rows.levels, rng)
        embedded = np.concatenate([curves, levels, rows.values.T])
        inputs, slopes = [embedded * weights["scale"]], []
        for depth in range(self.last):
            signal = weights[f"matrix{depth}"] @ inputs[-1]
            inputs.append(signal)
            slopes.append(np.empty_like(signal))
            seed = 0 if rng is None else int(rng.random() * 2**32)
            _activate(signal, weights[f"bias{depth}"], slopes[-1], seed, dropout)
        output = weights[f"matrix{self.last}"] @ inputs[-1] + weights[f"bias{self.last}"][:, None]
        output += weights["matrix_direct"] @ inputs[0]

        def backward(of_output: Array) -> Weights:
            gradients, gradient = _dense_backward(weights, inputs, slopes, of_output)
            gradients["matrix_direct"] = of_output @ inputs[0].T
            gradient += np.dot(weights["matrix_direct"].T, of_output)
            gradients["scale"] = np.vecdot(gradient, embedded)[:, None]
            gradient *= weights["scale"]
            gradients |= curves_backward(gradient[: len(curves)])
            return gradients | levels_backward(gradient[len(curves) :][: len(levels)])

        return output, backward


def _dense_backward(
    weights: Weights, inputs: list[Array], slopes: list[Array], gradient: Array
) -> tuple[Weights, Array]:
    """The gradients of the dense layers' weights, and of their first input."""
    gradients = {}
    ones = np.ones(gradient.shape[1], np.float32)  # a product sums faster than `sum`
    for depth in reversed(range(len(inputs))):
        gradients[f"matrix{depth}"] = gradient @ inputs[depth].T
        gradients[f"bias{depth}"] = gradient @ ones
        gradient = np.dot(weights[f"matrix{depth}"].T, gradient)
        if depth:
            gradient *= slopes[depth - 1]
    return gradients, gradient


@compiled(fastmath=True, error_model="numpy")
def _activate(signal: Array, bias: Array, slope: Array, seed: int, dropout: float) -> None:
    """Add the bias, apply a SiLU-like gate and drop units out, in place, and fill in `slope`."""
    threshold, gain = np.uint32(dropout * 2**32), np.float32(0.5 / (1 - dropout))
    one = np.float32(1)
    units, rows = signal.shape
    for unit in range(units):
        shift = bias[unit]
        for row in range(rows):
            # A hash of the position vectorises; a random generator would not.
            noise = np.uint32(np.uint32(seed + unit * rows + row) * np.uint32(0x9E3779B1))
            noise = np.uint32(np.uint32(noise ^ (noise >> np.uint32(15))) * np.uint32(0x85EBCA6B))
            kept = gain if noise >= threshold else np.float32(0)
            x = signal[unit, row] + shift
            root = one / np.sqrt(one + x * x)
            gate = one + x * root
            signal[unit, row] = kept * x * gate
            slope[unit, row] = kept * (gate + x * root * root * root)
