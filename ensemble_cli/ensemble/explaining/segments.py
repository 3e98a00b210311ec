"""The sets of rows, named by one column's values, on which the error is beyond doubt larger."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.ensemble.explaining.columns import Bins
from ensemble_cli.ensemble.explaining.errors import Errors
from ensemble_cli.ensemble.resampling import Blocks, Spread
from ensemble_cli.metrics import Judged, Metric

_LEAST_ROWS, _LEAST_SHARE, _MOST_SHARE = 20, 0.005, 0.6
_LEAST_GROUPS = 5
_LEAST_RATIO = 1.1
_FALSE_ALARM = 0.05  # the chance of any segment at all, where the errors are noise
_SAME_ROWS = 0.6  # of two segments' rows together, the share that is in both
_MOST, _MOST_OF_A_COLUMN, _MOST_CHECKED = 10, 2, 40
_COLUMNS = ["segment", "column", "rows", "share", "error", "elsewhere"]


def _mean(judged: Judged, weights: Array) -> float:
    return float(np.average(judged.values[:, 0], weights=weights))


_MEAN = Metric("mean", _mean, "value", False, ("regression",))


@dataclass(frozen=True)
class _Candidate:
    bins: Bins
    span: tuple[int, int]
    error: float
    elsewhere: float
    worth: float


class Segments:
    """Among `rows`, which are places in the scored rows."""

    def __init__(self, errors: Errors, folds: Folds, rows: Array, bins: list[Bins]) -> None:
        self.errors, self.rows, self.bins = errors, rows, bins
        self.sizes, target = errors.by_row[rows], errors.target.take(rows)
        self.weights, self.groups = target.weights, target.groups
        self.target = Target(Task("regression"), self.sizes, target.weight, target.groups)
        self.blocks = Blocks(self.target, folds.for_blending(folds.scored[rows]), _MEAN)
        self.terms = [self.weights > 0, self.weights**2]
        self.terms += [self.weights * self.sizes**power for power in range(3)]
        self.totals = np.sum(self.terms, axis=1, keepdims=True)

    def table(self) -> pd.DataFrame:
        found = [
            {
                "segment": own.bins.words(*own.span),
                "column": own.bins.column.name,
                "rows": int(inside.sum()),
                "share": float(inside.mean()),
                "error": own.error,
                "elsewhere": own.elsewhere,
                **self.errors.means(self.rows[inside]),
            }
            for own, inside in self._chosen()
        ]
        return pd.DataFrame(found) if found else pd.DataFrame(columns=_COLUMNS)

    def _chosen(self) -> list[tuple[_Candidate, Array]]:
        sums = [self._sums(bins) for bins in self.bins]
        bar = NormalDist().inv_cdf(1 - _FALSE_ALARM / (1 + sum(len(spans) for spans, _ in sums)))
        pairs = zip(self.bins, sums, strict=True)
        likely = (own for bins, pair in pairs for own in self._candidates(bins, *pair, bar))
        chosen: list[tuple[_Candidate, Array]] = []
        counts, checked = Counter[str](), 0
        for own in sorted(likely, key=lambda own: -own.worth):
            if len(chosen) == _MOST or checked == _MOST_CHECKED:
                break
            if counts[own.bins.column.name] == _MOST_OF_A_COLUMN:
                continue
            inside = own.bins.rows_in(*own.span)
            if not any(_repeats(own, inside, *other) for other in chosen):
                checked += 1
                if own.error - own.elsewhere > bar * self._noise_of_related_rows(own, inside):
                    chosen.append((own, inside))
                    counts[own.bins.column.name] += 1
        return chosen

    def _sums(self, bins: Bins) -> tuple[Array, Array]:
        """The spans that have a fitting number of rows, and each one's sum of each term."""
        first, last = bins.spans()
        running = np.array([np.r_[0, np.bincount(bins.codes, t).cumsum()] for t in self.terms])
        inside, rows = running[:, last + 1] - running[:, first], self.totals[0, 0]
        least = max(_LEAST_ROWS, _LEAST_SHARE * rows)
        most = min(_MOST_SHARE * rows, rows - least)
        kept = np.flatnonzero((inside[0] >= least) & (inside[0] <= most))
        return np.c_[first, last][kept], inside[:, kept]

    def _candidates(
        self, bins: Bins, spans: Array, sums: Array, bar: float
    ) -> Iterator[_Candidate]:
        """Those that stand out, were the rows unrelated."""
        error, variance, count = _moments(sums)
        elsewhere, others_variance, others = _moments(self.totals - sums)
        # A few rows may be alike by chance, so their own variance counts only where it is larger.
        noise = np.sqrt(np.maximum(variance, others_variance) / count + others_variance / others)
        worth = (error - elsewhere) / np.sqrt(1 / count + 1 / others)
        for at in np.flatnonzero(
            error > np.maximum(elsewhere + bar * noise, _LEAST_RATIO * elsewhere)
        ):
            yield _Candidate(bins, tuple(spans[at]), error[at], elsewhere[at], worth[at])

    def _noise_of_related_rows(self, own: _Candidate, inside: Array) -> float:
        """From each row's part in the difference, summed by group or by period."""
        if self.groups is not None and len(np.unique(self.groups[inside])) < _LEAST_GROUPS:
            return np.inf
        if self.groups is None and self.blocks.folds.times is None:
            return 0.0
        share = np.average(inside, weights=self.weights)
        ours, theirs = self.sizes - own.error, own.elsewhere - self.sizes
        parts = np.where(inside, ours / share, theirs / (1 - share))
        judged = Judged(replace(self.target, y=parts), parts[:, None])
        return Spread.of(self.blocks.replicates(judged)).error


def _moments(sums: Array) -> tuple[Array, Array, Array]:
    """The mean, the variance, and the number of equal rows that the weighted ones are worth."""
    _, squared_weights, weights, errors, squared_errors = sums
    mean = errors / weights
    return mean, (squared_errors / weights - mean**2).clip(0), weights**2 / squared_weights


def _repeats(own: _Candidate, inside: Array, other: _Candidate, theirs: Array) -> bool:
    both, either = np.count_nonzero(inside & theirs), np.count_nonzero(inside | theirs)
    return bool(both > (0 if own.bins is other.bins else _SAME_ROWS * either))
