"""The further fits by which a flexible stack gets a score with no leak."""

from dataclasses import replace
from itertools import combinations

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import counted, some
from ensemble_cli.ensemble.graph import Graph, RuleNode
from ensemble_cli.ensemble.members import Members
from ensemble_cli.ensemble.stack import Nested, needs_nesting
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.trainer import Trainer

_FOLD_COUNTS = range(3, 21)  # the fits grow with the square


def nest(graph: Graph, members: Members, trainer: Trainer, may_train: bool) -> dict[str, Nested]:
    """Trains the inputs of such stacks without each pair of folds, or only looks them up."""
    base, stored, listener = trainer.setting.workload, members.stored, trainer.listener
    stacks = [node for node in graph.rules or () if needs_nesting(node.spec, base.folds)]
    inputs = {stack.name: _present(stack, graph, members) for stack in stacks}
    obstacles = {name: _obstacle(own, members, base.folds.count) for name, own in inputs.items()}
    possible, plans = [name for name in inputs if not obstacles[name]], []
    if names := dict.fromkeys(name for stack in possible for name in inputs[stack]):
        pairs = replace(base, folds=base.folds.in_pairs(), test=None)
        specs = {n: ModelSpec.model_validate(stored[n].spec | {"refit": False}) for n in names}
        plans = [trainer.plan(n, specs[n], workload=pairs, keep_models=False) for n in names]
    if may_train and (fits := sum(len(plan.pending) for plan in plans)):
        listener.say(f"Training {counted(fits, 'nested fit')}, to score {some(possible)} honestly.")
        end = trainer.budget.training_end(len(members.done)) if trainer.budget else None
        trainer.train_aside(plans, end, listener)
    nested = {plan.name: own for plan in plans if (own := _stored(plan, base.folds.count))}
    for name in (name for name, own in inputs.items() if not set(own) <= nested.keys()):
        lacking = "its nested fits did not finish" if may_train else "`run` nests it"
        listener.note(
            f"{name} is scored within each fold, on fewer rows than it learns from, so "
            f"its score is likely too low: {obstacles[name] or lacking}."
        )
    return nested


def _present(stack: RuleNode, graph: Graph, members: Members) -> list[str]:
    rules = {*graph.searches, *(node.name for node in graph.rules or ())}
    return [name for name in stack.inputs if name in members.done or name in rules]


def _obstacle(inputs: list[str], members: Members, folds: int) -> str | None:
    if folds not in _FOLD_COUNTS:
        return f"nesting needs {_FOLD_COUNTS[0]} to {_FOLD_COUNTS[-1]} folds"
    whole = {
        n
        for n, own in members.stored.items()
        if not (own.cut_short or own.is_recalled or "pseudo_labels" in own.spec)
    }
    others = [name for name in inputs if name not in whole]
    return f"{some(others)} cannot be trained again on nested folds" if others else None


def _stored(plan: Plan, count: int) -> Nested | None:
    """The mean over its seeds, if every fit is whole."""
    if plan.pending or any(fit.last_round for fit in plan.fits):
        return None
    pairs = enumerate(combinations(range(count), 2))
    by_pair = {pair: own for split, pair in pairs if (own := plan.held_out(split)) is not None}
    is_whole = len(by_pair) == len(plan.setting.workload.folds.splits)
    return Nested([fit.key for fit in plan.fits], by_pair) if is_whole else None
