"""Users' own estimators, transformers and metrics, named by import path."""

import ast
import importlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib import machinery, metadata
from pathlib import Path
from typing import Any

import cloudpickle

from ensemble_cli.errors import SettingError, suggestion
from ensemble_cli.files import digest

_loaded: dict[str, str] = {}  # each own module's digest when it was imported
_added: list[str] = []  # the folder that we put on sys.path


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and "." in name and all(p.isidentifier() for p in name.split("."))


def use_folder(folder: Path) -> None:
    """Makes the folder importable, in place of an earlier run's."""
    if _added != [str(folder)]:
        sys.path[:] = [place for place in sys.path if place not in _added]
        _added[:] = [] if str(folder) in sys.path else [str(folder)]
        sys.path.extend(_added)  # last, so that a stray `random.py` shadows nothing


def load(path: str, folder: Path) -> Any:
    """The object at `path`, as its source is now. Nothing is called."""
    module_name, _, attribute = path.rpartition(".")
    use_folder(folder)
    _forget_if_edited(path, folder)
    # A cached .pyc can hide an edit made within the same second.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        problem = f"is {path!r}, but importing {module_name} failed: {error}."
        hint = "Install it, or put its file beside the config."
        raise SettingError((), f"{problem} {hint}") from None
    finally:
        sys.dont_write_bytecode = wrote_bytecode
    if not hasattr(module, attribute):
        hint = suggestion(attribute, [name for name in dir(module) if name[0] != "_"])
        raise SettingError((), f"is {path!r}, but {module_name} has no {attribute!r}. {hint}")
    return getattr(module, attribute)


def _forget_if_edited(path: str, folder: Path) -> None:
    """Notebook kernels and cluster workers outlive edits to a module."""
    sources = own_sources(path, folder)
    current = {name: digest(str(file), file.read_bytes()) for name, file in sources.items()}
    if any(_loaded.get(name, now) != now for name, now in current.items()):
        for name in sources:
            sys.modules.pop(name, None)
    _loaded.update(current)
    importlib.invalidate_caches()


def fingerprint(path: str, folder: Path) -> str:
    """Changes when the code behind `path` does: its own files, or the libraries they import."""
    sources = own_sources(path, folder)
    imported = {path, *(name for item in sources.items() for name in _imports(*item))}
    packages = sorted({name.partition(".")[0] for name in imported} - set(sources))
    versions = [_version_of(package) for package in packages]
    return digest(versions, *(sources[name].read_bytes() for name in sorted(sources)))


def own_sources(path: str, folder: Path) -> dict[str, Path]:
    """The user's modules that `path` needs, found without running any of them."""
    found: dict[str, Path] = {}
    waiting, seen = [path], set()
    while waiting:
        name = waiting.pop()
        if name and name not in seen:
            seen.add(name)
            waiting.append(name.rpartition(".")[0])
            if file := _own_file(name, folder):
                found[name] = file
                waiting.extend(_imports(name, file))
    return found


def pickle_whole(path: str, folder: Path) -> None:
    """Makes pickles hold the code of the user's modules, and not just their names."""
    for name in own_sources(path, folder).keys() & sys.modules.keys():
        cloudpickle.register_pickle_by_value(sys.modules[name])


def _own_file(name: str, folder: Path) -> Path | None:
    use_folder(folder)
    places, spec = sys.path, None
    if name.partition(".")[0] in (*sys.stdlib_module_names, "ensemble_cli", "__main__"):
        return None
    for part in name.split("."):
        if (spec := machinery.PathFinder.find_spec(part, places)) is None:
            return None
        places = list(spec.submodule_search_locations or [])
    file = Path(spec.origin or "") if spec else Path()
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    return file if file.suffix == ".py" and not installed else None


def _imports(name: str, file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:
        return  # importing it reports the fault
    package = name.split(".") if file.stem == "__init__" else name.split(".")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else []
            module = [*parents, *filter(None, [node.module])]
            yield from (".".join([*module, alias.name]) for alias in node.names)


def _version_of(package: str) -> list[str]:
    return [library_version(name) for name in _distributions().get(package, [])]


_distributions = cache(metadata.packages_distributions)


@cache
def library_version(distribution: str) -> str:
    return metadata.version(distribution)
