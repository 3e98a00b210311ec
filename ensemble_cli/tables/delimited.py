"""Text tables, streamed in blocks with every cell as text."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import IO, Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ensemble_cli.core.errors import InputError, counted
from ensemble_cli.core.task import Array
from ensemble_cli.tables import arff
from ensemble_cli.tables.layout import Layout, find_layout, is_remark, split_rows
from ensemble_cli.tables.remarks import is_note
from ensemble_cli.tables.table import FileOptions, Table, checked_names, mask, matches

_HEAD_BYTES = 4 << 20
_BLOCK_BYTES = 16 << 20
_BLOCK_BYTES_PER_COLUMN = 50_000  # each block costs a little for every column
# Commonest first. Each one more would be confused with these more often than it is needed.
_ENCODINGS = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")
_FOREIGN_WORD = re.compile(r"[^\0-\x7f]{4}|(?<![a-zA-Z])[\xc0-\xff][^\0-\x7f]+(?![a-zA-Z])")
# Blank, so that the rest of the parsing takes them for nothing:
_EMPTY_ROW = "\f"
_END = "\n\v\v\v"

Opener = Callable[[], AbstractContextManager[tuple[IO[bytes], str]]]


def read_blocks(open_bytes: Opener, name: str, options: FileOptions) -> Iterator[Table]:
    with open_bytes() as (file, _):
        head = file.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:  # end on a whole character, in any of the encodings
        head = head[: (head.rfind(b"\n") + 1) // 2 * 2 or None]
    encoding = _encoding(head, options)
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    if codec is None or "\0" in (text := head.decode(codec, "replace")):
        problem = f"{name} is not a text table: it holds NUL bytes, or its encoding is unknown."
        raise InputError(f"{problem} Set data.encoding, or save it as CSV (UTF-8) or Parquet.")
    hint = "If that is wrong, set data.encoding or save as UTF-8."
    remarks = (f"{name} is read as {encoding}. {hint}",)
    about: dict[str, Any] = {"encoding": encoding, "remarks": remarks * (encoding != "utf-8")}
    try:
        with open_bytes() as (file, _):
            lines = io.TextIOWrapper(file, codec, newline="")
            yield from (replace(part, **about) for part in _parts(lines, text, name, options))
    except UnicodeError:
        problem = f"{name} is not {encoding} text throughout."
        raise InputError(f"{problem} Set data.encoding, or save it as UTF-8.") from None


def _encoding(head: bytes, options: FileOptions) -> str | None:
    """A file that follows the training file is in that one's encoding, or in Unicode."""
    if options.encoding and not options.names:
        return codecs.lookup(options.encoding).name.removesuffix("-sig")
    learnt = options.encoding and not options.encoding.startswith(("utf-8", "utf-16"))
    names = ["utf-8", "utf-16", *([str(options.encoding)] if learnt else _ENCODINGS)]
    matches = charset_normalizer.from_bytes(head, cp_isolation=names, threshold=10)
    found = {codecs.lookup(match.encoding).name: match for match in matches}
    valid = (name for name in names if name in found)
    return min(valid, key=lambda name: _doubt(name, found[name]), default=None)


def _doubt(encoding: str, match: charset_normalizer.CharsetMatch) -> float:
    """The library judges prose, and takes a column of `Ação` for noise."""
    if encoding == "utf-8":  # valid bytes are never so by chance
        return -2
    is_western = encoding == "cp1252" and not _FOREIGN_WORD.search(str(match))
    return -1 if is_western else match.chaos


def _parts(lines: IO[str], head: str, name: str, options: FileOptions) -> Iterator[Table]:
    if arff.is_arff(head):
        yield from _arff_parts(lines, name, options)
        return
    layout = find_layout(head, name, options)
    for _ in range(layout.header_line):
        lines.readline()
    rows = split_rows(lines, layout.separator) if layout.padded else None
    yield from _parse(_Body(lines, rows, layout, options.keeps_empty_rows), name, options)


def _arff_parts(lines: IO[str], name: str, options: FileOptions) -> Iterator[Table]:
    attributes = arff.read_attributes(lines, name)
    layout = Layout(",", attributes.names, attributes.lines)
    rows = arff.rows(lines, attributes, name)
    for part in _parse(_Body(lines, rows, layout, options.keeps_empty_rows), name, options):
        columns = zip(attributes.names, part.cells.columns, strict=True)
        typed = [c.dictionary_encode() if n in attributes.nominal else c for n, c in columns]
        yield replace(part, cells=pa.table(typed, names=part.columns))


class _Body(io.RawIOBase):
    """What follows the header, as plain UTF-8 CSV for Arrow. `rows` are the lines, if split."""

    def __init__(
        self, lines: IO[str], rows: Iterator[list[str]] | None, layout: Layout, mark_empty: bool
    ) -> None:
        self.lines, self.rows, self.layout, self.mark_empty = lines, rows, layout, mark_empty
        self.has_ended = False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        text = self._block(size // 8)  # a character is at most 4 bytes, and the last line is whole
        if not (text or self.has_ended):  # a quote that is still open takes this in, and so shows
            self.has_ended = True
            return _END.encode()
        return (self._marked(text) if self.mark_empty else text).encode()

    def _block(self, size: int) -> str:
        if self.rows is None:
            return self.lines.read(size) + self.lines.readline(size)
        block = io.StringIO()
        writer = csv.writer(block, delimiter=self.layout.separator)
        for row in self.rows:
            writer.writerow(row)
            if block.tell() > size:
                break
        return block.getvalue()

    def _marked(self, text: str) -> str:
        """Arrow reads `,,` and a blank line alike, so the row of empty cells gets a mark."""
        separator, gaps = self.layout.separator, len(self.layout.header) - 1
        cells = f'(?:"")?(?:{re.escape(separator)}(?:"")?){{{gaps}}}(?![^\r\n])'
        if not gaps:  # spreadsheets write one empty cell as a blank line
            is_double_spaced = not re.search(r"\S\r?\n\S", text)
            cells = r'""(?![^\r\n])' if is_double_spaced else r'(?:""(?![^\r\n])|(?=\r?\n\s*\S))'
        return re.sub(rf"\n{cells}", f"\n{_EMPTY_ROW}{separator * gaps}", f"\n{text}")[1:]


def _parse(body: _Body, name: str, options: FileOptions) -> Iterator[Table]:
    layout = body.layout
    names = checked_names(layout.header, name)
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if _is_no_row(row, layout, options):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    done = 0
    try:
        for batch in filter(len, _arrow_reader(body, layout, names, on_odd_row)):
            rows = np.arange(done + 1, done + 1 + len(batch))
            if skipped:
                rows += (np.array(skipped) - np.arange(len(skipped))).searchsorted(rows, "right")
            done += len(batch)
            read = Table(name, pa.table(batch), rows + layout.header_line)
            _refuse_open_quote(read, layout, options)
            part = _tidy(batch, name, read.lines, options.keeps_empty_rows)
            yield replace(part, separator=layout.separator)
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            problem = f"{counted(row.actual_columns, 'cell')} where the header has {len(names)}"
            hint = "Complete or remove the row, or quote any cell that holds the separator."
            hint = "Close the quote that opens there." if row.text.endswith(_END) else hint
            line = row.number + layout.header_line
            raise InputError(f"{name}:{line}: the row has {problem}. {hint}") from None
        if "Empty CSV" not in str(error):
            raise


def _refuse_open_quote(table: Table, layout: Layout, options: FileOptions) -> None:
    """One in the last column takes in the rows below: up to the end, or to the next quote."""
    column, separator = table.columns[-1], re.escape(layout.separator)
    cells, gaps = table.cells[column].chunk(0), len(table.columns) - 1
    if _is_visible_ascii(cells):
        return
    wrong = mask(pc.ends_with(cells, _END))
    if 0 < gaps < 500 and not options.for_training:
        row = rf"\n[^\s{separator}]*\d[^\s{separator}]*({separator}[^\n{separator}]*){{{gaps}}}"
        wrong = wrong | matches(cells, rf"[^\n]*({row})({row})+\n?")
    if wrong.any():
        problem = f"{table.about(column, wrong)}: a quote that opens there is not closed."
        raise InputError(f"{problem} Close it, or remove it.")


def _is_no_row(row: Any, layout: Layout, options: FileOptions) -> bool:
    if not row.text.strip(layout.separator + " \t\v"):
        return True
    is_cut = row.actual_columns > 1 or row.text.endswith(_END)
    if is_cut or not is_remark(row.text, len(layout.header)):
        return False
    return options.for_training or is_note(row.text.strip('" '), layout.first_cells)


def _arrow_reader(body: _Body, layout: Layout, names: list[str], on_odd_row: Any) -> Any:
    block = max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * min(len(names), 4000))
    return arrow_csv.open_csv(
        body,
        arrow_csv.ReadOptions(column_names=names, block_size=2 * block, use_threads=False),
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


def _tidy(batch: pa.RecordBatch, name: str, lines: Array, keeps_marked: bool) -> Table:
    """Trims cells, and drops empty rows and the headers of files that were pasted together."""
    columns, names = [_trimmed(column) for column in batch.columns], batch.schema.names
    empty, header = np.ones(len(lines), dtype=bool), np.full(len(lines), len(names) > 1)
    if keeps_marked:
        empty = ~mask(pc.equal(batch.column(0), _EMPTY_ROW))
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
    return cells if _is_visible_ascii(cells) else pc.utf8_trim_whitespace(cells)


def _is_visible_ascii(cells: pa.Array) -> bool:
    """Most columns are, which is far quicker to see than to trim or search them."""
    return bool(np.frombuffer(cells.buffers()[2], np.int8).min(initial=127) > ord(" "))
