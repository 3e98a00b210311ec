"""Finished submissions: lined up by id and class, with no config to say what they hold."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ensemble_cli import combine
from ensemble_cli.data.columns import looks_like_id, named_like_id
from ensemble_cli.data.ids import join
from ensemble_cli.data.labels import class_indices
from ensemble_cli.data.levels import as_number, positions, read_levels
from ensemble_cli.data.numbers import NumberReader
from ensemble_cli.data.reading import read_table
from ensemble_cli.data.sample import class_columns, refuse_only_ids, sample_rows
from ensemble_cli.data.table import Table, matches
from ensemble_cli.errors import InputError, some
from ensemble_cli.limits import MAX_CLASSES
from ensemble_cli.parallel import in_threads
from ensemble_cli.task import Array

_MOST_NUMBERED_CLASSES = 30


@dataclass(frozen=True)
class Contents:
    values: list[Array]
    holds: str  # labels, probabilities or values
    classes: list[str]


def read_aligned(paths: list[Path]) -> list[Table]:
    """The files, each in the row order of the first."""
    tables = in_threads(lambda path: _slimmed(read_table(path)), paths)
    return [tables[0], *in_threads(lambda table: _aligned(table, tables[0]), tables[1:])]


def _slimmed(table: Table) -> Table:
    """Fractions are turned into numbers at once: as text, they take four times the memory."""
    cells, reader = table.cells, NumberReader(table)
    for name in _predicted(table):
        head = table.part(slice(20)).text(name)
        if (
            matches(head, r"-?\d*\.\d{4,}(e-?\d+)?").any()
            and np.isfinite(values := reader.read(name).values).all()
        ):
            cells = cells.set_column(table.columns.index(name), name, pa.array(values))
    return Table(table.name, cells, table.lines)


def _id_of(table: Table) -> str | None:
    if all(as_number(name) is not None for name in table.columns):
        raise InputError(f"{table.name} has no header. Add a first line such as id,prediction.")
    named = _named(table)
    if len(named) == 1:
        refuse_only_ids(table)
        return None
    like_ids = (c for c in named[1:] if not named_like_id(named[0]) and looks_like_id(table, c))
    return table.find("id") or next(like_ids, named[0])


def _named(table: Table) -> list[str]:
    """Without the row numbers that pandas writes, unless they are the only ids."""
    return [c for c in table.columns if c != "Unnamed: 0" or len(table.columns) == 2]


def _predicted(table: Table) -> list[str]:
    id_name = _id_of(table)
    return [column for column in _named(table) if column != id_name]


def _aligned(table: Table, first: Table) -> Table:
    column, first_column = _id_of(table), _id_of(first)
    if column is None or first_column is None:
        if len(table) != len(first):
            raise InputError(f"{table.name} has {len(table):,} rows, {first.name} {len(first):,}.")
        return table
    same = table.cells[column].equals(first.cells[first_column])
    order = (
        slice(None)
        if same
        else join(first.text(first_column), first.name, table.text(column), table.name)
    )
    table = table if isinstance(order, slice) else table.take(order)
    shared_ids = table.cells.set_column(
        table.columns.index(column), column, first.cells[first_column]
    )
    return Table(table.name, shared_ids, table.lines)


def read_contents(tables: list[Table], averaged: bool) -> Contents:
    first, names = tables[0], _predicted(tables[0])
    for table in tables:
        if len(_predicted(table)) != len(names):
            problem = (
                f"{table.name} has {some(_predicted(table))}, but {first.name} has {some(names)}."
            )
            raise InputError(f"{problem} Blend files of one kind.")
    if len(names) == 1 and _are_labels(tables, averaged):
        return _labels(tables)
    classes = _without_shared_prefix(names)
    values = in_threads(lambda table: _numbers(table, names, classes), tables)
    bounded = all(v.min() >= 0 and v.max() <= 1 for v in values)
    if len(names) == 1:
        return Contents(values, "probabilities" if bounded else "values", ["0", "1"])
    if not bounded or any(np.abs(v.sum(axis=1) - 1).mean() > 0.05 for v in values):
        return Contents(values, "values", classes)
    return Contents(values, "probabilities", classes)


def _are_labels(tables: list[Table], averaged: bool) -> bool:
    """Words are labels. So are a few whole numbers, unless an average was asked for."""
    heads = [table.part(slice(2000)).text(_predicted(table)[0]) for table in tables]
    numeric = [
        NumberReader(Table("", pa.table({"x": h}), np.arange(len(h)))).read("x") for h in heads
    ]
    words = [
        bool(n.words.mean() > 0.5 or matches(h, "true|false").all())
        for n, h in zip(numeric, heads, strict=True)
    ]
    if any(words) or averaged:
        return any(words)
    whole = all(not (n.values > np.floor(n.values)).any() for n in numeric)
    distinct = len(np.unique(np.concatenate([n.values for n in numeric])))
    return whole and distinct <= min(_MOST_NUMBERED_CLASSES, max(len(heads[0]) // 2, 3))


def _labels(tables: list[Table]) -> Contents:
    classes: list[str] = []
    for table in tables:
        own = list(read_levels(table.text(_predicted(table)[0])).categories)
        new = [label for label, at in zip(own, positions(own, classes), strict=True) if at < 0]
        if len(classes) + len(new) > MAX_CLASSES or (classes and len(new) == len(own) > 1):
            problem = f"{table.name} has the labels {some(own)}, unlike the first file or too many."
            raise InputError(f"{problem} Blend files with the same few labels.")
        classes += new
    classes = list(read_levels(pa.array(classes)).categories)
    width = 1 if len(classes) <= 2 else len(classes)
    indices = (class_indices(table, _predicted(table)[0], tuple(classes)) for table in tables)
    return Contents(
        [combine.certain(y, width).astype(np.float32) for y in indices], "labels", classes
    )


def _without_shared_prefix(names: list[str]) -> list[str]:
    prefix = names[0][: names[0].rfind("_") + 1]
    while prefix and not all(name.startswith(prefix) for name in names):
        prefix = prefix[: prefix[:-1].rfind("_") + 1]
    return [name.removeprefix(prefix) for name in names]


def _order_of(columns: list[str], classes: list[str], table: str) -> list[int]:
    if (found := class_columns(columns, tuple(classes))) is None:
        raise InputError(
            f"{table} has {some(columns)}, which do not name the classes {some(classes)}."
        )
    return found


def _numbers(table: Table, names: list[str], classes: list[str]) -> Array:
    columns, reader = _predicted(table), NumberReader(table)
    if len(names) > 1:
        columns = [columns[i] for i in np.argsort(_order_of(columns, classes, table.name))]
    return reader.predictions(columns)


def in_shape_of(
    template: Table, columns: list[Array | pa.Array], source: Table, classes: list[str]
) -> pa.Table:
    """`columns`, which are in the row order of `source`, under the template's header and ids."""
    names, id_name = _predicted(template), _id_of(template)
    if len(columns) > 1:
        columns = [columns[index] for index in _order_of(names, classes, template.name)]
    elif len(names) > 1:  # a vote among files of probabilities gives one label
        names = [names[0].removesuffix(_without_shared_prefix(names)[0]).rstrip("_") or "label"]
    ids = source.text(source_id) if (source_id := _id_of(source)) else None
    rows = sample_rows(template, id_name, source.name, len(source), ids)
    table = pa.table(columns, names=names)
    table = table if isinstance(rows.order, slice) else table.take(rows.order)
    if id_name is None:
        return table
    return table.add_column(min(_named(template).index(id_name), len(names)), id_name, rows.ids)
