"""Runs the missing fits of many models side by side, and stores each as it finishes."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace

from ensemble_cli.data.dataset import Workload
from ensemble_cli.events import Listener
from ensemble_cli.models import specs
from ensemble_cli.store.archives import DamagedModelError
from ensemble_cli.store.members import Member
from ensemble_cli.training import budget as budgeting
from ensemble_cli.training.budget import Budget, Estimates
from ensemble_cli.training.job import JobError, Result, WorkerLostError
from ensemble_cli.training.plan import Plan, Slot
from ensemble_cli.training.pool import Demand, Pool

_TICK_SECONDS = 0.1
_OVERRUN = 2.5  # times its allowance, after which a job that cannot stop itself is killed
_START_UP_SECONDS = 3  # imports and compilation, in a worker's first job of a kind


@dataclass
class Outcome:
    members: dict[str, Member] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass
class Task:
    plan: Plan
    slot: Slot
    allowance: float | None
    alone: bool = False
    started: float = 0.0


@dataclass
class Scheduler:
    pool: Pool
    workload: Workload
    listener: Listener
    on_finished: Callable[[Member], None]
    budget: Budget | None = None
    estimates: Estimates = field(default_factory=Estimates)
    outcome: Outcome = field(default_factory=Outcome)
    deferred: set[Plan] = field(default_factory=set)

    def run(self, plans: list[Plan]) -> Outcome:
        """Under a time limit, in the order given; else longest first."""
        self.queue: list[Task] = []
        self.running: dict[Future[Result], Task] = {}
        self.waiting = deque(plan for plan in plans if not self._finish_if_done(plan))
        self.wanted = Counter(p.feature_key(s) for p in self.waiting for s in p.pending)
        self.began, self.reported = time.monotonic(), 0.0
        for plan in plans:
            self.estimates.learn(plan, plan.slots[0])
        if self.budget is None:
            for plan in sorted(self.waiting, key=self.estimates.rough, reverse=True):
                self.queue += [Task(plan, slot, None) for slot in plan.pending]
            self.waiting.clear()
        while self.waiting or self.queue or self.running:
            self._start_what_fits()
            self._collect()
            self._enforce_time_limit()
            self._report()
        return self.outcome

    def _finish_if_done(self, plan: Plan) -> bool:
        if plan.pending:
            return False
        self.outcome.members[plan.name] = plan.member()
        self.outcome.skipped.pop(plan.name, None)
        self.on_finished(self.outcome.members[plan.name])
        return True

    def _start_what_fits(self) -> None:
        while self.pool.has_room():
            ready = [task for task in self.queue if task.slot.need in ("fit", "test")]
            first_of_kind = {task.plan.spec.device == "cuda": task for task in reversed(ready)}
            # GPU jobs go first: they hold only one core, and there are few GPUs to keep busy.
            candidates = (first_of_kind[gpu] for gpu in (True, False) if gpu in first_of_kind)
            if any(self._start(task, len(ready) + len(self.waiting)) for task in candidates):
                continue
            if False in first_of_kind or not self.waiting:
                return
            self._admit(self.waiting.popleft())

    def _start(self, task: Task, waiting: int) -> bool:
        plan = task.plan
        shared = self.wanted[plan.feature_key(task.slot)] > 1 or self.budget is not None
        job = replace(plan.job(task.slot, shared), seconds=self._fitting_seconds(task))
        demand = Demand(
            specs.is_threaded(plan.spec), self.estimates.memory(plan), waiting, task.alone
        )
        if (future := self.pool.start(self.workload, job, demand)) is None:
            return False
        self.queue = [other for other in self.queue if other is not task]
        task.started, self.running[future] = time.monotonic(), task
        return True

    def _fitting_seconds(self, task: Task) -> float | None:
        # A fit on all rows is never stopped early: no out-of-fold score would show the damage.
        if self.budget is None or task.allowance is None or task.slot.split is None:
            return None
        turns = math.ceil(sum(other.plan is task.plan for other in self.queue) / self.pool.slots)
        left = self.budget.end(len(self.outcome.members) + 1) - time.monotonic()
        return min(task.allowance, left / turns) * budgeting.fitting_share(task.plan)

    def _admit(self, plan: Plan) -> None:
        assert self.budget is not None
        finished = len(self.outcome.members)
        left = 1 if plan in self.deferred else len(self.waiting) + 1
        allowance = self.budget.allowance(plan, self.pool.slots, self._owed(), finished, left)
        expected = self.estimates.seconds(plan) * (1 if plan.needs_training else 0.2)
        plan.use_stopped_fits(at_least_seconds=allowance / 2)
        if self._finish_if_done(plan):
            return
        if self.budget.needs_one and not (finished or self.queue or self.running):
            if not budgeting.is_worth_starting(plan, expected, allowance):
                # Time is too short for more than one model, so this one gets nearly all of it.
                allowance = 0.7 * self.budget.allowance(plan, self.pool.slots, 0, 0, left=1)
            if plan not in self.deferred and (
                rows := budgeting.affordable_rows(plan, expected, allowance)
            ):
                self._defer(plan)  # the sample may show that there is time for all the rows
                plan = Plan(
                    plan.name, plan.declared.model_copy(update={"max_rows": rows}), plan.setting
                )
        elif not budgeting.is_worth_starting(plan, expected, allowance):
            if plan in self.deferred:
                self._give_up(plan, "not enough time was left")
            else:
                self._defer(plan)
            return
        if not self._finish_if_done(plan):
            self.queue += [Task(plan, slot, allowance) for slot in plan.pending]

    def _defer(self, plan: Plan) -> None:
        """Once the others have had their turn, it may take all the time that they leave."""
        self.deferred.add(plan)
        self.waiting.append(plan)

    def _owed(self) -> float:
        """Core-seconds that the queued and running jobs are expected to need."""
        now = time.monotonic()
        return sum(
            max(min(self.estimates.seconds(task.plan), task.allowance or math.inf) - spent, 0)
            for task in (*self.queue, *self.running.values())
            for spent in [now - task.started if task.started else 0]
        )

    def _collect(self) -> None:
        if not self.running:
            time.sleep(_TICK_SECONDS if self.queue else 0)
            return
        for future in wait(self.running, _TICK_SECONDS, FIRST_COMPLETED).done:
            if task := self.running.pop(future, None):
                self._settle(task, future)

    def _settle(self, task: Task, future: Future[Result]) -> None:
        plan, slot = task.plan, task.slot
        try:
            result = future.result()
        except DamagedModelError:
            self.listener.say(f"{plan.name}: a stored model is damaged, so it is trained again.")
            slot.need = "fit"
            self.queue.insert(0, replace(task, started=0))
        except (WorkerLostError, MemoryError) as error:
            if task.alone:
                self._fail(task, str(error) or "it ran out of memory")
            else:
                self.listener.say(f"{plan.name}: a worker died; trying that fold again on its own.")
                self.queue.insert(0, replace(task, alone=True, started=0))
        except JobError as error:
            self._fail(task, str(error))
        else:
            self._start_others_meanwhile()
            plan.record(slot, result)
            self.estimates.learn(plan, slot)
            self.queue = [other for other in self.queue if other.slot.need]
            self._finish_if_done(plan)

    def _start_others_meanwhile(self) -> None:
        """The worker need not idle while its result is written and scored."""
        if self.queue:
            self._start_what_fits()

    def _fail(self, task: Task, cause: str) -> None:
        where = "its fit on all rows" if task.slot.split is None else f"fold {task.slot.split}"
        self.outcome.failed[task.plan.name] = f"failed on {where}: {cause}"
        self._drop(task.plan)

    def _give_up(self, plan: Plan, reason: str) -> None:
        self._drop(plan)
        plan.use_stopped_fits()
        if not self._finish_if_done(plan) and plan.name not in self.outcome.members:
            self.outcome.skipped[plan.name] = reason

    def _drop(self, plan: Plan) -> None:
        self.queue = [task for task in self.queue if task.plan is not plan]
        for future in [future for future, task in self.running.items() if task.plan is plan]:
            self.pool.abandon(future)
            del self.running[future]

    def _enforce_time_limit(self) -> None:
        if self.budget is None:
            return
        now, finished = time.monotonic(), len(self.outcome.members)
        if now > self.budget.end(finished):
            for plan in dict.fromkeys(t.plan for t in (*self.running.values(), *self.queue)):
                self._give_up(plan, "the time limit came before it finished")
            while self.waiting:
                self._give_up(self.waiting.popleft(), "no time was left")
        for future, task in list(self.running.items()):
            overdue = now - task.started > _OVERRUN * (task.allowance or 0) + _START_UP_SECONDS
            if overdue and (finished or self.waiting) and future in self.running:
                self._give_up(task.plan, "it ran far past its share of the time")

    def _report(self) -> None:
        now = time.monotonic()
        if now - self.reported < 2 * _TICK_SECONDS or not self.running:
            return
        self.reported, left = now, self._owed() / self.pool.slots
        if self.budget:
            left = max(self.budget.end(len(self.outcome.members)) - now, 0)
        names = ", ".join(dict.fromkeys(task.plan.name for task in self.running.values()))
        self.listener.progress(names, (now - self.began) / (now - self.began + left + 1e-9), left)
