"""What the other tables of a download are to the training file: side tables, or more rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from ensemble_cli.core.errors import InputError, SettingError
from ensemble_cli.dataset.joins import key_numbers, stacked, stem_of
from ensemble_cli.dataset.lookups import Lookup
from ensemble_cli.dataset.schema import Schema
from ensemble_cli.dataset.survey import names
from ensemble_cli.tables.dates import holds_dates
from ensemble_cli.tables.ids import named_like_id
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.table import FileOptions, Table

_MOST_FILES, _MOST_KEYS = 20, 6
_SAME_COLUMNS = 0.8  # of the training file's, for a file of more rows
_MATCHED = 0.1  # of the rows, in the training file and in the test file


@dataclass(frozen=True)
class Side:
    paths: list[Path]
    by: dict[str, str]  # the training file's names, to its own
    repeats: bool = False  # a few keys have several rows, as a day may have two holidays


@dataclass
class Companions:
    sides: list[Side] = field(default_factory=list)
    extras: list[Path] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)  # why, by file


def find_companions(
    paths: list[Path], train: Table, test: Table | None, targets: list[str]
) -> Companions:
    found = Companions()
    for group in _paired(paths[:_MOST_FILES]):
        try:
            parts = [read_table(path) for path in group]
            if _has_more_rows(parts[0], train, targets):
                found.extras += group
            else:
                found.sides.append(_side(group, stacked(parts), train, test))
        except InputError as error:
            found.unused[group[0].name] = (
                error.problem if isinstance(error, SettingError) else str(error)
            )
    return found


def _has_more_rows(table: Table, train: Table, targets: list[str]) -> bool:
    if not any(map(table.find, targets)):
        return False
    shared = sum(table.find(name) is not None for name in train.columns)
    if not all(map(table.find, targets)) or shared < _SAME_COLUMNS * len(train.columns):
        raise InputError("it has the target, but not the other columns")
    return True


def _side(paths: list[Path], side: Table, train: Table, test: Table | None) -> Side:
    """A table that only the training rows have would teach what no test row can use."""
    by = _by_own_name(side, train) or _shared_key(side, train)
    shares = [_share(side, by, table) for table in (train, test) if table and by]
    if not (shares and min(shares) >= _MATCHED * max(shares) > 0):
        raise InputError("no key joins it to both the training and the test rows")
    keys = key_numbers(side, list(by.values())).max() + 1
    return Side(paths, by, bool(keys < len(side)))


def labels_key(labels: Table, train: Table, targets: list[str]) -> dict[str, str]:
    """Its ids may have another name than in the training file."""
    if by := _shared_key(labels, train):
        return by
    for theirs in (name for name in labels.columns if name not in targets):
        for ours in sorted(train.columns, key=lambda name: not named_like_id(name))[:_MOST_KEYS]:
            is_id = len(train.text(ours).unique()) == len(train)
            if is_id and _share(labels, {ours: theirs}, train) > 0.9:
                return {ours: theirs}
    return {}


def _by_own_name(side: Table, train: Table) -> dict[str, str]:
    """The `id` of stores.csv is the training file's `store_id`, whatever `id` that has."""
    stem, own = stem_of(side), side.find("id")
    singulars = (
        (stem, stem[:-1], stem[:-2], stem[:-3] + "y") if stem.lower().endswith("s") else (stem,)
    )
    names = (train.find(word + ending) for ending in ("id", "") for word in singulars if word)
    ours = next(filter(None, names), None)
    return {ours: own} if ours and own and not side.find(ours) else {}


def _paired(paths: list[Path]) -> list[list[Path]]:
    """`train_identity` goes with `test_identity`."""
    groups: dict[str, list[Path]] = {}
    for path in sorted(paths, key=lambda path: path.name.lower(), reverse=True):
        groups.setdefault(re.sub("train(ing)?|test", "*", path.name.lower()), []).append(path)
    return [groups[name] for name in sorted(groups)]


def _shared_key(side: Table, train: Table) -> dict[str, str]:
    """The fewest shared columns that tell its rows apart, or else those named like keys."""
    own = {name: theirs for name in train.columns if (theirs := side.find(name))}
    if len(own) > 1:
        own.pop("Unnamed: 0", None)
    if len(own) == len(side.columns):
        return {}
    likely = [
        n for n in own if named_like_id(n) or names.suggests_code(n) or holds_dates(side, own[n])
    ]
    for by in _subsets([*likely, *(name for name in own if name not in likely)][:_MOST_KEYS]):
        if key_numbers(side, [own[name] for name in by]).max() + 1 == len(side):
            return {name: own[name] for name in own if name in by}
    dates = [name for name in likely if holds_dates(side, own[name])]
    return {n: own[n] for n in [name for name in likely if name not in dates] or dates or own}


def _subsets(items: list[str]) -> Iterator[tuple[str, ...]]:
    for size in range(1, len(items) + 1):
        yield from combinations(items, size)


def _share(side: Table, by: dict[str, str], table: Table) -> float:
    """Of the table's rows that the side table has."""
    if not all(map(table.find, by)):
        return 0.0
    firsts = np.unique(key_numbers(side, list(by.values())), return_index=True)[1]
    side = side.take(firsts)
    keys = replace(side, cells=side.cells.select(list(by.values())).rename_columns(list(by)))
    return float((Lookup(keys, list(by)).rows_of(table, Schema([], FileOptions())) >= 0).mean())
