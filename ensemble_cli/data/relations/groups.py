"""Rows that share a value with each other, but not with the test rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.data.evidence import (
    FEW_TEST_ROWS,
    Evidence,
    Likeness,
    Pair,
    excess,
    ranks,
    row_keys,
)
from ensemble_cli.data.relations import names
from ensemble_cli.parallel import in_threads
from ensemble_cli.task import Array

_CERTAIN = 6  # standard errors; new rows come in clumps, which the error does not count
MANY_GROUPS = 30
_MOST_EXAMINED = 12
_LEAST_MISMATCH = 0.02  # of the rows; fewer cannot move a score by much
_LEAST_WHOLE = 0.2
_LEVEL = 0.05  # mismatches that differ by less have one cause


@dataclass(frozen=True)
class Overlap:
    """The shares of training rows, and of test rows, whose value another training row has."""

    within: float
    across: float
    rows: int
    test_rows: int
    sizes: Array  # of the training file's groups
    new_values: int

    @classmethod
    def of(cls, train: Array, test: Array | None) -> "Overlap":
        counts = pd.Series(train).value_counts(sort=False)
        sizes, test = counts.to_numpy(), np.empty(0) if test is None else test[~np.isnan(test)]
        is_new, rows = counts.index.get_indexer(test) < 0, max(sizes.sum(), 1)
        across = 1 - is_new.mean() if len(test) else 0.0
        within = sizes[sizes > 1].sum() / rows
        return cls(within, across, rows, len(test), sizes, len(pd.unique(test[is_new])))

    @property
    def mismatch(self) -> float:
        return self.within - self.across

    @property
    def whole(self) -> float:
        """The share of groups to keep whole, for held-out rows to be as new as the test rows."""
        share = self.mismatch / self.within if self.within else 0.0
        return 1.0 if share >= 0.85 else round(share, 1)

    def differs(self, errors: float) -> bool:
        if self.test_rows < 5 or self.whole < _LEAST_WHOLE:
            return False
        return excess(self.within, self.rows, self.across, self.test_rows) > errors


def is_code(pair: Pair) -> bool:
    """Whether the column only names things. A new name tells a model nothing."""
    return pair.kind == "level" or (pair.kind == "number" and names.suggests_code(pair.name))


@dataclass(frozen=True)
class Grouping:
    pair: Pair  # with no name, whole rows
    overlap: Overlap

    @property
    def is_code(self) -> bool:
        return is_code(self.pair)

    @property
    def settings(self) -> dict[str, Any]:
        pair, whole = self.pair, self.overlap.whole
        is_useless = self.is_code and whole == 1 and self.overlap.test_rows
        kind = {"group": pair.name if is_useless or not pair.is_feature else [pair.name]}
        blanks = {"blanks": True} if np.isnan(pair.train).any() else {}
        return (kind | blanks if pair.name else {"duplicates": True}) | (
            {"whole": whole} if whole < 1 else {}
        )

    @property
    def why(self) -> str:
        name, within, across = self.pair.name, self.overlap.within, self.overlap.across
        shared = f"share their {name!r} with" if name else "repeat"
        found = f"{within:.0%} of the training rows {shared} another"
        if not self.overlap.test_rows:
            return f"{found} and have its outcome more often than by chance"
        return f"{found}, but {'only ' if across else ''}{across:.0%} of the test rows do"


def find_grouping(evidence: Evidence, codes_only: bool = False) -> Grouping | None:
    """The key in which random folds would differ most from the test file."""
    rows, columns = evidence.sample, [p for p in evidence.pairs if is_code(p) or not codes_only]
    glances = in_threads(lambda p: Grouping(p, Overlap.of(p.train[rows], p.test)), columns)
    pairs = [g.pair for g in sorted(filter(_is_suspect, glances), key=_preference)[:_MOST_EXAMINED]]
    if not codes_only and (features := [pair for pair in columns if pair.is_feature]):
        glance = _whole_rows(features, rows)
        if _is_suspect(Grouping(glance, _overlap(glance))):
            pairs.append(_whole_rows(features, slice(None)))
    examined = in_threads(lambda pair: Grouping(pair, _overlap(pair)), pairs)
    found = [grouping for grouping in examined if _holds(grouping, evidence)]
    largest = max((grouping.overlap.mismatch for grouping in found), default=0)
    level = (grouping for grouping in found if grouping.overlap.mismatch > largest - _LEVEL)
    return min(level, key=_preference, default=None)


def _overlap(pair: Pair) -> Overlap:
    return Overlap.of(pair.train, pair.test)


def _whole_rows(features: list[Pair], rows: Array | slice) -> Pair:
    tests = [pair.test for pair in features if pair.test is not None]
    train = row_keys(pair.train[rows] for pair in features)
    return Pair("", "number", train, row_keys(tests) if tests else None)


def _is_suspect(grouping: Grouping) -> bool:
    if grouping.pair.test is not None:
        return grouping.overlap.differs(_CERTAIN / 2)
    may_name = grouping.is_code or not grouping.pair.name
    return may_name and grouping.overlap.within > 0 and len(grouping.overlap.sizes) >= MANY_GROUPS


def _preference(grouping: Grouping) -> tuple[bool, bool, int]:
    """A code before whole rows, and those before a measurement. A hospital before its patients."""
    return not grouping.is_code, bool(grouping.pair.name), len(grouping.overlap.sizes)


def _holds(grouping: Grouping, evidence: Evidence) -> bool:
    pair, overlap, sizes = grouping.pair, grouping.overlap, grouping.overlap.sizes
    if overlap.mismatch * overlap.rows < _LEAST_MISMATCH * len(pair.train):
        return False
    if len(sizes) < 3 or sizes.max() > 0.6 * len(pair.train):
        return False
    if pair.test is None:
        return _shown_by_training(grouping, evidence)
    if not overlap.differs(_CERTAIN):
        return False
    is_many = len(sizes) >= MANY_GROUPS and overlap.new_values >= min(5, overlap.test_rows / 5)
    if not is_many and (overlap.whole < 1 or overlap.test_rows < FEW_TEST_ROWS):
        return False  # a level or two that training lacks
    if not pair.name or (is_many and grouping.is_code):
        return True
    likeness = Likeness.of(pair.train, evidence.truth)
    # A measurement that has drifted also has new values, but then near values are alike too.
    is_smooth = pair.kind == "number" and not grouping.is_code and likeness.near > likeness.same / 2
    return likeness.groups_are_alike and not is_smooth


def _shown_by_training(grouping: Grouping, evidence: Evidence) -> bool:
    """With no test rows to ask, new rows are taken to be new things."""
    pair, likeness = grouping.pair, Likeness.of(grouping.pair.train, evidence.truth)
    if not likeness.groups_are_alike:
        return False
    if not pair.name:
        return _are_copies(pair.train, evidence)
    if pair.kind == "number" and likeness.near > likeness.same / 2:
        return False  # a count, such as `per_user`
    return names.suggests_entity(pair.name) or _rows_resemble(pair, evidence)


def _are_copies(keys: Array, evidence: Evidence) -> bool:
    """Copies share their label. Rows of a few coarse columns also meet by chance, and then do so
    as often when each column is shuffled."""
    rows, random = evidence.sample, np.random.default_rng(0)
    shuffled = row_keys(random.permutation(p.train[rows]) for p in evidence.pairs if p.is_feature)
    by_chance, seen = (Overlap.of(own, None).within for own in (shuffled, keys[rows]))
    repeats = pd.DataFrame({"key": keys, "y": evidence.target.y})
    agreeing = repeats.duplicated().sum() / repeats["key"].duplicated().sum()
    return bool(by_chance < seen / 2 and agreeing > 0.9)


def _rows_resemble(pair: Pair, evidence: Evidence) -> bool:
    """Whether the rows of a group are alike in most other columns, as visits of a person are."""
    rows = evidence.sample
    others = [other for other in evidence.pairs if other is not pair and other.is_feature][:20]
    alike = [Likeness.of(pair.train[rows], ranks(o.train[rows])[:, None]).same for o in others]
    return len(alike) >= 3 and bool(np.median(alike) > 0.7)
