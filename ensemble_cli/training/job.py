"""One (model, fold) job, as it travels to a worker and back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Array
from ensemble_cli.models import specs
from ensemble_cli.training.pseudo_labels import PseudoLabels


@dataclass(frozen=True)
class Job:
    spec: ModelSpec
    columns: list[str]
    split: int | None  # None fits on all rows
    seed: int
    folder: Path
    rounds: int | None = None
    last_round: int | None = None
    predict_test: bool = True
    keep_model: bool = True
    model: bytes | None = None  # given when only test predictions are wanted
    feature_key: str | None = None  # set when other jobs need the same generated features
    seconds: float | None = None
    threads: int = 1
    gpu: int | None = None
    target: int | None = None  # among several
    pseudo_labels: PseudoLabels | None = None
    stops_blind: bool = False  # early stopping may not watch the held-out rows

    @property
    def wants_gpu(self) -> bool:
        return specs.innermost(self.spec).device == "cuda" and self.model is None


@dataclass(frozen=True)
class Result:
    held_out: Array | None = None
    test: Array | None = None
    model: bytes | None = None
    cut_at: int | None = None
    about: dict[str, Any] = field(default_factory=dict)


class JobError(Exception):
    """The model raised an error, which is carried as text: it may not survive pickling."""
