"""Everything that the report shows."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ensemble_cli.core.predictions import Expected, Predictions
from ensemble_cli.core.task import Array, Target, sample_of
from ensemble_cli.ensemble.explaining.columns import user_columns
from ensemble_cli.ensemble.graph import ModelNode
from ensemble_cli.ensemble.record import versions
from ensemble_cli.ensemble.result import Blended, RunResult
from ensemble_cli.metrics import Metric

_SAMPLE_CELLS = 100_000
_MANY_TRIALS, _TRIALS_SHOWN = 8, 3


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
    importances: list[dict[str, float]]  # each booster's gains, by the names that it saw
    entries: dict[str, str]  # each trained model's key in the config
    features: list[str]  # the user's own
    columns: dict[str, list[str]]
    notes: list[str]
    config: str
    versions: dict[str, str]

    @classmethod
    def of(cls, title: str, result: RunResult, blended: Blended, config: str) -> "Findings":
        dataset, verdict, diversity = result.dataset, result.verdict, blended.diversity
        assert verdict and diversity
        scores, searches = blended.comparison.scores, result.models.searches
        rules = sorted(blended.ensembles.rules.values(), key=lambda rule: rule.name in searches)
        climbs = ([r.inputs[at] for at in r.state["picks"]] for r in rules if "picks" in r.state)
        importances = (stored.details.get("importance") for stored in result.models.stored.values())
        nodes = (member.node for member in result.models.done.values())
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
            entries={n.name: n.entry for n in nodes if isinstance(n, ModelNode) and n.is_trained},
            features=[own.name for own in user_columns(dataset.columns) if own.features],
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
    def _other_trials(self) -> pd.Series:
        """The entry of each trial that is not among its search's best."""
        entries = pd.Series(self.entries, dtype=object).reindex(self.ranked.index).dropna()
        trials = entries.groupby(entries)
        are_many = trials.transform("size") > _MANY_TRIALS
        others = entries[are_many & (trials.cumcount() >= _TRIALS_SHOWN)]
        return others.drop(self.submitted.name, errors="ignore")

    @property
    def other_trials(self) -> dict[str, int]:
        return self._other_trials.value_counts().to_dict()

    @cached_property
    def shown(self) -> pd.DataFrame:
        """As `ranked`, but hundreds of like trials must not crowd out the other members."""
        return self.ranked.drop(self._other_trials.index)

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
