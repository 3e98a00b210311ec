"""Tells the user which members are missing, weakened or not to be trusted."""

from ensemble_cli.core.errors import some
from ensemble_cli.workflow import imported
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team


def remark_on(team: Team, session: Session) -> None:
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
