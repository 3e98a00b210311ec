"""Writes a run's tables and its report."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_cli.config.project import Project
from ensemble_cli.core.files import atomic, write_text
from ensemble_cli.core.parallel import beside, in_threads
from ensemble_cli.dataset.submissions import Format, file_names
from ensemble_cli.ensemble import record
from ensemble_cli.ensemble.diversity import Diversity
from ensemble_cli.ensemble.result import Blended, RunResult
from ensemble_cli.ensemble.submitted import Submitted
from ensemble_cli.outputs import meta
from ensemble_cli.outputs.manifest import OOF, REPORT
from ensemble_cli.outputs.resolved import resolved_config
from ensemble_cli.store.history import ARRAYS, SUBMISSION
from ensemble_cli.tables.writing import write_frame, write_table

_MOST_MODEL_SUBMISSIONS = 20

Place = Callable[[str], Path]  # where a file of that name goes


def write_all(
    project: Project, result: RunResult, blended: Blended, place: Place, with_meta: bool
) -> None:
    resolved = resolved_config(project, result, blended.ensembles)
    write_frame(place("metrics.csv"), result.metrics)
    write_text(place("resolved.yaml"), resolved)
    submitted = result.verdict and Submitted.of(result.verdict.submitted, blended)
    if submitted and blended.diversity:
        write_frame(place("weights.csv"), result.weights)
        _write_diversity(blended.diversity, place)
        with atomic(place(ARRAYS)) as file:
            np.savez(file, **record.arrays(result, blended))
    # Drawing is all Python and the large tables need none, so they share the cores well.
    drawing = partial(_report, project.name, result, blended, resolved)
    with warnings.catch_warnings(), beside(drawing) as report:  # a thread's filters are everyone's
        tables = meta.tables(result.dataset, result.models.predictions) if with_meta else {}
        for name, parts in tables.items():
            write_table(place(f"{name}.{project.config.meta_format}"), parts)
        if submitted:
            write_table(place(OOF), meta.oof_table(result.dataset, submitted.values))
        _write_submissions(result, blended, place)
        if page := report():
            write_text(place(REPORT), page)


def _write_diversity(found: Diversity, place: Place) -> None:
    names, matrix = found.correlations.index, found.correlations.to_numpy()
    others = (matrix.sum(axis=1) - matrix.diagonal()) / max(len(names) - 1, 1)
    table = pd.DataFrame({"error_correlation": others if len(names) > 1 else np.nan}, names)
    losses = pd.Series(found.losses, name="loss_without", dtype=float)
    table = table.join(losses, how="outer", sort=False)
    table = table.assign(ensemble=found.examined).rename_axis("member").reset_index()
    write_frame(place("diversity.csv"), table)
    correlations = found.correlations.round(5).reset_index(allow_duplicates=True)
    write_frame(place("correlations.csv"), correlations)


def _write_submissions(result: RunResult, blended: Blended, place: Place) -> None:
    rows, shape = result.dataset.submission_rows, Format.of(result.dataset, result.metric)
    if rows is None or result.submission is None:
        return
    ranked = (scores.predictions.name for scores in blended.comparison.ranked(models_only=True))
    models = list(dict.fromkeys([*ranked, *result.models.done]))[:_MOST_MODEL_SUBMISSIONS]

    def write(item: tuple[str, str]) -> None:
        made = blended.comparison.scores[item[0]].predictions
        own = shape.for_labels() if made.output == "label" and not shape.wants_labels else shape
        if made.test is not None:
            table = own.table(rows, made.test, made.decided_test(shape.task))
            write_table(place(f"submissions/{item[1]}"), [table])

    write_table(place(SUBMISSION), [result.submission])
    in_threads(write, file_names([*blended.ensembles.done, *models]).items())


def _report(title: str, result: RunResult, blended: Blended, resolved: str) -> str | None:
    if result.verdict is None:
        return None
    from ensemble_cli.outputs.report import Findings, render

    return render(Findings.of(title, result, blended, resolved))
