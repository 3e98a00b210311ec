"""Row-wise expressions over columns, in pandas' spelling.

An exported model holds them and is loaded with no trust, so they can reach only what
`operations` lists. pandas' own `eval` can run any code, and takes `(a > 1) + (b > 1)` for `or`.
"""

import ast
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from simpleeval import SimpleEval

from ensemble_cli.core.errors import suggestion
from ensemble_cli.tables import operations
from ensemble_cli.tables.operations import FUNCTIONS, METHODS, OPERATORS, PARTS, ExpressionError

_LONGEST = 2000
_SPECIAL = re.compile(
    r"""(\br)?(?P<text>'(\\.|[^'\\])*'|"(\\.|[^"\\])*")|`(?P<name>[^`]*)`|[&|]|(?<![\w.])np\."""
)
_LOCAL_DATE = re.compile(r"\d\d?[-./]\d\d?[-./]\d\d(\d\d)?\b")
_HINTS: dict[type[ast.AST], str] = {
    ast.Is: "has `is`. For blanks, use .isna().",
    ast.IsNot: "has `is not`. For blanks, use .notna().",
    ast.BitXor: "has `^`. For a power, use `**`.",
    ast.JoinedStr: "has an f-string. Join texts with `+`, as in a + '_' + b.astype(str).",
    ast.Lambda: "has a lambda. For code, list a function under `features`.",
}


class _Evaluator(SimpleEval):
    """With whole columns where the library expects one truth value."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(OPERATORS, FUNCTIONS, dict(names))
        self.nodes[ast.List] = self.nodes[ast.Tuple] = lambda node: list(map(self._eval, node.elts))
        self.nodes[ast.Dict] = lambda node: {
            self._eval(key): self._eval(value)
            for key, value in zip(node.keys, node.values, strict=True)
        }

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        truths = map(operations.truth, map(self._eval, node.values))
        return reduce(OPERATORS[type(node.op)], truths)

    def _eval_compare(self, node: ast.Compare) -> Any:
        sides = pairwise(map(self._eval, [node.left, *node.comparators]))
        pairs = zip(node.ops, sides, strict=True)
        return reduce(operator.and_, (OPERATORS[type(sign)](*pair) for sign, pair in pairs))

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        return operations.where(*map(self._eval, (node.test, node.body, node.orelse)))

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        if _attribute(node.value) != "str":
            raise ExpressionError("has [ ] that follow no `.str`. Put an odd name in backticks.")
        return super()._eval_subscript(node).astype("str")

    def _eval_call(self, node: ast.Call) -> Any:
        made = super()._eval_call(node)
        return made.iloc[:, 0] if isinstance(made, pd.DataFrame) else made  # of .str.extract

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        owner, part, name = self._eval(node.value), _attribute(node.value), node.attr
        known = PARTS.get(part, " ".join([operations.OF_PANDAS, *METHODS, *PARTS])).split()
        if name not in known:
            raise ExpressionError(f"has .{name}, which it cannot use. {_instead(name, known)}")
        if name in METHODS and part not in PARTS:
            return partial(METHODS[name], owner)
        is_plain = name == "str" and owner.dtype != object
        return getattr(operations.as_text(owner) if is_plain else owner, name)


def _attribute(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ""


def _instead(name: str, known: list[str]) -> str:
    if name in ("apply", "pipe"):
        return "For code, list a function under `features`."
    if "str" not in known:
        return suggestion(name, known)
    if hasattr(pd.Series, name):
        return "It must work row by row; for statistics over rows, use the recipe `aggregates`."
    parts = [part for part, names in PARTS.items() if name in names.split()]
    return f"Write .{parts[0]}.{name}." if parts else suggestion(name, known)


@dataclass(frozen=True)
class Use:
    """A column's place in an expression. As a `code`, whole numbers keep their zeros."""

    name: str
    wants: Literal["value", "code", "text"]


class Expression:
    """`uses` has its columns, each under a stand-in."""

    def __init__(self, text: str) -> None:
        self._quoted: dict[str, str] = {}
        if len(text) > _LONGEST:
            raise ExpressionError(f"has over {_LONGEST:,} characters. Split it into several.")
        try:
            self._tree = ast.parse(f"({_SPECIAL.sub(self._plain, text)}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            hint = "Close every bracket, write `==` for equal, and put odd names in backticks."
            raise ExpressionError(f"is {text!r:.80}, which is no expression. {hint}") from None
        self._nodes = list(ast.walk(self._tree))
        for kind in filter(_HINTS.__contains__, map(type, self._nodes)):
            raise ExpressionError(_HINTS[kind])
        self.uses = dict(self._uses())

    def _plain(self, found: re.Match[str]) -> str:
        """Backslashes stay, for patterns. As in pandas, `&` and `|` bind as `and` and `or` do."""
        if found["text"]:
            return f"r{found['text']}"
        if found["name"] is None:
            return {"&": " and ", "|": " or ", "np.": ""}[found[0]]
        self._quoted[name := f"quoted_{len(self._quoted)}_"] = found["name"]
        return f" {name} "

    def _uses(self) -> Iterator[tuple[str, Use]]:
        calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        functions = [call.func for call in calls if isinstance(call.func, ast.Name)]
        for name in (own.id for own in functions if own.id not in FUNCTIONS):
            raise ExpressionError(f"has {name}(), no function. {suggestion(name, FUNCTIONS)}")
        kinds = [own for call in calls if _attribute(call.func) == "astype" for own in call.args]
        wishes = {id(own): wish for node in self._nodes for own, wish in _wishes(node)}
        for node in self._nodes:
            if isinstance(node, ast.Name) and node not in (*functions, *kinds):
                use = Use(self._quoted.get(node.id, node.id), wishes.get(id(node), "value"))
                node.id = f"{use.name} as {use.wants}"
                yield node.id, use

    def evaluate(self, columns: Mapping[str, pd.Series]) -> pd.Series:
        """Numbers, dates or text. A condition gives 0 or 1, and a span of time its days."""
        self._refuse_local_dates(columns)
        known = operations.CONSTANTS
        constants = {key: known[use.name] for key, use in self.uses.items() if use.name in known}
        try:
            with np.errstate(all="ignore"):
                made = _Evaluator(constants | dict(columns)).eval("", self._tree)
        except ExpressionError:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0].removeprefix("Sorry, ").rstrip(".")
            raise ExpressionError(f"cannot be worked out: {cause:.200}.") from None
        if not isinstance(made, pd.Series):
            raise ExpressionError(
                "gives no value for each row. Use a column, and call its methods."
            )
        return _plain_values(made.infer_objects())

    def _refuse_local_dates(self, columns: Mapping[str, pd.Series]) -> None:
        has_dates = any(column.dtype.kind == "M" for column in columns.values())
        for text in filter(_LOCAL_DATE.match, _texts(self._tree) if has_dates else ()):
            raise ExpressionError(f"has the date {text!r}. Write it year first: 2024-01-31.")


def _texts(tree: ast.AST) -> list[str]:
    values = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in values if isinstance(value, str)]


def _wishes(node: ast.AST) -> Iterator[tuple[ast.AST, Any]]:
    """Those of its parts that it treats as text."""
    match node:
        case ast.Attribute(value=column, attr="str"):
            yield column, "text"
        case ast.Compare(left=first, comparators=[second]):
            yield from ((a, "code") for a, b in ((first, second), (second, first)) if _is_words(b))
        case ast.Call(func=ast.Name(id="str" | "len"), args=[column]):
            yield column, "code"
        case ast.Call(func=ast.Attribute(value=column, attr="astype"), args=[kind]):
            yield from [(column, "code")] * (ast.unparse(kind).strip("'") == "str")
        case ast.Call(func=ast.Attribute(value=column, attr=method), args=[first, *_]):
            yield from [(column, "code")] * (method in METHODS and _is_words(first))


def _is_words(node: ast.AST | None) -> bool:
    match node:
        case ast.List(elts=[first, *_]) | ast.Tuple(elts=[first, *_]) | ast.Dict(keys=[first, *_]):
            return _is_words(first)
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _plain_values(made: pd.Series) -> pd.Series:
    if made.dtype.kind == "m":
        return made / pd.Timedelta(days=1)
    if made.dtype.kind in "biuf":
        return made.astype(float).replace([np.inf, -np.inf], np.nan)
    if made.dtype == object and made.map(type).eq(list).any():
        raise ExpressionError("gives several values for each row. Pick one, as with .str[0].")
    return made if made.dtype.kind == "M" else made.astype("str")


parsed = lru_cache(maxsize=1024)(Expression)
