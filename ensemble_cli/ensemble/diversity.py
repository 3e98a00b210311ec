"""How alike the members' errors are, and what an ensemble loses without each member."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ensemble_cli.core.combine import correlations
from ensemble_cli.core.files import digest
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.ensemble.crossfit import Blend, Blender
from ensemble_cli.ensemble.fitted import apply_rule
from ensemble_cli.metrics import Judged
from ensemble_cli.rules import cuts
from ensemble_cli.rules.base import State
from ensemble_cli.task import Array, Target

_CORRELATION_VALUES = 40_000  # of each member
_LEAVE_OUT_CELLS = 1_000_000
_MOST_LEFT_OUT = 20


def identical(members: list[Predictions]) -> list[list[str]]:
    alike = defaultdict(list)
    for member in members:
        alike[digest(member.oof)].append(member.name)
    return [names for names in alike.values() if len(names) > 1]


def error_correlations(members: list[Predictions], target: Target) -> pd.DataFrame:
    rows = slice(None, None, members[0].oof.size // _CORRELATION_VALUES + 1)
    truth = target.take(rows).as_prediction()
    errors = np.stack([(member.oof[rows] - truth).ravel() for member in members])
    errors -= errors.mean(axis=1, keepdims=True)
    names = [member.name for member in members]
    return pd.DataFrame(correlations(errors).clip(-1, 1), pd.Index(names, name="member"), names)


def losses_without(blender: Blender, blend: Blend, members: list[Predictions]) -> dict[str, float]:
    """How much worse the score gets when a member's weight is shared among the others.

    Each fold uses the copy that did not learn from it. Nothing is learnt again.
    """
    weights = np.abs(blend.fitted.state["weights"])
    used = np.flatnonzero(sum((np.abs(c["weights"]) for c in blend.copies if c), weights * 0))
    heaviest = used[np.argsort(-weights[used], kind="stable")[:_MOST_LEFT_OUT]]
    step = len(used) * members[0].oof.size // _LEAVE_OUT_CELLS + 1
    folds = [
        (rows[::step], c) for (_, rows), c in zip(blender.pairs, blend.copies, strict=True) if c
    ]
    scored = np.concatenate([rows for rows, _ in folds])
    target, fitted, metric = blender.target.take(scored), blend.fitted, blender.metric
    by_fold = [([member.oof[rows] for member in members], copy) for rows, copy in folds]

    def score(member: int | None) -> float:
        rule = fitted.ensemble.spec.rule
        pieces = [
            apply_rule(rule, _without(c, member), own, fitted.thresholds) for own, c in by_fold
        ]
        values: Array = np.concatenate(pieces)
        labels = cuts.decide(values, fitted.cuts) if fitted.cuts else None
        return metric.sign * metric(Judged(target, values, labels))

    whole, *each = in_threads(score, [None, *heaviest])
    losses = {member.name: 0.0 for place, member in enumerate(members) if place not in used}
    return losses | {members[i].name: whole - s for i, s in zip(heaviest, each, strict=True)}


def _without(state: State, member: int | None) -> State:
    if member is None:
        return state
    weights = state["weights"].copy()
    weights[member] = 0
    if not weights.sum():  # it had all the weight
        weights = 1.0 * (np.arange(len(weights)) != member)
    return state | {"weights": weights * state["weights"].sum() / weights.sum()}
