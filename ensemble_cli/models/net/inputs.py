"""From raw columns to what the net reads: scaled values, ranks and indices of levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.models.net.settings import Settings

SAMPLE_ROWS = 100_000
MOST_LEVELS = 200_000  # over all columns, because every step updates the whole table
MOST_EMBEDDED_NUMBERS = 200  # past this, embeddings cost more than the rest of the net
MOST_REPEATED_VALUES = 1024
QUANTILES = np.linspace(0, 1, 129)


class Batch(NamedTuple):
    """Each array is (rows, columns)."""

    values: Array
    ranks: Array
    levels: Array

    def take(self, rows: Array) -> "Batch":
        return Batch(*(part.take(rows, axis=0) for part in self))


@stored("net_scale")
@dataclass(frozen=True)
class Scale:
    """How one numeric column is brought to a common range. Missing values become the median."""

    column: int
    median: float
    spread: float
    knots: Array

    @cached_property
    def _ranks(self) -> Array:
        return np.linspace(0, 1, len(self.knots))

    def rank(self, known: Array) -> Array:
        return np.interp(known, self.knots, self._ranks)


@stored("net_lookup")
@dataclass(frozen=True)
class Lookup:
    """The values of one column that have a vector of their own. Level 0 is every other value."""

    column: int
    is_number: bool
    known: Array
    counts: Array
    width: int

    def codes(self, values: Array) -> Array:
        values = _keys(values) if self.is_number else values
        nearest = self.known[:-1].searchsorted(values)
        return np.where(self.known[nearest] == values, nearest, -1)


@stored("net_inputs", shared=True)
class Encoder:
    """All that is learnt about the columns before training. Constant columns are left out."""

    def __init__(self, numbers: Array, codes: Array, target: Target, settings: Settings) -> None:
        sampled = slice(None, None, len(numbers) // SAMPLE_ROWS + 1)
        sample, outcomes = numbers[sampled], target.take(sampled).as_prediction()
        scales = (_fit_scale(column, values) for column, values in enumerate(sample.T))
        self.scales = [scale for scale in scales if scale]
        embeds = len(self.scales) <= MOST_EMBEDDED_NUMBERS
        self.curved = [scale for scale in self.scales if embeds and len(scale.knots) > 2]
        curved = {scale.column for scale in self.curved}
        lookups = [
            _fit_repeats(column, values, outcomes, settings.value_width if column in curved else 0)
            for column, values in enumerate(sample.T)
        ] + [
            _fit_category(column, values, settings.category_width, MOST_LEVELS // codes.shape[1])
            for column, values in enumerate(codes.T)
        ]
        self.lookups = [lookup for lookup in lookups if len(lookup.known) and lookup.width]

    @cached_property
    def _scaling(self) -> tuple[Array, Array, Array]:
        table = np.array([(s.column, s.median, s.spread) for s in self.scales]).reshape(-1, 3)
        return table[:, 0].astype(int), table[:, 1], table[:, 2]

    def encode(self, numbers: Array, codes: Array) -> Batch:
        columns, medians, spreads = self._scaling
        known = numbers[:, columns].astype(np.float64, copy=False)
        known = np.where(np.isnan(known), medians, known.clip(-1e100, 1e100))
        scaled = (known - medians) / spreads
        scaled /= np.hypot(1, scaled / 3)  # a smooth clip to (-3, 3)
        values = scaled.astype(np.float32, order="C")
        places = columns.searchsorted([scale.column for scale in self.curved]).tolist()
        ranks = [scale.rank(known[:, at]) for scale, at in zip(self.curved, places, strict=True)]
        looked_up = [(numbers if own.is_number else codes)[:, own.column] for own in self.lookups]
        levels = self._finder.codes(looked_up).astype(np.int32).reshape(-1, len(numbers)) + 1
        return Batch(
            values, np.array(ranks, np.float32).reshape(-1, len(numbers)).T.copy(), levels.T.copy()
        )

    @cached_property
    def _finder(self) -> Any:
        from ensemble_cli.features.recipes.levels import Finder

        return Finder(self.lookups)


def _fit_scale(column: int, values: Array) -> Scale | None:
    values = np.sort(values[np.isfinite(values)].astype(np.float64)).clip(-1e100, 1e100)
    if len(values) == 0 or values[0] == values[-1]:
        return None
    quantiles = values[np.rint(QUANTILES * (len(values) - 1)).astype(int)]
    low, median, high = quantiles[[32, 64, 96]]
    spread = max(high - low or 2 * values.std(), 1e-100)
    return Scale(column, median, spread, np.unique(quantiles))


def _keys(values: Array) -> Array:
    """NaN equals nothing, so infinity stands in for it."""
    return np.where(np.isnan(values), np.inf, values)


def _fit_repeats(column: int, values: Array, outcomes: Array, width: int) -> Lookup:
    """Exact values can matter (a code, a cap, a round sum), and so can a missing one."""
    known, levels, counts = np.unique(_keys(values), return_inverse=True, return_counts=True)
    repeats = len(known) <= min(MOST_REPEATED_VALUES, len(values) / 10)
    if not (width and repeats and _is_jagged(levels, counts, outcomes)):
        width = 0
    keep = ((counts > 1) if width else known == np.inf) & (counts < len(values))
    return Lookup(column, True, known[keep], counts[keep], max(width, 1))


def _is_jagged(levels: Array, counts: Array, outcomes: Array) -> bool:
    """Whether the mean outcome jumps between neighbouring values far more than by chance."""
    means = np.array([np.bincount(levels, outcome) for outcome in outcomes.T]) / counts
    jumps = (np.diff(means, n=2) ** 2).sum(axis=0)
    by_chance = outcomes.var(axis=0).sum() * np.convolve(1 / counts, [1, 4, 1], "valid")
    evidence = (jumps / (by_chance + 1e-300)).sum()
    return bool(evidence > 1.5 * len(jumps) + 8 * len(jumps) ** 0.5)


def _fit_category(column: int, values: Array, width: int, most_levels: int) -> Lookup:
    known, counts = np.unique(values, return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[:most_levels])
    keep = commonest[counts[commonest] > 1]
    return Lookup(column, False, known[keep], counts[keep], min(width, len(known) - 1))
