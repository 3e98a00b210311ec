"""Scores, gains over the best single model with paired intervals, and what to submit."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.ensemble.resampling import Blocks, Part, paired_margin, score_alone
from ensemble_cli.metrics import METRICS, Metric, judge

_MODELS_WITH_INTERVALS = 20


@dataclass
class Scores:
    predictions: Predictions
    pooled: float
    by_fold: list[float]
    others: dict[str, float]
    replicates: Array | None = None


@dataclass
class Comparison:
    target: Target
    folds: Folds
    metric: Metric
    scores: dict[str, Scores] = field(default_factory=dict)

    def add(self, entries: list[Predictions]) -> None:
        for scores in in_threads(self.score, entries):
            self.scores[scores.predictions.name] = scores

    def score(self, entry: Predictions) -> Scores:
        judged, weights = judge(entry, self.target), self.target.weights
        others = {
            name: other(judged, weights) if other.suits(entry.output) else np.nan
            for name, other in METRICS.items()
            if self.target.task.kind in other.tasks and other.listed and name != self.metric.name
        }
        if not self.metric.suits(entry.output):
            return Scores(entry, np.nan, [], others)
        if targets := self.target.task.targets:
            names = (f"score__{name}" for name in targets)
            others = dict(zip(names, self.metric.by_target(judged), strict=True)) | others
        by_fold = [score_alone(self.metric, judged, part) for part in self._fold_parts]
        return Scores(entry, self.metric(judged, weights), by_fold, others)

    def ranked(self, models_only: bool = False) -> list[Scores]:
        """Those that have a score, best first; if any has an honest one, only those."""
        scored = (s for s in self.scores.values() if not np.isnan(s.pooled))
        kept = [s for s in scored if not (models_only and s.predictions.origin == "ensemble")]
        kept = [scores for scores in kept if not scores.predictions.flatters] or kept
        return sorted(kept, key=lambda s: -self.metric.sign * s.pooled)

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.target, self.folds, self.metric)

    @cached_property
    def _fold_parts(self) -> list[Part]:
        return [(rows, self.target.take(rows)) for _, rows in self.folds.pairs()]

    def replicates(self, scores: Scores) -> Array:
        if scores.replicates is None:
            scores.replicates = self._blocks.replicates(judge(scores.predictions, self.target))
        return scores.replicates

    def gain(self, scores: Scores, over: Scores) -> tuple[float, float]:
        """The gain (positive is better), and the half-width of its paired 95% interval."""
        by_time = self.folds.times is not None
        margin = paired_margin(self.replicates(scores), self.replicates(over), by_time)
        return self.metric.sign * (scores.pooled - over.pooled) + 0.0, margin

    def table(self, submitted: str | None) -> pd.DataFrame:
        models = self.ranked(models_only=True)
        ensembles = [s for s in self.ranked() if s.predictions.origin == "ensemble"]
        compared = [*models[:_MODELS_WITH_INTERVALS], *ensembles]
        in_threads(self.replicates, compared if models else [])
        rows = [
            self._row(s, models[0] if models else None, submitted) for s in self.scores.values()
        ]
        return pd.DataFrame(rows)

    def _row(self, scores: Scores, best: Scores | None, submitted: str | None) -> dict[str, object]:
        entry, gain, margin = scores.predictions, np.nan, np.nan
        if best and scores.replicates is not None:
            gain, margin = self.gain(scores, best)
        elif best:
            gain = self.metric.sign * (scores.pooled - best.pooled)
        by_fold = [score for score in scores.by_fold if not np.isnan(score)]
        return {
            "name": entry.name,
            "kind": "ensemble" if entry.origin == "ensemble" else "model",
            "metric": self.metric.name,
            "score": scores.pooled,
            "fold_std": np.std(by_fold) if by_fold else np.nan,
            "gain": gain,
            "gain_low": gain - margin,
            "gain_high": gain + margin,
            "seconds": round(entry.seconds, 3),
            "submitted": entry.name == submitted,
            **scores.others,
        }
