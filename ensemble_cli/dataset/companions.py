"""What the other tables of a download are to the training file: side tables, or more rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from ensemble_cli.core.errors import InputError
from ensemble_cli.dataset.joins import key_numbers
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
    by: list[str]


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
        except InputError:
            found.unused[group[0].name] = "it cannot be read as a table"
            continue
        shared = [name for name in train.columns if parts[0].find(name)]
        if all(map(parts[0].find, targets)) and len(shared) >= _SAME_COLUMNS * len(train.columns):
            found.extras += group
        elif any(map(parts[0].find, targets)):
            found.unused[group[0].name] = "it has the target, but not the other columns"
        elif (by := side_key(parts[0], shared)) and _serves(parts, by, train, test):
            found.sides.append(Side(group, by))
        else:
            found.unused[group[0].name] = "no key joins it to both the training and the test rows"
    return found


def _paired(paths: list[Path]) -> list[list[Path]]:
    """`train_identity` goes with `test_identity`."""
    groups: dict[str, list[Path]] = {}
    for path in sorted(paths, key=lambda path: path.name.lower(), reverse=True):
        groups.setdefault(re.sub("train(ing)?|test", "*", path.name.lower()), []).append(path)
    return [groups[name] for name in sorted(groups)]


def side_key(side: Table, shared: list[str]) -> list[str]:
    """The fewest shared columns that tell its rows apart, or else those named like keys."""
    own = {
        name: side.find(name) or "" for name in shared if name != "Unnamed: 0" or len(shared) == 1
    }
    if len(own) == len(side.columns):
        return []
    likely = [
        n for n in own if named_like_id(n) or names.suggests_code(n) or holds_dates(side, own[n])
    ]
    for by in _subsets([*likely, *(name for name in own if name not in likely)][:_MOST_KEYS]):
        if key_numbers(side, [own[name] for name in by]).max() + 1 == len(side):
            return [name for name in shared if name in by]
    dates = [name for name in likely if holds_dates(side, own[name])]
    return [name for name in likely if name not in dates] or dates or list(own)


def _subsets(items: list[str]) -> Iterator[tuple[str, ...]]:
    for size in range(1, len(items) + 1):
        yield from combinations(items, size)


def _serves(parts: list[Table], by: list[str], train: Table, test: Table | None) -> bool:
    """A table that only the training rows have would teach what no test row can use."""
    shares = [sum(_share(part, by, table) for part in parts) for table in (train, test) if table]
    return min(shares) >= _MATCHED * max(shares) > 0


def _share(side: Table, by: list[str], table: Table) -> float:
    with suppress(InputError, KeyError):
        keys = side.cells.select([side.find(name) or "" for name in by]).rename_columns(by)
        keys = keys.group_by(by).aggregate([])
        lookup = Lookup(Table(side.name, keys, side.lines[: len(keys)]), by)
        return float((lookup.rows_of(table, Schema([], FileOptions())) >= 0).mean())
    return 0.0
