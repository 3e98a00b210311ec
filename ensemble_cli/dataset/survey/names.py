"""What a column's name suggests. The values always have to bear it out."""

import re

_TIME = (
    "date datetime time timestamp ts dt ds t day week month quarter year yr hour period step era "
    "season round wave"
)
_ENTITY = (
    "patient subject participant person customer client user member account household student "
    "player driver speaker session device machine unit group"
)
_CODE = "id code nbr no number num key"


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def suggests_time(name: str) -> bool:
    return not set(_words(name)).isdisjoint(_TIME.split())


def suggests_entity(name: str) -> bool:
    """Such as `patient` or `customerID`, but not `customer_age`."""
    words = [word.removesuffix("id") for word in _words(name) if word not in _CODE.split()]
    return 0 < len(words) <= 2 and words[-1] in _ENTITY.split()


def suggests_code(name: str) -> bool:
    return suggests_entity(name) or not set(_words(name)[-1:]).isdisjoint(_CODE.split())


def is_plain_date(name: str) -> bool:
    """The row's own date, and not one such as `birth_date`."""
    return set(_words(name)) <= set(_TIME.split())


def ends_in(name: str, words: str) -> bool:
    return any(last in words.split() for last in ("".join(_words(name)), *_words(name)[-1:]))
