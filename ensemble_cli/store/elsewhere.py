"""Runs and stores in another folder, such as a teammate's. They are only ever read."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ensemble_cli.config.document import parse
from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, SettingError, some
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import History, Run
from ensemble_cli.store.models import StoredModel


class ReadOnlyStore(Store):
    """Loading a model may convert or doubt it, which is then not written down."""

    def mark_format(self) -> None:
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fspath(self.root))

    def put_model(self, key: str, archive: bytes) -> None:
        self.mark_format()

    def distrust_models(self) -> None:
        pass


def named_run(spec: ModelSpec, project: Project) -> Run:
    try:
        history = History(project.output)
        if spec.output and project.path(spec.output).resolve() != project.output.resolve():
            history = _find_history(project.path(spec.output))
    except InputError as error:
        raise SettingError(("output",), f"is wrong. {error}") from None
    if spec.run is None:
        where = f" --output {history.folder.parent}" * bool(spec.output)
        raise SettingError(("run",), f"is required: a number from `ensemble history{where}`.")
    try:
        return history.run(spec.run)
    except InputError as error:
        raise SettingError(("run",), f"is wrong. {error}") from None


def _find_history(folder: Path) -> History:
    """`folder` is an output folder, or a project or its `runs/` that has just one."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    inner = sorted(path.parent for at in ("*", "runs/*") for path in folder.glob(f"{at}/history"))
    outputs = [path for path in inner if History(path).numbers()]
    if History(folder).numbers() or not outputs:
        return History(folder)
    if len(outputs) > 1:
        names = some(path.relative_to(folder).as_posix() for path in outputs)
        raise InputError(f"{folder} has several histories. Name one of them: {names}.")
    return History(outputs[0])


def store_of(model: StoredModel, project: Project) -> Store:
    """That of a model of the project's runs, which holds its fits."""
    if (place := model.details.get("store")) is None:
        return Store(project.store)
    if not (root := project.path(place)).is_dir():
        problem = f"{model.name} cannot predict: its store, {place}, is no longer there."
        raise InputError(f"{problem} Put it back, or correct its `output` and run again.")
    return ReadOnlyStore(root)


def find_store(run: Run, model: StoredModel, folds: str, own: Store) -> Store | None:
    """The first that has all of the model's predictions, and the folds that they are on."""
    for root in (*_places(run), own.root):
        store = own if root.resolve() == own.root.resolve() else ReadOnlyStore(root)
        if all(map(store.has_entry, (folds, *(fit.key for fit in model.fits)))):
            return store
    return None


def _places(run: Run) -> Iterator[Path]:
    """Where its config says; and beside its output, for a `runs/` that was copied by itself."""
    with suppress(OSError, InputError):
        match parse((run.folder / "resolved.yaml").read_bytes(), "resolved.yaml")[0]:
            case {"root": str(root), "store": str(store)}:
                yield (run.folder / root / os.path.expanduser(store)).resolve()  # noqa: PTH111
    yield run.folder.parent.parent.parent / "store"
