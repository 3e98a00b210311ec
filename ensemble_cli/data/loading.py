"""From a config's `data` and `folds` to a Dataset."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.config.project import Project
from ensemble_cli.data import labels
from ensemble_cli.data.columns import Column, ColumnReader, looks_like_id
from ensemble_cli.data.dataset import Dataset, Side, Workload
from ensemble_cli.data.dates import holds_dates
from ensemble_cli.data.ids import row_numbers
from ensemble_cli.data.levels import read_levels
from ensemble_cli.data.numbers import NumberReader
from ensemble_cli.data.reading import read_table
from ensemble_cli.data.sample import (
    Form,
    Rows,
    plain_form,
    sample_form,
    sample_id,
    sample_rows,
    without_row_numbers,
)
from ensemble_cli.data.splitting import folds_for
from ensemble_cli.data.table import Table, text_digest
from ensemble_cli.errors import InputError, SettingError, counted, some
from ensemble_cli.events import Listener
from ensemble_cli.files import digest
from ensemble_cli.parallel import in_threads
from ensemble_cli.task import Array, Target, Task, TaskKind


def load_dataset(
    project: Project, tasks: tuple[TaskKind, ...], with_features: bool, listener: Listener
) -> Dataset:
    """`tasks` are those that the config's task and metric allow."""
    return _Loader(project, listener).load(tasks, with_features)


def find_id(train: Table, test: Table | None, sample: Table | None, target: str) -> str | None:
    """The sample's id column or, failing that, a column that is named and filled like one."""
    named = sample_id(sample, None, target) if sample else None
    for table in filter(None, (train, test)):
        if found := table.find(named):
            return found
    for table in filter(None, (test, train)):
        for column in sorted(table.columns, key=lambda name: name.startswith("Unnamed")):
            if column != target and looks_like_id(table, column):
                return train.find(column) or column
    return None


class _Loader:
    def __init__(self, project: Project, listener: Listener) -> None:
        self.project, self.spec, self.listener = project, project.config.data, listener
        file, self.sample, self.test = in_threads(
            self._given, ("train", "sample_submission", "test")
        )
        assert file is not None
        self.file = file
        self.sample = without_row_numbers(self.sample) if self.sample else None
        self.target = self._column(self.spec.target, "data", "target")
        self.id = self._id()
        self.train, self.file_rows = self._labelled(self.file)
        self.extras = [self._labelled(self._read(e, "extra"))[0] for e in self.spec.extra]

    def load(self, tasks: tuple[TaskKind, ...], with_features: bool) -> Dataset:
        target = self._target(tasks)
        folds = folds_for(self.project.config, [self.train, *self.extras], target)
        target = Target(target.task, target.y, target.weight, folds.groups)
        columns, features, test_features = self._features(with_features)
        test = self.test or self.sample
        form = self._form(target.task)
        test_side = self._side(test, np.arange(len(test)), len(test)) if test else None
        return Dataset(
            Workload(features, target, folds, test_features),
            columns,
            self.target,
            self._side(self.train, self.file_rows, len(self.file)),
            test_side,
            form,
            self._submission_rows(form, test, test_side) if test and test_side else None,
            _file_fingerprint(test) if test else None,
        )

    def _given(self, key: str) -> Table | None:
        return None if (source := getattr(self.spec, key)) is None else self._read(source, key)

    def _read(self, source: Any, key: str) -> Table:
        if isinstance(source, str):
            path = self.project.path(source)
            try:
                return read_table(path, source)
            except InputError as error:
                if path.is_file():
                    raise
                raise SettingError(("data", key), f"is wrong. {error}") from None
        return read_table(source, f"data.{key}")

    def _column(self, name: str, *key: str | int) -> str:
        if (found := self.file.find(name)) is None:
            raise SettingError(key, f"is wrong: {self.file.absent(name)}")
        return found

    def _columns(self, key: str) -> set[str]:
        names = getattr(self.spec, key)
        test_only = {n for n in names if self.test and self.test.find(n) and not self.file.find(n)}
        return {self._column(n, "data", key, i) for i, n in enumerate(names) if n not in test_only}

    def _id(self) -> str | None:
        if self.spec.id is None:
            return find_id(self.file, self.test, self.sample, self.target)
        in_test = next(
            filter(None, (t.find(self.spec.id) for t in (self.test, self.sample) if t)), None
        )
        found = self.file.find(self.spec.id) or in_test or self._column(self.spec.id, "data", "id")
        if found == self.target:
            raise SettingError(("data", "id"), "is the same column as data.target. Change one.")
        if self.test and not self.test.find(found):
            raise SettingError(("data", "id"), f"is wrong: {self.test.absent(found)}")
        return found

    def _numbers(self, table: Table) -> NumberReader:
        return NumberReader(table, self.spec.decimal)

    def _labelled(self, table: Table) -> tuple[Table, Array]:
        if (column := table.find(self.target)) is None:
            raise InputError(table.absent(self.target))
        rows = labels.labelled_rows(self._numbers(table), column)
        if len(rows) == len(table):
            return table, rows
        if not len(rows):
            raise InputError(f"{table.name}: column {column!r} is empty. Check data.target.")
        left_out = counted(len(table) - len(rows), "row")
        self.listener.note(f"{table.name}: left out {left_out} with no {column!r}.")
        return table.take(rows), rows

    def _target(self, tasks: tuple[TaskKind, ...]) -> Target:
        if self.sample and len(self.sample.columns) > 2 and len(tasks) > 1:
            tasks = ("binary", "multiclass") if self._sample_names_classes() else tasks
        task = labels.read_task(self._numbers(self.train), self.target, tasks, self.spec.positive)
        tables = [self.train, *self.extras]
        y = [labels.read_y(self._numbers(t), t.find(self.target) or "", task) for t in tables]
        weight = np.concatenate([self._weights(t) for t in tables]) if self.spec.weight else None
        return Target(task, np.concatenate(y), weight)

    def _sample_names_classes(self) -> bool:
        assert self.sample is not None
        return len(self.train.text(self.target).unique()) == len(self.sample.columns) - 1

    def _weights(self, table: Table) -> Array:
        column = table.find(self._column(self.spec.weight or "", "data", "weight"))
        if column is None:
            return np.ones(len(table))
        weights = self._numbers(table).required(column, "a weight")
        if (weights < 0).any() or not weights.any():
            place = table.about(column, weights < 0)
            raise InputError(f"{place}, but weights must be 0 or more, and not all 0.")
        return weights

    def _features(self, wanted: bool) -> tuple[list[Column], pd.DataFrame, pd.DataFrame | None]:
        names, categorical = self._feature_names(), self._columns("categorical")
        names = self._also_in_test(names) if wanted else []
        reader = ColumnReader(self.train, self.spec.decimal, self.listener)
        columns, features = reader.infer(names, categorical, self.spec.day_first)

        def follow(table: Table) -> pd.DataFrame:
            reader = ColumnReader(table, self.spec.decimal, self.listener)
            return reader.follow(columns, self.train.name)

        if self.extras:
            features = _joined([features, *map(follow, self.extras)])
        test = self.test or (None if wanted else self.sample)
        if test is None and self.sample:
            raise SettingError(("data", "sample_submission"), "needs data.test too. Add it.")
        return columns, features, follow(test) if test else None

    def _feature_names(self) -> list[str]:
        folds = self.project.config.folds
        roles = (self.target, self.spec.weight, folds.group, folds.column)
        unused = {self.train.find(name) for name in roles} | self._columns("drop")
        if self.id in self.train.columns and not holds_dates(self.train, self.id):
            unused.add(self.id)
        return [name for name in self.train.columns if name not in unused]

    def _also_in_test(self, names: list[str]) -> list[str]:
        if self.test is None:
            return names
        if lacking := [name for name in names if _lacks(self.test, name, self.train)]:
            what = f"{some(map(repr, lacking))}, which only {self.train.name} has"
            if len(lacking) > len(names) / 2:
                hint = "Check that it is the right file, or list them under data.drop."
                raise InputError(f"{self.test.name} lacks {what}. {hint}")
            self.listener.note(f"Left out {what}.")
        return [name for name in names if name not in lacking]

    def _side(self, table: Table, rows: Array, file_length: int) -> Side:
        column = table.find(self.id)
        if table is self.sample:
            column = sample_id(table, self.id, self.target)
        ids = table.text(column) if column else row_numbers(rows)
        return Side(table.name, (self.id or column) if column else None, ids, rows, file_length)

    def _form(self, task: Task) -> Form:
        if self.sample:
            return sample_form(self.sample, self.id, self.target, task)
        has_id = self.id and (self.test or self.train).find(self.id)
        return plain_form(self.id if self.id and has_id else "row", self.target, task)

    def _submission_rows(self, form: Form, test: Table, side: Side) -> Rows:
        if self.sample is None:
            return Rows(side.ids, slice(None))
        ids = side.ids if side.id_name else None
        return sample_rows(self.sample, form.id, test.name, len(test), ids)


def _lacks(test: Table, name: str, train: Table) -> bool:
    """Absent, or left blank in a way that chance does not explain."""
    if (column := test.find(name)) is None:
        return True
    if test.cells[column][0].as_py() not in ("", None):
        return False
    blank_in_train = pc.mean(pc.equal(train.text(name), "")).as_py()
    all_blank = pc.all(pc.equal(test.text(column), "")).as_py()
    return bool(all_blank and len(test) >= 30 and blank_in_train < 0.5)


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    joined = pd.concat(frames, ignore_index=True)
    for name in frames[0].select_dtypes("category"):
        # Read again as one, since the files may spell a level differently.
        text = pa.array(joined[name].astype("str").fillna("").to_numpy(), pa.large_string())
        joined[name] = read_levels(text)
    return joined


def _file_fingerprint(table: Table) -> str:
    def of_column(name: str) -> str:
        cells = table.cells[name]
        is_number = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        if is_number or pa.types.is_nested(cells.type):
            return digest(cells.to_numpy()) if is_number else ""
        return text_digest(table.text(name))

    return digest(table.columns, in_threads(of_column, table.columns))
