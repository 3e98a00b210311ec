"""Users' own estimators, transformers and metrics, named by import path."""

import importlib
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle

from ensemble_cli.core.errors import SettingError, suggestion
from ensemble_cli.core.files import digest
from ensemble_cli.core.tags import NativeFile
from ensemble_cli.usercode import places
from ensemble_cli.usercode.frozen import FrozenCode, ModelWithCode
from ensemble_cli.usercode.sources import Code, Source

_seen: dict[str, dict[str, str]] = {}  # for each import path, its modules' digests when imported
_added: list[str] = []  # the folder that we put on sys.path
_SURVIVED = 86
_TRIAL = f"""
import importlib, os, sys
sys.path[:], name, sys.argv[1:] = sys.argv[2:], sys.argv[1], []
try:
    importlib.import_module(name)
except BaseException:
    pass  # importing it again reports this
os._exit({_SURVIVED})
"""


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and "." in name and all(p.isidentifier() for p in name.split("."))


def use_folder(folder: Path) -> None:
    """Makes the folder importable, in place of an earlier run's."""
    if _added != [str(folder)]:
        sys.path[:] = [place for place in sys.path if place not in _added]
        _added[:] = [] if str(folder) in sys.path else [str(folder)]
        sys.path.extend(_added)  # last, so that a stray `random.py` shadows nothing


def _code(path: str, folder: Path) -> Code:
    use_folder(folder)
    return Code(path, folder)


def load(path: str, folder: Path) -> Any:
    """The object at `path`, as its source is now. Nothing is called."""
    module_name, _, attribute = path.rpartition(".")
    forget_if_edited(path, folder)
    # A cached .pyc can hide an edit made within the same second.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        module = importlib.import_module(module_name)
    except SystemExit as stop:
        raise _ends_python(path, f"exits with {stop.code!r:.100}") from None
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


def _ends_python(path: str, how: str) -> SettingError:
    hint = 'Put what only a script should do under `if __name__ == "__main__":`.'
    return SettingError((), f"is {path!r}, but its module {how} when imported. {hint}")


def require_importable(path: str, folder: Path) -> None:
    """A module of the user's that crashes Python does so in a process of its own."""
    module = path.rpartition(".")[0]
    if _code(path, folder).sources and module not in sys.modules:
        command = [sys.executable, "-B", "-P", "-c", _TRIAL, module, *sys.path]
        status = subprocess.run(command, input=b"", capture_output=True).returncode
        if status != _SURVIVED:
            how = f"signal {-status}" if status < 0 else f"exit status {status}"
            raise _ends_python(path, f"ends Python with {how}")


def forget_if_edited(path: str, folder: Path) -> None:
    """Notebook kernels and cluster workers outlive edits to a module."""
    now: dict[str, str] = {}
    for source in _code(path, folder).sources:
        now[source.name] = digest(now.get(source.name), str(source.file), source.file.read_bytes())
    for other, modules in list(_seen.items()):
        if any(now.get(name, before) != before for name, before in modules.items()):
            for name in _imported_own(_seen.pop(other)):
                sys.modules.pop(name, None)
    _seen[path] = now
    importlib.invalidate_caches()


def _imported_own(names: Iterable[str]) -> set[str]:
    """Those of them that are imported from the user's files, with their namespace packages."""
    files = {name: _file_of(name) for name in names if places.may_be_own(name)}
    own = {name for name, file in files.items() if file and places.is_own(file)}
    return places.with_packages(own) & sys.modules.keys()


def fingerprint(path: str, folder: Path) -> str:
    """Changes when the code behind `path` does: its own files, or the libraries they import."""
    code = _code(path, folder)
    own = {source.name for source in code.sources}
    packages = sorted({name.partition(".")[0] for name in code.imported} - own)
    versions = [_version_of(package) for package in packages]
    # A file can have several names, and the project's place must not count.
    by_length = sorted(code.sources, key=lambda source: (len(source.name), source), reverse=True)
    names = {source.file: source.name for source in by_length}
    contents = sorted({(name, file.read_bytes()) for file, name in names.items()})
    return digest(versions, *(content for _, content in contents))


def files_to_send(path: str, folder: Path) -> dict[str, bytes]:
    """For a machine that shares no disk with us: under their modules' names, and as they lie."""
    sources, root = list(_code(path, folder).sources), folder.resolve()
    files = {
        source.name.replace(".", "/") + ("/__init__.py" if source.is_package else ".py"): source
        for source in reversed(sources)
        if places.may_be_own(source.name)
    }
    files |= {s.file.relative_to(root).as_posix(): s for s in sources if root in s.file.parents}
    return {name: source.file.read_bytes() for name, source in files.items()}


def pickle_whole(path: str, folder: Path) -> None:
    """Makes pickles hold the code of the user's modules, and not just their names."""
    for name in _imported_own(source.name for source in _code(path, folder).sources):
        cloudpickle.register_pickle_by_value(sys.modules[name])


def self_contained(model: Any, paths: list[str], folder: Path) -> Any:
    """The model, ready to be pickled so that no later edit can change what it predicts."""
    late: list[Source] = []
    for path in paths:
        pickle_whole(path, folder)
        code = _code(path, folder)
        used = (s for s in code.sources if s not in code.guessed or s.name in sys.modules)
        late += used if code.imports_late else ()
    sources = {
        source.name: (str(source.file), NativeFile("py", source.file.read_bytes()))
        for source in reversed(late)
        if _is_what_imports(source)
    }
    return ModelWithCode(model, FrozenCode(sources)) if sources else model


def _is_what_imports(source: Source) -> bool:
    return source.name not in sys.modules or source.file == _file_of(source.name)


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).resolve() if file else None


def _version_of(package: str) -> list[str]:
    return [library_version(name) for name in _distributions().get(package, [])]


_distributions = cache(metadata.packages_distributions)


@cache
def library_version(distribution: str) -> str:
    return metadata.version(distribution)
