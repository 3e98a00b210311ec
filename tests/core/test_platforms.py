"""Containers: memory limits, and installs that cannot be written to."""

import numba.core.caching
import psutil
import pytest

from ensemble_cli.core import memory
from ensemble_cli.core.compiling import compiled

LIMIT = 50_000_000


@pytest.mark.parametrize(
    ("groups", "limited", "unlimited"),
    [
        ("0::/", "memory.max", "other/memory.max"),
        ("0::/slurm/job/step", "slurm/job/memory.max", "slurm/job/step/memory.max"),
        ("5:cpu:/a\n4:memory:/job", "memory/job/memory.limit_in_bytes", "memory.max"),
        ("4:memory:/docker/on-the-host", "memory/memory.limit_in_bytes", "memory.max"),
    ],
)
def test_a_limit_on_any_enclosing_group_is_heeded(
    tmp_path, monkeypatch, groups, limited, unlimited
):
    limit = psutil.Process().memory_info().rss + LIMIT
    for name, text in {"own": groups, limited: limit, unlimited: "max"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.usable_memory() == pytest.approx(0.85 * LIMIT, rel=0.2)


def test_loops_compile_where_no_cache_can_be_written(monkeypatch):
    def refuse(locator):
        raise PermissionError

    def double(number):
        return 2 * number

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    with pytest.raises(RuntimeError):
        numba.njit(cache=True)(double)
    assert compiled()(double)(21) == 42
