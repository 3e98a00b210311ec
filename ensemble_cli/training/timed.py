"""Scheduling within a time limit: models in the order given, each with a share of the time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ensemble_cli.models import specs, type_of
from ensemble_cli.training.job import Job
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.scheduler import Assignment, Scheduler

_LARGEST_SHARE = 0.45  # of the whole budget, for one model while others wait
_SOLE_SHARE = 0.7  # of the time left, when it is too short for more than one model
_USEFUL_PART = 0.5  # of its fit; a model that would be stopped sooner is not started
_FEWEST_ROWS = 1024
_OVERRUN = 2.5  # times its allowance, after which a job that cannot stop itself is killed
_START_UP_SECONDS = 3  # imports and compilation, in a worker's first job of a kind
# Until one model has finished, the limit yields:
_LEAST_SECONDS = 1.5  # of rounds, for all of a model's fits
_PATIENCE_SECONDS = 5  # in which its jobs were free to run, for a model that cannot stop itself
_SLOWEST_PACE = 0.05  # so that the patience ends wherever a job is stuck


@dataclass
class TimedScheduler(Scheduler):
    end: Callable[[int], float]  # when training must stop, for a number of finished models
    needs_one: bool = True  # the first model is started whatever it is expected to cost
    deferred: set[Plan] = field(default_factory=set)
    patience: float = field(default_factory=lambda: _PATIENCE_SECONDS)
    ticked: float = field(default_factory=time.monotonic)

    @property
    def _lacks_one(self) -> bool:
        return self.needs_one and not self.outcome.members

    def _admit(self) -> None:
        plan = self.waiting.pop(0)
        allowance = self._allowance(plan, 1 if plan in self.deferred else len(self.waiting) + 1)
        expected = self.estimates.seconds(plan) * (1 if plan.needs_training else 0.2)
        plan.use_stopped_fits(at_least_seconds=allowance / 2)
        if not plan.pending or _is_worth_starting(plan, expected, allowance):
            self._enqueue(plan, allowance)
        elif self._lacks_one and not (self.queue or self.running):
            self._start_anyway(plan, expected)
        elif plan in self.deferred:
            self._give_up(plan, "not enough time was left")
        else:
            self._defer(plan)

    def _allowance(self, plan: Plan, sharing: int) -> float:
        """Seconds for each of the model's fits."""
        end, slots = self.end(len(self.outcome.members) + 1), self.pool.slots
        left, fits = end - time.monotonic(), len(plan.pending)
        remaining = left * slots - self._owed()
        fair = max(_LARGEST_SHARE * (end - self.began) * slots, remaining / sharing)
        return min(min(remaining, fair) / fits, left / math.ceil(fits / slots))

    def _enqueue(self, plan: Plan, allowance: float) -> None:
        if not self._finish_if_done(plan):
            self.queue += [Assignment(plan, slot, allowance) for slot in plan.pending]

    def _start_anyway(self, plan: Plan, expected: float) -> None:
        """On a sample if need be, whose size is a power of two so that a rerun finds it stored."""
        allowance = max(_SOLE_SHARE * self._allowance(plan, sharing=1), self._least(plan))
        rows = plan.fitted_rows
        affordable = max(rows * allowance / (expected * _USEFUL_PART), _FEWEST_ROWS)
        if affordable < rows / 2 and plan not in self.deferred:
            self._defer(plan)  # the sample may show that there is time for all the rows
            sampled = plan.declared.model_copy(update={"max_rows": 2 ** int(math.log2(affordable))})
            plan = Plan(plan.name, sampled, plan.setting)
        self._enqueue(plan, allowance)

    def _least(self, plan: Plan) -> float:
        """Seconds for each fit, however late it starts."""
        turns = math.ceil(len(plan.slots) / self.pool.slots)
        return _LEAST_SECONDS / turns if self._lacks_one else 0

    def _defer(self, plan: Plan) -> None:
        """Once the others have had their turn, it may take all the time that they leave."""
        self.deferred.add(plan)
        self.waiting.append(plan)

    def _job(self, fit: Assignment) -> Job:
        job = fit.plan.job(fit.slot, share_features=True)  # more seeds may follow
        if fit.slot.split is None:
            return job  # never stopped early: no out-of-fold score would show the damage
        turns = math.ceil(sum(other.plan is fit.plan for other in self.queue) / self.pool.slots)
        left = self.end(len(self.outcome.members) + 1) - time.monotonic()
        seconds = max(min(fit.allowance, left / turns), self._least(fit.plan))
        return replace(job, seconds=seconds * _fitting_share(fit.plan))

    def _give_up(self, plan: Plan, reason: str) -> None:
        self._drop(plan)
        plan.use_stopped_fits()
        if not self._finish_if_done(plan) and plan.name not in self.outcome.members:
            self.outcome.skipped[plan.name] = reason

    def _seconds_left(self) -> float:
        return max(self.end(len(self.outcome.members)) - time.monotonic(), 0)

    def _tick(self) -> None:
        self._spend_patience()
        if not self._seconds_left():
            for plan in dict.fromkeys(fit.plan for fit in (*self.running.values(), *self.queue)):
                self._stop(plan, "the time limit came before it finished")
            while self.waiting and not (self._lacks_one and self.patience > 0):
                self._give_up(self.waiting.pop(0), "not enough time was left")
        for future, fit in list(self.running.items()):
            overdue = time.monotonic() - fit.started > _OVERRUN * fit.allowance + _START_UP_SECONDS
            if overdue and (self.outcome.members or self.waiting) and future in self.running:
                self._stop(fit.plan, "it ran far past its share of the time")
        super()._tick()

    def _spend_patience(self) -> None:
        """A slow start, or a machine that is busy with other things, is not the model's fault."""
        before, self.ticked = self.ticked, time.monotonic()
        if self._lacks_one and self.running and self.patience > 0:
            pace = max(min(map(self.pool.pace, self.running)), _SLOWEST_PACE)
            self.patience -= pace * (self.ticked - before)

    def _stop(self, plan: Plan, reason: str) -> None:
        if not (self._lacks_one and (self.patience > 0 or _stops_itself(plan))):
            self._give_up(plan, reason)


def _stops_itself(plan: Plan) -> bool:
    """A fit on all rows does so only at the round that the folds chose."""
    has_folds_left = any(slot.split is not None for slot in plan.pending)
    is_ours = not (specs.own_code(plan.spec) or plan.wants_gpu)
    is_bounded = has_folds_left or specs.stops_early(plan.spec)
    return is_ours and is_bounded and type_of(plan.spec.type).interruptible


def _is_worth_starting(plan: Plan, expected: float, allowance: float) -> bool:
    kind = type_of(plan.spec.type)
    degrades_well = kind.interruptible and kind.module != "neural"  # a net needs its last steps
    return expected * (_USEFUL_PART if degrades_well else 1) <= allowance


def _fitting_share(plan: Plan) -> float:
    """The part of a job's time that can go to fitting; predicting and saving take the rest."""
    # A predicted row against a fitted one. LightGBM has a quicker way to predict many.
    cost = 0.2 if plan.spec.type == "lightgbm" and plan.predicted_rows > 100_000 else 0.4
    return 1 / (1.1 + cost * plan.predicted_rows / plan.fitted_rows)
