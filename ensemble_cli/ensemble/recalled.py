"""`type: stored`: the models of an earlier run, whatever has changed since."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, SettingError, suggestion
from ensemble_cli.core.events import Listener
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.folds import UNSCORED, Folds
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.dataset.inputs import read_named
from ensemble_cli.dataset.lookups import joined
from ensemble_cli.ensemble.members import Member, from_outside
from ensemble_cli.ensemble.restoring import loaded, lookups_for
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import History, Run
from ensemble_cli.store.models import StoredModel
from ensemble_cli.tables.remarks import without_empty_rows


def recall(
    name: str, project: Project, dataset: Dataset, listener: Listener, may_load_models: bool
) -> Iterator[Member]:
    spec, store = project.config.models[name], Store(project.store)
    run, wanted = _run(spec, project, dataset), spec.models or ["*"]
    if not (names := [m for m in run.models if any(m == p or fnmatchcase(m, p) for p in wanted)]):
        hint = suggestion(wanted[0], run.models)
        raise SettingError(("models",), f"matches no trained model of run {run.number}. {hint}")
    for model in (_with_origin(run.models[own], f"{name}_{own}", run) for own in names):
        is_same = model.details["test_file"] == dataset.test_file
        if not (is_same and model.test_values(store) is not None):
            model = replace(model, test=dataset.test_file)
        if model.test and model.test_values(store) is None:
            if not may_load_models or project.config.data.test is None:
                hint = "Run `ensemble oof`."
                raise InputError(f"{model.name} has no predictions for this test file. {hint}")
            _predict_test(model, project, dataset, listener)
        yield from_outside(_predictions(model, spec, dataset, store), name, spec, model)


def _run(spec: ModelSpec, project: Project, dataset: Dataset) -> Run:
    if spec.run is None:
        raise SettingError(("run",), "is required: a number from `ensemble history`.")
    try:
        run = History(project.path(spec.output) if spec.output else project.output).run(spec.run)
    except InputError as error:
        raise SettingError(("run",), f"is wrong. {error}") from None
    if run.record["data"]["labels"] != dataset.fingerprints["labels"]:
        problem = f"is {run.number}, which had other training rows or labels."
        raise SettingError(("run",), f"{problem} `ensemble history --models` lists those that fit.")
    return run


def _with_origin(member: StoredModel, name: str, run: Run) -> StoredModel:
    """It keeps the folds that it was trained on, and the way that its columns were read."""
    origin = {"folds": run.record["data"]["folds"], "columns": run.record["columns"]}
    details = origin | member.details | {"test_file": run.record["data"]["test"]}
    return replace(member, name=name, details=details)


def _predict_test(
    model: StoredModel, project: Project, dataset: Dataset, listener: Listener
) -> None:
    spec, fitted = project.config.data, loaded(model, dataset.schema, project, {})
    table = read_named(project, spec.test, "test", dataset.schema.files)
    if dataset.test and len(table) != len(dataset.test.ids):
        table = without_empty_rows(table)
    lookups = lookups_for(fitted.columns, dataset.schema, project)
    table = joined(table, lookups, dataset.schema, listener)
    frame = ColumnReader(table, spec, listener).follow(list(fitted.columns), "the training file")
    rows, store = Prepared(Frame.of(frame)), Store(project.store)
    for fit, own in zip(model.predicting, fitted.fits, strict=True):
        store.put_test(fit.key, str(model.test), own.predict(rows, 1))


def _predictions(
    member: StoredModel, spec: ModelSpec, dataset: Dataset, store: Store
) -> Predictions:
    ours, entry = dataset.workload.folds, store.entry(member.details["folds"])
    theirs = Folds(entry.values, int(entry.values.max()) + 1) if entry else None
    oof = member.oof(store, theirs, dataset.task.width) if theirs else None
    if theirs is None or oof is None:
        raise SettingError(("run",), f"needs {member.name}, which is no longer whole in the store.")
    if (theirs.labels[0, ours.scored] == UNSCORED).any():
        raise SettingError(("run",), "did not predict every row that these folds score.")
    return Predictions(
        member.name,
        oof[ours.scored],
        member.test_values(store),
        model_output(dataset.task),
        "stored",
        member.identity,
        not ours.same_as(theirs.labels[0, ours.scored]),
        member.seconds,
        next(t for t in (spec.threshold, member.spec.get("threshold"), 0.5) if t is not None),
    )
