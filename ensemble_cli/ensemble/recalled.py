"""`type: stored`: the models of an earlier run or of a teammate's, whatever has changed since."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import EnsembleError, InputError, SettingError, some, suggestion
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import relative
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.folds import UNSCORED, Folds
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.dataset.inputs import read_named
from ensemble_cli.dataset.lookups import joined
from ensemble_cli.ensemble import alignment, other_folds
from ensemble_cli.ensemble.members import Member, from_outside
from ensemble_cli.ensemble.restoring import loaded, lookups_for
from ensemble_cli.store.elsewhere import find_store, named_run
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import Run
from ensemble_cli.store.loading import UntrustedModelError
from ensemble_cli.store.models import StoredModel
from ensemble_cli.tables.remarks import without_empty_rows
from ensemble_cli.tables.table import Table


def recall(
    name: str, project: Project, dataset: Dataset, listener: Listener, may_load_models: bool
) -> Iterator[Member]:
    spec = project.config.models[name]
    run = named_run(spec, project)
    try:
        rows = alignment.training_rows(run, dataset)
    except InputError as error:
        problem = f"is {run.number}, which had other training rows or labels. {error}"
        raise SettingError(
            ("run",), f"{problem} `history --models` lists those that fit."
        ) from None
    source = _Source(run, rows, project, dataset, listener, may_load_models)
    for own in _names(spec, run, listener):
        model, store = source.model(own, f"{name}_{own}")
        model, test = source.test_values(model, store)
        yield from_outside(source.predictions(model, store, test, spec), name, spec, model)


def matching_names(names: Iterable[str], patterns: list[str]) -> list[str]:
    return [name for name in names if any(name == p or fnmatchcase(name, p) for p in patterns)]


def _names(spec: ModelSpec, run: Run, listener: Listener) -> list[str]:
    wanted = spec.models or ["*"]
    names = matching_names(run.models, wanted)
    if borrowed := [name for name in names if run.models[name].details.get("borrowed")]:
        problem = f"run {run.number} took {some(borrowed)} from elsewhere"
        if borrowed == names:
            raise SettingError(("run",), f"is wrong: {problem}. Name the run that trained them.")
        listener.note(f"Left out, since {problem}. To have them, name the run that trained them.")
    if not names:
        hint = suggestion(wanted[0], run.models)
        raise SettingError(("models",), f"matches no trained model of run {run.number}. {hint}")
    return [name for name in names if name not in borrowed]


@dataclass(frozen=True)
class _Source:
    run: Run
    rows: Array  # for each of ours, its place in that run
    project: Project
    dataset: Dataset
    listener: Listener
    may_load_models: bool

    @cached_property
    def _own(self) -> Store:
        return Store(self.project.store)

    def model(self, known_as: str, name: str) -> tuple[StoredModel, Store]:
        """It keeps the folds that it was trained on, and the way that its columns were read."""
        record, model = self.run.record, self.run.models[known_as]
        origin = {"folds": record["data"]["folds"], "columns": record["columns"]}
        details = origin | model.details | {"test_file": record["data"]["test"]}
        if (store := find_store(self.run, model, details["folds"], self._own)) is None:
            hint = "Another's run needs their `runs/store` too, beside its output folder."
            raise SettingError(
                ("run",), f"needs {name}, which is no longer whole in the store. {hint}"
            )
        if store is not self._own:
            details["store"] = relative(store.root, self.project.folder)
        # A later run could not find these again by this run's store and rows.
        is_moved = record["data"]["labels"] != self.dataset.fingerprints["labels"]
        details |= {"borrowed": True} if is_moved or store is not self._own else {}
        return replace(model, name=name, details=details), store

    def test_values(self, model: StoredModel, store: Store) -> tuple[StoredModel, Array | None]:
        """As they were stored if they are of these rows, and otherwise predicted once."""
        if (test_file := self.dataset.test_file) is None:
            return replace(model, test=None), None
        is_same, is_theirs = model.details["test_file"] == test_file, store is not self._own
        if is_same or (is_theirs and self._test_rows is not None):
            stored = model.test_values(store)
            if stored is not None:
                return model, stored if is_same else stored[self._test_rows]
        model = replace(model, test=test_file)
        if model.test_values(self._own) is None:
            (self._predict_theirs if is_theirs else self._predict)(model)
        return model, model.test_values(self._own)

    @cached_property
    def _test_rows(self) -> Array | None:
        table = None if self.project.config.data.test is None else self._test_table
        return alignment.rows_of_test(self.run, self.dataset, table)

    @cached_property
    def _test_table(self) -> Table:
        project, dataset = self.project, self.dataset
        table = read_named(project, project.config.data.test, "test", dataset.schema.files)
        is_padded = dataset.test and len(table) != len(dataset.test.ids)
        return without_empty_rows(table) if is_padded else table

    def _predict_theirs(self, model: StoredModel) -> None:
        """Their own classes are never loaded, even if --trust was given for ours."""
        assert self.dataset.test
        ask = (
            f"Ask its owner to run their config with {self.dataset.test.name} as data.test, which "
            "trains nothing, and name that run; or leave the model out with `models`."
        )
        problem = f"{model.name} has no predictions for this test file"
        try:
            self._predict(model, trust=False)
        except UntrustedModelError:
            raise InputError(f"{problem}, and making them would run its code. {ask}") from None
        except EnsembleError as error:
            if not self.may_load_models:
                raise
            why = str(error).partition(". ")[0].removesuffix(".")
            raise InputError(f"{problem}, and cannot make them here: {why}. {ask}") from None

    def _predict(self, model: StoredModel, trust: bool = True) -> None:
        project, schema, listener = self.project, self.dataset.schema, self.listener
        if not self.may_load_models or project.config.data.test is None:
            hint = "Run `ensemble oof`."
            raise InputError(f"{model.name} has no predictions for this test file. {hint}")
        options = replace(project.options, trust=trust and project.options.trust)
        fitted = loaded(model, schema, replace(project, options=options), {})
        lookups = lookups_for(fitted.columns, schema, project)
        table = joined(self._test_table, lookups, schema, listener)
        reader = ColumnReader(table, project.config.data, listener)
        rows = Prepared(Frame.of(reader.follow(list(fitted.columns), "the training file")))
        for fit, own in zip(model.predicting, fitted.fits, strict=True):
            self._own.put_test(fit.key, str(model.test), own.predict(rows, 1))

    def predictions(
        self, model: StoredModel, store: Store, test: Array | None, spec: ModelSpec
    ) -> Predictions:
        ours, entry = self.dataset.workload.folds, store.entry(model.details["folds"])
        theirs = Folds(entry.values, int(entry.values.max()) + 1) if entry else None
        oof = model.oof(store, theirs, self.dataset.task.width) if theirs else None
        if theirs is None or oof is None:
            problem = f"needs {model.name}, which is no longer whole in the store."
            raise SettingError(("run",), problem)
        scored = self.rows[ours.scored]
        if (theirs.labels[0, scored] == UNSCORED).any():
            raise SettingError(("run",), "did not predict every row that these folds score.")
        threshold = next(
            t for t in (spec.threshold, model.spec.get("threshold"), 0.5) if t is not None
        )
        output, identity = model_output(self.dataset.task), model.identity
        made = Predictions(model.name, oof[scored], test, output, "stored", identity)
        made = replace(made, seconds=model.seconds, threshold=threshold)
        return other_folds.placed(made, theirs.labels[0, scored], ours)
