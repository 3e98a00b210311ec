"""The chain of steps between the columns as read and a model's encoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.config.schema import SeriesSpec
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.features import DATE_PARTS, FRAME, RAW
from ensemble_cli.features.own_steps import UserFunction, own_step
from ensemble_cli.features.recipes import new_recipe, recipe_of, visible
from ensemble_cli.features.recipes.base import GENERATED, HIDDEN, distinct_count
from ensemble_cli.features.vocabulary import Vocabulary


@stored("date_parts", shared=True)
class DateParts:
    """A date becomes its day number, and those of its calendar parts that vary."""

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        self.parts = {
            name: [p for p in DATE_PARTS if distinct_count(_part(pd.unique(frame[name]), p)) > 1]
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


def kinds_for_recipes(table: pd.DataFrame) -> dict[str, str]:
    """Each column's kind, in the letters of `Frame.names`, once dates are numbers."""
    frame = Frame.of(table[:0])
    dates = (
        own for name in frame.names("M") for own in (name, *(f"{name}.{p}" for p in DATE_PARTS))
    )
    return frame.kinds | dict.fromkeys(dates, "f")


def _part(times: Array, part: str) -> Array:
    unit, within, first = DATE_PARTS[part]
    times = times.astype(f"M8[{unit}]")
    start = times.astype(f"M8[{within}]") if within else np.datetime64(0, "Y")
    counts = (times - start) / np.timedelta64(1, unit) + first  # type: ignore[call-overload]
    return counts % 7 if within == "W" else counts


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
            if recipe_of(feature):
                steps += [DateParts(), new_recipe(feature, series)]
            elif feature not in (RAW, FRAME):
                steps += [step := own_step(feature, folder)]
                steps += [Vocabulary()] * isinstance(step, UserFunction)
        for step, following in pairwise(steps):
            if isinstance(step, Vocabulary):
                step.keeps_new_levels = isinstance(following, UserFunction)
        steps[0].keeps_new_levels |= new_levels and len(steps) == 1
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
