"""Rules that count votes. Each returns labels, as probabilities of 0 and 1."""

import numpy as np

from ensemble_cli.core import combine
from ensemble_cli.core.task import Array
from ensemble_cli.rules.base import Stacked, State, TrainingRows


def all_agree(members: Stacked, state: State) -> Array:
    return combine.certain(members.votes[state["weights"] > 0].min(axis=0), 1)


def any_agrees(members: Stacked, state: State) -> Array:
    return combine.certain(members.votes[state["weights"] > 0].max(axis=0), 1)


def k_of_n(members: Stacked, state: State) -> Array:
    return combine.certain(combine.k_of_n(members.votes, state["weights"], float(state["k"])), 1)


def majority(members: Stacked, state: State) -> Array:
    winners = combine.majority(members.values, members.votes, state["weights"])
    return combine.certain(winners, members.values.shape[2])


def borda(members: Stacked, state: State) -> Array:
    winners = combine.borda(members.values, members.votes, state["weights"])
    return combine.certain(winners, members.values.shape[2])


def weights_from_errors(training: TrainingRows) -> Array:
    """log((1 - e) / e) + log(C - 1), as in SAMME. If none beats chance, all count alike."""
    votes, shares = map(combine.decide, training.each(), training.thresholds), training.shares
    errors = np.array([shares @ (vote != training.target.y) for vote in votes])
    errors = errors.clip(1e-12, 1 - 1e-12)
    weights = np.log((1 - errors) / errors) + np.log(len(training.target.task.classes) - 1)
    return weights.clip(min=0) if weights.max() > 0 else np.ones(len(weights))
