"""Time that is left over goes on more seeds of the built-in members that the blend uses."""

import time

import numpy as np

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.task import Target
from ensemble_cli.ensemble.members import Members
from ensemble_cli.metrics import Metric
from ensemble_cli.models import type_of
from ensemble_cli.rules.base import TrainingRows
from ensemble_cli.rules.linear import learn_linear
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.trainer import Trainer

_MOST_SEEDS = 32
_LEAST_WEIGHT = 0.02
_SAMPLE_CELLS = 5_000_000


def next_seeds(
    plans: dict[str, Plan], members: Members, trainer: Trainer, metric: Metric
) -> list[Plan]:
    """Some of the plans with one more seed, best gain per second first."""
    assert trainer.budget
    stored = members.stored
    plans = {n: plan for n, plan in plans.items() if n in stored and _takes_more(plan)}
    if not plans or (spare := trainer.budget.training_end(len(stored)) - time.monotonic()) <= 0:
        return []
    weights = _usefulness(members, trainer.setting.workload.scored, metric)
    worth = {
        name: weights[name] / (plan.spec.seeds + 1) / stored[name].seconds
        for name, plan in plans.items()
        if weights[name] > _LEAST_WEIGHT
    }
    chosen: list[Plan] = []
    for name in sorted(worth, key=worth.__getitem__, reverse=True):
        seeds = plans[name].spec.seeds
        plan = trainer.plan(name, plans[name].declared.model_copy(update={"seeds": seeds + 1}))
        cost = 1.25 * stored[name].seconds / seeds / trainer.pool.slots * bool(plan.pending)
        if cost <= spare and (not chosen or worth[name] > worth[chosen[0].name] / 3):
            chosen.append(plan)
            spare -= cost
    return chosen


def _takes_more(plan: Plan) -> bool:
    is_whole = not (plan.pending or any(fit.last_round for fit in plan.fits))
    return is_whole and type_of(plan.spec.type).seeded and plan.spec.seeds < _MOST_SEEDS


def _usefulness(members: Members, target: Target, metric: Metric) -> dict[str, float]:
    values = {made.name: made.oof for made in members.predictions if made.origin == "trained"}
    rows, spec = np.arange(len(target)), EnsembleSpec(rule="linear")
    training = TrainingRows([*values.values()], np.zeros(len(values)), rows, target, metric, spec)
    weights = learn_linear(training.sampled(_SAMPLE_CELLS // len(values)))["weights"]
    return dict(zip(values, weights, strict=True))
