"""`init`: writes a config from what a competition's folder holds."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ensemble_cli.commands import reading
from ensemble_cli.commands.guesses import Guess, guess_metric, guess_targets
from ensemble_cli.config.document import parse
from ensemble_cli.config.project import Project, load_project
from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError, SettingError, some
from ensemble_cli.core.events import Listener, printable
from ensemble_cli.core.files import write_text
from ensemble_cli.dataset.codes import likely_codes
from ensemble_cli.dataset.companions import Side, find_companions, side_key
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.discovery import Files, find_files
from ensemble_cli.dataset.identity import find_id
from ensemble_cli.dataset.inputs import following_options, for_submissions
from ensemble_cli.dataset.sample import key_columns, without_row_numbers
from ensemble_cli.dataset.survey.evidence import Evidence, paired
from ensemble_cli.dataset.survey.giveaways import giveaways
from ensemble_cli.metrics import Metric
from ensemble_cli.tables.header import NoHeaderError
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.remarks import without_empty_rows
from ensemble_cli.tables.table import FileOptions, Table

_ADVICE = "check it against the competition's rules"

Read = tuple[Project, Dataset, Metric]
Ask = Callable[[str, str], str]  # a question and its default, to the answer


@dataclass(frozen=True)
class Wishes:
    """The options of `init`. `ask` is None where nobody can answer."""

    targets: list[str]
    metric: str | None
    task: str | None
    ask: Ask | None = None


def init(place: Path, wishes: Wishes, config: Path, listener: Listener) -> None:
    if config.exists():
        raise InputError(f"{config} exists, and is never overwritten. Name another with -o.")
    download = _Download(find_files(place), wishes.targets, config.absolute().parent, listener)
    project, dataset, metric = download.read(wishes, listener)
    chosen = Guess(metric.name, "as given")
    if not wishes.metric:
        guess = guess_metric(dataset, metric.name, download.sample)
        chosen = replace(guess, why=f"a guess, since {guess.why}; {_ADVICE}")
        if wishes.ask:
            project, dataset, metric = _asked(download, wishes, guess.value, listener)
            chosen = Guess(metric.name, "as given")
    reading.describe(project, dataset, replace(metric, name=chosen.value), listener)
    targets = download.targets
    which = "targets are" if len(targets.value) > 1 else "target is"
    listener.say(f"The {which} {some(targets.value)}: {targets.why}.")
    listener.say(f"The metric is {chosen.value}: {chosen.why}.")
    advice = [*download.advice(listener), *_advice(dataset, metric, listener)]
    write_text(config, _text(download.data, targets, dataset, chosen, advice))


def _asked(download: "_Download", wishes: Wishes, guess: str, listener: Listener) -> Read:
    assert wishes.ask
    while True:
        answer = wishes.ask("The files do not say how the competition is scored. Metric", guess)
        try:
            return download.read(replace(wishes, metric=answer.strip()), listener)
        except InputError as error:
            listener.say(str(error))


class _Download:
    """A competition's files, and the config's `data` for them."""

    def __init__(self, files: Files, given: list[str], base: Path, listener: Listener) -> None:
        self.base, (spec, train) = base, _training_file(files.train, given, listener)
        following = following_options(train, spec)
        test = read_table(files.test, options=following) if files.test else None
        files, self.sample = _with_sample(files, test, for_submissions(following))
        labels = _labels(files.labels, train, self.sample, given)
        self.targets = guess_targets(train, labels, test, self.sample, given)
        self.train, self.tables = (
            train,
            {"train": train, "test": test, "sample_submission": self.sample},
        )
        self.found = find_companions(files.others, train, test, names := self.targets.value)
        if labels and files.labels:
            shared = [name for name in train.columns if labels.find(name)]
            self.found.sides.insert(0, Side([files.labels], side_key(labels, shared)))
        paths = {"train": files.train, "test": files.test, "sample_submission": files.sample}
        self.data: dict[str, Any] = {key: self._near(path) for key, path in paths.items() if path}
        self.data |= {"target": names[0] if len(names) == 1 else names}
        self.data |= {"header": False} if spec.header is False else {}
        if id_name := _id(train, test, self.sample, names):
            self.data["id"] = id_name
        if self.found.sides:
            self.data["join"] = [self._join(side) for side in self.found.sides]

    def _near(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.base)).as_posix()

    def _join(self, side: Side) -> dict[str, Any]:
        files = [self._near(path) for path in side.paths]
        return {"file": _bare(files)} | ({"by": _bare(side.by)} if side.by else {})

    def read(self, wishes: Wishes, listener: Listener) -> Read:
        """A side table that cannot be joined as it is stays out, so that the rest can run."""
        settings = {"metric": wishes.metric, "task": wishes.task, "root": str(self.base)}
        try:
            project = load_project({"data": self.data | self.tables} | settings)
            return project, *reading.read(project, listener)
        except SettingError as error:
            if error.path[:2] != ("data", "join") or not self._drop_join(error):
                raise InputError(
                    str(error).replace("`task: regression`", "--task regression")
                ) from None
        return self.read(wishes, listener)

    def _drop_join(self, error: SettingError) -> bool:
        place, has_target = error.path[2], self.train.find(self.targets.value[0])
        if not isinstance(place, int) or not (place or has_target):
            return False
        self.found.unused[self.found.sides.pop(place).paths[0].name] = (
            f"its key {error.problem.rstrip('.')}"
        )
        self.data["join"].pop(place)
        return True

    def advice(self, listener: Listener) -> list[str]:
        for side in self.found.sides:
            by = f"by {some(side.by)}" if side.by else "row by row"
            listener.say(f"Joined {some(path.name for path in side.paths)} {by}.")
        for name, why in self.found.unused.items():
            listener.say(f"{name} is not used: {why}. See data.join.")
        if not (extras := [self._near(path) for path in self.found.extras]):
            return []
        listener.note(f"{some(extras)} has more labelled rows. To learn from them, see data.extra.")
        return [f"  # extra: {_value(extras)}  # more training rows, which are never scored"]


def _bare(items: list[str]) -> str | list[str]:
    return items[0] if len(items) == 1 else items


def _labels(
    path: Path | None, train: Table, sample: Table | None, given: list[str]
) -> Table | None:
    """Not if the training file has the target itself."""
    wanted = given or (sample.columns[-1:] if sample else [])
    return read_table(path) if path and not any(map(train.find, wanted)) else None


def _id(train: Table, test: Table | None, sample: Table | None, targets: list[str]) -> Any:
    keys = sample and test and key_columns(sample, test, train, targets)
    return find_id(train, test, sample, targets) or (keys and [train.find(k) or k for k in keys])


def _training_file(path: Path, targets: list[str], listener: Listener) -> tuple[DataSpec, Table]:
    spec = DataSpec(train=path, target=targets or "")
    try:
        return spec, read_table(path, options=FileOptions(header=None, for_training=True))
    except NoHeaderError:
        train = read_table(path, options=FileOptions(header=False, for_training=True))
    problem = f"{path} has no header, so its columns are c1 to {train.columns[-1]} (data.header)."
    if not any(map(train.find, targets)):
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


def _advice(dataset: Dataset, metric: Metric, listener: Listener) -> list[str]:
    """Settings that only the user can confirm, as commented lines under `data`."""
    workload, lines = dataset.workload, []
    if suspects := giveaways(
        Evidence(paired(workload.features, None, True), workload.target.as_one())
    ):
        listener.note(f"Alone, {some(suspects)} gives the target away. If it leaks, drop it.")
        lines.append(f"  # drop: {_value(suspects)}  # gives the target away")
    if codes := likely_codes(workload.features):
        listener.note(f"Numbers that may be codes: {some(codes)}. See data.categorical.")
        lines.append(f"  # categorical: {_value(codes)}  # if they are codes")
    if reading.shows_whole_numbers(dataset) and not metric.whole:
        listener.note("The sample has whole numbers. If the competition insists, see data.whole.")
        lines.append("  # whole: true  # if the competition takes only whole numbers")
    return lines


def _value(value: Any) -> str:
    """On one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_value(own)}" for key, own in value.items()) + "}"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list) else _scalar(value)


def _scalar(text: str | bool) -> str:
    """Bare where YAML would read it back unchanged, and else quoted."""
    if isinstance(text, bool):
        return str(text).lower()
    bare = re.fullmatch(r"[\w./][\w./@ -]*", text) and parse(text, "")[0] == text
    return text if bare else json.dumps(text, ensure_ascii=printable(text) != text)


def _text(
    data: dict[str, Any],
    target: Guess[list[str]],
    dataset: Dataset,
    metric: Guess[str],
    advice: list[str],
) -> str:
    folds = dataset.folds
    about_id = (
        "a key, whose columns stay features"
        if isinstance(data.get("id"), list)
        else "never a feature, unless it is a date"
    )
    remarks = {"target": f"  # {target.why}", "id": f"  # {about_id}"}
    lines = ["# Paths are relative to this file. Next: ensemble run", "data:"]
    lines += [
        f"  {key}: {_value(data[key])}{remarks.get(key, '')}" for key in data if key != "join"
    ]
    if joins := data.get("join"):
        lines += ["  join:", *(f"    - {_value(join)}" for join in joins)]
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
