"""A file with another's header and ids, in the same order, and nothing else but fractions.

Submissions to one competition nearly always are. The ids prove that the rows are the same, so
such a file needs none of the checks that take most of the time of reading one.
"""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ensemble_cli.data.table import Table
from ensemble_cli.polars_import import pl


def _comparable(ids: pl.Series) -> pl.Series:
    """Whole numbers are read twice as fast as text, and if they rise, no two can be confused."""
    numbers = ids.cast(pl.Int64, strict=False)
    return numbers if not numbers.has_nulls() and (numbers.diff() > 0).all() else ids


class TwinReader:
    def __init__(self, original: Table, id_name: str) -> None:
        self.original, self.id_name = original, id_name
        self.numbers = [name for name in original.columns if name != id_name]
        self.applies = pa.types.is_large_string(original.cells[id_name].type) and all(
            original.cells[name].type == pa.float64() for name in self.numbers
        )
        self.ids = _comparable(pl.Series(id_name, original.cells[id_name] if self.applies else []))

    def read(self, path: Path) -> Table | None:
        """None if the file is no twin."""
        if not self.applies or path.suffix.lower() != ".csv" or not self._has_the_header(path):
            return None
        kinds = dict.fromkeys(self.original.columns, pl.Float64()) | {self.id_name: self.ids.dtype}
        try:
            with path.open("rb") as file:
                frame = pl.read_csv(file, schema=kinds)
        except pl.exceptions.PolarsError:
            return None
        numbers = [frame.get_column(name) for name in self.numbers]
        whole = all(not column.has_nulls() and column.is_finite().all() for column in numbers)
        if not whole or not frame.get_column(self.id_name).equals(self.ids):
            return None
        cells = self.original.cells
        for name, column in zip(self.numbers, numbers, strict=True):
            cells = cells.set_column(self.original.columns.index(name), name, column.to_arrow())
        return replace(self.original, name=str(path), cells=cells)

    def _has_the_header(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size > 8 * self.original.cells.nbytes:
            return False
        with path.open("rb") as file:
            header = file.readline(1 << 20).rstrip(b"\r\n").replace(b'"', b"")
        return header == ",".join(self.original.columns).encode()
