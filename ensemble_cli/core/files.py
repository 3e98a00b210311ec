"""Whole-or-nothing writes, and content digests."""

import errno
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import xxhash

if TYPE_CHECKING:
    from filelock import BaseFileLock

DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}\.unfinished")


def draft_in(folder: Path) -> Path:
    """A path that nothing else has, for a file or a folder that is not yet complete."""
    return folder / f".{uuid.uuid4().hex}.unfinished"


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears at `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_in(path.parent)
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, default=str))


def read_json(path: Path) -> Any:
    """The file's value, or None when it is absent or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None


def digest(*parts: Any) -> str:
    """A 128-bit fingerprint of arrays, bytes and JSON-like values."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if hasattr(part, "tobytes") and hasattr(part, "dtype"):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            part = part.reshape(-1).view("u1") if part.flags.c_contiguous else part.tobytes()
        elif not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True, default=repr).encode()
        hasher.update(len(part).to_bytes(8))
        hasher.update(part)
    return hasher.hexdigest()


def stamp(path: Path) -> list[int] | None:
    """Size and time of change: enough to notice that an output was edited or removed."""
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.is_file() else None


def file_digest(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            hasher.update(block)
    return hasher.hexdigest()


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def lock_at(path: Path) -> "BaseFileLock":
    """Taking a lock empties its file, so it must not be a link to another."""
    from filelock import FileLock

    if path.is_symlink():
        raise OSError(errno.ELOOP, "it is a link, not a lock file", os.fspath(path))
    return FileLock(path)


def is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def relative(path: Path, start: Path) -> str:
    """The way from `start` to `path`; the whole path if it is on another drive."""
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:
        return path.resolve().as_posix()
