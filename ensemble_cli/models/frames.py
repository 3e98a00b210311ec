"""Tells whether a user's estimator was written for a DataFrame, and for which dtypes."""

import inspect
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_selector

from ensemble_cli.core.errors import SettingError, suggestion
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


def wanted_dtypes(estimator: Any, columns: Sequence[str], asked_for_frame: bool) -> Dtypes | None:
    """None for an estimator that does not pick columns, which a matrix serves."""
    parts = list(parts_of(estimator))
    words = {word for part in parts for word in _own_words(part)}
    # Code that makes its own DataFrame was written for a matrix.
    runs_pandas = bool(words & set(columns) or (words & _PANDAS_ONLY and "DataFrame" not in words))
    constrains = any(_has_constraints(part) for part in parts[1:])
    if not (runs_pandas or constrains or any(_picks(part, columns) for part in parts)):
        return None
    selected = _selected_dtypes(parts)
    as_text = any(name in selected for name in ("object", "str", "'o'"))
    # Strings are what pandas reads from a file, and unlike categories they take any `fillna`.
    as_text |= runs_pandas and not (asked_for_frame or _needs_categories(parts, words))
    return Dtypes(as_text and "categor" not in selected, whole="int" in selected)


def _selected_dtypes(parts: Sequence[Any]) -> str:
    selectors = (item for item in _selections(parts) if isinstance(item, make_column_selector))
    return repr([(item.dtype_include, item.dtype_exclude) for item in selectors]).lower()


def _needs_categories(parts: Sequence[Any], words: set[str]) -> bool:
    boosters = ("lightgbm", "xgboost")
    return "cat" in words or any(type(part).__module__.startswith(boosters) for part in parts)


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


def _own_words(part: Any) -> set[str]:
    """The names and strings in a step's code, if it is the user's own."""
    functions: list[Any] = [getattr(part, "func", None), getattr(type(part), "transform", None)]
    if isinstance(part, ColumnTransformer):
        functions += _selections([part])
    functions = [inspect.unwrap(function) for function in functions if inspect.isfunction(function)]
    return {word for own in functions if not _is_installed(own) for word in _spelt(own.__code__)}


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
    return not {"steps", "estimator", "estimators", "regressor"}.isdisjoint(_settings(part))


def check_columns(estimator: Any, columns: Sequence[str]) -> None:
    for name in named_columns(estimator):
        if name not in columns:
            problem = f"picks {name!r}, which is not a feature. {suggestion(name, columns)}"
            raise SettingError(("type",), problem)
