"""The rule registry. Rules are listed from the simplest to the most flexible."""

from functools import partial
from typing import Any

from ensemble_cli.core.task import CLASSIFICATION, Task
from ensemble_cli.rules import averaging, linear, voting
from ensemble_cli.rules.base import Rule
from ensemble_cli.rules.hill_climb import learn_hill_climb

_WEIGHTS = ("weights",)


def _also_weighted(task: Task, members: int) -> dict[str, dict[str, Any]]:
    return {"{}": {}, "weighted_{}": {"weights": "validation"}}


def _also_smooth(task: Task, members: int) -> dict[str, dict[str, Any]]:
    return {"{}": {}} | ({"smooth_{}": {"smooth": True}} if task.kind == "multiclass" else {})


def _if_many(task: Task, members: int) -> dict[str, dict[str, Any]]:
    return {"{}": {}} if task.kind == "multiclass" else {}


_average = partial(Rule, validation_weights=averaging.weights_from_losses, options=_WEIGHTS)
_vote = partial(Rule, tasks=CLASSIFICATION, returns="label")
_weighted_vote = partial(_vote, validation_weights=voting.weights_from_errors, options=_WEIGHTS)
_learnt = partial(Rule, returns="fitted", sparse=True)

RULES: dict[str, Rule] = {
    "mean": _average(
        "The average",
        averaging.mean,
        takes_scores=True,
        defaults=_also_weighted,
        priority=3,
        hedged=True,
        sparse=True,
        by_column=True,
    ),
    "median": _average("The middle value", averaging.median, takes_scores=True),
    "geometric_mean": _average(
        "The average on a log scale", averaging.geometric_mean, needs_positive=True
    ),
    "rank_mean": _average(
        "The average rank; gives scores",
        averaging.rank_mean,
        CLASSIFICATION,
        "score",
        takes_scores=True,
        fixed=averaging.rank_curves,
        batch_cells=50_000_000,  # ranking is quick only for many rows at once
    ),
    "majority": _weighted_vote(
        "The class with most votes", voting.majority, defaults=_also_weighted
    ),
    "borda": _weighted_vote("The class ranked highest overall", voting.borda, defaults=_if_many),
    "and": _vote("Positive if all vote so", voting.all_agree, tasks=("binary",)),
    "or": _vote("Positive if any votes so", voting.any_agrees, tasks=("binary",)),
    "k_of_n": _weighted_vote(
        "Positive if at least k vote so",
        voting.k_of_n,
        tasks=("binary",),
        options=("weights", "k"),
        defaults=lambda _, members: {"{}": {"k": members // 2 + 1}},
    ),
    "linear": _learnt(
        "Least-squares weights",
        linear.linear,
        options=("nonnegative", "alpha"),
        learn=linear.learn_linear,
        priority=2,
        hedged=True,
    ),
    "log_pool": _learnt(
        "Weighted log-probabilities",
        linear.log_pool,
        CLASSIFICATION,
        options=("nonnegative", "smooth"),
        learn=linear.learn_log_pool,
        defaults=_also_smooth,
        priority=1,
    ),
    "hill_climb": Rule(
        "Greedy selection on the run's metric",
        averaging.mean,
        options=("steps",),
        learn=learn_hill_climb,
        takes_scores=True,
        priority=0,
        hedged=True,
        sparse=True,
        calls_metric=True,
    ),
    "stacking": Rule(
        "Any model, trained on the members' predictions",
        None,
        returns="fitted",
        options=("meta", "inputs", "passthrough"),
        takes_scores=True,
        priority=4,
        hedged=True,
    ),
}
