"""The bytes that one fit needs at its peak, on the high side of what was measured."""

import pandas as pd

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.features.encoding import most_levels
from ensemble_cli.features.recipes import recipe_of
from ensemble_cli.models import specs, type_of
from ensemble_cli.models.base import Size

_PER_ROW = 200
_PER_CELL = 45  # the fold's rows, their encoding, and the library's own copies
_PER_FLAG = 30
_PER_CLASS = 30
_RECIPE_COLUMNS = 40


def footprint(spec: ModelSpec, size: Size, kinds: pd.Series, rows: int, predicted: int) -> float:
    core = specs.innermost(spec)
    per_row = _PER_ROW + _PER_CLASS * size.width
    per_row += _PER_CELL * (size.columns + _RECIPE_COLUMNS * len(specs.recipes(spec)))
    if type_of(core.type).encoding == "scaled":
        levels = [len(kind.categories) for kind in kinds if isinstance(kind, pd.CategoricalDtype)]
        used = filter(None, map(recipe_of, spec.features))
        levels += [rows] * sum(recipe.most_categories for recipe in used)
        most = most_levels(rows, len(levels))
        per_row += _PER_FLAG * sum(min(count, most) for count in levels)
    extra = type_of(core.type).extra_bytes(size, core.params, rows, predicted)
    return per_row * (rows + predicted / 2) + extra
