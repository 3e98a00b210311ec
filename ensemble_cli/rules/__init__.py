"""The rule registry. Rules are listed from the simplest to the most flexible."""

from typing import Any

from ensemble_cli.core.task import ALL_TASKS, CLASSIFICATION, Task
from ensemble_cli.rules import averaging, linear, voting
from ensemble_cli.rules.base import Rule
from ensemble_cli.rules.hill_climb import learn_hill_climb

_WEIGHTS = frozenset({"weights"})
_BY_ERRORS, _BY_LOSSES = voting.weights_from_error_rates, averaging.weights_from_losses


def _also_weighted(task: Task, members: int) -> dict[str, dict[str, Any]]:
    return {"{}": {}, "weighted_{}": {"weights": "validation"}}


def _also_smooth(task: Task, members: int) -> dict[str, dict[str, Any]]:
    return {"{}": {}} | ({"smooth_{}": {"smooth": True}} if task.kind == "multiclass" else {})


RULES: dict[str, Rule] = {
    "mean": Rule(
        "The average",
        averaging.mean,
        ALL_TASKS,
        "average",
        _WEIGHTS,
        validation_weights=_BY_LOSSES,
        takes_scores=True,
        defaults=_also_weighted,
        priority=3,
        hedged=True,
        sparse=True,
        by_column=True,
    ),
    "median": Rule(
        "The middle value",
        averaging.median,
        ALL_TASKS,
        "average",
        _WEIGHTS,
        validation_weights=_BY_LOSSES,
        takes_scores=True,
    ),
    "geometric_mean": Rule(
        "The average on a log scale",
        averaging.geometric_mean,
        ALL_TASKS,
        "average",
        _WEIGHTS,
        validation_weights=_BY_LOSSES,
        needs_positive=True,
    ),
    "rank_mean": Rule(
        "The average rank; gives scores",
        averaging.rank_mean,
        CLASSIFICATION,
        "score",
        _WEIGHTS,
        validation_weights=_BY_LOSSES,
        takes_scores=True,
        fixed=averaging.rank_curves,
        batch_cells=50_000_000,  # ranking is quick only for many rows at once
    ),
    "majority": Rule(
        "The class with most votes",
        voting.majority,
        CLASSIFICATION,
        "label",
        _WEIGHTS,
        validation_weights=_BY_ERRORS,
        defaults=_also_weighted,
    ),
    "borda": Rule(
        "The class ranked highest overall",
        voting.borda,
        CLASSIFICATION,
        "label",
        _WEIGHTS,
        validation_weights=_BY_ERRORS,
        defaults=lambda task, _: {"{}": {}} if task.kind == "multiclass" else {},
    ),
    "and": Rule("Positive if all vote so", voting.all_agree, ("binary",), "label"),
    "or": Rule("Positive if any votes so", voting.any_agrees, ("binary",), "label"),
    "k_of_n": Rule(
        "Positive if at least k vote so",
        voting.k_of_n,
        ("binary",),
        "label",
        _WEIGHTS | {"k"},
        validation_weights=_BY_ERRORS,
        defaults=lambda _, members: {"{}": {"k": members // 2 + 1}},
    ),
    "linear": Rule(
        "Least-squares weights",
        linear.linear,
        ALL_TASKS,
        "fitted",
        frozenset({"nonnegative", "alpha"}),
        linear.learn_linear,
        priority=2,
        hedged=True,
        sparse=True,
    ),
    "log_pool": Rule(
        "Weighted log-probabilities",
        linear.log_pool,
        CLASSIFICATION,
        "fitted",
        frozenset({"nonnegative", "smooth"}),
        linear.learn_log_pool,
        defaults=_also_smooth,
        priority=1,
        sparse=True,
    ),
    "hill_climb": Rule(
        "Greedy selection on the run's metric",
        averaging.mean,
        ALL_TASKS,
        "average",
        frozenset({"steps"}),
        learn_hill_climb,
        takes_scores=True,
        priority=0,
        hedged=True,
        sparse=True,
        calls_metric=True,
    ),
    "stacking": Rule(
        "Any model, trained on the members' predictions",
        None,
        ALL_TASKS,
        "fitted",
        frozenset({"meta", "inputs", "passthrough"}),
        takes_scores=True,
        priority=4,
        hedged=True,
    ),
}
