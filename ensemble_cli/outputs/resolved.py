"""resolved.yaml: the config with every default and member filled in, which repeats the run."""

from typing import Any

from ensemble_cli.config.document import as_yaml
from ensemble_cli.config.project import Project
from ensemble_cli.core.files import is_inside, relative
from ensemble_cli.ensemble.graph import ModelNode, RuleNode
from ensemble_cli.ensemble.members import Members
from ensemble_cli.ensemble.record import plain
from ensemble_cli.ensemble.result import RunResult

_HEADING = "# Every default and member of this run. `ensemble run resolved.yaml` repeats it.\n"


def resolved_config(project: Project, result: RunResult, ensembles: Members) -> str:
    config, dataset, verdict = project.config, result.dataset, result.verdict
    folds = dataset.folds.spec.model_dump(exclude_none=True) | {
        "count": dataset.workload.folds.count
    }
    resolved = {
        "root": relative(project.folder, project.output),
        "data": config.data.changed() | {"id": dataset.train.id_name or config.data.id},
        "task": dataset.task.kind,
        "metric": config.metric or result.metric.name,
        "seed": config.seed,
        "folds": folds,
        "models": _models(project, result.models),
        "ensembles": _ensembles(ensembles) if verdict else config.changed().get("ensembles"),
        "submit": verdict.submitted if verdict else config.submit,
        "store": _store(project),
        "keep_models": config.keep_models,
        "meta_format": config.meta_format,
    }
    return _HEADING + as_yaml(plain(resolved)) + _rounds(result.models)


def _store(project: Project) -> str:
    """One inside the project moves with it, and one outside stays where the config put it."""
    if project.config.store and not is_inside(project.store, project.folder):
        return project.config.store
    return relative(project.store, project.folder)


def _models(project: Project, members: Members) -> dict[str, Any]:
    models: dict[str, Any] = {}
    for name, member in members.done.items():
        node = member.node
        assert isinstance(node, ModelNode)
        if node.is_trained and member.stored:
            shown: dict[str, Any] = {"type": None, "params": {}, "features": [], "seeds": 1}
            models[name] = shown | member.stored.spec
        else:
            models[node.entry] = node.spec.changed()
            if member.stored:
                models[node.entry].setdefault("output", relative(project.output, project.folder))
    return models


def _ensembles(ensembles: Members) -> dict[str, Any]:
    nodes = (m.node for m in ensembles.done.values() if isinstance(m.node, RuleNode))
    return {node.name: node.spec.changed() | {"of": node.inputs} for node in nodes}


def _rounds(models: Members) -> str:
    rounds = {name: stored.details["rounds"] for name, stored in models.stored.items()}
    lines = [f"#   {name!r}: {counts}\n" for name, counts in rounds.items() if any(counts)]
    return "# The rounds that early stopping chose, fit by fit:\n" + "".join(lines) if lines else ""
