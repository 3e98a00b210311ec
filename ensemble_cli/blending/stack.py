"""Stacking: the meta-learner is trained like any model, on the same folds, cores and store."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ensemble_cli.blending.lineup import Ensemble
from ensemble_cli.config.schema import EnsembleSpec, ModelSpec
from ensemble_cli.data.dataset import Workload
from ensemble_cli.folds import UNSCORED, Folds
from ensemble_cli.models import per_column
from ensemble_cli.predictions import Predictions
from ensemble_cli.rules import stacking
from ensemble_cli.store.members import Member
from ensemble_cli.task import Array, Target

# Trains one model on a workload: its record, and its values for every training and test row.
MetaTrainer = Callable[[str, ModelSpec, Workload], tuple[Member, Array, Array | None]]


def train_stack(
    ensemble: Ensemble, members: list[Predictions], base: Workload, train: MetaTrainer
) -> tuple[Member, Array, Array | None]:
    spec, task, columns = ensemble.spec, base.target.task, list(base.features.columns)
    passed = stacking.passed_columns(spec, columns)
    inputs = stacking.meta_columns(spec, task, {m.name: (m.oof, m.threshold) for m in members})
    tests = {m.name: (m.test, m.threshold) for m in members if m.test is not None}
    test = None
    if base.test is not None and len(tests) == len(members):
        test = stacking.meta_table(stacking.meta_columns(spec, task, tests), base.test[passed])
    placeholders, folds = stacking.placeholders(len(inputs)), _meta_folds(base.folds)
    table = stacking.meta_table(inputs, base.features[passed].take(base.folds.scored))
    workload = Workload(table, base.scored, folds, test, unscaled=placeholders)
    meta = stacking.meta_spec(spec, task, columns)
    params = per_column.renamed(
        meta.params | _default_penalty(spec, base.scored),
        dict(zip(inputs, placeholders, strict=True)),
    )
    member, oof, on_test = train(
        ensemble.name, meta.model_copy(update={"params": params}), workload
    )
    if (first_period := folds.labels[0] == UNSCORED).any():
        oof[first_period] = np.mean([m.oof[first_period] for m in members], axis=0)
    return _with_names(member, dict(zip(placeholders, inputs, strict=True)), passed), oof, on_test


def _default_penalty(spec: EnsembleSpec, target: Target) -> dict[str, float]:
    """The members are not scaled, so ridge's own penalty would flatten a small target."""
    if spec.meta or not target.task.is_regression or (variance := target.y.var()) >= 0.1:
        return {}
    return {"alpha": float(variance)}


def _meta_folds(base: Folds) -> Folds:
    """With time folds, the first period that has predictions can only be learnt from."""
    folds = base.for_blending()
    if folds.times is None:
        return folds
    return replace(folds, labels=folds.labels - 1, count=folds.count - 1)


def _with_names(member: Member, names: dict[str, str], passed: list[str]) -> Member:
    coefficients = {
        label: {names.get(column, column): value for column, value in line.items()}
        for label, line in (member.details["coefficients"] or {}).items()
    }
    return replace(member, columns=passed, details={"coefficients": coefficients})
