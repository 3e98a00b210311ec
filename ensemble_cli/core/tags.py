"""The names under which objects are stored, which outlive those of their classes and modules.

An object is stored as its tag and its public attributes. So tags, and those attributes' names,
are part of the store's format.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Tag:
    name: str
    cls: type
    fields: tuple[str, ...]  # in place of its public attributes
    shared: bool  # equal ones are loaded as one object, so that fits share their work
    is_code: bool


BY_NAME: dict[str, Tag] = {}
BY_CLASS: dict[type, Tag] = {}


def stored[T: type](
    name: str, *fields: str, shared: bool = False, is_code: bool = False
) -> Callable[[T], T]:
    def register(cls: T) -> T:
        BY_NAME[name] = BY_CLASS[cls] = Tag(name, cls, fields, shared, is_code)
        return cls

    return register


def fields_of(item: Any) -> dict[str, Any]:
    names = BY_CLASS[type(item)].fields or getattr(item, "__dataclass_fields__", vars(item))
    return {name: getattr(item, name) for name in names if name[0] != "_"}


def restored(name: str, fields: dict[str, Any]) -> Any:
    item: Any = object.__new__(BY_NAME[name].cls)
    vars(item).update(fields)
    return item


@dataclass(frozen=True)
class NativeFile:
    """A booster in its library's own format, which is kept as a file of its own."""

    suffix: str
    content: bytes
