"""What the process may take of the machine's memory, and how it reuses it."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def usable_memory() -> float:
    import psutil

    free, held = psutil.virtual_memory().available, psutil.Process().memory_info().rss
    limits = (int(text) for file in _limit_files() if (text := _read(file)).isdigit())
    return 0.85 * min([free, *(limit - held for limit in limits)])


def _limit_files() -> Iterator[Path]:
    """Of the process's control group and every one above it, under cgroup v2 and v1.

    A container may be told its path on the host, while its own group is mounted as the root.
    """
    entries = (line.split(":", 2) for line in _read(_OWN_GROUPS).splitlines())
    own = {name: path for _, names, path in entries for name in names.split(",")}
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        group = Path(own.get(controller, "").lstrip("/"))
        yield from (_GROUPS / controller / folder / name for folder in (group, *group.parents))


def _read(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""


def tune_own_process() -> None:
    """For the command line and the workers only, never a user's notebook."""
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    # glibc hands every large array back to the kernel, and faulting in the next one is a quarter
    # of the time of a blend.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
