"""The output folder: no file of an earlier run passes for the current one, and none of the
user's is lost."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import Timeout

from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import DRAFT_NAME, draft_in, file_digest, lock_at, stamp
from ensemble_cli.dataset.submissions import file_names
from ensemble_cli.outputs.manifest import MANIFEST, OOF, OUTPUT_NAMES, SUBMISSIONS, Manifest
from ensemble_cli.store.history import ARRAYS, RECORD, SUBMISSION, History

_KEPT_IN_HISTORY = (SUBMISSION, "metrics.csv", "resolved.yaml", ARRAYS, RECORD)


class OutputFolder:
    """Files are drafted out of sight, and moved in together once all are complete."""

    def __init__(self, path: Path) -> None:
        self.path, self.history = path, History(path)
        self.drafts = draft_in(path)
        self._listener = Listener()

    def refuse_as_input(self, path: Path) -> None:
        """An input with an output's name would be replaced."""
        outputs = (self.path / name for name in OUTPUT_NAMES)
        is_output = path.exists() and any(o.exists() and o.samefile(path) for o in outputs)
        if is_output or path.resolve().parent == self.path.resolve() / SUBMISSIONS:
            problem = f"{path.resolve()} is an input, but this run writes its outputs there."
            raise InputError(f"{problem} Copy it elsewhere, or choose another --output.")

    def refuse_others_submissions(self, names: list[str]) -> None:
        """`names` are those of the run's models and ensembles."""
        if self._is_new():
            self._refuse(f"{SUBMISSIONS}/{file}" for file in file_names(names).values())

    def _is_new(self) -> bool:
        return self.history.latest() is None and Manifest.read(self.path) is None

    def _refuse(self, names: Iterable[str]) -> None:
        if taken := [name for name in names if os.path.lexists(self.path / name)]:
            problem = f"{self.path} already holds {some(taken)}, which no run wrote."
            raise InputError(f"{problem} Move that elsewhere, or choose another --output.")

    def _refuse_others_files(self) -> None:
        if not self._is_folder(self.history.folder.name):
            self._refuse([self.history.folder.name])
        if self._is_new():
            runs = [f"history/{number:04}" for number in self.history.numbers()]
            self._refuse([*self._fixed_names(), MANIFEST, *runs])

    def _is_folder(self, name: str) -> bool:
        return (self.path / name).is_dir() and not (self.path / name).is_symlink()

    def _fixed_names(self) -> list[str]:
        return [*OUTPUT_NAMES, *([] if self._is_folder(SUBMISSIONS) else [SUBMISSIONS])]

    @contextmanager
    def held(self, listener: Listener) -> Iterator[None]:
        self._listener = listener
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            problem = f"Cannot use {self.path} for outputs: {error.strerror}."
            raise InputError(f"{problem} Choose another folder with --output.") from None
        lock = lock_at(self.path / ".ensemble.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            listener.say(f"Waiting for another run that writes to {self.path}.")
            lock.acquire()
        try:
            self._refuse_others_files()
            yield
        finally:
            for path in self.path.iterdir():  # this run's drafts, and those of killed runs
                if DRAFT_NAME.fullmatch(path.name):
                    shutil.rmtree(path, ignore_errors=True)
            lock.release()

    def current(self, part: str, identity: str) -> list[str]:
        manifest = Manifest.read(self.path)
        names = manifest.current(part, identity) if manifest else []
        return [] if ARRAYS in names and OOF not in names else names  # from an earlier release

    def clear(self, keep: Collection[str] = ()) -> None:
        """Removes the last run's files. Whatever else has an output's name is set aside."""
        manifest = Manifest.read(self.path)
        listed = list(manifest.stamps) if manifest else [MANIFEST]
        for name in dict.fromkeys([*listed, *self._fixed_names()]):
            if name in keep:
                continue
            if not (manifest and manifest.wrote(name)):
                self._set_aside(name, "is not as a run wrote it")
            elif name == SUBMISSION and not self.history.holds(self.path / name):
                self._set_aside(name, "has no copy in the history")
            else:
                (self.path / name).unlink()
        if any(name.startswith(f"{SUBMISSIONS}/") for name in listed):
            with suppress(OSError):
                (self.path / SUBMISSIONS).rmdir()

    def _set_aside(self, name: str, why: str) -> None:
        if os.path.lexists(path := self.path / name):
            places = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
            place = path.rename(next(free for free in places if not os.path.lexists(free)))
            self._listener.note(f"{name} {why}, so it is kept as {place.name}.")

    def draft(self, name: str) -> Path:
        return self.drafts / name

    def publish(self, kept: list[str], identities: dict[str, str]) -> int:
        """Records the run in the history, then moves the drafts in. Returns the run's number."""
        written = (path for path in self.drafts.rglob("*") if path.is_file())
        drafted = sorted(path.relative_to(self.drafts).as_posix() for path in written)
        files = {name: self.path / name for name in kept} | {n: self.draft(n) for n in drafted}
        manifest = self._manifest_of(files, drafted, identities)
        # In this order, the manifest is true of every file in the folder wherever a run is killed.
        self.clear(keep=files.keys() - set(drafted))
        number = self.history.add(files[name] for name in _KEPT_IN_HISTORY if name in files)
        manifest.write()
        for name in sorted(drafted, key=lambda name: name == RECORD):
            (self.path / name).parent.mkdir(exist_ok=True)
            self._set_aside(name, "is not as a run wrote it")
            self.draft(name).replace(self.path / name)
        return number

    def amend(self) -> None:
        """Adds the drafts to the last run's outputs, with which a different run removes them."""
        manifest = Manifest.read(self.path) or Manifest(self.path, {}, {}, {})
        drafts = {path.name: path for path in self.drafts.iterdir()}
        for name in drafts:
            if manifest.wrote(name):
                (self.path / name).unlink()
            self._set_aside(name, "is not as a run wrote it")
        manifest.plus(drafts).write()
        for name, draft in drafts.items():
            draft.replace(self.path / name)

    def _manifest_of(
        self, files: dict[str, Path], drafted: list[str], identities: dict[str, str]
    ) -> Manifest:
        earlier = Manifest.read(self.path)
        known = (earlier.digests if earlier else {}) | {n: file_digest(files[n]) for n in drafted}
        parts = {"all": list(files), "meta": [name for name in files if name.startswith("meta_")]}
        return Manifest(
            self.path,
            {name: stamp(file) for name, file in files.items()},
            {name: known[name] for name in files if name in known},
            {part: (identities[part], parts[part]) for part in identities},
        )
