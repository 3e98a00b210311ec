"""The values by which rows may belong together, and how far the two files share them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from ensemble_cli.core.task import Array
from ensemble_cli.dataset.survey import names
from ensemble_cli.dataset.survey.evidence import Evidence, Likeness, Pair, excess, ranks, row_keys

MANY_GROUPS = 30
_LEAST_WHOLE = 0.2
_COMBINED_COLUMNS = 10
_COMPARED_COLUMNS = 12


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
    is_named = pair.kind == "number" and not pair.parts and names.suggests_code(pair.name)
    return pair.kind == "level" or is_named


def combined(columns: list[Pair], rows: Array | slice, named: bool = True) -> Pair:
    """Several columns as one key. With no name, it stands for whole rows."""
    tests = [pair.test for pair in columns if pair.test is not None]
    train, parts = row_keys(pair.train[rows] for pair in columns), tuple(p.name for p in columns)
    key = Pair("", "number", train, row_keys(tests) if tests else None)
    has_gaps = named and any(pair.has_blanks for pair in columns)
    return replace(key, name=" and ".join(parts), parts=parts, has_gaps=has_gaps) if named else key


def best_combination(evidence: Evidence) -> Pair | None:
    """Two or three columns that are new together, such as a site and its plot, though not alone."""
    rows = evidence.glance
    columns = sorted(_repeating(evidence, rows), key=lambda found: -found[0])
    pairs = [pair for _, pair in columns[:_COMBINED_COLUMNS]]

    def newness(parts: tuple[Pair, ...]) -> float:
        key = combined(list(parts), rows)
        overlap = Overlap.of(key.train, key.test)
        return overlap.mismatch if overlap.differs(3) else 0.0

    best: tuple[Pair, ...] = max(combinations(pairs, 2), key=newness, default=())
    if not (best and newness(best)):
        return None
    others = (pair for pair in pairs if pair.name not in {own.name for own in best})
    longer = max(((*best, pair) for pair in others), key=newness, default=best)
    return combined(list(longer if newness(longer) > newness(best) + 0.03 else best), slice(None))


def _repeating(evidence: Evidence, rows: Array) -> Iterator[tuple[int, Pair]]:
    """With their numbers of values. One that has left its range makes every combination new."""
    for pair in evidence.pairs[:200]:
        if (
            pair.is_feature
            and pair.test is not None
            and len(seen := pd.unique(pair.train[rows])) > 2
        ):
            is_inside = (pair.test >= np.nanmin(seen)) & (pair.test <= np.nanmax(seen))
            if len(seen) < 0.9 * len(rows) and is_inside.mean() > 0.95:
                yield len(seen), pair


def _others(pair: Pair, evidence: Evidence) -> list[Pair]:
    others = (other for other in evidence.pairs if other.name != pair.name and other.is_feature)
    return list(others)[:_COMPARED_COLUMNS]


def resemblance(pair: Pair, evidence: Evidence) -> float:
    """How alike a group's rows are in the other columns, as the visits of one person are."""
    rows, others = evidence.sample, _others(pair, evidence)
    alike = [Likeness.of(pair.train[rows], ranks(o.train[rows])[:, None]).same for o in others]
    return float(np.median(alike)) if len(alike) >= 3 else 0.0


def as_renumbered(pair: Pair, evidence: Evidence) -> Pair:
    """With all its test values new, if the test file only uses the same codes for other things."""
    rows = evidence.glance
    others = [other for other in _others(pair, evidence) if other.test is not None]
    if pair.test is None or len(others) < 3 or len(pd.unique(pair.train[rows])) < MANY_GROUPS:
        return pair
    train = pd.DataFrame({other.name: other.train[rows] for other in others})
    test = pd.DataFrame({other.name: other.test for other in others})
    usual = train.groupby(pair.train[rows]).first().reindex(pair.test).reset_index(drop=True)
    if usual.notna().any(axis=1).sum() < 100:
        return pair
    with np.errstate(all="ignore"):
        across = usual.corrwith(test).abs().fillna(1).median()
    if across < 0.15 and resemblance(pair, evidence) > 0.4:
        return replace(pair, test=-1 - np.abs(pair.test) - np.abs(np.nanmin(pair.train)))
    return pair
