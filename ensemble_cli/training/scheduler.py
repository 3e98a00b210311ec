"""Runs the missing fits of many models side by side, longest first, storing each as it ends."""

import math
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace

from ensemble_cli.core.events import Listener
from ensemble_cli.store.archives import DamagedModelError
from ensemble_cli.store.members import Member
from ensemble_cli.training.estimates import Estimates
from ensemble_cli.training.job import Job, JobError, Result
from ensemble_cli.training.plan import Plan, Slot
from ensemble_cli.training.pools.base import Demand, Pool, WorkerLostError

_TICK_SECONDS = 0.1
_CELLS_PER_THREAD = 100_000  # with less of the table each, threads mostly wait for one another


@dataclass
class Outcome:
    members: dict[str, Member] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class Assignment:
    plan: Plan
    slot: Slot
    allowance: float = math.inf
    alone: bool = False
    started: float = 0.0


@dataclass
class Scheduler:
    pool: Pool
    listener: Listener
    on_finished: Callable[[Member], None]
    estimates: Estimates
    outcome: Outcome

    def __post_init__(self) -> None:
        self.waiting: list[Plan] = []  # models whose fits are not queued yet
        self.queue: list[Assignment] = []
        self.running: dict[Future[Result], Assignment] = {}
        self.most_at_once: dict[Plan, int] = {}  # for models whose worker has died
        self.began, self.reported = time.monotonic(), 0.0

    def run(self, plans: list[Plan]) -> None:
        self.waiting = [plan for plan in plans if not self._finish_if_done(plan)]
        self.wanted = Counter(p.feature_key(slot) for p in self.waiting for slot in p.pending)
        for plan in plans:
            self.estimates.learn(plan, plan.slots[0])
        while self.waiting or self.queue or self.running:
            self._start_what_fits()
            self._collect()
            self._tick()

    def _admit(self) -> None:
        for plan in sorted(self.waiting, key=self.estimates.rough, reverse=True):
            self.queue += [Assignment(plan, slot) for slot in plan.pending]
        self.waiting.clear()

    def _finish_if_done(self, plan: Plan) -> bool:
        if plan.pending:
            return False
        self.outcome.members[plan.name] = plan.member()
        self.outcome.skipped.pop(plan.name, None)
        self.on_finished(self.outcome.members[plan.name])
        return True

    def _start_what_fits(self) -> None:
        while self.pool.has_room():
            held = {p for p, most in self.most_at_once.items() if self._in_progress(p) >= most}
            ready = [f for f in self.queue if f.slot.need in ("fit", "test") and f.plan not in held]
            first = {fit.plan.wants_gpu: fit for fit in reversed(ready)}
            # GPU jobs go first, since there are few GPUs to keep busy.
            candidates = (first[on_gpu] for on_gpu in (True, False) if on_gpu in first)
            if any(self._start(fit, ready) for fit in candidates):
                continue
            if False in first or not self.waiting:
                return
            self._admit()

    def _in_progress(self, plan: Plan) -> int:
        return sum(fit.plan is plan for fit in self.running.values())

    def _job(self, fit: Assignment) -> Job:
        return fit.plan.job(fit.slot, self.wanted[fit.plan.feature_key(fit.slot)] > 1)

    def _demand(self, fit: Assignment, ready: list[Assignment]) -> Demand:
        plan, fixed = fit.plan, [other.plan.threads for other in ready]
        return Demand(
            plan.threads,
            plan.memory,
            waiting=fixed.count(None) + len(self.waiting),
            reserved=sum(filter(None, fixed)),
            for_gpus=sum(other.plan.wants_gpu and not other.plan.threads for other in ready),
            useful_threads=plan.size.cells // _CELLS_PER_THREAD + 1,
            seconds=self.estimates.measured(plan) if fit.slot.need == "fit" else None,
            alone=fit.alone,
        )

    def _start(self, fit: Assignment, ready: list[Assignment]) -> bool:
        workload, demand = fit.plan.setting.workload, self._demand(fit, ready)
        if (future := self.pool.start(workload, self._job(fit), demand)) is None:
            return False
        self.queue.remove(fit)
        fit.started, self.running[future] = time.monotonic(), fit
        return True

    def _collect(self) -> None:
        if not self.running:
            time.sleep(_TICK_SECONDS if self.queue else 0)
            return
        for future in wait(self.running, _TICK_SECONDS, FIRST_COMPLETED).done:
            if fit := self.running.pop(future, None):
                self._settle(fit, future)

    def _settle(self, fit: Assignment, future: Future[Result]) -> None:
        try:
            result = future.result()
        except DamagedModelError:
            fit.slot.need = "fit"
            self._retry(fit, "a stored model is damaged, so it is trained again")
        except (WorkerLostError, MemoryError) as error:
            if fit.alone:
                self._fail(fit, str(error) or "it ran out of memory")
            else:
                self.most_at_once[fit.plan] = self._in_progress(fit.plan) // 2 + 1
                self._retry(replace(fit, alone=True), "a worker died; trying that fold again alone")
        except JobError as error:
            self._fail(fit, str(error))
        else:
            self._record(fit, result)

    def _retry(self, fit: Assignment, why: str) -> None:
        self.listener.say(f"{fit.plan.name}: {why}.")
        self.queue.insert(0, replace(fit, started=0))

    def _record(self, fit: Assignment, result: Result) -> None:
        if self.queue:  # the worker need not idle while its result is written and scored
            self._start_what_fits()
        fit.plan.record(fit.slot, result)
        self.estimates.learn(fit.plan, fit.slot)
        self.queue = [other for other in self.queue if other.slot.need]
        self._finish_if_done(fit.plan)

    def _fail(self, fit: Assignment, cause: str) -> None:
        where = "its fit on all rows" if fit.slot.split is None else f"fold {fit.slot.split}"
        self.outcome.failed[fit.plan.name] = f"failed on {where}: {cause}"
        self._drop(fit.plan)

    def _drop(self, plan: Plan) -> None:
        self.queue = [fit for fit in self.queue if fit.plan is not plan]
        for future in [future for future, fit in self.running.items() if fit.plan is plan]:
            self.pool.abandon(future)
            del self.running[future]

    def _owed(self) -> float:
        """Core-seconds that the queued and running jobs are expected to need."""
        now, fits = time.monotonic(), (*self.queue, *self.running.values())
        expected = {plan: self.estimates.seconds(plan) for plan in {fit.plan for fit in fits}}
        spent = (now - fit.started if fit.started else 0 for fit in fits)
        needed = (min(expected[fit.plan], fit.allowance) for fit in fits)
        return sum(max(need - gone, 0) for need, gone in zip(needed, spent, strict=True))

    def _seconds_left(self) -> float:
        return self._owed() / self.pool.slots

    def _tick(self) -> None:
        now = time.monotonic()
        if self.running and now - self.reported > 2 * _TICK_SECONDS:
            self.reported, spent, left = now, now - self.began, self._seconds_left()
            names = ", ".join(dict.fromkeys(fit.plan.name for fit in self.running.values()))
            self.listener.progress(names, spent / (spent + left + 1e-9), left)
