"""An ensemble as it is kept for new rows: plain arrays and, for a stack, a stored model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core import combine
from ensemble_cli.core.calibration import calibrated
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.ensemble.lineup import Ensemble
from ensemble_cli.rules import RULES
from ensemble_cli.rules.base import Stacked, State, gather
from ensemble_cli.store.members import Member
from ensemble_cli.task import Array

_BATCH_CELLS = 1_000_000
_LEAST_OF_EACH = 16_000  # with fewer values a member, most of the time goes on calls
_RANKED_BATCH_CELLS = 50_000_000  # ranking is quick only for many rows at once


def apply_rule(
    rule: str, state: State, values: list[Array], thresholds: Array, rows: Array | None = None
) -> Array:
    """In batches, so that the members are never all copied at once."""
    apply = RULES[rule].apply
    assert apply is not None
    if "picks" in state:  # most members of a hill climb have no weight
        used = np.flatnonzero(state["weights"])
        values, thresholds = [values[i] for i in used], thresholds[used]
        state = {"weights": state["weights"][used]}
    count = len(values[0] if rows is None else rows)
    cells = _RANKED_BATCH_CELLS if "knots" in state else _BATCH_CELLS
    step = max(cells // len(values), _LEAST_OF_EACH) // values[0].shape[1] + 1
    batches = (slice(start, start + step) for start in range(0, count, step))

    def applied(batch: slice) -> Array:
        stacked = gather(values, batch if rows is None else rows[batch])
        return apply(Stacked(stacked, thresholds), state)

    return np.concatenate(in_threads(applied, batches), dtype=float)


def calibrate(values: Array, state: State) -> Array:
    if "line" not in state:
        return combine.rescaled(values.clip(0, 1))
    return calibrated(combine.logits(values) if state["on_logits"] else values, state["line"])


@dataclass
class Fitted:
    ensemble: Ensemble
    thresholds: Array
    state: State = field(default_factory=dict)
    calibration: State = field(default_factory=dict)
    cuts: State = field(default_factory=dict)
    meta: Member | None = None

    def about(self) -> dict[str, Any]:
        ensemble = self.ensemble
        return {
            "name": ensemble.name,
            "spec": {k: v for k, v in ensemble.spec.changed().items() if k != "meta"},
            "members": ensemble.members,
            "output": ensemble.output,
            "thresholds": self.thresholds.tolist(),
            "cuts": {key: value.tolist() for key, value in self.cuts.items()},
            "calibration": {key: value.tolist() for key, value in self.calibration.items()},
            "meta": self.meta and self.meta.to_json(),
        }

    @classmethod
    def restore(cls, about: dict[str, Any], state: State) -> "Fitted":
        spec = EnsembleSpec.model_validate(about["spec"])
        calibration, cuts = (
            {key: np.array(value) for key, value in about[part].items()}
            for part in ("calibration", "cuts")
        )
        return cls(
            Ensemble(about["name"], spec, about["members"], about["output"]),
            np.array(about["thresholds"]),
            state,
            calibration,
            cuts,
            about["meta"] and Member.from_json(about["meta"]),
        )
