"""Trains what the store lacks: on a pool that it opens when there is something to do."""

import math
import time
from collections.abc import Collection, Iterator, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import (
    EnsembleError,
    InputError,
    RunError,
    SettingError,
    counted,
    some,
)
from ensemble_cli.core.events import Listener, duration
from ensemble_cli.core.parallel import usable_cores
from ensemble_cli.core.task import sample_of
from ensemble_cli.models import specs
from ensemble_cli.models.base import Context
from ensemble_cli.training import fitting
from ensemble_cli.training.budget import Budget
from ensemble_cli.training.estimates import Estimates
from ensemble_cli.training.plan import Plan, Setting
from ensemble_cli.training.pools import local
from ensemble_cli.training.pools.base import Pool, WorkerLostError
from ensemble_cli.training.scheduler import Outcome, Scheduler, Source
from ensemble_cli.training.sources import FixedList, TimeBudget
from ensemble_cli.training.study import Study
from ensemble_cli.training.trials import Trials
from ensemble_cli.training.tuning import Tuning, outcome_of

_CHECKED_ROWS = 5000

Placed = dict[tuple[str, ...], ModelSpec]  # by each one's place in the config


@dataclass
class Trainer:
    setting: Setting
    listener: Listener
    budget: Budget | None = None
    cluster: Any = None  # an address or a `distributed.Client`
    estimates: Estimates = field(default_factory=Estimates)
    _has_gpu: dict[object, bool] = field(default_factory=dict)

    @cached_property
    def pool(self) -> Pool:
        if self.cluster is None:
            return local.LocalPool(usable_cores())
        from ensemble_cli.training.pools.cluster import ClusterPool

        return ClusterPool(self.cluster, self.setting.folder, self.listener)

    def close(self) -> None:
        if pool := vars(self).pop("pool", None):
            pool.close()

    def plan(self, name: str, spec: ModelSpec, **changes: Any) -> Plan:
        return Plan(name, spec, replace(self.setting, **changes))

    def spare_seconds(self, members: int) -> float:
        """Until training must end, if one more member joins so many."""
        assert self.budget
        return self.budget.training_end(members + 1) - time.monotonic()

    def train(
        self,
        plans: list[Plan],
        finished: int = 0,
        optional: Collection[str] = (),
        is_searched: bool = False,
        rivals: Collection[Plan] = (),
    ) -> Iterator[Outcome]:
        """Members of the run, each as it ends. So many others are `finished` already. A time
        limit may give up those that are `optional` after one fold, and in a search does so with
        all that add nothing to the `rivals`."""
        finished += sum(not plan.pending for plan in plans)
        source: Source = FixedList([plan for plan in plans if plan.pending])
        if self.budget:
            source = Trials(
                plans, self.budget.training_end, finished, optional, is_searched, rivals
            )
        return self._run(plans, source, self.listener, self.estimates)

    def train_aside(self, plans: list[Plan], end: float | None, told: Listener) -> list[Outcome]:
        """Fits that serve something else, and are worth nothing after `end`."""
        self.prepare(plans)
        self.require_devices(plans)
        pending = [plan for plan in plans if plan.pending]
        source = TimeBudget(pending, lambda _: end, 1) if end else FixedList(pending)
        return list(self._run(plans, source, told, Estimates()))

    def tune(self, name: str, study: Study, share: float, done: Sized) -> Iterator[Outcome]:
        """Its trials, each as it ends, in a `share` of the time that is left. Those that are
        stored need no pool. `done` are the run's finished members."""
        yield from map(outcome_of, study.advance())
        started = time.monotonic()

        def end(part: float = 1) -> float:
            last = self.budget.search_end(len(done) + 1) if self.budget else math.inf
            return started + part * (last - started)

        if study.open and started < end():
            self.prepare([trial.plan for trial in study.open])
            self.listener.say(self._about(name, study))
            source = Tuning(study, partial(end, share), end)
            yield from Scheduler(self.pool, self.listener, self.estimates, source).run()

    def _about(self, name: str, study: Study) -> str:
        left = study.left
        about = f"Searching {name}: {counted(left, 'trial')} to go"
        seconds = study.share * left * self.estimates.cost(study.trials[0].plan) / self.pool.slots
        return f"{about}." if self.budget else f"{about}, which may take {duration(seconds)}."

    def _run(
        self, plans: list[Plan], source: Source, listener: Listener, estimates: Estimates
    ) -> Iterator[Outcome]:
        for plan in plans:
            estimates.learn(plan.fits[0])
        yield from [Outcome(plan) for plan in plans if not plan.pending]
        if source.waiting:
            yield from Scheduler(self.pool, listener, estimates, source).run()

    def prepare(self, plans: list[Plan], others: tuple[ModelSpec, ...] = ()) -> None:
        """Gets workers ready for what these plans lack."""
        if not (pending := {plan.name: plan.spec for plan in plans if plan.pending}):
            return
        self._await_worker()
        self.pool.prepare([*pending.values(), *others], sum(len(plan.pending) for plan in plans))

    def require_devices(self, plans: list[Plan]) -> None:
        for name, spec in ((plan.name, plan.spec) for plan in plans if plan.pending):
            if specs.wants_gpu(spec) and not self.can_use_gpu(spec, f"Model {name}"):
                library = specs.innermost(spec).type
                problem = f"is cuda, but this build of {library} has no CUDA. Use cpu."
                raise SettingError(("models", name, "device"), problem)

    def _await_worker(self) -> None:
        if self.cluster is None or self.pool.has_room():
            return
        self.listener.say("The Dask scheduler has no workers yet; waiting for the first.")
        while not self.pool.has_room():
            if self.budget and time.monotonic() > self.budget.deadline:
                raise RunError("No Dask worker came within the time limit. Start `dask worker`.")
            time.sleep(0.1)

    def require_gpu(self, asker: str) -> None:
        """Asking for one that is not there is an error, never a run on the CPU."""
        if not self.pool.gpus:
            hint = "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use --device cpu."
            raise InputError(f"{asker} asks for a GPU, but none was found. {hint}")

    def can_use_gpu(self, spec: ModelSpec, asker: str) -> bool:
        self.require_gpu(asker)
        core = specs.innermost(spec)
        if (build := (str(core.type), core.params.get("device_type"))) not in self._has_gpu:
            self._has_gpu[build] = bool(self.pool.call(fitting.has_gpu, core))
        return self._has_gpu[build]

    def check(self, models: Placed, with_columns: bool = False) -> None:
        """With their libraries, in a worker."""
        workload = self.setting.workload
        context = Context(self.setting.folder, weighted=workload.target.weight is not None)
        if with_columns:
            categories = tuple(workload.features.select_dtypes("category"))
            context = replace(context, columns=tuple(workload.features), categories=categories)
        settled = {place: specs.settled(spec, 0)[0] for place, spec in models.items()}
        try:
            if settled:
                self.pool.call(fitting.check_models, settled, workload.target.task, context)
        except WorkerLostError as error:
            raise self._lost_worker(error, models) from None

    def check_steps(self, steps: list[Any]) -> None:
        """Those that every model shares, on some of the rows."""
        workload, folder = self.setting.workload, self.setting.folder
        if not specs.own_steps(spec := ModelSpec(type="ridge", features=steps)):
            return
        rows = sample_of(len(workload.target), _CHECKED_ROWS)
        try:
            self.pool.call(
                fitting.check_steps,
                steps,
                workload.features.take(rows),
                workload.target.take(rows),
                folder,
            )
        except WorkerLostError as error:
            raise self._lost_worker(error, {("features",): spec}) from None

    def _lost_worker(self, cause: Exception, models: Placed) -> EnsembleError:
        for place, spec in models.items():
            try:
                for path in filter(usercode.is_import_path, specs.own_code(spec)):
                    usercode.require_importable(path, self.setting.folder)
            except SettingError as error:
                return error.under(*place)
        names, hint = (
            some(place[:2][-1] for place in models),
            "ENSEMBLE_DEBUG=1 shows what it printed.",
        )
        return RunError(f"Checking {names} before training failed: {cause}. {hint}")
