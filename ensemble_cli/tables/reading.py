"""The one place where files and frames become tables."""

import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from ensemble_cli.core.errors import InputError, suggestion
from ensemble_cli.tables import delimited, sources, typed
from ensemble_cli.tables.remarks import without_footer
from ensemble_cli.tables.table import FileOptions, Table, check_size, loose

_DAMAGE = (OSError, EOFError, pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_USUAL = FileOptions()


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def read_table(source: Any, name: str | None = None, options: FileOptions = _USUAL) -> Table:
    """`source` is a path, a frame or a table that has been read; `name` is for messages."""
    if isinstance(source, Table):
        return source
    parts = list(read_parts(source, name, options))
    try:
        cells = pa.concat_tables([part.cells for part in parts], promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"The files of {parts[0].name} do not fit together: {error}.") from None
    table = replace(parts[-1], cells=cells, lines=np.concatenate([part.lines for part in parts]))
    nameless = [column for column in table.columns if column.startswith("Unnamed: ")]
    unused = [column for column in nameless if table.text(column).unique().to_pylist() == [""]]
    return replace(table, cells=cells.drop_columns(unused))


def read_parts(
    source: Any, name: str | None = None, options: FileOptions = _USUAL
) -> Iterator[Table]:
    """The table in consecutive parts of bounded size."""
    name = name or str(source)
    rows = size = 0
    previous = None
    try:
        for part in filter(len, _parts(source, name, options)):
            rows, size = rows + len(part), size + part.cells.nbytes
            check_size(rows, size, name)
            if previous:
                yield previous
            previous = part
    except MemoryError:
        raise
    except (*_DAMAGE, CalamineError) as error:
        raise InputError(f"{name} cannot be read: {error}. Save or download it again.") from None
    if previous is None:
        raise InputError(f"{name} has no rows under its header.")
    yield without_footer(previous, options.for_training)


def _parts(source: Any, name: str, options: FileOptions) -> Iterator[Table]:
    if not is_path(source):
        yield typed.from_object(source, name)
        return
    sources.require(path := Path(source), name)
    file, inner = sources.locate(path)
    if file.is_dir():
        yield from typed.from_parquet_folder(file, name)
        return
    check_size(0, file.stat().st_size, name)
    with sources.opened(path) as (stream, suffix):
        is_packed = suffix != file.suffix.lower()
        if suffix in sources.PARQUET:
            yield from typed.from_parquet(io.BytesIO(stream.read()) if is_packed else file, name)
        elif suffix in sources.SPREADSHEETS:
            sheet = options.sheet if is_packed else inner or options.sheet
            yield from _sheet_parts(io.BytesIO(stream.read()), name, replace(options, sheet=sheet))
        else:
            yield from delimited.read_blocks(lambda: sources.opened(path), name, options)


def _sheet_parts(file: IO[bytes], name: str, options: FileOptions) -> Iterator[Table]:
    sheets = pd.read_excel(
        file, sheet_name=None, header=None, dtype=object, engine="calamine", na_filter=False
    )
    sheets = {title: sheet for title, sheet in sheets.items() if sheet.size} or sheets
    title = _chosen_sheet(sheets, name, options)
    text = sheets[title].to_csv(header=False, index=False).encode()
    remark = f"{name} has several sheets, and {title!r} is read. data.sheet chooses another."
    remarks = (remark,) if len(sheets) > 1 and not options.sheet else ()
    as_csv = replace(options, encoding="utf-8")
    for part in delimited.read_blocks(lambda: nullcontext((io.BytesIO(text), "")), name, as_csv):
        yield replace(part, remarks=remarks)


def _chosen_sheet(sheets: dict[str, pd.DataFrame], name: str, options: FileOptions) -> str:
    if options.sheet is None or (len(sheets) == 1 and (options.names or not options.for_training)):
        return max(sheets, key=lambda title: sheets[title].size)
    if named := [title for title in sheets if loose(title) == loose(options.sheet)]:
        return named[0]
    hint = suggestion(options.sheet, sheets)
    raise InputError(f"{name} has no sheet {options.sheet!r}. {hint}")
