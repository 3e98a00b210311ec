"""Row-wise expressions over columns, in pandas' spelling.

An exported model holds them and is loaded with no trust, so they can reach only what is listed
here. pandas' own `eval` can run any code, and takes `(a > 1) + (b > 1)` for `or`.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from simpleeval import SimpleEval

from ensemble_cli.core.errors import suggestion

_LONGEST = 2000
_SPECIAL = re.compile(r"""(\br)?(?P<text>'(\\.|[^'\\])*'|"(\\.|[^"\\])*")|`(?P<name>[^`]*)`|[&|]""")
_QUOTED = "quoted_"
_CONSTANTS = {"nan": np.nan, "pi": np.pi, "true": True, "false": False}
_OF_COLUMNS = "abs between clip fillna isna isnull mask notna notnull round where"
_OF_PARTS = {
    "str": "contains count endswith extract find get isalpha isdigit isupper len lower lstrip "
    "replace rsplit rstrip slice split startswith strip upper",
    "dt": "day day_of_week day_of_year dayofweek dayofyear days days_in_month hour is_month_end "
    "is_month_start minute month quarter second total_seconds weekday year",
}
_OF_NUMPY = (
    "abs arccos arcsin arctan arctan2 ceil cos exp expm1 floor hypot log log10 log1p log2 "
    "maximum minimum radians sign sin sqrt tan tanh"
)


class ExpressionError(Exception):
    """Its text goes on from the name of the setting."""


def _number(value: Any) -> Any:
    """So that conditions can be added up, and no power of whole numbers takes for ever."""
    if isinstance(value, pd.Series):
        return value.astype(float) if value.dtype.kind in "biu" else value
    return np.float64(value) if isinstance(value, int | float) else value


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_number, values))


def _truth(value: Any) -> Any:
    return value.notna() & value.astype(bool) if isinstance(value, pd.Series) else np.bool(value)


def _as_float(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column, errors="coerce").astype(float)


def _as_text(column: pd.Series) -> pd.Series:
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


def _where(condition: pd.Series, chosen: Any, other: Any) -> pd.Series:
    return pd.Series(chosen, condition.index).where(_truth(condition), other)


_CASTS: dict[str, Any] = {
    "int": lambda column: np.trunc(_as_float(column)),
    "float": _as_float,
    "str": _as_text,
}
_METHODS = {"astype": _cast, "isin": _is_in, "map": lambda column, to: column.map({**to})}
_FUNCTIONS = {name: _on_numbers(getattr(np, name)) for name in _OF_NUMPY.split()} | _CASTS
_FUNCTIONS |= {"where": _where, "date": pd.Timestamp, "round": round}
_FUNCTIONS |= {
    name: _on_numbers(lambda *values, pick=pick: reduce(pick, values))
    for name, pick in (("min", np.fmin), ("max", np.fmax))
}
_ARITHMETIC: dict[Any, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Pow: operator.pow},
    **{ast.Mod: np.mod, ast.USub: operator.neg, ast.UAdd: operator.pos},
}
_OPERATORS: dict[Any, Any] = {
    **{sign: _on_numbers(function) for sign, function in _ARITHMETIC.items()},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.And: operator.and_, ast.Or: operator.or_},
    **{ast.In: _is_in, ast.NotIn: lambda column, values: ~_is_in(column, values)},
    **dict.fromkeys((ast.Not, ast.Invert), lambda value: ~_truth(value)),
}


class _Evaluator(SimpleEval):
    """With whole columns where the library expects one truth value."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(_OPERATORS, _FUNCTIONS, _CONSTANTS | dict(names))
        self.nodes[ast.List] = self.nodes[ast.Tuple] = lambda node: list(map(self._eval, node.elts))
        self.nodes[ast.Dict] = lambda node: {
            self._eval(key): self._eval(value)
            for key, value in zip(node.keys, node.values, strict=True)
        }
        del self.nodes[ast.JoinedStr]

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        return reduce(_OPERATORS[type(node.op)], map(_truth, map(self._eval, node.values)))

    def _eval_compare(self, node: ast.Compare) -> Any:
        pairs = zip(
            node.ops, pairwise(map(self._eval, [node.left, *node.comparators])), strict=True
        )
        return reduce(operator.and_, (_OPERATORS[type(sign)](*pair) for sign, pair in pairs))

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        return _where(*map(self._eval, (node.test, node.body, node.orelse)))

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        if _attribute(node.value) != "str":
            raise ExpressionError("has [ ] that follow no `.str`. Put an odd name in backticks.")
        return super()._eval_subscript(node).astype("str")

    def _eval_call(self, node: ast.Call) -> Any:
        made = super()._eval_call(node)
        return made.iloc[:, 0] if isinstance(made, pd.DataFrame) else made  # of .str.extract

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        owner, part = self._eval(node.value), _attribute(node.value)
        known = _OF_PARTS.get(part, " ".join([_OF_COLUMNS, *_METHODS, *_OF_PARTS])).split()
        if node.attr not in known:
            problem = f"has .{node.attr}, which is not among the methods that work row by row."
            hint = "For statistics over rows, use the recipe `aggregates`."
            is_statistic = part not in _OF_PARTS and hasattr(pd.Series, node.attr)
            raise ExpressionError(
                f"{problem} {hint if is_statistic else suggestion(node.attr, known)}"
            )
        if node.attr == "str" and owner.dtype != object:
            owner = _as_text(owner)
        return (
            partial(_METHODS[node.attr], owner)
            if node.attr in _METHODS
            else getattr(owner, node.attr)
        )


def _attribute(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ""


class Expression:
    """`names` has each column's name by its stand-in, and `as_text` those that `.str` follows."""

    def __init__(self, text: str) -> None:
        self._quoted: dict[str, str] = {}
        if len(text) > _LONGEST:
            raise ExpressionError(f"has over {_LONGEST:,} characters. Split it into several.")
        try:
            self._tree = ast.parse(f"({_SPECIAL.sub(self._plain, text)}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            hint = "Close every bracket, write `==` for equal, and put odd names in backticks."
            raise ExpressionError(f"is {text!r:.80}, which is no expression. {hint}") from None
        nodes = list(ast.walk(self._tree))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        functions = [call.func for call in calls if isinstance(call.func, ast.Name)]
        for name in (own.id for own in functions if own.id not in _FUNCTIONS):
            raise ExpressionError(f"has {name}(), no function. {suggestion(name, _FUNCTIONS)}")
        kinds = [own for call in calls if _attribute(call.func) == "astype" for own in call.args]
        used = [n for n in nodes if isinstance(n, ast.Name) and n not in (*functions, *kinds)]
        self.names = {own.id: self._quoted.get(own.id, own.id) for own in used}
        texts = [n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr == "str"]
        self.as_text = {own.id for own in used if own in texts}

    def _plain(self, found: re.Match[str]) -> str:
        """Backslashes stay, for patterns. As in pandas, `&` and `|` bind as `and` and `or` do."""
        if found["name"] is None:
            return f"r{found['text']}" if found["text"] else {"&": " and ", "|": " or "}[found[0]]
        self._quoted[name := f"{_QUOTED}{len(self._quoted)}_"] = found["name"]
        return f" {name} "

    def is_constant(self, name: str) -> bool:
        return name in _CONSTANTS

    def evaluate(self, columns: Mapping[str, pd.Series]) -> pd.Series:
        """Numbers, dates or text. A condition gives 0 or 1, and a span of time its days."""
        try:
            with np.errstate(all="ignore"):
                made = _Evaluator(columns).eval("", self._tree)
        except ExpressionError:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0].removeprefix("Sorry, ").rstrip(".")
            raise ExpressionError(f"cannot be worked out: {cause:.200}.") from None
        if not isinstance(made, pd.Series):
            raise ExpressionError(
                "gives no value for each row. Use a column, and call each method."
            )
        return _plain_values(made.infer_objects())


def _plain_values(made: pd.Series) -> pd.Series:
    if made.dtype.kind == "m":
        return made / pd.Timedelta(days=1)
    if made.dtype.kind in "biuf":
        return made.astype(float).replace([np.inf, -np.inf], np.nan)
    if made.dtype == object and made.map(type).eq(list).any():
        raise ExpressionError("gives several values for each row. Pick one, as with .str[0].")
    return made if made.dtype.kind == "M" else made.astype("str")


parsed = lru_cache(maxsize=1024)(Expression)
