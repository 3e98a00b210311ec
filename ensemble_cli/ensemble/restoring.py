"""A run's fitted ensemble, from its record, its arrays and the store."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.inputs import lookups_giving
from ensemble_cli.dataset.lookups import Lookup
from ensemble_cli.dataset.schema import Column, Schema
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.dataset.survey.drift import Profile
from ensemble_cli.ensemble.consent import trusts
from ensemble_cli.ensemble.fitted import FittedEnsemble, FittedModel, needed
from ensemble_cli.ensemble.fitted_rule import FittedRule, RuleByTarget
from ensemble_cli.store import migrations
from ensemble_cli.store.elsewhere import store_of
from ensemble_cli.store.history import ARRAYS, Run
from ensemble_cli.store.loading import load_fits
from ensemble_cli.store.models import StoredModel


def arrays_of(run: Run) -> dict[str, Array]:
    with (run.folder / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def rules_of(record: dict[str, Any], arrays: Mapping[str, Array]) -> list[FittedRule]:
    """Only those that the submission needs have their whole state."""
    return [_rule(about, arrays, f"{place}.") for place, about in enumerate(record["ensembles"])]


def _rule(about: dict[str, Any], arrays: Mapping[str, Array], prefix: str) -> FittedRule:
    if parts := about.get("targets"):
        shared = {key: value for key, value in about.items() if key != "targets"}
        return RuleByTarget.of(
            [_rule(shared | own, arrays, f"{prefix}{at}.") for at, own in enumerate(parts)]
        )
    state = {"weights": np.array(about.get("weights") or [1.0] * len(about["members"]))}
    state |= {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    return FittedRule(
        about["name"],
        about["spec"]["rule"],
        about["members"],
        about["output"],
        np.array(about["thresholds"]),
        migrations.rule_state(state),
        {key: np.array(value) for key, value in about["calibration"].items()},
        {key: np.array(value) for key, value in about["cuts"].items()},
        about["spec"].get("inputs", ["probabilities"]),
    )


def outline(run: Run, arrays: Mapping[str, Array]) -> FittedEnsemble:
    """Without its models."""
    record, name = run.record, run.record["submitted"]
    about = {key: record[key] for key in ("metric", "expected", "versions")}
    return FittedEnsemble(
        name,
        {},
        needed(name, rules_of(record, arrays))[0],
        record["thresholds"].get(name, 0.5),
        Schema.from_json(record),
        Format.restore(record),
        record["test_id"],
        Profile.from_arrays(arrays),
        about | {"score": record["scores"][name], "run": run.number},
    )


def restore(
    run: Run, project: Project, arrays: Mapping[str, Array] | None = None
) -> FittedEnsemble:
    bare = outline(run, arrays_of(run) if arrays is None else arrays)
    names, stored = needed(bare.name, bare.rules)[1], run.models | run.meta_learners
    if outsiders := sorted(names - stored.keys() - {rule.name for rule in bare.rules}):
        problem = f"{bare.name} needs {some(outsiders)}, which came as predictions with no model."
        raise InputError(f"{problem} Set `submit:` to one without them, and blend again.")
    shared: dict[str, Any] = {}
    models = {n: loaded(stored[n], bare.schema, project, shared) for n in stored if n in names}
    columns = (column for model in models.values() for column in model.columns)
    return replace(bare, models=models, lookups=lookups_for(columns, bare.schema, project))


def lookups_for(columns: Iterable[Column], schema: Schema, project: Project) -> list[Lookup]:
    """The config's side tables as they are now, so that they can have grown with the new rows."""
    names = {name for column in columns for name in column.sources}
    joined = names - set(schema.files.names)
    return lookups_giving(joined, schema, project) if joined else []


def loaded(
    model: StoredModel, schema: Schema, project: Project, shared: dict[str, Any]
) -> FittedModel:
    """`schema` is the run's; a model from an earlier run brings its own."""
    own = map(Column.from_json, model.details["columns"]) if model.is_recalled else schema.columns
    known = {column.name: column for column in own}
    fits = load_fits(store_of(model, project), model, trusts(project, model), shared)
    shares, targets = (
        [fit.share for fit in model.predicting],
        [fit.target for fit in model.predicting],
    )
    columns = tuple(known[name] for name in model.columns)
    return FittedModel(columns, fits, shares, model.is_recalled, targets)
