"""How long a model's fits will take."""

import statistics
from collections import defaultdict

from ensemble_cli.models import specs, type_of
from ensemble_cli.training.plan import Fit, Plan


class Estimates:
    """The registry's rough costs, corrected by the fits that have finished."""

    def __init__(self) -> None:
        self._rough: dict[Plan, float] = {}
        self._ratios: dict[object, list[float]] = defaultdict(list)

    def rough(self, plan: Plan) -> float:
        if plan not in self._rough:
            self._rough[plan] = specs.estimated_seconds(plan.spec, plan.size)
        return self._rough[plan]

    def seconds(self, plan: Plan) -> float:
        own, kind, overall = (self._ratios[key] for key in self._keys(plan))
        if own:
            return self.rough(plan) * statistics.median(own)
        # Another type's error says little about this one's, so it counts half.
        others = statistics.median(kind or overall or [1]) ** (1 if kind else 0.5)
        return self.rough(plan) * others

    def measured(self, plan: Plan) -> float | None:
        return self.seconds(plan) if self._ratios[self._keys(plan)[0]] else None

    def learn(self, fit: Fit) -> None:
        plan = fit.plan
        if fit.about and not fit.last_round and fit.need != "fit":
            for key in self._keys(plan):
                self._ratios[key].append(fit.about["seconds"] / self.rough(plan))
                del self._ratios[key][:-50]

    def _keys(self, plan: Plan) -> tuple[object, ...]:
        return (plan.name, plan.ingredients["settings"]), id(type_of(plan.spec.type)), None
