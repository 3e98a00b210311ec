"""The output folder, in which no file of an earlier run can pass for the current one."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ensemble_cli.errors import InputError
from ensemble_cli.events import Listener
from ensemble_cli.files import UNFINISHED, read_json, stamp, write_json
from ensemble_cli.store.history import RECORD, History

_KEPT_IN_HISTORY = ("submission.csv", "metrics.csv", "resolved.yaml", "ensemble.npz", RECORD)
_OUR_NAMES = re.compile(
    r"(submission|metrics|weights|diversity|correlations|meta_train|meta_test)\.(csv|parquet)"
)


class OutputFolder:
    """Files are drafted out of sight, and moved in together once all are complete."""

    def __init__(self, path: Path) -> None:
        self.path, self.history = path, History(path)
        self.drafts = path / UNFINISHED
        self._manifest = path / "outputs.json"  # the files that are ours, with their stamps

    def refuse_as_input(self, path: Path) -> None:
        """An input with an output's name would be overwritten or removed."""
        path, here = path.resolve(), self.path.resolve()
        named_like_ours = path.parent == here and _OUR_NAMES.fullmatch(path.name)
        if named_like_ours or path.parent == here / "submissions":
            problem = f"{path} is an input, but this run writes its outputs there."
            raise InputError(f"{problem} Copy it elsewhere, or choose another --output.")

    @contextmanager
    def held(self, listener: Listener) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            problem = f"Cannot use {self.path} for outputs: {error.strerror}."
            raise InputError(f"{problem} Choose another folder with --output.") from None
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            listener.say(f"Waiting for another run that writes to {self.path}.")
            lock.acquire()
        try:
            shutil.rmtree(self.drafts, ignore_errors=True)
            yield
        finally:
            shutil.rmtree(self.drafts, ignore_errors=True)
            lock.release()

    def _read_manifest(self) -> dict[str, Any]:
        return read_json(self._manifest) or {"files": {}, "identities": {}}

    def current(self, part: str, identity: str) -> list[str]:
        """The files of this part of the output, if made from the same things and untouched."""
        manifest = self._read_manifest()
        made_from, names = manifest["identities"].get(part, (None, []))
        intact = all(stamp(self.path / name) == manifest["files"].get(name) for name in names)
        return names if made_from == identity and intact else []

    def clear(self, keep: Iterable[str] = ()) -> None:
        for name in self._read_manifest()["files"].keys() - set(keep):
            if (self.path / name).resolve().is_relative_to(self.path.resolve()):
                (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / "submissions").rmdir()

    def draft(self, name: str) -> Path:
        return self.drafts / name

    def publish(self, kept: list[str], identities: dict[str, str]) -> int:
        """Records the run in the history, then moves the drafts in. Returns the run's number."""
        drafted = sorted(
            p.relative_to(self.drafts).as_posix() for p in self.drafts.rglob("*") if p.is_file()
        )
        files = {name: self.path / name for name in kept} | {n: self.draft(n) for n in drafted}
        number = self.history.add(files[name] for name in _KEPT_IN_HISTORY if name in files)
        parts = {"all": list(files), "meta": [name for name in files if name.startswith("meta_")]}
        write_json(
            self._manifest,
            {
                "files": {name: stamp(file) for name, file in files.items()},
                "identities": {part: (identities[part], parts[part]) for part in identities},
            },
        )
        for name in sorted(drafted, key=lambda name: name == RECORD):
            (self.path / name).parent.mkdir(exist_ok=True)
            self.draft(name).replace(self.path / name)
        return number
