"""resolved.yaml: the config with every default and member filled in, which repeats the run."""

from typing import Any

from ensemble_cli.config.document import as_yaml
from ensemble_cli.config.project import Project
from ensemble_cli.core.files import is_inside, relative
from ensemble_cli.workflow.blend import Blended
from ensemble_cli.workflow.record import plain
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team

_HEADING = "# Every default and member of this run. `ensemble run resolved.yaml` repeats it.\n"


def resolved_config(session: Session, team: Team, result: Blended) -> str:
    project, config, dataset = session.project, session.project.config, session.dataset
    folds = dataset.folds.spec.model_dump(exclude_none=True) | {
        "count": dataset.workload.folds.count
    }
    resolved = {
        "root": relative(project.folder, project.output),
        "data": config.data.changed() | {"id": dataset.train.id_name or config.data.id},
        "task": session.task.kind,
        "metric": config.metric or session.metric.name,
        "seed": config.seed,
        "folds": folds,
        "models": _models(session, team),
        "ensembles": _ensembles(session, result),
        "submit": result.submitted or config.submit,
        "store": _store(project),
        "keep_models": config.keep_models,
        "meta_format": config.meta_format,
    }
    return _HEADING + as_yaml(plain(resolved)) + _rounds(team)


def _store(project: Project) -> str:
    """One inside the project moves with it, and one outside stays where the config put it."""
    if project.config.store and not is_inside(project.store, project.folder):
        return project.config.store
    return relative(project.store, project.folder)


def _models(session: Session, team: Team) -> dict[str, Any]:
    project = session.project
    models: dict[str, Any] = {}
    for name, made in team.predictions.items():
        if made.origin == "trained" and name in team.records:
            models[name] = {"type": None, "params": {}, "features": [], "seeds": 1}
            models[name] |= team.records[name].spec
        elif spec := project.config.models.get(group := team.candidates[name].group):
            models[group] = spec.changed()
            if spec.type == "stored":
                models[group].setdefault("output", relative(project.output, project.folder))
    return models


def _ensembles(session: Session, result: Blended) -> dict[str, Any] | None:
    if result.submitted is None:
        return session.project.config.changed().get("ensembles")
    built = (blend.fitted.ensemble for blend in result.blends.values())
    return {ensemble.name: ensemble.spec.changed() | {"of": ensemble.members} for ensemble in built}


def _rounds(team: Team) -> str:
    rounds = {name: member.details["rounds"] for name, member in team.records.items()}
    lines = [f"#   {name!r}: {counts}\n" for name, counts in rounds.items() if any(counts)]
    return "# The rounds that early stopping chose, fit by fit:\n" + "".join(lines) if lines else ""
