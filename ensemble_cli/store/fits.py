"""One entry for each fit, named by a digest of everything that went into it.

`<key>.npz` holds the held-out predictions and a JSON record, `<key>.<test>.npz` the predictions
for one test table, and `<key>.model.zip` the model. Zip checksums reveal damage.
"""

import json
import os
import re
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ensemble_cli.errors import InputError
from ensemble_cli.files import atomic, digest, read_json, write_json
from ensemble_cli.store import FORMAT, check_format
from ensemble_cli.task import Array

_KEY = re.compile(r"[0-9a-f]{32}(-r\d+)?")


def cut_key(key: str, rounds: int | None) -> str:
    """A fit that was stopped at a round is a different entry from the full one."""
    return f"{key}-r{rounds}" if rounds else key


@dataclass(frozen=True)
class Entry:
    values: Array
    about: dict[str, Any]


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        marker = read_json(root / "store.json")
        check_format(marker.get("format") if isinstance(marker, dict) else None, root)
        self.damaged: set[str] = set()

    def _path(self, key: str, suffix: str) -> Path:
        if not _KEY.fullmatch(key) or not re.fullmatch(r"[\w.*-]+", suffix):
            raise InputError(f"{self.root} has a record with the invalid key {key!r:.50}.")
        return self.root / "fits" / key[:2] / f"{key}{suffix}"

    def entry(self, key: str) -> Entry | None:
        return self._read(key, ".npz")

    def test_values(self, key: str, test: str) -> Array | None:
        entry = self._read(key, f".{test}.npz")
        return entry.values if entry else None

    def _read(self, key: str, suffix: str) -> Entry | None:
        path = self._path(key, suffix)
        if not path.is_file():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                entry = Entry(file["values"], json.loads(file["about"].tobytes()))
            if entry.about["file"] == path.name:
                return entry
        except Exception:  # damage can surface as almost any error of zipfile or numpy
            pass
        self.damaged.add(key)
        return None

    def put(self, key: str, values: Array, about: dict[str, Any]) -> None:
        self._write(self._path(key, ".npz"), values, about)

    def put_test(self, key: str, test: str, values: Array) -> None:
        self._write(self._path(key, f".{test}.npz"), values, {})

    def _write(self, path: Path, values: Array, about: dict[str, Any]) -> None:
        record = json.dumps({**about, "file": path.name}).encode()
        with atomic(path) as file:
            np.savez(file, values=values, about=np.frombuffer(record, dtype=np.uint8))

    def put_model(self, key: str, archive: bytes) -> None:
        with atomic(self.model_path(key)) as file:
            file.write(archive)

    def model_path(self, key: str) -> Path:
        return self._path(key, ".model.zip")

    def has_model(self, key: str) -> bool:
        """A quick look, which notices a truncated file; loading checks every byte."""
        path = self.model_path(key)
        whole = zipfile.is_zipfile(path)
        if not whole and path.is_file():
            self.damaged.add(key)
        return whole

    def longest_cut(self, key: str) -> int | None:
        """The most rounds that a stopped fit of this key has reached."""
        pattern = self._path(key, "-r*.npz")
        found = (re.fullmatch(r".*-r(\d+)\.npz", p.name) for p in pattern.parent.glob(pattern.name))
        return max((int(match[1]) for match in found if match), default=None)

    def files(self) -> Iterator[tuple[str, Path]]:
        """Every file of every fit, with its key; that of an unfinished file is empty."""
        return ((path.name.partition(".")[0], path) for path in self.root.glob("fits/*/*"))

    @contextmanager
    def in_use_by(self, output: Path) -> Iterator[None]:
        """Marks the store as busy, and records where this run's history is for `clean`."""
        if read_json(self.root / "store.json") is None:
            write_json(self.root / "store.json", {"format": FORMAT})
        relative = os.path.relpath(output.resolve(), self.root.resolve())
        write_json(
            self.root / "outputs" / f"{digest(relative)}.json", [relative, str(output.resolve())]
        )
        lock = self.root / "running" / f"{uuid.uuid4().hex}.lock"
        try:
            with FileLock(lock):
                yield
        finally:
            lock.unlink(missing_ok=True)

    def outputs(self) -> set[Path]:
        """The output folders that have used this store, whether it or they have moved."""
        records = (read_json(path) or [] for path in self.root.glob("outputs/*.json"))
        return {(self.root / place).resolve() for record in records for place in record}

    def is_busy(self) -> bool:
        for lock in self.root.glob("running/*.lock"):
            try:
                with FileLock(lock, timeout=0):
                    pass
            except Timeout:
                return True
            lock.unlink(missing_ok=True)  # left by a run that was killed
        return False
