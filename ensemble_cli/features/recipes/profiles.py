"""A season's shape in each series: what all share, what each key adds, and what is its own."""

from itertools import pairwise

import numpy as np

from ensemble_cli.core.task import Array
from ensemble_cli.features.recipes.panel import ratio

_BANDS = (0, 2, 4, 8, 16, 40, 10**9)  # of harmonics, from the slow swing to single days


def phases(steps: Array, season: float) -> Array:
    return np.rint(steps * round(season) / season).astype(int) % round(season)


def profile(deviations: Array, season: float, groupings: list[Array], weights: Array) -> Array:
    """(series, phases), from a grid without its levels. A grouping numbers each series' group.

    Each part counts only as far as the even cycles and the odd ones agree on it.
    """
    steps, count = np.arange(deviations.shape[1]), round(season)
    slots = phases(steps, season) + count * ((steps[::-1] // season).astype(int) % 2)
    cells = (np.arange(len(deviations))[:, None] * 2 * count + slots).ravel()
    sums, counts = (
        np.bincount(cells, own.ravel(), len(deviations) * 2 * count).reshape(-1, 2, count)
        for own in (np.nan_to_num(deviations) * weights, ~np.isnan(deviations) * weights)
    )
    shape = np.zeros((len(deviations), count))
    for groups in groupings:
        left, seen = (np.zeros((groups.max() + 1, 2, count)) for _ in range(2))
        np.add.at(left, groups, sums - counts * shape[:, None])
        np.add.at(seen, groups, counts)
        shape += _reliable(ratio(left, seen, 0), ratio(left.sum(axis=1), seen.sum(axis=1), 0))[
            groups
        ]
    return shape - shape.mean(axis=1, keepdims=True)


def _reliable(halves: Array, whole: Array) -> Array:
    """Split-half reliability, for each band of frequencies."""
    first, second = np.moveaxis(np.fft.rfft(halves), 1, 0)
    waves = np.fft.rfft(whole)
    for band in (slice(low + 1, high + 1) for low, high in pairwise(_BANDS)):
        shared = (first[:, band] * second[:, band].conj()).real.sum()
        total = (np.abs(first[:, band] + second[:, band]) ** 2).sum() / 4
        waves[:, band] *= np.clip(shared / total, 0, 1) if total else 0
    waves[:, 0] = 0
    return np.fft.irfft(waves, whole.shape[1])
