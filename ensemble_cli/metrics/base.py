"""What a metric declares about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble_cli.core.predictions import Output, Predictions
from ensemble_cli.core.task import Array, Target, TaskKind
from ensemble_cli.metrics.definitions import Judged

Needs = Literal["probability", "score", "label", "top", "value"]
Loss = Literal[
    "squared", "squared_log", "absolute", "relative", "median", "quantile",
    "log", "pairs", "errors", "kappa", "other",
]  # fmt: skip


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[[Judged, Array], float]
    needs: Needs
    greater_is_better: bool
    tasks: tuple[TaskKind, ...]
    of_confusion: Callable[[Array], float] | None = None
    loss: Loss = "other"  # exactly what it ranks predictions by, so searches may take shortcuts
    aim: Loss | None = None  # what it is most like, where that is not its loss
    quantile: float = 0.5
    whole: bool = False  # values are rounded, as they will be submitted
    ordinal: bool = False  # the classes' order counts
    non_negative: bool = False
    listed: bool = True  # metrics.csv has it under any metric
    top: int = 0  # K, for map@K

    @property
    def sign(self) -> int:
        """Multiplying a score by this makes greater better."""
        return 1 if self.greater_is_better else -1

    @property
    def steering(self) -> Loss:
        """What built-in members learn by."""
        return self.aim or self.loss

    @property
    def rewards_averaging(self) -> bool:
        """Whether a mean of predictions scores at least as they do."""
        return self.steering != "median"

    def suits(self, output: Output) -> bool:
        if self.needs in ("score", "top"):
            return output in ("probability", "score")
        return self.needs in ("label", output)

    def __call__(self, judged: Judged, weights: Array | None = None) -> float:
        if judged.target.task.targets:
            scores = [score for score in self.by_target(judged, weights) if not np.isnan(score)]
            return float(np.mean(scores)) if scores else np.nan
        judged = judged.rounded if self.whole else judged
        weights = judged.target.weights if weights is None else weights
        return float(self.function(judged, weights)) if weights.any() else np.nan

    def by_target(self, judged: Judged, weights: Array | None = None) -> list[float]:
        target = judged.target
        if weights is None or weights is target.weights:
            return [self(own) for own in judged.each]
        known = np.ones(len(judged.each)) if target.known is None else target.known.T
        return [self(own, weights * rows) for own, rows in zip(judged.each, known, strict=True)]

    def perfect(self, target: Target) -> float:
        return self(Judged(target, target.as_prediction()))

    def score(self, predictions: Predictions, target: Target) -> float:
        """Blank when the predictions are not of a kind that this metric can judge."""
        return self(judge(predictions, target)) if self.suits(predictions.output) else np.nan


def judge(predictions: Predictions, target: Target) -> Judged:
    tuned = predictions.oof_labels is not None or predictions.threshold != 0.5
    return Judged(target, predictions.oof, predictions.decided_oof(target.task) if tuned else None)
