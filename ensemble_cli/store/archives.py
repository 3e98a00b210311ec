"""A fitted model as a zip: boosters in their native formats, and a pickle of the rest."""

import errno
import io
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

_PICKLE = "model.pkl.zst"


class DamagedModelError(Exception):
    pass


@contextmanager
def noticing_damage() -> Iterator[None]:
    """Damage can surface as almost any error, but a failing machine says nothing of the file."""
    try:
        yield
    except Exception as error:
        # A damaged offset makes an invalid seek.
        is_disk = isinstance(error, OSError) and error.errno != errno.EINVAL
        if is_disk or isinstance(error, MemoryError):
            raise
        raise DamagedModelError(str(error)) from None


def _check_contents(archive: zipfile.ZipFile) -> None:
    """No checksum covers the list of files."""
    methods = {file.compress_type for file in archive.filelist}
    numbers = [name.partition(".")[0] for name in archive.namelist()[:-1]]
    if (
        archive.namelist()[-1] != _PICKLE
        or numbers != [str(place) for place in range(len(numbers))]
        or methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
    ):
        raise ValueError("its list of files is damaged")


def verify(path: Path) -> None:
    """Checks every byte against the zip's checksums, and runs nothing."""
    with noticing_damage(), zipfile.ZipFile(path) as archive:
        _check_contents(archive)
        if (name := archive.testzip()) is not None:
            raise ValueError(f"{name} has a wrong checksum")


def pack(model: object, native: Any) -> bytes:
    """Instances of `native`, with a `suffix` and `content`, become files of their own."""
    import pyarrow as pa  # late, since `history` and a bad config need none of it

    buffer, pickled = io.BytesIO(), pa.BufferOutputStream()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        class Packer(cloudpickle.Pickler):
            def persistent_id(self, item: Any) -> str | None:
                if not isinstance(item, native):
                    return None
                name = f"{len(archive.filelist)}.{item.suffix}"
                archive.writestr(name, item.content)
                return name

        with pa.CompressedOutputStream(pickled, "zstd") as stream:
            Packer(stream, protocol=4).dump(model)
        archive.writestr(_PICKLE, pickled.getvalue().to_pybytes(), zipfile.ZIP_STORED)
    return buffer.getvalue()


def unpack(content: bytes, native: type) -> Any:
    """This runs code from the archive, so only predicting does it."""
    import pyarrow as pa

    with noticing_damage(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_contents(archive)
        files = {name: archive.read(name) for name in archive.namelist()}
    pickled = pa.input_stream(pa.py_buffer(files[_PICKLE]), compression="zstd").read()

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return native(name.partition(".")[2], files[name])

    return Unpacker(io.BytesIO(pickled)).load()
