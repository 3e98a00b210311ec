"""Writes a run's files."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.files import atomic, write_json, write_text
from ensemble_cli.core.parallel import beside, in_threads
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.dataset.submissions import file_names
from ensemble_cli.outputs import meta
from ensemble_cli.store.history import RECORD
from ensemble_cli.tables.writing import write_frame, write_table
from ensemble_cli.workflow import record
from ensemble_cli.workflow.blend import Blended, needed_for, weights_table
from ensemble_cli.workflow.resolved import resolved_config
from ensemble_cli.workflow.session import Session, columns_by_kind
from ensemble_cli.workflow.team import Team

_MOST_MODEL_SUBMISSIONS = 20


def write_all(
    session: Session, team: Team, result: Blended, command: str, with_meta: bool
) -> dict[str, Any]:
    """Returns the run's record."""
    draft, metrics = session.output.draft, result.comparison.table(result.submitted)
    resolved, weights = resolved_config(session, team, result), weights_table(result)
    write_frame(draft("metrics.csv"), metrics)
    write_text(draft("resolved.yaml"), resolved)
    if result.submitted:
        write_frame(draft("weights.csv"), weights)
        _write_diversity(session, result)
        _write_states(session, result)
        if session.dataset.submission_rows and session.format.forces_labels:
            session.listener.note("The sample has one column, so the submission holds labels.")
    # Drawing is all Python and the large tables need none, so they share the cores well.
    drawing = partial(_report, session, team, result, metrics, weights, resolved)
    with warnings.catch_warnings(), beside(drawing) as report:  # a thread's filters are everyone's
        if with_meta:
            _write_meta_features(session, team)
        _write_submissions(session, result)
        if page := report():
            write_text(draft("report.html"), page)
    folds = session.dataset.workload.folds.labels[:, : len(session.dataset.train.ids)]
    session.store.put(str(session.fingerprints["folds"]), folds, {})
    session.mark("writing")
    written = record.run_record(session, team, result, command)
    write_json(draft(RECORD), written)
    return written


def _write_meta_features(session: Session, team: Team) -> None:
    for name, parts in meta.tables(session.dataset, list(team.predictions.values())).items():
        write_table(session.output.draft(f"{name}.{session.project.config.meta_format}"), parts)


def _write_diversity(session: Session, result: Blended) -> None:
    assert result.correlations is not None
    names, matrix = result.correlations.index, result.correlations.to_numpy()
    others = (matrix.sum(axis=1) - matrix.diagonal()) / max(len(names) - 1, 1)
    table = pd.DataFrame({"error_correlation": others if len(names) > 1 else np.nan}, names)
    table = table.join(
        pd.Series(result.losses, name="loss_without", dtype=float), how="outer", sort=False
    )
    table = table.assign(ensemble=result.examined).rename_axis("member").reset_index()
    write_frame(session.output.draft("diversity.csv"), table)
    correlations = result.correlations.round(5).reset_index(allow_duplicates=True)
    write_frame(session.output.draft("correlations.csv"), correlations)


def _write_submissions(session: Session, result: Blended) -> None:
    rows, shape, scores = session.dataset.submission_rows, session.format, result.comparison.scores
    if rows is None or result.submitted is None:
        return
    models = [s.predictions.name for s in result.comparison.ranked(models_only=True)]
    models += [name for name in scores if name not in models and name not in result.blends]
    names = file_names([*result.blends, *models[:_MOST_MODEL_SUBMISSIONS]])
    files = {f"submissions/{file}": name for name, file in names.items()}

    def write(item: tuple[str, str]) -> None:
        made: Predictions = result.predictions(item[1])
        fills_sample = item[0] == "submission.csv" and shape.form.classes is not None
        as_labels = made.output == "label" and not shape.wants_labels and not fills_sample
        own = shape.for_labels() if as_labels else shape
        if made.test is not None:
            labels = None if session.task.is_regression else made.decided_test()
            write_table(session.output.draft(item[0]), [own.table(rows, made.test, labels)])

    in_threads(write, (files | {"submission.csv": result.submitted}).items())


def _write_states(session: Session, result: Blended) -> None:
    """What `predict` needs of the submitted ensemble, keyed by each level's place in run.json."""
    places = {name: place for place, name in enumerate(result.blends)}
    arrays: dict[str, Any] = {
        f"{places[blend.predictions.name]}.{key}": value
        for blend in needed_for(result.submitted or "", result)
        for key, value in blend.fitted.state.items()
    }
    arrays |= session.dataset.profile.to_arrays()
    with atomic(session.output.draft("ensemble.npz")) as file:
        np.savez(file, **arrays)


def _report(
    session: Session,
    team: Team,
    result: Blended,
    metrics: pd.DataFrame,
    weights: pd.DataFrame,
    resolved: str,
) -> str | None:
    if result.submitted is None:
        return None
    from ensemble_cli.outputs.report import Findings, render

    assert result.correlations is not None
    climbs = (b for b in result.blends.values() if "picks" in b.fitted.state)
    climb = next((b.fitted for b in climbs), None)
    findings = Findings(
        title=session.project.name,
        target_name=session.dataset.target_name,
        target=session.dataset.workload.scored,
        metric=session.metric,
        metrics=metrics,
        weights=weights,
        submitted=result.predictions(result.submitted),
        reason=result.reason,
        expected=result.expected,
        folds=session.dataset.folds.line,
        models=list(team.predictions.values()),
        fold_scores={name: scores.by_fold for name, scores in result.comparison.scores.items()},
        correlations=result.correlations,
        examined=result.examined,
        losses=result.losses,
        climb=[result.predictions(climb.ensemble.members[i]) for i in climb.state["picks"]]
        if climb
        else [],
        importances=[
            m.details["importance"] for m in team.records.values() if m.details.get("importance")
        ],
        columns=columns_by_kind(session.dataset),
        notes=session.listener.notes,
        config=resolved,
        versions=record.versions(),
    )
    return render(findings)
