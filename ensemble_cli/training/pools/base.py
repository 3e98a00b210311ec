"""What the scheduler needs from a place that runs jobs."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.training import fitting
from ensemble_cli.training.job import Job, Result


class WorkerLostError(Exception):
    """The process that ran the job died."""


@dataclass(frozen=True)
class Demand:
    """What a job would like, and how many others wait beside it."""

    threads: int | None  # None takes any number
    memory: float
    waiting: int  # jobs that take any number of threads
    reserved: int = 0  # the threads of the other waiting jobs
    for_gpus: int = 0  # how many of `waiting` need a GPU
    useful_threads: int = 1 << 16
    seconds: float | None = None  # known once a fit of the same model has ended
    alone: bool = False  # its worker died once, perhaps for want of memory


class Pool(Protocol):
    @cached_property
    def gpus(self) -> int:
        return int(self.call(fitting.count_gpus))

    @property
    def slots(self) -> int:
        """How many jobs can run side by side."""

    def has_room(self) -> bool: ...

    def prepare(self, models: list[ModelSpec], jobs: int) -> None:
        """Gets workers ready for these models."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs one call on a worker, and waits for it."""

    def start(self, workload: Workload, job: Job, demand: Demand) -> Future[Result] | None:
        """None when the job does not fit beside those that are running."""

    def pace(self, future: Future[Result]) -> float:
        """The share of the time since the last call in which the job was free to run."""

    def abandon(self, future: Future[Result]) -> None: ...

    def close(self) -> None: ...
