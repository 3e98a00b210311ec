"""Optuna's sampler, which proposes the points of a space."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ensemble_cli.config.schema import RangeSpec
from ensemble_cli.core.compiling import Late

optuna = Late("optuna")

Space = dict[str, RangeSpec | list[Any]]
Point = dict[str, Any]

_RANDOM_TRIALS = 10  # that must have ended before the sampler learns from them
_MOST_REPEATS = 200  # in a row, after which the space counts as used up


class Sampler:
    """It begins at `first`, and gives no point twice. Trials are told of in the order asked."""

    def __init__(self, space: Space, first: Point, seed: int) -> None:
        self.space, self.seen = space, list[Point]()
        self.distributions = {name: _distribution(own) for name, own in space.items()}
        self.untold: deque[Any] = deque()
        self.random = optuna.samplers.RandomSampler(seed)
        settings = {"n_startup_trials": _RANDOM_TRIALS, "multivariate": True, "constant_liar": True}
        self.learning = optuna.samplers.TPESampler(seed=seed, **settings)
        with _quietly():
            self.study = optuna.create_study(sampler=self.learning)
        self.study.enqueue_trial({name: _drawn(first[name], space[name]) for name in space})

    def ask(self) -> Point | None:
        for repeats in range(_MOST_REPEATS):
            self.study.sampler = self.random if repeats else self.learning
            trial = self.study.ask(self.distributions)
            point = {name: _value(drawn, self.space[name]) for name, drawn in trial.params.items()}
            if point not in self.seen:
                self.seen.append(point)
                self.untold.append(trial)
                return point
            self.study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return None

    def tell(self, losses: list[float], state: str) -> None:
        trial, states = self.untold.popleft(), optuna.trial.TrialState
        for step, loss in enumerate(losses):
            trial.report(loss, step)
        if state == "done":
            self.study.tell(trial, losses[-1])
        else:
            self.study.tell(trial, state=states.PRUNED if state == "pruned" else states.FAIL)


@contextmanager
def _quietly() -> Iterator[None]:
    """Only for the moment: a notebook may have studies of its own."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def _distribution(own: RangeSpec | list[Any]) -> Any:
    """A choice is drawn by its place, since Optuna takes no list as one."""
    kinds = optuna.distributions
    if isinstance(own, list):
        return kinds.CategoricalDistribution(range(len(own)))
    kind = kinds.IntDistribution if own.is_whole else kinds.FloatDistribution
    return kind(own.low, own.high, own.log)


def _drawn(value: Any, own: RangeSpec | list[Any]) -> Any:
    return own.index(value) if isinstance(own, list) else value


def _value(drawn: Any, own: RangeSpec | list[Any]) -> Any:
    return own[drawn] if isinstance(own, list) else own.rounded(drawn)
