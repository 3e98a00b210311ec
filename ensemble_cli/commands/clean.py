"""`clean`: which fits nothing needs any more."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ensemble_cli.commands import last_training
from ensemble_cli.commands.history import known_outputs, nearby_outputs
from ensemble_cli.config.project import Project, load_project
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.files import is_inside
from ensemble_cli.store.claims import Claim, read_claims
from ensemble_cli.store.elsewhere import named_run
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import History, Run


@dataclass(frozen=True)
class Survey:
    total_bytes: int
    unused: dict[Path, int]  # each file's size
    missing: list[Claim]  # of runs that cannot be found or read
    held_bytes: int  # what is kept for them alone


@dataclass(frozen=True)
class Cleaner:
    project: Project
    keep: int | None  # only so many of each history's last runs count
    forget_missing: bool

    def survey(self) -> Survey:
        with Store(self.project.store).idle():
            return self._survey()

    def remove(self, agreed: Survey) -> int:
        """Returns the bytes freed. It looks again, since a run may have finished meanwhile."""
        with Store(self.project.store).idle():
            now = self._survey()
            files = agreed.unused.keys() & now.unused.keys()
            for file in files:
                file.unlink(missing_ok=True)
            for claim in now.missing if self.forget_missing else ():
                if claim in agreed.missing and is_inside(claim.file, self.project.store):
                    claim.file.unlink(missing_ok=True)
        return sum(now.unused[file] for file in files)

    def _survey(self) -> Survey:
        project, claims = self.project, read_claims(self.project.store)
        outputs = known_outputs(project, claims) | nearby_outputs(project)
        histories = {output: History(output).readable() for output in outputs}
        missing = _missing(claims, histories)
        used = self._used(histories, claims, missing)
        files = [(key, file, file.stat().st_size) for key, file in Store(project.store).files()]
        spare = {key for key, _, _ in files} - used
        held = set() if self.forget_missing else spare & _held(missing, spare - {""})
        unused = {file: size for key, file, size in files if key in spare and key not in held}
        held_bytes = sum(size for key, _, size in files if key in held)
        return Survey(sum(size for _, _, size in files), unused, missing, held_bytes)

    def _used(
        self, histories: dict[Path, list[Run]], claims: list[Claim], missing: list[Claim]
    ) -> set[str]:
        from_dicts = {claim.run for claim in claims if claim.from_dict}
        runs = list(_recalled(self.project))
        for history in histories.values():
            runs += [*history[: self.keep], *_predicting(history, from_dicts)]
        gone = [claim.keys for claim in missing if claim.keys and self.forget_missing]
        to_blend = last_training.keys_to_blend(self.project.store)
        to_blend = [keys for keys in to_blend if not any(keys <= theirs for theirs in gone)]
        return set().union(*to_blend, *(run.keys for run in runs))


def _missing(claims: list[Claim], histories: dict[Path, list[Run]]) -> list[Claim]:
    found = {run.identity for history in histories.values() for run in history}
    unclaimed = found - {claim.run for claim in claims}

    def is_found(claim: Claim) -> bool:
        if claim.keys is not None:
            return claim.run in found
        # It stands for every run of its folder that has no claim of its own.
        output = claim.output
        is_whole = len(histories[output]) == len(History(output).numbers())
        return is_whole and any(run.identity in unclaimed for run in histories[output])

    return [claim for claim in claims if not is_found(claim)]


def _held(missing: list[Claim], spare: set[str]) -> set[str]:
    """A missing history that left no list of its fits may need any of them."""
    if any(claim.keys is None for claim in missing):
        return spare
    return set().union(*(claim.keys or () for claim in missing))


def _predicting(newest_first: list[Run], from_dicts: set[str]) -> Iterator[Run]:
    """Those that `predict` can pick: the last submitted for each target, and for each dict."""
    seen = set()
    for run in newest_first:
        if run.record["submitted"] and (kind := run.kind(run.identity in from_dicts)) not in seen:
            seen.add(kind)
            yield run


def _recalled(project: Project) -> Iterator[Run]:
    """Those that `type: stored` names, in this config or one beside it."""
    projects, folder = [project], project.file.parent if project.file else project.folder
    for file in (*folder.glob("*.yaml"), *folder.glob("*.yml")):
        with suppress(InputError):  # not every YAML file is a config
            projects.append(load_project(file))
    for each in projects:
        for spec in each.config.models.values():
            if spec.type == "stored":
                with suppress(OSError, InputError):
                    yield named_run(spec, each)
