"""The same jobs on an existing Dask cluster: one at a time on each worker, with all its threads."""

import logging
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, RunError
from ensemble_cli.core.events import Listener, duration
from ensemble_cli.core.files import atomic, digest
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.models import specs
from ensemble_cli.training.fitting import run_job
from ensemble_cli.training.job import Job, Result
from ensemble_cli.training.keys import LIBRARIES
from ensemble_cli.training.pools.base import Demand, Pool, WorkerLostError

_CONNECT_SECONDS = 5
_NO_WORKER_SECONDS = 900  # a SLURM queue or a cloud may take this long to grant one
_MOST_STAND_INS = 100
_POLL_SECONDS = 0.5


class _Parcel:
    """A call's arguments, with the user's own modules, since workers share no disk with us.

    A plain class, which Dask does not take apart and rebuild as it does lists and dataclasses.
    """

    def __init__(self, token: str, sources: dict[str, bytes], *arguments: Any) -> None:
        self.token, self.sources, self.arguments = token, sources, arguments

    def folder(self, name: str) -> Path:
        (path := Path(tempfile.gettempdir(), self.token, name)).mkdir(parents=True, exist_ok=True)
        return path

    def opened(self) -> list[Any]:
        code = self.folder(digest(list(self.sources), *self.sources.values()))
        for name, content in self.sources.items():
            if not (code / name).exists():
                with atomic(code / name) as file:
                    file.write(content)
        return [replace(a, folder=code) if hasattr(a, "folder") else a for a in self.arguments]


def _call_remotely(function: Callable[..., Any], parcel: _Parcel) -> Any:
    return function(*parcel.opened())


def _run_remotely(workload: Workload, parcel: _Parcel) -> Result:
    job, workload_key = parcel.opened()
    return run_job(workload, job, parcel.folder(workload_key))


def _kept(workload: Workload) -> Workload:
    return workload


def _remove_scratch(token: str) -> None:
    shutil.rmtree(Path(tempfile.gettempdir(), token), ignore_errors=True)


def _version_reader() -> Callable[[], dict[str, str]]:
    """A closure is sent whole, so it also runs on a worker that lacks this package."""
    names = ("ensemble-cli", *LIBRARIES)

    def versions() -> dict[str, str]:
        from importlib import metadata

        found = {name: list(metadata.distributions(name=name)) for name in names}
        return {name: hits[0].version if hits else "none" for name, hits in found.items()}

    return versions


def _connect(scheduler: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        hint = 'Install the extra: pip install ".[dask]" in the project\'s folder.'
        raise InputError(f"--scheduler needs Dask. {hint}") from None
    if not isinstance(scheduler, str):
        return scheduler
    for name in ("distributed", "distributed.client"):  # a lost scheduler is told in one line
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        hint = "Start one with `dask scheduler`, or check the address."
        raise InputError(f"No Dask scheduler answers at {scheduler}. {hint}") from None


class ClusterPool(Pool):
    def __init__(self, scheduler: Any, folder: Path, listener: Listener) -> None:
        self.listener = listener
        self.client, self.folder = _connect(scheduler), folder
        self.owns_client = isinstance(scheduler, str)
        self.token = f"ensemble-{uuid.uuid4().hex}"
        self.sources: dict[str, bytes] = {}
        self.threads: dict[str, int] = {}
        self.running: dict[Future[Result], tuple[str, Any]] = {}
        self.shared: tuple[Workload, Any] | None = None
        self.copies: dict[str, Any] = {}
        self.summons: Any = None
        self.stand_ins: list[Any] = []
        self.polled = self.manned = time.monotonic()
        try:
            self._poll()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        lost = RunError("Lost the Dask scheduler. Finished folds are kept; run again.")
        if self.client.status != "running":
            raise lost
        try:
            yield
        except (OSError, CancelledError):
            raise lost from None

    def _poll(self) -> None:
        with self._noticing_loss():
            threads = self.client.nthreads()
        if joined := sorted(threads.keys() - self.threads.keys()):
            self._check_versions(joined)
        self.threads, self.polled = threads, time.monotonic()
        self.copies = {address: c for address, c in self.copies.items() if address in threads}
        if threads:
            self.manned = self.polled
        else:
            self._summon_worker()

    def _summon_worker(self) -> None:
        """An adaptive cluster starts one only for a task, and keeps it while the result is held."""
        if self.polled - self.manned > _NO_WORKER_SECONDS:
            problem = f"The Dask scheduler has had no worker for {duration(_NO_WORKER_SECONDS)}."
            raise RunError(f"{problem} Start `dask worker` and run again; finished folds are kept.")
        if self.summons is None or self.summons.done():
            wait = duration(_NO_WORKER_SECONDS)
            self.listener.say(f"The Dask scheduler has no worker; waiting up to {wait} for one.")
            with self._noticing_loss():
                self.summons = self.client.submit(str, self.token, pure=False)

    def _check_versions(self, workers: list[str]) -> None:
        read = _version_reader()
        ours = read()
        for address, theirs in self.client.run(read, workers=workers, on_error="ignore").items():
            for name in ours if isinstance(theirs, dict) else ():  # it may have died meanwhile
                if theirs[name] != ours[name]:
                    problem = (
                        f"The worker at {address} has {name} {theirs[name]}, not {ours[name]}."
                    )
                    raise InputError(f"{problem} Install the same versions on every machine.")

    @property
    def slots(self) -> int:
        return max(len(self.threads), 1)

    def _free(self) -> list[str]:
        if time.monotonic() - self.polled > _POLL_SECONDS:
            self._poll()
        self.running = {f: place for f, place in self.running.items() if not f.done()}
        taken = {address for address, _ in self.running.values()}
        return [address for address in self.threads if address not in taken]

    def has_room(self) -> bool:
        return bool(self._free())

    def prepare(self, models: list[ModelSpec], jobs: int) -> None:
        for path in {path for spec in models for path in specs.own_modules(spec)}:
            usercode.pickle_whole(path, self.folder)  # for estimators that came as objects
            self.sources |= usercode.files_to_send(path, self.folder)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        parcel = _Parcel(self.token, self.sources, *arguments)
        while not self.threads:
            time.sleep(_POLL_SECONDS)
            self._poll()
        with self._noticing_loss():
            return self.client.submit(_call_remotely, function, parcel, pure=False).result()

    def start(self, workload: Workload, job: Job, demand: Demand) -> Future[Result] | None:
        if not (free := self._free()):
            return None
        threads = demand.threads or self.threads[free[0]]
        job = replace(job, threads=threads, gpu=0 if job.wants_gpu else None)
        with self._noticing_loss():
            parcel = _Parcel(self.token, self.sources, job, self._share(workload).key)
            remote = self._submit(free[0], _run_remotely, self._copy_at(free[0]), parcel)
            self._announce(demand.waiting + demand.reserved - (demand.threads or 1))
        future: Future[Result] = Future()
        self.running[future] = free[0], remote
        remote.add_done_callback(lambda done: _relay(done, future))
        return future

    def _announce(self, waiting: int) -> None:
        """Our queue stays here, but an adaptive cluster grows by the tasks that it sees. So a task
        that no worker may run stands in for each waiting fit, and is timed like one."""
        count = min(max(waiting, 0), _MOST_STAND_INS)
        del self.stand_ins[count:]
        self.stand_ins += [
            self.client.submit(_run_remotely, pure=False, resources={self.token: 1})
            for _ in range(count - len(self.stand_ins))
        ]

    def _share(self, workload: Workload) -> Any:
        if not self.shared or self.shared[0] is not workload or self.shared[1].status != "finished":
            [data] = self.client.scatter([replace(workload)], broadcast=True, hash=False)
            self.shared, self.copies = (workload, data), {}
            for address in self.threads:
                self._copy_at(address)
        return self.shared[1]

    def _copy_at(self, address: str) -> Any:
        """Dask's memory manager drops all but one replica of what was broadcast, between any two
        fits. So each worker holds the data as a result of its own."""
        assert self.shared
        if address not in self.copies or self.copies[address].status in ("cancelled", "error"):
            self.copies[address] = self._submit(address, _kept, self.shared[1])
        return self.copies[address]

    def _submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        place = {"workers": [address], "allow_other_workers": True}
        return self.client.submit(function, *arguments, pure=False, **place)

    def pace(self, future: Future[Result]) -> float:
        return 1.0  # a worker's machine is its own

    def abandon(self, future: Future[Result]) -> None:
        if future in self.running:
            self.running[future][1].cancel()

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone
            if self.client.status == "running" and self.shared:
                self.client.cancel([remote for _, remote in self.running.values()])
                self.client.run(_remove_scratch, self.token, on_error="ignore", wait=True)
        self.shared, self.copies, self.summons, self.stand_ins = None, {}, None, []
        if self.owns_client:
            with suppress(Exception):
                self.client.close(timeout=1)


def _relay(remote: Any, future: Future[Result]) -> None:
    from distributed import KilledWorker

    try:
        future.set_result(remote.result())
    except (KilledWorker, CancelledError, OSError):
        future.set_exception(WorkerLostError("its Dask worker was lost"))
    except Exception as error:
        future.set_exception(error)
