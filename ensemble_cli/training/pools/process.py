"""One worker process, as the pool sees it.

It is a plain subprocess rather than a member of a library's pool, because one job must be
stoppable, and one crash attributable, without disturbing the jobs beside it.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from ensemble_cli.training.pools import worker
from ensemble_cli.training.pools.base import WorkerLostError


class Worker:
    def __init__(self, scratch: Path) -> None:
        one_thread = ("OMP", "OPENBLAS", "MKL", "NUMBA")
        environment = os.environ | {f"{library}_NUM_THREADS": "1" for library in one_thread}
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(p).absolute()) for p in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker.__name__, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("ENSEMBLE_DEBUG") else subprocess.DEVNULL,
            env=environment,
        )
        self.line = ThreadPoolExecutor(1)
        self.future: Future[Any] | None = None
        self.threads, self.memory = 0, 0.0
        self.due: float | None = None  # when its job should end, if that is known
        self.gpu: int | None = None
        self._clocks = time.monotonic(), 0.0  # the wall's and the processor's, at the last look

    @property
    def is_busy(self) -> bool:
        return self.future is not None and not self.future.done()

    def pace(self) -> float:
        """Low while it starts, or waits for a core or the disk. Sleeping is the job's own doing."""
        try:
            process = psutil.Process(self.process.pid)
            used, status = sum(process.cpu_times()[:2]), process.status()
        except psutil.Error:
            return 1.0
        (then, used_then), self._clocks = self._clocks, (time.monotonic(), used)
        if not (self.future and self.future.running()):
            return 0.0
        share = (used - used_then) / max(self._clocks[0] - then, 1e-3)
        return 1.0 if status == psutil.STATUS_SLEEPING else min(share, 1.0)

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
