"""Scores, gains over the best single model with paired intervals, and what to submit."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble_cli.folds import Folds
from ensemble_cli.metrics import METRICS, Judged, Metric, judge
from ensemble_cli.parallel import in_threads
from ensemble_cli.predictions import Predictions
from ensemble_cli.task import Array, Target

_BLOCKS = 40
_LARGE_BLOCK = 1000  # rows; such a block can be scored on its own
_MODELS_WITH_INTERVALS = 20

Part = tuple[Array, Target]  # some rows, and their labels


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
    own_folds_only: bool = False  # entries made on other folds are scored, but never ranked
    scores: dict[str, Scores] = field(default_factory=dict)

    def add(self, entries: list[Predictions]) -> None:
        for scores in in_threads(self.score, entries):
            self.scores[scores.predictions.name] = scores

    def score(self, entry: Predictions) -> Scores:
        judged, weights = judge(entry, self.target), self.target.weights
        others = {
            name: other(judged, weights) if other.suits(entry.output) else np.nan
            for name, other in METRICS.items()
            if self.target.task.kind in other.tasks and name != self.metric.name
        }
        if not self.metric.suits(entry.output):
            return Scores(entry, np.nan, [], others)
        by_fold = [self._alone(judged, part) for part in self._fold_parts]
        return Scores(entry, self.metric(judged, weights), by_fold, others)

    def ranked(self, models_only: bool = False) -> list[Scores]:
        """Those that have a score, best first."""
        scored = (s for s in self.scores.values() if not np.isnan(s.pooled))
        kept = [s for s in scored if not (models_only and s.predictions.origin == "ensemble")]
        if self.own_folds_only:
            kept = [scores for scores in kept if not scores.predictions.other_folds] or kept
        return sorted(kept, key=lambda s: -self.metric.sign * s.pooled)

    @cached_property
    def _blocks(self) -> list[Array]:
        """Random sets of rows with groups kept whole or, with time folds, consecutive periods."""
        if self.folds.times is not None:
            return np.array_split(
                self.folds.times.argsort(kind="stable"), min(_BLOCKS, len(self.target))
            )
        parts = self.target.random_parts(_BLOCKS, seed=1)
        return np.split(parts.argsort(kind="stable"), np.bincount(parts).cumsum()[:-1])

    def _replicates(self, scores: Scores) -> Array:
        """Values whose spread, over the root of their count, is the score's standard error."""
        if scores.replicates is None:
            judged = judge(scores.predictions, self.target)
            each = self._alone if self._blocks_are_large else self._jackknifed
            scores.replicates = np.array([each(judged, part) for part in self._block_parts])
        return scores.replicates

    @cached_property
    def _blocks_are_large(self) -> bool:
        rarest = np.inf if self.target.task.is_regression else np.bincount(self.target.y).min()
        return min(map(len, self._blocks)) >= _LARGE_BLOCK and rarest >= 50 * _BLOCKS

    @cached_property
    def _fold_parts(self) -> list[Part]:
        return [(rows, self.target.take(rows)) for _, rows in self.folds.pairs()]

    @cached_property
    def _block_parts(self) -> list[Part]:
        return [(rows, self.target.take(rows)) for rows in self._blocks]

    def _alone(self, judged: Judged, part: Part) -> float:
        rows, target = part
        labels = None if judged.labels is None else judged.labels[rows]
        return self.metric(Judged(target, judged.values.take(rows, axis=0), labels))

    def _jackknifed(self, judged: Judged, part: Part) -> float:
        weights = self.target.weights.copy()
        weights[part[0]] = 0
        return -(len(self._blocks) - 1) * self.metric(judged, weights)

    def gain(self, scores: Scores, over: Scores) -> tuple[float, float]:
        """The gain (positive is better), and the half-width of its paired 95% interval."""
        differences = self._replicates(scores) - self._replicates(over)
        differences = differences[~np.isnan(differences)]
        gain, count = self.metric.sign * (scores.pooled - over.pooled) + 0.0, len(differences)
        if count < 2:
            return gain, np.nan
        student = 1.96 + 2.372 / (count - 1) + 2.823 / (count - 1) ** 2 + 2.556 / (count - 1) ** 3
        return gain, float(student * differences.std(ddof=1) / count**0.5)

    def table(self, submitted: str | None) -> pd.DataFrame:
        models = self.ranked(models_only=True)
        ensembles = [s for s in self.ranked() if s.predictions.origin == "ensemble"]
        in_threads(
            self._replicates, [*models[:_MODELS_WITH_INTERVALS], *ensembles] if models else []
        )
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
