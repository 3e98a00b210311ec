"""Tables that come with types of their own: DataFrames, anything that Arrow takes, and Parquet."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble_cli.core.errors import InputError
from ensemble_cli.tables.sources import parquet_files
from ensemble_cli.tables.table import Table, check_size, checked_names

_BATCH_CELLS = 4_000_000


def from_object(source: Any, name: str) -> Table:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, name)
    if not (hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__")):
        problem = f"{name} is a {type(source).__name__}, not a table."
        raise InputError(f"{problem} Give a file's path, a DataFrame or an Arrow table.")
    cells = pa.table(source)
    return _from_arrow(cells, cells.schema, name, 0)


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    index = [level for level in frame.index.names if level not in (None, *frame.columns)]
    frame = frame.reset_index(index) if index else frame
    names = checked_names([str(column) for column in frame.columns], name)
    cells = pa.table([_from_series(column) for _, column in frame.items()], names=names)
    return _table(cells, name, 0, names[: len(index)])


def _from_series(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels, codes = _from_series(column.cat.categories.to_series()), column.cat.codes.to_numpy()
        levels = pa.chunked_array([levels]) if isinstance(levels, pa.Array) else levels
        return pa.DictionaryArray.from_arrays(
            codes, levels.combine_chunks(), codes < 0, ordered=column.cat.ordered
        )
    if column.dtype == object and (nested := _nested(column)) is not None:
        return nested
    if column.dtype in (object, complex) or isinstance(column.dtype, pd.IntervalDtype):
        column = column.astype(object).astype("str")
    return pa.array(column, from_pandas=True)


def _nested(column: pd.Series) -> pa.Array | None:
    """Cells that hold arrays, dicts or bytes, if all are of one kind."""
    filled = column.notna().to_numpy()
    if not filled.any():
        return None
    if not isinstance(column.iloc[filled.argmax()], np.ndarray | list | tuple | dict | bytes):
        return None
    cells = [cell.ravel() if isinstance(cell, np.ndarray) else cell for cell in column]
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException:
        return None


def from_parquet(file: IO[bytes] | Path, name: str, done: int = 0) -> Iterator[Table]:
    from pyarrow import parquet

    with parquet.ParquetFile(file) as stored:
        check_size(stored.metadata.num_rows, 0, name)
        start, schema = 0, stored.schema_arrow
        for batch in stored.iter_batches(max(_BATCH_CELLS // max(len(schema), 1), 1000)):
            part = _from_arrow(pa.table(batch), schema, name, start)
            yield replace(part, lines=part.lines + done)
            start += len(batch)


def from_parquet_folder(folder: Path, name: str) -> Iterator[Table]:
    """Subfolders such as `year=2024` stand for a column."""
    if not (files := parquet_files(folder)):
        raise InputError(f"{name} is a folder with no Parquet file. Name the table's own file.")
    done = 0
    for file in files:
        pairs = (part.partition("=") for part in file.relative_to(folder).parent.parts)
        constants = {unquote(key): unquote(value) for key, equals, value in pairs if equals}
        for part in from_parquet(file, name, done):
            cells = part.cells
            for column in (column for column in constants if column not in part.columns):
                value = constants[column].replace("__HIVE_DEFAULT_PARTITION__", "")
                cells = cells.append_column(column, pa.repeat(value, len(part)))
            yield replace(part, cells=cells)
            done += len(part)


def _from_arrow(cells: pa.Table, schema: pa.Schema, name: str, start: int) -> Table:
    """`cells` begin at row `start` of a table that pandas may have described in `schema`."""
    unnamed = [column for column in cells.column_names if column.startswith("__index_level_")]
    cells = cells.drop_columns(unnamed)
    cells, index = cells.rename_columns(checked_names(cells.column_names, name)), []
    for level in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, str):
            index += [level] * (level in cells.column_names)
        elif level["name"] not in (None, *cells.column_names):  # consecutive ids, as a range
            ids = level["start"] + level["step"] * (start + np.arange(len(cells)))
            cells = cells.add_column(0, str(level["name"]), pa.array(ids))
            index.append(str(level["name"]))
    return _table(cells, name, start, index)


def _table(cells: pa.Table, name: str, start: int, index: list[str]) -> Table:
    while any(pa.types.is_struct(kind) for kind in cells.schema.types):
        cells = cells.flatten()
    cells = pa.table(list(map(_plain, cells.columns)), checked_names(cells.column_names, name))
    lines = start + 1 + np.arange(len(cells))
    return Table(name, cells, lines, index=tuple(index))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """In a type that Arrow's functions all take."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):
            return _from_series(column.to_pandas())
        return pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if pa.types.is_dictionary(kind) and _is_text(kind.value_type):
        levels = (_with_plain_levels(chunk) for chunk in column.chunks)
        return pa.chunked_array(levels, pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    return column.cast(pa.large_string()) if _is_text(kind) else column


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _with_plain_levels(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    codes, levels = chunk.indices.cast(pa.int32()), chunk.dictionary.cast(pa.large_string())
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=chunk.type.ordered)
