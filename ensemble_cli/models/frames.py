"""Tells whether a user's estimator was written for a DataFrame, and for which dtypes."""

import inspect
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_selector

from ensemble_cli.errors import SettingError, suggestion
from ensemble_cli.features.encoding import Dtypes
from ensemble_cli.models import per_column

_COLUMN_LISTS = ("col", "cols", "column", "columns", "variables", "features", "names", "key")
_CATEGORY_LISTS = ("cat_features", "categorical_feature", "categorical_features")
_PANDAS_ONLY = {"columns", "select_dtypes", "iloc", "loc", "assign", "fillna", "drop"}
_NUMPY_WORDS = {*dir(np), *dir(np.ndarray)}


def parts_of(item: Any, outer: tuple[int, ...] = ()) -> Iterator[Any]:
    """An estimator, and every one within it. A search's grid may hold some too."""
    if id(item) in outer:
        return
    inner = (
        item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
    )
    if hasattr(item, "fit") and not isinstance(item, type):
        yield item
        inner = _settings(item).values()
    yield from (part for each in inner for part in parts_of(each, (*outer, id(item))))


def _settings(part: Any) -> dict[str, Any]:
    """Its attributes, which also hold whatever it built for itself. CatBoost nests them."""
    attributes = getattr(part, "__dict__", {})
    return attributes | attributes.get("_init_params", {})


def wanted_dtypes(estimator: Any, columns: Sequence[str]) -> Dtypes | None:
    """None for an estimator that does not pick columns, which a matrix serves."""
    parts = list(parts_of(estimator))
    runs_pandas = any(_runs_pandas(part, columns) for part in parts)
    constrains = any(_has_constraints(part) for part in parts[1:])
    if not (runs_pandas or constrains or any(_picks(part, columns) for part in parts)):
        return None
    asked = " ".join(
        f"{picked.dtype_include} {picked.dtype_exclude}"
        for picked in _selections(parts)
        if isinstance(picked, make_column_selector)
    ).lower()
    words = any(name in asked for name in ("object", "str", "'o'")) or "o" in asked.split()
    as_text = "categor" not in asked and (words or runs_pandas)
    return Dtypes(as_text, whole="int" in asked, flags="bool" in asked or as_text)


def _has_constraints(part: Any) -> bool:
    return any(str(value) != "from_dtype" for value in per_column.among(_settings(part)).values())


def _selections(parts: Sequence[Any]) -> Iterator[Any]:
    pickers = (part for part in parts if isinstance(part, ColumnTransformer))
    return (picked for picker in pickers for _, _, picked in picker.transformers)


def _names(picked: Any) -> list[str]:
    items = picked if hasattr(picked, "__iter__") and not isinstance(picked, str) else [picked]
    return [item for item in items if isinstance(item, str)]


def _picks(part: Any, columns: Sequence[str]) -> bool:
    settings = _settings(part)
    lists = (value for name, value in settings.items() if name.endswith(_COLUMN_LISTS))
    named = any(name in columns for value in lists for name in _names(value))
    counted = any(np.ndim(settings.get(name, 0)) for name in _CATEGORY_LISTS)
    return named or counted or isinstance(part, ColumnTransformer)


def _runs_pandas(part: Any, columns: Sequence[str]) -> bool:
    """Whether a step in the user's own code spells a column, or a method of DataFrames."""
    functions: list[Any] = [getattr(part, "func", None), getattr(type(part), "transform", None)]
    if isinstance(part, ColumnTransformer):
        functions += _selections([part])
    functions = [inspect.unwrap(function) for function in functions if inspect.isfunction(function)]
    words = {word for own in functions if not _is_installed(own) for word in _spelt(own.__code__)}
    # Code that makes its own DataFrame was written for a matrix.
    return bool(words & set(columns) or (words & _PANDAS_ONLY and "DataFrame" not in words))


def _is_installed(function: Any) -> bool:
    return any(name in function.__code__.co_filename for name in ("site-packages", "dist-packages"))


def _spelt(item: Any) -> Iterator[str]:
    if isinstance(item, CodeType):
        item = (*set(item.co_names) - _NUMPY_WORDS, *item.co_consts)
    if isinstance(item, tuple):
        yield from (word for inner in item for word in _spelt(inner))
    elif isinstance(item, str):
        yield item


def named_columns(estimator: Any) -> list[str]:
    """Those that its first step asks for. Later steps may see columns that earlier ones made."""
    first = next((part for part in parts_of(estimator) if not _only_wraps(part)), None)
    return [name for picked in _selections([first]) for name in _names(picked)]


def _only_wraps(part: Any) -> bool:
    return any(
        name in _settings(part) for name in ("steps", "estimator", "estimators", "regressor")
    )


def check_columns(estimator: Any, columns: Sequence[str]) -> None:
    for name in named_columns(estimator):
        if name not in columns:
            problem = f"picks {name!r}, which is not a feature. {suggestion(name, columns)}"
            raise SettingError(("type",), problem)
