"""Runs fits side by side, and stores each as it ends. A source decides which models there are."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Literal

from ensemble_cli.core.events import Listener
from ensemble_cli.store.archives import DamagedModelError
from ensemble_cli.training.estimates import Estimates
from ensemble_cli.training.job import Job, JobError, Result
from ensemble_cli.training.plan import Fit, Plan
from ensemble_cli.training.pools.base import Demand, Pool, WorkerLostError

_TICK_SECONDS = 0.1
_CELLS_PER_THREAD = 100_000  # with less of the table each, threads mostly wait for one another


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    status: Literal["done", "failed", "skipped", "pruned"] = "done"
    why: str = ""


class Source:
    """Is asked for a model whenever a core would idle, and is told how each one ended."""

    @property
    def waiting(self) -> int:
        """How many more models it may give. The work ends once this is 0 and no fit is left."""
        raise NotImplementedError

    def ask(self, work: "Scheduler") -> Iterable[Plan]:
        """It may give none, as while it awaits a result."""
        raise NotImplementedError

    def fits(self, plan: Plan, work: "Scheduler") -> list[Fit]:
        """Those to run of a plan that it gave. If it keeps some back, it must give it again."""
        return plan.pending

    def is_done(self, plan: Plan) -> bool:
        """If it never says so, it must end the model in `given_up`."""
        return not plan.pending

    def tell(self, outcome: Outcome) -> None:
        pass

    def job(self, fit: Fit, work: "Scheduler") -> Job:
        return fit.plan.job(fit, share_features=True)

    def given_up(self, work: "Scheduler") -> Iterable[Outcome]:
        """Models that are to end now, whether or not they were started."""
        return ()

    def seconds_left(self, work: "Scheduler") -> float:
        return work.owed() / work.pool.slots


@dataclass
class Scheduler:
    pool: Pool
    listener: Listener
    estimates: Estimates
    source: Source

    def __post_init__(self) -> None:
        self.queue: list[Fit] = []
        self.running: dict[Future[Result], Fit] = {}
        self.began, self._reported = time.monotonic(), 0.0
        self._most_at_once: dict[Plan, int] = {}  # for models whose worker has died
        self._ended: list[Outcome] = []

    def run(self) -> Iterator[Outcome]:
        while self.source.waiting or self.queue or self.running:
            self._start_what_fits()
            self._collect()
            for outcome in self.source.given_up(self):
                self._end(outcome)
            self._report()
            while self._ended:
                yield self._ended.pop(0)

    def owed(self) -> float:
        """Core-seconds that the queued and running jobs are expected to need."""
        now, fits = time.monotonic(), (*self.queue, *self.running.values())
        expected = {plan: self.estimates.seconds(plan) for plan in {fit.plan for fit in fits}}
        spent = (now - fit.started if fit.started else 0 for fit in fits)
        needed = (min(expected[fit.plan], fit.allowance) * fit.effort for fit in fits)
        return sum(max(need - gone, 0) for need, gone in zip(needed, spent, strict=True))

    def _start_what_fits(self) -> None:
        while self.pool.has_room():
            held = {p for p, most in self._most_at_once.items() if self._in_progress(p) >= most}
            ready = [f for f in self.queue if f.need in ("fit", "test") and f.plan not in held]
            first = {fit.plan.wants_gpu: fit for fit in reversed(ready)}
            # GPU jobs go first, since there are few GPUs to keep busy.
            candidates = (first[on_gpu] for on_gpu in (True, False) if on_gpu in first)
            if any(self._start(fit, ready) for fit in candidates):
                continue
            if False in first or not (plans := list(self.source.ask(self))):
                return
            for plan in plans:
                self.queue += (
                    fits := sorted(self.source.fits(plan, self), key=lambda f: -f.effort)
                )
                self.estimates.begin(fits)
                self._end_if_done(plan)

    def _in_progress(self, plan: Plan) -> int:
        return sum(fit.plan is plan for fit in self.running.values())

    def _start(self, fit: Fit, ready: list[Fit]) -> bool:
        plan, fixed = fit.plan, [other.plan.threads for other in ready]
        demand = Demand(
            plan.threads,
            plan.memory,
            waiting=fixed.count(None) + self.source.waiting,
            reserved=sum(filter(None, fixed)),
            for_gpus=sum(other.plan.wants_gpu and not other.plan.threads for other in ready),
            useful_threads=plan.size.cells // _CELLS_PER_THREAD + 1,
            seconds=self.estimates.measured(plan) if fit.need == "fit" else None,
            alone=fit.alone,
        )
        future = self.pool.start(plan.setting.workload, self.source.job(fit, self), demand)
        if future is not None:
            self.queue.remove(fit)
            fit.started, self.running[future] = time.monotonic(), fit
        return future is not None

    def _collect(self) -> None:
        if not self.running:
            time.sleep(_TICK_SECONDS if self.queue else 0)
            return
        for future in wait(self.running, _TICK_SECONDS, FIRST_COMPLETED).done:
            if fit := self.running.pop(future, None):
                self._settle(fit, future)

    def _settle(self, fit: Fit, future: Future[Result]) -> None:
        try:
            result = future.result()
        except DamagedModelError:
            fit.need = "fit"
            self._retry(fit, "a stored model is damaged, so it is trained again")
        except (WorkerLostError, MemoryError) as error:
            if fit.alone:
                self._fail(fit, str(error) or "it ran out of memory")
            else:
                self._most_at_once[fit.plan], fit.alone = self._in_progress(fit.plan) // 2 + 1, True
                self._retry(fit, "a worker died; trying that fold again alone")
        except JobError as error:
            self._fail(fit, str(error))
        else:
            if self.queue:  # the worker need not idle while its result is written and scored
                self._start_what_fits()
            fit.plan.record(fit, result)
            self.estimates.learn(fit)
            self.queue = [other for other in self.queue if other.need]
            self._end_if_done(fit.plan)

    def _retry(self, fit: Fit, why: str) -> None:
        self.listener.say(f"{fit.plan.name}: {why}.")
        fit.started = 0
        self.queue.insert(0, fit)

    def _fail(self, fit: Fit, cause: str) -> None:
        where = "its fit on all rows" if fit.split is None else f"fold {fit.split}"
        self._end(Outcome(fit.plan, "failed", f"failed on {where}: {cause}"))

    def _end_if_done(self, plan: Plan) -> None:
        if self.source.is_done(plan):
            self._end(Outcome(plan))

    def _end(self, outcome: Outcome) -> None:
        self.queue = [fit for fit in self.queue if fit.plan is not outcome.plan]
        for future in [future for future, fit in self.running.items() if fit.plan is outcome.plan]:
            self.pool.abandon(future)
            del self.running[future]
        self.source.tell(outcome)
        self._ended.append(outcome)

    def _report(self) -> None:
        now = time.monotonic()
        if self.running and now - self._reported > 2 * _TICK_SECONDS:
            self._reported, spent, left = now, now - self.began, self.source.seconds_left(self)
            names = ", ".join(dict.fromkeys(fit.plan.name for fit in self.running.values()))
            self.listener.progress(names, spent / (spent + left + 1e-9), left)
