"""The rule registry. Rules are listed from the simplest to the most flexible."""

from ensemble_cli.rules import averaging, linear, voting
from ensemble_cli.rules.base import Rule
from ensemble_cli.rules.hill_climb import learn_hill_climb
from ensemble_cli.task import ALL_TASKS, CLASSIFICATION

_WEIGHTS = frozenset({"weights"})
_BY_ERRORS, _BY_LOSSES = voting.weights_from_error_rates, averaging.weights_from_losses

RULES: dict[str, Rule] = {
    "mean": Rule(
        "The average",
        averaging.mean,
        ALL_TASKS,
        "average",
        _WEIGHTS,
        validation_weights=_BY_LOSSES,
        takes_scores=True,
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
    ),
    "majority": Rule(
        "The class with most votes",
        voting.majority,
        CLASSIFICATION,
        "label",
        _WEIGHTS,
        validation_weights=_BY_ERRORS,
    ),
    "borda": Rule(
        "The class ranked highest overall",
        voting.borda,
        CLASSIFICATION,
        "label",
        _WEIGHTS,
        validation_weights=_BY_ERRORS,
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
    ),
    "linear": Rule(
        "Least-squares weights",
        linear.linear,
        ALL_TASKS,
        "fitted",
        frozenset({"nonnegative", "alpha"}),
        linear.learn_linear,
    ),
    "log_pool": Rule(
        "Weighted log-probabilities",
        linear.log_pool,
        CLASSIFICATION,
        "fitted",
        frozenset({"nonnegative", "smooth"}),
        linear.learn_log_pool,
    ),
    "hill_climb": Rule(
        "Greedy selection on the run's metric",
        averaging.mean,
        ALL_TASKS,
        "average",
        frozenset({"steps"}),
        learn_hill_climb,
        takes_scores=True,
    ),
    "stacking": Rule(
        "Any model, trained on the members' predictions",
        None,
        ALL_TASKS,
        "fitted",
        frozenset({"meta", "inputs", "passthrough"}),
        takes_scores=True,
    ),
}
