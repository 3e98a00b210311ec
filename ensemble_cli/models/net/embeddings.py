"""The first layer: learnt curves for numbers, and learnt vectors for levels.

Outputs are (features, rows), so that they stack without a transpose. Each `forward` also
returns a function from its output's gradient to those of its weights.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.models.net.inputs import Lookup
from ensemble_cli.models.net.settings import Settings

Weights = dict[str, Array]
Backward = Callable[[Array], Weights]

RAMP_HEIGHT = 2.0
# A level seen this many times is hidden in half of its uses.
RARE_CATEGORY, RARE_VALUE = 3.0, 9.0
CATEGORY_DECAY, VALUE_DECAY = 1.3, 3.0


@stored("net_curves")
class Curves:
    """Functions of a column's rank: each a sum of ramps, for steps, and of sines, for detail."""

    def __init__(self, columns: int, settings: Settings) -> None:
        self.settings = settings
        self.shape = (columns, settings.number_width, settings.bins + settings.waves)
        self.width = columns * settings.number_width
        self.ramp_centres = np.arange(settings.bins, dtype=np.float32)[:, None] + 0.5

    def initial(self, rng: Generator) -> Weights:
        waves = (self.shape[0], self.settings.waves, 1)
        return {
            # Nearly flat, so that the net starts from the plain scaled values.
            "curves": rng.normal(0, 0.01, self.shape),
            "frequencies": rng.normal(0, self.settings.frequency, waves),
            "phases": rng.uniform(-np.pi, np.pi, waves),
        }

    def forward(self, weights: Weights, ranks: Array) -> tuple[Array, Backward]:
        rows, bins = len(ranks), self.settings.bins
        ranks = np.ascontiguousarray(ranks.T)[:, None]
        turns = (ranks - 0.5) * (2 * np.pi)
        angles = weights["frequencies"] * turns + weights["phases"]
        ramps = (ranks * bins - self.ramp_centres).clip(-0.5, 0.5) * RAMP_HEIGHT
        basis = np.concatenate([ramps, np.sin(angles)], axis=1)

        def backward(gradient: Array) -> Weights:
            gradient = gradient.reshape(*self.shape[:2], rows)
            of_angles = (weights["curves"][:, :, bins:].mT @ gradient) * np.cos(angles)
            return {
                "curves": gradient @ basis.mT,
                "frequencies": of_angles @ turns.mT,
                "phases": of_angles @ np.ones((rows, 1), np.float32),
            }

        return (weights["curves"] @ basis).reshape(self.width, rows), backward


@stored("net_levels")
class Levels:
    """A vector per level. Columns differ in width, so all lie in one flat table."""

    def __init__(self, lookups: list[Lookup], dropout: float = 0.0) -> None:
        self.lookups = lookups
        widths = np.array([lookup.width for lookup in lookups], int)
        sizes = np.array([len(lookup.counts) + 1 for lookup in lookups], int)
        self.width, self.size = int(widths.sum()), int(widths @ sizes)
        self.column_of = np.repeat(np.arange(len(lookups)), widths)
        self.first_cell = _starts(sizes[self.column_of])
        self.first_level = _starts(sizes)
        self.shown = _joined([_chance_shown(lookup) for lookup in lookups]) * (1 - dropout)

    def initial(self, rng: Generator) -> Weights:
        return {"levels": rng.normal(0, self._per_cell(_initial_spread))}

    def decay(self) -> Array:
        return self._per_cell(_decay)

    def forward(
        self, weights: Weights, levels: Array, rng: Generator | None
    ) -> tuple[Array, Backward]:
        levels = levels.T
        if rng is not None:
            shown = rng.random(levels.shape, np.float32) < self.shown[levels + self.first_level]
            levels = levels * shown
        cells = levels[self.column_of] + self.first_cell

        def backward(gradient: Array) -> Weights:
            sums = np.bincount(cells.ravel(), gradient.ravel(), self.size)
            return {"levels": sums.astype(np.float32)}

        return weights["levels"].take(cells), backward

    def _per_cell(self, per_level: Callable[[Lookup], Array]) -> Array:
        return _joined([np.tile(per_level(lookup), lookup.width) for lookup in self.lookups])


def _chance_shown(lookup: Lookup) -> Array:
    """Hiding rare levels in training keeps them from being memorised, and trains level 0."""
    rare = RARE_VALUE if lookup.is_number else RARE_CATEGORY
    return np.append(1, lookup.counts / (lookup.counts + rare))


def _initial_spread(lookup: Lookup) -> Array:
    """Common categories start well apart. Rare ones could never unlearn a random start."""
    common = np.append(0, lookup.counts / (lookup.counts + 300)) * (not lookup.is_number)
    return 0.02 + common / lookup.width**0.5


def _decay(lookup: Lookup) -> Array:
    """Adam moves rare levels as far as common ones, so they need a stronger pull to zero."""
    base = VALUE_DECAY if lookup.is_number else CATEGORY_DECAY
    return base * (100 / np.append(1000, lookup.counts)) ** 0.4


def _starts(sizes: Array) -> Array:
    return (np.cumsum(sizes) - sizes)[:, None]


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.empty(0), *parts], dtype=np.float32)
