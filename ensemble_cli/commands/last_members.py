"""The members that `blend` takes: the models of the last training, as it left them in the store."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from pydantic import ValidationError

from ensemble_cli.commands.last_training import Last, recorded
from ensemble_cli.config.schema import ModelSpec, PseudoLabelSpec
from ensemble_cli.core.errors import InputError, counted, some
from ensemble_cli.core.files import digest
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble.dependants import as_trial
from ensemble_cli.ensemble.graph import Graph, ModelNode
from ensemble_cli.ensemble.members import Members, Missing
from ensemble_cli.ensemble.search import stepped
from ensemble_cli.ensemble.teaching import Teachers
from ensemble_cli.ensemble.training import ModelTraining
from ensemble_cli.models import specs
from ensemble_cli.portfolios.variants import can_vary
from ensemble_cli.store.history import Run
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.plan import Plan

_DECIDED_BY_THE_RUN = ("seeds", "max_rounds", "max_rows", "refit")


def look_up(training: ModelTraining, members: Members, latest: Run | None) -> Members:
    """Adds the graph's models as the last training left them. It trains and loads none."""
    graph, record = training.graph, recorded(training.project)
    nodes, plans = graph.trained | _variants(record, graph), dict[str, Plan]()
    lacking, waiting = [], {node.name: node for node in graph.dependants}
    for name, node in ({n: nodes[n] for n in nodes if n not in waiting} | waiting).items():
        last = record.models.get(name, {})
        made = last.get("made") if last.get("asked") == digest(node.spec.changed()) else {}
        plan = _plan_as_made(training, node, made or {}, plans)
        if plan and (stored := _stored(plan, training.dataset, latest)):
            plans[name], members = plan, members.plus(training.member(node, stored))
            for trial, own in _trials(record, node, plan, graph):
                plans[own.name], members = own, members.plus(training.member(trial, own.stored()))
        elif made is None:
            members = members.plus(Missing(node, "skipped", "not finished by the last training"))
        else:
            lacking.append(name)
    if any(not nodes[name].declared for name in members.done if name in nodes):
        lacking = [name for name in lacking if nodes[name].declared]  # the rest were never reached
    if absent := lacking or (not members.done and list(members.missing)):
        what = f"{counted(len(absent), 'model')} ({some(absent)})"
        raise InputError(f"The store lacks {what} for this config. Run `ensemble oof` first.")
    return members


def _plan_as_made(
    training: ModelTraining, node: ModelNode, made: dict[str, Any], plans: dict[str, Plan]
) -> Plan | None:
    """`plans` are those that were found, among which a student's teachers must be."""
    spec, labels = _as_made(node.spec, made), None
    if spec.pseudo_labels:
        with suppress(ValidationError):
            given = PseudoLabelSpec.model_validate(made.get("pseudo_labels"))
            spec = spec.model_copy(update={"pseudo_labels": given})
    if spec.pseudo_labels:
        if not (teachers := Teachers(spec.pseudo_labels, plans)).are_stored:
            return None
        labels = teachers.labels(spec)
    unloaded = {"keep_models": False, "may_load_models": False}
    return training.trainer.plan(node.name, spec, pseudo_labels=labels, **unloaded)


def _stored(plan: Plan, dataset: Dataset, latest: Run | None) -> StoredModel | None:
    return _of_other_libraries(plan, dataset, latest) if plan.pending else plan.stored()


def _trials(
    last: Last, first: ModelNode, plan: Plan, graph: Graph
) -> Iterator[tuple[ModelNode, Plan]]:
    """Those that finished beside a search's first, and lie in its space as it is now."""
    spec = plan.declared.model_copy(update={"max_rounds": None, "max_rows": first.spec.max_rows})
    for entry, number, point in last.trials if first.trial else ():
        searched = graph.searches[first.entry]
        if entry == first.entry and 1 < number <= searched.count and searched.holds(point):
            node = as_trial(replace(first, spec=spec), number, graph, point)
            if not (own := Plan(node.name, node.spec, plan.setting)).pending:
                yield node, own


def _variants(last: Last, graph: Graph) -> dict[str, ModelNode]:
    nodes = (
        reduce(partial(stepped, graph=graph), steps, graph.models[member])
        for member, steps in last.variants
        if graph.is_searched
        and member in graph.trained
        and can_vary(graph.models[member].spec.type)
    )
    return {node.name: node for node in nodes}


def _of_other_libraries(plan: Plan, dataset: Dataset, latest: Run | None) -> StoredModel | None:
    """The last run's model, if only an upgrade tells it from this one."""
    if not (latest and (before := latest.models.get(plan.name))) or before.is_recalled:
        return None
    is_same = latest.record["data"] == dataset.fingerprints and len(before.fits) == len(plan.fits)
    changes = set(plan.changes_since(before)) - {"folds"}  # the fingerprints cover those
    is_whole = all(plan.setting.store.has_entry(fit.key) for fit in before.fits)
    return before if is_same and is_whole and changes == {"libraries"} else None


def _as_made(spec: ModelSpec, made: dict[str, Any]) -> ModelSpec:
    spec = spec.model_copy(update={key: made[key] for key in _DECIDED_BY_THE_RUN if key in made})
    while "base" in made:
        made = made["base"]
    return specs.on_device(spec, made["device"]) if "device" in made else spec
