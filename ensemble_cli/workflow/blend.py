"""Builds the ensembles, compares everything, and picks what to submit."""

import time
from dataclasses import dataclass, field, replace

import pandas as pd

from ensemble_cli.core.errors import RunError, some
from ensemble_cli.core.predictions import Expected, Predictions
from ensemble_cli.ensemble import diversity
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.ensemble.crossfit import Blend, Blender
from ensemble_cli.ensemble.levels import have_unlike_outcomes, levelled
from ensemble_cli.ensemble.lineup import HEDGE, Ensemble, default_lineup, narrowed
from ensemble_cli.rules import stacking
from ensemble_cli.workflow import timing, verdict
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team
from ensemble_cli.workflow.train import OutOfTimeError

_FIRST_WHEN_SHORT_OF_TIME = ("hill_climb", "log_pool", "linear", "mean", "stacking", HEDGE)
_DEFAULT_STACK_CELLS = 40_000_000
_DEFAULT_STACK_COLUMNS = 600
_DEFAULT_STACK_PRODUCTS = 400_000_000  # rows times weights; only many classes come to so much


@dataclass
class Blended:
    comparison: Comparison
    blends: dict[str, Blend] = field(default_factory=dict)
    submitted: str | None = None
    reason: str = ""
    expected: Expected | None = None
    examined: str | None = None  # the ensemble from which members were left out
    losses: dict[str, float] = field(default_factory=dict)
    correlations: pd.DataFrame | None = None
    late: list[str] = field(default_factory=list)  # ensembles that the time limit left no room for
    failures: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        metas = [blend.fitted.meta for blend in self.blends.values() if blend.fitted.meta]
        return not (self.late or self.failures or any(meta.cut_short for meta in metas))

    def predictions(self, name: str) -> Predictions:
        return self.comparison.scores[name].predictions


def compare_models(session: Session, team: Team) -> Blended:
    workload = session.dataset.workload
    folds = workload.folds
    comparison = Comparison(
        workload.scored, folds.for_blending(), session.metric, folds.keep_rows_apart
    )
    members = list(team.predictions.values())
    if session.metric.needs == "score" and have_unlike_outcomes(workload):
        session.listener.note(
            "The folds' groups have unlike shares of the classes, so each fold's predictions are "
            "brought to one level before they are ranked together."
        )
        members = [levelled(member, comparison.folds) for member in members]
    comparison.add(members)
    for names in diversity.identical(list(team.predictions.values())):
        session.listener.note(f"{some(names)} make identical predictions; one of them is enough.")
    return Blended(comparison)


def blend_all(session: Session, team: Team, result: Blended) -> None:
    blender = Blender(
        session.dataset.workload, session.metric, team.trainer.train_meta, team.nested
    )
    singles = verdict.tuned_singles(session, blender, result.comparison)
    tuned = singles[0] if singles else None
    lineup = _lineup(session, team, result.comparison)
    built = _build_all(session, blender, lineup, team, result)
    session.workers.close()
    if tuned and team.declared_ensembles is None and tuned.predictions.name not in team.predictions:
        result.blends[tuned.predictions.name] = tuned
    result.blends |= {e.name: built[e.name] for e in lineup if e.name in built}
    result.comparison.add([blend.predictions for blend in result.blends.values()])
    name, reason = verdict.pick(session, result.comparison, result.blends, tuned)
    used = [name, *(m for blend in needed_for(name, result) for m in blend.fitted.ensemble.members)]
    result.submitted, result.reason = name, verdict.with_doubts(reason, used, team.suspects)
    result.expected = verdict.expect(session, result.comparison, name, singles)
    _examine(result, blender, team)


def _build_all(
    session: Session, blender: Blender, lineup: list[Ensemble], team: Team, result: Blended
) -> dict[str, Blend]:
    built, available = {}, {name: result.predictions(name) for name in team.predictions}
    for done, ensemble in enumerate(_in_build_order(lineup, session)):
        session.listener.progress(f"blending: {ensemble.name}", done / len(lineup), None)
        try:
            if blend := _build(session, blender, ensemble, available):
                built[ensemble.name], available[ensemble.name] = blend, blend.predictions
        except OutOfTimeError:
            result.late.append(ensemble.name)
        except RunError as error:
            if ensemble.declared:
                result.failures.append(str(error))
            else:
                session.listener.note(f"Skipped {ensemble.name}. {error}")
    if result.late:
        session.listener.note(f"Skipped {some(result.late, 12)}: no time was left to blend.")
    return built


def _lineup(session: Session, team: Team, comparison: Comparison) -> list[Ensemble]:
    if team.declared_ensembles is not None:
        return team.declared_ensembles
    trusted = [
        n
        for n, made in team.predictions.items()
        if not (comparison.own_folds_only and made.other_folds)
    ]
    finished = {name: team.candidates[name] for name in trusted or team.predictions}
    lineup = default_lineup(
        finished, session.task, session.metric, comparison.folds.times is not None
    )
    return [_affordable(e, session, comparison) if e.spec.rule == "stacking" else e for e in lineup]


def _affordable(stack: Ensemble, session: Session, comparison: Comparison) -> Ensemble:
    """The default stack at any size: with only the best members, and on a sample of the rows."""
    width, spec = session.task.width, stack.spec
    most = max(min(_DEFAULT_STACK_CELLS // session.cells, _DEFAULT_STACK_COLUMNS // width), 2)
    rank = {scores.predictions.name: place for place, scores in enumerate(comparison.ranked())}
    best = sorted(stack.members, key=lambda name: rank.get(name, len(rank)))[:most]
    rows = max(_DEFAULT_STACK_PRODUCTS // (len(best) * width**2), 1000)
    if rows < len(comparison.target):
        meta = stacking.meta_spec(spec, session.task, []).model_copy(update={"max_rows": rows})
        spec = spec.model_copy(update={"meta": meta})
    return replace(stack, spec=spec, members=[name for name in stack.members if name in best])


def _in_build_order(lineup: list[Ensemble], session: Session) -> list[Ensemble]:
    if session.deadline is None or any(ensemble.declared for ensemble in lineup):
        return lineup
    place = {rule: index for index, rule in enumerate(_FIRST_WHEN_SHORT_OF_TIME)}
    return sorted(
        lineup, key=lambda e: place.get(e.name if e.name in place else e.spec.rule, len(place))
    )


def _build(
    session: Session, blender: Blender, planned: Ensemble, available: dict[str, Predictions]
) -> Blend | None:
    ensemble, note = narrowed(planned, set(available)), session.listener.note
    lacking = some(name for name in planned.members if name not in available)
    if ensemble is None:
        note(f"Skipped {planned.name}: this run lacks {lacking}.")
        return None
    if lacking and (planned.spec.of or session.project.options.only):
        note(f"{planned.name} goes without {lacking}.")
    if session.deadline is not None and ensemble.name != HEDGE:  # which is cheap, and submitted
        needed = (
            timing.rule_seconds(session, ensemble)
            + timing.writing_seconds(session, len(available)) / 2
        )
        if time.monotonic() + needed > session.deadline:
            raise OutOfTimeError
    return blender.build(ensemble, [available[name] for name in ensemble.members])


def _examine(result: Blended, blender: Blender, team: Team) -> None:
    """The submitted ensemble or, if that has no weights to share out, the best one that has."""
    members = list(team.predictions.values())
    result.correlations = diversity.error_correlations(members, blender.target)
    names = [result.submitted, *(scores.predictions.name for scores in result.comparison.ranked())]
    for name in names:
        blend = result.blends.get(name or "")
        if blend and blend.copies and len(blend.fitted.ensemble.members) > 1:
            own = [result.predictions(member) for member in blend.fitted.ensemble.members]
            result.examined, result.losses = name, diversity.losses_without(blender, blend, own)
            return


def weights_table(result: Blended) -> pd.DataFrame:
    rows: list[tuple[str, str, str, float]] = []
    for name, blend in result.blends.items():
        fitted, spec = blend.fitted, blend.fitted.ensemble.spec
        if fitted.meta:
            for label, line in fitted.meta.details["coefficients"].items():
                rows += [(name, column, label, weight) for column, weight in line.items()]
        elif spec.weights or spec.rule in ("linear", "log_pool", "hill_climb"):
            pairs = zip(fitted.ensemble.members, fitted.state["weights"].tolist(), strict=True)
            rows += [(name, member, "", weight) for member, weight in pairs]
    return pd.DataFrame(rows, columns=["ensemble", "member", "class", "weight"])


def needed_for(name: str, result: Blended) -> list[Blend]:
    """The ensemble and those below it, each after its members."""
    needed, waiting = set(), [name]
    while waiting:
        if (current := waiting.pop()) in result.blends and current not in needed:
            needed.add(current)
            waiting += result.blends[current].fitted.ensemble.members
    return [blend for name, blend in result.blends.items() if name in needed]
