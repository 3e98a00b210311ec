"""The bytes that one fit needs at its peak, on the high side of what was measured."""

import pandas as pd

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.features.encoding import most_levels
from ensemble_cli.features.recipes.levels import Categories, Crosses
from ensemble_cli.models import specs, type_of
from ensemble_cli.models.costs import Size, number

_PER_ROW = 200
_PER_CELL = 45  # the fold's rows, their encoding, and the library's own copies
_PER_FLAG = 30
_PER_CLASS = 30
_PER_CATBOOST_COUNTER = 80
_RECIPE_COLUMNS = 40
_NEW_CATEGORIES = {"crosses": Crosses.MOST, "categories": Categories.MOST}


def footprint(spec: ModelSpec, size: Size, kinds: pd.Series, rows: int, predicted: int) -> float:
    core = specs.innermost(spec)
    per_row = _PER_ROW + _PER_CLASS * size.width
    per_row += _PER_CELL * (size.columns + _RECIPE_COLUMNS * len(specs.recipes(spec)))
    if type_of(core.type).encoding == "scaled":
        levels = [len(kind.categories) for kind in kinds if isinstance(kind, pd.CategoricalDtype)]
        levels += [rows] * sum(_NEW_CATEGORIES.get(str(name), 0) for name in spec.features)
        most = most_levels(rows, len(levels))
        per_row += _PER_FLAG * sum(min(count, most) for count in levels)
    if core.type == "catboost":
        per_row += _PER_CATBOOST_COUNTER * size.categories * size.width
    return per_row * (rows + predicted / 2) + rows * _trees_per_row(core, size)


def _trees_per_row(spec: ModelSpec, size: Size) -> float:
    """A deep tree has a split and a leaf for most rows, and is copied when it is stored."""
    if type_of(spec.type).module != "forest":
        return 0
    trees, leaf = (
        number(spec.params, 100, "n_estimators"),
        number(spec.params, 1, "min_samples_leaf"),
    )
    return (trees + 10) * (25 + 12 * size.width) / max(leaf, 1)
