"""Trains what the store lacks, and turns stored fits into predictions."""

import time
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import RunError, counted, some
from ensemble_cli.core.events import Listener, duration
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.features.recipes.base import category_columns
from ensemble_cli.models import specs
from ensemble_cli.models.base import Context
from ensemble_cli.store.members import Member
from ensemble_cli.task import Array
from ensemble_cli.training.estimates import Estimates
from ensemble_cli.training.plan import Plan, Setting
from ensemble_cli.training.pools.base import WorkerLostError
from ensemble_cli.training.scheduler import Outcome, Scheduler
from ensemble_cli.training.timed import TimedScheduler
from ensemble_cli.workflow import devices, timing
from ensemble_cli.workflow.outvoted import loses_rare_classes, with_one_fit
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.workers import lost_worker

_MOST_STORED_SHOWN = 30


class OutOfTimeError(Exception):
    pass


@dataclass
class Trainer:
    session: Session
    may_train: bool  # `blend` trains no base model, and loads none
    outcome: Outcome = field(default_factory=Outcome)
    predictions: dict[str, Predictions] = field(default_factory=dict)
    estimates: Estimates = field(default_factory=Estimates)
    trained: set[str] = field(default_factory=set)

    def plan(
        self, name: str, spec: ModelSpec, workload: Workload | None = None, keep: bool = True
    ) -> Plan:
        """With a `workload`, the plan serves a stack, and its models are never loaded."""
        session, project = self.session, self.session.project
        keep = keep and project.config.keep_models
        setting = Setting(
            workload or session.dataset.workload,
            session.store,
            project.folder,
            project.config.seed,
            keep_models=keep and (self.may_train or workload is not None),
            may_load_models=self.may_train and workload is None,
            refit=not session.metric.rewards_averaging,
        )
        return Plan(name, spec, setting)

    def check(self, plans: list[Plan], built_in: set[str], metas: dict[str, ModelSpec]) -> None:
        """Everything that can be known before training. A stored model was checked in its day."""
        if not (pending := {plan.name: plan.spec for plan in plans if plan.pending}):
            return
        jobs = sum(len(plan.pending) for plan in plans)
        self._await_worker()
        self.session.pool.prepare([*pending.values(), *metas.values()], jobs)
        declared = {name: spec for name, spec in pending.items() if name not in built_in}
        features = self.session.dataset.workload.features
        self._check({("models", name): spec for name, spec in declared.items()}, features)
        self._check({("ensembles", name, "meta"): spec for name, spec in metas.items()})
        devices.require_gpus(pending, self.session)

    def _await_worker(self) -> None:
        session = self.session
        if session.project.options.scheduler is None or session.pool.has_room():
            return
        session.listener.say("The Dask scheduler has no workers yet; waiting for the first.")
        while not session.pool.has_room():
            if session.deadline and time.monotonic() > session.deadline:
                raise RunError("No Dask worker came within the time limit. Start `dask worker`.")
            time.sleep(0.1)

    def _check(
        self, models: dict[tuple[str, ...], ModelSpec], features: pd.DataFrame | None = None
    ) -> None:
        from ensemble_cli.training.fitting import check_models

        session = self.session
        weighted = session.dataset.workload.target.weight is not None
        if models:
            settled = {key: specs.settled(spec, 0)[0] for key, spec in models.items()}
            context = Context(session.project.folder, weighted=weighted)
            if features is not None:
                categories = tuple(category_columns(features))
                context = replace(context, columns=tuple(features), categories=categories)
            try:
                session.pool.call(check_models, settled, session.task, context)
            except WorkerLostError as error:
                raise lost_worker(error, models, session.project.folder) from None

    def explain(self, plans: list[Plan], earlier: dict[str, Member]) -> None:
        """Says why each model that was trained before is trained again, and how long all takes."""
        say, pending = self.session.listener.say, [plan for plan in plans if plan.pending]
        for plan in pending:
            if reason := self._why(plan, earlier.get(plan.name)):
                say(f"{plan.name}: {reason}.")
        if not pending:
            return
        fits, slots = sum(len(plan.pending) for plan in pending), self.session.pool.slots
        if limit := self.session.project.config.time_limit:
            say(f"Training up to {counted(len(pending), 'model')} within {duration(limit)}.")
        elif any(plan.needs_training for plan in pending):
            seconds = sum(self.estimates.seconds(p) * len(p.pending) for p in pending) / slots
            work = f"{counted(len(pending), 'model')} ({counted(fits, 'fit')}, {slots} at a time)"
            say(f"Training {work}; this should take about {duration(seconds + 2)}.")
            self._point_out_idle_cores(pending, fits)

    def _point_out_idle_cores(self, pending: list[Plan], fits: int) -> None:
        if (spare := self.session.pool.slots // fits) < 2:
            return
        for plan in pending:
            if plan.spec.type == "catboost" and plan.threads == 1 and plan.size.rows > 10_000:
                advice = f"`thread_count: {spare}` in its params would use the idle cores"
                self.session.listener.say(f"{plan.name} gets one thread for each fit; {advice}.")

    def _why(self, plan: Plan, before: Member | None) -> str | None:
        if not plan.needs_training:
            return "only predicts the test rows, from stored models"
        if any(slot.key in self.session.store.damaged for slot in plan.pending):
            return "a stored fold is damaged, so it is trained again"
        if len(plan.pending) < len(plan.slots):
            return f"{len(plan.slots) - len(plan.pending)} of its {len(plan.slots)} fits are stored"
        if before is None:
            return None
        changed = [
            what for what, now in plan.ingredients.items() if before.ingredients.get(what) != now
        ]
        if changed:
            return f"trains again because {some(changed)} changed"
        state = "was cut short" if before.cut_short else "is not in the store"
        return f"trains again because it {state}"

    def run(self, plans: list[Plan]) -> None:
        session = self.session
        self.trained |= {plan.name for plan in plans if plan.pending}
        if not any(plan.pending for plan in plans):
            for plan in plans:
                self._finished(plan.member())
            return
        shared = session.pool, session.listener, self._finished, self.estimates, self.outcome
        if session.deadline is None:
            Scheduler(*shared).run(plans)
        else:
            TimedScheduler(*shared, partial(timing.training_end, session)).run(plans)

    def _finished(self, member: Member) -> None:
        session, workload = self.session, self.session.dataset.workload
        oof, test = self._values(member, workload)
        oof = oof[workload.folds.scored]
        if loses_rare_classes(oof, workload.scored, session.metric):
            member = with_one_fit(member)
            test = member.test_values(session.store)
        self.outcome.members[member.name] = member
        self.predictions[member.name] = made = Predictions(
            member.name,
            session.compact(oof),
            None if test is None else session.compact(test),
            model_output(session.task),
            "trained",
            member.identity,
            seconds=member.seconds,
            threshold=member.spec.get("threshold", 0.5),
        )
        if member.name in self.trained or session.member_count <= _MOST_STORED_SHOWN:
            score = session.metric.score(made, workload.scored)
            how = duration(member.seconds) if member.name in self.trained else "stored"
            how += f", {seeds} seeds" if (seeds := member.spec.get("seeds")) else ""
            how += ", cut short" if member.cut_short else ""
            session.listener.say(f"  {member.name:<24} {session.metric.name} {score:.6g}  ({how})")

    def _values(self, member: Member, workload: Workload) -> tuple[Array, Array | None]:
        store = self.session.store
        oof, test = (
            member.oof(store, workload.folds, self.session.task.width),
            member.test_values(store),
        )
        if oof is None or (test is None and member.test):
            raise RunError(f"The store lost a fit of {member.name} during the run. Run again.")
        return oof, test

    def run_aside(self, plans: list[Plan], listener: Listener, end: float | None) -> Outcome:
        """For fits that are no members of the run. `end` is when they must stop."""
        session, outcome = self.session, Outcome()
        session.pool.prepare([plan.spec for plan in plans], sum(len(p.pending) for p in plans))
        devices.require_gpus({plan.name: plan.spec for plan in plans}, session)
        shared = session.pool, listener, lambda _: None, Estimates(), outcome
        if end is None:
            Scheduler(*shared).run(plans)
        else:
            TimedScheduler(*shared, lambda _: end, needs_one=False).run(plans)
        return outcome

    def train_meta(
        self, name: str, spec: ModelSpec, workload: Workload, keep: bool
    ) -> tuple[Member, Array, Array | None]:
        session, plan = self.session, self.plan(name, spec, workload, keep)
        outcome = Outcome({} if plan.pending else {name: plan.member()})
        if plan.pending:
            session.pool.prepare([plan.spec], len(plan.pending))
            self._check({("ensembles", name, "meta"): plan.spec})
            writing = timing.writing_seconds(session, len(self.predictions)) / 2
            end = session.deadline and session.deadline - writing
            outcome = self.run_aside([plan], Listener(), end)
        if name in outcome.failed:
            raise RunError(f"The meta-learner of {name} {outcome.failed[name]}")
        if name in outcome.skipped:
            raise OutOfTimeError
        return outcome.members[name], *self._values(outcome.members[name], workload)
