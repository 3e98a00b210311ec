"""A sample's ids that are spelt from the test file's columns, such as `3_2024-01-05`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError
from ensemble_cli.tables.dates import DateStyle, read_dates
from ensemble_cli.tables.ids import count_up
from ensemble_cli.tables.table import Table, loose, matches

# Pieces of (column, how it is written), or (None, literal text).
Template = list[tuple[str | None, str]]

_PROBES = 30
_MOST_COLUMNS = 6
_MOST_STEPS = 20_000
_MOST_TRIED = 200
_LONGEST_ID = 200
# Of ways that agree on the test file, the first is kept, and it also undoes a respelling.
_WAYS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "whole": lambda text: pc.replace_substring_regex(text, r"^0*(\d+)(\.0+)?$", r"\1"),
    "as is": lambda text: text,
    "lower": pc.utf8_lower,
    "upper": pc.utf8_upper,
    "digits": lambda text: pc.replace_substring_regex(text, r"\D", ""),
}
_DAY_WAYS = {"2024-01-31": "-", "20240131": ""}

Dates = Mapping[str, DateStyle]  # the columns of dates, by their loose names


def _written(table: Table, column: str, way: str, dates: Dates) -> pa.Array:
    """A way that is a small number pads with zeros to that width."""
    if way in _DAY_WAYS:
        days = read_dates(table, column, None, dates.get(loose(column)))[0].astype("datetime64[D]")
        text = pa.array(days).cast(pa.large_string()).fill_null("")
        return pc.replace_substring(text, "-", _DAY_WAYS[way])
    text = table.text(column)
    return pc.utf8_lpad(_WAYS["whole"](text), int(way), "0") if way.isdigit() else _WAYS[way](text)


def spell(template: Template, table: Table, dates: Dates) -> pa.Array | None:
    """None if the table lacks one of the columns."""
    if any(column and not table.find(column) for column, _ in template):
        return None
    pieces = [
        _written(table, table.find(column) or "", how, dates) if column else _scalar(how)
        for column, how in template
    ]
    return pc.binary_join_element_wise(*pieces, _scalar(""))


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def find_template(
    ids: pa.Array, title: str, test: Table, declared: list[str], dates: Dates
) -> Template | None:
    """One that gives every row of `test` its own id. `declared` columns come in their order."""
    if len(ids) != len(test) or pc.max(pc.binary_length(ids)).as_py() > _LONGEST_ID:
        return None
    most = 1 if count_up(ids) else _MOST_COLUMNS  # a counter is not made of its digits
    search = _Search(_spread(ids).to_pylist(), list(_pieces(ids, test, declared, dates)), most)
    found: dict[bytes, Template] = {}
    for template in islice(search.extend([], [{0}] * len(search.probes)), _MOST_TRIED):
        used = [column for column, _ in template if column]
        if used and used == [c for c in declared or used if c in used]:
            rows = pc.index_in(ids, spell(template, test, dates))
            if not rows.null_count and len(rows.unique()) == len(rows):
                found.setdefault(rows.to_numpy().tobytes(), template)
    return _only(list(found.values()), title, test.name)


def _only(templates: list[Template], title: str, test: str) -> Template | None:
    orders = [[column for column, _ in template if column] for template in templates]
    shapes = (".*".join(re.escape(loose(column)) for column in order) for order in orders)
    named = [
        t for t, shape in zip(templates, shapes, strict=True) if re.search(shape, loose(title))
    ]
    if len(templates) > 1 and len(named) != 1:
        first, second = (f"[{', '.join(order)}]" for order in orders[:2])
        problem = f"The sample's {title!r} could be made of {first} or of {second} in {test}."
        raise InputError(f"{problem} Set data.id to the right one.")
    return next(iter(named or templates), None)


def _spread(rows: Any) -> Any:
    return rows.take(np.unique(np.linspace(0, len(rows) - 1, _PROBES).astype(int)))


def _pieces(
    ids: pa.Array, test: Table, declared: list[str], dates: Dates
) -> Iterator[tuple[str, str, set[str]]]:
    """Each column and way of writing it that shows in the ids, with its values."""
    everything, probes = "\n".join(ids.to_pylist()), _spread(test)
    for column in declared or test.columns:
        seen = []
        for way in _ways(probes, column, dates):
            shown = _written(probes, column, way, dates).to_pylist()
            if shown not in seen and all(cell and cell in everything for cell in shown):
                yield column, way, set(_written(test, column, way, dates).unique().to_pylist())
            seen.append(shown)


def _ways(probes: Table, column: str, dates: Dates) -> list[str]:
    if pa.types.is_nested(probes.cells[column].type):
        return []
    text = probes.text(column)
    is_day = loose(column) in dates or matches(text, r"\d{4}-\d\d-\d\d.*").all()
    widths = map(str, range(2, 13)) if matches(text, r"\d+(\.0+)?").all() else ()
    return [*(_DAY_WAYS if is_day else ()), *_WAYS, *widths]


@dataclass
class _Search:
    """Reads a few ids from the left, all in step, trying each piece that fits them all."""

    probes: list[str]
    pieces: list[tuple[str, str, set[str]]]
    most: int
    steps: int = 0

    def extend(self, template: Template, reached: list[set[int]]) -> Iterator[Template]:
        self.steps += 1
        if all(len(probe) in ends for probe, ends in zip(self.probes, reached, strict=True)):
            yield template
        used = {column for column, _ in template if column}
        letters = sorted({self.probes[0][start : start + 1] for start in reached[0]} - {""})
        options = [p for p in self.pieces if p[0] not in used and len(used) < self.most]
        for column, how, values in (*options, *((None, letter, {letter}) for letter in letters)):
            if self.steps < _MOST_STEPS and (after := self._after(reached, values)):
                yield from self.extend([*template, (column, how)], after)

    def _after(self, reached: list[set[int]], values: set[str]) -> list[set[int]]:
        """Where each id can go on after one of the values; empty if one cannot."""
        after = []
        for probe, starts in zip(self.probes, reached, strict=True):
            spans = ((start, end) for start in starts for end in range(start + 1, len(probe) + 1))
            if not (ends := {end for start, end in spans if probe[start:end] in values}):
                return []
            after.append(ends)
        return after
