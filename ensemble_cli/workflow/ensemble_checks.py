"""Checks `ensembles` and `submit` against the members, before any is trained."""

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError, suggestion
from ensemble_cli.ensemble.lineup import declared_lineup, default_lineup
from ensemble_cli.features.recipes import RECIPES
from ensemble_cli.models import checks
from ensemble_cli.rules import stacking
from ensemble_cli.workflow.session import Session
from ensemble_cli.workflow.team import Team


def check_ensembles(team: Team, session: Session) -> None:
    config = session.project.config
    if config.ensembles is not None:
        lineup = declared_lineup(config.ensembles, team.candidates, session.task, session.metric)
        team.declared_ensembles = lineup
    for name, meta in meta_learners(session).items():
        try:
            if meta.columns or str(meta.type) in ("files", "stored"):
                raise SettingError((), "must be a model to train; `passthrough` picks its columns.")
            checks.check_spec(meta, session.dataset.workload.target)
        except SettingError as error:
            raise error.under("ensembles", name, "meta") from None
    ensembles = team.declared_ensembles
    if ensembles is None:
        by_time = session.dataset.workload.folds.times is not None
        ensembles = default_lineup(team.candidates, session.task, session.metric, by_time)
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


def meta_learners(session: Session) -> dict[str, ModelSpec]:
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
