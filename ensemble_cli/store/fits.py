"""One entry for each fit, named by a digest of everything that went into it.

`<key>.npz` holds the held-out predictions and a JSON record, `<key>.<test>.npz` the predictions
for one test table, and `<key>.model.zip` the model. Zip checksums reveal damage.
"""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ensemble_cli.core import files
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.task import Array
from ensemble_cli.store import FORMAT, archives, check_format

_KEY = re.compile(r"[0-9a-f]{32}(-r\d+)?")
_FIT_FILE = re.compile(rf"(?P<key>{_KEY.pattern})((\.[0-9a-f]{{32}})?\.npz|\.model\.zip)")
_RUN_LOCK = re.compile(r"[0-9a-f]{32}\.lock")
_GATE = ".store.lock"  # held while a run starts, and while `clean` works
_OWN_FOLDERS = ("claims", "last", "running", "fits", "fits/[0-9a-f][0-9a-f]")


def cut_key(key: str, rounds: int | None) -> str:
    """A fit that was stopped at a round is a different entry from the full one."""
    return f"{key}-r{rounds}" if rounds else key


@dataclass(frozen=True)
class StoredArray:
    values: Array
    about: dict[str, Any]


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        marker = files.read_json(root / "store.json")
        check_format(marker.get("format") if isinstance(marker, dict) else None, root)
        self.damaged: set[str] = set()
        self._newly_verified: dict[str, list[int]] = {}

    def _path(self, key: str, suffix: str) -> Path:
        if not _KEY.fullmatch(key) or not re.fullmatch(r"[\w.*-]+", suffix):
            raise InputError(f"{self.root} has a record with the invalid key {key!r:.50}.")
        return self.root / "fits" / key[:2] / f"{key}{suffix}"

    def entry(self, key: str) -> StoredArray | None:
        return self._read(key, ".npz")

    def test_values(self, key: str, test: str) -> Array | None:
        entry = self._read(key, f".{test}.npz")
        return entry.values if entry else None

    def _read(self, key: str, suffix: str) -> StoredArray | None:
        path = self._path(key, suffix)
        if not path.is_file():
            return None
        with suppress(archives.DamagedModelError), archives.noticing_damage():
            with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
                entry = StoredArray(file["values"], json.loads(file["about"].tobytes()))
            if entry.about["file"] == path.name:
                return entry
        self.damaged.add(key)
        return None

    def put(self, key: str, values: Array, about: dict[str, Any]) -> None:
        self._write(self._path(key, ".npz"), values, about)

    def put_test(self, key: str, test: str, values: Array) -> None:
        self._write(self._path(key, f".{test}.npz"), values, {})

    def _write(self, path: Path, values: Array, about: dict[str, Any]) -> None:
        record = json.dumps({**about, "file": path.name}).encode()
        with files.atomic(path) as file:
            np.savez(file, values=values, about=np.frombuffer(record, dtype=np.uint8))

    def put_model(self, key: str, archive: bytes) -> None:
        with files.atomic(self.model_path(key)) as file:
            file.write(archive)
        self._newly_verified[key] = _times(self.model_path(key))

    def model_path(self, key: str) -> Path:
        return self._path(key, ".model.zip")

    def has_entry(self, key: str) -> bool:
        return self._path(key, ".npz").is_file()

    def has_model(self, key: str) -> bool:
        """Every byte is checked, unless the file is untouched since it was last found whole."""
        if not (path := self.model_path(key)).is_file():
            return False
        if (times := _times(path)) not in (self._verified.get(key), self._newly_verified.get(key)):
            try:
                archives.read_files(path)
            except archives.DamagedModelError:
                self.damaged.add(key)
                return False
            self._newly_verified[key] = times
        return True

    @cached_property
    def _verified(self) -> dict[str, list[int]]:
        record = files.read_json(self.root / "verified.json")
        return record if isinstance(record, dict) else {}

    def distrust_models(self) -> None:
        """A disk can damage files without changing their times; the next run checks them all."""
        with suppress(OSError):
            (self.root / "verified.json").unlink()

    def longest_cut(self, key: str) -> int | None:
        """The most rounds that a stopped fit of this key has reached."""
        pattern = self._path(key, "-r*.npz")
        found = (re.fullmatch(r".*-r(\d+)\.npz", p.name) for p in pattern.parent.glob(pattern.name))
        return max((int(match[1]) for match in found if match), default=None)

    def files(self) -> Iterator[tuple[str, Path]]:
        """The files that runs wrote, with their keys; that of an unfinished file is empty."""
        for path in self._own("fits/[0-9a-f][0-9a-f]/*"):
            if files.DRAFT_NAME.fullmatch(path.name):
                yield "", path
            elif (found := _FIT_FILE.fullmatch(path.name)) and path.name[:2] == path.parent.name:
                yield found["key"], path

    def _own(self, pattern: str) -> Iterator[Path]:
        """Nothing that a link leads to."""
        for path in self.root.glob(pattern):
            folders = path.relative_to(self.root).parents[:-1]
            if files.is_plain_file(path) and not any((self.root / f).is_symlink() for f in folders):
                yield path

    def refuse_links(self) -> None:
        """Through a link, someone else's store could direct writes anywhere."""
        for path in (path for pattern in _OWN_FOLDERS for path in self.root.glob(pattern)):
            if path.is_symlink():
                hint = "Put a real folder there; `store:` in the config moves a whole store."
                raise InputError(f"{path} is a link, and blend writes through none. {hint}")

    def mark_format(self) -> None:
        """Before anything of this format is written, so that an older release keeps away."""
        if files.read_json(self.root / "store.json") != {"format": FORMAT}:
            files.write_json(self.root / "store.json", {"format": FORMAT})

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `clean` away, and at the end notes which models were found whole."""
        self.mark_format()
        path = self.root / "running" / f"{uuid.uuid4().hex}.lock"
        lock = FileLock(path)
        with files.lock_at(self.root / _GATE):
            lock.acquire()
        try:
            yield
            if self._newly_verified:
                self.__dict__.pop("_verified", None)  # another run may have added to it
                files.write_json(self.root / "verified.json", self._verified | self._newly_verified)
        finally:
            lock.release()
            path.unlink(missing_ok=True)

    @contextmanager
    def idle(self) -> Iterator[None]:
        """No run is using the store, and none starts until the end."""
        with files.lock_at(self.root / _GATE) if self.root.is_dir() else nullcontext():
            if any(map(_is_held, self._run_locks())):
                raise InputError(f"A run is using {self.root}. Clean when it has finished.")
            yield

    def _run_locks(self) -> list[Path]:
        return [path for path in self._own("running/*.lock") if _RUN_LOCK.fullmatch(path.name)]


def _is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, timeout=0):
            pass
    except Timeout:
        return True
    lock.unlink(missing_ok=True)  # left by a run that was killed
    return False


def _times(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
