"""Lines among a table's rows that are no rows: notes, totals and filler.

A training row needs a label, so little is lost by leaving a doubtful one out. Every other row needs
its prediction, and is left out only when it cannot be a row.
"""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.task import Array
from ensemble_cli.tables.number_spellings import MISSING
from ensemble_cli.tables.numbers import NumberReader
from ensemble_cli.tables.table import Table, mask

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_HEADED = re.compile(r"#|(source|notes?)\s*:|\(\d+ rows", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{2,}")
_ROWS_TO_COMPARE = 200


def is_note(cell: str, others: list[str]) -> bool:
    """Whether `cell` is prose that cannot belong in a first column that holds `others`."""
    others = [other for other in others if other.lower() not in MISSING]
    if not others:
        return False
    if not re.search(r"\w", cell):  # a rule of dashes, or a code fence
        return len(cell) > 2
    words, most = len(_WORD.findall(cell)), max(len(_WORD.findall(other)) for other in others)
    if _HEADED.match(cell) and words and not any(map(_HEADED.match, others)):
        return most <= 3
    if _are_codes(others):
        return words >= most + 2 or bool(_TOTAL.fullmatch(cell))
    return len(others) >= 5 and most <= 3 and words >= 2 * most + 3


def _are_codes(cells: list[str]) -> bool:
    return all(re.search(r"\d", cell) for cell in cells)


def without_footer(table: Table, for_training: bool) -> Table:
    """Without a spreadsheet's closing row of totals, and the notes under it."""
    end = len(table)
    while end > 1 and len(table.columns) > 1 and _ends_in_footer(table, end, for_training):
        end -= 1
    if end == len(table):
        return table
    first = table.cells[0][end].as_py()
    remark = f"{table.name}:{table.lines[end]}: left out the footer, from {first!r:.50} on."
    return replace(table.part(slice(end)), remarks=(*table.remarks, remark))


def _ends_in_footer(table: Table, end: int, for_training: bool) -> bool:
    first, *rest = (column[end - 1].as_py() for column in table.cells.columns[:50])
    is_total = isinstance(first, str) and _TOTAL.fullmatch(first) is not None
    if not (is_total or (isinstance(first, str) and all(cell == "" for cell in rest))):
        return False
    firsts = table.part(slice(end - 1)).text(table.columns[0])
    if is_total and pc.any(pc.equal(firsts, first)).as_py():  # a real level
        return False
    if is_total and (for_training or _adds_up(table.part(slice(end)))):
        return True
    full = ~empty_rows(table.part(slice(min(end - 1, _ROWS_TO_COMPARE))), table.columns[1:])
    others = firsts[:_ROWS_TO_COMPARE].filter(full).to_pylist()
    return is_note(first, others) or (for_training and " " in first and len(rest) > 1)


def _adds_up(table: Table) -> bool:
    """Whether the last row holds the sum of a column."""
    reader = NumberReader(table, ".") if table.separator != ";" else NumberReader(table, ",")
    for column in table.columns[1:50] if len(table) > 3 else ():
        *values, last = reader.read(column).values
        if last > np.nanmax([0, *values]) and np.isclose(np.nansum(values), last, rtol=1e-3):
            return True
    return False


def empty_rows(table: Table, columns: list[str] | None = None) -> Array:
    """Rows of empty text. A frame's missing values are not that: its rows are all meant."""
    empty = np.ones(len(table), dtype=bool)
    for cells in (table.cells[column] for column in columns or table.columns):
        text = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if text != pa.large_string() or not empty.any():
            return np.zeros(len(table), dtype=bool)
        empty &= mask(pc.equal(cells, "").fill_null(False))
    return empty


def without_empty_rows(table: Table) -> Table:
    empty = empty_rows(table)
    return table.take(np.flatnonzero(~empty)) if empty.any() else table
