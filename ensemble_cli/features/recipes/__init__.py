"""Feature recipes: each is fitted inside a fold and adds columns to the frame before it."""

from ensemble_cli.features.recipes.base import Recipe, visible
from ensemble_cli.features.recipes.history import History
from ensemble_cli.features.recipes.lags import Lags
from ensemble_cli.features.recipes.levels import Categories, Counts, Crosses, TargetEncoding
from ensemble_cli.features.recipes.local import LocalKernel
from ensemble_cli.features.recipes.numbers import Aggregates, Arithmetic
from ensemble_cli.features.recipes.seasons import Seasons, Trend
from ensemble_cli.features.recipes.similarity import Kernel, Neighbours
from ensemble_cli.features.recipes.text import Text

__all__ = ["RECIPES", "Recipe", "visible"]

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
}
