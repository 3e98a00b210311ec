"""`type: stored`: the models of an earlier run, whatever has changed since."""

from dataclasses import replace
from fnmatch import fnmatchcase

import pandas as pd

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, SettingError, suggestion
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.dataset.folds import UNSCORED, Folds
from ensemble_cli.dataset.inputs import read_named
from ensemble_cli.store.history import History, Run
from ensemble_cli.store.members import Member
from ensemble_cli.tables.remarks import without_empty_rows
from ensemble_cli.workflow.frames import Frames, columns_of
from ensemble_cli.workflow.loaded import load_parts
from ensemble_cli.workflow.session import Session


def recall(
    name: str, spec: ModelSpec, session: Session, may_load_models: bool
) -> list[tuple[Member, Predictions]]:
    run = _run(spec, session)
    names = [
        m for m in run.members if any(m == p or fnmatchcase(m, p) for p in spec.models or ["*"])
    ]
    if not names:
        hint = suggestion((spec.models or [""])[0], run.members)
        raise SettingError(("models",), f"matches no trained model of run {run.number}. {hint}")
    members = [_with_origin(run.members[model], f"{name}_{model}", run) for model in names]
    members = [_with_test(member, session, may_load_models) for member in members]
    return [(member, _predictions(member, spec, session)) for member in members]


def _run(spec: ModelSpec, session: Session) -> Run:
    if spec.run is None:
        raise SettingError(("run",), "is required: a number from `ensemble history`.")
    project = session.project
    try:
        run = History(project.path(spec.output) if spec.output else project.output).run(spec.run)
    except InputError as error:
        raise SettingError(("run",), f"is wrong. {error}") from None
    if run.record["data"]["labels"] != session.fingerprints["labels"]:
        problem = f"is {run.number}, which had other training rows or labels."
        raise SettingError(("run",), f"{problem} `ensemble history --models` lists those that fit.")
    return run


def _with_origin(member: Member, name: str, run: Run) -> Member:
    """It keeps the folds that it was trained on, and the way that its columns were read."""
    origin = {"folds": run.record["data"]["folds"], "columns": run.record["columns"]}
    details = origin | member.details | {"test_file": run.record["data"]["test"]}
    return replace(member, name=name, details=details)


def _with_test(member: Member, session: Session, may_load_models: bool) -> Member:
    store, test_file, source = (
        session.store,
        session.dataset.test_file,
        session.project.config.data.test,
    )
    if test_file is None:
        return replace(member, test=None)
    if member.details["test_file"] == test_file and member.test_values(store) is not None:
        return member
    member = replace(member, test=test_file)
    if member.test_values(store) is None:
        if not may_load_models or source is None:
            raise InputError(
                f"{member.name} has no predictions for this test file. Run `ensemble oof`."
            )
        frame = _test_frame(member, session)
        for part, model in load_parts(member, store):
            store.put_test(part.key, test_file, model.predict(frame, 1))
    return member


def _test_frame(member: Member, session: Session) -> pd.DataFrame:
    spec, dataset = session.project.config.data, session.dataset
    table = read_named(session.project, spec.test, "test", dataset.schema.files)
    if dataset.test and len(table) != len(dataset.test.ids):
        table = without_empty_rows(table)
    return Frames(table, spec, session.listener).of(columns_of(member, dataset.schema))


def _predictions(member: Member, spec: ModelSpec, session: Session) -> Predictions:
    ours, entry = session.dataset.workload.folds, session.store.entry(member.details["folds"])
    theirs = Folds(entry.values, int(entry.values.max()) + 1) if entry else None
    oof = member.oof(session.store, theirs, session.task.width) if theirs else None
    if theirs is None or oof is None:
        raise SettingError(("run",), f"needs {member.name}, which is no longer whole in the store.")
    if (theirs.labels[0, ours.scored] == UNSCORED).any():
        raise SettingError(("run",), "did not predict every row that these folds score.")
    test = member.test_values(session.store)
    return Predictions(
        member.name,
        session.compact(oof[ours.scored]),
        None if test is None else session.compact(test),
        model_output(session.task),
        "stored",
        member.identity,
        not ours.same_as(theirs.labels[0, ours.scored]),
        member.seconds,
        next(t for t in (spec.threshold, member.spec.get("threshold"), 0.5) if t is not None),
    )
