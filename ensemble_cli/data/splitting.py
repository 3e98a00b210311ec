"""Reads the columns that folds are made from."""

import numpy as np
import pandas as pd

from ensemble_cli.config.schema import Config
from ensemble_cli.data.columns import ColumnReader
from ensemble_cli.data.labels import read_keys
from ensemble_cli.data.numbers import NumberReader
from ensemble_cli.data.table import Table
from ensemble_cli.errors import InputError, SettingError
from ensemble_cli.events import Listener
from ensemble_cli.folds import UNSCORED, Folds, make_folds
from ensemble_cli.task import Array, Target

_MOST_STRATA = 50


def folds_for(config: Config, tables: list[Table], target: Target) -> Folds:
    """`tables` are the training file, then any extra ones."""
    spec, train = config.folds, tables[0]
    for key in ("stratify", "group", "time", "column"):
        if (name := getattr(spec, key)) and not train.find(name):
            raise SettingError(("folds", key), f"is wrong: {train.absent(name)}")
    strata = np.zeros(len(target), dtype=int) if target.task.is_regression else target.y.copy()
    if column := train.find(spec.stratify):
        strata[: len(train)] = _strata(NumberReader(train, config.data.decimal), column)
    by = None
    if spec.group:
        by = _groups(tables, spec.group)
    elif spec.time:
        by = _times(tables, spec.time, config)
    elif column := train.find(spec.column):
        by = fold_numbers(train, column)
    return make_folds(spec, len(train), strata, by)


def _strata(numbers: NumberReader, column: str) -> Array:
    """A quantity is balanced by its deciles."""
    codes, levels = pd.factorize(numbers.table.text(column).to_pandas())
    if len(levels) > _MOST_STRATA and not (read := numbers.read(column)).words.any():
        return np.digitize(read.values, np.nanquantile(read.values, np.arange(1, 10) / 10))
    return codes


def _groups(tables: list[Table], name: str) -> Array:
    """Extra rows without the column are each a group of their own."""
    keys = [
        read_keys(table, column, "a group")
        if (column := table.find(name))
        else np.full(len(table), None)
        for table in tables
    ]
    codes = pd.factorize(np.concatenate(keys))[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _times(tables: list[Table], name: str, config: Config) -> Array:
    """Extra rows without the column count as older than all others."""
    spec, train = config.data, tables[0]
    own = train.find(name) or ""
    column = ColumnReader(train, spec, Listener()).learn_amounts(own)
    times = []
    for table in tables:
        found, values = table.find(name), np.full(len(table), -np.inf)
        if found and column:
            values = (
                ColumnReader(table, spec, Listener()).follow([column], train.name)[own].to_numpy()
            )
        if found and (wrong := np.isnan(values) | (column is None)).any():
            problem = f"{table.about(found, wrong)}, but folds.time needs a date or a number."
            raise InputError(f"{problem} Correct or remove the row.")
        times.append(values.astype(np.int64) if values.dtype.kind == "M" else values)
    return np.concatenate(times, dtype=float)


def fold_numbers(table: Table, column: str) -> Array:
    keys = read_keys(table, column, "a fold")
    numbers = NumberReader(table).read(column)
    if np.isnan(numbers.values).any():
        return np.where(keys == "-1", UNSCORED, pd.factorize(keys, sort=True)[0])
    return numbers.values
