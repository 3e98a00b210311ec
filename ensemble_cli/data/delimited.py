"""CSV and TSV, streamed in blocks with every cell as text."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ensemble_cli.data.layout import Layout, find_layout, is_remark
from ensemble_cli.data.table import Table, checked_names, mask
from ensemble_cli.errors import InputError, counted
from ensemble_cli.limits import MAX_TABLE_BYTES
from ensemble_cli.task import Array

_HEAD_BYTES = 4 << 20
_BLOCK_BYTES = 16 << 20
_BLOCK_BYTES_PER_COLUMN = 50_000  # each block costs a little for every column


def _only_member(path: Path) -> IO[bytes]:
    archive = zipfile.ZipFile(path)
    files = [f for f in archive.infolist() if not f.is_dir() and "__MACOSX" not in f.filename]
    if len(files) != 1:
        raise InputError(f"{path.name} holds {len(files)} files. Unzip it and name one of them.")
    if files[0].file_size > MAX_TABLE_BYTES:
        raise InputError(f"{path.name} unpacks to over {MAX_TABLE_BYTES >> 30} GB, the limit.")
    return archive.open(files[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def read_blocks(open_bytes: Callable[[], IO[bytes]], name: str) -> Iterator[Table]:
    with open_bytes() as file:
        head = file.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:  # end on a whole character, in any of the encodings
        head = head[: (head.rfind(b"\n") + 1) // 2 * 2 or None]
    text = charset_normalizer.from_bytes(
        head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, language_threshold=1
    ).best()
    if text is None or "\0" in str(text):
        problem = f"{name} is not a text table: it holds NUL or other bytes that are not text."
        raise InputError(f"{problem} Save it as CSV (UTF-8), Parquet or xlsx.")
    layout = find_layout(str(text).lstrip("\ufeff"), name)
    with open_bytes() as file:
        lines = io.TextIOWrapper(file, text.encoding, newline="")
        yield from _parse(_Body(lines, layout), layout, name)


class _Body(io.RawIOBase):
    """What follows the header, as plain UTF-8 CSV for Arrow."""

    def __init__(self, lines: IO[str], layout: Layout) -> None:
        self.lines, self.layout = lines, layout
        for _ in range(layout.header_line):
            lines.readline()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not self.layout.padded_quotes:
            return self.lines.read(size // 4).encode()  # a character is at most 4 bytes
        block, separator = io.StringIO(), self.layout.separator
        writer = csv.writer(block, delimiter=separator)
        for row in csv.reader(self.lines, delimiter=separator, skipinitialspace=True):
            writer.writerow(row)
            if block.tell() > size // 8:
                break
        return block.getvalue().encode()


def _parse(body: _Body, layout: Layout, name: str) -> Iterator[Table]:
    names = checked_names(layout.header, name)
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        is_blank = not row.text.strip(layout.separator + " \t")
        if is_blank or (row.actual_columns == 1 and is_remark(row.text, len(names))):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    done = 0
    try:
        for batch in _arrow_reader(body, layout, names, on_odd_row):
            rows = np.arange(done + 1, done + 1 + len(batch))
            if skipped:
                rows += (np.array(skipped) - np.arange(len(skipped))).searchsorted(rows, "right")
            done += len(batch)
            yield _tidy(batch, name, rows + layout.header_line)
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            problem = f"{counted(row.actual_columns, 'cell')} where the header has {len(names)}"
            hint = "Complete the row, or quote any cell that holds the separator."
            line = row.number + layout.header_line
            raise InputError(f"{name}:{line}: the row has {problem}. {hint}") from None
        if "Empty CSV" not in str(error):
            raise


def _arrow_reader(body: _Body, layout: Layout, names: list[str], on_odd_row: Any) -> Any:
    block = max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * min(len(names), 4000))
    return arrow_csv.open_csv(
        body,
        arrow_csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,  # so that rows can be traced to lines
            invalid_row_handler=on_odd_row,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
        ),
    )


def _tidy(batch: pa.RecordBatch, name: str, lines: Array) -> Table:
    """Trims cells, and drops empty rows and the headers of files that were pasted together."""
    columns, names = [_trimmed(column) for column in batch.columns], batch.schema.names
    empty, header = np.ones(len(lines), dtype=bool), np.full(len(lines), len(names) > 1)
    for title, column in zip(names, columns, strict=True):
        if not (empty.any() or header.any()):
            break
        lengths = pc.binary_length(column).to_numpy()
        empty &= lengths == 0
        header &= lengths == len(title.encode())
        if header.any():
            header &= mask(pc.equal(column, title))
    table, unwanted = Table(name, pa.table(columns, names=names), lines), empty | header
    return table.take(np.flatnonzero(~unwanted)) if unwanted.any() else table


def _trimmed(cells: pa.Array) -> pa.Array:
    """Most columns have only visible ASCII, which is far quicker to see than to trim."""
    content = np.frombuffer(cells.buffers()[2], np.int8)
    return cells if content.min(initial=127) > ord(" ") else pc.utf8_trim_whitespace(cells)
