"""The steps between a graph and a result, which write nothing but fits."""

import pyarrow as pa

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.ensemble import choice, diversity
from ensemble_cli.ensemble.blending import Blending, compare_models, lineup_of
from ensemble_cli.ensemble.crossfit import Blender
from ensemble_cli.ensemble.imported import look_in_sample
from ensemble_cli.ensemble.members import Members
from ensemble_cli.ensemble.nesting import nest
from ensemble_cli.ensemble.planning import meta_learners
from ensemble_cli.ensemble.result import Blended, RunResult, weights_table
from ensemble_cli.ensemble.spaces import pointing_at_spaces
from ensemble_cli.ensemble.stack import Nested
from ensemble_cli.ensemble.training import ModelTraining, remarks
from ensemble_cli.metrics import Metric
from ensemble_cli.store.fits import Store
from ensemble_cli.training.budget import Budget
from ensemble_cli.training.plan import Plan, Setting
from ensemble_cli.training.trainer import Trainer


def trainer_for(
    project: Project, dataset: Dataset, metric: Metric, listener: Listener, started: float
) -> Trainer:
    config, refit = project.config, not metric.rewards_averaging
    shared = Store(project.store), project.folder, config.seed, config.keep_models
    setting = Setting(dataset.workload, *shared, refit=refit, ordinal=metric.ordinal)
    size, limit = (
        (dataset.cells, dataset.task.each[0].width, len(dataset.targets)),
        config.time_limit,
    )
    budget = Budget(started, limit, *size) if limit else None
    return Trainer(setting, listener, budget, project.options.scheduler)


def checked_plans(training: ModelTraining) -> list[Plan]:
    """With all that can be known before training. A stored model was checked in its day."""
    project, trainer, nodes = training.project, training.trainer, training.graph.trained
    every = [training.plan(node) for node in nodes.values()]
    plans = [plan for plan in every if not nodes[plan.name].inputs]  # the rest wait for a teacher
    if any(plan.pending for plan in plans):
        pending = [plan for plan in every if plan.pending]
        metas = meta_learners(project.config, trainer.setting.workload)
        trainer.prepare(pending, tuple(metas.values()))
        trainer.check_steps(project.config.features)
        own = [(nodes[plan.name], plan.spec) for plan in pending if nodes[plan.name].declared]
        with pointing_at_spaces(training.graph.searches):
            trainer.check({("models", node.entry): spec for node, spec in own}, with_columns=True)
        trainer.check({("ensembles", name, "meta"): spec for name, spec in metas.items()})
        trainer.require_devices(pending)
    return plans


def settled(
    training: ModelTraining, models: Members, may_train: bool
) -> tuple[Members, dict[str, Nested]]:
    """In the graph's order, once the user has been told which to doubt; and their nested fits."""
    graph, trainer, workload = training.graph, training.trainer, training.dataset.workload
    variants = sorted(node.name for node in models.variants)
    order = [*graph.models, *models.trials, *variants]
    models, note = models.in_order(order), trainer.listener.note
    for remark in remarks(models):
        note(remark)
    if suspects := look_in_sample(models.predictions, workload.scored):
        note(f"Too good to be out of fold: {some(suspects)}. If in-sample, the scores flatter.")
    return models, {} if models.failed else nest(graph, models, trainer, may_train)


def blend(
    training: ModelTraining, models: Members, nested: dict[str, Nested], with_rules: bool = True
) -> tuple[RunResult, Blended]:
    project, dataset = training.project, training.dataset
    graph, trainer, metric = training.graph, training.trainer, training.metric
    comparison, listener = compare_models(models, trainer, metric), trainer.listener
    keys = [key for own in nested.values() for key in own.keys] + list(models.aside)
    if not with_rules:
        trainer.close()
        result = RunResult(dataset, metric, models, comparison.table(None), notes=listener.notes)
        return result, Blended(comparison, nested=keys)
    blender = Blender(dataset.workload, metric)
    tuned = choice.tuned_singles(blender, comparison)
    blending = Blending(blender, trainer, nested, bool(project.options.only))
    entries = [scores.predictions for scores in comparison.scores.values()]
    built = blending.run(lineup_of(graph, models, comparison, dataset), entries)
    trainer.close()
    for member in tuned if graph.rules is None else ():
        name, is_best = member.node.name, member is tuned[0]
        is_shown = is_best and member.node.inputs[0] not in models.trials
        if (is_shown or name == project.config.submit) and name not in models.done:
            built = built.plus(member).in_order([name])
    comparison.add(built.predictions)
    wanted = project.config.submit
    verdict = choice.verdict(wanted, dataset, comparison, built, tuned, models, listener)
    weighted = {name for name, node in built.rule_nodes.items() if node.spec.weights}
    weights = weights_table(list(built.rules.values()), built.stored, weighted, dataset.task)
    submission = _submission(training, comparison.scores[verdict.submitted].predictions)
    table = comparison.table(verdict.submitted)
    result = RunResult(dataset, metric, models, table, verdict, weights, submission, listener.notes)
    found = diversity.examine(verdict.submitted, models, built, comparison, blender)
    return result, Blended(comparison, built, found, keys)


def _submission(training: ModelTraining, made: Predictions) -> pa.Table | None:
    rows, shape = training.dataset.submission_rows, Format.of(training.dataset, training.metric)
    if rows is None or made.test is None:
        return None
    if shape.forces_labels:
        training.trainer.listener.note("The sample has one column, so the submission holds labels.")
    return shape.submitting(made.output).table(rows, made.test, made.decided_test(shape.task))
