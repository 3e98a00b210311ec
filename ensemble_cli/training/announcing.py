"""Says why a model that was trained before is trained again, and how long all will take."""

from collections.abc import Iterator

from ensemble_cli.core.errors import counted, some
from ensemble_cli.core.events import duration
from ensemble_cli.models import type_of
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.trainer import Trainer

_INGREDIENTS = {
    "settings": "its settings",
    "code": "its code",
    "columns": "the columns that it reads",
    "target": "the target or the weights",
    "libraries": "a library's version",
    "folds": "the folds",
    "seed": "the seed",
}


def announcement(
    trainer: Trainer, plans: list[Plan], earlier: dict[str, StoredModel]
) -> Iterator[str]:
    pending = [plan for plan in plans if plan.pending]
    yield from (f"{p.name}: {why}." for p in pending if (why := _why(p, earlier.get(p.name))))
    fits, slots = sum(len(plan.pending) for plan in pending), trainer.pool.slots
    if trainer.budget:
        limit = duration(trainer.budget.limit)
        yield f"Training up to {counted(len(pending), 'model')} within {limit}."
    elif any(plan.needs_training for plan in pending):
        seconds = sum(trainer.estimates.seconds(p) * len(p.pending) for p in pending) / slots
        work = f"{counted(len(pending), 'model')} ({counted(fits, 'fit')}, {slots} at a time)"
        yield f"Training {work}; this should take about {duration(seconds + 2)}."
        for plan in pending if slots >= 2 * fits else ():
            advice = type_of(plan.spec.type).how_to_use(slots // fits)
            if advice and plan.threads == 1 and plan.size.rows > 10_000:
                yield f"{plan.name} gets one thread for each fit; {advice}."


def _why(plan: Plan, before: StoredModel | None) -> str | None:
    if not plan.needs_training:
        return "only predicts the test rows, from stored models"
    if any(fit.key in plan.setting.store.damaged for fit in plan.pending):
        return "a stored fold is damaged, so it is trained again"
    if len(plan.pending) < len(plan.fits):
        return f"{len(plan.fits) - len(plan.pending)} of its {len(plan.fits)} fits are stored"
    if before is None:
        return None
    if changed := [_INGREDIENTS[name] for name in plan.changes_since(before)]:
        return f"trains again because {some(changed)} changed"
    why = "was cut short" if before.cut_short else "is not in the store"
    return f"trains again because it {why}"
