"""A trained model as a list of fits in the store, and the predictions that they add up to."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ensemble_cli.core.errors import RunError
from ensemble_cli.core.files import digest
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.store.fits import Store


@dataclass(frozen=True)
class StoredFit:
    """`split` is None for a fit on all rows. `share` is its weight in test predictions.
    `target` is the place of the one that it learnt, among several."""

    key: str
    split: int | None
    share: float
    target: int | None = None


@dataclass(frozen=True)
class StoredModel:
    name: str
    spec: dict[str, Any]  # as resolved.yaml shows it
    fits: list[StoredFit]
    columns: list[str]
    ingredients: dict[str, str]  # what its keys were made from, to explain a later retraining
    test: str | None  # the fingerprint of the test columns that it read
    seconds: float
    cut_short: bool
    details: dict[str, Any]  # round counts, importance, coefficients

    @property
    def identity(self) -> str:
        return digest([(fit.key, fit.share) for fit in self.fits], self.test)

    @property
    def is_recalled(self) -> bool:
        """From an earlier run, whose `folds` and `columns` are then among the details."""
        return "folds" in self.details

    @property
    def predicting(self) -> list[StoredFit]:
        return [fit for fit in self.fits if fit.share]

    def to_json(self) -> dict[str, Any]:
        return {"parts" if key == "fits" else key: value for key, value in asdict(self).items()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "StoredModel":
        fields = dict(record)
        return cls(fits=[StoredFit(**fit) for fit in fields.pop("parts")], **fields)

    def with_one_fit(self) -> "StoredModel":
        """For each target."""
        firsts = {fit.target: fit for fit in reversed(self.predicting)}
        fits = [replace(fit, share=float(fit is firsts[fit.target])) for fit in self.fits]
        return replace(self, fits=fits)

    def with_first_seed(self) -> "StoredModel":
        firsts = {(fit.split, fit.target): fit for fit in reversed(self.fits)}
        return replace(
            self, fits=[fit for fit in self.fits if fit is firsts[fit.split, fit.target]]
        )

    def values(self, store: Store, folds: Folds, width: int) -> tuple[Array, Array | None]:
        """Out of fold and on the test rows, of a model that is known to be whole."""
        oof, test = self.oof(store, folds, width), self.test_values(store)
        if oof is None or (test is None and self.test):
            raise RunError(f"The store lost a fit of {self.name} during the run. Run again.")
        return oof, test

    def oof(self, store: Store, folds: Folds, width: int) -> Array | None:
        """The mean over seeds and repeats, for every row; None if an entry is gone."""
        total, count = np.zeros((folds.labels.shape[1], width)), 0
        for fit in self.fits:
            if fit.split is not None:
                if (entry := store.entry(fit.key)) is None:
                    return None
                total[folds.held_out(fit.split), _columns(fit.target)] += entry.values
                count += not fit.target
        return total / (count / folds.count)

    def test_values(self, store: Store) -> Array | None:
        values = [self.test and store.test_values(fit.key, self.test) for fit in self.predicting]
        if any(own is None for own in values):
            return None
        fits = self.predicting
        return weighted_total([fit.share for fit in fits], values, [fit.target for fit in fits])


def _columns(target: int | None) -> slice:
    return slice(None) if target is None else slice(target, target + 1)


def weighted_total(shares: list[float], values: list[Any], targets: Sequence[int | None]) -> Array:
    """A model's prediction, from those of its fits."""
    totals: dict[int | None, Any] = {}
    for share, own, target in zip(shares, values, targets or [None] * len(shares), strict=True):
        totals[target] = totals.get(target, 0) + share * own
    return np.asarray(totals[None]) if None in totals else np.hstack(list(totals.values()))
