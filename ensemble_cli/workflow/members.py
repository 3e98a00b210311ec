"""Gathers a run's members: trained, imported and recalled, with every check before training."""

import time

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, SettingError, counted, some
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.ensemble.lineup import Candidate
from ensemble_cli.rules import RULES
from ensemble_cli.training.plan import Plan
from ensemble_cli.workflow import devices, imported, spare_time, stored, takeover
from ensemble_cli.workflow.ensemble_checks import check_ensembles, meta_learners
from ensemble_cli.workflow.nesting import nest
from ensemble_cli.workflow.preloading import preload
from ensemble_cli.workflow.remarks import remark_on
from ensemble_cli.workflow.roster import make_roster, selected
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team
from ensemble_cli.workflow.train import Trainer


def assemble(session: Session, may_train: bool) -> Team:
    team = Team(Trainer(session, may_train), make_roster(session))
    _add_outsiders(team, session)
    check_ensembles(team, session)
    asked = _narrow_to_only(team, session)
    ensembles = session.project.config.ensembles or RULES
    session.output.refuse_others_submissions([*ensembles, *team.candidates])
    if may_train:
        _train(team, session, asked)
    else:
        _look_up(team, session, asked)
    team.records |= team.trainer.outcome.members
    found = team.predictions | team.trainer.predictions
    team.predictions = {name: found[name] for name in team.candidates if name in found}
    remark_on(team, session)
    team.nested = {} if team.failed else nest(team, session)
    return team


def _add_outsiders(team: Team, session: Session) -> None:
    models, pairs = session.project.config.models, {}
    for name, spec in models.items():
        try:
            pairs[name] = imported.find_pairs(name, spec, session) if spec.type == "files" else []
            if spec.type == "stored":
                for member, made in stored.recall(name, spec, session, team.trainer.may_train):
                    team.records[member.name] = member
                    _enlist(team, made, name, session)
        except SettingError as error:
            raise error.under("models", name) from None
    every = [(name, pair) for name, own in pairs.items() for pair in own]
    session.member_count = len(every) + len(team.roster.models) + len(team.predictions)
    loaded = in_threads(lambda item: imported.import_pair(item[1], session), every)
    for (name, _), made in zip(every, loaded, strict=True):
        _enlist(team, made, name, session)
    negative = session.task.is_regression and bool(session.dataset.workload.target.y.min() <= 0)
    for name in team.roster.models:
        team.candidates[name] = Candidate(model_output(session.task), name, negative=negative)
    place = {
        name: index for index, name in enumerate(dict.fromkeys([*models, *team.roster.models]))
    }
    team.candidates = dict(sorted(team.candidates.items(), key=lambda item: place[item[1].group]))


def _enlist(team: Team, made: Predictions, group: str, session: Session) -> None:
    if made.name in team.predictions or made.name in team.roster.models:
        raise SettingError(
            ("models", group), f"gives a second member named {made.name}. Rename it."
        )
    negative = session.task.is_regression and bool(made.oof.min() <= 0)
    team.predictions[made.name] = made
    team.candidates[made.name] = Candidate(made.output, group, made.other_folds, negative)


def _narrow_to_only(team: Team, session: Session) -> dict[str, ModelSpec]:
    if only := session.project.options.only:
        groups = {name: [name] for name in team.candidates}
        for name, candidate in team.candidates.items():
            groups.setdefault(candidate.group, []).append(name)
        for ensemble in team.declared_ensembles or ():
            groups[ensemble.name] = [model for name in ensemble.members for model in groups[name]]
        chosen = selected(only, groups)
        team.candidates = {name: c for name, c in team.candidates.items() if name in chosen}
        team.records = {name: member for name, member in team.records.items() if name in chosen}
    return {name: spec for name, spec in team.roster.models.items() if name in team.candidates}


def _train(team: Team, session: Session, asked: dict[str, ModelSpec]) -> None:
    trainer, built_in = team.trainer, team.roster.built_in
    plans = [trainer.plan(name, spec) for name, spec in devices.placed(asked, session).items()]
    trainer.check(plans, built_in, meta_learners(session))
    takeover.remember(session.project, asked, plans, {})
    if any(plan.pending for plan in plans):
        latest = session.output.history.latest()
        trainer.explain(plans, latest.members if latest else {})
        session.output.clear()
        preload(session)
    try:
        trainer.run(_by_priority(plans, team))
        if session.deadline is not None:
            spare_time.add_seeds(trainer, {p.name: p for p in plans if p.name in built_in})
    finally:
        takeover.remember(session.project, asked, plans, trainer.outcome.members)
    if session.deadline is not None:
        spare_time.drop_starved(team)
        if not (team.predictions or trainer.predictions or team.failed):
            spare_time.add_fallback(team)
        if trainer.trained and trainer.predictions and time.monotonic() > session.deadline:
            session.listener.note("Went over the time limit, so that one model could finish.")


def _by_priority(plans: list[Plan], team: Team) -> list[Plan]:
    """The user's own models come first, cheapest first; the portfolio has its own order."""
    own = [plan for plan in plans if plan.name not in team.roster.built_in]
    built_in = [plan for plan in plans if plan.name in team.roster.built_in]
    return sorted(own, key=team.trainer.estimates.rough) + built_in


def _look_up(team: Team, session: Session, asked: dict[str, ModelSpec]) -> None:
    models = takeover.as_last_trained(session.project, asked)
    plans = {name: team.trainer.plan(name, spec or asked[name]) for name, spec in models.items()}
    unfinished = [name for name, plan in plans.items() if plan.pending and models[name] is None]
    missing = [name for name, plan in plans.items() if plan.pending and name not in unfinished]
    if any(not plans[name].pending for name in plans.keys() & team.roster.built_in):
        missing = [name for name in missing if name not in team.roster.built_in]  # never reached
    if missing or (unfinished and len(unfinished) == len(team.candidates)):
        what = f"{counted(len(missing or unfinished), 'model')} ({some(missing or unfinished)})"
        raise InputError(f"The store lacks {what} for this config. Run `ensemble oof` first.")
    team.trainer.outcome.skipped |= dict.fromkeys(unfinished, "not finished by the last training")
    team.trainer.run([plan for plan in plans.values() if not plan.pending])
