"""What recipes share: their two methods, the naming of new columns, and kinds of column."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes.options import Options
from ensemble_cli.features.units import in_ordinary_units

Columns = dict[str, Any]

# A control character starts every generated name, which keeps it apart from the user's headers.
GENERATED = "\x1f"
CROSS = GENERATED + "cross("
HIDDEN = GENERATED + "hidden"
INNER_PARTS = 10
MAX_SIGNALS = 8


class Recipe(ABC):
    encodes_crosses = False
    forecasts = False  # it is made with the model's `series`
    sees_later_rows = False  # their features, never their labels
    most_categories = 0  # that it adds
    takes: type[Options] = Options
    only: list[str] | None = None  # the columns that the config gives it

    @cached_property
    def _options(self) -> Any:
        """Only learning needs them, so they are not stored."""
        return self.takes()

    def with_options(self, options: Options) -> Self:
        self._options = options
        if only := getattr(options, "columns", None):
            self.only = only
        return self

    @classmethod
    def seconds(cls, rows: int, axes: int) -> float:
        """Roughly, for a fit and its predictions. A category counts as a few `axes`."""
        return rows * min(axes + 10, 40) * 3e-7

    @abstractmethod
    def learn(self, frame: Frame, target: Target) -> Columns:
        """Fit, and return the new columns of the training rows."""

    @abstractmethod
    def generate(self, frame: Frame) -> Columns:
        """The same columns for rows that were not in the fit."""

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        self._options.check(frame.kinds)
        return self._extend(frame, self.learn(self._given(frame), in_ordinary_units(target)))

    def transform(self, frame: Frame) -> Frame:
        return self._extend(frame, self.generate(self._given(frame)))

    def _given(self, frame: Frame) -> Frame:
        return frame.select(self.only) if self.only else frame

    def _extend(self, frame: Frame, columns: Columns) -> Frame:
        names = _names(tuple(frame.columns), tuple(columns), self.encodes_crosses)
        values = [*frame.columns.values(), *columns.values()]
        return Frame(dict(zip(names, values, strict=True)), len(frame))


@lru_cache(maxsize=1024)
def _names(given: tuple[str, ...], labels: tuple[str, ...], hides_crosses: bool) -> list[str]:
    names = dict.fromkeys(HIDDEN + n if hides_crosses and n.startswith(CROSS) else n for n in given)
    for label in labels:
        name = GENERATED + label
        while name in names or HIDDEN + name in names:
            name += "'"
        names[name] = None
    return list(names)


def visible(frame: Frame) -> Frame:
    """Without the crosses that a later recipe encoded: raw, their many levels only overfit."""
    return frame.select(_visible(tuple(frame.columns)))


@lru_cache(maxsize=1024)
def _visible(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if not name.startswith(HIDDEN)]


def plain(name: str) -> str:
    return name.removeprefix(HIDDEN).replace(GENERATED, "")


def number_columns(frame: Frame) -> list[str]:
    """The user's own numbers: features made of generated numbers are mostly noise."""
    return [name for name in frame.names("f") if name[:1] != GENERATED]


def distinct_count(values: Array) -> int:
    return int(np.count_nonzero(~np.isnan(pd.unique(values))))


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


def signals(target: Target, most: int = MAX_SIGNALS) -> Array:
    """What to average, as (rows, signals): the value, or flags of the commonest classes."""
    if target.task.kind != "multiclass":
        return target.as_prediction()
    sizes = np.bincount(target.y, target.weights, target.task.width)
    classes = np.sort(np.argsort(-sizes, kind="stable")[:most])
    return (target.y[:, None] == classes).astype(np.float64)
