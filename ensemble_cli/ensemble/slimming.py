"""`--latency`: the best ensemble that answers one row within a time."""

import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import EnsembleSpec, ModelSpec
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.ensemble import student
from ensemble_cli.ensemble.crossfit import Blender
from ensemble_cli.ensemble.fitted import FittedEnsemble, FittedModel
from ensemble_cli.ensemble.graph import RuleNode
from ensemble_cli.ensemble.levels import have_unlike_outcomes, levelled
from ensemble_cli.ensemble.members import Member
from ensemble_cli.ensemble.restoring import loaded
from ensemble_cli.metrics import Metric
from ensemble_cli.models import specs
from ensemble_cli.rules.base import Rule
from ensemble_cli.rules.hill_climb import learn_within
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.trainer import Trainer

HEADROOM = 0.8  # of the time allowed; a machine's pace varies
_WORTH_A_STUDENT = 0.01  # of the full ensemble's error
_TIMED_SECONDS = 0.3


def milliseconds(answer: Callable[[Any], object], rows: list[Any]) -> float:
    """The median over some rows, once warm."""
    times: list[float] = []
    with warnings.catch_warnings(action="ignore"):
        for row in rows[:1] + rows:
            started = time.perf_counter()
            answer(row)
            times.append(time.perf_counter() - started)
            if len(times) > 3 and sum(times[1:]) > _TIMED_SECONDS:
                break
    return 1000 * statistics.median(times[1:])


def latency(ensemble: FittedEnsemble, rows: list[pd.DataFrame]) -> float:
    is_regression = ensemble.shape.task.is_regression
    return milliseconds(ensemble.predict if is_regression else ensemble.predict_proba, rows)


def _cost(fit: Any, frames: list[Frame]) -> float:
    return milliseconds(lambda frame: fit.predict(Prepared(frame), 1), frames)


@dataclass(frozen=True)
class Candidate:
    stored: StoredModel
    predictions: Predictions  # of its first seed, since one fit may have to stand for all
    one_fit: FittedModel
    cost: float  # that fit's milliseconds


@dataclass(frozen=True, kw_only=True)
class _Within(RuleNode):
    """A hill climb among what is affordable. Being cross-fitted, its score counts the choice."""

    costs: Array
    allowed: float

    @property
    def rule(self) -> Rule:
        return replace(super().rule, learn=partial(learn_within, self.costs, self.allowed))


@dataclass
class Slimming:
    bare: FittedEnsemble  # the run's, without its models
    project: Project
    dataset: Dataset
    metric: Metric
    trainer: Trainer
    rows: list[pd.DataFrame]
    limit: float
    shared: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.blender = Blender(self.dataset.workload, self.metric)

    def best(self, models: list[StoredModel]) -> FittedEnsemble:
        candidates = {model.name: self._candidate(model) for model in models}
        allowed = HEADROOM * self.limit - self._overhead(candidates)
        chosen = self._choose(candidates, allowed)
        has_student = allowed > 0 and not self.dataset.task.targets
        if has_student and (not chosen or self.cost_of(self._score(chosen)) > _WORTH_A_STUDENT):
            candidates |= self._student(candidates)
        while chosen := self._choose(candidates, allowed):
            ensemble = self._assembled(chosen, candidates)
            if (taken := latency(ensemble, self.rows)) <= HEADROOM * self.limit:
                return self._with_all_fits(ensemble, candidates)
            spent = sum(candidates[name].cost for name in ensemble.models)
            allowed = min(0.95 * min(spent, allowed), spent * HEADROOM * self.limit / taken)
        least = (self._overhead(candidates) + min(c.cost for c in candidates.values())) / HEADROOM
        hint = f"Allow {1.25 * max(least, self.limit):.1f} or more, or let the machine be idle."
        raise InputError(f"No model answers a row within --latency {self.limit:g} here. {hint}")

    def cost_of(self, score: float) -> float:
        """How much more error a score has than the run's, as a share of that."""
        perfect, full = self.metric.perfect(self.blender.target), self.bare.about["score"]
        return self.metric.sign * (full - score) / max(abs(perfect - full), 1e-12)

    def _score(self, member: Member) -> float:
        return self.metric.score(member.predictions, self.blender.target)

    def _load(self, model: StoredModel) -> FittedModel:
        return loaded(model, self.bare.schema, self.project, self.shared)

    def _candidate(self, model: StoredModel, oof: Array | None = None) -> Candidate:
        workload, task = self.dataset.workload, self.dataset.task
        if oof is None:
            first = replace(model.with_first_seed(), test=None)
            oof = first.values(self.trainer.setting.store, workload.folds, task.width)[0]
        made = Predictions(
            model.name, oof[workload.folds.scored], None, model_output(task), "trained"
        )
        if self.metric.needs == "score" and have_unlike_outcomes(workload):
            made = levelled(made, self.blender.folds, task)
        one_fit = self._load(model.with_one_fit())
        frames = [Frame.of(workload.features[at : at + 1]) for at in range(min(len(oof), 9))]
        return Candidate(model, made, one_fit, sum(_cost(fit, frames) for fit in one_fit.fits))

    def _overhead(self, candidates: dict[str, Candidate]) -> float:
        """Of reading a row and returning the answer."""
        name, cheapest = min(candidates.items(), key=lambda item: item[1].cost)
        alone = replace(self.bare, name=name, rules=[], models={name: cheapest.one_fit})
        return latency(alone, self.rows) - cheapest.cost

    def _choose(self, candidates: dict[str, Candidate], allowed: float) -> Member | None:
        if not (usable := {n: own for n, own in candidates.items() if own.cost <= allowed}):
            return None
        node = _Within(
            name=_unused("slim", candidates),
            spec=EnsembleSpec(rule="hill_climb"),
            inputs=tuple(usable),
            output=model_output(self.dataset.task),
            costs=np.array([own.cost for own in usable.values()]),
            allowed=allowed,
        )
        return self.blender.build(node, [own.predictions for own in usable.values()])

    def _student(self, candidates: dict[str, Candidate]) -> dict[str, Candidate]:
        self.trainer.listener.say("Training a student: one LightGBM that learns from the ensemble.")
        teacher, name = self._choose(candidates, np.inf), _unused("student", candidates)
        assert teacher
        models = [own.stored for own in candidates.values()]
        return {
            name: self._candidate(*student.train(name, teacher, models, self._load, self.trainer))
        }

    def _assembled(self, chosen: Member, candidates: dict[str, Candidate]) -> FittedEnsemble:
        rule = chosen.rule
        assert rule
        refits = self._refits([candidates[name].stored for name in rule.used])
        models = {name: refits.get(name, candidates[name].one_fit) for name in rule.used}
        score = self._score(chosen)
        about = {"score": score, "expected": None, "full_score": self.bare.about["score"]}
        about = self.bare.about | about | {"added_error": self.cost_of(score)}
        return replace(self.bare, name=rule.name, rules=[rule], models=models, about=about)

    def _refits(self, models: list[StoredModel]) -> dict[str, FittedModel]:
        """One fit on all rows for each built-in model that has only those of its folds."""
        plans = []
        for model in models:
            if model.predicting[0].split is None or model.details.get("is_student"):
                continue
            caps = model.spec.get("max_rounds", [])[: len(model.with_first_seed().fits)] or None
            spec = ModelSpec.model_validate(
                model.spec | {"refit": True, "seeds": 1, "max_rounds": caps}
            )
            declared = self.project.config.models.get(model.name)
            if not (specs.own_code(spec) or (declared and specs.has_objects(declared))):
                spec = specs.on_device(spec, "cpu") if specs.wants_gpu(spec) else spec
                plans.append(self.trainer.plan(model.name, spec))
        if pending := [plan.name for plan in plans if plan.pending]:
            self.trainer.listener.say(f"Fitting {some(pending, 12)} on all rows.")
        outcomes = self.trainer.train_aside(plans, None, self.trainer.listener)
        self.trainer.close()  # its workers would disturb the timing
        return {o.plan.name: self._load(o.plan.stored()) for o in outcomes if o.status == "done"}

    def _with_all_fits(
        self, ensemble: FittedEnsemble, candidates: dict[str, Candidate]
    ) -> FittedEnsemble:
        """Time to spare goes to the seeds of the heaviest members, which one fit cannot replace."""
        rule = ensemble.rules[0]
        weights = dict(zip(rule.inputs, rule.state["weights"], strict=True))
        for name in sorted(ensemble.models, key=weights.__getitem__, reverse=True):
            if (stored := candidates[name].stored).spec.get("seeds", 1) > 1:
                fuller = replace(ensemble, models=ensemble.models | {name: self._load(stored)})
                if latency(fuller, self.rows) <= HEADROOM * self.limit:
                    ensemble = fuller
        return ensemble


def _unused(name: str, taken: dict[str, Any]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
