"""What members' errors on the first folds say: which add to a blend, and what to try next."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ensemble_cli.core.ordinal import expected_class
from ensemble_cli.core.task import Array
from ensemble_cli.features.recipes import recipe_of
from ensemble_cli.models import type_of
from ensemble_cli.models.boosting import Boosting
from ensemble_cli.training.plan import Fit, Plan

_TRIAL_ROWS = 400  # with fewer, a gain is mostly luck
_TRIAL_FOLDS = 0.2  # the largest share of the folds that a trial may take
_PULL = 10  # rows' worth, towards equal weights
_MOST_CELLS = 200_000
_NOVELTY, _LEAST_PROMISE = 0.5, 0.02  # on the scale of a weight in the blend
_SAME_RECIPES, _SAME_KIND = 0.6, 0.15  # the likeness of members that share only that


def shrunk_weights(gram: Array, rows: int) -> Array:
    """They sum to 1, and give the least squared error. `gram` is of the members' errors."""
    from scipy.optimize import nnls

    gram = gram / (gram.diagonal().mean() or 1)
    pull = np.eye(len(gram)) * (gram.diagonal().min() + 1e-6) * _PULL / rows
    root = np.linalg.cholesky(gram + pull).T
    weights = nnls(root, np.linalg.solve(root.T, np.ones(len(gram))))[0]
    return weights / weights.sum()


def trial_fits(plan: Plan) -> list[Fit]:
    """None, if its first folds would say little."""
    folds = plan.setting.workload.folds
    count = math.ceil(_TRIAL_ROWS * folds.count / len(folds.scored))
    says_enough = folds.times is None and count <= _TRIAL_FOLDS * folds.count + 0.5
    return plan.fits[: count * len(plan.targets)] if says_enough else []


class Evidence:
    """Members whose first folds are not done count as absent."""

    def __init__(self) -> None:
        self._errors: dict[Plan, Array] = {}
        self._blends: dict[frozenset[Plan], tuple[float, dict[Plan, float]]] = {}

    def known(self, plans: Iterable[Plan]) -> list[Plan]:
        for plan in (plans := list(plans)):
            if plan not in self._errors and (errors := _errors(plan)) is not None:
                self._errors[plan] = errors
        return [plan for plan in plans if plan in self._errors]

    def error(self, *plans: Plan) -> float:
        """The squared error of their best mix."""
        return self._blend(self.known(plans))[0]

    def gain(self, plan: Plan, kept: list[Plan]) -> float:
        """The share of the squared error that it takes from their blend."""
        return 1 - self.error(*kept, plan) / (self.error(*kept) or math.inf)

    def promises(self, untried: list[Plan], started: list[Plan]) -> list[float]:
        """High for a member that is like those with weight, or like none that was started."""
        weights = self._blend(self.known(started))[1]
        promises = []
        for plan in untried:
            alike = {other: likeness(plan, other) for other in started}
            support = sum(weight * alike[other] for other, weight in weights.items())
            novelty = 1 - max(alike.values(), default=0)
            promises.append(support + _NOVELTY * novelty + _LEAST_PROMISE)
        return promises

    def _blend(self, plans: list[Plan]) -> tuple[float, dict[Plan, float]]:
        if not plans:
            return math.inf, {}
        if (key := frozenset(plans)) not in self._blends:
            gram = (errors := np.array([self._errors[plan] for plan in plans])) @ errors.T
            weights = shrunk_weights(gram, errors.shape[1])
            self._blends[key] = weights @ gram @ weights, dict(zip(plans, weights, strict=True))
        return self._blends[key]


def _errors(plan: Plan) -> Array | None:
    splits = range(len(trial_fits(plan)) // len(plan.targets))
    if not splits or any(fit.split in splits for fit in plan.pending):
        return None
    errors = errors_on(plan, splits)
    return errors[:: errors.size // _MOST_CELLS + 1].ravel()


def errors_on(plan: Plan, splits: Sequence[int]) -> Array:
    """For each row of these splits, scaled so that their squares add up to the loss."""
    workload = plan.setting.workload
    target = workload.target.take(np.concatenate(list(map(workload.folds.held_out, splits))))
    errors = (plan.held_out_of(splits) - target.as_prediction()) * np.sqrt(target.weights)[:, None]
    if plan.setting.ordinal and target.task.kind == "multiclass":
        return expected_class(errors).reshape(len(errors), 1)
    if target.task.targets:  # each counts alike, however rare or large it is
        errors /= np.maximum(workload.target.y.std(axis=0), 1e-100)
    return errors


def likeness(first: Plan, second: Plan) -> float:
    """From 0 to 1. Generated features set members apart more than their libraries do."""
    kinds = type_of(first.spec.type), type_of(second.spec.type)
    is_one_kind = kinds[0] is kinds[1] or all(isinstance(kind, Boosting) for kind in kinds)
    own, other = ({str(step) for step in p.recipes if recipe_of(step)} for p in (first, second))
    if not (own or other):
        return 1 if is_one_kind else _SAME_KIND
    shared = len(own & other) / len(own | other)
    return shared + (1 - shared) * _SAME_KIND if is_one_kind else shared * _SAME_RECIPES
