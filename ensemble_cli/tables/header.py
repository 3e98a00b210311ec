"""Tells a first row of names from a first row of data."""

import re
from itertools import pairwise

from ensemble_cli.core.errors import InputError
from ensemble_cli.tables.levels import as_number
from ensemble_cli.tables.number_spellings import MISSING
from ensemble_cli.tables.table import FileOptions, loose

_CELLS_TO_LOOK_AT = 50


class NoHeaderError(InputError):
    pass


def known_names(cells: list[str], options: FileOptions) -> int:
    """How many of the training file's names a row holds; 0 if too few for it to be a header."""
    cells = cells[:_CELLS_TO_LOOK_AT]
    found = len(set(map(loose, cells)) & options.loose_names)
    return found if found >= max(2, sum(map(bool, cells)) / 2) else 0


def numbered_names(width: int, name: str, options: FileOptions) -> list[str]:
    """A file that follows the training file may lack the target, wherever that stood."""
    if not options.names:
        return [f"c{place + 1}" for place in range(width)]
    for names in (options.names, [n for n in options.names if n != options.target]):
        if len(names) == width:
            return list(names)
    problem = f"{name} has {width} columns and the training file {len(options.names)}."
    raise InputError(f"{problem} With no header, they need the same ones in the same order.")


def refuse_data(first: list[str], body: list[list[str]], place: str) -> None:
    if _is_data(first, _columns(first, body)):
        problem = f"{place}: the first row holds values, not names. Set data.header to false:"
        raise NoHeaderError(f"{problem} the columns are then c1, c2 and so on. (True keeps it.)")


def refuse_names(first: list[str], body: list[list[str]], place: str) -> None:
    columns = zip(first, _columns(first, body), strict=False)
    above_numbers = [cell for cell, column in columns if _numbers(column)]
    if len(above_numbers) > 1 and all(map(_is_word, above_numbers)):
        problem = f"{place}: the first row holds names, but data.header is false."
        raise InputError(f"{problem} Remove the row or the setting.")


def _columns(first: list[str], body: list[list[str]]) -> list[list[str]]:
    rows = [row for row in body if len(row) == len(first) and row != first]
    columns = ([cell.strip() for cell in column] for column in zip(*rows, strict=True))
    return [[cell for cell in column if cell.lower() not in MISSING] for column in columns]


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in MISSING and as_number(cell.strip()) is None


def _numbers(column: list[str]) -> list[float]:
    """Empty unless nearly all are numbers."""
    numbers = [number for number in map(as_number, column) if number is not None]
    return numbers if len(numbers) > 0.9 * len(column) else []


def _is_data(first: list[str], columns: list[list[str]]) -> bool:
    first = [cell.strip() for cell in first]
    numbers = [number for number in map(as_number, first) if number is not None]
    if not columns or _are_numbered(numbers, first):
        return False
    verdicts = [_belongs(cell, column) for cell, column in zip(first, columns, strict=True)]
    return verdicts.count(True) >= max(2, 4 * verdicts.count(False))


def _are_numbered(numbers: list[float], cells: list[str]) -> bool:
    """Columns named 0, 1, 2, or by year, or by wavelength."""
    steps = {round(after - before, 9) for before, after in pairwise(numbers)}
    if len(set(cells)) < len(cells) or min(steps, default=0) <= 0:
        return False
    return len(numbers) > 7 or (len(steps) == 1 and (len(numbers) > 2 or steps == {1}))


def _belongs(cell: str, column: list[str]) -> bool | None:
    """None where the column cannot tell."""
    if cell.lower() in MISSING or not column:
        return None
    if cell in column:
        return True
    if numbers := _numbers(column):
        low, high, number = min(numbers), max(numbers), as_number(cell)
        return number is not None and abs(2 * number - low - high) <= 5 * (high - low)
    if all(re.search(r"\d", other) for other in column):
        return re.sub(r"\d+", "0", cell) in {re.sub(r"\d+", "0", other) for other in column}
    return False if len(set(column)) < len(column) / 10 else None
