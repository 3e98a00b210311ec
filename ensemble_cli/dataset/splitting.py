"""Reads the columns that folds are made from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ensemble_cli.config.schema import DataSpec, FoldSpec, as_list
from ensemble_cli.core.errors import InputError, SettingError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.folds import UNSCORED, Folds, check_folds, make_folds
from ensemble_cli.dataset.labels import read_keys
from ensemble_cli.dataset.survey.clocks import calendar_time, series_ends
from ensemble_cli.dataset.survey.evidence import as_numbers, row_keys
from ensemble_cli.dataset.survey.near_copies import near_keys
from ensemble_cli.tables.ids import prefixes
from ensemble_cli.tables.number_spellings import is_missing
from ensemble_cli.tables.numbers import NumberReader
from ensemble_cli.tables.table import Table

_MOST_STRATA = 50
_COMMON = 3  # folds; a row that so many hold is a usual one, and no copy


def check_columns(spec: FoldSpec, train: Table) -> None:
    for key in ("stratify", "group", "time", "series", "column"):
        for name in as_list(getattr(spec, key)):
            if not train.find(name):
                raise SettingError(("folds", key), f"is wrong: {train.absent(name)}")
    check_folds(spec, len(train))


@dataclass(frozen=True)
class Splitter:
    """`tables` are the training file, then any extra ones; `features` has the rows of all."""

    spec: FoldSpec
    data: DataSpec
    tables: list[Table]
    features: pd.DataFrame

    def folds(self, target: Target) -> Folds:
        spec, train = self.spec, self.tables[0]
        check_columns(spec, train)
        strata = np.zeros(len(target), dtype=int) if target.task.is_regression else target.y.copy()
        if column := train.find(spec.stratify):
            strata[: len(train)] = _strata(NumberReader(train, self.data.decimal), column)
        groups = self._groups() if spec.group or spec.duplicates else None
        times = self._times() if spec.time else None
        given = fold_numbers(train, column) if (column := train.find(spec.column)) else None
        folds = make_folds(spec, len(train), strata, groups, times, given)
        return self._with_twins(folds) if len(self.tables) > 1 and self.features.size else folds

    @cached_property
    def _values(self) -> list[Array]:
        return _comparable(self.features)

    def _groups(self) -> Array:
        """Rows with no group, or in one that may be split, are each a group of their own."""
        spec = self.spec
        if spec.duplicates:
            codes = self._duplicates()
        elif spec.span:
            amounts = self._amounts(as_list(spec.group), "group")
            codes = pd.factorize((amounts - np.nanmin(amounts)) // spec.span)[0]
        else:
            codes = self._codes(as_list(spec.group), "a group")
        if spec.whole is not None:
            places = np.random.default_rng(spec.seed).permutation(codes.max() + 1)
            codes[places[codes] >= spec.whole * len(places)] = -1
        return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)

    def _duplicates(self) -> Array:
        features, near = self.features, self.spec.near
        compared = features.select_dtypes("floating") if near else features
        if not len(compared.columns):
            raise SettingError(("folds", "duplicates"), "has no features to compare. Remove it.")
        if near:
            columns = [column.to_numpy() for _, column in compared.items()]
            return near_keys(columns, len(self.tables[0]), near)
        return pd.factorize(row_keys(self._values))[0]

    def _codes(self, names: list[str], role: str) -> Array:
        """-1 for blanks, and for extra rows without the column."""
        columns = {n: np.concatenate([self._keys(t, n, role) for t in self.tables]) for n in names}
        groups = pd.DataFrame(columns, dtype=object).groupby(names, sort=False).ngroup()
        return groups.fillna(-1).to_numpy(np.intp, copy=True)

    def _keys(self, table: Table, name: str, role: str) -> Array:
        if (column := table.find(name)) is None:
            return np.full(len(table), None)
        text = table.text(column)
        has_prefix = self.spec.prefix and name != self.spec.series
        if self.spec.blanks:
            keys = prefixes(text) if has_prefix else text
            return np.asarray(pc.if_else(is_missing(text), None, keys))
        whole = read_keys(table, column, role)
        return np.asarray(prefixes(text)) if has_prefix else whole

    def _times(self) -> Array:
        """Rows with no time count as older than all others."""
        times = self._amounts(as_list(self.spec.time), "time")
        times = -times if self.spec.backwards else times
        if self.spec.series:
            series, rows = self._codes([self.spec.series], "a series"), len(self.tables[0])
            times = times - series_ends(times[:rows], series[:rows]).reindex(series).to_numpy()
        return np.nan_to_num(times, nan=-np.inf)

    def _amounts(self, names: list[str], key: str) -> Array:
        parts, rows = [self._amount(name, key) for name in names], len(self.tables[0])
        return calendar_time(parts, [part[:rows] for part in parts])

    def _amount(self, name: str, key: str) -> Array:
        train, parts = self.tables[0], []
        own = train.find(name) or ""
        column = ColumnReader(train, self.data, Listener()).learn_amounts(own)
        for table in self.tables:
            found, values = table.find(name), np.full(len(table), np.nan)
            if found and column:
                reader = ColumnReader(table, self.data, Listener())
                values = as_numbers(reader.follow([column], train.name)[own])
            if found and (wrong := np.isnan(values)).any() and not (column and self.spec.blanks):
                problem = f"{table.about(found, wrong)}, but folds.{key} needs a date or a number."
                raise InputError(f"{problem} Correct or remove the row.")
            parts.append(values)
        return np.concatenate(parts)

    def _with_twins(self, folds: Folds) -> Folds:
        """Labels play no part: to leave out only copies that agree would tell a fit the label."""
        rows = len(self.tables[0])
        keys = _copy_keys(self._values, rows)
        held = pd.DataFrame({"key": keys, "fold": folds.labels[0]}).take(folds.scored)
        holders = np.bincount(held.drop_duplicates()["key"], minlength=keys.max() + 1)[keys]
        is_twin = (holders > 0) & (holders < min(_COMMON, folds.count))
        if not is_twin[rows:].any():
            return folds
        twins = np.where(is_twin, keys, np.where(np.arange(len(keys)) < rows, -2, -1))
        return replace(folds, twins=twins, extra=len(keys) - rows)


def _comparable(features: pd.DataFrame) -> list[Array]:
    """Files may round the same number differently in its last digits."""
    columns = (column for _, column in features.items())
    return [as_numbers(c.astype(np.float32) if c.dtype.kind == "f" else c) for c in columns]


def labelled_test_rows(features: pd.DataFrame, sizes: list[int]) -> Array:
    """The extra rows that are test rows, if they are most of a file or of the test rows. `sizes`
    are those of the training file and each extra one, and the test rows follow them."""
    keys, ends = row_keys(_comparable(features)), np.cumsum(sizes)
    unseen = np.setdiff1d(keys[ends[-1] :], keys[: ends[0]])
    found = np.flatnonzero(np.isin(keys[: ends[-1]], unseen))
    counts = np.bincount(ends.searchsorted(found, "right"), minlength=len(sizes))
    is_most = counts > np.minimum(sizes, len(keys) - ends[-1]) / 2
    return found if is_most.any() else found[:0]


def _copy_keys(columns: list[Array], rows: int) -> Array:
    """Numbers the rows, with extra ones under the number of the training row that they repeat.

    An extra file often has a flag of its own, or one column rounded. So columns that training does
    not vary are ignored, and two thirds of the others suffice where those alone tell rows apart.
    """
    columns = [column for column in columns if len(pd.unique(column[:rows])) > 1] or columns
    keys = pd.factorize(row_keys(columns))[0]
    known = keys[:rows].max() + 1
    for third in range(3) if len(columns) >= 3 else ():
        partial = pd.factorize(row_keys(c for at, c in enumerate(columns) if at % 3 != third))[0]
        if partial[:rows].max() + 1 >= 0.99 * known:
            first = np.unique(partial, return_index=True)[1][partial]
            keys = np.where((keys >= known) & (first < rows), keys[first], keys)
    return keys


def _strata(numbers: NumberReader, column: str) -> Array:
    """A quantity is balanced by its deciles."""
    codes, levels = pd.factorize(numbers.table.text(column).to_pandas())
    if len(levels) > _MOST_STRATA and not (read := numbers.read(column)).words.any():
        return np.digitize(read.values, np.nanquantile(read.values, np.arange(1, 10) / 10))
    return codes


def fold_numbers(table: Table, column: str) -> Array:
    keys = read_keys(table, column, "a fold")
    numbers = NumberReader(table).read(column)
    if np.isnan(numbers.values).any():
        return np.where(keys == "-1", UNSCORED, pd.factorize(keys, sort=True)[0])
    return numbers.values
