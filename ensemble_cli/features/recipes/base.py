"""What recipes share: their two methods, the naming of new columns, and kinds of column."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.features.units import in_ordinary_units
from ensemble_cli.task import Array, Target

Columns = dict[str, Any]

# A control character starts every generated name, which keeps it apart from the user's headers.
GENERATED = "\x1f"
CROSS = GENERATED + "cross("
HIDDEN = GENERATED + "hidden"
INNER_PARTS = 10
MAX_SIGNALS = 8


class Recipe(ABC):
    encodes_crosses = False

    @abstractmethod
    def learn(self, frame: pd.DataFrame, target: Target) -> Columns:
        """Fit, and return the new columns of the training rows."""

    @abstractmethod
    def generate(self, frame: pd.DataFrame) -> Columns:
        """The same columns for rows that were not in the fit."""

    def fit_transform(self, frame: pd.DataFrame, target: Target) -> pd.DataFrame:
        return self._extend(frame, self.learn(frame, in_ordinary_units(target)))

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self._extend(frame, self.generate(frame))

    def _extend(self, frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
        if self.encodes_crosses:
            frame = frame.rename(columns={c: HIDDEN + c for c in frame if c.startswith(CROSS)})
        named: Columns = {}
        for label, values in columns.items():
            name = GENERATED + label
            while name in frame or name in named or HIDDEN + name in frame:
                name += "'"
            named[name] = values
        return pd.concat([frame, pd.DataFrame(named, index=frame.index)], axis=1)


def visible(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the crosses that a later recipe encoded: raw, their many levels only overfit."""
    hidden = frame.columns.astype("str").str.startswith(HIDDEN)
    return frame.loc[:, ~hidden] if hidden.any() else frame


def plain(name: str) -> str:
    return name.removeprefix(HIDDEN).replace(GENERATED, "")


def category_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, kind in frame.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]


def number_columns(frame: pd.DataFrame) -> list[str]:
    """The user's own numbers: features made of generated numbers are mostly noise."""
    return [n for n, kind in frame.dtypes.items() if kind == "float64" and n[:1] != GENERATED]


def values_of(column: pd.Series) -> Array:
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    return column.array.codes if is_category else column.to_numpy()


def affordable(rows: int, most: int, cells: int = 30_000_000) -> int:
    """How many columns to add: `most`, or fewer where they would exceed `cells` values."""
    return int(np.clip(cells // max(rows, 1), min(4, most), most))


def sample_rows(target: Target, most: int) -> Array:
    """Up to `most` of the rows that carry weight, in their order."""
    rows = np.flatnonzero(target.weights > 0)
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def unit_weights(target: Target) -> Array:
    """Weights that average 1 where positive, so that smoothing can be stated in rows."""
    return target.weights / target.weights[target.weights > 0].mean()


def signals(target: Target) -> Array:
    """What to average, as (rows, signals): the value, or flags of the commonest classes."""
    if target.task.kind != "multiclass":
        return target.as_prediction()
    sizes = np.bincount(target.y, target.weights, target.task.width)
    classes = np.sort(np.argsort(-sizes, kind="stable")[:MAX_SIGNALS])
    return (target.y[:, None] == classes).astype(np.float64)
