"""From a config to its graph, with every check that needs no training."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import Config, ModelSpec
from ensemble_cli.core.errors import InputError, SettingError, located, suggestion
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import model_output
from ensemble_cli.dataset.dataset import Dataset, Workload
from ensemble_cli.dataset.schema import Column
from ensemble_cli.ensemble import imported, recalled
from ensemble_cli.ensemble.dependencies import is_trial_of, with_dependants
from ensemble_cli.ensemble.facts import facts_of, with_series
from ensemble_cli.ensemble.graph import Graph, ModelNode
from ensemble_cli.ensemble.lineup import adjusts, declared_lineup, default_lineup
from ensemble_cli.ensemble.members import Member, Members
from ensemble_cli.ensemble.search import could_be_found
from ensemble_cli.ensemble.shared_steps import check_shared, with_shared
from ensemble_cli.features.recipes import RECIPES, recipe_of
from ensemble_cli.features.steps import kinds_for_recipes
from ensemble_cli.metrics import Metric
from ensemble_cli.models import UNTRAINED_TYPES, checks, specs, type_of
from ensemble_cli.portfolios import portfolio
from ensemble_cli.rules import RULES, stacking

_DOUBLE_PRECISION_CELLS = 150_000_000


def plan_graph(
    project: Project,
    dataset: Dataset,
    metric: Metric,
    listener: Listener,
    may_load_models: bool = True,
    check_file: Callable[[Path], None] = lambda _: None,
) -> tuple[Graph, Members]:
    """The graph, and those of its members that need no training."""
    config = project.config
    _check_target_size(dataset)
    trained, searches = with_dependants(
        _trained_nodes(config, dataset, metric, listener), config, dataset.workload
    )
    pairs: list[imported.Pair] = []
    earlier: list[Member] = []
    for entry, spec in config.models.items():
        with located("models", entry):
            if spec.type == "files":
                pairs += imported.find_pairs(entry, project, dataset, listener, check_file)
            elif spec.type == "stored":
                earlier += recalled.recall(entry, project, dataset, listener, may_load_models)
    is_huge = (len(trained) + len(pairs) + len(earlier)) * dataset.cells > _DOUBLE_PRECISION_CELLS
    read = in_threads(lambda p: imported.import_pair(p, project, dataset, metric, is_huge), pairs)
    outside = [*earlier, *(member for members in read for member in members)]
    models = _in_order(config, trained, [m.node for m in outside if isinstance(m.node, ModelNode)])
    declared, task = config.ensembles, dataset.task
    rules = None if declared is None else declared_lineup(declared, _by_entry(models), task, metric)
    is_open = rules is None and not project.options.only
    is_searched = is_open and bool(config.time_limit) and _tier(config) == "best"
    graph = Graph(models, rules, is_huge, is_searched, tuple(config.features), searches)
    _check_stacks(config, dataset.workload)
    _check_submit(config, graph, dataset, metric)
    graph = graph.only(project.options.only)
    return graph, Members().plus(*(m for m in outside if m.node.name in graph.models))


def _by_entry(models: dict[str, ModelNode]) -> dict[str, ModelNode]:
    """To a declared rule, a search is one member: the blend of its trials."""
    nodes = (replace(node, name=node.entry) if node.trial else node for node in models.values())
    return {node.name: node for node in nodes}


def _trained_nodes(
    config: Config, dataset: Dataset, metric: Metric, listener: Listener
) -> list[ModelNode]:
    """The declared ones, then the portfolio's."""
    declared, target, features = {}, dataset.workload.target, dataset.workload.features
    check_shared(config.features, features)
    for name, spec in config.models.items():
        with located("models", name):
            if name in (*dataset.leading_names, "best", ""):
                raise SettingError((), "has a name that the outputs use otherwise. Rename it.")
            checks.check_spec(spec, target)
            if str(spec.type) not in UNTRAINED_TYPES:
                declared[name] = with_series(_with_known_columns(spec, dataset), dataset)
                is_known = all(map(recipe_of, config.features))
                own = features[declared[name].columns or slice(None)]
                checks.check_steps(spec.features, kinds_for_recipes(own) if is_known else None)
        for layer in specs.layers(spec):
            for remark in type_of(layer.type).remarks(layer):
                listener.note(f"{name}: {remark}")
    taken = {*config.models, *(config.ensembles or ()), *dataset.leading_names}
    built_in = _portfolio(config, dataset, metric).items()
    every = declared | {f"{name}_portfolio" if name in taken else name: m for name, m in built_in}
    every = {n: with_shared(spec, config.features, list(features)) for n, spec in every.items()}
    if every and not len(features.columns):
        raise InputError(f"{dataset.train.name} has no column left to learn from.")
    negative = dataset.task.is_regression and bool(target.y.min() <= 0)
    node = partial(ModelNode, output=model_output(dataset.task), negative=negative)
    return [node(name=n, entry=n, spec=spec, declared=n in declared) for n, spec in every.items()]


def _in_order(
    config: Config, trained: list[ModelNode], outside: list[ModelNode]
) -> dict[str, ModelNode]:
    nodes = {node.name: node for node in trained}
    for node in outside:
        if nodes.setdefault(node.name, node) is not node:
            problem = f"gives a second member named {node.name}. Rename it."
            raise SettingError(("models", node.entry), problem)
    place = {entry: index for index, entry in enumerate(config.models)}
    return dict(sorted(nodes.items(), key=lambda item: place.get(item[1].entry, len(place))))


def meta_learners(config: Config, workload: Workload) -> dict[str, ModelSpec]:
    stacks = {n: spec for n, spec in (config.ensembles or {}).items() if not RULES[spec.rule].apply}
    task, columns = workload.target.task, list(workload.features.columns)
    return {name: stacking.meta_spec(spec, task, columns) for name, spec in stacks.items()}


def _check_stacks(config: Config, workload: Workload) -> None:
    known = [*workload.features.columns, *RECIPES]
    for name, meta in meta_learners(config, workload).items():
        passed = (config.ensembles or {})[name].passthrough
        for item in passed if isinstance(passed, list) else ():
            if item not in known and "." not in item:
                problem = f"has {item!r}, no column or recipe. {suggestion(item, known)}"
                raise SettingError(("ensembles", name, "passthrough"), problem)
        with located("ensembles", name, "meta"):
            if meta.columns or str(meta.type) in UNTRAINED_TYPES:
                raise SettingError((), "must be a model to train; `passthrough` picks its columns.")
            for key in ("search", "pseudo_labels"):
                if getattr(meta, key):
                    raise SettingError((key,), "is for base models only. Remove it.")
            checks.check_spec(meta, workload.target)


def _check_submit(config: Config, graph: Graph, dataset: Dataset, metric: Metric) -> None:
    folds, rules = dataset.workload.folds, graph.rules
    rules = default_lineup(graph.models, dataset.task, metric, folds) if rules is None else rules
    is_tuned = metric.needs == "label" or adjusts(dataset.task, metric)
    tuned = [f"{name}_tuned" for name in graph.models if is_tuned and not graph.rules]
    names = ["best", *graph.models, *graph.searches, *tuned, *(node.name for node in rules)]
    is_trial = any(is_trial_of(entry, config.submit) for entry in graph.searches)
    if config.submit not in names and not is_trial and not could_be_found(config.submit, graph):
        problem = f"is {config.submit!r}, which is no model or ensemble."
        raise SettingError(("submit",), f"{problem} {suggestion(config.submit, names)}")


def _check_target_size(dataset: Dataset) -> None:
    """Past these sizes, the powers in scores and statistics overflow or vanish."""
    largest = float(np.abs(dataset.workload.target.y).max())
    if largest and not 1e-100 < largest < 1e100:
        problem = f"has values of size {largest:.0e}, but only 1e-100 to 1e+100 can be scored."
        raise SettingError(("data", "target"), f"{problem} Give it in other units.")


def _with_known_columns(spec: ModelSpec, dataset: Dataset) -> ModelSpec:
    """With `columns` spelt as in the data."""
    update = {"base": spec.base and _with_known_columns(spec.base, dataset), "columns": None}
    if spec.columns is None:
        return spec.model_copy(update=update)
    if not spec.columns:
        raise SettingError(("columns",), "is empty. Name columns, or remove it.")
    found = [_feature_named(name, dataset, ("columns", i)) for i, name in enumerate(spec.columns)]
    return spec.model_copy(update={**update, "columns": list(dict.fromkeys(found))})


def _feature_named(name: str, dataset: Dataset, key: tuple[str | int, ...]) -> str:
    features = dataset.workload.features.columns
    if name in features:
        return name
    if alike := [column for column in features if column.casefold() == name.casefold()]:
        return str(alike[0])
    if name == (folds := dataset.folds).spec.group:
        problem = f"has {name!r}, which is no feature under `folds: {folds.text}`."
        raise SettingError(key, f"{problem} To use it, set folds.group to a list with that name.")
    if Column(name, "leak") in dataset.columns:
        problem = f"has {name!r}, which was left out as a leak."
        raise SettingError(key, f"{problem} To use it, list it under data.keep.")
    if any(column.name == name for column in dataset.columns):
        problem = f"has {name!r}, which was left out as an id or as empty."
        raise SettingError(key, f"{problem} To use it, list it under data.categorical.")
    raise SettingError(key, f"has {name!r}, which is not a feature. {suggestion(name, features)}")


def _tier(config: Config) -> str:
    """Under a time limit, the clock decides how far the default gets."""
    tier = config.portfolio or ("none" if config.models else "default")
    return "best" if tier == "default" and config.time_limit else tier


def _portfolio(config: Config, dataset: Dataset, metric: Metric) -> dict[str, ModelSpec]:
    if (tier := _tier(config)) == "none":
        if not config.models:
            raise SettingError(("portfolio",), "is none, and there are no models. Declare some.")
        return {}
    members = portfolio(tier, facts_of(dataset, metric))
    weighted = dataset.workload.target.weight is not None
    return {
        name: with_series(ModelSpec.model_validate(settings), dataset)
        for name, settings in members.items()
        if not weighted or type_of(settings["type"]).takes_weights
    }
