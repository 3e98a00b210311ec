"""The numbered runs of one output folder."""

import re
import shutil
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ensemble_cli.errors import InputError
from ensemble_cli.files import UNFINISHED, read_json, write_json
from ensemble_cli.store import check_format
from ensemble_cli.store.members import Member

RECORD = "run.json"


def read_record(folder: Path) -> dict[str, Any] | None:
    record = read_json(folder / RECORD)
    if not isinstance(record, dict):
        return None
    check_format(record.get("format"), folder)
    return record


@dataclass(frozen=True)
class Run:
    number: int
    folder: Path
    record: dict[str, Any]

    @cached_property
    def members(self) -> dict[str, Member]:
        """The models that have fits in the store, by name."""
        return {record["name"]: Member.from_json(record) for record in self.record["members"]}

    @property
    def keys(self) -> set[str]:
        stacks = [e["meta"] for e in self.record.get("ensembles", []) if e.get("meta")]
        fits = {part["key"] for m in (*self.record["members"], *stacks) for part in m["parts"]}
        recalled = {member["details"].get("folds") for member in self.record["members"]}
        return fits | (recalled - {None}) | {self.record["data"]["folds"]}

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
        record = read_record(self._folder_of(number))
        return Run(number, self._folder_of(number), record) if record else None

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
        draft = self.folder / f".{uuid.uuid4().hex}{UNFINISHED}"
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
    config.write_bytes(re.sub(rb"(?m)^(root: ['\"]?)", rb"\1../../", config.read_bytes(), count=1))
