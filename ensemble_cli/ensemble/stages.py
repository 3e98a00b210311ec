"""The steps between a graph and a result, which write nothing but fits."""

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import some
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.ensemble import choice, diversity
from ensemble_cli.ensemble.blending import Blending, compare_models, lineup_of
from ensemble_cli.ensemble.crossfit import Blender
from ensemble_cli.ensemble.graph import Graph, ModelNode, RuleNode
from ensemble_cli.ensemble.imported import look_in_sample
from ensemble_cli.ensemble.members import Members
from ensemble_cli.ensemble.planning import meta_learners
from ensemble_cli.ensemble.result import Blended, RunResult, weights_table
from ensemble_cli.ensemble.stack import Nested
from ensemble_cli.ensemble.training import ModelTraining, remarks
from ensemble_cli.metrics import Metric
from ensemble_cli.models import specs, type_of
from ensemble_cli.store.fits import Store
from ensemble_cli.training import devices
from ensemble_cli.training.budget import Budget
from ensemble_cli.training.plan import Plan, Setting
from ensemble_cli.training.trainer import Placed, Trainer


def trainer_for(
    project: Project, dataset: Dataset, metric: Metric, listener: Listener, started: float
) -> Trainer:
    config, store, refit = project.config, Store(project.store), not metric.rewards_averaging
    setting = Setting(
        dataset.workload, store, project.folder, config.seed, config.keep_models, refit=refit
    )
    limit = config.time_limit
    budget = Budget(started, limit, dataset.cells, dataset.task.width) if limit else None
    return Trainer(setting, listener, budget, project.options.scheduler)


def checked_plans(project: Project, training: ModelTraining) -> list[Plan]:
    """With all that can be known before training. A stored model was checked in its day."""
    trainer, nodes = training.trainer, training.graph.trained
    plans = [trainer.plan(n, _placed(m, project.options.device, trainer)) for n, m in nodes.items()]
    if pending := [plan for plan in plans if plan.pending]:
        metas = meta_learners(project.config, trainer.setting.workload)
        trainer.prepare(pending, tuple(metas.values()))
        declared: Placed = {("models", p.name): p.spec for p in pending if nodes[p.name].declared}
        trainer.check(declared, with_columns=True)
        trainer.check({("ensembles", name, "meta"): spec for name, spec in metas.items()})
    return plans


def _placed(node: ModelNode, device: str | None, trainer: Trainer) -> ModelSpec:
    """With `--device` applied."""
    if device == "cpu" and specs.wants_gpu(node.spec):
        return devices.on_device(node.spec, device)
    if device != "cuda":
        return node.spec
    trainer.require_gpu("--device cuda")
    if not devices.takes_option(node.spec):
        return node.spec
    if not type_of(name := specs.innermost(node.spec).type).follows_device_option:
        trainer.listener.note(f"{name} models use the CPU, unless they say `device: cuda`.")
    elif trainer.can_use_gpu(node.spec, "--device cuda"):
        return devices.on_device(node.spec, device, adapted=not node.declared)
    return node.spec


def remarked(graph: Graph, models: Members, dataset: Dataset, listener: Listener) -> Members:
    """In the graph's order, once the user has been told which to doubt."""
    models = models.in_order(list(graph.models))
    for remark in remarks(models, dataset.workload.folds.keep_rows_apart):
        listener.note(remark)
    if suspects := look_in_sample(models.predictions, dataset.workload.scored):
        listener.note(
            f"Too good to be out of fold: {some(suspects)}. If in-sample, the scores flatter."
        )
    return models


def blend(
    project: Project,
    dataset: Dataset,
    training: ModelTraining,
    models: Members,
    nested: dict[str, Nested],
    with_rules: bool = True,
) -> tuple[RunResult, Blended]:
    graph, trainer, metric = training.graph, training.trainer, training.metric
    comparison, listener = compare_models(models, trainer, metric), trainer.listener
    keys = [key for own in nested.values() for key in own.keys]
    if not with_rules:
        trainer.close()
        result = RunResult(dataset, metric, models, comparison.table(None), notes=listener.notes)
        return result, Blended(comparison, nested=keys)
    blender = Blender(dataset.workload, metric)
    tuned = choice.tuned_singles(blender, comparison)
    blending = Blending(blender, trainer, nested, bool(project.options.only))
    entries = [scores.predictions for scores in comparison.scores.values()]
    built = blending.run(lineup_of(graph, models, comparison, dataset.cells), entries)
    trainer.close()
    if tuned and graph.rules is None and tuned[0].node.name not in models.done:
        built = built.plus(tuned[0]).in_order([tuned[0].node.name])
    comparison.add(built.predictions)
    verdict = choice.verdict(project.config.submit, dataset, comparison, built, tuned, listener)
    nodes = (member.node for member in built.done.values())
    weighted = {node.name for node in nodes if isinstance(node, RuleNode) and node.spec.weights}
    made, rows = comparison.scores[verdict.submitted].predictions, dataset.submission_rows
    shape = Format.of(dataset, metric)
    if rows and shape.forces_labels:
        listener.note("The sample has one column, so the submission holds labels.")
    result = RunResult(
        dataset,
        metric,
        models,
        comparison.table(verdict.submitted),
        verdict,
        weights_table(list(built.rules.values()), built.stored, weighted),
        None
        if rows is None or made.test is None
        else shape.submitting(made.output).table(rows, made.test, made.decided_test()),
        listener.notes,
    )
    found = diversity.examine(verdict.submitted, models, built, comparison, blender)
    return result, Blended(comparison, built, found, keys)
