"""Whether the user has agreed to run the code that a stored model may hold."""

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Task
from ensemble_cli.models import specs
from ensemble_cli.rules.stacking import meta_spec
from ensemble_cli.store.models import StoredModel
from ensemble_cli.usercode import is_import_path


def trusts(project: Project, model: StoredModel) -> bool:
    """By --trust, or because their config names the same classes, or gives this model objects."""
    if model.details.get("store"):  # a teammate's class may only share a name with the user's
        return project.options.trust
    config = project.config
    stacks = (config.ensembles or {}).items()
    declared = config.models | {n: meta_spec(s, Task("regression"), []) for n, s in stacks}
    shared = ModelSpec(type="", features=config.features)
    given = [shared, *filter(None, [declared.get(model.name)])]
    if project.options.trust or any(map(specs.has_objects, given)):
        return True
    named = {path for spec in (shared, *declared.values()) for path in _paths(spec)}
    return set() < _paths(ModelSpec.model_validate(model.spec)) <= named


def _paths(spec: ModelSpec) -> set[str]:
    return set(filter(is_import_path, specs.own_code(spec)))
