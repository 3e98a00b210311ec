"""How long a model's fits will take."""

import statistics
from collections import defaultdict

from ensemble_cli.models import specs, type_of
from ensemble_cli.training.plan import Fit, Plan


class Estimates:
    """The registries' rough costs, corrected by the fits that have finished."""

    def __init__(self) -> None:
        self._rough: dict[Plan, float] = {}
        self._ratios: dict[object, list[float]] = defaultdict(list)
        self._preparing: dict[object, float] = {}
        self._preparers: dict[object, Plan] = {}  # by recipes and split

    def rough(self, plan: Plan) -> float:
        return self._fitting(plan) + specs.preparing_seconds(plan.spec, plan.size)

    def _fitting(self, plan: Plan) -> float:
        if plan not in self._rough:
            self._rough[plan] = specs.estimated_seconds(plan.spec, plan.size)
        return self._rough[plan]

    def seconds(self, plan: Plan) -> float:
        own, kind, overall = (self._ratios[key] for key in self._keys(plan))
        # Another type's error says little about this one's, so it counts half.
        ratio = statistics.median(own or kind or overall or [1]) ** (1 if own or kind else 0.5)
        return self._fitting(plan) * ratio + self._for_recipes(plan)

    def cost(self, plan: Plan) -> float:
        """The seconds of the fits that it lacks or, once it is finished, of all."""
        return self.seconds(plan) * sum(fit.effort for fit in plan.pending or plan.fits) + 1e-9

    def _for_recipes(self, plan: Plan) -> float:
        """Less the folds on which another model of this run has the same ones."""
        each = self._preparing.get(_recipes(plan)) or specs.preparing_seconds(plan.spec, plan.size)
        return each and each * statistics.fmean(map(self._prepares, plan.pending or plan.fits))

    def _prepares(self, fit: Fit) -> bool:
        return self._preparers.get((_recipes(fit.plan), fit.split), fit.plan) is fit.plan

    def measured(self, plan: Plan) -> float | None:
        return self.seconds(plan) if self._ratios[self._keys(plan)[0]] else None

    def begin(self, fits: list[Fit]) -> None:
        for fit in fits:
            self._preparers.setdefault((_recipes(fit.plan), fit.split), fit.plan)

    def learn(self, fit: Fit) -> None:
        plan = fit.plan
        if fit.about and not fit.last_round and fit.need != "fit":
            preparing = fit.about.get("preparing", 0)
            if fit.started and self._prepares(fit):
                self._preparing[_recipes(plan)] = preparing
            for key in self._keys(plan):
                self._ratios[key].append((fit.about["seconds"] - preparing) / self._fitting(plan))
                del self._ratios[key][:-50]

    def _keys(self, plan: Plan) -> tuple[object, ...]:
        return (plan.name, plan.ingredients["settings"]), id(type_of(plan.spec.type)), None


def _recipes(plan: Plan) -> object:
    return plan.shared_recipes or plan
