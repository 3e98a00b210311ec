"""A searched model's space, and the settings of its trials."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ensemble_cli.config.schema import ModelSpec, RangeSpec, SearchSpec
from ensemble_cli.core.errors import SettingError, some
from ensemble_cli.models import specs
from ensemble_cli.models.params import RUN_CONTROLLED
from ensemble_cli.portfolios import read
from ensemble_cli.training.sampling import Point, Space

_INNER = "base."  # before the name of a parameter of the model that a bag repeats


@dataclass(frozen=True)
class Searched:
    spec: ModelSpec  # what all trials share
    space: Space
    count: int
    prunes: bool

    @classmethod
    def of(cls, spec: ModelSpec, search: SearchSpec) -> "Searched":
        spec = spec.model_copy(update={"search": None, "trial": True})
        spec, space = _built_in(spec) if search.space is None else (spec, search.space)
        for name in space:
            _check_name(name, spec)
        space = {name: _in_its_kind(own, name, spec) for name, own in space.items()}
        return cls(spec, space, search.trials, search.prune)

    @property
    def first(self) -> Point:
        """The model's `params` where they lie in the space, else the type's, else its middle."""
        return {name: _start(name, own, self.spec) for name, own in self.space.items()}

    def at(self, point: Point) -> ModelSpec:
        return _with_params(self.spec, point)

    def holds(self, point: Point) -> bool:
        return point.keys() == self.space.keys() and all(
            map(_lies_in, point.values(), map(self.space.get, point))
        )

    def point_of(self, spec: ModelSpec) -> Point:
        owners = {name: _owner(name, spec) for name in self.space}
        return {name: owner.params.get(bare) for name, (owner, bare) in owners.items()}


@contextmanager
def pointing_at_spaces(searches: dict[str, Searched]) -> Iterator[None]:
    """A library's complaint about a searched parameter belongs to the line of its space."""
    try:
        yield
    except SettingError as error:
        match error.path:
            case ("models", str(entry), *inner, "params", name) if entry in searches:
                if (name := ".".join(map(str, [*inner, name]))) in searches[entry].space:
                    error.path = "models", entry, "search", "space", name
        raise


def _entry(spec: ModelSpec) -> dict[str, Any]:
    return read("searches.yaml").get(spec.type, {}) if isinstance(spec.type, str) else {}


def _built_in(spec: ModelSpec) -> tuple[ModelSpec, Space]:
    if spec.base:
        base, space = _built_in(spec.base)
        return spec.model_copy(update={"base": base}), {_INNER + n: own for n, own in space.items()}
    if not (entry := _entry(spec)):
        problem = f"needs a `space`: only {some(read('searches.yaml'), 20)} have one built in."
        raise SettingError(("search",), problem)
    aliases, given = entry.get("aliases", {}), spec.params.keys()
    free = {n: v for n, v in entry["params"].items() if not given & {n, *aliases.get(n, ())}}
    if not (space := {name: own for name, own in entry["space"].items() if name in free}):
        problem = "has nothing to vary, since `params` fixes all of the built-in space."
        raise SettingError(("search",), f"{problem} Remove some, or give a `space`.")
    update: dict[str, Any] = {"params": free | spec.params}
    if entry.get("rounds") in free and not specs.stops_early(specs.settled(spec, 0)[0]):
        update["early_stopping"] = entry["early_stopping"]
    return spec.model_copy(update=update), SearchSpec(space=space).space or {}


def _owner(name: str, spec: ModelSpec) -> tuple[ModelSpec, str]:
    is_inner = spec.base and name.startswith(_INNER)
    return _owner(name.removeprefix(_INNER), spec.base) if spec.base and is_inner else (spec, name)


def _with_params(spec: ModelSpec, point: Point) -> ModelSpec:
    inner = {n.removeprefix(_INNER): v for n, v in point.items() if _owner(n, spec)[0] is not spec}
    own = {name: value for name, value in point.items() if _owner(name, spec)[0] is spec}
    base = spec.base and _with_params(spec.base, inner)
    return spec.model_copy(update={"params": spec.params | own, "base": base})


def _check_name(name: str, spec: ModelSpec) -> None:
    if _owner(name, spec)[1] in RUN_CONTROLLED:
        problem = (
            "cannot be searched: only luck or speed would differ. For more seeds, set `seeds`."
        )
        raise SettingError(("search", "space", name), problem)


def _in_its_kind(own: RangeSpec | list[Any], name: str, spec: ModelSpec) -> RangeSpec | list[Any]:
    """`{low: 0, high: 10}` means whole numbers, unless the parameter is known to take others."""
    if isinstance(own, list):
        return own
    is_share = (own.low, own.high) == (0, 1)
    if is_share or any(isinstance(value, float) for value in _known_values(name, spec)):
        return own.model_copy(update={"low": float(own.low), "high": float(own.high)})
    return own


def _known_values(name: str, spec: ModelSpec) -> list[Any]:
    owner, bare = _owner(name, spec)
    return [own[bare] for own in (owner.params, _entry(owner).get("params", {})) if bare in own]


def _lies_in(value: Any, own: Any) -> bool:
    if isinstance(own, list):
        return value in own
    return isinstance(value, int | float) and bool(own.low <= value <= own.high)


def _start(name: str, own: RangeSpec | list[Any], spec: ModelSpec) -> Any:
    inside = (value for value in _known_values(name, spec) if _lies_in(value, own))
    if isinstance(own, list):
        return next(inside, own[0])
    middle = math.sqrt(own.low * own.high) if own.log else (own.low + own.high) / 2
    return own.rounded(next(inside, middle))
