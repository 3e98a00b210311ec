"""Cells that hold an array of numbers, as lists or as the text that pandas writes for them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError
from ensemble_cli.core.limits import MAX_COLUMNS
from ensemble_cli.core.task import Array
from ensemble_cli.tables.number_spellings import is_missing
from ensemble_cli.tables.table import Table, is_list, mask, matches

_NUMBER = r"([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan)"
_WRITTEN = rf"\[\s*{_NUMBER}([\s,]+{_NUMBER})*\s*\]"


def vector_size(table: Table, column: str) -> tuple[int, bool]:
    """The longest array's length, or 0 for a column of anything else, and whether all have it."""
    cells = table.cells[column]
    is_written = cells.type == pa.large_string()
    if is_written:
        start = next(filter(None, cells[:100].to_pylist()), "")
        text = table.text(column) if start.startswith("[") else None
        if text is None or not (matches(text, _WRITTEN) | is_missing(text)).all():
            return 0, False
    elif not (is_list(cells.type) and _is_numeric(cells.type.value_type)):
        return 0, False
    lengths = _lengths(_lists(table, column))
    size, even = int(lengths.max()), len(np.unique(lengths[lengths > 0])) == 1
    if size > MAX_COLUMNS:
        problem = f"{table.name}: column {column!r} holds arrays of {size:,} numbers."
        raise InputError(f"{problem} The limit is {MAX_COLUMNS:,}; list it under data.drop.")
    return (size if even or not is_written else 0), even


def read_vectors(table: Table, column: str, size: int, even: bool) -> Array:
    """(size, rows), with NaN past the end of a shorter array."""
    lists = _lists(table, column)
    lengths = _lengths(lists)
    wrong = (lengths > 0) & (lengths != size) & even
    if not is_list(table.cells[column].type):
        wrong |= (lengths == 0) & ~is_missing(table.text(column))
    if wrong.any():
        problem = f"{table.about(column, wrong)}, but it was read as arrays of {size} numbers."
        raise InputError(f"{problem} Correct the cell, or leave it blank.")
    values = mask(lists.flatten().cast(pa.float64(), safe=False))
    rows = np.repeat(np.arange(len(table)), lengths)
    places = np.arange(len(values)) - (lengths.cumsum() - lengths)[rows]
    matrix, kept = np.full((size, len(table)), np.nan), places < size
    matrix[places[kept], rows[kept]] = values[kept]
    return matrix


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    )


def _lists(table: Table, column: str) -> pa.Array:
    if is_list(table.cells[column].type):
        return table.cells[column].combine_chunks()
    text = table.text(column)
    inside = pc.utf8_trim(pc.if_else(matches(text, _WRITTEN), text, None), "[] \n")
    return pc.utf8_split_whitespace(pc.replace_substring(inside, ",", " "))


def _lengths(lists: pa.Array) -> Array:
    return mask(pc.list_value_length(lists).fill_null(0)).astype(np.intp)
