"""`run`, `oof` and `blend`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ensemble_cli.config.project import ConfigSource, Options, load_project
from ensemble_cli.errors import InputError, RunError, counted
from ensemble_cli.events import Listener
from ensemble_cli.files import write_json
from ensemble_cli.parallel import CORE_LIMIT, usable_cores
from ensemble_cli.store.history import RECORD, read_record
from ensemble_cli.workflow import publish, record, takeover
from ensemble_cli.workflow.blend import blend_all, compare_models
from ensemble_cli.workflow.members import assemble
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team

Command = Literal["run", "oof", "blend"]


@dataclass(frozen=True)
class Finished:
    output: Path
    number: int
    record: dict[str, Any]


def execute(
    command: Command,
    source: ConfigSource,
    options: Options,
    listener: Listener,
    started: float | None = None,
) -> Finished:
    started = started or time.monotonic()
    if command == "blend":
        project = takeover.taken_over(source, options, listener)
    else:
        project = load_project(source, options)
    with project.pointing_at_lines(), within_cores(options.jobs), explaining_disk_errors():
        session = Session.open(project, listener, started)
        for path in project.inputs:
            session.output.refuse_as_input(path)
        session.describe()
        session.output.history.latest()  # refuses a newer format before anything is changed
        session.mark("reading")
        with (
            closing(session),
            session.output.held(listener),
            session.store.in_use_by(project.output),
        ):
            team = assemble(session, may_train=command != "blend")
            session.mark("training")
            finished = (
                _finish(session, team, "oof" if team.failed else command)
                if team.predictions
                else None
            )
    if team.failed or finished is None:
        raise RunError(_failures(team))
    return finished


@contextmanager
def within_cores(jobs: int | None) -> Iterator[None]:
    if jobs == 0:
        raise InputError("--jobs is 0. Use 1 or more, or leave it out for all cores.")
    token = CORE_LIMIT.set(min(jobs, usable_cores()) if jobs and jobs > 0 else None)
    try:
        yield
    finally:
        CORE_LIMIT.reset(token)


@contextmanager
def explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Cannot use {error.filename or 'the disk'}: {error.strerror or error}."
        raise RunError(f"{problem} Finished folds are kept; fix that and run again.") from None


def _finish(session: Session, team: Team, command: Command) -> Finished:
    output, identities = session.output, record.identities(session, team, command != "oof")
    unchanged = output.current("all", identities.get("all", ""))
    if unchanged and (earlier := read_record(output.path)) and _can_still_predict(session, earlier):
        session.listener.say("Nothing has changed, so the outputs stand as they are.")
        written = earlier | {
            "command": command,
            "finished": record.now(),
            "seconds": session.timings,
        }
        write_json(output.draft(RECORD), written)
        return Finished(output.path, output.publish(unchanged, identities), written)
    kept = output.current("meta", identities["meta"])
    output.clear(keep=kept)
    result = compare_models(session, team)
    if command != "oof":
        blend_all(session, team, result)
    session.close()
    session.mark("blending")
    session.listener.progress("writing", 1, None)
    if not kept:
        publish.write_meta_features(session, team)
    written = publish.write_results(session, team, result, command)
    number = output.publish(
        kept, identities if result.is_complete else {"meta": identities["meta"]}
    )
    if result.failures:
        raise RunError("\n".join([*result.failures, f"The other results are in {output.path}."]))
    return Finished(output.path, number, written)


def _can_still_predict(session: Session, earlier: dict[str, Any]) -> bool:
    """Whether the store still has what only blending writes: the folds and the meta-learners."""
    parts = [part for e in earlier["ensembles"] if e["meta"] for part in e["meta"]["parts"]]
    needed = [part["key"] for part in parts if part["share"] and session.project.config.keep_models]
    return bool(session.store.entry(earlier["data"]["folds"])) and all(
        map(session.store.has_model, needed)
    )


def _failures(team: Team) -> str:
    lines = [f"Model {name} {why}" for name, why in (team.failed or team.left_out).items()]
    if team.predictions:
        kept = counted(len(team.predictions), "model")
        lines.append(f"The other {kept} finished and are kept; `ensemble blend` blends them.")
    return "\n".join(lines)
