"""A value in a folder, whose arrays every process maps rather than reads, so there is one copy.

Unlike joblib's mapping, this covers the Arrow arrays that hold columns of text.
"""

import mmap
import pickle
from pathlib import Path
from typing import Any

_ALIGNMENT = 64


def share(value: object, folder: Path) -> None:
    places: list[tuple[int, int]] = []
    with (folder / "arrays").open("wb") as file:

        def write(buffer: pickle.PickleBuffer) -> None:
            start = file.tell()
            places.append((start, start + file.write(buffer.raw())))
            file.write(bytes(-file.tell() % _ALIGNMENT))

        rest = pickle.dumps(value, protocol=5, buffer_callback=write)
    (folder / "value").write_bytes(pickle.dumps((rest, places)))


def mapped(folder: Path) -> Any:
    rest, places = pickle.loads((folder / "value").read_bytes())
    with (folder / "arrays").open("rb") as file:
        arrays = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return pickle.loads(rest, buffers=(arrays[start:end] for start, end in places))
