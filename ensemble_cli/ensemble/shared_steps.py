"""The top-level `features`: steps that every trained model takes before its own."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.features.recipes import recipe_of
from ensemble_cli.features.steps import kinds_for_recipes
from ensemble_cli.models import checks


def check_shared(steps: list[Any], features: pd.DataFrame) -> None:
    checks.check_steps(steps, kinds_for_recipes(features))
    for index, step in enumerate(steps):
        if step in (RAW, FRAME) or getattr(recipe_of(step), "forecasts", False):
            problem = f"has {step}, which does not suit every model. Give it to one under `models`."
            raise SettingError(("features", index), problem)


def with_shared(spec: ModelSpec, steps: Sequence[Any], columns: list[str]) -> ModelSpec:
    """The steps see all `columns`; a model that names its own keeps those, and what they add."""
    if not (added := [step for step in steps if step not in spec.features]):
        return spec
    if others := [name for name in columns if spec.columns and name not in spec.columns]:
        added.append({"drop": others})
    return spec.model_copy(update={"features": [*added, *spec.features], "columns": None})


def without_shared(spec: ModelSpec, steps: Sequence[Any]) -> ModelSpec:
    """A plain recipe stays, since it may be the member's own too."""
    added = [step for step in steps if isinstance(step, dict) or not recipe_of(step)]
    return spec.model_copy(update={"features": [own for own in spec.features if own not in added]})
