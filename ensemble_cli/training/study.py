"""A search over one model's parameters: what to try next, and which trials to give up early.

Its course follows from the seed and the fits' results alone, never from the order in which they
end. So the store is all its memory: a later run takes the same steps, and finds their fits.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

import numpy as np

from ensemble_cli.dataset.folds import Folds
from ensemble_cli.training.plan import Fit, Plan
from ensemble_cli.training.sampling import Point, Sampler

_UNINFORMED = 6  # trials that wait for no result
_LEAST_LAG = 4  # how many trials may be under way at once
_FIRST_SHARE = 0.2  # of the folds
_KEPT = (0.34, 0.6)  # the share of the trials that go on, at each check


@dataclass(eq=False)
class Trial:
    number: int
    plan: Plan
    losses: list[float] = field(default_factory=list)  # at each check that it has reached
    state: Literal["open", "done", "pruned", "failed"] = "open"


def pruning_checks(folds: Folds) -> list[Sequence[int]]:
    """The splits that each looks at. By time, the latest folds are most like the test rows."""
    first = max(round(_FIRST_SHARE * folds.count), 1)
    splits = folds.splits if folds.times is None else folds.splits[::-1]
    return [splits[:count] for count in (first, 2 * first) if count < folds.count]


@dataclass
class Study:
    """Each check looks at some splits, and the last at all. `loss` is a plan's on some."""

    sampler: Sampler
    count: int
    plan: Callable[[int, Point], Plan]
    checks: list[Sequence[int]]
    loss: Callable[[Plan, Sequence[int]], float]
    trials: list[Trial] = field(default_factory=list)
    _told: int = 0

    @property
    def open(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state == "open"]

    @property
    def left(self) -> int:
        """How many trials have yet to end."""
        return self.count - len(self.trials) + len(self.open)

    @property
    def share(self) -> float:
        """Of its folds, that a trial is expected to get."""
        sizes = np.diff([0, *map(len, self.checks)]) / len(self.checks[-1])
        return float(sizes @ np.cumprod([1, *_KEPT])[: len(sizes)])

    def missing(self, trial: Trial) -> list[Fit]:
        """The fits that its next check waits for."""
        if (check := len(trial.losses)) == len(self.checks) - 1:
            return trial.plan.pending
        return [fit for fit in trial.plan.pending if fit.split in self.checks[check]]

    def advance(self) -> Iterator[Trial]:
        """As far as the stored fits allow. Yields the trials that end."""
        while True:
            if trial := next(filter(self._can_be_checked, self.open), None):
                self._check(trial)
                yield from [trial] * (trial.state != "open")
            elif not self._ask():
                return

    def _can_be_checked(self, trial: Trial) -> bool:
        """It is judged against all earlier trials, so it waits for them to get as far."""
        check, earlier = len(trial.losses), takewhile(lambda own: own is not trial, self.open)
        is_last = check == len(self.checks) - 1
        return not self.missing(trial) and (is_last or all(len(e.losses) > check for e in earlier))

    def _check(self, trial: Trial) -> None:
        check = len(trial.losses)
        trial.losses.append(loss := self.loss(trial.plan, self.checks[check]))
        earlier = (own.losses for own in self.trials[: trial.number - 1])
        rivals = np.array([own[check] for own in earlier if len(own) > check])
        if check == len(self.checks) - 1:
            trial.state = "done"
        elif np.sum(rivals < loss) >= _KEPT[check] * (len(rivals) + 1):
            trial.state = "pruned"

    def _ask(self) -> bool:
        """The sampler is told of a fixed number of trials, even if more have ended."""
        number = len(self.trials) + 1
        known = 0 if number <= _UNINFORMED else number - max(_LEAST_LAG, number // 8)
        if number > self.count or any(trial.number <= known for trial in self.open):
            return False
        for trial in self.trials[self._told : known]:
            self.sampler.tell(trial.losses, trial.state)
        self._told = known
        point = self.sampler.ask()
        if point is None:
            self.count = number - 1
        else:
            self.trials.append(Trial(number, self.plan(number, point)))
        return point is not None
