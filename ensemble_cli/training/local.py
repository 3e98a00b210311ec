"""Worker processes on this machine. Workers times threads never exceeds the usable cores.

Each worker is a plain subprocess rather than a member of a library's pool, because one job must
be stoppable, and one crash attributable, without disturbing the jobs beside it.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import psutil

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.data.dataset import Workload
from ensemble_cli.memory import usable_memory
from ensemble_cli.training.fitting import import_libraries
from ensemble_cli.training.job import Job, Result, WorkerLostError
from ensemble_cli.training.pool import Demand
from ensemble_cli.training.worker import run_shared_job

_WORKER_BYTES = 300e6  # its libraries, before any data


class Worker:
    def __init__(self, scratch: Path) -> None:
        one_thread = ("OMP", "OPENBLAS", "MKL", "NUMBA")
        environment = os.environ | {f"{library}_NUM_THREADS": "1" for library in one_thread}
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(p).absolute()) for p in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", run_shared_job.__module__, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("ENSEMBLE_DEBUG") else subprocess.DEVNULL,
            env=environment,
        )
        self.line = ThreadPoolExecutor(1)
        self.future: Future[Any] | None = None
        self.threads, self.memory = 0, 0.0
        self.gpu: int | None = None

    @property
    def is_busy(self) -> bool:
        return self.future is not None and not self.future.done()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self.line.submit(self._call, cloudpickle.dumps((function, arguments)))

    def _call(self, request: bytes) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            value, error = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.process.kill()
            raise WorkerLostError(_cause_of_death(self.process.wait())) from None
        if error:
            raise error
        return value

    def kill(self) -> None:
        with suppress(psutil.Error):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                child.kill()
        self.process.kill()
        self.line.shutdown(cancel_futures=True)
        with suppress(OSError), self.process:  # closes the pipes, and collects the process
            pass


def _cause_of_death(status: int) -> str:
    if status == -9:
        return "its process was killed, most likely for want of memory"
    return f"its process crashed with {'signal' if status < 0 else 'exit status'} {abs(status)}"


class LocalPool:
    def __init__(self, cores: int) -> None:
        self.slots, self.gpus = cores, 0
        self.workers: list[Worker] = []
        self.shared: tuple[Workload, Path] | None = None
        self.memory = usable_memory()

    @cached_property
    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="ensemble-"))

    def _busy(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.is_busy]

    def has_room(self) -> bool:
        return sum(worker.threads for worker in self._busy()) < self.slots

    def _idle(self) -> Worker:
        for dead in [w for w in self.workers if w.process.poll() is not None and not w.is_busy]:
            self._remove(dead)
        if not (idle := [worker for worker in self.workers if not worker.is_busy]):
            self.workers.append(Worker(self.scratch))
        return idle[0] if idle else self.workers[-1]

    def prepare(self, models: list[ModelSpec], jobs: int) -> None:
        wanted = min(jobs, self.slots, max(int(self.memory / _WORKER_BYTES / 2), 1))
        while len(self.workers) < wanted:
            self.workers.append(Worker(self.scratch))
            self.workers[-1].submit(import_libraries, models)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._idle().submit(function, *arguments).result()

    def start(self, workload: Workload, job: Job, demand: Demand) -> Future[Result] | None:
        busy = self._busy()
        cores = self.slots - sum(worker.threads for worker in busy)
        gpus = sorted(set(range(self.gpus)) - {worker.gpu for worker in busy})
        memory = self.memory if demand.alone else demand.memory + _WORKER_BYTES
        spare = self.memory - sum(worker.memory for worker in busy)
        if (
            cores < min(demand.threads or 1, self.slots)
            or (job.wants_gpu and not gpus)
            or (busy and memory > spare)
        ):
            return None
        side_by_side = max(min(demand.waiting, int(spare / memory)), 1)
        threads = demand.threads or max(cores // side_by_side, 1)
        job = replace(job, threads=threads, gpu=gpus[0] if job.wants_gpu else None)
        chosen = self._idle()
        chosen.threads, chosen.memory, chosen.gpu = threads, memory, job.gpu
        chosen.future = chosen.submit(run_shared_job, self._share(workload), job)
        return chosen.future

    def _share(self, workload: Workload) -> Path:
        if self.shared is None or self.shared[0] is not workload:
            if self.shared:
                shutil.rmtree(self.shared[1].parent, ignore_errors=True)
            path = Path(tempfile.mkdtemp(dir=self.scratch), "workload")
            joblib.dump(replace(workload), path)  # a copy, without the cached values
            self.shared = workload, path
        return self.shared[1]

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
