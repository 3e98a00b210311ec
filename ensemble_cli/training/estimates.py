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
        self._preparing: dict[Plan, float] = {}
        self._preparers: dict[str | None, Plan] = {}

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

    def _for_recipes(self, plan: Plan) -> float:
        """Nothing, if an earlier model of this run has the same ones."""
        if plan.shared_recipes and self._preparers.get(plan.shared_recipes, plan) is not plan:
            return 0
        return self._preparing.get(plan) or specs.preparing_seconds(plan.spec, plan.size)

    def measured(self, plan: Plan) -> float | None:
        return self.seconds(plan) if self._ratios[self._keys(plan)[0]] else None

    def begin(self, plan: Plan) -> None:
        self._preparers.setdefault(plan.shared_recipes, plan)

    def learn(self, fit: Fit) -> None:
        plan = fit.plan
        if fit.about and not fit.last_round and fit.need != "fit":
            preparing = fit.about.get("preparing", 0)
            self._preparing[plan] = preparing if fit.started else 0
            for key in self._keys(plan):
                self._ratios[key].append((fit.about["seconds"] - preparing) / self._fitting(plan))
                del self._ratios[key][:-50]

    def _keys(self, plan: Plan) -> tuple[object, ...]:
        return (plan.name, plan.ingredients["settings"]), id(type_of(plan.spec.type)), None
