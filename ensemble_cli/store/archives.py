"""A fitted model as a zip: boosters in their native formats, and a pickle of the rest."""

import io
import pickle
import zipfile
from typing import Any

import cloudpickle
import pyarrow as pa

_PICKLE = "model.pkl.zst"


class DamagedModelError(Exception):
    pass


def pack(model: object, native: Any) -> bytes:
    """Instances of `native`, with a `suffix` and `content`, become files of their own."""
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
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        pickled = pa.input_stream(pa.py_buffer(files[_PICKLE]), compression="zstd").read()
    except Exception as error:
        raise DamagedModelError(str(error)) from None

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return native(name.partition(".")[2], files[name])

    return Unpacker(io.BytesIO(pickled)).load()
