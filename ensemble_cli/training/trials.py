"""When time is short, built-in members are tried on a first fold, and the best of them go on."""

import math
import time
from collections.abc import Callable, Collection, Iterator

import numpy as np

from ensemble_cli.core.task import Array
from ensemble_cli.models import specs
from ensemble_cli.training.plan import Fit, Plan
from ensemble_cli.training.scheduler import Outcome, Scheduler
from ensemble_cli.training.sources import TimeBudget

_TRIAL_ROWS = 400  # with fewer, a gain is mostly luck
_TRIAL_FOLDS = 0.2  # the largest share of the folds that a trial may take
_TRYING = 0.4  # of the time that was free, after which whatever helps goes on before more trials
_MOST_TRYING = 0.45  # of all the time; what is left after that is better spent on seeds
_LEAST_TIME = 30  # core-seconds; in fewer, loading libraries blurs what a trial costs
_SURE_GAIN, _LEAST_GAIN = 0.2, 0.0005  # shares of the blend's squared error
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


def _trial_fits(plan: Plan) -> list[Fit]:
    """None, if its first folds would say little."""
    folds = plan.setting.workload.folds
    count = math.ceil(_TRIAL_ROWS * folds.count / len(folds.scored))
    return (
        plan.fits[:count]
        if folds.times is None and count <= _TRIAL_FOLDS * folds.count + 0.5
        else []
    )


def _errors(plan: Plan) -> Array | None:
    """On the folds of a trial, if those are done."""
    workload, fits = plan.setting.workload, _trial_fits(plan)
    entries = [entry for f in fits if not f.need and (entry := plan.setting.store.entry(f.key))]
    if not fits or len(entries) < len(fits):
        return None
    rows = np.concatenate([workload.folds.held_out(split) for split in range(len(fits))])
    target, values = workload.target.take(rows), np.concatenate([e.values for e in entries])
    errors = (values - target.as_prediction()) * np.sqrt(target.weights)[:, None]
    return errors[:: errors.size // _MOST_CELLS + 1].ravel()


def _blended(errors: list[Array]) -> float:
    """The squared error of their best mix."""
    gram = (table := np.array(errors)) @ table.T
    return float((weights := shrunk_weights(gram, table.shape[1])) @ gram @ weights)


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
        self.untried = {plan for plan in self.plans if plan.name in optional and _trial_fits(plan)}
        self.kept = [plan for plan in plans if not plan.pending]
        self.tried: list[Plan] = []  # also those whose trial is still running
        self._errors: dict[Plan, Array | None] = {}

    @property
    def waiting(self) -> int:
        return len(self.plans) + len(self.tried)

    def ask(self, work: Scheduler) -> list[Plan]:
        if plan := self._next_to_finish(work):
            self.tried.remove(plan)
            self.deferred.add(plan)  # so it may take all the time that is left
            # Those on the same generated features are now cheap, and likely to help too.
            self.plans.sort(key=lambda own: own.shared_recipes != (plan.shared_recipes or ""))
            self.plans.insert(0, plan)
        elif self._spent(work) > _MOST_TRYING * self._whole(work):
            self.refused += [plan for plan in self.plans if plan in self.untried]
            self.plans = [plan for plan in self.plans if plan not in self.untried]
        return super().ask(work)

    def fits(self, plan: Plan, work: Scheduler) -> list[Fit]:
        if not self._gets_a_trial(plan, work):
            self.kept.append(plan)
            return super().fits(plan, work)
        self.untried.remove(plan)
        self.tried.append(plan)
        # Every set of generated features is tried once before any is tried twice.
        self.plans.sort(key=lambda own: own.shared_recipes == (plan.shared_recipes or ""))
        return [fit for fit in _trial_fits(plan) if fit.need]

    def _gets_a_trial(self, plan: Plan, work: Scheduler) -> bool:
        """Not if it could no longer finish, once others have been tried beside it."""
        if plan not in self.untried or not self.kept or self._whole(work) < _LEAST_TIME:
            return False
        needed = max(4 * work.pool.slots * work.estimates.seconds(plan), 2 * _cost(plan, work))
        return needed < self._room(work) and self._is_short(work, plan)

    def _whole(self, work: Scheduler) -> float:
        return (self.end(1) - work.began) * work.pool.slots

    def _judged(self, work: Scheduler) -> list[Plan]:
        busy = {fit.plan for fit in (*work.queue, *work.running.values())}
        return [
            p for p in self.tried if p not in busy and not any(f.started and f.need for f in p.fits)
        ]

    def _room(self, work: Scheduler) -> float:
        """The core-seconds that nothing has claimed yet."""
        return (self.end(self.finished + 1) - time.monotonic()) * work.pool.slots - work.owed()

    def _is_short(self, work: Scheduler, *more: Plan) -> bool:
        plans = (*self.plans, *self.tried, *more)
        return len(plans) > 1 and sum(_cost(plan, work) for plan in plans) > self._room(work)

    def _next_to_finish(self, work: Scheduler) -> Plan | None:
        """None, if it is better to try another first."""
        judged = self._judged(work)
        if judged and not self._is_short(work) and not self.plans:
            return judged[0]
        room, gains = self._room(work), {plan: self._gain(plan) for plan in judged}
        costs = {plan: _cost(plan, work) for plan in judged}
        useful = [
            plan
            for plan in judged
            if gains[plan] > _LEAST_GAIN and _fits_in(plan, costs[plan], room)
        ]
        if not useful:
            return None
        # By the root of the cost, or cheap small gains would crowd out a large one.
        best = max(useful, key=lambda plan: gains[plan] / (costs[plan] + 1e-9) ** 0.5)
        is_time = (
            self._spent(work) > _TRYING * (self._spent(work) + room) or room < 1.5 * costs[best]
        )
        is_last = not (self.plans and self._gets_a_trial(self.plans[0], work))
        return best if is_time or is_last or gains[best] > _SURE_GAIN else None

    def _spent(self, work: Scheduler) -> float:
        """On the trials of those that have not gone on, also those that are still running."""
        fits = (fit for plan in self.tried for fit in plan.fits if fit.started)
        return sum(f.about.get("seconds") or work.estimates.seconds(f.plan) for f in fits)

    def _gain(self, plan: Plan) -> float:
        """The share of the squared error that it takes from the blend of those that are kept."""
        for own in (*self.kept, plan):
            if self._errors.get(own) is None:
                self._errors[own] = _errors(own)
        kept = [errors for own in self.kept if (errors := self._errors[own]) is not None]
        if not kept or (errors := self._errors[plan]) is None:
            return float(not self.kept)
        return 1 - _blended([*kept, errors]) / (_blended(kept) or math.inf)

    def tell(self, outcome: Outcome) -> None:
        super().tell(outcome)
        self.tried = [plan for plan in self.tried if plan is not outcome.plan]
        if outcome.status != "done":
            self.kept = [plan for plan in self.kept if plan is not outcome.plan]

    def given_up(self, work: Scheduler) -> Iterator[Outcome]:
        is_idle = not (self.plans or work.running or work.queue or self._next_to_finish(work))
        if is_idle or (self.finished and not self.seconds_left(work)):
            for plan in self._judged(work):
                yield Outcome(
                    plan, "skipped", "others gained more on a first fold, and time was short"
                )
        yield from super().given_up(work)


def _cost(plan: Plan, work: Scheduler) -> float:
    return work.estimates.seconds(plan) * len(plan.pending)


def _fits_in(plan: Plan, cost: float, room: float) -> bool:
    """A booster may lose its last rounds."""
    return cost * (0.5 if specs.stops_early(plan.spec) else 1) <= room
