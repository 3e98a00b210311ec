"""Parameters that say something of each column, such as constraints and penalties.

Users name their own columns, or count them. The matrix that a library gets may lack some (in a
bag) and has more: a date's parts, a text's words, a level's flags and whatever recipes add.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ensemble_cli.core.errors import SettingError, counted, some, suggestion
from ensemble_cli.core.task import Array

_MONOTONE = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")
_WEIGHTS = ("feature_weights", "feature_contri", "feature_contrib", "feature_penalty", "fc", "fp")
_PENALTIES = (
    "first_feature_use_penalties",
    "per_object_feature_penalties",
    "cegb_penalty_feature_lazy",
    "cegb_penalty_feature_coupled",
)
_SUFFIX = re.compile(r"\.|=| \(")  # as in `when.year`, `colour=red` and `note (words)`


@dataclass(frozen=True)
class Layout:
    columns: Sequence[str]  # the user's, in the order that positions count
    names: Sequence[str]  # the matrix's

    @cached_property
    def owners(self) -> list[str | None]:
        """For each column of the matrix, the user's column that it is, or is a part of."""
        known = set(self.columns)

        def owner(name: str) -> str | None:
            stems = [name, *reversed([name[: mark.start()] for mark in _SUFFIX.finditer(name)])]
            return next((stem for stem in stems if stem in known), None)

        return [owner(name) for name in self.names]

    def column(self, given: Any) -> str:
        if isinstance(given, str) and (given in self.columns or given in self.names):
            return given
        if not (isinstance(given, Integral) or str(given).isdigit()):
            raise ValueError(f"has {given!r}, not a feature. {suggestion(given, self.columns)}")
        if not 0 <= int(given) < len(self.columns):
            raise ValueError(f"has position {given}, but {self._listed()}")
        return self.columns[int(given)]

    def places(self, given: Any) -> list[int]:
        """Of the given columns and their parts."""
        wanted = {self.column(item) for item in given}
        return [i for i, own in enumerate(self.owners) if {own, self.names[i]} & wanted]

    def values(self, given: Any) -> dict[str, float]:
        """From a list, a mapping, or either as text: `(1,0,-1)` or `a:1,2:-1`."""
        if isinstance(given, str):
            items = [item.strip() for item in given.strip("()[] ").split(",") if item.strip()]
            given = dict(item.rsplit(":", 1) for item in items) if ":" in given else items
        if isinstance(given, dict):
            return {self.column(key): float(value) for key, value in given.items()}
        if len(given) not in (0, len(self.columns)):
            raise ValueError(f"has {counted(len(given), 'value')}, but {self._listed()}")
        return dict(zip(self.columns, map(float, given), strict=False))

    def _listed(self) -> str:
        listed = f"{counted(len(self.columns), 'feature')} ({some(self.columns, 8)})"
        return f"the model reads {listed}. Give columns by name."


def _each(default: float) -> Callable[[Any, Layout], Any]:
    def place(given: Any, layout: Layout) -> list[float]:
        values, pairs = layout.values(given), zip(layout.names, layout.owners, strict=True)
        placed = (values.get(name, values.get(owner or name, default)) for name, owner in pairs)
        return [int(value) if value == int(value) else value for value in placed]

    return place


def _directions(given: Any, layout: Layout) -> list[int]:
    values = layout.values(given)
    if wrong := set(values.values()) - {-1, 0, 1}:
        raise ValueError(f"has {min(wrong):g}. Use 1, 0 or -1.")
    return [int(values.get(name, 0)) for name in layout.names]


def _groups(given: Any, layout: Layout) -> Any:
    if given in ("pairwise", "no_interactions"):
        return given
    if isinstance(given, str):
        given = [re.findall(r"\d+", group) for group in re.findall(r"\[([^][]*)]", given)] or [
            given
        ]
    if any(isinstance(group, str) for group in given):
        raise TypeError
    return [places for group in given if (places := layout.places(group))] or None


def _chosen(given: Any, layout: Layout) -> Any:
    if isinstance(given, str):
        return given if given == "from_dtype" else layout.places([given])
    if len(given) and all(isinstance(item, bool | np.bool_) for item in given):
        given = [name for name, is_chosen in layout.values(given).items() if is_chosen]
    return layout.places(given)


def _prefixed(given: Any, layout: Layout) -> list[str]:
    """CatBoost's `0:border_count=1024`."""
    items = (item.split(":", 1) for item in ([given] if isinstance(given, str) else given))
    return [f"{place}:{rest}" for column, rest in items for place in layout.places([column])]


_PLACERS: dict[str, Callable[[Any, Layout], Any]] = {
    **dict.fromkeys(_MONOTONE, _directions),
    **dict.fromkeys(_WEIGHTS, _each(1)),
    **dict.fromkeys(_PENALTIES, _each(0)),
    "max_bin_by_feature": _each(255),
    **dict.fromkeys(("interaction_constraints", "interaction_cst"), _groups),
    **dict.fromkeys(("ignored_features", "categorical_features"), _chosen),
    **dict.fromkeys(("per_float_feature_quantization", "per_feature_ctr"), _prefixed),
}


def among(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name in _PLACERS and value is not None}


def placed(params: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """The per-column parameters among these, by position in the matrix."""
    return {name: _placed(name, given, layout) for name, given in among(params).items()}


def _placed(name: str, given: Any, layout: Layout) -> Any:
    try:
        return _PLACERS[name](given.tolist() if hasattr(given, "tolist") else given, layout)
    except (TypeError, ValueError) as error:
        problem = str(error)
        if not problem.startswith("has "):
            problem = f"is {given!r:.60}, which cannot be read. See docs/models.md for its forms."
        raise SettingError(("params", name), problem) from None


def for_xgboost(params: dict[str, Any]) -> dict[str, Any]:
    """It takes no lists of numbers for its constraints."""
    forms: dict[str, Any] = {"interaction_constraints": json.dumps, "monotone_constraints": tuple}
    return params | {name: form(params[name]) for name, form in forms.items() if params.get(name)}


def renamed(params: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    def rename(item: Any) -> Any:
        if isinstance(item, dict):
            return {rename(key): value for key, value in item.items()}
        if isinstance(item, list | tuple):
            return list(map(rename, item))
        return names.get(item, item) if isinstance(item, str) else item

    return params | {name: rename(given) for name, given in among(params).items()}


def check(params: dict[str, Any], columns: Sequence[str], categories: Sequence[str]) -> None:
    for name, value in placed(params, Layout(columns, columns)).items():
        pairs = zip(columns, value, strict=True) if name in _MONOTONE else ()
        if unordered := [
            column for column, direction in pairs if direction and column in categories
        ]:
            problem = f"constrains {unordered[0]!r}, a category, which has no order. Give it 0."
            raise SettingError(("params", name), problem)


def without_cyclic_parts(x: Array, params: dict[str, Any], layout: Layout) -> Array:
    """A model could fall from December to January, although its date may only rise."""
    given = [value for name, value in among(params).items() if name in _MONOTONE]
    ordered = {name for value in given for name, sign in layout.values(value).items() if sign}
    pairs = enumerate(zip(layout.names, layout.owners, strict=True)) if ordered else ()
    parts = [i for i, (name, owner) in pairs if owner in ordered and name.startswith(f"{owner}.")]
    if parts:
        x = x.copy(order="K")
        x[:, parts] = 0
    return x
