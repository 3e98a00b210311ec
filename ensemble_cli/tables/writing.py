"""Tables to disk, whole or not at all, with numbers that read back exactly."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError, RunError
from ensemble_cli.core.files import atomic, is_inside
from ensemble_cli.core.parallel import streamed
from ensemble_cli.tables.formulas import defused
from ensemble_cli.tables.sources import PARQUET, locate

_BATCH_CELLS = 1_000_000
_BATCH_ROWS = 100_000


def write_table(path: Path, parts: Iterable[pa.Table]) -> None:
    """CSV, or what the name's ending asks for. `parts` are consecutive pieces of one table."""
    parts, suffix = iter(parts), path.suffix.lower()
    first = next(parts)
    with atomic(path) as file:
        if suffix in PARQUET:
            _write_parquet(file, first.schema, chain([first], parts))
        elif suffix == ".gz":
            with pa.CompressedOutputStream(file, "gzip") as stream:
                _write_csv(stream, first.column_names, chain([first], parts), ",")
        else:
            separator = "\t" if suffix == ".tsv" else ","
            _write_csv(file, first.column_names, chain([first], parts), separator)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """A table for people to read."""
    cells = frame.apply(lambda column: column if column.dtype.kind != "O" else column.map(defused))
    with atomic(path) as file:
        cells.rename(columns=defused).to_csv(file, index=False, lineterminator="\n")


def _write_parquet(file: IO[bytes], schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    from pyarrow import parquet

    # Predictions hardly compress, and trying is most of the time that writing takes.
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with parquet.ParquetWriter(file, schema, **plain) as writer:
        for part in parts:
            writer.write_table(part)


def _write_csv(
    file: IO[bytes], names: list[str], parts: Iterable[pa.Table], separator: str
) -> None:
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    file.write(header.getvalue().encode())
    for text in streamed(lambda batch: _as_csv(batch, separator), _batches(parts)):
        file.write(text)


def _batches(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for part in parts:
        step = min(max(_BATCH_CELLS // part.num_columns, 1024), _BATCH_ROWS)
        yield from (part.slice(start, step) for start in range(0, len(part), step))


def _as_csv(batch: pa.Table, separator: str) -> pa.Buffer:
    """Arrow's own writer quotes all text or none, and graders compare ids letter for letter."""
    columns = [_as_cells(column.combine_chunks(), separator) for column in batch.columns]
    columns[-1] = pc.binary_join_element_wise(columns[-1], "", "\n")
    lines = pc.binary_join_element_wise(*columns, separator)
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _as_cells(column: pa.Array, separator: str) -> pa.Array:
    cells = column.cast(pa.string()).fill_null("")
    if pa.types.is_floating(column.type):
        return cells
    special = pc.match_substring_regex(cells, f'["\r\n{separator}]')
    if not pc.any(special).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(special, quoted, cells)


def refuse_as_output(path: Path, kept: Iterable[Path | None]) -> None:
    """For a path that the user chose. `kept` are files, and folders of files, that must stay."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file with -o.")
    for own in (locate(source)[0] for source in kept if source and path.exists()):
        if own.exists() and (path.samefile(own) or is_inside(path, own)):
            problem = f"{path} is also an input or a run's own file, and would be lost."
            raise InputError(f"{problem} Name another file with -o.")


def write_result(path: Path, parts: Iterable[pa.Table], inputs: Iterable[Path | None]) -> None:
    refuse_as_output(path, inputs)
    try:
        write_table(path, parts)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None
