"""Feature recipes: each is fitted inside a fold and adds columns to the frame before it."""

from typing import Any

from pydantic import ValidationError

from ensemble_cli.config.schema import SeriesSpec
from ensemble_cli.config.validation import problem_of
from ensemble_cli.core.errors import SettingError, suggestion
from ensemble_cli.features.recipes.aggregates import Aggregates
from ensemble_cli.features.recipes.base import Recipe, visible
from ensemble_cli.features.recipes.dropping import Drop
from ensemble_cli.features.recipes.history import History
from ensemble_cli.features.recipes.lags import Lags
from ensemble_cli.features.recipes.levels import Categories, Counts, Crosses, TargetEncoding
from ensemble_cli.features.recipes.local import LocalKernel
from ensemble_cli.features.recipes.numbers import Arithmetic
from ensemble_cli.features.recipes.options import Options
from ensemble_cli.features.recipes.seasons import Seasons, Trend
from ensemble_cli.features.recipes.similarity import Kernel, Neighbours
from ensemble_cli.features.recipes.text import Text

__all__ = ["RECIPES", "Recipe", "name_of", "new_recipe", "options_of", "recipe_of", "visible"]

RECIPES: dict[str, type[Recipe]] = {
    "target_encoding": TargetEncoding,
    "counts": Counts,
    "crosses": Crosses,
    "categories": Categories,
    "arithmetic": Arithmetic,
    "aggregates": Aggregates,
    "neighbours": Neighbours,
    "kernel": Kernel,
    "local_kernel": LocalKernel,
    "text": Text,
    "seasons": Seasons,
    "trend": Trend,
    "lags": Lags,
    "history": History,
    "drop": Drop,
}


def name_of(step: Any) -> Any:
    """A recipe is given by its name, or as `{name: options}`."""
    return next(iter(step)) if isinstance(step, dict) and len(step) == 1 else step


def recipe_of(step: Any) -> type[Recipe] | None:
    return RECIPES.get(name) if isinstance(name := name_of(step), str) else None


def options_of(step: Any) -> Options:
    """Names alone stand for `columns`."""
    name = name_of(step)
    given, kind = step[name] if isinstance(step, dict) else {}, RECIPES[name].takes
    try:
        return kind.model_validate(given if isinstance(given, dict) else {"columns": given})
    except ValidationError as failure:
        key = (error := failure.errors()[0])["loc"][0]
        if error["type"] != "extra_forbidden":
            raise SettingError((name, key), problem_of(error, ())) from None
        hint = suggestion(key, kind.model_fields)
        raise SettingError((name, key), f"is not an option of {name}. {hint}") from None


def new_recipe(step: Any, series: SeriesSpec | None) -> Recipe:
    kind: Any = recipe_of(step)
    recipe: Recipe = kind(series) if kind.forecasts else kind()
    return recipe.with_options(options_of(step))
