"""A fitted model as a zip: boosters in their native formats, the arrays, and `model.json`."""

import errno
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ensemble_cli.core.compiling import Late
from ensemble_cli.core.errors import EnsembleError
from ensemble_cli.core.tags import NativeFile
from ensemble_cli.store import FORMAT, check_format, plain

pa = Late("pyarrow")  # `history` and a bad config need none of it
_INDEX = "model.json"
REFUSALS = plain.UntrustedError, plain.OtherPythonError, ImportError, AttributeError


class DamagedModelError(Exception):
    pass


@contextmanager
def noticing_damage(*others: type[Exception]) -> Iterator[None]:
    """Damage can surface as almost any error, but a failing machine says nothing of the file."""
    try:
        yield
    except (MemoryError, EnsembleError, Warning) + others:  # noqa: RUF005
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # a seek to a damaged offset
            raise
        raise DamagedModelError(str(error)) from None


def read_files(file: Path | bytes) -> dict[str, bytes]:
    """Checks every byte against the zip's checksums, and runs nothing."""
    source = io.BytesIO(file) if isinstance(file, bytes) else file
    with noticing_damage(), zipfile.ZipFile(source) as archive:
        # No checksum covers the list of files.
        *numbered, last = (name.partition(".")[0] for name in archive.namelist())
        methods = {file.compress_type for file in archive.filelist}
        if (
            last != "model"
            or numbered != [str(place) for place in range(len(numbered))]
            or methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
        ):
            raise ValueError("its list of files is damaged")
        return {name: archive.read(name) for name in archive.namelist()}


def pack(model: object) -> bytes:
    arrays, packed = pa.BufferOutputStream(), io.BytesIO()
    with pa.CompressedOutputStream(arrays, "zstd") as stream:
        writer = plain.Writer(stream)
        index = {"format": FORMAT, "root": writer.document(model), "documents": writer.documents}
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for place, file in enumerate(writer.files):
            archive.writestr(f"{place}.{file.suffix}", file.content)
        name = f"{len(writer.files)}.arrays.zst"
        archive.writestr(name, memoryview(arrays.getvalue()).cast("B"), zipfile.ZIP_STORED)
        archive.writestr(_INDEX, json.dumps(index, separators=(",", ":")))
    return packed.getvalue()


def holds_code(packed: bytes) -> bool:
    return any(name.endswith(".pickle") for name in zipfile.ZipFile(io.BytesIO(packed)).namelist())


def unpack(
    files: dict[str, bytes], trusted: bool, where: object = "", shared: dict[str, Any] | None = None
) -> Any:
    """Code is run only if it is `trusted`. Calls with one `shared` load equal parts once."""
    import ensemble_cli.models.model  # noqa: F401  (it defines the tags)

    with noticing_damage(*REFUSALS):
        index = json.loads(files[_INDEX])
        check_format(index["format"], where)
        *natives, arrays, _ = (NativeFile(n.partition(".")[2], files[n]) for n in files)
        loaded = {} if shared is None else shared
        content = bytearray(decompressed(arrays.content))
        reader = plain.Reader(index["documents"], content, natives, trusted, loaded)
        return reader.document(index["root"])


def decompressed(content: bytes) -> Any:
    return pa.input_stream(pa.py_buffer(content), compression="zstd").read_buffer()
