"""All that an expression can do with a column. Each of these works row by row."""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

CONSTANTS = {"nan": np.nan, "pi": np.pi, "true": True, "false": False}
PARTS = {
    "str": "contains count endswith extract find get isalpha isdigit isupper len lower lstrip "
    "replace rsplit rstrip slice split startswith strip upper",
    "dt": "day day_of_week day_of_year dayofweek dayofyear days days_in_month hour is_month_end "
    "is_month_start minute month quarter second total_seconds weekday year",
}
OF_PANDAS = "abs between clip fillna isna isnull mask notna notnull round where"
_OF_NUMPY = (
    "abs arccos arcsin arctan arctan2 ceil cos exp expm1 floor hypot log log10 log1p log2 "
    "maximum minimum radians sign sin sqrt tan tanh"
)


class ExpressionError(Exception):
    """Its text goes on from the name of the setting."""


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, pd.Series) and value.dtype.kind == "O")


def _is_blank(value: Any) -> bool:
    """Then its type says nothing, as may happen for one row alone."""
    return isinstance(value, pd.Series) and bool(value.isna().all())


def _number(value: Any) -> Any:
    """So that conditions can be added up, and no power of whole numbers takes for ever."""
    if _is_text(value) and not _is_blank(value):
        hint = "Put a column's name in backticks, not quotes; .astype(float) reads digits."
        raise ExpressionError(f"does arithmetic on text. {hint}")
    if isinstance(value, pd.Series):
        return value.astype(float) if value.dtype.kind in "biuO" else value
    return np.float64(value) if isinstance(value, int | float) else value


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_number, values))


def _add(first: Any, second: Any) -> Any:
    if _is_text(first) != _is_text(second):
        if blank := [value for value in (first, second) if _is_blank(value)]:
            return blank[0]
        raise ExpressionError("adds text and a number. Give the number .astype(str).")
    return first + second if _is_text(first) else _number(first) + _number(second)


def truth(value: Any) -> Any:
    return value.notna() & value.astype(bool) if isinstance(value, pd.Series) else np.bool(value)


def _as_float(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column, errors="coerce").astype(float)


def as_text(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text


def _is_in(column: pd.Series, values: Any) -> pd.Series:
    if not isinstance(values, list):
        raise ExpressionError("needs a list after `in`. For a part of a text, use .str.contains.")
    return column.isin(values)


def _cast(column: pd.Series, kind: Any) -> pd.Series:
    if (cast := _CASTS.get(kind, kind)) not in _CASTS.values():
        raise ExpressionError(f"has astype({kind!r}). Use {', '.join(_CASTS)}.")
    return cast(column)


def _replace(column: pd.Series, old: Any, new: Any = np.nan) -> pd.Series:
    return column.replace(old) if isinstance(old, dict) else column.replace(old, new)


def where(condition: pd.Series, chosen: Any, other: Any) -> pd.Series:
    return pd.Series(chosen, condition.index).where(truth(condition), other)


_CASTS: dict[str, Any] = {
    "int": lambda column: np.trunc(_as_float(column)),
    "float": _as_float,
    "str": as_text,
}
METHODS: dict[str, Callable[..., Any]] = {
    "astype": _cast,
    "isin": _is_in,
    "map": lambda column, to: column.map({**to}),
    "replace": _replace,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _on_numbers(getattr(np, name)) for name in _OF_NUMPY.split()},
    **_CASTS,
    "min": _on_numbers(lambda *values: reduce(np.fmin, values)),
    "max": _on_numbers(lambda *values: reduce(np.fmax, values)),
    "len": lambda column: as_text(column).str.len(),
    "date": pd.Timestamp,
    "round": round,
    "where": where,
}
OPERATORS: dict[Any, Callable[..., Any]] = {
    ast.Add: _add,
    ast.Sub: _on_numbers(operator.sub),
    ast.Mult: _on_numbers(operator.mul),
    ast.Div: _on_numbers(operator.truediv),
    ast.FloorDiv: _on_numbers(operator.floordiv),
    ast.Mod: _on_numbers(operator.mod),
    ast.Pow: _on_numbers(operator.pow),
    ast.USub: lambda value: -value if isinstance(value, int) else -_number(value),
    ast.UAdd: _number,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.In: _is_in,
    ast.NotIn: lambda column, values: ~_is_in(column, values),
    **dict.fromkeys((ast.Not, ast.Invert), lambda value: ~truth(value)),
}
