"""Sources of models for the scheduler: a fixed list, and a list within a time limit."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from ensemble_cli.models import specs, type_of
from ensemble_cli.training.job import Job
from ensemble_cli.training.plan import Fit, Plan
from ensemble_cli.training.scheduler import Outcome, Scheduler, Source

_LARGEST_SHARE = 0.45  # of the whole budget, for one model while others wait
_SOLE_SHARE = 0.7  # of the time left, when it is too short for more than one model
_USEFUL_PART = 0.5  # of its fit; a model that would be stopped sooner is not started
_AIM = 0.88  # of the time left; a last fit that is a moment late would waste all its model's
_FEWEST_ROWS = 1024
_OVERRUN = 2.5  # times its allowance, after which a job that cannot stop itself is killed
_START_UP_SECONDS = 3  # imports and compilation, in a worker's first job of a kind
# Until one model has finished, the limit yields:
_LEAST_SECONDS = 1.5  # of rounds, for all of a model's fits
_PATIENCE_SECONDS = 5  # in which its jobs were free to run, for a model that cannot stop itself
_SLOWEST_PACE = 0.05  # so that the patience ends wherever a job is stuck


class FixedList(Source):
    """All at once, longest first."""

    def __init__(self, plans: list[Plan]) -> None:
        self.plans = plans
        self.wanted = Counter(plan.feature_key(fit) for plan in plans for fit in plan.pending)

    @property
    def waiting(self) -> int:
        return len(self.plans)

    def ask(self, work: Scheduler) -> list[Plan]:
        plans, self.plans = self.plans, []
        return sorted(plans, key=work.estimates.rough, reverse=True)

    def job(self, fit: Fit, work: Scheduler) -> Job:
        return fit.plan.job(fit, share_features=self.wanted[fit.plan.feature_key(fit)] > 1)


class TimeBudget(Source):
    """In the order given, each with a share of the time. Until one has finished, the limit yields.

    `end` says when training must stop, for a number of finished models.
    """

    def __init__(self, plans: list[Plan], end: Callable[[int], float], finished: int) -> None:
        self.plans, self.end, self.finished = list(plans), end, finished
        self.deferred: set[Plan] = set()
        self.refused: list[Plan] = []
        self.patience, self.ticked = float(_PATIENCE_SECONDS), time.monotonic()

    @property
    def waiting(self) -> int:
        return len(self.plans)

    def ask(self, work: Scheduler) -> list[Plan]:
        while self.plans:
            plan = self.plans.pop(0)
            allowance = self._allowance(plan, work, self.sharing(plan, work))
            expected = work.estimates.seconds(plan) * (1 if plan.needs_training else 0.2)
            plan.use_stopped_fits(at_least_seconds=allowance / 2)
            if not plan.pending or is_worth_starting(plan, expected, allowance):
                return [_allowed(plan, allowance)]
            if not (self.finished or work.queue or work.running):
                return [self._started_anyway(plan, work, expected)]
            if plan in self.deferred:
                self.refused.append(plan)
            else:
                self._defer(plan)
        return []

    def sharing(self, plan: Plan, work: Scheduler) -> int:
        """How many models the time that is left must serve."""
        return 1 if plan in self.deferred else self.waiting + 1

    def tell(self, outcome: Outcome) -> None:
        self.finished += outcome.status == "done"

    def whole(self, work: Scheduler) -> float:
        """The core-seconds that there were at the start."""
        return (self.end(self.finished + 1) - work.began) * work.pool.slots

    def room(self, work: Scheduler) -> float:
        """The core-seconds that nothing has claimed yet."""
        return self._left() * work.pool.slots - work.owed()

    def _left(self) -> float:
        return self.end(self.finished + 1) - time.monotonic()

    def _allowance(self, plan: Plan, work: Scheduler, sharing: int) -> float:
        """Seconds for each of the model's fits."""
        room, fits = self.room(work), len(plan.pending)
        fair = max(_LARGEST_SHARE * self.whole(work), room / sharing)
        return min(min(room, fair) / fits, self._left() / math.ceil(fits / work.pool.slots))

    def _started_anyway(self, plan: Plan, work: Scheduler, expected: float) -> Plan:
        """On a sample if need be, whose size is a power of two so that a rerun finds it stored."""
        allowance = max(_SOLE_SHARE * self._allowance(plan, work, 1), self._least(plan, work))
        rows = plan.fitted_rows
        affordable = max(rows * allowance / (expected * _USEFUL_PART), _FEWEST_ROWS)
        if affordable < rows / 2 and plan not in self.deferred:
            self._defer(plan)  # the sample may show that there is time for all the rows
            sampled = plan.declared.model_copy(update={"max_rows": 2 ** int(math.log2(affordable))})
            plan = Plan(plan.name, sampled, plan.setting)
        return _allowed(plan, allowance)

    def _least(self, plan: Plan, work: Scheduler) -> float:
        """Seconds for each fit, however late it starts."""
        return 0 if self.finished else _LEAST_SECONDS / math.ceil(len(plan.fits) / work.pool.slots)

    def _defer(self, plan: Plan) -> None:
        """Once the others have had their turn, it may take all the time that they leave."""
        self.deferred.add(plan)
        self.plans.append(plan)

    def job(self, fit: Fit, work: Scheduler) -> Job:
        job = super().job(fit, work)
        if fit.split is None:
            return job  # never stopped early: no out-of-fold score would show the damage
        turns = math.ceil(sum(other.plan is fit.plan for other in work.queue) / work.pool.slots)
        seconds = max(min(fit.allowance, _AIM * self._left() / turns), self._least(fit.plan, work))
        return replace(job, seconds=seconds * _fitting_share(fit.plan))

    def seconds_left(self, work: Scheduler) -> float:
        return max(self.end(self.finished) - time.monotonic(), 0)

    def given_up(self, work: Scheduler) -> Iterator[Outcome]:
        self._spend_patience(work)
        if not self.seconds_left(work):
            for plan in dict.fromkeys(fit.plan for fit in (*work.running.values(), *work.queue)):
                yield from self._stopped(plan, "the time limit came before it finished")
            if self.finished or self.patience <= 0:
                self.refused, self.plans = self.refused + self.plans, []
        for future, fit in list(work.running.items()):
            overdue = time.monotonic() - fit.started > _OVERRUN * fit.allowance + _START_UP_SECONDS
            if overdue and (self.finished or self.plans) and future in work.running:
                yield from self._stopped(fit.plan, "it ran far past its share of the time")
        while self.refused:
            yield _with_stopped_fits(self.refused.pop(0), "not enough time was left")

    def _spend_patience(self, work: Scheduler) -> None:
        """A slow start, or a machine that is busy with other things, is not the model's fault."""
        before, self.ticked = self.ticked, time.monotonic()
        if not self.finished and work.running and self.patience > 0:
            pace = max(min(map(work.pool.pace, work.running)), _SLOWEST_PACE)
            self.patience -= pace * (self.ticked - before)

    def _stopped(self, plan: Plan, why: str) -> Iterator[Outcome]:
        if self.finished or not (self.patience > 0 or _stops_itself(plan)):
            yield _with_stopped_fits(plan, why)


def _allowed(plan: Plan, seconds: float) -> Plan:
    for fit in plan.pending:
        fit.allowance = seconds
    return plan


def _with_stopped_fits(plan: Plan, why: str) -> Outcome:
    plan.use_stopped_fits()
    return Outcome(plan, "skipped", why) if plan.pending else Outcome(plan)


def _stops_itself(plan: Plan) -> bool:
    """A fit on all rows does so only at the round that the folds chose."""
    has_folds_left = any(fit.split is not None for fit in plan.pending)
    is_ours = not (specs.own_code(plan.spec) or plan.wants_gpu)
    is_bounded = has_folds_left or specs.stops_early(plan.spec)
    return is_ours and is_bounded and type_of(plan.spec.type).interruptible


def is_worth_starting(plan: Plan, expected: float, allowance: float) -> bool:
    kind = type_of(plan.spec.type)
    degrades_well = kind.interruptible and not kind.needs_last_rounds
    return expected * (_USEFUL_PART if degrades_well else 1) <= allowance


def _fitting_share(plan: Plan) -> float:
    """The part of a job's time that can go to fitting; predicting and saving take the rest."""
    cost = type_of(plan.spec.type).predicting_cost(plan.predicted_rows)
    return 1 / (1.1 + cost * plan.predicted_rows / plan.fitted_rows)
