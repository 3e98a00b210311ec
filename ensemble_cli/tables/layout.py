"""Finds the separator and the header among the first lines of a text table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ensemble_cli.core.errors import InputError
from ensemble_cli.tables import header as headers
from ensemble_cli.tables.number_spellings import MISSING
from ensemble_cli.tables.table import FileOptions

_SEPARATORS = ",;\t|"
_ROWS_TO_LOOK_AT = 200
_ROWS_OF_TITLES = 50
_ROW_NAMES = "\0"  # stands for their missing name; no text table holds it
_ENOUGH_TEXT = 1_000_000
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")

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
    padded: bool = False  # by spaces that Arrow does not skip, as in `a, "b, c"`
    first_cells: list[str] = field(default_factory=list)


def find_layout(head: str, name: str, options: FileOptions) -> Layout:
    lines = min(max(head.count("\n", 0, _ENOUGH_TEXT), 60), 20 * _ROWS_TO_LOOK_AT)
    head = head[: _end_of_line(head, lines)]
    separator, rows = _separated(head, options)
    if not rows:
        raise InputError(f"{name} is empty. It needs a header and rows.")
    if separator == "," and len(rows[0].cells) == 1 and _are_decimal_commas(rows[1:]):
        return Layout(";", rows[0].cells, rows[0].line)
    cells, line = _names(rows, separator, name, options)
    if cells[0] == _ROW_NAMES:
        # R quotes them. Otherwise the extra cell is as likely half of a number with a comma.
        are_likely = separator != "," or re.search(r'(?m)^"', head)
        cells = ["", *cells[1:]] if are_likely else cells[1:]
    below = [row for row in rows if row.line > line]
    line = below[0].line if options.header is not False and _starts_with_no_data(below) else line
    padded = separator == " " or re.search(f'{re.escape(separator)} +"[^"]', head[:100_000])
    full = [row.cells[0].strip() for row in below if row.filled - {0}]
    return Layout(separator, cells, line, bool(padded), full)


def _separated(head: str, options: FileOptions) -> tuple[str, list[Row]]:
    readings = {separator: _rows(head, separator) for separator in _SEPARATORS}

    def merit(separator: str) -> tuple[object, ...]:
        titles = readings[separator][:_ROWS_OF_TITLES] if options.names else []
        known = max((headers.known_names(row.cells, options) for row in titles), default=0)
        return known, *_regularity(readings[separator])

    best = max(readings, key=merit)
    bare = re.sub(r'"[^"\n]*"', "", head)
    may_be_text = {",": not re.search(r"\D,|,\D", bare), "\t": re.search(r"\d  +[-\d]", bare)}
    if (not any(merit(best)[:2]) or may_be_text.get(best)) and " " in head:
        readings[" "] = _rows(head, " ")
        best = max((best, " "), key=merit) if _are_spaced(readings[" "], options) else best
    return best, readings[best]


def _are_spaced(rows: list[Row], options: FileOptions) -> bool:
    """As opposed to one column of phrases, or of dates with their times."""
    width, count = _usual_width(rows)
    first = next((row for row in rows if len(row.cells) >= max(width - 1, 2)), None)
    if first is None or count < 0.9 * len(rows) - 2:
        return False
    if first is rows[0] and count == len(rows) and width > 2:
        return True
    has_numbers = 2 * sum(row.has_number for row in rows) >= count
    return has_numbers and (first is rows[0] or options.header is False or not first.has_number)


def _names(
    rows: list[Row], separator: str, name: str, options: FileOptions
) -> tuple[list[str], int]:
    """The columns' names, and the last line above the data."""
    known = max(rows[:_ROWS_OF_TITLES], key=lambda row: headers.known_names(row.cells, options))
    if headers.known_names(known.cells, options):
        rest = [row for row in rows if row.line >= known.line]
        return _fitted(known, rest, separator), known.line
    if options.header is False:
        width = _usual_width(rows)[0]
        first, *body = (row for row in rows if len(row.cells) == width)
        headers.refuse_names(first.cells, [row.cells for row in body], f"{name}:{first.line}")
        above = first.line - 1 - "".join(first.cells).count("\n")
        return headers.numbered_names(width, name, options), above
    header = _header(rows)
    if options.header is None:
        below = [row.cells for row in rows if row.line > header.line]
        headers.refuse_data(header.cells, below, f"{name}:{header.line}")
    return _fitted(header, rows, separator), header.line


def _fitted(header: Row, rows: list[Row], separator: str) -> list[str]:
    """The header, with a cell for each of the rows' cells."""
    cells, width = header.cells, _usual_width(rows)[0]
    if len(cells) == width - 1:  # rows end in a separator, or begin with R's row names
        ends_blank = not any(row.cells[-1].strip() for row in rows if len(row.cells) == width)
        return [*cells, ""] if ends_blank else [_ROW_NAMES, *cells]
    if len(cells) == width + 1 and separator == " " and cells[0] == "#":  # NumPy's savetxt
        return cells[1:]
    return cells[:-1] if len(cells) == width + 1 and not cells[-1].strip() else cells


def split_rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _end_of_line(text: str, number: int) -> int:
    ends = (match.end() for match in re.finditer("\n", text))
    return next(islice(ends, number, None), len(text))


def is_remark(line: str, width: int) -> bool:
    """Whether a line of one cell is a note, and not a row cut short or separated otherwise."""
    if _NUMBER.fullmatch(line):
        return False
    return not (re.search(r"\d", line) and any(line.count(s) == width - 1 for s in _SEPARATORS))


def _starts_with_no_data(rows: list[Row]) -> bool:
    """Databases rule off the header with dashes."""
    dashes = [re.fullmatch(r"\s*[-=+]+\s*", cell) for cell in rows[0].cells] if rows else []
    is_rule = bool(dashes) and all(dashes) and len(set(map(str.strip, rows[0].cells)) - {"-"}) > 0
    return is_rule or _starts_with_units(rows)


def _starts_with_units(rows: list[Row]) -> bool:
    """A row such as `,mm,kg`: blank where all others start, with words above numbers only."""
    if len(rows) < 3 or 0 in rows[0].filled or rows[0].has_number:
        return False
    units, body = rows[0], [row for row in rows[1:21] if len(row.cells) == len(rows[0].cells)]
    if any(units.cells[index].strip().lower() in MISSING - {"-"} for index in units.filled):
        return False
    under = (row.cells[index].strip() for row in body for index in units.filled)
    numeric = all(_NUMBER.fullmatch(cell) or cell.lower() in MISSING for cell in under)
    return bool(body) and numeric and all(0 in row.filled for row in body)


def _are_decimal_commas(rows: list[Row]) -> bool:
    """One column of `0,25`, as opposed to row names, which never repeat."""
    numbers = all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row.cells)) for row in rows)
    return numbers and len({row.cells[0] for row in rows}) < len(rows)


def _rows(head: str, separator: str) -> list[Row]:
    reader: Any = split_rows(io.StringIO(head, newline=""), separator)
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
