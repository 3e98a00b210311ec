"""Columns that, alone, all but determine the target."""

import numpy as np
import pandas as pd

from ensemble_cli.data.dataset import Workload
from ensemble_cli.task import Array

_EXPLAINED = 0.97
_OUTCOMES = 20_000
_CELLS = 2_000_000


def giveaways(workload: Workload) -> list[str]:
    target = workload.target
    most = min(_OUTCOMES // target.task.width, _CELLS // max(workload.features.shape[1], 1))
    count = min(len(target), max(most, 2000))
    rows = np.random.default_rng(0).choice(len(target), count, replace=False)
    truth = target.take(rows).as_prediction()
    if target.task.is_regression:  # on ranks, so that a few large values do not decide
        truth = pd.DataFrame(truth).rank().to_numpy()
    columns = workload.features.take(rows).items()
    return [
        str(name) for name, column in columns if _explained(_levels(column), truth) > _EXPLAINED
    ]


def _levels(column: pd.Series) -> Array:
    if column.dtype.kind not in "fM":
        return pd.factorize(column)[0] + 1
    _, levels, sizes = np.unique(column.to_numpy(), return_inverse=True, return_counts=True)
    if len(sizes) <= 20:
        return levels
    bins, gaps = int(np.clip(len(column) // 20, 5, 100)), column.isna().to_numpy()
    shares = (sizes.cumsum() - (sizes - 1) / 2) / (len(column) - gaps.sum())
    return np.where(gaps, 0, np.ceil(shares * bins).astype(int)[levels])


def _explained(levels: Array, truth: Array) -> float:
    """The variance that the mean of the other rows at the same level accounts for."""
    sums = np.column_stack([np.bincount(levels, column) for column in truth.T])
    others = (np.bincount(levels)[levels] - 1)[:, None]
    guess = np.where(others > 0, (sums[levels] - truth) / np.maximum(others, 1), truth.mean(axis=0))
    return float(1 - ((truth - guess) ** 2).mean() / max(truth.var(axis=0).mean(), 1e-300))
