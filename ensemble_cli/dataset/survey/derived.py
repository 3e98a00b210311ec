"""Columns of a side table that were computed from the training rows' own labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array, Target

WHY = "only as the mean of the training rows' own labels for each key of its side table"
_LEAST_KEYS, _MOST_SIGNALS = 30, 10


def from_labels(features: pd.DataFrame, keys: dict[str, Array], target: Target) -> Iterator[str]:
    """`keys` has, for each joined column, each training row's line in the side table."""
    truth = target.as_prediction()[:, :_MOST_SIGNALS] if keys else np.empty(0)
    for name in keys.keys() & set(features.select_dtypes("floating")):
        values = features[name].to_numpy()
        if (known := ~np.isnan(values)).any():
            places = pd.factorize(keys[name][known])[0]
            if any(_is_too_close(values[known], places, y) for y in truth[known].T):
                yield name


def _is_too_close(values: Array, places: Array, y: Array) -> bool:
    """No honest column can follow the luck of each key's few rows."""
    sizes = np.bincount(places)
    if len(sizes) < _LEAST_KEYS or len(y) - len(sizes) < _LEAST_KEYS:
        return False
    means = (np.bincount(places, y) / sizes)[places]
    luck = np.square(y - means).sum() / (len(y) - len(sizes))
    values, means = values - values.mean(), means - means.mean()
    if not (spread := values @ values):
        return False
    left = (means @ means - (values @ means) ** 2 / spread) / (len(sizes) - 2)
    return bool(
        left < luck * min(0.6, 1 - 4 * np.sqrt(2 / len(sizes)))
        and left < 0.3 * (means @ means) / len(sizes)
    )
