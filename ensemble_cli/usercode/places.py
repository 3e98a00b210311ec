"""Where a module's file is, found without importing it or its packages."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import machinery
from pathlib import Path

_NOT_OWN = {*sys.stdlib_module_names, "ensemble_cli", "__main__"}
_INSTALLED = {"site-packages", "dist-packages"}
_ORDINARY_FINDERS = (machinery.BuiltinImporter, machinery.FrozenImporter, machinery.PathFinder)
_DEPTH = 3


def may_be_own(name: str) -> bool:
    parts = name.split(".")
    return parts[0] not in _NOT_OWN and all(part.isidentifier() for part in parts)


def with_packages(names: Iterable[str]) -> set[str]:
    """Importing `a.b` imports `a` too."""
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}


def is_own(path: Path) -> bool:
    return not (_INSTALLED & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib")))


def find(name: str, places: list[Path]) -> Path | None:
    """The file that `import name` would run, if `places` were `sys.path`."""
    file, parts = None, name.split(".")
    for depth, part in enumerate(parts, 1):
        file, places = _in_places(part, places) or _by_finder(".".join(parts[:depth]), places, part)
        if file and not is_own(file):
            return None
    return file and file.resolve()


def _in_places(part: str, places: list[Path]) -> tuple[Path, list[Path]] | None:
    for place in places:
        if _is_file(package := place / part / "__init__.py"):
            return package, [package.parent]
        if _is_file(module := place / f"{part}.py"):
            return module, []
    return None


def _by_finder(name: str, places: list[Path], part: str) -> tuple[Path | None, list[Path]]:
    """An editable install may bring a finder of its own. Failing that, it is a namespace."""
    inside = [place / part for place in places if _is_folder(place / part)]
    for finder in (finder for finder in sys.meta_path if finder not in _ORDINARY_FINDERS):
        with suppress(Exception):
            spec = finder.find_spec(name, None)
            if spec and spec.origin and spec.origin.endswith(".py"):
                return Path(spec.origin), list(map(Path, spec.submodule_search_locations or []))
    return None, inside


def named_folders(starts: Iterable[Path], words: set[str]) -> set[Path]:
    """The folders to which joining the words to these can lead."""
    steps = {*words, *(os.environ.get(word, "") for word in words if word.isidentifier())}
    steps = {os.path.expanduser(s) for step in steps for s in (step, step.lstrip("/\\")) if s}  # noqa: PTH111
    found: set[Path] = set()
    for _ in range(_DEPTH):
        joined = (start / step for start in starts for step in steps)
        starts = {path.resolve() for path in joined if _is_folder(path)} - found
        found |= starts
    return set(filter(is_own, found))


def folders_under(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    """The folder and those within it, without hidden ones and virtual environments."""
    yield folder
    if depth:
        with suppress(OSError), os.scandir(folder) as entries:
            inner = [Path(entry) for entry in entries if entry.is_dir() and entry.name[0] != "."]
            for path in inner:
                if is_own(path) and not _is_file(path / "pyvenv.cfg"):
                    yield from folders_under(path, depth - 1)


# Unlike pathlib's, these never raise for a name that is too long or a folder that is closed to us.
_is_file, _is_folder = os.path.isfile, os.path.isdir
