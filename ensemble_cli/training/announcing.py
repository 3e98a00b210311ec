"""Says why a model that was trained before is trained again, and how long all will take."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ensemble_cli.core.errors import counted, some
from ensemble_cli.core.events import duration
from ensemble_cli.models import specs, type_of
from ensemble_cli.store import changes
from ensemble_cli.store.changes import Record
from ensemble_cli.store.history import Run
from ensemble_cli.store.models import StoredModel
from ensemble_cli.store.plain import PYTHON
from ensemble_cli.training import keys
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.trainer import Trainer

_RUNS_SEARCHED = 20
_MOST_REASONS = 10
_OF_THE_DATA = {"columns", "target", "folds"}
_EXPLAINED = {*_OF_THE_DATA, "settings", "code", "libraries", "seed"}


def announcement(
    trainer: Trainer, plans: list[Plan], newest_first: Iterable[Run], now: Record
) -> Iterator[str]:
    """`now` is the part of this run's record that is known before training."""
    pending = [plan for plan in plans if plan.pending]
    yield from _reasons(pending, _last_runs(pending, newest_first), now)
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


def _last_runs(plans: list[Plan], newest_first: Iterable[Run]) -> dict[str, Run]:
    """The last that had each model. `blend` may have taken it from other libraries than its own."""
    found: dict[str, Run] = {}
    names = {plan.name for plan in plans}
    for run in islice(newest_first, _RUNS_SEARCHED):
        for name in names & {name for name, own in run.models.items() if not own.is_recalled}:
            if name not in found or _only_blended(found[name], run, name):
                found[name] = run
        if found.keys() == names and run.record["command"] != "blend":
            break
    return found


def _only_blended(later: Run, earlier: Run, name: str) -> bool:
    is_same = later.models[name].ingredients == earlier.models[name].ingredients
    return is_same and later.record["command"] == "blend"


def _reasons(plans: list[Plan], runs: dict[str, Run], now: Record) -> Iterator[str]:
    """Models with one reason share a line."""
    names: dict[str, list[str]] = {}
    for plan in plans:
        if why := _why(plan, runs.get(plan.name), now):
            names.setdefault(why, []).append(plan.name)
    for why, own in islice(names.items(), _MOST_REASONS):
        yield f"{some(own)}{' (each)' * (len(own) > 1)}: {why}."
    if rest := [name for own in islice(names.values(), _MOST_REASONS, None) for name in own]:
        yield f"For other reasons, there is also work on {some(rest)}."


def _why(plan: Plan, run: Run | None, now: Record) -> str | None:
    if not plan.needs_training:
        return "only predicts the test rows, from stored models"
    if any(fit.key in plan.setting.store.damaged for fit in plan.pending):
        return "a stored fold is damaged, so it is trained again"
    causes = some(_causes(plan, run.models[plan.name], run.record, now)) if run else ""
    if stored := len(plan.fits) - len(plan.pending):
        share = f"{stored} of its {len(plan.fits)} fits are stored"
        return f"{share}; the rest train because {causes}" if causes else share
    if run is None:
        return None
    return f"trains again because {causes or _what_is_lacking(plan, run.models[plan.name])}"


def _causes(plan: Plan, before: StoredModel, then: Record, now: Record) -> list[str]:
    """One cause can alter several ingredients: extra rows do the columns, target and folds."""
    changed = plan.changes_since(before)
    causes = _in_the_data(plan, before, then, now) if _OF_THE_DATA & {*changed} else []
    causes += _in_the_model(plan, before, changed)
    if "libraries" in changed:
        causes += _in_the_libraries(plan, then, now, is_same_model="settings" not in changed)
    if "seed" in changed:
        causes.append("the seed changed")
    if specs.sees_later_rows(plan.spec) and before.test != plan.test and not causes:
        causes.append("the test rows changed, which one of its recipes reads")
    return causes + [f"its {name} changed" for name in changed if name not in _EXPLAINED]


def _in_the_data(plan: Plan, before: StoredModel, then: Record, now: Record) -> list[str]:
    changed, causes = plan.changes_since(before), changes.rows(then, now)
    if "columns" in changed:
        columns = changes.features(then, now, before.columns, plan.columns)
        if columns or not causes:
            causes.append(_with_details("the columns that it reads changed", columns))
    if "folds" in changed and ((moved := changes.folds(then, now)) or not causes):
        causes.append(moved or "the folds changed")
    return causes


def _in_the_model(plan: Plan, before: StoredModel, changed: list[str]) -> Iterator[str]:
    old, new = (
        {key: value for key, value in spec.items() if key not in keys.NO_EFFECT_ON_A_FIT}
        for spec in (before.spec, plan.declared.changed())
    )
    is_other_code = "code" in changed and changes.names_other_code(old, new)
    if "settings" in changed or is_other_code:
        yield _with_details("its settings changed", changes.differences(old, new))
    if "code" in changed and not is_other_code:
        modules = some(specs.own_modules(plan.spec), 3)
        yield _with_details("its code changed", [modules, "or what that imports"] * bool(modules))


def _in_the_libraries(plan: Plan, then: Record, now: Record, is_same_model: bool) -> Iterator[str]:
    """Another type or recipe brings other libraries, though no version has changed."""
    upgrades = changes.versions(then, now, sorted(keys.libraries_of(plan.spec)))
    if upgrades:
        yield _with_details("a library's version changed", upgrades)
    is_unexplained = is_same_model and not upgrades
    if changes.is_other_release(then, now) or (is_unexplained and "training_version" not in then):
        yield "this release of ensemble trains it differently"
    elif is_unexplained:
        yield "a library's version changed"


def _with_details(phrase: str, details: list[str]) -> str:
    return f"{phrase} ({some(details, 3)})" if details else phrase


def _what_is_lacking(plan: Plan, before: StoredModel) -> str:
    if before.cut_short:
        return "it was cut short"
    if not all(fit.about for fit in plan.pending):
        return "it is no longer in the store"
    if any(fit.about.get("python", PYTHON) != PYTHON for fit in plan.pending):
        return "another version of Python stored it"
    return "the store has its predictions, but not its models"
