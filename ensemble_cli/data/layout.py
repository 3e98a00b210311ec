"""Finds the separator and the header among the first lines of a text table."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from ensemble_cli.errors import InputError

_SEPARATORS = ",;\t|"
_ROWS_TO_LOOK_AT = 200
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")

csv.field_size_limit(1 << 30)


@dataclass(frozen=True)
class Row:
    line: int  # the last one, where a quoted cell spans several
    cells: list[str]

    @property
    def filled(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if cell.strip()}

    @property
    def has_number(self) -> bool:
        return any(_NUMBER.fullmatch(cell) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_line: int
    padded_quotes: bool  # `a, "b, c"`: a space before the opening quote


def find_layout(head: str, name: str) -> Layout:
    readings = {separator: _rows(head, separator) for separator in _SEPARATORS}
    separator = max(readings, key=lambda separator: _regularity(readings[separator]))
    if not (rows := readings[separator]):
        raise InputError(f"{name} is empty. It needs a header and rows.")
    header, width = _header(rows), _usual_width(rows)[0]
    cells = header.cells
    if len(cells) == width - 1:  # rows end in a separator, or begin with R's row names
        ends_blank = not any(row.cells[-1].strip() for row in rows if len(row.cells) == width)
        cells = [*cells, ""] if ends_blank else ["", *cells]
    elif len(cells) == width + 1 and not cells[-1].strip():
        cells = cells[:-1]
    padded = re.search(f'{re.escape(separator)} +"[^"]', head[:100_000]) is not None
    return Layout(separator, cells, header.line, padded)


def _rows(head: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
    rows = (Row(reader.line_num, cells) for cells in reader if "".join(cells).strip())
    return list(islice(rows, _ROWS_TO_LOOK_AT))


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _regularity(rows: list[Row]) -> tuple[bool, float, int]:
    width, count = _usual_width(rows)
    share = count / max(len(rows), 1)
    return width > 1 and share >= 0.3, share, width


def _header(rows: list[Row]) -> Row:
    """The first row that names most of the columns that the data uses."""
    width, body = _usual_width(rows)[0], rows[len(rows) // 2 :][:20]
    used = set().union(*(row.filled for row in body))
    candidates = (
        row
        for row in rows
        if len(row.cells) >= width - 1
        and not (row.cells[0].startswith("# ") and len(row.cells) != width)
        and (len(row.filled) > 0.6 * len(used) or row.filled == used - {0})
    )
    first = next(candidates, rows[0])
    second = next(candidates, first)
    set_apart = second.line > first.line + 1 or len(first.filled) < len(second.filled) - 1
    if set_apart and not second.has_number and all(row.has_number for row in body):
        return second  # the first was a title with several cells
    return first
