"""The chain of steps between the columns as read and a model's encoding."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli import usercode
from ensemble_cli.config.schema import SeriesSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Category, Frame, Prepared
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.features.recipes import RECIPES, visible
from ensemble_cli.features.recipes.base import GENERATED, HIDDEN, distinct_count
from ensemble_cli.tables.levels import Known

# Each counts one unit of time within another, from a first number.
_DATE_PARTS = {
    "year": ("Y", None, 1970),
    "month": ("M", "Y", 1),
    "day": ("D", "M", 1),
    "day_of_week": ("D", "W", 3),  # NumPy's weeks begin on Thursday
    "day_of_year": ("D", "Y", 1),
    "hour": ("h", "D", 0),
    "minute": ("m", "h", 0),
}


@stored("vocabulary", shared=True)
class Vocabulary:
    """Gives later rows the training rows' columns and category codes; new levels are missing."""

    def __init__(self, keeps_new_levels: bool = False) -> None:
        self.keeps_new_levels = keeps_new_levels  # for an estimator with its own way with them

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        self.columns = list(frame.columns)
        self.levels = {name: frame.columns[name].levels for name in frame.names("i")}
        return frame

    @cached_property
    def _known(self) -> dict[str, Known]:
        return {name: Known(levels) for name, levels in self.levels.items()}

    def transform(self, frame: Frame) -> Frame:
        frame = frame.select(self.columns)
        for name, levels in self.levels.items():
            if (given := frame.columns[name]).levels != levels:
                places = self._known[name].positions(given.levels)
                if self.keeps_new_levels:
                    new = np.flatnonzero(places < 0)
                    places[new] = len(levels) + np.arange(len(new))
                    levels = [*levels, *(given.levels[at] for at in new)]
                frame.columns[name] = Category(np.concatenate([places, [-1]])[given.codes], levels)
        return frame


@stored("date_parts", shared=True)
class DateParts:
    """A date becomes its day number, and those of its calendar parts that vary."""

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        self.parts = {
            name: [p for p in _DATE_PARTS if distinct_count(_part(pd.unique(frame[name]), p)) > 1]
            for name in frame.names("M")
        }
        return self.transform(frame)

    def transform(self, frame: Frame) -> Frame:
        columns: dict[str, Array] = {}
        for name, parts in self.parts.items():
            for part in parts:
                label = f"{name}.{part}"
                while label in frame.columns or label in columns:
                    label += "'"
                columns[label] = _part(frame[name], part)
            columns[name] = (frame[name] - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return frame.with_columns(columns)


def _part(times: Array, part: str) -> Array:
    unit, within, first = _DATE_PARTS[part]
    times = times.astype(f"M8[{unit}]")
    start = times.astype(f"M8[{within}]") if within else np.datetime64(0, "Y")
    counts = (times - start) / np.timedelta64(1, unit) + first  # type: ignore[call-overload]
    return counts % 7 if within == "W" else counts


@stored("transformer")
class UserTransformer:
    """A scikit-learn-style transformer. Its columns are added, or replace those of their name."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer
        self.vocabulary = Vocabulary()

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        if hasattr(self.transformer, "fit_transform"):
            made = self.transformer.fit_transform(frame.to_pandas(), target.y)
        else:
            self.transformer.fit(frame.to_pandas(), target.y)
            made = self.transformer.transform(frame.to_pandas())
        return self.vocabulary.fit_transform(self._merged(frame, made), target)

    def transform(self, frame: Frame) -> Frame:
        made = self.transformer.transform(frame.to_pandas())
        return self.vocabulary.transform(self._merged(frame, made))

    def _merged(self, frame: Frame, made: Any) -> Frame:
        made = pd.DataFrame(made.toarray() if hasattr(made, "toarray") else made)
        texts, columns = frame.names("O"), {}
        for label, column in made.set_axis(range(len(frame))).infer_objects().items():
            name = label if isinstance(label, str) else f"{type(self.transformer).__name__}{label}"
            is_text = name in texts and column.dtype == "str"
            columns[name] = column if is_text or column.dtype.kind == "M" else _typed(column)
        return frame.with_columns(Frame.of(columns, len(frame)).columns)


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


@stored("steps")
@dataclass
class Steps:
    steps: list[Any]

    @classmethod
    def named(
        cls,
        features: Sequence[Any],
        folder: Path,
        new_levels: bool = False,
        series: SeriesSpec | None = None,
    ) -> "Steps":
        steps: list[Any] = [Vocabulary()]
        for feature in features:
            if isinstance(feature, str) and feature in RECIPES:
                kind: Any = RECIPES[feature]
                steps += [DateParts(), kind(series) if kind.forecasts else kind()]
            elif feature not in (RAW, FRAME):
                steps.append(UserTransformer(new_transformer(feature, folder)))
        steps[0].keeps_new_levels = new_levels and len(steps) == 1
        return cls(steps if FRAME in features else [*steps, DateParts()])

    def fit_transform(self, frame: Frame, target: Target, later: Sequence[Frame] = ()) -> Frame:
        """`later` are the rows that will be predicted, for a recipe that asks to see them."""
        for step in self.steps:
            if getattr(step, "sees_later_rows", False):
                step.see(later)
            frame = step.fit_transform(frame, target)
            later = [step.transform(rows) for rows in later]
        return visible(frame)

    def transform(self, rows: Prepared) -> Prepared:
        for step in self.steps:
            rows = rows.through(step.transform)
        return rows.through(visible)


def shown(column: str) -> str:
    """A column's name without the mark that generated ones carry."""
    return column.replace(HIDDEN, "").replace(GENERATED, "")
