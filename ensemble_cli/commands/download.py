"""A competition's files, and the config's `data` for them."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ensemble_cli.commands import reading
from ensemble_cli.commands.guesses import guess_targets
from ensemble_cli.config.project import Project, load_project
from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError, SettingError, some
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.companions import Side, find_companions, labels_key
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.discovery import Files
from ensemble_cli.dataset.identity import find_id
from ensemble_cli.dataset.inputs import following_options, for_submissions
from ensemble_cli.dataset.labels import UnorderedError
from ensemble_cli.dataset.sample import key_columns, without_row_numbers
from ensemble_cli.dataset.scales import in_usual_order
from ensemble_cli.metrics import Metric
from ensemble_cli.tables.header import NoHeaderError
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.remarks import without_empty_rows
from ensemble_cli.tables.table import FileOptions, Table

Read = tuple[Project, Dataset, Metric]


@dataclass(frozen=True)
class Wishes:
    """The options of `init`."""

    targets: list[str] = field(default_factory=list)
    metric: str | None = None
    task: str | None = None
    order: list[str] = field(default_factory=list)


class Download:
    def __init__(self, files: Files, wishes: Wishes, base: Path, listener: Listener) -> None:
        self.base, self.listener = base, listener
        spec, train = _training_file(files.train, wishes.targets, listener)
        following = following_options(train, spec)
        test = read_table(files.test, options=following) if files.test else None
        files, self.sample = _with_sample(files, test, for_submissions(following))
        self.tables = {"train": train, "test": test, "sample_submission": self.sample}
        labels = _labels(files.labels, train, self.sample, wishes.targets)
        self.targets = guess_targets(train, labels, test, self.sample, wishes.targets)
        self.found = find_companions(files.others, train, test, names := self.targets.value)
        if labels and files.labels:
            self.found.sides.insert(0, Side([files.labels], labels_key(labels, train, names)))
        paths = {"train": files.train, "test": files.test, "sample_submission": files.sample}
        data: dict[str, Any] = {key: self._near(path) for key, path in paths.items() if path}
        data |= {
            "target": _bare(names),
            "order": wishes.order,
            "id": _id(train, test, self.sample, names),
        }
        data["join"] = [self._join(side) for side in self.found.sides]
        self.models = self._imports(*files.predictions) if files.predictions else {}
        self.data = {key: value for key, value in data.items() if value}
        self.data |= {"header": False} if spec.header is False else {}

    def _near(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.base)).as_posix()

    def _imports(self, oof: Path, test: Path) -> dict[str, Any]:
        files = {"type": "files", "oof": self._near(oof)}
        return {"made": files | ({"test": self._near(test)} if self.sample else {})}

    def _join(self, side: Side) -> dict[str, Any]:
        by = _bare(list(side.by)) if list(side.by) == list(side.by.values()) else side.by
        join = {
            "file": _bare([self._near(path) for path in side.paths]),
            "by": by,
            "aggregate": side.repeats,
        }
        return {key: value for key, value in join.items() if value}

    def read(self, wishes: Wishes) -> Read:
        settings = {"metric": wishes.metric, "task": wishes.task, "root": str(self.base)}
        try:
            project = load_project(
                {"data": self.data | self.tables, "models": self.models} | settings
            )
            return project, *reading.read(project, self.listener)
        except UnorderedError as error:
            if (order := in_usual_order(error.labels)) is None:
                labels = f"{wishes.metric} needs the order of the labels {some(error.labels, 10)}."
                raise InputError(f"{labels} List them, lowest first, as --order A,B,C.") from None
            self.listener.note(f"Took the labels' order to be {some(order, 20)} (data.order).")
            self.data["order"] = order
            return self.read(wishes)
        except SettingError as error:
            problem = str(error).replace("`task: regression`", "--task regression")
            raise InputError(problem) from None

    def describe(self) -> None:
        for side in self.found.sides:
            by = f"by {some(side.by)}" if side.by else "row by row"
            self.listener.say(f"Joined {some(path.name for path in side.paths)} {by}.")
        for name, why in self.found.unused.items():
            self.listener.say(f"{name} is not used: {why.rstrip('.')}. See data.join.")

    @property
    def extras(self) -> list[str]:
        return [self._near(path) for path in self.found.extras]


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
    if test is None and not files.predictions:
        return replace(files, sample=None), None
    if files.sample:
        return files, without_row_numbers(read_table(files.sample, options=options))
    if test is None:
        return files, None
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
