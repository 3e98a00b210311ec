"""Weka's and OpenML's format. SciPy's reader takes neither text columns nor sparse rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ensemble_cli.core.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:{{(.*)}})?")
_CELL = re.compile(rf",\s*((?:\d+\s+)?(?:{_QUOTED})|[^,]*)\s*")


@dataclass(frozen=True)
class Attributes:
    names: list[str]
    nominal: list[str]
    defaults: list[str]  # what a sparse row means by leaving a column out
    lines: int


def is_arff(head: str) -> bool:
    lines = (line.strip() for line in head[:100_000].splitlines())
    first = next((line for line in lines if line[:1] not in ("", "%")), "")
    return first.lower().startswith("@relation")


def read_attributes(lines: IO[str], name: str) -> Attributes:
    names, nominal, defaults = [], [], []
    for number, line in enumerate(lines, 1):
        if found := _ATTRIBUTE.match(line.strip()):
            names.append(_unquoted(found[1]))
            nominal += names[-1:] if found[2] else []
            defaults.append(_unquoted(_cells(found[2])[0]) if found[2] else "0")
        elif line.strip().lower().startswith("@data"):
            return Attributes(names, nominal, defaults, number)
    raise InputError(f"{name} has no @data line. Save or download it again.")


def rows(lines: IO[str], attributes: Attributes, name: str) -> Iterator[list[str]]:
    """One for each line; a comment gives an empty one."""
    for number, line in enumerate(map(str.strip, lines), attributes.lines + 1):
        if line[:1] in ("", "%"):
            yield []
        elif line[0] == "{":
            yield _sparse_row(line, attributes, f"{name}:{number}")
        else:
            yield [_unquoted(cell) for cell in _cells(line)]


def _sparse_row(line: str, attributes: Attributes, place: str) -> list[str]:
    row = list(attributes.defaults)
    for cell in filter(None, _cells(line.strip("{}"))):
        index, _, value = cell.partition(" ")
        if not index.isdecimal() or int(index) >= len(row):
            raise InputError(f"{place}: {cell!r:.50} names no column. Correct or remove the row.")
        row[int(index)] = _unquoted(value.strip())
    return row


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in _CELL.findall(f",{line}")]


def _unquoted(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), cell[1:-1])
    return "" if cell == "?" else cell
