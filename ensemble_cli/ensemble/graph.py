"""What a run is to make: models, imported predictions and rules, each with its inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from graphlib import TopologicalSorter
from typing import Any

from ensemble_cli.config.schema import EnsembleSpec, ModelSpec
from ensemble_cli.core.errors import InputError, suggestion
from ensemble_cli.core.predictions import Output
from ensemble_cli.ensemble.spaces import Searched
from ensemble_cli.models import UNTRAINED_TYPES
from ensemble_cli.rules import RULES
from ensemble_cli.rules.base import Rule


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    output: Output
    inputs: tuple[str, ...] = ()
    declared: bool = True  # by the config, and not built in
    negative: bool = False  # it may predict 0 or less


@dataclass(frozen=True, kw_only=True)
class ModelNode(Node):
    spec: ModelSpec
    entry: str  # its key under `models`, which may give several
    steps: tuple[int, ...] = ()  # of a search, which lead to it from that entry
    trial: int = 0  # its number, if that entry has a `search`

    @property
    def is_trained(self) -> bool:
        return str(self.spec.type) not in UNTRAINED_TYPES


@dataclass(frozen=True, kw_only=True)
class RuleNode(Node):
    spec: EnsembleSpec
    is_hedge: bool = False
    is_vital: bool = False  # so it is built even if that takes the run past its time limit

    @property
    def rule(self) -> Rule:
        return RULES[self.spec.rule]


@dataclass(frozen=True)
class Graph:
    models: dict[str, ModelNode]
    rules: list[RuleNode] | None  # each after its inputs; None for the default ones
    single_precision: bool = False  # for very large blends
    is_searched: bool = False  # spare time may add variants of the built-in members
    features: tuple[Any, ...] = ()  # the steps that all trained models share
    searches: dict[str, Searched] = field(default_factory=dict)  # `models` has their first trials

    @property
    def trained(self) -> dict[str, ModelNode]:
        return {name: node for name, node in self.models.items() if node.is_trained}

    @property
    def dependants(self) -> list[ModelNode]:
        """The searched models and those on pseudo-labels, each after its teachers."""
        own = {n: node for n, node in self.models.items() if node.trial or node.inputs}
        order = TopologicalSorter({name: node.inputs for name, node in own.items()}).static_order()
        return [own[name] for name in order if name in own]

    def only(self, patterns: Iterable[str]) -> "Graph":
        """With the models behind the names that `--only` gives."""
        behind = {name: [name] for name in self.models}
        for node in self.models.values():
            behind.setdefault(node.entry, []).append(node.name)
        for node in self.dependants:
            teachers = [model for name in node.inputs for model in behind[name]]
            behind[node.name] = behind[node.entry] = [node.name, *teachers]
        for rule in self.rules or ():
            behind[rule.name] = [model for name in rule.inputs for model in behind[name]]
        chosen: set[str] = set()
        for part in (part for p in patterns for part in ([p] if p in behind else p.split(","))):
            if not (names := [name for name in behind if name == part or fnmatchcase(name, part)]):
                hint = suggestion(part, behind)
                raise InputError(f"--only {part} matches no model or ensemble. {hint}")
            chosen.update(model for name in names for model in behind[name])
        chosen = chosen or set(self.models)
        return replace(self, models={n: self.models[n] for n in self.models if n in chosen})
