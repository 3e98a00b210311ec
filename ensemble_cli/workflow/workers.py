"""A run's pool, which is opened only once there is, or is likely to be, something to train."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ensemble_cli.config.project import Options, Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import EnsembleError, RunError, SettingError, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import usable_cores
from ensemble_cli.models import UNTRAINED_TYPES
from ensemble_cli.store.history import RECORD

if TYPE_CHECKING:
    from ensemble_cli.training.pools.base import Pool


@dataclass
class Workers:
    project: Project
    listener: Listener

    @cached_property
    def pool(self) -> "Pool":
        if (scheduler := self.project.options.scheduler) is not None:
            from ensemble_cli.training.pools.cluster import ClusterPool

            return ClusterPool(scheduler, self.project.folder, self.listener)
        from ensemble_cli.training.pools.local import LocalPool

        return LocalPool(usable_cores())

    def start_if_likely_needed(self) -> None:
        """So that they import their libraries while the data is read. A guess costs only time."""
        config = self.project.config
        types = [str(model.type) for model in config.models.values()]
        if config.portfolio != "none" and (config.portfolio or not types):
            types.append("lightgbm")  # every portfolio begins with it
        models = [ModelSpec(type=name) for name in types if name not in UNTRAINED_TYPES]
        if models and self.project.options.scheduler is None and self._is_new():
            self.pool.prepare(models, config.folds.count * len(models))

    def _is_new(self) -> bool:
        """Whether options, or edits since the last run, may have changed what is to be trained."""
        project, options = self.project, self.project.options
        if options != Options(jobs=options.jobs, output=options.output):
            return True
        if not (last := project.output / RECORD).is_file():
            return True
        files = (file for file in (project.file, *project.inputs) if file and file.is_file())
        return any(file.stat().st_mtime > last.stat().st_mtime for file in files)

    def close(self) -> None:
        if pool := self.__dict__.pop("pool", None):
            pool.close()


def lost_worker(
    cause: Exception, models: dict[tuple[str, ...], ModelSpec], folder: Path
) -> EnsembleError:
    """Why a worker died while it checked these models, which are keyed by their place."""
    from ensemble_cli import usercode
    from ensemble_cli.models import specs

    for place, spec in models.items():
        try:
            for path in filter(usercode.is_import_path, specs.own_code(spec)):
                usercode.require_importable(path, folder)
        except SettingError as error:
            return error.under(*place)
    names = some(place[1] for place in models)
    hint = "ENSEMBLE_DEBUG=1 shows what it printed."
    return RunError(f"Checking {names} before training failed: {cause}. {hint}")
