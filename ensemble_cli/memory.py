"""What the process may take of the machine's memory, and how it reuses it."""

import ctypes
import gc
import platform
from pathlib import Path

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def usable_memory() -> float:
    import psutil

    free = psutil.virtual_memory().available
    limit = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.is_file() else ""
    if limit.isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return 0.85 * free


def tune_own_process() -> None:
    """For the command line and the workers only, never a user's notebook."""
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    # glibc hands every large array back to the kernel, and faulting in the next one is a quarter
    # of the time of a blend.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
