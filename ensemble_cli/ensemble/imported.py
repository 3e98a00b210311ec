"""`type: files`: members whose predictions were made elsewhere."""

import glob
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, SettingError, some, suggestion
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import digest
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.dataset import Dataset, Side
from ensemble_cli.dataset.prediction_files import Imported, PredictionFile
from ensemble_cli.ensemble import other_folds
from ensemble_cli.ensemble.members import Member, compact, from_outside
from ensemble_cli.ensemble.recalled import matching_names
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
    is_huge: bool,
) -> list[Member]:
    """One member or, from tables of meta-features, one for each model."""
    spec, folds = project.config.models[pair.entry], dataset.workload.folds
    is_ordinal = metric.ordinal and dataset.task.kind == "multiclass"

    def file(name: str, side: Side, rows: Array) -> PredictionFile:
        targets = dataset.leading_names[2:]
        return PredictionFile(
            project.path(name), name, side, rows, dataset.task, targets, is_ordinal
        )

    oofs = file(pair.oof, dataset.train, folds.scored).out_of_fold(dataset.workload.scored)
    names, tests = _wanted(list(oofs), pair, spec), {}
    if pair.test and dataset.test:
        tests = file(pair.test, dataset.test, dataset.test.file_rows).on_test(names)
    members = []
    for name in names:
        made = _predictions(pair, name, oofs[name], tests.get(name), is_huge)
        made = made if spec.threshold is None else replace(made, threshold=spec.threshold)
        if oofs[name].folds is not None or not spec.same_folds:
            made = other_folds.placed(made, oofs[name].folds, folds)
        identity = digest(made.oof, made.test, made.other_folds, made.flatters)
        members.append(from_outside(replace(made, identity=identity), pair.entry, spec))
    return members


def _wanted(names: list[str], pair: Pair, spec: ModelSpec) -> list[str]:
    if spec.models is None:
        return names
    key = ("models", pair.entry, "models")
    if names == [""]:
        raise SettingError(key, f"does not apply, since {pair.oof} has one model. Remove it.")
    if not (found := matching_names(names, spec.models)):
        hint = suggestion(some(spec.models), names)
        raise SettingError(key, f"matches no model of {pair.oof}. {hint}")
    return found


def _predictions(
    pair: Pair, model: str, oof: Imported, test: Imported | None, is_huge: bool
) -> Predictions:
    output = "score" if test and test.output == "score" else oof.output
    if test and (test.output, output) == ("probability", "label") and oof.folds is not None:
        output = "probability"  # of a tree, whose folds' mean is not all 0 and 1
    elif test and (test.output == "label") != (oof.output == "label") and len(test.values) > 20:
        problem = f"{pair.oof} holds {oof.output} predictions and {pair.test} {test.output} ones."
        raise InputError(f"{problem} Save both as probabilities.")
    values, on_test = compact(oof.values, is_huge), compact(test.values, is_huge) if test else None
    name = f"{pair.name}_{model}" if model else pair.name
    return Predictions(name, values, on_test, output, "files")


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
