"""The options of the last `oof` or `run`, and the models that it finished, which `blend` takes.

They come from the store, which may be someone else's or a copy. So they can name no code, and
no place outside the project.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ensemble_cli.commands.trust import needing_trust
from ensemble_cli.config.project import ConfigSource, Options, Project, load_project
from ensemble_cli.config.schema import ModelSpec, PseudoLabelSpec
from ensemble_cli.core.errors import InputError, counted, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import digest, is_inside, read_json, relative, write_json
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble.dependants import as_trial
from ensemble_cli.ensemble.graph import Graph, ModelNode
from ensemble_cli.ensemble.members import Members, Missing
from ensemble_cli.ensemble.search import stepped
from ensemble_cli.ensemble.teaching import Teachers
from ensemble_cli.ensemble.training import ModelTraining
from ensemble_cli.models import specs
from ensemble_cli.portfolios.variants import can_vary
from ensemble_cli.store.claims import place_of, read_claims
from ensemble_cli.store.history import History, Run
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.sampling import Point

_DECIDED_BY_THE_RUN = ("seeds", "max_rounds", "max_rows", "refit")


class _Taken(BaseModel, defer_build=True):
    folds: int | None = None
    seed: int | None = None
    time_limit: float | None = None
    output: str | None = None
    set: list[str] = []
    only: list[str] = []
    device: str | None = None


class _Last(BaseModel, defer_build=True):
    options: _Taken
    models: dict[str, dict[str, Any]] = {}
    place: list[str] = []  # of --output
    keys: list[str] = []
    variants: list[tuple[str, list[int]]] = []  # each one's member and steps
    trials: list[tuple[str, int, Point]] = []  # each one's entry and number


def _path(project: Project) -> Path:
    place = str(Path(relative(project.folder, project.store)))
    return project.store / "last" / f"{digest(place, project.name, project.config.output)}.json"


def _read(path: Path) -> _Last | None:
    try:
        return _Last.model_validate(read_json(path))
    except ValidationError:
        return None


def remember(training: ModelTraining, plans: list[Plan], trained: Members) -> None:
    """Called before training in case it is killed, and again after it."""
    project, members = training.project, trained.stored
    options = {key: getattr(project.options, key) for key in _Taken.model_fields}
    options["output"] = options["output"] and str(project.output)
    variants = {node.name: node for node in trained.variants}
    models = {
        name: {
            "asked": digest(node.spec.changed()),
            "made": (own := members.get(name)) and own.spec,
        }
        for name, node in (training.graph.trained | variants).items()
    }
    searches = training.graph.searches
    trials = [(n.entry, n.trial, searches[n.entry].point_of(n.spec)) for n in trained.trials]
    keys = {fit.key for member in members.values() for fit in member.fits}
    keys |= set(trained.aside)
    keys |= {f.key for plan in plans if plan.name not in members for f in plan.fits if f.base_key}
    place = place_of(project.output, project.store) if options["output"] else []
    record = {"options": options, "models": models, "place": place, "keys": sorted(keys)}
    steps = [(node.entry, node.steps) for node in variants.values()]
    write_json(_path(project), record | {"variants": steps, "trials": trials})


def keys_to_blend(store: Path) -> list[set[str]]:
    """For each config, the fits of its last training, even if that never reached the history."""
    return [set(last.keys) for path in store.glob("last/*.json") if (last := _read(path))]


def with_its_options(project: Project, source: ConfigSource, listener: Listener) -> Project:
    if (last := _read(_path(project))) is None:
        if _path(project).exists():
            listener.note("The last training's options are damaged, so only the config counts.")
        return project
    options, earlier = project.options, _still_fitting(last.options.set, project, source, listener)
    taken = last.options.model_dump(exclude_defaults=True, exclude={"set"})
    taken = {key: value for key, value in taken.items() if getattr(options, key) in (None, [])}
    if "output" in taken:
        taken["output"] = _own_output(last, project)
    if not (taken or earlier):
        return project
    merged = load_project(source, replace(options, **taken, set=[*earlier, *options.set]))
    is_redirected = merged.options.output != taken.get("output", options.output)
    if is_redirected or needing_trust(merged) - needing_trust(project):
        problem = "The last training's --set names code or paths, which blend takes only from you."
        raise InputError(f"{problem} If it is yours, pass it again: {_shown({'set': earlier})}")
    listener.say(f"Using the options of the last training: {_shown(taken | {'set': earlier})}")
    return merged


def _still_fitting(
    settings: list[str], project: Project, source: ConfigSource, listener: Listener
) -> list[str]:
    def fit(some: list[str]) -> bool:
        try:
            load_project(source, replace(project.options, set=[*some, *project.options.set]))
        except InputError:
            return False
        return True

    if not settings or fit(settings):
        return settings
    kept: list[str] = []
    for setting in settings:
        if fit([*kept, setting]):
            kept.append(setting)
        else:
            listener.note(f"--set {setting} no longer fits the config, and is left out.")
    return kept


def _shown(options: dict[str, Any]) -> str:
    listed = {key: value if isinstance(value, list) else [value] for key, value in options.items()}
    pairs = ((f"--{key.replace('_', '-')}", str(v)) for key, vs in listed.items() for v in vs)
    return shlex.join(word for pair in pairs for word in pair)


def where_last_written(source: ConfigSource, options: Options) -> Project:
    """For `predict`, which needs only the last run's output folder."""
    project = load_project(source, options)
    if options.output or not (last := _read(_path(project))) or not last.options.output:
        return project
    return replace(project, options=replace(options, output=_own_output(last, project)))


def _own_output(last: _Last, project: Project) -> str:
    """The last --output, as this project has it now that it may have been copied or moved."""
    written = Path(last.options.output or "")
    claimed = (c.places for c in read_claims(project.store) if c.places[1] == written.resolve())
    places = [project.store / place for place in last.place] or next(claimed, [written])
    for place in places:
        if is_inside(place, project.folder) or _was_written_by(project, place):
            return str(place.resolve())
    problem = f"The last training wrote to {written}, which is outside this project."
    raise InputError(f"{problem} Pass --output {shlex.quote(str(written))}, or another folder.")


def _was_written_by(project: Project, output: Path) -> bool:
    """The folder's own history says so, which no store can forge."""
    if is_inside(output, project.store) or (run := History(output).latest()) is None:
        return False
    try:
        return load_project(run.folder / "resolved.yaml").folder == project.folder.resolve()
    except InputError:
        return False


def look_up(training: ModelTraining, members: Members, latest: Run | None) -> Members:
    """Adds the graph's models as the last training left them. It trains and loads none."""
    graph, record = training.graph, _read(_path(training.project)) or _Last(options=_Taken())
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
    last: _Last, first: ModelNode, plan: Plan, graph: Graph
) -> Iterator[tuple[ModelNode, Plan]]:
    """Those that finished beside a search's first, and lie in its space as it is now."""
    spec = plan.declared.model_copy(update={"max_rounds": None, "max_rows": first.spec.max_rows})
    for entry, number, point in last.trials if first.trial else ():
        searched = graph.searches[first.entry]
        if entry == first.entry and 1 < number <= searched.count and searched.holds(point):
            node = as_trial(replace(first, spec=spec), number, graph, point)
            if not (own := Plan(node.name, node.spec, plan.setting)).pending:
                yield node, own


def _variants(last: _Last, graph: Graph) -> dict[str, ModelNode]:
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
