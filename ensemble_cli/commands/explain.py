"""`explain`: what the last run's submission relies on, and where it errs."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ensemble_cli.commands import last_training, reading
from ensemble_cli.commands.export import as_it_ran
from ensemble_cli.commands.predict import run_to_use
from ensemble_cli.commands.run import explaining_disk_errors
from ensemble_cli.config.project import ConfigSource, Options, Project
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import usable_cores, within_cores
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble.explaining.explanation import Explaining, Explanation
from ensemble_cli.ensemble.explaining.held_out import HeldOut
from ensemble_cli.ensemble.restoring import arrays_of, outline
from ensemble_cli.ensemble.submitted import Submitted
from ensemble_cli.metrics import Metric, built_in
from ensemble_cli.outputs import explained
from ensemble_cli.outputs.folder import OutputFolder
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import History, Run, identity_of, read_record

_SHARE = 0.85  # of the time allowed; estimates can be wrong
_WRITING_SECONDS = 0.7
_EARLIER_RUNS = 20


def explain(
    source: ConfigSource, options: Options, listener: Listener, started: float, limit: float | None
) -> tuple[Explanation, Path]:
    """Gives the output folder too. `limit` is in seconds, in place of the run's own."""
    if limit is not None and not limit > 0:
        raise InputError(f"--time-limit is {limit:g}. Give seconds, above 0.")
    project, cores = last_training.where_last_written(source, options), usable_cores()
    output = OutputFolder(project.output)
    if not (output.history.numbers() or read_record(output.path)):
        raise InputError(f"{output.path} has no run to explain. Run `ensemble run` first.")
    with (
        project.pointing_at_lines(),
        within_cores(options.jobs),
        explaining_disk_errors(),
        output.held(listener),
        Store(project.store).in_use(),
    ):
        run = _run_behind_the_outputs(project)
        explaining = _explaining(run, project, listener)
        seconds = limit or _seconds_behind(run, explaining.held, output.history, cores)
        end = started + _SHARE * seconds - _WRITING_SECONDS
        return _write(explaining, output, end, takes_earlier=limit is None), output.path


def _run_behind_the_outputs(project: Project) -> Run:
    """Only that one has a report to add to."""
    with suppress(InputError):
        run, record = run_to_use(project, None), read_record(project.output)
        if record and identity_of(record) == run.identity:
            return run
    problem = f"The outputs in {project.output} hold no submission of this config to explain."
    raise InputError(f"{problem} Run `ensemble run` or `ensemble blend` first.")


def _explaining(run: Run, project: Project, listener: Listener) -> Explaining:
    arrays = arrays_of(run)
    if (submitted := Submitted.from_arrays(arrays)) is None:
        problem = "The last run was made by an earlier release, which wrote no oof.csv."
        raise InputError(f"{problem} Run `ensemble blend` first; it trains nothing.")
    which = f"run {run.number}" if run.number else run.folder
    listener.say(f"Explaining {run.record['submitted']} of {which}.")
    dataset, metric = _read(as_it_ran(project, run), run)
    held = HeldOut(run, outline(run, arrays), project, dataset)
    return Explaining(dataset, metric, held, submitted, listener)


def _read(project: Project, run: Run) -> tuple[Dataset, Metric]:
    """A run of imported predictions read no columns. Its segments take any that can be read."""
    without_models = replace(project, config=project.config.model_copy(update={"models": {}}))
    try:
        dataset, metric = reading.read(without_models, Listener())
    except InputError:
        if run.record["columns"]:
            raise
        dataset, metric = reading.read(project, Listener())
    keys = ["labels", "target", "folds"] + ["columns"] * bool(run.record["columns"])
    if any(run.record["data"][key] != dataset.fingerprints[key] for key in keys):
        problem = "The training data, or how it is read, has changed since the last run."
        raise InputError(f"{problem} Run `ensemble run` on it as it is, then explain.")
    return dataset, metric


def _seconds_behind(run: Run, held: HeldOut, history: History, cores: int) -> float:
    """What the submission took to make, also if this run found its fits in the store: as the run
    that trained them took, or else as they would take here."""
    stages, keys = run.record["seconds"], {f.key for m in held.members.values() for f in m.fits}
    recent = islice(history.runs(newest_first=True), _EARLIER_RUNS)
    longest = max(sum(own.record["seconds"].values()) for own in (run, *recent) if keys <= own.keys)
    fitting = sum(model.seconds for model in held.members.values()) / cores
    again = sum(stages.values()) - stages.get("training", 0) + fitting
    return float(max(longest, min(again, run.record["config"].get("time_limit") or again)))


def _write(
    explaining: Explaining, output: OutputFolder, end: float, takes_earlier: bool
) -> Explanation:
    config, metric = explaining.held.project.config, explaining.metric
    found = explaining.of_errors(metric.ordinal or bool(config.data.order))
    try:
        explaining.held.require_models()
    except InputError as error:
        explained.write(output, found)
        raise InputError(f"{error} The report now shows where it errs most.") from None
    explained.import_drawing()
    earlier = explained.earlier_sample(output.path) if takes_earlier else None
    takes_weights = config.metric is None or built_in(config.metric) is not None
    found = explaining.with_columns(found, end, earlier, takes_weights)
    explained.write(output, found)
    return found
