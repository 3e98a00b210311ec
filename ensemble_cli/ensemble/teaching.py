"""`pseudo_labels`: each fold's test rows are labelled by fits that never saw that fold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemble_cli.config.schema import ModelSpec, PseudoLabelSpec, as_list
from ensemble_cli.core.errors import SettingError, suggestion
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.models import specs, type_of
from ensemble_cli.training.evidence import errors_on
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.pseudo_labels import PseudoLabels


def check_teaching(given: PseudoLabelSpec, trained: list[str], workload: Workload) -> None:
    """`trained` are the names of the models that could teach."""
    if workload.test is None:
        raise SettingError((), "needs data.test, whose rows it labels. Add that.")
    if workload.folds.times is not None:
        problem = "cannot be scored on time folds: each fold would learn from rows that follow it."
        raise SettingError((), f"{problem} Remove it.")
    if workload.target.task.is_regression and given.confidence is not None:
        raise SettingError(
            ("confidence",), "is for classes; a quantity labels all rows. Remove it."
        )
    for name in (name for name in given.names if name not in trained):
        problem = f"has {name!r}, but only a model that this run trains has a fit for each fold."
        raise SettingError(("from",), f"{problem} {suggestion(name, trained)}")


@dataclass
class Teachers:
    """`finished` has the plans of the models that are whole."""

    given: PseudoLabelSpec
    finished: Mapping[str, Plan]

    @cached_property
    def _chosen(self) -> list[dict[int | None, str]]:
        return [self._choice(as_list(rivals)) for rivals in self.given.teachers]

    def _choice(self, rivals: list[str]) -> dict[int | None, str]:
        """For each split the best on the other rows, since to choose by its own would leak."""
        folds = self.finished[rivals[0]].setting.workload.folds
        if len(rivals) == 1:
            return dict.fromkeys([*folds.splits, None], rivals[0])
        losses = np.zeros((len(rivals), folds.labels.shape[1]))
        for own, name in zip(losses, rivals, strict=True):
            for split in folds.splits:
                own[folds.held_out(split)] += (errors_on(self.finished[name], [split]) ** 2).sum(1)
        totals = {split: losses[:, folds.training(split)].sum(1) for split in (*folds.splits, None)}
        return {split: rivals[own.argmin()] for split, own in totals.items()}

    @cached_property
    def plans(self) -> dict[str, Plan]:
        """Of the fits that give the labels. Most are the teachers' own, and so are stored."""
        splits: dict[str, set[int]] = {}
        for split, name in (pair for choice in self._chosen for pair in choice.items()):
            splits.setdefault(name, set()).update(() if split is None else [split])
        return {name: _teaching(self.finished[name], own) for name, own in splits.items() if own}

    @property
    def are_finished(self) -> bool:
        return all(self.given.teachers) and set(self.given.names) <= self.finished.keys()

    @property
    def are_stored(self) -> bool:
        return self.are_finished and not any(plan.pending for plan in self.plans.values())

    def labels(self, student: ModelSpec) -> dict[int | None, PseudoLabels]:
        """By split, once the `plans` are whole."""
        task = self.finished[self.given.names[0]].setting.workload.target.task
        kind = type_of(specs.innermost(student).type)
        return {
            split: PseudoLabels.of(
                np.mean([self._on_test(choice[split], split) for choice in self._chosen], axis=0),
                task,
                self.given.confidence,
                weighs=kind.takes_weights and not kind.is_own,
            )
            for split in self._chosen[0]
        }

    def _on_test(self, name: str, split: int | None) -> Array:
        plan = self.finished[name] if split is None else self.plans[name]
        stored = plan.stored()
        fits = [fit for fit in stored.fits if split in (None, fit.split)]
        values = replace(stored, fits=fits).test_values(plan.setting.store)
        assert values is not None
        return values


def _teaching(plan: Plan, splits: set[int]) -> Plan:
    caps = [fit.last_round for fit in plan.fits if fit.split in splits]
    spec: ModelSpec = plan.declared.model_copy(update={"max_rounds": caps if any(caps) else None})
    return Plan(plan.name, spec, replace(plan.setting, teaches=frozenset(splits)))
