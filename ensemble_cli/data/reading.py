"""The one place where files and DataFrames become tables."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from ensemble_cli.data import delimited
from ensemble_cli.data.table import Table, checked_names
from ensemble_cli.errors import InputError, suggestion
from ensemble_cli.limits import MAX_ROWS, MAX_TABLE_BYTES

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_DAMAGE = (OSError, EOFError, pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def read_table(source: Any, name: str | None = None) -> Table:
    """`source` is a path, a DataFrame or one that has been read; `name` is for messages."""
    if isinstance(source, Table):
        return source
    parts = list(read_parts(source, name))
    cells = pa.concat_tables([part.cells for part in parts])
    table = Table(parts[0].name, cells, np.concatenate([part.lines for part in parts]))
    nameless = [column for column in table.columns if column.startswith("Unnamed: ")]
    unused = [column for column in nameless if table.text(column).unique().to_pylist() == [""]]
    return Table(table.name, cells.drop_columns(unused), table.lines)


def read_parts(source: Any, name: str | None = None) -> Iterator[Table]:
    """The table in consecutive parts of bounded size."""
    name = name or str(source)
    rows = size = 0
    previous = None
    try:
        for part in filter(len, _parts(source, name)):
            rows, size = rows + len(part), size + part.cells.nbytes
            _check_size(rows, size, name)
            if previous:
                yield previous
            previous = part
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text throughout. Save it as UTF-8.") from None
    except (*_DAMAGE, CalamineError) as error:
        raise InputError(f"{name} cannot be read: {error}. Save or download it again.") from None
    if previous is None:
        raise InputError(f"{name} has no rows under its header.")
    yield _without_footer(previous)


def _check_size(rows: int, size: int, name: str) -> None:
    if rows > MAX_ROWS or size > MAX_TABLE_BYTES:
        limit = f"{MAX_ROWS:,} rows or {MAX_TABLE_BYTES >> 30} GB"
        raise InputError(f"{name} is past the limit of {limit}. Use a sample of its rows.")


def _parts(source: Any, name: str) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame):
        return iter([_from_frame(source, name)])
    path = Path(source)
    if not path.is_file():
        beside = [file.name for file in path.parent.glob("*") if file.is_file()]
        hint = suggestion(path.name, beside) if beside else "Check the path."
        raise InputError(f"There is no file {name}. {hint}")
    _check_size(0, path.stat().st_size, name)
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return _parquet_parts(path, name)
    if suffix in SPREADSHEETS:
        text = _largest_sheet(path).to_csv(header=False, index=False).encode("utf-8-sig")
        return delimited.read_blocks(lambda: io.BytesIO(text), name)
    opener = delimited.OPENERS.get(suffix, lambda path: path.open("rb"))
    return delimited.read_blocks(lambda: opener(path), name)


def _largest_sheet(path: Path) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, engine="calamine", na_filter=False
    )
    return max(sheets.values(), key=lambda sheet: sheet.size)


def _parquet_parts(path: Path, name: str) -> Iterator[Table]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        _check_size(file.metadata.num_rows, 0, name)
        stored = [c for c in file.schema_arrow.names if not c.startswith("__index_level_")]
        names, done = checked_names(stored, name), 0
        index = _range_index(file.schema_arrow)
        for batch in file.iter_batches(max(4_000_000 // len(names), 1000), columns=stored):
            cells, rows = pa.table(batch.columns, names=names), np.arange(done, done + len(batch))
            if index:
                ids = pa.array(index["start"] + index["step"] * rows)
                cells = cells.add_column(0, str(index["name"]), ids)
            yield Table(name, cells, rows + 1)
            done += len(batch)


def _range_index(schema: pa.Schema) -> dict[str, Any] | None:
    """pandas stores an index of consecutive ids as a description, not as a column."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = (index for index in indexes if isinstance(index, dict))
    return next((r for r in ranges if r["name"] not in (None, *schema.names)), None)


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    names = checked_names([str(column) for column in frame.columns], name)
    series = (c.astype("str") if c.dtype == object else c for _, c in frame.items())
    cells = pa.table([pa.array(column, from_pandas=True) for column in series], names=names)
    return Table(name, cells, np.arange(len(frame)) + 1)


def _without_footer(table: Table) -> Table:
    """Drops a spreadsheet's closing row of totals, and remarks that fill only the first cell."""
    end = len(table)
    while end > 1 and len(table.columns) > 1:
        first, *rest = table.cells.slice(end - 1, 1).to_pylist()[0].values()
        is_remark = isinstance(first, str) and " " in first and set(rest) == {""} and len(rest) > 1
        if not is_remark and not _is_total(table, first):
            break
        end -= 1
    return Table(table.name, table.cells.slice(0, end), table.lines[:end])


def _is_total(table: Table, first: object) -> bool:
    if not isinstance(first, str) or not _TOTAL.fullmatch(first):
        return False
    return table.text(table.columns[0]).to_pylist().count(first) == 1  # else it is a real level
