"""`data.join`: from the side tables as they are saved, to one row for each key."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.config.schema import DataSpec, JoinSpec
from ensemble_cli.core.errors import SettingError, counted, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.lookups import Lookup, spelt_key
from ensemble_cli.tables.dates import holds_dates
from ensemble_cli.tables.ids import named_like_id
from ensemble_cli.tables.numbers import NumberReader
from ensemble_cli.tables.table import Table, distinct, loose

MANY_ROWS = 1.5  # for each key; with fewer, the repeats are more likely a slip
_SUMMARIES = {"f": ["mean", "min", "max", "sum", "std"], "M": ["min", "max"]}


def key_numbers(table: Table, by: list[str]) -> Array:
    """From 0, in the order in which the keys first appear."""
    numbers = np.zeros(len(table), np.int64)
    for name in by:
        levels, codes = distinct(pc.utf8_trim_whitespace(table.text(name)))
        numbers = pd.factorize(numbers * len(levels) + codes)[0]
    return numbers


@dataclass(frozen=True)
class Join:
    """`names` are the training file's columns, with those of the joins before this one."""

    spec: JoinSpec
    data: DataSpec
    names: list[str]
    listener: Listener

    def lookup(self, parts: list[Table]) -> Lookup:
        side = stacked([self._with_keys_renamed(part) for part in parts])
        by = self._by(side)
        labels = [name for name in self.data.targets if side.find(name)]
        if twice := [name for name in labels if self._own(name)]:
            problem = f"has the target {twice[0]!r}, which the training file has too."
            raise SettingError(("file",), f"{problem} Remove it from one of them.")
        # Any other column could be ids under another name, and in another order.
        if not by and {*side.columns} - {*map(side.find, labels), "Unnamed: 0"}:
            problem = f"is required, since {side.name} shares no column's name."
            raise SettingError(("by",), f"{problem} Give it as {{ours: theirs}}.")
        if by:
            side = self._one_row_each(_with_keys(side, by), by, bool(labels))
        clashing = {name for name in side.columns if name not in by and self._own(name)}
        names = [f"{stem_of(side)}.{name}" if name in clashing else name for name in side.columns]
        side = replace(side, cells=side.cells.rename_columns(names))
        return Lookup(_with_numbers(side, by, self.data), by)

    def _own(self, name: str) -> str | None:
        return next((own for own in self.names if loose(own) == loose(name)), None)

    def _with_keys_renamed(self, side: Table) -> Table:
        """Under the names that the training file has for them."""
        given = self.spec.by or [name for name in side.columns if self._own(name)]
        renamed = {}
        for ours, theirs in (
            given.items() if isinstance(given, dict) else zip(given, given, strict=True)
        ):
            if (column := side.find(theirs)) is None:
                raise SettingError(("by",), f"is wrong: {side.absent(theirs)}")
            if (own := self._own(ours)) is None:
                raise SettingError(("by",), f"has {ours!r}, which the training file lacks.")
            if (other := side.find(own)) and other != column:
                renamed[other] = f"{stem_of(side)}.{other}"
            renamed[column] = own
        return replace(side, cells=side.cells.rename_columns(renamed))

    def _by(self, side: Table) -> list[str]:
        targets = set(map(loose, self.data.targets))
        found = (self._own(name) for name in self.spec.by or side.columns)
        return [name for name in found if name and loose(name) not in targets]

    def _one_row_each(self, side: Table, by: list[str], has_labels: bool) -> Table:
        keys = key_numbers(side, by)
        firsts = np.unique(keys, return_index=True)[1]
        are_many = len(side) >= MANY_ROWS * len(firsts) and not self._finer_key(side, by)
        if (are_many if self.spec.aggregate is None else self.spec.aggregate) and not has_labels:
            rows = f"{len(side) / len(firsts):.1f} rows for each {some(by)}"
            self.listener.note(f"{side.name} has {rows}, so its columns are aggregated.")
            return self._aggregated(side, by, keys, firsts)
        if len(firsts) < len(side):
            self._refuse_repeats(side, by, keys, firsts[keys], has_labels)
        return side.take(firsts)

    def _finer_key(self, side: Table, by: list[str]) -> list[str]:
        """Other columns that both tables have, if they complete the key."""
        shared = [name for name in side.columns if name not in by and self._own(name)]
        is_whole = shared and key_numbers(side, [*by, *shared]).max() + 1 == len(side)
        return shared if is_whole else []

    def _refuse_repeats(
        self, side: Table, by: list[str], keys: Array, firsts: Array, has_labels: bool
    ) -> None:
        """A row that is simply there twice does no harm."""
        contents = key_numbers(side, side.columns)
        if not (differs := contents != contents[firsts]).any():
            return
        row, count = int(differs.argmax()), counted(len(np.unique(keys[differs])), "key")
        hint = "Keep one row for each" + ", or set `aggregate: true`" * (not has_labels)
        hint = f"Add {some(finer)} to `by`" if (finer := self._finer_key(side, by)) else hint
        lines = f"on lines {side.lines[firsts[row]]} and {side.lines[row]}"
        problem = f"{side.name} repeats {count}, such as {spelt_key(side, by, row)} {lines}."
        raise SettingError(("by",), f"would multiply rows: {problem} {hint}.")

    def _aggregated(self, side: Table, by: list[str], keys: Array, firsts: Array) -> Table:
        names = [name for name in side.columns if name not in by]
        codes = {side.find(name) or "" for name in self.data.categorical}
        dropped = {side.find(name) for name in self.data.drop}
        reader = ColumnReader(side, self.data, self.listener)
        frame = reader.learn([name for name in names if name not in dropped], codes)[1]
        made = {"rows": pd.Series(np.bincount(keys)), **dict(_summaries(frame, keys))}
        cells = side.cells.select(by).take(firsts)
        for name, values in made.items():
            cells = cells.append_column(
                f"{stem_of(side)}.{name}", pa.array(values, from_pandas=True)
            )
        return Table(side.name, cells, side.lines[firsts])


def _summaries(frame: pd.DataFrame, keys: Array) -> Iterator[tuple[str, pd.Series]]:
    for name, column in frame.items():
        groups = column.groupby(keys)
        for how in _SUMMARIES.get("" if named_like_id(name) else column.dtype.kind, ["nunique"]):
            yield f"{name}.{how}", groups.agg(how)
        if isinstance(column.dtype, pd.CategoricalDtype):
            counts = column.groupby([keys, column], observed=True).size()
            top = counts.sort_values(ascending=False, kind="stable").index.to_frame(name=[0, 1])
            commonest = top.drop_duplicates(0).set_index(0)[1].astype("str")
            yield f"{name}.mode", commonest.reindex(range(keys.max() + 1))


def stem_of(side: Table) -> str:
    return PurePath(side.name.partition(" and ")[0]).name.partition(".")[0]


def _with_keys(side: Table, by: list[str]) -> Table:
    is_filled = np.all([pc.not_equal(side.text(name), "") for name in by], axis=0)
    if not is_filled.any():
        raise SettingError(("by",), f"is blank in every row of {side.name}.")
    return side if is_filled.all() else side.take(np.flatnonzero(is_filled))


def stacked(parts: list[Table]) -> Table:
    """As when the training rows and the test rows each have their own side table."""
    first, *rest = parts
    if not rest:
        return first
    columns: dict[str, list[pa.Array]] = {name: [] for name in first.columns}
    for part, name in product(parts, first.columns):
        if (own := part.find(name) or part.find(name.replace("_", "-"))) is None:
            raise SettingError(("file",), f"needs files with like columns: {part.absent(name)}")
        columns[name].append(part.text(own))
    cells = pa.table({name: pa.chunked_array(own) for name, own in columns.items()})
    name, lines = " and ".join(p.name for p in parts), np.concatenate([p.lines for p in parts])
    return Table(name, cells, lines, first.separator)


def _with_numbers(side: Table, by: list[str], data: DataSpec) -> Table:
    """Its decimal marks are read here, since the table that it joins may have others."""
    numbers, columns = NumberReader(side, data.decimal), {}
    for name in side.columns:
        cells = columns[name] = side.cells[name]
        if name in by or cells.type != pa.large_string() or holds_dates(side, name):
            continue
        has_marks = pc.any(pc.match_substring_regex(cells, r"\d[.,]\d")).as_py()
        if has_marks and not (read := numbers.read(name)).words.any():
            columns[name] = pa.array(read.values, from_pandas=True)
    return replace(side, cells=pa.table(columns))
