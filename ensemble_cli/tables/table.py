"""A table as it was read: trimmed text (or Parquet's own types), and each row's line."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError, suggestion
from ensemble_cli.core.files import digest
from ensemble_cli.core.limits import MAX_COLUMNS, MAX_ROWS, MAX_TABLE_BYTES
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array


def loose(name: str) -> str:
    """A name without the differences that people overlook: case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


@stored("file_options")
@dataclass(frozen=True)
class FileOptions:
    """How to find a file's rows. `names` are the training file's, for a file that follows it."""

    header: bool | None = True  # None refuses a file that seems to have none
    encoding: str | None = None
    sheet: str | None = None
    names: tuple[str, ...] = ()
    target: str | None = None
    for_training: bool = False
    keeps_empty_rows: bool = False

    @cached_property
    def loose_names(self) -> set[str]:
        return set(map(loose, self.names))


@dataclass(frozen=True)
class Table:
    name: str
    cells: pa.Table
    lines: Array
    separator: str = ","
    encoding: str = "utf-8"
    index: tuple[str, ...] = ()  # the columns that were a frame's named index
    remarks: tuple[str, ...] = ()  # what the user should know about how it was read
    origins: dict[str, tuple[str, Array]] = field(default_factory=dict)  # of joined columns

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def columns(self) -> list[str]:
        return list(self.cells.column_names)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        counts = Counter(map(loose, self.columns))
        unique = {loose(name): name for name in self.columns if counts[loose(name)] == 1}
        return unique | {name: name for name in self.columns}

    def find(self, name: str | None) -> str | None:
        """This table's spelling of a column's name."""
        if name is None:
            return None
        return self._spellings.get(name.strip()) or self._spellings.get(loose(name))

    def absent(self, name: str) -> str:
        return f"{self.name} has no column {name!r}. {suggestion(name, self.columns)}"

    def text(self, column: str) -> pa.Array:
        """A column as the user would write it; a missing cell is ''."""
        cells = self.cells[column].combine_chunks()
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if pa.types.is_boolean(cells.type):
            cells = pc.if_else(cells, "True", "False")
        elif pa.types.is_timestamp(cells.type):
            cells = pa.array(cells.to_pandas().astype(str), from_pandas=True)
        try:
            if is_list(cells.type):
                cells = pc.binary_join(cells.cast(pa.large_list(pa.string())), " ")
            return cells.cast(pa.large_string()).fill_null("")
        except pa.ArrowException:
            problem = f"{self.name}: column {column!r} holds {cells.type}, not plain values."
            raise InputError(f"{problem} List it under data.drop.") from None

    def take(self, rows: Array) -> "Table":
        return self._with(self.cells.take(rows), rows)

    def part(self, rows: slice) -> "Table":
        return self._with(self.cells[rows], rows)

    def _with(self, cells: pa.Table, rows: Array | slice) -> "Table":
        origins = {column: (name, lines[rows]) for column, (name, lines) in self.origins.items()}
        return replace(self, cells=cells, lines=self.lines[rows], origins=origins)

    def about(self, column: str, wrong: Array) -> str:
        """Where the first wrong cell is, and what it holds."""
        row, (name, lines) = (
            int(np.argmax(wrong)),
            self.origins.get(column, (self.name, self.lines)),
        )
        return f"{name}:{lines[row]}: column {column!r} has {self.text(column)[row].as_py()!r:.50}"


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def check_size(rows: int, size: int, name: str) -> None:
    if rows > MAX_ROWS or size > MAX_TABLE_BYTES:
        limit = f"{MAX_ROWS:,} rows or {MAX_TABLE_BYTES >> 30} GB"
        raise InputError(f"{name} is past the limit of {limit}. Use a sample of its rows.")


def checked_names(header: list[str], source: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    names = [name.strip() or f"Unnamed: {index}" for index, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has two columns named {repeated[0]!r}. Rename or remove one.")
    return names


def distinct(text: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct values in order of appearance, and each row's index into them."""
    encoded = text.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def mask(condition: pa.Array) -> Array:
    return np.asarray(condition.to_numpy(zero_copy_only=False))


def matches(text: pa.Array, pattern: str) -> Array:
    return mask(pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True))


def extracted(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """The pattern's named groups: '' where one is left out, null where the text does not match."""
    found = pc.extract_regex(text, f"^(?:{pattern})$")
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def amounts(digits: pa.Array) -> Array:
    """An extracted group as numbers: 0 where it is left out, NaN where the text did not match."""
    spelt = pc.if_else(pc.equal(digits, ""), "0", pc.replace_substring(digits, ",", "."))
    return mask(spelt.cast(pa.float64()))


def text_digest(text: pa.Array) -> str:
    """A fingerprint of the values alone, however they lie in memory."""
    if not len(text):
        return ""
    _, offsets, content = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return digest(np.diff(ends), content[ends[0] : ends[-1]].to_pybytes())
