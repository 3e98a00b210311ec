"""Gathers a run's members: trained, imported and recalled, with every check before training."""

import importlib
import threading
from dataclasses import dataclass, field

from ensemble_cli.blending.lineup import Candidate, Ensemble, declared_lineup, default_lineup
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.errors import InputError, SettingError, counted, some, suggestion
from ensemble_cli.features.recipes import RECIPES
from ensemble_cli.models import specs
from ensemble_cli.parallel import in_threads
from ensemble_cli.predictions import Predictions, model_output
from ensemble_cli.rules import hill_climb, stacking
from ensemble_cli.store.members import Member
from ensemble_cli.training.plan import Plan
from ensemble_cli.workflow import devices, imported, spare_time, stored, takeover
from ensemble_cli.workflow.roster import Roster, make_roster, selected
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.train import Trainer


@dataclass
class Team:
    trainer: Trainer
    roster: Roster
    candidates: dict[str, Candidate] = field(default_factory=dict)
    predictions: dict[str, Predictions] = field(default_factory=dict)
    records: dict[str, Member] = field(default_factory=dict)  # those with fits in the store
    declared_ensembles: list[Ensemble] | None = None
    suspects: list[str] = field(default_factory=list)  # imported members that look in-sample

    @property
    def failed(self) -> dict[str, str]:
        """Declared models only: a run goes on without a built-in member."""
        failed = self.trainer.outcome.failed
        return {name: why for name, why in failed.items() if name not in self.roster.built_in}

    @property
    def left_out(self) -> dict[str, str]:
        return self.trainer.outcome.skipped | self.trainer.outcome.failed


def assemble(session: Session, may_train: bool) -> Team:
    team = Team(Trainer(session, may_train), make_roster(session))
    _add_outsiders(team, session)
    _check_ensembles(team, session)
    asked = _narrow_to_only(team, session)
    if may_train:
        _train(team, session, asked)
    else:
        _look_up(team, session, asked)
    team.records |= team.trainer.outcome.members
    found = team.predictions | team.trainer.predictions
    team.predictions = {name: found[name] for name in team.candidates if name in found}
    _remark_on(team, session)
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


def _check_ensembles(team: Team, session: Session) -> None:
    config = session.project.config
    if config.ensembles is not None:
        lineup = declared_lineup(config.ensembles, team.candidates, session.task, session.metric)
        team.declared_ensembles = lineup
    for name, meta in _meta_learners(session).items():
        try:
            if meta.columns or str(meta.type) in ("files", "stored"):
                raise SettingError((), "must be a model to train; `passthrough` picks its columns.")
            specs.check_spec(meta, session.dataset.workload.target)
        except SettingError as error:
            raise error.under("ensembles", name, "meta") from None
    ensembles = team.declared_ensembles
    if ensembles is None:
        ensembles = default_lineup(team.candidates, session.task, session.metric)
    tuned = [
        f"{m}_tuned"
        for m in team.candidates
        if session.metric.needs == "label" and not config.ensembles
    ]
    names = ["best", *team.candidates, *tuned, *(ensemble.name for ensemble in ensembles)]
    if config.submit not in names:
        hint = suggestion(config.submit, names)
        raise SettingError(
            ("submit",), f"is {config.submit!r}, which is no model or ensemble. {hint}"
        )


def _meta_learners(session: Session) -> dict[str, ModelSpec]:
    columns, metas = list(session.dataset.workload.features.columns), {}
    for name, spec in (session.project.config.ensembles or {}).items():
        for item in spec.passthrough if isinstance(spec.passthrough, list) else ():
            if item not in (*columns, *RECIPES) and "." not in item:
                problem = (
                    f"has {item!r}, no column or recipe. {suggestion(item, [*columns, *RECIPES])}"
                )
                raise SettingError(("ensembles", name, "passthrough"), problem)
        if spec.rule == "stacking":
            metas[name] = stacking.meta_spec(spec, session.task, columns)
    return metas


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
    trainer.check(plans, built_in, _meta_learners(session))
    takeover.remember(session.project, asked, {})
    if any(plan.pending for plan in plans):
        latest = session.output.history.latest()
        trainer.explain(plans, latest.members if latest else {})
        session.output.clear()
        threading.Thread(target=_import_for_later, args=(session,), daemon=True).start()
    trainer.run(_by_priority(plans, team))
    if session.deadline is not None:
        spare_time.add_seeds(trainer, {plan.name: plan for plan in plans if plan.name in built_in})
    takeover.remember(session.project, asked, trainer.outcome.members)


def _by_priority(plans: list[Plan], team: Team) -> list[Plan]:
    """The user's own models come first, cheapest first; the portfolio has its own order."""
    own = [plan for plan in plans if plan.name not in team.roster.built_in]
    built_in = [plan for plan in plans if plan.name in team.roster.built_in]
    return sorted(own, key=team.trainer.estimates.rough) + built_in


def _import_for_later(session: Session) -> None:
    """While the workers train. First-time costs (fonts, compilation) must not land at the end."""
    for module in ("ensemble_cli.outputs.report", "scipy.optimize", "scipy.cluster.hierarchy"):
        importlib.import_module(module)
    if session.project.config.ensembles is None:
        hill_climb.warm_up(session.metric)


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
    team.trainer.outcome.skipped |= dict.fromkeys(unfinished, "the last training did not finish it")
    team.trainer.run([plan for plan in plans.values() if not plan.pending])


def _remark_on(team: Team, session: Session) -> None:
    note = session.listener.note
    reasons: dict[str, list[str]] = {}
    for name, why in team.left_out.items():
        if name not in team.failed:
            reasons.setdefault(why, []).append(name)
    for why, names in reasons.items():
        note(f"Skipped {some(names, 12)}: {why}.")
    if cut := [name for name, member in team.trainer.outcome.members.items() if member.cut_short]:
        note(f"Cut short by the time limit: {some(cut, 12)}.")
    for name, member in team.trainer.outcome.members.items():
        if (rows := member.spec.get("max_rows")) != team.roster.models[name].max_rows:
            note(f"For lack of time, {name} learnt from a sample of {rows:,} rows.")
    if odd := [name for name, made in team.predictions.items() if made.other_folds]:
        note(f"Made on other folds, so kept out of rules that learn: {some(odd)}.")
        if session.dataset.workload.folds.keep_rows_apart:
            note("Those folds may mix groups or times, so these members are not compared either.")
    members, target = list(team.predictions.values()), session.dataset.workload.scored
    team.suspects = suspects = imported.look_in_sample(members, target)
    if suspects:
        note(f"Too good to be out of fold: {some(suspects)}. If in-sample, the scores flatter.")
    if not team.predictions and not team.failed and session.deadline is not None:
        note("No model finished in time, so the prediction is a constant. Raise the time limit.")
        team.predictions = {"constant": spare_time.constant_guess(session)}
        team.candidates["constant"] = Candidate(team.predictions["constant"].output, "constant")
