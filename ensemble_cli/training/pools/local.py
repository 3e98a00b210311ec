"""Worker processes on this machine. Workers times threads never exceeds the usable cores."""

import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.memory import usable_memory
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.models import specs
from ensemble_cli.training.fitting import import_libraries, run_job
from ensemble_cli.training.job import Job, Result
from ensemble_cli.training.pools.base import Demand, Pool
from ensemble_cli.training.pools.process import Worker
from ensemble_cli.training.pools.sharing import mapped, share

_WORKER_BYTES = 300e6  # its libraries, before any data
_SCALING = 0.85  # threads speed a fit up by about their number to this power
_mapped = lru_cache(maxsize=1)(mapped)


def _import_own(model: ModelSpec, folder: Path) -> None:
    for path in filter(usercode.is_import_path, specs.own_code(model)):
        usercode.load(path, folder)


def _run_shared_job(workload: Path, job: Job) -> Result:
    return run_job(_mapped(workload), job, workload)


class LocalPool(Pool):
    slots = 1

    def __init__(self, cores: int) -> None:
        self.slots = cores
        self.workers: list[Worker] = []
        self.shared: tuple[Workload, Path] | None = None

    @cached_property
    def memory(self) -> float:
        """Measured for the first job, by when the data has been read."""
        return usable_memory()

    @cached_property
    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="ensemble-"))

    def _busy(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.is_busy]

    def has_room(self) -> bool:
        return sum(worker.threads for worker in self._busy()) < self.slots

    def _idle(self, gpu: int | None = None) -> Worker:
        """One that last used this GPU, if possible: each that ever did holds some of its memory."""
        for dead in [w for w in self.workers if w.process.poll() is not None and not w.is_busy]:
            self._remove(dead)
        if not (idle := [worker for worker in self.workers if not worker.is_busy]):
            self.workers.append(Worker(self.scratch))
        return max(idle, key=lambda worker: worker.gpu == gpu) if idle else self.workers[-1]

    def prepare(self, models: list[ModelSpec], jobs: int) -> None:
        wanted = min(jobs, self.slots, max(int(usable_memory() / _WORKER_BYTES / 2), 1))
        while len(self.workers) < wanted:
            self.workers.append(Worker(self.scratch))
        for worker in self.workers:
            worker.submit(import_libraries, models)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._idle().submit(function, *arguments).result()

    def start(self, workload: Workload, job: Job, demand: Demand) -> Future[Result] | None:
        busy = self._busy()
        cores = self.slots - sum(worker.threads for worker in busy)
        wanted = range(self.gpus if job.wants_gpu or demand.for_gpus else 0)
        gpus = sorted(set(wanted) - {worker.gpu for worker in busy})
        memory = self.memory if demand.alone else demand.memory + _WORKER_BYTES
        spare = self.memory - sum(worker.memory for worker in busy)
        if (
            cores < min(demand.threads or 1, self.slots)
            or (job.wants_gpu and not gpus)
            or (busy and memory > spare)
            or self._ends_sooner_by_waiting(demand, cores, busy)
        ):
            return None
        able = demand.waiting - max(demand.for_gpus - len(gpus), 0)
        side_by_side = max(min(able, int(spare / memory)), 1)
        fair = max((cores - demand.reserved) // side_by_side, 1)
        threads = demand.threads or min(fair, demand.useful_threads)
        job = replace(job, threads=threads, gpu=gpus[0] if job.wants_gpu else None)
        chosen = self._idle(job.gpu)
        chosen.threads, chosen.memory, chosen.gpu = threads, memory, job.gpu
        chosen.due = demand.seconds and time.monotonic() + demand.seconds / threads**_SCALING
        if job.seconds is not None:  # a job's time must not go on imports
            chosen.submit(_import_own, job.spec, job.folder)
        chosen.future = chosen.submit(_run_shared_job, self._share(workload), job)
        return chosen.future

    def _ends_sooner_by_waiting(self, demand: Demand, cores: int, busy: list[Worker]) -> bool:
        """The last job may do better to wait for all the cores than to leave them idle later."""
        is_last = demand.waiting == 1 and not demand.reserved and demand.threads is None
        dues = [worker.due for worker in busy if worker.due]
        if not (is_last and demand.seconds and busy and len(dues) == len(busy)):
            return False
        now, later = (min(n, demand.useful_threads) ** _SCALING for n in (cores, self.slots))
        # A job that is overdue is taken to need as long again as it is late.
        return abs(max(dues) - time.monotonic()) + demand.seconds / later < demand.seconds / now

    def _share(self, workload: Workload) -> Path:
        if self.shared is None or self.shared[0] is not workload:
            if self.shared:
                shutil.rmtree(self.shared[1], ignore_errors=True)
            path = Path(tempfile.mkdtemp(dir=self.scratch))
            share(replace(workload), path)  # a copy, without the cached values
            self.shared = workload, path
        return self.shared[1]

    def pace(self, future: Future[Result]) -> float:
        own = (worker.pace() for worker in self.workers if worker.future is future)
        return next(own, 1.0)

    def abandon(self, future: Future[Result]) -> None:
        for running in [worker for worker in self.workers if worker.future is future]:
            self._remove(running)

    def _remove(self, worker: Worker) -> None:
        worker.kill()
        self.workers.remove(worker)

    def close(self) -> None:
        while self.workers:
            self._remove(self.workers[0])
        if scratch := self.__dict__.pop("scratch", None):
            shutil.rmtree(scratch, ignore_errors=True)
        self.shared = None
