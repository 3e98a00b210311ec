"""The models that a run trains: the declared ones, then the portfolio's, all checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import InputError, SettingError, suggestion
from ensemble_cli.dataset.schema import Column
from ensemble_cli.models import UNTRAINED_TYPES, checks
from ensemble_cli.outputs.meta import reserved_names
from ensemble_cli.portfolios import Facts, portfolio
from ensemble_cli.workflow.session import Session


@dataclass(frozen=True)
class Roster:
    models: dict[str, ModelSpec]
    built_in: set[str]


def make_roster(session: Session) -> Roster:
    _check_target_size(session)
    declared = {}
    for name, spec in session.project.config.models.items():
        try:
            _check_name(name, session)
            checks.check_spec(spec, session.dataset.workload.target)
            if str(spec.type) not in UNTRAINED_TYPES:
                declared[name] = with_known_columns(spec, session)
        except SettingError as error:
            raise error.under("models", name) from None
        for remark in checks.remarks(spec):
            session.listener.note(f"{name}: {remark}")
    taken = {*session.project.config.models, *(session.project.config.ensembles or ())}
    taken |= set(reserved_names(session.dataset))
    built_in = {f"{n}_portfolio" if n in taken else n: m for n, m in _portfolio(session).items()}
    if (declared or built_in) and not len(session.dataset.workload.features.columns):
        raise InputError(f"{session.dataset.train.name} has no column left to learn from.")
    return Roster(declared | built_in, set(built_in))


def _check_target_size(session: Session) -> None:
    """Past these sizes, the powers in scores and statistics overflow or vanish."""
    largest = float(np.abs(session.dataset.workload.target.y).max())
    if largest and not 1e-100 < largest < 1e100:
        problem = f"has values of size {largest:.0e}, but only 1e-100 to 1e+100 can be scored."
        raise SettingError(("data", "target"), f"{problem} Give it in other units.")


def _check_name(name: str, session: Session) -> None:
    if name in (*reserved_names(session.dataset), "best", ""):
        raise SettingError((), "has a name that the outputs use for something else. Rename it.")


def with_known_columns(spec: ModelSpec, session: Session) -> ModelSpec:
    """With `columns` spelt as in the data."""
    update = {"base": spec.base and with_known_columns(spec.base, session), "columns": None}
    if spec.columns is None:
        return spec.model_copy(update=update)
    if not spec.columns:
        raise SettingError(("columns",), "is empty. Name columns, or remove it.")
    found = [feature_named(name, session, ("columns", i)) for i, name in enumerate(spec.columns)]
    return spec.model_copy(update={**update, "columns": list(dict.fromkeys(found))})


def feature_named(name: str, session: Session, key: tuple[str | int, ...]) -> str:
    features = session.dataset.workload.features.columns
    if name in features:
        return name
    if alike := [column for column in features if column.casefold() == name.casefold()]:
        return str(alike[0])
    if name == (folds := session.dataset.folds).spec.group:
        problem = f"has {name!r}, which is no feature under `folds: {folds.text}`."
        raise SettingError(key, f"{problem} To use it, set folds.group to a list with that name.")
    if Column(name, "leak") in session.dataset.columns:
        problem = f"has {name!r}, which was left out as a leak."
        raise SettingError(key, f"{problem} To use it, list it under data.keep.")
    if any(column.name == name for column in session.dataset.columns):
        problem = f"has {name!r}, which was left out as an id or as empty."
        raise SettingError(key, f"{problem} To use it, list it under data.categorical.")
    raise SettingError(key, f"has {name!r}, which is not a feature. {suggestion(name, features)}")


def _portfolio(session: Session) -> dict[str, ModelSpec]:
    config = session.project.config
    tier = config.portfolio or ("none" if config.models else "default")
    if tier == "none":
        if not config.models:
            raise SettingError(("portfolio",), "is none, and there are no models. Declare some.")
        return {}
    if tier == "default" and config.time_limit:  # the clock decides how far it gets
        tier = "best"
    members = portfolio(tier, _facts(session))
    weighted = session.dataset.workload.target.weight is not None
    return {
        name: ModelSpec.model_validate(settings)
        for name, settings in members.items()
        if not (weighted and settings["type"] == "knn")
    }


def _facts(session: Session) -> Facts:
    workload, task = session.dataset.workload, session.task
    kinds = [column.kind for column in session.dataset.columns if column.is_feature]
    y = workload.target.y
    skewed = (
        task.is_regression and y.min() > 0 and np.mean((y - y.mean()) ** 3) > 0.8 * y.std() ** 3
    )
    return {
        "task": task.kind,
        "metric": session.metric.name,
        "rows": len(y),
        "columns": len(kinds),
        "numbers": kinds.count("number") + kinds.count("date"),
        "categories": kinds.count("category"),
        "texts": kinds.count("text"),
        "classes": len(task.classes) or 1,
        "positive_skew": int(skewed),
    }


def selected(patterns: Iterable[str], groups: dict[str, list[str]]) -> set[str]:
    """The models that `--only` asks for. `groups` gives the models behind every name."""
    chosen: set[str] = set()
    for pattern in patterns:
        parts = [pattern] if pattern in groups else pattern.split(",")
        for part in parts:
            if not (names := [n for n in groups if n == part or fnmatchcase(n, part)]):
                hint = suggestion(part, groups)
                raise InputError(f"--only {part} matches no model or ensemble. {hint}")
            chosen.update(model for name in names for model in groups[name])
    return chosen
