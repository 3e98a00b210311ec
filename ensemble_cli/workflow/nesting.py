"""The further fits by which a flexible stack gets a score with no leak."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import counted, some
from ensemble_cli.ensemble.lineup import Ensemble
from ensemble_cli.ensemble.stack import Nested, needs_nesting
from ensemble_cli.training.plan import Plan
from ensemble_cli.workflow import timing
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team

_FOLD_COUNTS = range(3, 21)  # the fits grow with the square


def nest(team: Team, session: Session) -> dict[str, Nested]:
    """Trains the members of such stacks without each pair of folds; `blend` only looks them up."""
    base, trainer = session.dataset.workload, team.trainer
    stacks = [e for e in team.declared_ensembles or () if needs_nesting(e.spec, base.folds)]
    possible = [stack for stack in stacks if not _obstacle(stack, team, session)]
    plans: list[Plan] = []
    if names := dict.fromkeys(m for stack in possible for m in _finished(stack, team)):
        workload = replace(base, folds=base.folds.in_pairs(), test=None)
        plans = [
            trainer.plan(name, _without_refit(name, team), workload, keep=False) for name in names
        ]
    if trainer.may_train and (fits := sum(len(plan.pending) for plan in plans)):
        listed = some(stack.name for stack in possible)
        session.listener.say(f"Training {counted(fits, 'nested fit')}, to score {listed} honestly.")
        end = session.deadline and timing.training_end(session, len(team.predictions))
        trainer.run_aside(plans, session.listener, end)
    nested = {plan.name: own for plan in plans if (own := _stored(plan, base.folds.count))}
    for stack in stacks:
        if not set(_finished(stack, team)) <= nested.keys():
            lacking = "its nested fits did not finish" if trainer.may_train else "`run` nests it"
            session.listener.note(
                f"{stack.name} is scored within each fold, on fewer rows than it learns from, so "
                f"its score is likely too low: {_obstacle(stack, team, session) or lacking}."
            )
    return nested


def _finished(stack: Ensemble, team: Team) -> list[str]:
    return [m for m in stack.members if m in team.predictions or m not in team.roster.models]


def _obstacle(stack: Ensemble, team: Team, session: Session) -> str | None:
    if session.dataset.workload.folds.count not in _FOLD_COUNTS:
        return f"nesting needs {_FOLD_COUNTS[0]} to {_FOLD_COUNTS[-1]} folds"
    trained = {name for name, made in team.trainer.outcome.members.items() if not made.cut_short}
    if others := [name for name in _finished(stack, team) if name not in trained]:
        return f"{some(others)} cannot be trained again on nested folds"
    return None


def _without_refit(name: str, team: Team) -> ModelSpec:
    return ModelSpec.model_validate(team.records[name].spec | {"refit": False})


def _stored(plan: Plan, count: int) -> Nested | None:
    """The mean over its seeds, if every fit is whole."""
    entries = [plan.setting.store.entry(slot.key) for slot in plan.slots if not slot.last_round]
    values = [entry.values for entry in entries if entry]
    if plan.pending or len(values) < len(plan.slots):
        return None
    pairs = list(combinations(range(count), 2))
    by_pair = {pair: np.mean(values[at :: len(pairs)], axis=0) for at, pair in enumerate(pairs)}
    return Nested([slot.key for slot in plan.slots], by_pair)
