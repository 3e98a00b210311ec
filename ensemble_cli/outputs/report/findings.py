"""Everything that the report shows."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ensemble_cli.core.predictions import Expected, Predictions
from ensemble_cli.core.task import Array, Target, sample_of
from ensemble_cli.ensemble.record import versions
from ensemble_cli.ensemble.result import Blended, RunResult
from ensemble_cli.metrics import Metric

_SAMPLE_CELLS = 100_000


@dataclass(frozen=True)
class Findings:
    title: str
    target_name: str
    target: Target
    metric: Metric
    metrics: pd.DataFrame
    weights: pd.DataFrame
    submitted: Predictions
    reason: str
    expected: Expected | None
    folds: str  # which were chosen and why; empty if the config gave them
    models: list[Predictions]
    fold_scores: dict[str, list[float]]
    correlations: pd.DataFrame
    examined: str | None
    losses: dict[str, float]
    climb: list[Predictions]  # a hill climb's picks, in order
    importances: list[dict[str, float]]
    columns: dict[str, list[str]]
    notes: list[str]
    config: str
    versions: dict[str, str]

    @classmethod
    def of(cls, title: str, result: RunResult, blended: Blended, config: str) -> "Findings":
        dataset, verdict, diversity = result.dataset, result.verdict, blended.diversity
        assert verdict and diversity
        scores, rules = blended.comparison.scores, blended.ensembles.rules.values()
        climbs = ([r.inputs[at] for at in r.state["picks"]] for r in rules if "picks" in r.state)
        importances = (stored.details.get("importance") for stored in result.models.stored.values())
        return cls(
            title=title,
            target_name=dataset.target_name,
            target=dataset.workload.scored,
            metric=result.metric,
            metrics=result.metrics,
            weights=result.weights,
            submitted=scores[verdict.submitted].predictions,
            reason=verdict.reason,
            expected=verdict.expected,
            folds=dataset.folds.line,
            models=result.models.predictions,
            fold_scores={name: own.by_fold for name, own in scores.items()},
            **vars(diversity),
            climb=[scores[name].predictions for name in next(climbs, [])],
            importances=list(filter(None, importances)),
            columns=dataset.columns_by_kind(),
            notes=result.notes,
            config=config,
            versions=versions(),
        )

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The metrics by name, best first."""
        ascending = not self.metric.greater_is_better
        ranked = self.metrics.sort_values("score", ascending=ascending, kind="stable")
        return ranked.set_index("name")

    @cached_property
    def ranked_models(self) -> pd.DataFrame:
        return self.ranked[self.ranked["kind"] == "model"]

    @property
    def best_model(self) -> str:
        return str(self.ranked_models.index[0])

    @cached_property
    def sample(self) -> Array:
        """The rows that the charts of a large table are drawn from."""
        return sample_of(len(self.target), max(_SAMPLE_CELLS // self.target.task.width, 10_000))

    @cached_property
    def mean_correlation(self) -> float | None:
        matrix, count = self.correlations.to_numpy(), len(self.correlations)
        return float((matrix.sum() - matrix.trace()) / (count * (count - 1))) if count > 1 else None
