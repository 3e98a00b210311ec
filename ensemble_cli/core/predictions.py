"""The record in which everything meets: trained models, imported files and ensembles."""

from dataclasses import dataclass, replace
from typing import Literal

from ensemble_cli.core.combine import decide
from ensemble_cli.core.task import Array, Task

Output = Literal["probability", "score", "label", "value"]


def model_output(task: Task) -> Output:
    return "value" if task.is_regression else "probability"


@dataclass(frozen=True)
class Expected:
    """The score to expect on new rows, and its 95% interval."""

    score: float
    low: float
    high: float


@dataclass(frozen=True)
class Predictions:
    """`oof` covers the scored training rows, `test` the test rows; both are (rows, task.width).

    Labels are held as probabilities of 0 and 1. Where tuned cuts turn probabilities into
    labels, `oof_labels` and `test_labels` hold the class indices that result.
    """

    name: str
    oof: Array
    test: Array | None
    output: Output
    origin: Literal["trained", "stored", "files", "ensemble"]
    identity: str = ""  # changes whenever the values do
    other_folds: bool = False  # not known to have been made on the run's folds
    seconds: float = 0.0
    threshold: float = 0.5
    oof_labels: Array | None = None
    test_labels: Array | None = None
    flatters: bool = False  # other folds may have made its score too good

    def decided_oof(self, task: Task) -> Array:
        if self.oof_labels is not None:
            return self.oof_labels
        return decide(task.by_target(self.oof), self.threshold)

    def decided_test(self, task: Task) -> Array:
        assert self.test is not None
        if self.test_labels is not None:
            return self.test_labels
        return decide(task.by_target(self.test), self.threshold)

    def column(self, place: int) -> "Predictions":
        """Those of one of several targets."""
        test = None if self.test is None else self.test[:, [place]]
        return replace(self, oof=self.oof[:, [place]], test=test, oof_labels=None, test_labels=None)
