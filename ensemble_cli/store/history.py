"""The numbered runs of one output folder."""

import math
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_cli.core.errors import InputError
from ensemble_cli.core.files import digest, draft_in, file_digest, read_json, write_json
from ensemble_cli.core.task import Array
from ensemble_cli.store import check_format, migrations
from ensemble_cli.store.models import StoredModel

RECORD = "run.json"
SUBMISSION = "submission.csv"
ARRAYS = "ensemble.npz"


def read_record(folder: Path) -> dict[str, Any] | None:
    record = read_json(folder / RECORD)
    if not isinstance(record, dict):
        return None
    check_format(record.get("format"), folder)
    is_whole = {"format", "members", "data", "config"} <= record.keys()
    return migrations.record(record) if is_whole else None


def keys_of(record: dict[str, Any]) -> set[str]:
    """Everything in the store that the run uses."""
    stacks = [e["meta"] for e in record.get("ensembles", []) if e.get("meta")]
    fits = {part["key"] for m in (*record["members"], *stacks) for part in m["parts"]}
    fits |= {key for stack in stacks for key in stack["details"].get("scoring", ())}
    fits |= set(record.get("nested", ()))
    recalled = {member["details"].get("folds") for member in record["members"]}
    return fits | (recalled - {None}) | {record["data"]["folds"]}


def identity_of(record: dict[str, Any]) -> str:
    """Tells a run from every other, wherever its folder has been moved."""
    return digest(record["finished"], record["seconds"], sorted(keys_of(record)))


@dataclass(frozen=True)
class Run:
    number: int
    folder: Path
    record: dict[str, Any]

    @cached_property
    def models(self) -> dict[str, StoredModel]:
        """Those that have fits in the store, by name."""
        return {record["name"]: StoredModel.from_json(record) for record in self.record["members"]}

    @property
    def meta_learners(self) -> dict[str, StoredModel]:
        stacks = (about for about in self.record["ensembles"] if about["meta"])
        return {about["name"]: StoredModel.from_json(about["meta"]) for about in stacks}

    def kind(self, from_dict: bool) -> tuple[str, frozenset[str]]:
        """What `predict` tells runs of one folder apart by: the target, and a dict's models."""
        config = self.record["config"]
        return str(config["data"]["target"]), frozenset(
            config.get("models", ()) if from_dict else ()
        )

    @property
    def sign(self) -> int:
        """Multiplying a score by this makes greater better."""
        return 1 if self.record["greater_is_better"] else -1

    @property
    def headline(self) -> str | None:
        """What was submitted, or else the best model."""
        record = self.record
        scores = {name: self.sign * s for name, s in record["scores"].items() if s is not None}
        best = max(scores, key=scores.__getitem__, default=None)
        return record["submitted"] or record.get("scoring", {}).get("name") or best

    def score_by(self, metric: str) -> float | None:
        """Of the headline, by the run's metric or another that metrics.csv lists."""
        if metric == self.record["metric"]:
            return self.record["scores"].get(self.headline)
        rows = (row for row in self.record.get("metrics", ()) if row["name"] == self.headline)
        return next((row.get(metric) for row in rows), None)

    @property
    def score(self) -> float:
        return math.nan if (score := self.score_by(self.record["metric"])) is None else score

    @property
    def replicates(self) -> Array:
        """Of the headline's score, one for each block of rows."""
        return np.array(self.record["scoring"]["replicates"], dtype=float)

    def is_scored_like(self, other: "Run") -> bool:
        """Whether their replicates are of the same blocks and metric, and so pair up."""
        if not all(own.record.get("scoring", {}).get("replicates") for own in (self, other)):
            return False
        first, second = (
            (record["scoring"]["rows"], record["metric"], record["submission"].get("whole"))
            for record in (self.record, other.record)
        )
        return first == second

    @property
    def keys(self) -> set[str]:
        return keys_of(self.record)

    @cached_property
    def identity(self) -> str:
        return identity_of(self.record)

    @property
    def remarks(self) -> dict[str, Any]:
        """The user's note and leaderboard score."""
        return read_json(self.folder / "notes.json") or {}

    def annotate(self, **remarks: object) -> None:
        given = {key: value for key, value in remarks.items() if value is not None}
        if given:
            write_json(self.folder / "notes.json", self.remarks | given)


class History:
    def __init__(self, output: Path) -> None:
        self.folder = output / "history"

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def _folder_of(self, number: int) -> Path:
        return self.folder / f"{number:04}"

    def _read(self, number: int) -> Run | None:
        folder = self._folder_of(number)
        record = None if folder.is_symlink() else read_record(folder)
        return Run(number, folder, record) if record else None

    def newest(self) -> Iterator[Run]:
        """Newest first, without those that the disk or this release cannot read."""
        for number in reversed(self.numbers()):
            run = None
            with suppress(OSError, InputError):
                run = self._read(number)
            if run:
                yield run

    def readable(self) -> list[Run]:
        return list(self.newest())

    def holds(self, file: Path) -> bool:
        """Whether some run has an exact copy of this output."""
        wanted = file_digest(file)
        copies = (self._folder_of(number) / file.name for number in reversed(self.numbers()))
        return any(copy.is_file() and file_digest(copy) == wanted for copy in copies)

    def runs(self, newest_first: bool = False) -> Iterable[Run]:
        return filter(None, map(self._read, sorted(self.numbers(), reverse=newest_first)))

    def latest(self) -> Run | None:
        return next(iter(self.runs(newest_first=True)), None)

    def run(self, number: int) -> Run:
        if (run := self._read(number)) is None:
            numbers = self.numbers()
            have = f"runs {numbers[0]} to {numbers[-1]}" if numbers else "no runs yet"
            raise InputError(f"There is no run {number}: {self.folder} has {have}.")
        return run

    def add(self, files: Iterable[Path]) -> int:
        """Copies the files into a new run, which appears whole or not at all."""
        number = max(self.numbers(), default=0) + 1
        draft = draft_in(self.folder)
        draft.mkdir(parents=True)
        try:
            for file in files:
                shutil.copyfile(file, draft / file.name)
            _move_root(draft / "resolved.yaml")
            draft.rename(self._folder_of(number))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return number


def _move_root(config: Path) -> None:
    """The copy lies two folders deeper than the original, and must still find its data."""
    relative_root = rb"(?m)^(root: ['\"]?+)(?!/|[A-Za-z]:/)"
    config.write_bytes(re.sub(relative_root, rb"\1../../", config.read_bytes(), count=1))
