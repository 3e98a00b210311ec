"""The chain of steps between the columns as read and a model's encoding."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli import usercode
from ensemble_cli.core.errors import SettingError
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.features.recipes import RECIPES, visible
from ensemble_cli.features.recipes.base import GENERATED, HIDDEN, category_columns
from ensemble_cli.tables.levels import positions
from ensemble_cli.task import Target

_DATE_PARTS = ("year", "month", "day", "day_of_week", "day_of_year", "hour", "minute")


class Vocabulary:
    """Gives later rows the training rows' columns and category codes; new levels are missing."""

    keeps_new_levels = False  # for an estimator with its own way of treating them

    def fit_transform(self, frame: pd.DataFrame, target: Target) -> pd.DataFrame:
        self.columns = list(frame.columns)
        self.kinds = {name: frame[name].dtype for name in category_columns(frame)}
        return frame

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame[self.columns]
        for name, kind in self.kinds.items():
            levels = frame[name].array
            if not levels.categories.equals(kind.categories):
                known = positions(levels.categories.tolist(), kind.categories.tolist())
                if self.keeps_new_levels:
                    new = levels.categories[known < 0]
                    known[known < 0] = len(kind.categories) + np.arange(len(new))
                    kind = pd.CategoricalDtype(kind.categories.append(new))
                frame[name] = pd.Categorical.from_codes(np.r_[known, -1][levels.codes], dtype=kind)
        return frame


class DateParts:
    """A date becomes its day number, and those of its calendar parts that vary."""

    def fit_transform(self, frame: pd.DataFrame, target: Target) -> pd.DataFrame:
        self.parts = {
            name: [part for part in _DATE_PARTS if getattr(frame[name].dt, part).nunique() > 1]
            for name, kind in frame.dtypes.items()
            if kind.kind == "M"
        }
        return self.transform(frame)

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for name, parts in self.parts.items():
            for part in parts:
                frame[_unused(f"{name}.{part}", frame)] = getattr(frame[name].dt, part) * 1.0
            frame[name] = (frame[name] - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return frame


def _unused(name: str, frame: pd.DataFrame) -> str:
    return _unused(name + "'", frame) if name in frame else name


class UserTransformer:
    """A scikit-learn-style transformer. Its columns are added, or replace those of their name."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer
        self.vocabulary = Vocabulary()

    def fit_transform(self, frame: pd.DataFrame, target: Target) -> pd.DataFrame:
        if hasattr(self.transformer, "fit_transform"):
            made = self.transformer.fit_transform(frame.copy(), target.y)
        else:
            self.transformer.fit(frame.copy(), target.y)
            made = self.transformer.transform(frame.copy())
        return self.vocabulary.fit_transform(self._merged(frame, made), target)

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        made = self.transformer.transform(frame.copy())
        return self.vocabulary.transform(self._merged(frame, made))

    def _merged(self, frame: pd.DataFrame, made: Any) -> pd.DataFrame:
        made = pd.DataFrame(made.toarray() if hasattr(made, "toarray") else made)
        merged = frame.copy(deep=False)
        for label, column in made.set_axis(frame.index).infer_objects().items():
            name = label if isinstance(label, str) else f"{type(self.transformer).__name__}{label}"
            is_text = name in frame and frame[name].dtype == "str" == column.dtype
            merged[name] = column if is_text or column.dtype.kind == "M" else _typed(column)
        return merged


def _typed(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float).replace([np.inf, -np.inf], np.nan)
    return column.astype("str").astype("category")


def new_transformer(source: Any, folder: Path) -> Any:
    """`source` is an import path, a class or an object. Only a transformer's class is called."""
    found = usercode.load(source, folder) if isinstance(source, str) else source
    is_class = isinstance(found, type)
    if not (
        hasattr(found, "fit") and hasattr(found, "transform") and (is_class or found is source)
    ):
        raise SettingError((), f"has {source!r}, which is not a class with fit and transform.")
    return found() if is_class else deepcopy(found)


@dataclass
class Steps:
    steps: list[Any]

    @classmethod
    def named(cls, features: Sequence[Any], folder: Path, new_levels: bool = False) -> "Steps":
        steps: list[Any] = [Vocabulary()]
        for feature in features:
            if isinstance(feature, str) and feature in RECIPES:
                steps += [DateParts(), RECIPES[feature]()]
            elif feature not in (RAW, FRAME):
                steps.append(UserTransformer(new_transformer(feature, folder)))
        steps[0].keeps_new_levels = new_levels and len(steps) == 1
        return cls(steps if FRAME in features else [*steps, DateParts()])

    def fit_transform(self, frame: pd.DataFrame, target: Target) -> pd.DataFrame:
        for step in self.steps:
            frame = step.fit_transform(frame, target)
        return visible(frame)

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        for step in self.steps:
            frame = step.transform(frame)
        return visible(frame)


def shown(column: str) -> str:
    """A column's name without the mark that generated ones carry."""
    return column.replace(HIDDEN, "").replace(GENERATED, "")
