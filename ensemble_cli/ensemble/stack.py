"""Stacking: the meta-learner is trained like any model, on the same folds, cores and store."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble_cli.config.schema import EnsembleSpec, ModelSpec
from ensemble_cli.core.errors import RunError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import UNSCORED, Folds
from ensemble_cli.ensemble.graph import RuleNode
from ensemble_cli.models import per_column
from ensemble_cli.rules import stacking
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.budget import OutOfTimeError
from ensemble_cli.training.trainer import Trainer

_PARTS_OF_A_FOLD = 5
_SKILL = 4  # standard errors
_SMALL_CELLS = 20_000  # with more, that leak is too small to see


@dataclass(frozen=True)
class Nested:
    """A member's fits that each left out two folds, and so what a stack may learn from."""

    keys: list[str]
    by_pair: dict[tuple[int, int], Array]  # the predictions of both folds' rows, in their order

    def without(self, fold: int, labels: Array, oof: Array) -> Array:
        """Out-of-fold values to which no label of `fold` has contributed."""
        values = oof.copy()
        for pair, predicted in self.by_pair.items():
            if fold in pair:
                rows = np.flatnonzero(np.isin(labels, pair))
                others = labels[rows] != fold
                values[rows[others]] = predicted[others]
        return values


@dataclass(frozen=True)
class Stack:
    node: RuleNode
    members: list[Predictions]
    trainer: Trainer
    end: float | None  # when training must stop

    @property
    def base(self) -> Workload:
        return self.trainer.setting.workload

    def train(self, nested: dict[str, Nested]) -> tuple[StoredModel, Array, Array | None]:
        inputs, folds = self._inputs([m.oof for m in self.members]), _meta_folds(self.base.folds)
        placeholders = stacking.placeholders(len(inputs))
        table = stacking.meta_table(inputs, self._passed_rows)
        workload = Workload(table, self.base.scored, folds, self._test(), placeholders)
        meta = self._meta(dict(zip(inputs, placeholders, strict=True)))
        member, oof, on_test = self._fit(meta, workload, self.trainer.setting.keep_models)
        unpredicted, keys = folds.labels[0] == UNSCORED, []
        if needs_nesting(self.node.spec, self.base.folds) or self._has_only_leaks():
            unpredicted[:] = True
            for rows, own in self._leak_free(workload, nested):
                scorer = meta.model_copy(update={"refit": False})
                record, values, _ = self._fit(scorer, own, keep=False)
                oof[rows], unpredicted[rows] = values[own.folds.scored], False
                keys += [fit.key for fit in record.fits]
        if unpredicted.any():
            oof[unpredicted] = np.mean([m.oof[unpredicted] for m in self.members], axis=0)
        names = dict(zip(placeholders, inputs, strict=True))
        details = {"coefficients": _coefficients(member, names), "scoring": keys}
        return replace(member, columns=self._passed, details=details), oof, on_test

    def _fit(
        self, spec: ModelSpec, workload: Workload, keep: bool
    ) -> tuple[StoredModel, Array, Array | None]:
        """Its stored models are never loaded, so that `blend` runs nothing from the store."""
        name, trainer = self.node.name, self.trainer
        plan = trainer.plan(name, spec, workload=workload, keep_models=keep, may_load_models=False)
        # The default meta-learner needs no check, and starting a worker for one costs a second.
        if plan.pending and self.node.declared:
            trainer.prepare([plan])
            trainer.check({("ensembles", name, "meta"): plan.spec})
        [outcome] = trainer.train_aside([plan], self.end, Listener())
        if outcome.status == "failed":
            raise RunError(f"The meta-learner of {name} {outcome.why}")
        if outcome.status == "skipped":
            raise OutOfTimeError
        stored, width = plan.stored(), workload.target.task.width
        return stored, *stored.values(trainer.setting.store, workload.folds, width)

    def _has_only_leaks(self) -> bool:
        """If no member knows anything, even a linear stack fits how the folds mirror each other."""
        if self.base.folds.times is not None or self.members[0].oof.size > _SMALL_CELLS:
            return False
        truth = self.base.scored.as_prediction()
        return not any(_shows_skill(member.oof, truth) for member in self.members)

    @property
    def _passed(self) -> list[str]:
        return stacking.passed_columns(self.node.spec, list(self.base.features.columns))

    @cached_property
    def _passed_rows(self) -> pd.DataFrame:
        return self.base.features[self._passed].take(self.base.folds.scored)

    def _inputs(self, values: list[Array]) -> dict[str, Array]:
        named = {m.name: (own, m.threshold) for m, own in zip(self.members, values, strict=True)}
        return stacking.meta_columns(self.node.spec.inputs, self.base.target.task, named)

    def _test(self) -> pd.DataFrame | None:
        values = [member.test for member in self.members if member.test is not None]
        if self.base.test is None or len(values) < len(self.members):
            return None
        return stacking.meta_table(self._inputs(values), self.base.test[self._passed])

    def _meta(self, placeholders: dict[str, str]) -> ModelSpec:
        spec, target = self.node.spec, self.base.scored
        meta = stacking.meta_spec(spec, target.task, list(self.base.features.columns))
        params = per_column.renamed(meta.params | _default_penalty(spec, target), placeholders)
        return meta.model_copy(update={"params": params})

    def _leak_free(
        self, whole: Workload, nested: dict[str, Nested]
    ) -> Iterator[tuple[Array, Workload]]:
        """For each fold, its rows and a table that predicts them with no trace of their labels.

        The other folds' members learnt from this fold, and a flexible meta-learner can read its
        labels back out of them. So it learns from nested members or, if there are none, only from
        the other parts of this same fold.
        """
        labels, is_nested = whole.folds.labels[0], all(m.name in nested for m in self.members)
        for fold, (_, rows) in enumerate(whole.folds.pairs()):
            if is_nested:
                values = [nested[m.name].without(fold, labels, m.oof) for m in self.members]
                table = stacking.meta_table(self._inputs(values), self._passed_rows)
                folds = Folds(np.where(labels == fold, 0, UNSCORED)[None], 1)
                yield rows, replace(whole, features=table, folds=folds, test=None)
                continue
            target = whole.target.take(rows)
            if (parts := target.random_parts(_PARTS_OF_A_FOLD)).any():
                table = whole.features.take(rows).reset_index(drop=True)
                folds = Folds(parts[None], int(parts.max()) + 1)
                yield rows, Workload(table, target, folds, None, whole.unscaled)


def needs_nesting(spec: EnsembleSpec, folds: Folds) -> bool:
    """With time folds, the members of earlier folds never saw a later label."""
    return stacking.is_flexible(spec) and folds.times is None


def _shows_skill(values: Array, truth: Array) -> bool:
    """Whether its ranks go with the outcome's, or against them, far beyond chance."""
    ours, theirs = (pd.DataFrame(own).rank(pct=True).to_numpy() for own in (values, truth))
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    chance = np.sqrt(len(ours) * ours.var(axis=0) * theirs.var(axis=0))
    return bool((np.abs((ours * theirs).sum(axis=0)) > _SKILL * chance).any())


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


def _coefficients(member: StoredModel, names: dict[str, str]) -> dict[str, dict[str, float]]:
    return {
        label: {names.get(column, column): value for column, value in line.items()}
        for label, line in (member.details["coefficients"] or {}).items()
    }
