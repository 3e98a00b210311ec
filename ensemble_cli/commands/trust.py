"""The settings by which a config makes `blend` run code, or reach outside its project."""

from collections.abc import Iterator
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.files import is_inside
from ensemble_cli.models import specs


def needing_trust(project: Project) -> set[tuple[str, str]]:
    config = project.config
    found = {(key, repr(getattr(config, key))) for key in ("root", "store", "output")}
    if usercode.is_import_path(config.metric):
        found.add(("metric", str(config.metric)))
    for name, ensemble in (config.ensembles or {}).items():
        found |= {(f"ensembles.{name}", repr(item)) for item in _of_stack(ensemble)}
    named = (path for spec in config.models.values() for path in (spec.oof, spec.test, spec.output))
    paths = [*project.inputs, *(project.path(path) for path in named if path)]
    return found | {("path", str(path)) for path in paths if not is_inside(path, project.folder)}


def _of_stack(spec: EnsembleSpec) -> Iterator[Any]:
    """Its code, and any parameter that is not a number: a library may take text for a path."""
    steps = spec.passthrough if isinstance(spec.passthrough, list) else []
    yield from (step for step in steps if "." in step)
    for layer in specs.layers(spec.meta) if spec.meta else ():
        yield from (s for s in (layer.type, *layer.features) if not isinstance(s, str) or "." in s)
        yield from (p for p in layer.params.items() if not isinstance(p[1], int | float | None))
