"""From a config's `data` and `folds` to a Dataset."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import FoldSpec
from ensemble_cli.core.errors import InputError, SettingError, counted, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import digest
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array, Target, TaskKind
from ensemble_cli.dataset import labels, matching
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.dataset import Dataset, Features, Workload
from ensemble_cli.dataset.deriving import Deriver
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.dataset.identity import Identity
from ensemble_cli.dataset.inputs import read_inputs
from ensemble_cli.dataset.schema import Schema
from ensemble_cli.dataset.series import find_series
from ensemble_cli.dataset.splitting import Splitter, check_columns, labelled_test_rows
from ensemble_cli.dataset.survey.choice import Choice
from ensemble_cli.dataset.survey.drift import drift_notes
from ensemble_cli.dataset.survey.findings import Survey, survey, unused_columns
from ensemble_cli.dataset.targets import TargetReader
from ensemble_cli.metrics import built_in
from ensemble_cli.tables.dates import holds_dates
from ensemble_cli.tables.levels import exact_levels, respelt
from ensemble_cli.tables.numbers import NumberReader
from ensemble_cli.tables.table import Table, text_digest

_UNMIRRORED = (
    "The test rows differ from training, as noted, so they may score outside the interval."
)


def load_dataset(
    project: Project, tasks: tuple[TaskKind, ...], with_features: bool, listener: Listener
) -> Dataset:
    """`tasks` are those that the config's task and metric allow."""
    return _Loader(project, listener).load(tasks, with_features)


class _Loader:
    def __init__(self, project: Project, listener: Listener) -> None:
        self.project, self.spec, self.listener = project, project.config.data, listener
        inputs = read_inputs(project, listener)
        self.file, self.test, self.sample = inputs.train, inputs.test, inputs.sample
        self.following, self.joins = inputs.following, inputs.joins
        self.targets = [self._column(name, "data", "target") for name in self.spec.targets]
        self.identity = Identity(inputs, self.spec, self.targets)
        if self.test:
            has_ids = self.identity.names_rows_of(self.test)
            self.test = matching.rows_to_predict(self.test, has_ids, self.sample, listener)
        self.labels = TargetReader(self.targets, self.spec, listener)
        self.test_file = self.test or self.sample  # before any column is derived
        self.deriver = deriver = Deriver(self.spec, listener)
        self.file = deriver.learn(self.file, self.test)
        self.test = self.test and deriver.follow(self.test)
        self.train, self.file_rows = self.labels.labelled(self.file)
        self.extras = [deriver.follow(self.labels.labelled(extra)[0]) for extra in inputs.extras]

    def load(self, tasks: tuple[TaskKind, ...], with_features: bool) -> Dataset:
        target = self._target(tasks)
        check_columns(self.project.config.folds, self.train)
        read = self._features(with_features, self.listener)
        seen = read if with_features else self._features_if_readable()
        surveyed = self._survey(seen, target.take(slice(len(self.train))))
        choice, folds = self._folds(surveyed, seen.without_leaks(surveyed.leaks), target)
        target = replace(target, groups=folds.groups)
        read = read.without_leaks(surveyed.leaks).without(self.train.find(_group(choice.spec)))
        profile = replace(surveyed.profile.only(read.train), has_groups=folds.groups is not None)
        drift = [] if read.test is None else drift_notes(profile, profile.binned(read.test), "test")
        for note in (*surveyed.notes, *drift) if with_features else ():
            self.listener.note(note)
        if drift and not (folds.keep_rows_apart or choice.caveat):
            choice = replace(choice, caveat=_UNMIRRORED)
        test = self.test or self.sample
        columns = self.deriver.with_formulas(read.columns)
        schema = Schema(columns, self.following, self.spec.decimal, self.spec.day_first, self.joins)
        form, rows = self.identity.submission(self.test, target.task, schema.dates)
        is_quantity = target.task.is_regression
        return Dataset(
            Workload(read.train, target, folds, read.test),
            schema,
            self.targets,
            self.identity.side(self.train, self.file_rows, len(self.file)),
            self.identity.side(test, np.arange(len(test)), len(test)) if test else None,
            form,
            rows,
            _file_fingerprint(self.test_file) if self.test_file else None,
            choice,
            profile,
            find_series(self._as_read(read)[: len(self.train)], choice, folds)
            if is_quantity
            else None,
        )

    def _features_if_readable(self) -> Features:
        """Imported predictions need no features, but their folds are chosen like any others."""
        if self.project.chooses_folds or self.project.config.folds.duplicates:
            with suppress(InputError):
                return self._features(True, Listener())
        return Features([], pd.DataFrame(), None)

    def _as_read(self, features: Features) -> pd.DataFrame:
        """A new idea must leave the folds as they are, or its gain could not be told."""
        return features.train.drop(columns=list(self.spec.derive), errors="ignore")

    def _survey(self, features: Features, target: Target) -> Survey:
        roles = {*self.targets, self.train.find(self.spec.weight), *self.spec.derive}
        roles |= {name for own in features.columns if own.is_feature for name in own.sources}
        rest = [n for n in self.train.columns if n not in roles] if features.columns else []
        unused = list(unused_columns(rest, self.train, self.test, self.spec))
        keys = {name: lines for name, (_, lines) in self.train.origins.items()}
        found = survey(features, unused, target, self._columns("keep"), keys, self.spec.derive)
        for name, leak in self.deriver.built_on(found.leaks).items():
            problem = f"rests on {leak!r}, which gives the target away in training, but"
            hint = "To use it, list it under data.keep."
            raise SettingError(("data", "derive", name), f"{problem} {found.leaks[leak]}. {hint}")
        return found

    def _folds(self, surveyed: Survey, features: Features, target: Target) -> tuple[Choice, Folds]:
        given, chooses = self.project.config.folds, self.project.chooses_folds
        choice = (
            surveyed.relation.choose(given, bool(self.extras)) if chooses else Choice(given, "")
        )
        tables = [self.train, *self.extras]
        folds = Splitter(choice.spec, self.spec, tables, self._as_read(features)).folds(
            target.as_one()
        )
        if not chooses and (objection := surveyed.relation.objection(given, folds)):
            self.listener.note(objection)
            choice = replace(choice, caveat=objection)
        if (overreach := surveyed.relation.overreach(folds)) > 1.5:
            problem = f"The test rows lie {overreach:.1f} times as far ahead as the last fold does"
            self.listener.note(f"{problem}, so they may well score worse.")
        if folds.twins is not None:
            count = counted(int((folds.twins[-folds.extra :] >= 0).sum()), "extra row")
            self.listener.note(f"Training rows repeat {count}: no row is predicted from its copy.")
        return replace(choice, overreach=overreach), self._without_test_rows(folds, features)

    def _without_test_rows(self, folds: Folds, features: Features) -> Folds:
        """A model that labelled them has seen every fold, and would give its labels away."""
        if not self.extras or features.test is None or not features.train.size:
            return folds
        sizes = [len(table) for table in (self.train, *self.extras)]
        if not len(rows := labelled_test_rows(_joined([features.train, features.test]), sizes)):
            return folds
        self.listener.note(
            f"{counted(len(rows), 'extra row')} are test rows, so only the fits on all rows learn "
            "from them, and no score shows what they add. To measure that, use `pseudo_labels`."
        )
        return replace(folds, withheld=rows)

    def _column(self, name: str, *key: str | int) -> str:
        if (found := self.file.find(name)) is None:
            raise SettingError(key, f"is wrong: {self.file.absent(name)}")
        return found

    def _columns(self, key: str) -> set[str]:
        names = getattr(self.spec, key)
        test_only = {n for n in names if self.test and self.test.find(n) and not self.file.find(n)}
        return {self._column(n, "data", key, i) for i, n in enumerate(names) if n not in test_only}

    def _numbers(self, table: Table) -> NumberReader:
        return NumberReader(table, self.spec.decimal)

    def _target(self, tasks: tuple[TaskKind, ...]) -> Target:
        if len(tasks) > 1 and self._sample_names_classes():
            tasks = ("binary", "multiclass")
        tables = [self.train, *self.extras]
        weight = np.concatenate([self._weights(t) for t in tables]) if self.spec.weight else None
        target = self.labels.read(tables, tasks, weight)
        if (metric := built_in(self.project.config.metric)) and metric.ordinal:
            labels.require_order(self.train, self.targets[0], target.task, self.spec)
        return target

    def _sample_names_classes(self) -> bool:
        asked = len(self.sample.columns) - len(self.identity.sample_keys) if self.sample else 0
        first, *others = self.targets
        return asked > 1 and not others and len(self.train.text(first).unique()) == asked

    def _weights(self, table: Table) -> Array:
        column = table.find(self._column(self.spec.weight or "", "data", "weight"))
        if column is None:
            return np.ones(len(table))
        weights = self._numbers(table).required(column, "a weight")
        if (weights < 0).any() or not weights.any():
            place = table.about(column, weights < 0)
            raise InputError(f"{place}, but weights must be 0 or more, and not all 0.")
        return weights

    def _features(self, wanted: bool, listener: Listener) -> Features:
        names, categorical = self._feature_names(), self._columns("categorical")
        names = self._also_in_test(names, listener) if wanted else []
        reader = ColumnReader(self.train, self.spec, listener)
        columns, features = reader.learn(names, categorical)

        def follow(table: Table) -> pd.DataFrame:
            return ColumnReader(table, self.spec, listener).follow(columns, self.train.name)

        if self.extras:
            features = _joined([features, *map(follow, self.extras)])
        test = self.test or (None if wanted else self.sample)
        if test is None and self.sample:
            raise SettingError(("data", "sample_submission"), "needs data.test too. Add it.")
        return Features(columns, features, follow(test) if test else None)

    def _feature_names(self) -> list[str]:
        folds = self.project.config.folds
        roles = (*self.targets, self.spec.weight, _group(folds), folds.column)
        unused = {self.train.find(name) for name in roles} | self._columns("drop")
        if (own := self.train.find(self.identity.id)) and not holds_dates(self.train, own):
            unused.add(own)
        return [name for name in self.train.columns if name not in unused]

    def _also_in_test(self, names: list[str], listener: Listener) -> list[str]:
        if self.test is None:
            return names
        if lacking := [name for name in names if _lacks(self.test, name, self.train)]:
            origin = self.train.origins.get(lacking[0], [self.train.name])[0]
            what = f"{some(map(repr, lacking))}, which only {origin} has"
            if len(lacking) > len(names) / 2:
                hint = "Check that it is the right file, or list them under data.drop."
                raise InputError(f"{self.test.name} lacks {what}. {hint}")
            listener.note(f"Left out {what}.")
        return [name for name in names if name not in lacking]


def _group(folds: FoldSpec) -> str | None:
    """The column that is a group and so no feature."""
    return folds.group if isinstance(folds.group, str) else None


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
        spelt = pd.concat(pd.Series(respelt(frame[name].array, known)) for frame in frames)
        joined[name] = exact_levels(pa.array(spelt.fillna("").tolist(), pa.large_string()))
    return joined


def _file_fingerprint(table: Table) -> str:
    def of_column(name: str) -> str:
        cells = table.cells[name]
        is_number = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        if is_number or pa.types.is_nested(cells.type):
            return digest(cells.to_numpy() if is_number else cells.to_pylist())
        return text_digest(table.text(name))

    return digest(table.columns, in_threads(of_column, table.columns))
