"""More seeds for the built-in members that the blend uses."""

from collections.abc import Callable

from ensemble_cli.models import type_of
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.trainer import Trainer

_MOST_SEEDS = 32
_LEAST_WEIGHT = 0.02


def next_seeds(
    plans: dict[str, Plan],
    stored: dict[str, StoredModel],
    weigh: Callable[[], dict[str, float]],
    trainer: Trainer,
) -> list[Plan]:
    """Some of the plans with one more seed, best gain per second first."""
    if not (plans := {name: plan for name, plan in plans.items() if _takes_more(plan)}):
        return []
    weights, spare = weigh(), trainer.spare_seconds(len(stored))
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
