"""Columns that, alone, all but determine the target, and those of them that only training has."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array, sample_of
from ensemble_cli.dataset.survey.evidence import FEW_TEST_ROWS, Evidence, Pair, excess
from ensemble_cli.dataset.survey.names import suggests_time

ONE_WAY = "its test values all point to one outcome"
_ALL_BUT = 0.97
_ROWS = 20_000
_STUCK = 0.8  # of the test rows
_TEXT_ROWS = 1000
_PLACEHOLDERS = (0, -1, -99, -999, -9999)


def giveaways(evidence: Evidence) -> list[str]:
    features = (pair for pair in evidence.pairs if pair.is_feature)
    return [pair.name for pair in features if _Lookup.of(pair, evidence).explained > _ALL_BUT]


def leaks(evidence: Evidence) -> dict[str, str]:
    """The columns that tell the target in training and cannot in the test file, and why not."""
    tested = [pair for pair in evidence.pairs if pair.test is not None and not pair.is_prefix]
    reasons = in_threads(lambda pair: _cannot_tell(pair, evidence), tested)
    found = {pair.name: why for pair, why in zip(tested, reasons, strict=True) if why}
    leaves_some = any(pair.is_feature and pair.name not in found for pair in evidence.pairs)
    return found if leaves_some else {}


def _cannot_tell(pair: Pair, evidence: Evidence) -> str | None:
    assert pair.test is not None
    if len(pair.test) < FEW_TEST_ROWS:
        return None
    counts = pd.Series(pair.test).value_counts(dropna=False)
    usual, share = counts.index[0], counts.iloc[0] / len(pair.test)
    if share < _STUCK:
        if _has_other_words(pair, evidence):
            return "the test rows have other levels"
        return ONE_WAY if _points_one_way(pair, evidence) else None
    train = pair.train[evidence.sample]
    before = float(np.mean(np.isnan(train) if np.isnan(usual) else train == usual))
    # A column that is seldom filled is blank in a few test rows by chance.
    is_stuck = (
        1 - share < (1 - before) / 4 and excess(share, len(pair.test), before, len(train)) > 4
    )
    if not (is_stuck and _tells_too_much(pair, usual, before, evidence)):
        return None
    if pair.parts:
        return f"the test rows lack its word {pair.parts[0]!r}"
    held = "blank" if np.isnan(usual) else f"{usual:g}" if pair.kind == "number" else "one value"
    return f"it is {held} in {share:.0%} of the test rows"


def _tells_too_much(pair: Pair, usual: float, before: float, evidence: Evidence) -> bool:
    """The test rows may just be those of one shop, or of two weeks with no promotion. Then
    training has ordinary rows with that value, and the column is needed."""
    train = pair.train[evidence.sample]
    is_number, varies = pair.kind == "number", len(pd.unique(train)) > len(train) / 10
    is_placeholder = np.isnan(usual) or (is_number and (usual in _PLACEHOLDERS or varies))
    if not np.isnan(usual) and (pair.kind == "date" or suggests_time(pair.name)):
        return False
    lookup, is_regression = _Lookup.of(pair, evidence, usual), evidence.target.task.is_regression
    if before < 0.05:
        is_new_word = pair.kind == "level" and not before
        least = 0.02 if is_placeholder else 0.8 if is_regression else 0.5
        return (is_placeholder or is_new_word) and lookup.explained > least
    there = evidence.truth[evidence.sample][np.isnan(train) if np.isnan(usual) else train == usual]
    is_settled = there.var(axis=0).sum() < (0.02 if is_regression else 0.25)
    if is_settled and lookup.explained > 0.3:
        return is_placeholder or not is_regression
    return is_placeholder and not is_regression and lookup.decided > 0.1


def _has_other_words(pair: Pair, evidence: Evidence) -> bool:
    """Such as `open` and `in review`, where training has `paid` and `default`."""
    assert pair.test is not None
    if pair.kind != "level" or evidence.target.task.is_regression:
        return False
    levels = pd.unique(pair.train[evidence.sample])
    is_new = len(levels) < 30 and np.isin(pair.test, levels).mean() < 1 - _STUCK
    return bool(is_new) and _Lookup.of(pair, evidence).explained > 0.7


def telling_words(train: pd.DataFrame, test: pd.DataFrame, evidence: Evidence) -> Iterator[Pair]:
    """For each column of text, whether a row has the word that tells most about the target."""
    rows = sample_of(len(train), _TEXT_ROWS)
    for name, texts in train.select_dtypes("str").items():
        if word := _telling_word(texts.take(rows), evidence.truth[rows]):
            both = texts, test[name].take(sample_of(len(test), _ROWS))
            flags = [own.str.contains(word, regex=False).to_numpy(float) for own in both]
            yield Pair(str(name), "number", flags[0], flags[1], parts=(word,))


def _telling_word(texts: pd.Series, truth: Array) -> str | None:
    words = texts.reset_index(drop=True).str[:500].str.split().explode().rename("word")
    uses = words.reset_index().drop_duplicates().dropna()
    by_word = pd.DataFrame(truth[uses["index"]]).groupby(uses["word"].array)
    counts = by_word.size()
    explained = (by_word.sum() ** 2).sum(axis=1) / (counts * (len(texts) - counts + 1))
    return str(explained.idxmax()) if explained.max() > 0.2 else None


def _points_one_way(pair: Pair, evidence: Evidence) -> bool:
    """As a row number does, if the training file is sorted by its target."""
    assert pair.test is not None
    if pair.kind != "number" or suggests_time(pair.name):
        return False
    middle = pd.Series(pair.train[evidence.sample]).dropna().median()
    if 0.02 < np.mean(pair.test > middle) < 0.98:
        return False
    is_counter = bool((np.diff(pair.train) == 1).all())
    if evidence.target.task.is_regression and not is_counter:
        return False  # a trend may well go on
    lookup = _Lookup.of(pair, evidence)
    is_exact = not evidence.target.task.is_regression or np.diff(evidence.target.y).min() >= 0
    return is_exact and lookup.explained > 0.9 and lookup.spread(pair.test) < 0.05


@dataclass(frozen=True)
class _Lookup:
    """The mean target at each level of a column, or in each range of it."""

    edges: Array
    bins: Array
    truth: Array

    @classmethod
    def of(cls, pair: Pair, evidence: Evidence, special: float = np.nan) -> "_Lookup":
        rows = evidence.glance
        values = pair.train[rows]
        ordered = np.sort(values[~np.isnan(values)])
        edges = np.unique(ordered)
        if pair.kind != "level" and len(edges) > 20:
            edges = np.unique([*ordered[:: max(20, len(ordered) // 100)], special])
        return cls(edges, _bins(values, edges), evidence.truth[rows])

    @property
    def _guesses(self) -> Array:
        """For each row, the mean of the other rows in its bin."""
        sums = np.column_stack([np.bincount(self.bins, column) for column in self.truth.T])
        others = np.bincount(self.bins)[self.bins, None] - 1
        return (sums[self.bins] - self.truth) / np.maximum(others, 1)

    @property
    def explained(self) -> float:
        return float(1 - ((self.truth - self._guesses) ** 2).sum() / self._total)

    @property
    def decided(self) -> float:
        """The part of the variance in bins that hold one outcome alone."""
        is_exact = np.abs(self.truth - self._guesses).max(axis=1) < 0.1
        return float((self.truth[is_exact] ** 2).sum() / self._total)

    @property
    def _total(self) -> float:
        return float((self.truth**2).sum()) or np.inf

    def spread(self, values: Array) -> float:
        """The variance of what the column says of these values; 1 is the target's own."""
        means = pd.DataFrame(self.truth).groupby(self.bins).mean()
        return float(means.reindex(_bins(values, self.edges), method="nearest").var().sum())


def _bins(values: Array, edges: Array) -> Array:
    """An edge has a bin to itself where it is a common value, such as 0."""
    bins = np.where(np.isnan(values), 0, 2 * edges.searchsorted(values) + 1)
    is_edge = np.isin(values, edges)
    is_common = np.bincount(bins[is_edge], minlength=bins.max() + 1) > 1
    return bins + (is_edge & is_common[bins])
