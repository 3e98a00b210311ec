"""A rule as it is kept for new rows: plain arrays."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ensemble_cli.core import combine
from ensemble_cli.core.calibration import calibrated
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Output
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.rules import RULES, cuts
from ensemble_cli.rules.adjusting import adjusted
from ensemble_cli.rules.base import Stacked, State, gather

_LEAST_OF_EACH = 16_000  # with fewer values a member, most of the time goes on calls


@stored("rule")
@dataclass(frozen=True)
class FittedRule:
    name: str
    rule: str
    inputs: list[str]
    output: Output
    thresholds: Array  # at which each input votes
    state: State = field(default_factory=dict)
    calibration: State = field(default_factory=dict)
    cuts: State = field(default_factory=dict)
    meta_inputs: list[str] = field(default_factory=list)  # what a stack's meta-learner is given

    @property
    def is_stack(self) -> bool:
        return RULES[self.rule].apply is None

    @property
    def used(self) -> list[str]:
        return [self.inputs[at] for at in _used(self.rule, self.state, len(self.inputs))]

    def combined(self, values: dict[str, Any]) -> Array:
        """Of new rows. Inputs that are not `used` may be absent."""
        own = [values.get(name) for name in self.inputs]
        return apply_rule(self.rule, self.state, own, self.thresholds)

    def calibrated(self, values: Array) -> Array:
        return calibrate(values, self.calibration) if self.calibration else values

    @property
    def has_cuts(self) -> bool:
        return bool(self.cuts)

    def labels(self, values: Array) -> Array:
        return cuts.decide(values, self.cuts)

    def as_mean(self) -> "FittedRule":
        return replace(self, rule="mean")


@stored("rule_by_target")
@dataclass(frozen=True)
class RuleByTarget(FittedRule):
    """A copy for each of several targets. Its own `weights` are the mean of theirs."""

    parts: list[FittedRule] = field(default_factory=list)

    @classmethod
    def of(cls, parts: list[FittedRule]) -> "RuleByTarget":
        weights = [part.state["weights"] for part in parts if part.state]
        state = {"weights": np.mean(weights, axis=0)} if weights else {}
        own: dict[str, Any] = {"state": state, "calibration": {}, "cuts": {}, "parts": parts}
        return cls(**vars(parts[0]) | own)

    @property
    def used(self) -> list[str]:
        used = {name for part in self.parts for name in part.used}
        return [name for name in self.inputs if name in used]

    def combined(self, values: dict[str, Any]) -> Array:
        columns = (
            {name: values[name][:, [at]] for name in part.used}
            for at, part in enumerate(self.parts)
        )
        return np.hstack(
            [part.combined(own) for part, own in zip(self.parts, columns, strict=True)]
        )

    def calibrated(self, values: Array) -> Array:
        return np.hstack([part.calibrated(values[:, [at]]) for at, part in enumerate(self.parts)])

    @property
    def has_cuts(self) -> bool:
        return any(part.cuts for part in self.parts)

    def labels(self, values: Array) -> Array:
        return np.column_stack([part.labels(values[:, [at]]) for at, part in enumerate(self.parts)])

    def as_mean(self) -> FittedRule:
        return RuleByTarget.of([part.as_mean() for part in self.parts])


def parts_of(rule: FittedRule) -> list[FittedRule]:
    return rule.parts if isinstance(rule, RuleByTarget) else [rule]


def _used(rule: str, state: State, inputs: int) -> list[int]:
    weighted = state["weights"].nonzero()[0].tolist() if RULES[rule].sparse else []
    return weighted or list(range(inputs))


def apply_rule(
    rule: str, state: State, values: list[Any], thresholds: Array, rows: Array | None = None
) -> Array:
    """In batches, so that the members are never all copied at once."""
    apply, used = RULES[rule].apply, _used(rule, state, len(values))
    assert apply is not None
    values, thresholds = [values[at] for at in used], thresholds[used]
    state = state | {"weights": state["weights"][used]}
    step = max(RULES[rule].batch_cells // len(values), _LEAST_OF_EACH) // values[0].shape[1] + 1
    count = len(values[0] if rows is None else rows)

    def applied(batch: slice) -> Array:
        stacked = gather(values, batch if rows is None else rows[batch])
        return apply(Stacked(stacked, thresholds), state)

    batches = (slice(start, start + step) for start in range(0, count, step))
    return np.concatenate(in_threads(applied, batches), dtype=float)


def calibrate(values: Array, state: State) -> Array:
    if "grid" in state:
        return adjusted(values, state)
    if "line" not in state:
        return combine.rescaled(values.clip(0, 1))
    return calibrated(combine.logits(values) if state["on_logits"] else values, state["line"])
