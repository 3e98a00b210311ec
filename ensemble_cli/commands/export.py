"""`export`: the submitted ensemble, or the best that is quick enough, as one file."""

import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ensemble_cli.commands import last_training, reading
from ensemble_cli.commands.predict import run_to_use
from ensemble_cli.commands.run import explaining_disk_errors
from ensemble_cli.config.project import ConfigSource, Options, Project, load_project
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.schema import Schema
from ensemble_cli.ensemble import stages
from ensemble_cli.ensemble.fitted import FittedEnsemble, needed
from ensemble_cli.ensemble.restoring import arrays_of, lookups_for, outline, restore
from ensemble_cli.ensemble.slimming import HEADROOM, Slimming, latency
from ensemble_cli.metrics import built_in
from ensemble_cli.outputs.manifest import Manifest
from ensemble_cli.store.history import Run
from ensemble_cli.tables.reading import read_parts
from ensemble_cli.tables.writing import refuse_as_output

_TIMED_ROWS = 40


def export(
    source: ConfigSource,
    options: Options,
    listener: Listener,
    out: Path | None,
    number: int | None = None,
    limit: float | None = None,
) -> FittedEnsemble:
    """`limit` is in milliseconds for one row."""
    if limit is not None and not 0 < limit < math.inf:
        raise InputError(f"--latency is {limit:g}. Give milliseconds, above 0.")
    project = last_training.where_last_written(source, options)
    run = run_to_use(project, number)
    if project.options.output != options.output:
        listener.say(f"Exporting from {project.output}, where the last run wrote.")
    if out:
        written = manifest.stamps if (manifest := Manifest.read(project.output)) else ()
        outputs = (project.output / name for name in written)
        refuse_as_output(out, [*project.files, *project.records, *outputs])
    with project.pointing_at_lines(), explaining_disk_errors():
        ensemble = _within(limit, run, project, listener) if limit else restore(run, project)
        if out:
            ensemble.save(out)
    return ensemble


def _within(limit: float, run: Run, project: Project, listener: Listener) -> FittedEnsemble:
    project, bare = as_it_ran(project, run), outline(run, arrays_of(run))
    dataset, metric = reading.read(project, Listener())
    bare = replace(bare, lookups=lookups_for(bare.schema.columns, bare.schema, project))
    rows, inputs = _some_rows(project, bare.schema), needed(bare.name, bare.rules)[1]
    ensemble = None
    if inputs <= {*run.models, *(rule.name for rule in bare.rules)}:
        ensemble = restore(run, project)
    if ensemble is None or latency(ensemble, rows) > HEADROOM * limit:
        then, now = run.record["data"], dataset.fingerprints
        if any(then[key] != now[key] for key in ("target", "columns", "folds")):
            problem = f"The training data, or how it is read, has changed since run {run.number}."
            raise InputError(f"{problem} --latency needs a run on it as it is; run again.")
        if not (models := [model for model in run.models.values() if not model.is_recalled]):
            raise InputError(f"Run {run.number} trained no model for --latency to choose among.")
        trainer = stages.trainer_for(project, dataset, metric, listener, 0)
        with trainer.setting.store.in_use(), closing(trainer):
            ensemble = Slimming(bare, project, dataset, metric, trainer, rows, limit).best(models)
    return replace(ensemble, about=ensemble.about | {"milliseconds": latency(ensemble, rows)})


def as_it_ran(project: Project, run: Run) -> Project:
    """With that run's folds, seed and reading. Its record names no file or code that is taken."""
    config, then = project.config, load_project(run.folder / "resolved.yaml").config
    files = {"train": config.data.train, "extra": config.data.extra, "test": config.data.test}
    files |= {"sample_submission": config.data.sample_submission, "join": config.data.join}
    data = then.data.model_copy(update=files)
    metric = config.metric if callable(config.metric) or not built_in(then.metric) else then.metric
    update = {"folds": then.folds, "seed": then.seed, "task": then.task, "time_limit": None}
    update |= {"data": data, "metric": metric, "keep_models": True}
    return replace(project, config=config.model_copy(update=update), chooses_folds=False)


def _some_rows(project: Project, schema: Schema) -> list[pd.DataFrame]:
    """One by one, as a program would hold them: numbers as such, and the rest as it was written."""
    source = project.config.data.train
    source = project.path(source) if isinstance(source, str) else source
    options = replace(schema.files, for_training=True, keeps_empty_rows=False)
    table = next(read_parts(source, "data.train", options)).part(slice(_TIMED_ROWS))
    numbers = [c for c in schema.columns if c.kind == "number" and table.find(c.name)]
    read = ColumnReader(table, schema.spec, Listener()).values(numbers, "the training file")
    typed = {table.find(name) or name: values for name, values in read.items()}
    frame = table.cells.to_pandas().assign(**typed)
    return [frame[at : at + 1] for at in range(len(frame))]
