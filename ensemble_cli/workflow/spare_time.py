"""What a time limit does at its two extremes: time left over, and no model finished."""

import time

import numpy as np

from ensemble_cli.config.schema import EnsembleSpec, ModelSpec
from ensemble_cli.core.predictions import model_output
from ensemble_cli.ensemble.lineup import Candidate
from ensemble_cli.rules.base import TrainingRows
from ensemble_cli.rules.linear import learn_linear
from ensemble_cli.training.plan import Plan
from ensemble_cli.workflow import timing
from ensemble_cli.workflow.team import Team
from ensemble_cli.workflow.train import Trainer

_MOST_SEEDS = 32
_UNSEEDED = ("logistic", "ridge", "knn", "svm", "naive_bayes")
_LEAST_WEIGHT = 0.02
_SAMPLE_CELLS = 5_000_000


def add_seeds(trainer: Trainer, plans: dict[str, Plan]) -> None:
    """Gives more seeds to the built-in members that the blend uses, best gain per second first."""
    plans = {
        n: p
        for n, p in plans.items()
        if n in trainer.outcome.members and p.spec.type not in _UNSEEDED
    }
    while plans and (more := _next_round(trainer, plans)):
        outcome = trainer.outcome
        members, predictions = dict(outcome.members), dict(trainer.predictions)
        trainer.run(more)
        for plan in more:
            name, plans[plan.name] = plan.name, plan
            unfinished = outcome.failed.pop(name, None) or outcome.members[name] is members[name]
            if unfinished or outcome.members[name].cut_short:  # it keeps the seeds that it had
                outcome.members[name], trainer.predictions[name] = members[name], predictions[name]
                del plans[name]


def _next_round(trainer: Trainer, plans: dict[str, Plan]) -> list[Plan]:
    session, members = trainer.session, trainer.outcome.members
    spare = (timing.training_end(session, len(members)) - time.monotonic()) * session.pool.slots
    weights = _usefulness(trainer) if spare > 0 else {}
    worth = {
        name: weights[name] / (plan.spec.seeds + 1) / members[name].seconds
        for name, plan in plans.items()
        if weights.get(name, 0) > _LEAST_WEIGHT
        and plan.spec.seeds < _MOST_SEEDS
        and not members[name].cut_short
        and members[name].spec.get("max_rows") == plan.spec.max_rows
    }
    chosen: list[Plan] = []
    for name in sorted(worth, key=worth.__getitem__, reverse=True):
        seeds = plans[name].spec.seeds
        plan = trainer.plan(name, plans[name].declared.model_copy(update={"seeds": seeds + 1}))
        cost = 1.25 * members[name].seconds / seeds * bool(plan.pending)
        if cost <= spare and (not chosen or worth[name] > worth[chosen[0].name] / 3):
            chosen.append(plan)
            spare -= cost
    return chosen


def _usefulness(trainer: Trainer) -> dict[str, float]:
    values = [member.oof for member in trainer.predictions.values()]
    session, rows, spec = trainer.session, np.arange(len(values[0])), EnsembleSpec(rule="linear")
    target = session.dataset.workload.scored
    training = TrainingRows(values, np.zeros(len(values)), rows, target, session.metric, spec)
    weights = learn_linear(training.sampled(_SAMPLE_CELLS // len(values)))
    return dict(zip(trainer.predictions, weights["weights"], strict=True))


def drop_starved(team: Team) -> None:
    """On too small a sample, a model with large leaves makes no split, and predicts a constant."""
    trainer, folds = team.trainer, team.trainer.session.dataset.workload.folds
    one_fold = folds.labels[0, folds.scored] == 0
    for name, member in list(trainer.outcome.members.items()):
        is_sampled = member.spec.get("max_rows") != team.roster.models[name].max_rows
        if is_sampled and not np.ptp(trainer.predictions[name].oof[one_fold], axis=0).any():
            del trainer.outcome.members[name], trainer.predictions[name]
            trainer.outcome.skipped[name] = (
                "it learnt nothing from the rows that there was time for"
            )


def add_fallback(team: Team) -> None:
    """A quick model that stops itself, so that even the shortest limit gives a real submission."""
    trainer, name = team.trainer, "fallback"
    while name in team.candidates or name in (trainer.session.project.config.ensembles or ()):
        name += "_"
    trainer.session.listener.note(
        f"No model finished in time, so {name}, a small LightGBM, stands in. Raise the time limit."
    )
    spec = ModelSpec(type="lightgbm", refit=False)
    team.roster.models[name] = spec
    team.candidates[name] = Candidate(model_output(trainer.session.task), name)
    trainer.run([trainer.plan(name, spec)])
