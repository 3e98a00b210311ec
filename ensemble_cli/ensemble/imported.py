"""`type: files`: members whose predictions were made elsewhere."""

import glob
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import InputError, SettingError, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import digest
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.prediction_files import read_predictions
from ensemble_cli.ensemble.members import Member, compact, from_outside
from ensemble_cli.metrics import METRICS, Judged, Metric


@dataclass(frozen=True)
class Pair:
    name: str
    oof: str
    test: str | None
    entry: str


def find_pairs(
    name: str,
    project: Project,
    dataset: Dataset,
    listener: Listener,
    check_file: Callable[[Path], None],
) -> list[Pair]:
    spec = project.config.models[name]
    if spec.oof is None:
        raise SettingError(("oof",), "is required: the file of out-of-fold predictions.")
    has_test = dataset.test is not None
    if has_test and spec.test is None:
        raise SettingError(("test",), "is required, since the run has test rows. Add it.")
    if spec.test and not has_test:
        listener.note(f"{name}: with no data.test or sample, its test files are not read.")
    oofs = _matching(spec.oof, project, "oof")
    tests = _matching(spec.test, project, "test") if spec.test and has_test else None
    if tests is not None and (lone := sorted(oofs.keys() ^ tests.keys())):
        files = some((oofs | tests)[star] for star in lone)
        raise SettingError(("test",), f"and oof must pair up by their *, but {files} has no match.")
    for file in (*oofs.values(), *(tests or {}).values()):
        check_file(project.path(file))
    return [
        Pair(f"{name}_{star}" if star else name, oof, tests[star] if tests else None, name)
        for star, oof in oofs.items()
    ]


def _matching(pattern: str, project: Project, key: str) -> dict[str, str]:
    """Each file, by what the stars matched."""
    pieces = str(Path(os.path.expanduser(pattern))).split("*")  # noqa: PTH111
    shape = re.compile("(.*)".join(map(re.escape, pieces)))
    found = sorted(glob.glob("*".join(map(glob.escape, pieces)), root_dir=project.folder))  # noqa: PTH207
    if not found:
        raise SettingError((key,), f"is {pattern!r}, which matches no file in {project.folder}.")
    return {"_".join(match.groups()): file for file in found if (match := shape.fullmatch(file))}


def import_pair(
    pair: Pair,
    project: Project,
    dataset: Dataset,
    metric: Metric,
    listener: Listener,
    is_huge: bool,
) -> Member:
    task, path, spec = dataset.task, project.path, project.config.models[pair.entry]
    folds, is_ordinal = dataset.workload.folds, metric.ordinal and task.kind == "multiclass"
    read = partial(
        read_predictions, task=task, target_name=dataset.targets[0], is_ordinal=is_ordinal
    )
    oof = read(path(pair.oof), pair.oof, dataset.train, folds.scored, truth=dataset.workload.scored)
    test = None
    if pair.test and dataset.test:
        rows = dataset.test.file_rows
        test = read(path(pair.test), pair.test, dataset.test, rows, truth=None)
        if (test.output == "label") != (oof.output == "label") and len(rows) > 20:
            problem = (
                f"{pair.oof} holds {oof.output} predictions and {pair.test} {test.output} ones."
            )
            raise InputError(f"{problem} Save both as probabilities.")
    if oof.folds is None and folds.keep_rows_apart:
        listener.note(
            "Imported predictions with no `fold` column cannot be checked. They flatter unless "
            f"they were made on folds like these: {dataset.folds.text}."
        )
    other_folds = oof.folds is not None and not folds.same_as(oof.folds)
    values, on_test = compact(oof.values, is_huge), compact(test.values, is_huge) if test else None
    output = "score" if test and test.output == "score" else oof.output
    identity = digest(values, on_test, other_folds)
    made = Predictions(pair.name, values, on_test, output, "files", identity, other_folds)
    made = made if spec.threshold is None else replace(made, threshold=spec.threshold)
    return from_outside(made, pair.entry, spec)


def _unexplained(values: Array, target: Target) -> float:
    """By rank for classes, so that a member is not suspected for being better calibrated."""
    return 1 - METRICS["r2" if target.task.is_regression else "auc"](Judged(target, values))


def look_in_sample(members: list[Predictions], target: Target) -> list[str]:
    """Imported members whose error is too far below the others', or too near zero, to be honest."""
    if not any(member.origin == "files" for member in members):
        return []
    rows = slice(None, None, len(target) // 50_000 + 1)
    sample = target.take(rows)
    errors = {member.name: _unexplained(member.oof[rows], sample) for member in members}
    trained = [errors[m.name] for m in members if m.origin != "files"]

    def bar(name: str) -> float:
        others = [error for other, error in errors.items() if other != name]
        if not others:
            return 0.002
        return float(0.5 * min([*trained, np.median(others)]))

    return [m.name for m in members if m.origin == "files" and errors[m.name] < bar(m.name)]
