"""The record in which everything meets: trained models, imported files and ensembles."""

from dataclasses import dataclass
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
    other_folds: bool = False  # known to have been made on folds that are not the run's
    seconds: float = 0.0
    threshold: float = 0.5
    oof_labels: Array | None = None
    test_labels: Array | None = None

    def decided_oof(self) -> Array:
        return decide(self.oof, self.threshold) if self.oof_labels is None else self.oof_labels

    def decided_test(self) -> Array:
        assert self.test is not None
        return decide(self.test, self.threshold) if self.test_labels is None else self.test_labels
