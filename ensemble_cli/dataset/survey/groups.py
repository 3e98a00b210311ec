"""Rows that share a value with each other, but not with the test rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.survey import names
from ensemble_cli.dataset.survey.evidence import (
    FEW_TEST_ROWS,
    Evidence,
    Likeness,
    Pair,
    are_whole,
    row_keys,
)
from ensemble_cli.dataset.survey.keys import (
    MANY_GROUPS,
    Overlap,
    as_renumbered,
    best_combination,
    combined,
    is_code,
    resemblance,
)
from ensemble_cli.dataset.survey.near_copies import near_copies

_CERTAIN = 6  # standard errors; new rows come in clumps, which the error does not count
_MOST_EXAMINED = 6
_MOST_RENUMBERED = 4
_SMALL_GROUP = 30  # rows
_LEAST_MISMATCH = 0.02  # of the rows; fewer cannot move a score by much
_LEVEL = 0.05  # mismatches that differ by less have one cause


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
        is_useless = (self.is_code and whole == 1 and self.overlap.test_rows) or not pair.is_feature
        group = pair.name if is_useless else list(pair.parts or [pair.name])
        settings = {"group": group, "prefix": pair.is_prefix} if pair.name else {"duplicates": True}
        more: dict[str, Any] = {"near": pair.radius, "blanks": pair.has_blanks}
        more |= {"whole": whole} if whole < 1 else {}
        return {key: value for key, value in (settings | more).items() if value}

    @property
    def why(self) -> str:
        name, within, across = self.pair.name, self.overlap.within, self.overlap.across
        what = " and ".join(map(repr, self.pair.parts or [name]))
        what = f"the start of their {what}" if self.pair.is_prefix else f"their {what}"
        shared = (
            f"share {what} with" if name else "all but repeat" if self.pair.radius else "repeat"
        )
        found = f"{within:.0%} of the training rows {shared} another"
        if not self.overlap.test_rows:
            return f"{found} and have its outcome more often than by chance"
        return f"{found}, but {'only ' if across else ''}{across:.0%} of the test rows do"


def find_grouping(evidence: Evidence, codes_only: bool = False) -> Grouping | None:
    """The key in which random folds would differ most from the test file."""
    found = _holding(_suspects(evidence, codes_only), evidence)
    is_settled = codes_only or any(grouping.overlap.whole == 1 for grouping in found)
    for search in () if is_settled else (best_combination, near_copies):
        keys = [key] if (key := search(evidence)) else []
        if whole := [g for g in _holding(keys, evidence) if g.overlap.whole == 1]:
            found += whole
            break
    largest = max((grouping.overlap.mismatch for grouping in found), default=0)
    level = (grouping for grouping in found if grouping.overlap.mismatch > largest - _LEVEL)
    return min(level, key=_preference, default=None)


def _suspects(evidence: Evidence, codes_only: bool) -> list[Pair]:
    """By a glance at a sample."""
    rows, columns = evidence.sample, [p for p in evidence.pairs if is_code(p) or not codes_only]
    people = [pair for pair in columns if names.suggests_code(pair.name) and not pair.is_prefix]
    renumbered = {pair.name: as_renumbered(pair, evidence) for pair in people[:_MOST_RENUMBERED]}
    columns = [p if p.is_prefix else renumbered.get(p.name, p) for p in columns]
    glances = in_threads(lambda p: Grouping(p, Overlap.of(p.train[rows], p.test)), columns)
    pairs = [g.pair for g in sorted(filter(_is_suspect, glances), key=_preference)[:_MOST_EXAMINED]]
    features = [] if codes_only else [pair for pair in columns if pair.is_feature]
    if features and _is_suspect(_grouping(combined(features, rows, named=False))):
        pairs.append(combined(features, slice(None), named=False))
    return pairs


def _holding(pairs: list[Pair], evidence: Evidence) -> list[Grouping]:
    return [grouping for grouping in in_threads(_grouping, pairs) if _holds(grouping, evidence)]


def _grouping(pair: Pair) -> Grouping:
    return Grouping(pair, Overlap.of(pair.train, pair.test))


def _is_suspect(grouping: Grouping) -> bool:
    if grouping.pair.test is not None:
        return grouping.overlap.differs(_CERTAIN / 2)
    is_whole = grouping.pair.kind == "number" and are_whole(grouping.pair.train)
    may_name = grouping.is_code or is_whole
    return may_name and grouping.overlap.within > 0 and len(grouping.overlap.sizes) >= MANY_GROUPS


def _preference(grouping: Grouping) -> tuple[bool, bool, bool, int]:
    """A code before whole rows, and those before a measurement. A hospital before its patients."""
    name, is_code = grouping.pair.name, grouping.is_code
    is_named = is_code or name.lower().endswith("id")  # `schoolid`, and not its `size`
    return not is_code, bool(name), not is_named, len(grouping.overlap.sizes)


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
    is_smooth = pair.kind == "number" and not grouping.is_code and likeness.is_smooth
    return likeness.groups_are_alike and not is_smooth


def _shown_by_training(grouping: Grouping, evidence: Evidence) -> bool:
    """With no test rows to ask, new rows are taken to be new things."""
    pair, likeness = grouping.pair, Likeness.of(grouping.pair.train, evidence.truth)
    if not likeness.groups_are_alike:
        return False
    if not pair.name:
        return _are_copies(pair.train, evidence)
    if pair.kind == "number" and likeness.is_smooth:
        return False  # a count, such as `per_user`
    are_small = np.median(grouping.overlap.sizes) <= _SMALL_GROUP and grouping.overlap.within > 0.5
    least = 0.25 if are_small and likeness.same > 0.25 else 0.7
    return names.suggests_entity(pair.name) or resemblance(pair, evidence) > least


def _are_copies(keys: Array, evidence: Evidence) -> bool:
    """Copies share their label. Rows of a few coarse columns also meet by chance, and then do so
    as often when each column is shuffled."""
    rows, random = evidence.sample, np.random.default_rng(0)
    shuffled = row_keys(random.permutation(p.train[rows]) for p in evidence.pairs if p.is_feature)
    by_chance, seen = (Overlap.of(own, None).within for own in (shuffled, keys[rows]))
    repeats = pd.DataFrame({"key": keys, "y": evidence.target.y})
    agreeing = repeats.duplicated().sum() / repeats["key"].duplicated().sum()
    return bool(by_chance < seen / 2 and agreeing > 0.9)
