"""What `run`, `oof` and `blend` do, in order: read, train, blend, write."""

from functools import partial
from typing import Any

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import RunError, counted
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import write_json
from ensemble_cli.outputs import meta
from ensemble_cli.store.claims import add_claim
from ensemble_cli.store.history import RECORD, SUBMISSION, read_record
from ensemble_cli.workflow import publish, record
from ensemble_cli.workflow.blend import blend_all, compare_models
from ensemble_cli.workflow.members import assemble
from ensemble_cli.workflow.outcome import Command, Finished
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team
from ensemble_cli.workflow.workers import Workers


def perform(
    command: Command, project: Project, workers: Workers, listener: Listener, started: float
) -> Finished:
    session = Session.open(project, listener, started, workers)
    for path in project.inputs:
        session.output.refuse_as_input(path)
    session.describe()
    session.output.history.latest()  # refuses a newer format before anything is changed
    if command == "blend":
        session.store.refuse_links()
    session.mark("reading")
    with session.output.held(listener), session.store.in_use():
        team = assemble(session, may_train=command != "blend")
        session.mark("training")
        if not team.predictions:
            raise RunError(_failures(session, team))
        finished = _finish(session, team, "oof" if team.failed else command)
    if team.failed:
        raise RunError(_failures(session, team))
    return finished


def _finish(session: Session, team: Team, command: Command) -> Finished:
    output, identities = session.output, record.identities(session, team, command != "oof")
    features = partial(meta.tables, session.dataset, list(team.predictions.values()))
    unchanged = output.current("all", identities.get("all", ""))
    if unchanged and (earlier := read_record(output.path)) and _can_still_predict(session, earlier):
        session.listener.say("Nothing has changed, so the outputs stand as they are.")
        written = earlier | {
            "command": command,
            "finished": record.now(),
            "seconds": session.timings,
        }
        write_json(output.draft(RECORD), written)
        return Finished(
            output.path, _publish(session, written, unchanged, identities), written, features
        )
    kept = output.current("meta", identities["meta"])
    output.clear(keep=kept)
    result = compare_models(session, team)
    if command != "oof":
        blend_all(session, team, result)
    session.workers.close()
    session.mark("blending")
    session.listener.progress("writing", 1, None)
    written = publish.write_all(session, team, result, command, with_meta=not kept)
    complete = identities if result.is_complete else {"meta": identities["meta"]}
    number = _publish(session, written, kept, complete)
    if result.failures:
        raise RunError("\n".join([*result.failures, f"The other results are in {output.path}."]))
    return Finished(output.path, number, written, features)


def _publish(
    session: Session, written: dict[str, Any], kept: list[str], identities: dict[str, str]
) -> int:
    project = session.project
    add_claim(project.store, project.output, written, from_dict=project.file is None)
    return session.output.publish(kept, identities)


def _can_still_predict(session: Session, earlier: dict[str, Any]) -> bool:
    """Whether the store still has what only blending writes: the folds and the meta-learners."""
    parts = [part for e in earlier["ensembles"] if e["meta"] for part in e["meta"]["parts"]]
    needed = [part["key"] for part in parts if part["share"] and session.project.config.keep_models]
    return bool(session.store.entry(earlier["data"]["folds"])) and all(
        map(session.store.has_model, needed)
    )


def _failures(session: Session, team: Team) -> str:
    lines = [f"Model {name} {why}" for name, why in (team.failed or team.left_out).items()]
    if team.predictions:
        kept = counted(len(team.predictions), "model")
        lines.append(f"The other {kept} finished and are kept; `ensemble blend` blends them.")
    earlier = (run.folder / SUBMISSION for run in session.output.history.runs(newest_first=True))
    if last := next((file for file in earlier if file.is_file()), None):
        lines.append(f"The last submission is {last}.")
    return "\n".join(lines)
