"""From a config's `data` and `folds` to a Dataset."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.config.project import Project
from ensemble_cli.data import labels, matching
from ensemble_cli.data.columns import ColumnReader
from ensemble_cli.data.dataset import Dataset, Side, Workload
from ensemble_cli.data.dates import holds_dates
from ensemble_cli.data.ids import looks_like_id, row_numbers
from ensemble_cli.data.inputs import for_submissions, read_inputs
from ensemble_cli.data.levels import exact_levels, positions
from ensemble_cli.data.numbers import NumberReader
from ensemble_cli.data.remarks import without_empty_rows
from ensemble_cli.data.sample import Form, Rows, key_columns, plain_form, sample_form, sample_id
from ensemble_cli.data.schema import Column, Schema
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
    test = test and without_empty_rows(test)
    has_one = sample and not (test and key_columns(sample, test, train, target))
    named = sample_id(sample, None, target) if sample and has_one else None
    for table in filter(None, (train, test)):
        if found := table.find(named):
            return found
    for table in filter(None, (test, train)):
        for column in sorted(table.columns, key=lambda c: (c != table.index, c[:7] == "Unnamed")):
            if column != target and looks_like_id(table, column):
                return train.find(column) or column
    return None


class _Loader:
    def __init__(self, project: Project, listener: Listener) -> None:
        self.project, self.spec, self.listener = project, project.config.data, listener
        inputs = read_inputs(project, listener)
        self.file, self.test, self.sample = inputs.train, inputs.test, inputs.sample
        self.following = inputs.following
        self.target = self._column(self.spec.target, "data", "target")
        self.id, self.keys = self._ids()
        if self.test:
            has_ids = bool(self.keys or self.test.find(self.id))
            self.test = matching.rows_to_predict(self.test, has_ids, self.sample, listener)
        self.train, self.file_rows = self._labelled(self.file)
        self.extras = [self._labelled(extra)[0] for extra in inputs.extras]

    def load(self, tasks: tuple[TaskKind, ...], with_features: bool) -> Dataset:
        target = self._target(tasks)
        folds = folds_for(self.project.config, [self.train, *self.extras], target)
        target = Target(target.task, target.y, target.weight, folds.groups)
        columns, features, test_features = self._features(with_features)
        test = self.test or self.sample
        form, rows = self._submission(target.task)
        return Dataset(
            Workload(features, target, folds, test_features),
            Schema(columns, self.following),
            self.target,
            self._side(self.train, self.file_rows, len(self.file)),
            self._side(test, np.arange(len(test)), len(test)) if test else None,
            form,
            rows,
            _file_fingerprint(test) if test else None,
        )

    def _column(self, name: str, *key: str | int) -> str:
        if (found := self.file.find(name)) is None:
            raise SettingError(key, f"is wrong: {self.file.absent(name)}")
        return found

    def _columns(self, key: str) -> set[str]:
        names = getattr(self.spec, key)
        test_only = {n for n in names if self.test and self.test.find(n) and not self.file.find(n)}
        return {self._column(n, "data", key, i) for i, n in enumerate(names) if n not in test_only}

    def _ids(self) -> tuple[str | None, list[str]]:
        """The id column, or else the columns of a key that the config declares."""
        if not self.spec.id:
            return find_id(self.file, self.test, self.sample, self.target), []
        names = [self.spec.id] if isinstance(self.spec.id, str) else self.spec.id
        found = [self._id(name) for name in names]
        return (found[0], []) if len(found) == 1 else (None, found)

    def _id(self, name: str) -> str:
        in_test = next(filter(None, (t.find(name) for t in (self.test, self.sample) if t)), None)
        found = self.file.find(name) or in_test or self._column(name, "data", "id")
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
        if (
            self.sample
            and len(self.sample.columns) > 2
            and len(tasks) > 1
            and not self._sample_keys()[1:]
        ):
            tasks = ("binary", "multiclass") if self._sample_names_classes() else tasks
        numbers = self._numbers(self.train)
        read = numbers.read(self.target)
        task = labels.read_task(numbers, self.target, read, tasks, self.spec)
        if self.project.config.metric == "quadratic_kappa":
            labels.require_order(self.train, self.target, task, self.spec)
        y = [labels.read_y(numbers, self.target, task, None)]
        for extra in self.extras:
            column, style = extra.find(self.target) or "", read.learnt_style()
            y.append(labels.read_y(self._numbers(extra), column, task, style))
        tables = [self.train, *self.extras]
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
        reader = ColumnReader(self.train, self.spec, self.listener)
        columns, features = reader.learn(names, categorical)

        def follow(table: Table) -> pd.DataFrame:
            return ColumnReader(table, self.spec, self.listener).follow(columns, self.train.name)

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
        id_name, files = (self.id or column) if column else None, for_submissions(self.following)
        return Side(table.name, id_name, ids, rows, file_length, files)

    def _sample_keys(self) -> list[str]:
        assert self.sample is not None
        several = self.test and key_columns(self.sample, self.test, self.train, self.target)
        return several or list(filter(None, [sample_id(self.sample, self.id, self.target)]))

    def _submission(self, task: Task) -> tuple[Form, Rows | None]:
        if self.sample:
            form, test = (
                sample_form(self.sample, self._sample_keys(), task),
                self.test or self.sample,
            )
            keys = [test.find(key) or key for key in self.keys]
            return matching.match_sample(
                form, self.sample, test, self.id if self.test else form.id, keys
            )
        has_id = self.id and (self.test or self.train).find(self.id)
        form = plain_form(
            self.keys or [self.id if self.id and has_id else "row"], self.target, task
        )
        if self.test is None:
            return form, None
        own = matching.own_rows(form, self.test, self.id) if self.keys or has_id else None
        return form, own or matching.numbered_rows(0, len(self.test))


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
        known = frames[0][name].array.categories.tolist()
        spelt = np.concatenate([_respelt(frame[name].array, known) for frame in frames])
        joined[name] = exact_levels(pa.array(spelt, pa.large_string()))
    return joined


def _respelt(levels: pd.Categorical, known: list[str]) -> Array:
    """Each row's level as the training file spells it, if that has it."""
    own = levels.categories.tolist()
    found = (
        known[at] if at >= 0 else level
        for level, at in zip(own, positions(own, known), strict=True)
    )
    return np.array([*found, ""], dtype=object)[levels.codes]


def _file_fingerprint(table: Table) -> str:
    def of_column(name: str) -> str:
        cells = table.cells[name]
        is_number = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        if is_number or pa.types.is_nested(cells.type):
            return digest(cells.to_numpy() if is_number else cells.to_pylist())
        return text_digest(table.text(name))

    return digest(table.columns, in_threads(of_column, table.columns))
