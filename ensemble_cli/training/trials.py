"""When time is short, a built-in member's first fold decides whether it gets the others."""

import math
import time
from collections.abc import Callable, Collection, Iterator

import numpy as np

from ensemble_cli.core.task import Array
from ensemble_cli.training.plan import Fit, Plan
from ensemble_cli.training.scheduler import Outcome, Scheduler
from ensemble_cli.training.sources import TimeBudget

_FEWEST_ROWS = 500  # in the fold; with fewer, its weights are mostly luck
_USEFUL, _HOPELESS = 0.12, 0.03  # shares of that fold's blend; between them, a member waits
_PULL = 10  # rows' worth, towards equal weights
_MOST_CELLS = 200_000


def shrunk_weights(gram: Array, rows: int) -> Array:
    """They sum to 1, and give the least squared error. `gram` is of the members' errors."""
    from scipy.optimize import nnls

    gram = gram / (gram.diagonal().mean() or 1)
    root = np.linalg.cholesky(
        gram + np.eye(len(gram)) * (gram.diagonal().min() + 1e-6) * _PULL / rows
    ).T
    weights = nnls(root, np.linalg.solve(root.T, np.ones(len(gram))))[0]
    return weights / weights.sum()


def _errors(plan: Plan) -> Array | None:
    """On its first fold, if that is done."""
    fit, workload = plan.fits[0], plan.setting.workload
    if fit.need == "fit" or (entry := plan.setting.store.entry(fit.key)) is None:
        return None
    target = workload.target.take(workload.folds.held_out(0))
    errors = (entry.values - target.as_prediction()) * np.sqrt(target.weights)[:, None]
    return errors[:: errors.size // _MOST_CELLS + 1].ravel()


class Trials(TimeBudget):
    """`plans` include the finished ones, and `optional` names those that may be given up."""

    def __init__(
        self,
        plans: list[Plan],
        end: Callable[[int], float],
        finished: int,
        optional: Collection[str],
    ) -> None:
        super().__init__([plan for plan in plans if plan.pending], end, finished)
        self.untried = {plan for plan in self.plans if plan.name in optional}
        self.kept = [plan for plan in plans if not plan.pending]
        self.trying: list[Plan] = []

    @property
    def waiting(self) -> int:
        return len(self.plans) + len(self.trying)

    def fits(self, plan: Plan, work: Scheduler) -> list[Fit]:
        if plan in self.untried and self.kept and self._is_worth_a_trial(plan, work):
            self.untried.remove(plan)
            self.trying.append(plan)
            return [fit for fit in plan.fits[:1] if fit.need]
        self.kept.append(plan)
        return super().fits(plan, work)

    def _is_worth_a_trial(self, plan: Plan, work: Scheduler) -> bool:
        """If others wait that there is no time for, and one more turn does this one no harm."""
        folds, seconds, slots = plan.setting.workload.folds, work.estimates.seconds, work.pool.slots
        if folds.times is not None or len(folds.held_out(0)) < _FEWEST_ROWS:
            return False
        left = self.end(self.finished + 1) - time.monotonic()
        wanted = sum(seconds(own) * len(own.pending) for own in (plan, *self.plans))
        turns = math.ceil((len(plan.pending) - 1) / slots) + 1
        is_short = wanted + work.owed() > left * slots
        is_free = turns == math.ceil(len(plan.pending) / slots)
        return is_short and self.waiting > 0 and (is_free or 1.5 * turns * seconds(plan) < left)

    def tell(self, outcome: Outcome) -> None:
        super().tell(outcome)
        self.trying = [plan for plan in self.trying if plan is not outcome.plan]
        if outcome.status != "done":
            self.kept = [plan for plan in self.kept if plan is not outcome.plan]

    def given_up(self, work: Scheduler) -> Iterator[Outcome]:
        for plan in [plan for plan in self.trying if not plan.fits[0].need]:
            self.trying.remove(plan)
            errors = np.array([own for own in map(_errors, (*self.kept, plan)) if own is not None])
            share = shrunk_weights(errors @ errors.T, errors.shape[1])[-1] if len(errors) else 1
            if share >= _USEFUL:
                # Those on the same generated features are now cheap, and likely to help too.
                self.plans.sort(key=lambda own: own.shared_recipes != (plan.shared_recipes or ""))
                self.plans.insert(0, plan)
                continue
            work.estimates.withdraw(plan)
            if share > _HOPELESS:
                self._defer(plan)
            else:
                yield Outcome(plan, "skipped", "time was short, and its first fold added nothing")
        yield from super().given_up(work)
