"""What became of each node of the graph."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array
from ensemble_cli.ensemble.fitted_rule import FittedRule
from ensemble_cli.ensemble.graph import ModelNode, Node, RuleNode
from ensemble_cli.rules.base import State
from ensemble_cli.store.models import StoredModel


@dataclass(frozen=True)
class Member:
    node: Node
    predictions: Predictions
    stored: StoredModel | None = None  # its own fits, or those of a stack's meta-learner
    rule: FittedRule | None = None
    copies: list[State] = field(default_factory=list)  # of the rule, one for each fold with a past
    parts: list["Member"] = field(default_factory=list)  # for several targets, each one's


@dataclass(frozen=True)
class Missing:
    node: Node
    status: Literal["failed", "skipped", "pruned"]
    why: str


@dataclass(frozen=True)
class Members:
    done: dict[str, Member] = field(default_factory=dict)
    missing: dict[str, Missing] = field(default_factory=dict)
    aside: tuple[str, ...] = ()  # the keys of other fits that led to them, such as pruned trials'

    def plus(self, *new: Member | Missing) -> "Members":
        """A member that is done stays so, whatever becomes of a later try."""
        done = self.done | {m.node.name: m for m in new if isinstance(m, Member)}
        missing = self.missing | {m.node.name: m for m in new if isinstance(m, Missing)}
        return Members(
            done, {name: m for name, m in missing.items() if name not in done}, self.aside
        )

    def in_order(self, names: list[str]) -> "Members":
        """Any others come last."""
        return replace(self, done={n: self.done[n] for n in names if n in self.done} | self.done)

    @property
    def predictions(self) -> list[Predictions]:
        return [member.predictions for member in self.done.values()]

    @property
    def stored(self) -> dict[str, StoredModel]:
        return {name: member.stored for name, member in self.done.items() if member.stored}

    @property
    def rules(self) -> dict[str, FittedRule]:
        return {name: member.rule for name, member in self.done.items() if member.rule}

    @property
    def left_out(self) -> dict[str, str]:
        return {
            name: missing.why
            for name, missing in self.missing.items()
            if missing.status != "pruned"
        }

    @property
    def rule_nodes(self) -> dict[str, RuleNode]:
        return {n: own.node for n, own in self.done.items() if isinstance(own.node, RuleNode)}

    @property
    def variants(self) -> list[ModelNode]:
        nodes = (member.node for member in self.done.values())
        return [node for node in nodes if isinstance(node, ModelNode) and node.steps]

    @property
    def searches(self) -> dict[str, list[ModelNode]]:
        """The trials of each, in their order; also of a search that an earlier run made."""
        found: dict[str, dict[int, ModelNode]] = {}
        for name, member in self.done.items():
            search, _, number = name.rpartition("_")
            is_trial = member.stored and member.stored.spec.get("trial") and number.isdecimal()
            if is_trial and isinstance(member.node, ModelNode) and search not in self.done:
                found.setdefault(search, {})[int(number)] = member.node
        return {search: [own[at] for at in sorted(own)] for search, own in sorted(found.items())}

    @property
    def trials(self) -> dict[str, str]:
        """Each one's search."""
        return {node.name: search for search, own in self.searches.items() for node in own}

    @property
    def failed(self) -> dict[str, str]:
        """Declared ones only: a run goes on without a built-in member."""
        failed = (m for m in self.missing.values() if m.status == "failed" and m.node.declared)
        return {missing.node.name: missing.why for missing in failed}


def compact(values: Array, single_precision: bool) -> Array:
    """Whatever came in single precision stays so."""
    return np.ascontiguousarray(values, dtype=np.float32 if single_precision else values.dtype)


def from_outside(
    made: Predictions, entry: str, spec: ModelSpec, stored: StoredModel | None = None
) -> Member:
    negative = made.output == "value" and bool(made.oof.min() <= 0)
    node = partial(ModelNode, output=made.output, negative=negative)
    return Member(node(name=made.name, entry=entry, spec=spec), made, stored)
