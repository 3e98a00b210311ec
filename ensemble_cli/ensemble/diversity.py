"""How alike the members' errors are, and what an ensemble loses without each member."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_cli.core.combine import correlations
from ensemble_cli.core.files import digest
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.ensemble.crossfit import Blender
from ensemble_cli.ensemble.fitted_rule import FittedRule, apply_rule
from ensemble_cli.ensemble.members import Member, Members
from ensemble_cli.metrics import Judged
from ensemble_cli.rules import cuts
from ensemble_cli.rules.base import State

_CORRELATION_VALUES = 40_000  # of each member
_LEAVE_OUT_CELLS = 1_000_000
_MOST_LEFT_OUT = 20


@dataclass(frozen=True)
class Diversity:
    correlations: pd.DataFrame
    examined: str | None  # the ensemble from which members were left out
    losses: dict[str, float]


def examine(
    submitted: str, models: Members, built: Members, comparison: Comparison, blender: Blender
) -> Diversity:
    """Of the submitted ensemble or, if that has no weights to share out, the best one that has."""
    correlations = _error_correlations(models.predictions, blender.target)
    hedges = [name for name, node in built.rule_nodes.items() if node.is_hedge]
    for name in (submitted, *(scores.predictions.name for scores in comparison.ranked())):
        # A hedge's inputs are other ensembles, which say nothing of the members.
        own = None if name in hedges else built.done.get(name)
        if own and own.rule and (own.parts or [own])[0].copies and len(own.rule.inputs) > 1:
            inputs = [comparison.scores[member].predictions for member in own.rule.inputs]
            return Diversity(correlations, name, _losses(blender, own, inputs))
    return Diversity(correlations, None, {})


def identical(members: list[Predictions]) -> list[list[str]]:
    alike = defaultdict(list)
    for member in members:
        alike[digest(member.oof)].append(member.name)
    return [names for names in alike.values() if len(names) > 1]


def _error_correlations(members: list[Predictions], target: Target) -> pd.DataFrame:
    rows = slice(None, None, members[0].oof.size // _CORRELATION_VALUES + 1)
    truth = target.take(rows).as_prediction()
    errors = np.stack([(member.oof[rows] - truth).ravel() for member in members])
    errors -= errors.mean(axis=1, keepdims=True)
    names = [member.name for member in members]
    return pd.DataFrame(correlations(errors).clip(-1, 1), pd.Index(names, name="member"), names)


def _losses(blender: Blender, built: Member, inputs: list[Predictions]) -> dict[str, float]:
    if not built.parts:
        assert built.rule
        return _losses_without(blender, built.rule, built.copies, inputs)
    places = range(len(built.parts))
    each = (
        _losses(blender.each[at], built.parts[at], [m.column(at) for m in inputs]) for at in places
    )
    return pd.DataFrame(each).mean().to_dict()


def _losses_without(
    blender: Blender, fitted: FittedRule, copies: list[State], members: list[Predictions]
) -> dict[str, float]:
    """How much worse the score gets when a member's weight is shared among the others.

    Each fold uses the copy that did not learn from it. Nothing is learnt again.
    """
    weights = np.abs(fitted.state["weights"])
    used = np.flatnonzero(sum((np.abs(c["weights"]) for c in copies if c), weights * 0))
    heaviest = used[np.argsort(-weights[used], kind="stable")[:_MOST_LEFT_OUT]]
    step = len(used) * members[0].oof.size // _LEAVE_OUT_CELLS + 1
    folds = [(rows[::step], c) for (_, rows), c in zip(blender.pairs, copies, strict=True) if c]
    scored = np.concatenate([rows for rows, _ in folds])
    target, metric = blender.target.take(scored), blender.metric
    by_fold = [([member.oof[rows] for member in members], copy) for rows, copy in folds]

    def score(member: int | None) -> float:
        pieces = [
            apply_rule(fitted.rule, _without(c, member), own, fitted.thresholds)
            for own, c in by_fold
        ]
        values: Array = np.concatenate(pieces)
        values = fitted.calibrated(values) if target.task.is_regression else values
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
