"""`run`, `oof` and `blend`, in order: read, plan, train, blend, write."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from ensemble_cli.commands import last_members, last_training, reading
from ensemble_cli.config.project import ConfigSource, Options, Project, load_project
from ensemble_cli.core.errors import RunError, counted, disk_problem
from ensemble_cli.core.events import Listener, Stopwatch
from ensemble_cli.core.files import atomic, write_json
from ensemble_cli.core.parallel import within_cores
from ensemble_cli.ensemble import record, stages
from ensemble_cli.ensemble.contrast import Contrast, contrast, have_one_target
from ensemble_cli.ensemble.fitted import FittedEnsemble
from ensemble_cli.ensemble.members import Members
from ensemble_cli.ensemble.planning import plan_graph
from ensemble_cli.ensemble.restoring import restore
from ensemble_cli.ensemble.result import Command, RunResult
from ensemble_cli.ensemble.training import ModelTraining
from ensemble_cli.outputs import publish
from ensemble_cli.outputs.folder import OutputFolder
from ensemble_cli.rules import RULES
from ensemble_cli.store.claims import add_claim
from ensemble_cli.store.history import ARRAYS, RECORD, SUBMISSION, History, Run, read_record
from ensemble_cli.training.announcing import announcement


def execute(
    command: Command, source: ConfigSource, options: Options, listener: Listener, started: float
) -> RunResult:
    clock, project = Stopwatch(started), load_project(source, options)
    if command == "blend":
        project = last_training.with_its_options(project, source, listener)
    with project.pointing_at_lines(), within_cores(options.jobs), explaining_disk_errors():
        return _perform(command, project, listener, clock)


def fit_only(
    source: ConfigSource, options: Options, listener: Listener
) -> tuple[RunResult, FittedEnsemble]:
    """`run` for an estimator: it writes the outputs only if the config names a folder for them."""
    started, project = time.monotonic(), load_project(source, options)
    if project.config.output:
        result = execute("run", source, options, listener, started)
        return result, restore(History(result.output).run(result.number), project)
    with project.pointing_at_lines(), within_cores(options.jobs), explaining_disk_errors():
        dataset, metric = reading.read(project, listener)
        trainer = stages.trainer_for(project, dataset, metric, listener, started)
        with trainer.setting.store.in_use(), closing(trainer):
            graph, models = plan_graph(project, dataset, metric, listener)
            training = ModelTraining(project, dataset, metric, graph, trainer)
            *_, models = models, *training.run(stages.checked_plans(training), models)
            if models.failed or not models.done:
                raise RunError("\n".join(f"Model {n} {why}" for n, why in models.left_out.items()))
            result, blended = stages.blend(training, *stages.settled(training, models, True))
            if failed := blended.ensembles.failed:
                raise RunError("\n".join(failed.values()))
            run = Run(0, project.output, record.run_record(project, result, blended))
            return result, restore(run, project, record.arrays(result, blended))


@contextmanager
def explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Finished folds are kept; fix that and run again."
        raise RunError(f"{disk_problem(error)} {hint}") from None


def _perform(command: Command, project: Project, listener: Listener, clock: Stopwatch) -> RunResult:
    may_train, output = command != "blend", OutputFolder(project.output)
    dataset, metric = reading.read(project, listener)
    trainer = stages.trainer_for(project, dataset, metric, listener, clock.started)
    refuse = output.refuse_as_input
    for path in project.inputs:
        refuse(path)
    reading.describe(project, dataset, metric, listener)
    latest = output.history.latest()  # refuses a newer format before anything is changed
    if not may_train:
        trainer.setting.store.refuse_links()
    clock.mark("reading")
    with output.held(listener), trainer.setting.store.in_use(), closing(trainer):
        graph, models = plan_graph(project, dataset, metric, listener, may_train, refuse)
        output.refuse_others_submissions([*(project.config.ensembles or RULES), *graph.models])
        training = ModelTraining(project, dataset, metric, graph, trainer)
        if may_train:
            models = _train(training, models, output)
        else:
            models = last_members.look_up(training, models, latest)
        if not models.done:
            raise RunError(_failures(models, output.history))
        result = _publish("oof" if models.failed else command, training, models, output, clock)
    if models.failed:
        raise RunError(_failures(models, output.history))
    return replace(result, notes=list(dict.fromkeys([*result.notes, *listener.notes])))


def _train(training: ModelTraining, models: Members, output: OutputFolder) -> Members:
    plans = stages.checked_plans(training)
    last_training.remember(training, plans, Members())
    if any(plan.pending for plan in plans):
        now = record.setup(training.project, training.dataset)
        for line in announcement(training.trainer, plans, output.history.newest(), now):
            training.trainer.listener.say(line)
        output.clear()
    try:
        for grown in training.run(plans, models):
            models = grown
    finally:
        last_training.remember(training, plans, models)
    return models


def _publish(
    command: Command, made: ModelTraining, models: Members, output: OutputFolder, clock: Stopwatch
) -> RunResult:
    """Blends and writes, unless the outputs are already those of this very run."""
    project, dataset, store = made.project, made.dataset, made.trainer.setting.store
    models, nested = stages.settled(made, models, may_train=command != "blend")
    clock.mark("training")
    identities = record.identities(project, dataset, models, sorted(nested), command != "oof")
    kept = output.current("all", identities.get("all", ""))
    earlier = Run(0, output.path, own) if kept and (own := read_record(output.path)) else None
    before = output.history.latest()
    if earlier and record.is_still_whole(earlier, store, project.config.keep_models):
        made.trainer.listener.say("Nothing has changed, so the outputs stand as they are.")
        result = record.standing(earlier, dataset, made.metric, models, store)
        written, failed, before = earlier.record, {}, None
    else:
        output.clear(keep=(kept := output.current("meta", identities["meta"])))
        result, blended = stages.blend(made, models, nested, with_rules=command != "oof")
        clock.mark("blending")
        made.trainer.listener.progress("writing", 1, None)
        publish.write_all(project, result, blended, output.draft, with_meta=not kept)
        if result.verdict is None:  # a blend's arrays are among its outputs
            with atomic(output.draft(ARRAYS)) as file:
                np.savez(file, **record.arrays(result, blended))
        store.put(str(dataset.fingerprints["folds"]), dataset.fold_labels, {})
        clock.mark("writing")
        written, failed = record.run_record(project, result, blended), blended.ensembles.failed
        identities = identities if blended.is_complete else {"meta": identities["meta"]}
    write_json(output.draft(RECORD), written := written | record.stamp(command, clock))
    add_claim(project.store, project.output, written, from_dict=project.file is None)
    number = output.publish(kept, identities)
    if failed:
        raise RunError("\n".join([*failed.values(), f"The other results are in {output.path}."]))
    found = _against(before, output.history.run(number), made) if before else None
    return replace(result, number=number, output=output.path, contrast=found)


def _against(before: Run, run: Run, made: ModelTraining) -> Contrast | None:
    """Most runs are paired by their records, in no time. The rest are scored again."""
    if not have_one_target(before, run):
        return None
    budget, metric = made.trainer.budget, made.metric
    has_time = not budget or time.monotonic() + budget.rule_seconds(2, True) < budget.deadline
    found = contrast(before, run, lambda name, _: metric if name == metric.name else None, has_time)
    return None if found.verdict == "same" and not found.changed else found


def _failures(models: Members, history: History) -> str:
    lines = [f"Model {name} {why}" for name, why in (models.failed or models.left_out).items()]
    if models.done:
        kept = counted(len(models.done), "model")
        lines.append(f"The other {kept} finished and are kept; `ensemble blend` blends them.")
    earlier = (run.folder / SUBMISSION for run in history.runs(newest_first=True))
    if last := next((file for file in earlier if file.is_file()), None):
        lines.append(f"The last submission is {last}.")
    return "\n".join(lines)
