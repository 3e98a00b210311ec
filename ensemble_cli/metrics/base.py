"""What a metric declares about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble_cli.core.predictions import Output, Predictions
from ensemble_cli.core.task import Array, Target, TaskKind
from ensemble_cli.metrics.definitions import Judged

Needs = Literal["probability", "score", "label", "top", "value"]


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[[Judged, Array], float]
    needs: Needs
    greater_is_better: bool
    tasks: tuple[TaskKind, ...]
    of_confusion: Callable[[Array], float] | None = None
    rewards_averaging: bool = True  # whether a mean of predictions scores at least as they do
    # What it ranks predictions by. Built-in members learn by that, and searches take shortcuts.
    loss: Literal["squared", "squared_log", "absolute", "log", "pairs", "errors", "other"] = "other"
    ordinal: bool = False  # the classes' order counts
    non_negative: bool = False
    top: int = 0  # K, for map@K

    @property
    def sign(self) -> int:
        """Multiplying a score by this makes greater better."""
        return 1 if self.greater_is_better else -1

    def suits(self, output: Output) -> bool:
        if self.needs in ("score", "top"):
            return output in ("probability", "score")
        return self.needs in ("label", output)

    def __call__(self, judged: Judged, weights: Array | None = None) -> float:
        weights = judged.target.weights if weights is None else weights
        return float(self.function(judged, weights)) if weights.any() else np.nan

    def score(self, predictions: Predictions, target: Target) -> float:
        """Blank when the predictions are not of a kind that this metric can judge."""
        return self(judge(predictions, target)) if self.suits(predictions.output) else np.nan


def judge(predictions: Predictions, target: Target) -> Judged:
    tuned = predictions.oof_labels is not None or predictions.threshold != 0.5
    return Judged(target, predictions.oof, predictions.decided_oof() if tuned else None)
