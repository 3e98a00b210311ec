"""A trained model as a list of fits in the store, and the predictions that they add up to."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ensemble_cli.core.files import digest
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.store.fits import Store
from ensemble_cli.task import Array


@dataclass(frozen=True)
class Part:
    """`split` is None for a fit on all rows. `share` is its weight in test predictions."""

    key: str
    split: int | None
    share: float


@dataclass(frozen=True)
class Member:
    name: str
    spec: dict[str, Any]  # as resolved.yaml shows it
    parts: list[Part]
    columns: list[str]
    ingredients: dict[str, str]  # what its keys were made from, to explain a later retraining
    test: str | None  # the fingerprint of the test columns that it read
    seconds: float
    cut_short: bool
    details: dict[str, Any]  # round counts, importance, coefficients

    @property
    def identity(self) -> str:
        return digest([(part.key, part.share) for part in self.parts], self.test)

    @property
    def predicting(self) -> list[Part]:
        return [part for part in self.parts if part.share]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Member":
        parts: dict[str, Any] = {"parts": [Part(**part) for part in record["parts"]]}
        return cls(**record | parts)

    def oof(self, store: Store, folds: Folds, width: int) -> Array | None:
        """The mean over seeds and repeats, for every row; None if an entry is gone."""
        total, fits = np.zeros((folds.labels.shape[1], width)), 0
        for part in self.parts:
            if part.split is not None:
                if (entry := store.entry(part.key)) is None:
                    return None
                total[folds.held_out(part.split)] += entry.values
                fits += 1
        return total / (fits / folds.count)

    def test_values(self, store: Store) -> Array | None:
        total = None
        for part in self.predicting:
            if self.test is None or (values := store.test_values(part.key, self.test)) is None:
                return None
            total = part.share * values + (0 if total is None else total)
        return total
