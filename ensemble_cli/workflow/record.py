"""run.json and resolved.yaml: what was run, and how to repeat it."""

import platform
from dataclasses import asdict
from datetime import datetime
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import is_frame
from ensemble_cli.core.files import digest
from ensemble_cli.models import specs
from ensemble_cli.store import FORMAT
from ensemble_cli.tables.table import text_digest
from ensemble_cli.training.keys import LIBRARIES
from ensemble_cli.workflow.blend import Blended
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team


def versions() -> dict[str, str]:
    libraries = {name: usercode.library_version(name) for name in ("ensemble-cli", *LIBRARIES)}
    return {"python": platform.python_version(), **libraries}


def plain(value: Any) -> Any:
    """Settings as JSON and YAML can hold them; an object is shown as its text."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_frame(value):
        return "<DataFrame>"
    return value if value is None or type(value) in (str, int, float, bool) else str(value)


def identities(session: Session, team: Team, blended: bool) -> dict[str, str]:
    """Digests of everything that the outputs depend on, so that a rerun can leave them be."""
    dataset, config = session.dataset, session.project.config
    members = [(m.name, m.identity, m.threshold) for m in team.predictions.values()]
    names = (dataset.target_name, dataset.train.id_name, dataset.test and dataset.test.id_name)
    meta = digest(members, session.fingerprints, names, dataset.train.file_rows, config.meta_format)
    rows = dataset.submission_rows
    order = rows and (
        [text_digest(ids) for ids in (rows.ids, *rows.more_ids.values())],
        None if isinstance(rows.order, slice) else digest(rows.order),
    )
    stacks = [e for e in (config.ensembles or {}).values() if e.rule == "stacking"]
    own: list[Any] = [config.metric, *(s for e in stacks if e.meta for s in specs.own_code(e.meta))]
    own += [item for e in stacks if isinstance(e.passthrough, list) for item in e.passthrough]
    if any(source is not None and not isinstance(source, str) for source in own):
        return {"meta": meta}  # a function or an object may have changed unseen
    code = [
        usercode.fingerprint(s, session.project.folder) for s in own if usercode.is_import_path(s)
    ]
    settings = (
        plain(config.changed()),
        asdict(dataset.form),
        team.left_out,
        dataset.folds.line,
        dataset.folds.caveat,
    )
    reading = dataset.schema.to_json(), sorted(team.nested)
    return {"meta": meta, "all": digest(meta, blended, settings, reading, order, code, versions())}


def run_record(session: Session, team: Team, result: Blended, command: str) -> dict[str, Any]:
    scores, shape, folds = result.comparison.scores, session.format, session.dataset.folds
    return {
        "format": FORMAT,
        "command": command,
        "finished": now(),
        "task": asdict(session.task),
        "metric": session.metric.name,
        "greater_is_better": session.metric.greater_is_better,
        "submitted": result.submitted,
        "reason": result.reason,
        "expected": result.expected and asdict(result.expected),
        "folds": {"setting": folds.text, "why": folds.why, "caveat": folds.caveat},
        "scores": {name: None if s.pooled != s.pooled else s.pooled for name, s in scores.items()},
        "skipped": team.left_out,
        "notes": session.listener.notes,
        "versions": versions(),
        "seconds": session.timings,
        "data": session.fingerprints,
        "config": plain(session.project.config.changed()),
        **session.dataset.schema.to_json(),
        "test_id": (session.dataset.test or session.dataset.train).id_name,
        "submission": {key: value for key, value in asdict(shape).items() if key != "task"},
        "members": [plain(member.to_json()) for member in team.records.values()],
        "nested": [key for member in team.nested.values() for key in member.keys],
        "thresholds": {name: made.threshold for name, made in team.predictions.items()},
        "ensembles": [plain(blend.fitted.about()) for blend in result.blends.values()],
    }


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
