"""Enters searches and pseudo-labels in the graph, with the checks that need no training."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from ensemble_cli.config.schema import Config
from ensemble_cli.core.errors import SettingError, located
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.ensemble.graph import ModelNode
from ensemble_cli.ensemble.spaces import Searched
from ensemble_cli.ensemble.teaching import check_teaching


def with_dependants(
    nodes: list[ModelNode], config: Config, workload: Workload
) -> tuple[list[ModelNode], dict[str, Searched]]:
    """A searched model becomes its first trial, and a student gets its teachers as inputs."""
    searches, found = {}, {}
    for node in nodes:
        with located("models", node.name):
            if node.spec.search:
                _check_names(node.name, [*config.models, *(config.ensembles or ())])
                searches[node.name] = own = Searched.of(node.spec, node.spec.search)
                node = replace(node, name=f"{node.name}_1", trial=1, spec=own.at(own.first))
        found[node.entry] = node
    for entry, node in found.items():
        if given := node.spec.pseudo_labels:
            with located("models", entry, "pseudo_labels"):
                check_teaching(given, list(found), workload)
            found[entry] = replace(node, inputs=tuple(found[name].name for name in given.names))
    _refuse_cycles(found)
    return list(found.values()), searches


def is_trial_of(entry: str, name: str) -> bool:
    stem, _, number = name.removesuffix("_tuned").rpartition("_")
    return stem == entry and number.isdecimal()


def _check_names(entry: str, names: list[str]) -> None:
    for name in (name for name in names if is_trial_of(entry, name)):
        problem = f"names its trials {entry}_1, {entry}_2 and so on, but there is a {name} already."
        raise SettingError(("search",), f"{problem} Rename one of them.")


def _refuse_cycles(nodes: dict[str, ModelNode]) -> None:
    specs = {entry: node.spec.pseudo_labels for entry, node in nodes.items()}
    try:
        TopologicalSorter({entry: own.names for entry, own in specs.items() if own}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        problem = f"is part of a cycle ({' -> '.join(cycle)}). Name a model without pseudo-labels."
        raise SettingError(("models", cycle[0], "pseudo_labels", "from"), problem) from None
