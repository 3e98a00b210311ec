"""Rules that count votes. Each returns labels, as probabilities of 0 and 1."""

import numpy as np

from ensemble_cli import combine
from ensemble_cli.rules.base import Ballots, Lesson, State
from ensemble_cli.task import Array


def all_agree(ballots: Ballots, state: State) -> Array:
    return combine.certain(ballots.votes[state["weights"] > 0].min(axis=0), 1)


def any_agrees(ballots: Ballots, state: State) -> Array:
    return combine.certain(ballots.votes[state["weights"] > 0].max(axis=0), 1)


def k_of_n(ballots: Ballots, state: State) -> Array:
    return combine.certain(combine.k_of_n(ballots.votes, state["weights"], float(state["k"])), 1)


def majority(ballots: Ballots, state: State) -> Array:
    winners = combine.majority(ballots.values, ballots.votes, state["weights"])
    return combine.certain(winners, ballots.values.shape[2])


def borda(ballots: Ballots, state: State) -> Array:
    winners = combine.borda(ballots.values, ballots.votes, state["weights"])
    return combine.certain(winners, ballots.values.shape[2])


def weights_from_error_rates(lesson: Lesson) -> Array:
    """log((1 - e) / e) + log(C - 1), as in SAMME. If none beats chance, all count alike."""
    votes, shares = map(combine.decide, lesson.each(), lesson.thresholds), lesson.shares
    errors = np.array([shares @ (vote != lesson.target.y) for vote in votes])
    errors = errors.clip(1e-12, 1 - 1e-12)
    weights = np.log((1 - errors) / errors) + np.log(len(lesson.target.task.classes) - 1)
    return weights.clip(min=0) if weights.max() > 0 else np.ones(len(weights))
