"""Where a table's bytes are: in a file, compressed or not, or inside a zip."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from ensemble_cli.core.errors import InputError, some, suggestion
from ensemble_cli.core.limits import MAX_TABLE_BYTES

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSED: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}
_PAPERS = re.compile(r"(?i)(.*/)?(read.?me|licen[cs]e|.*\.(md|pdf|names|html?)$)")


class AbsentFileError(InputError):
    pass


def locate(path: Path) -> tuple[Path, str]:
    """The file on disk, and the member or sheet inside it that the rest of the path names."""
    if path.exists():
        return path, ""
    holder = next((parent for parent in path.parents if parent.is_file()), None)
    return (holder, path.relative_to(holder).as_posix()) if holder else (path, "")


def require(path: Path, name: str) -> None:
    file, inner = locate(path)
    if not file.exists() or (inner and file.suffix.lower() not in (".zip", *SPREADSHEETS)):
        beside = [other.name for other in path.parent.glob("*")]
        hint = suggestion(path.name, beside) if beside else "Check the path."
        raise AbsentFileError(f"There is no file {name}. {hint}")


@contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """The unpacked bytes, and the ending of their own name."""
    file, inner = locate(path)
    with ExitStack() as stack:
        stream: Any = stack.enter_context(file.open("rb"))
        name = PurePath(file.name)
        for _ in range(4):  # downloads nest two deep; an archive that holds itself never ends
            if (suffix := name.suffix.lower()) == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                member, inner = _member(archive, inner, name.name), ""
                stream, name = stack.enter_context(archive.open(member)), PurePath(member)
            elif suffix in _COMPRESSED:
                stream, name = stack.enter_context(_COMPRESSED[suffix](stream)), PurePath(name.stem)
        yield stream, name.suffix.lower()


def _members(archive: zipfile.ZipFile) -> list[str]:
    hidden = re.compile(r"(.*/)?(\.|__MACOSX)")
    files = [f.filename for f in archive.infolist() if not (f.is_dir() or hidden.match(f.filename))]
    return [file for file in files if not _PAPERS.match(file)] or files


def _member(archive: zipfile.ZipFile, wanted: str, name: str) -> str:
    files = _members(archive)
    if wanted and wanted not in files:
        raise AbsentFileError(f"{name} has no {wanted}. {suggestion(wanted, files)}")
    if not wanted and len(files) != 1:
        example = next((file for file in files if "train" in file.lower()), "FILE")
        problem = f"{name} holds {len(files)} files ({some(files)})."
        raise InputError(f"{problem} Name one of them, as in {name}/{example}.")
    member = archive.getinfo(wanted or files[0])
    if member.file_size > MAX_TABLE_BYTES:
        raise InputError(f"{name} unpacks to over {MAX_TABLE_BYTES >> 30} GB, the limit.")
    if member.flag_bits & 1:
        raise InputError(f"{name} has a password. Unzip it first.")
    return member.filename


def zipped(path: Path) -> list[Path]:
    """The paths that name a zip's members; none for any other file."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return [path / member for member in _members(archive)]


def _is_parquet(file: Path) -> bool:
    if file.suffix:
        return file.suffix.lower() in PARQUET
    with file.open("rb") as stream:  # Hive names its parts 000000_0
        return stream.read(4) == b"PAR1"


def parquet_files(folder: Path) -> list[Path]:
    """In the order of their numbers, so that part 10 follows part 9."""
    files = (f for f in folder.rglob("*") if f.is_file() and _is_parquet(f))
    shown = (f for f in files if not any(p[0] in "._" for p in f.relative_to(folder).parts))
    return sorted(shown, key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), f.as_posix()))
