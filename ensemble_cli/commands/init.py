"""`init`: writes a config from what a competition's folder holds."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ensemble_cli.commands import reading
from ensemble_cli.config.document import parse
from ensemble_cli.config.project import load_project
from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError, SettingError, some
from ensemble_cli.core.events import Listener, printable
from ensemble_cli.core.files import write_text
from ensemble_cli.dataset.codes import likely_codes
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.discovery import Files, find_files
from ensemble_cli.dataset.identity import find_id
from ensemble_cli.dataset.inputs import following_options, for_submissions
from ensemble_cli.dataset.sample import without_row_numbers
from ensemble_cli.dataset.survey.evidence import Evidence, paired
from ensemble_cli.dataset.survey.giveaways import giveaways
from ensemble_cli.tables.header import NoHeaderError
from ensemble_cli.tables.levels import as_number, positions
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.remarks import without_empty_rows
from ensemble_cli.tables.table import FileOptions, Table, loose

_USUAL_TARGETS = ("target", "label", "y", "class", "outcome")


@dataclass(frozen=True)
class Guess:
    value: str
    why: str


def init(
    place: Path,
    target: str | None,
    metric: str | None,
    task: str | None,
    config: Path,
    listener: Listener,
) -> None:
    if config.exists():
        raise InputError(f"{config} exists, and is never overwritten. Name another with -o.")
    files = find_files(place)
    spec, train = _training_file(files.train, target, listener)
    following = following_options(train, spec)
    test = read_table(files.test, options=following) if files.test else None
    files, sample = _with_sample(files, test, for_submissions(following))
    guessed = _target(train, test, sample, target)
    data: dict[str, Any] = _paths(files, config.absolute().parent) | {"target": guessed.value}
    data |= {"header": False} if spec.header is False else {}
    if id_name := find_id(train, test, sample, guessed.value):
        data["id"] = id_name
    tables = {"train": train, "test": test, "sample_submission": sample}
    try:
        project = load_project({"data": data | tables, "metric": metric, "task": task})
        dataset, usual = reading.read(project, listener)
    except SettingError as error:
        raise InputError(str(error).replace("`task: regression`", "--task regression")) from None
    likely = Guess(usual.name, "as given") if metric else _metric(dataset, usual.name, sample)
    reading.describe(project, dataset, replace(usual, name=likely.value), listener)
    listener.say(f"The target is {guessed.value}: {guessed.why}.")
    listener.say(f"The metric is {likely.value}: {likely.why}.")
    advice = _advice(dataset, listener)
    write_text(config, _text(data, guessed, dataset, likely, advice))


def _training_file(path: Path, target: str | None, listener: Listener) -> tuple[DataSpec, Table]:
    spec = DataSpec(train=path, target=target or "")
    try:
        return spec, read_table(path, options=FileOptions(header=None, for_training=True))
    except NoHeaderError:
        train = read_table(path, options=FileOptions(header=False, for_training=True))
    problem = f"{path} has no header, so its columns are c1 to {train.columns[-1]} (data.header)."
    if not train.find(target):
        raise InputError(f"{problem} Give one of them as --target.")
    listener.note(problem)
    return spec.model_copy(update={"header": False}), train


def _with_sample(
    files: Files, test: Table | None, options: FileOptions
) -> tuple[Files, Table | None]:
    """A file that is not clearly named must have the shape of a sample for this test file."""
    if test is None:
        return replace(files, sample=None), None
    if files.sample:
        return files, without_row_numbers(read_table(files.sample, options=options))
    for path in files.perhaps_samples:
        with suppress(InputError):
            sample = without_row_numbers(read_table(path, options=options))
            shared = sum(test.find(column) is not None for column in sample.columns)
            fits = len(sample) in (len(test), len(without_empty_rows(test)))
            if (
                fits
                and shared < len(sample.columns)
                and (shared < len(test.columns) or shared == 1)
            ):
                return replace(files, sample=path), sample
    return files, None


def _advice(dataset: Dataset, listener: Listener) -> list[str]:
    """Settings that only the user can confirm, as commented lines under `data`."""
    workload, lines = dataset.workload, []
    if suspects := giveaways(Evidence(paired(workload.features, None, True), workload.target)):
        listener.note(f"Alone, {some(suspects)} gives the target away. If it leaks, drop it.")
        lines.append(f"  # drop: [{', '.join(map(_scalar, suspects))}]  # gives the target away")
    if codes := likely_codes(workload.features):
        listener.note(f"Numbers that may be codes: {some(codes)}. See data.categorical.")
        lines.append(f"  # categorical: [{', '.join(map(_scalar, codes))}]  # if they are codes")
    return lines


def _paths(files: Files, base: Path) -> dict[str, str]:
    named = {"train": files.train, "test": files.test, "sample_submission": files.sample}
    return {
        key: Path(os.path.relpath(path, base)).as_posix() for key, path in named.items() if path
    }


def _target(train: Table, test: Table | None, sample: Table | None, given: str | None) -> Guess:
    if given is not None:
        if (found := train.find(given)) is None:
            raise InputError(f"--target is wrong: {train.absent(given)}")
        return Guess(found, "as given")
    options = [
        c for c in train.columns if not (test and _has_values(test, c)) and c != "Unnamed: 0"
    ]
    asked = [loose(name) for name in sample.columns[1:] or sample.columns] if sample else []
    named = [c for c in options if loose(c) in asked]
    if len(named) > 1:
        problem = f"The sample asks for {some(named)}, but a config has one target."
        raise InputError(f"{problem} Write one config for each, with --target.")
    prefixed = [c for c in options if len(asked) > 1 and all(a.startswith(loose(c)) for a in asked)]
    for found_by, why in (
        (named or prefixed, "the sample asks for it"),
        (options if test else [], "the test file lacks it"),
        (
            [
                c
                for c in options
                if c.lower() in _USUAL_TARGETS and (test or c.lower() in _USUAL_TARGETS[:2])
            ],
            "by its name",
        ),
    ):
        if len(found_by) == 1:
            return Guess(found_by[0], why)
    choices = some(options or train.columns, 30)
    raise InputError(f"Cannot tell which column to predict. Give --target, one of: {choices}.")


def _has_values(table: Table, name: str) -> bool:
    if (column := table.find(name)) is None:
        return False
    first, blanks = table.cells[column][0].as_py(), ("", "?", "NA", None)
    if first not in blanks:
        return True
    return any(cell not in blanks for cell in table.text(column).unique()[:4].to_pylist())


def _metric(dataset: Dataset, usual: str, sample: Table | None) -> Guess:
    form, classes = dataset.form, dataset.task.classes
    advice = "check it against the competition's rules"
    if sample and classes and form.classes is None:
        shown = sample.text(form.columns[0]).unique()[:2000].to_pylist()
        listed = shown[0].split()
        if len(listed) > 1 and (positions(listed, classes) >= 0).all():
            return Guess(
                f"map@{len(listed)}", f"the sample lists {len(listed)} labels a row; {advice}"
            )
        all_labels = (positions(shown, form.spellings) >= 0).all()
        placeholder = len(shown) == 1 and as_number(shown[0]) is not None
        if len(classes) > 2 or (all_labels and not placeholder):
            return Guess("accuracy", f"the sample holds labels; {advice}")
    return Guess(usual, f"the usual one for {dataset.task.kind}; {advice}")


def _scalar(text: str | bool) -> str:
    """Bare where YAML would read it back unchanged, and else quoted."""
    if isinstance(text, bool):
        return str(text).lower()
    bare = re.fullmatch(r"[\w./][\w./@ -]*", text) and parse(text, "")[0] == text
    return text if bare else json.dumps(text, ensure_ascii=printable(text) != text)


def _text(
    data: dict[str, Any], target: Guess, dataset: Dataset, metric: Guess, advice: list[str]
) -> str:
    folds = dataset.folds
    remarks = {"target": f"  # {target.why}", "id": "  # never a feature, unless it is a date"}
    lines = ["# Paths are relative to this file. Next: ensemble run", "data:"]
    lines += [f"  {key}: {_scalar(value)}{remarks.get(key, '')}" for key, value in data.items()]
    lines += [
        *advice,
        f"task: {dataset.task.kind}",
        f"metric: {_scalar(metric.value)}  # {metric.why}",
        f"folds: {folds.text}  # {printable(folds.why)}",
        "# time_limit: 600  # seconds; more time gives a better result",
        "",
        "# With no models, a built-in portfolio is trained. To choose your own:",
        "# models:",
        "#   lgbm: {type: lightgbm, params: {n_estimators: 2000}, early_stopping: 100}",
        "#   net: {type: neural_net}",
    ]
    return "\n".join(lines) + "\n"
