"""Which rows each fit learns from, and which it predicts."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from ensemble_cli.config.schema import FoldSpec
from ensemble_cli.core.errors import SettingError, counted
from ensemble_cli.core.files import digest
from ensemble_cli.core.task import Array

UNSCORED = -1
_GOES_WITH = {
    "whole": ("group", "duplicates"),
    "near": ("duplicates",),
    "span": ("group",),
    "prefix": ("group",),
    "horizon": ("time",),
    "backwards": ("time",),
    "gap": ("horizon",),
    "series": ("horizon",),
}
_STRAYS = 0.001  # of the rows


@dataclass(frozen=True)
class Folds:
    """`labels` is (repeats, rows): the fold that predicts each row, or UNSCORED.

    A split is one fold of one repeat. With `times`, a fit learns from earlier rows only, up to
    `gap` before its fold. The last `extra` rows stay out of a fit if their number in `twins` is
    that of a held-out row. Only a fit on all rows learns from those that are `withheld`.
    """

    labels: Array
    count: int
    times: Array | None = None
    groups: Array | None = None
    gap: float = 0.0
    twins: Array | None = None
    extra: int = 0
    withheld: Array | None = None

    @property
    def splits(self) -> range:
        return range(len(self.labels) * self.count)

    @property
    def keep_rows_apart(self) -> bool:
        """Whether a score on random folds would flatter, because rows are related."""
        return self.times is not None or self.groups is not None

    @cached_property
    def scored(self) -> Array:
        return np.flatnonzero(self.labels[0] != UNSCORED)

    @cached_property
    def fingerprints(self) -> list[str]:
        """One for each split."""
        apart: list[object] = [self.times, self.groups, self.gap, self.twins]
        apart += [] if self.withheld is None else [self.withheld]
        repeats = [digest(labels, *apart) for labels in self.labels]
        return [digest(repeat, fold) for repeat in repeats for fold in range(self.count)]

    def held_out(self, split: int) -> Array:
        repeat, fold = divmod(split, self.count)
        return np.flatnonzero(self.labels[repeat] == fold)

    def training(self, split: int | None) -> Array:
        """The rows to learn from, oldest first if there are times. None means all rows."""
        allowed = np.ones(self.labels.shape[1], dtype=bool)
        if split is not None:
            held_out = self.held_out(split)
            allowed[held_out] = False
            if self.times is not None:
                allowed &= self.times < self.times[held_out].min() - self.gap
            if self.groups is not None:  # extra or earlier rows may share a group with the fold
                allowed &= ~np.isin(self.groups, self.groups[held_out])
            if self.twins is not None:
                allowed[-self.extra :] &= ~np.isin(self.twins[-self.extra :], self.twins[held_out])
            if self.withheld is not None:
                allowed[self.withheld] = False
        rows = np.flatnonzero(allowed)
        return rows if self.times is None else rows[self.times[rows].argsort(kind="stable")]

    def pairs(self) -> Iterator[tuple[Array, Array]]:
        return ((self.training(split), self.held_out(split)) for split in self.splits)

    def for_blending(self, rows: Array | None = None) -> "Folds":
        """The first repeat over the scored rows, on which rules are cross-fitted."""
        rows = self.scored if rows is None else rows
        times = None if self.times is None else self.times[rows]
        return Folds(self.labels[:1, rows], self.count, times)

    def in_pairs(self) -> "Folds":
        """One split for each pair of the first repeat's folds, which holds out both."""
        held = [np.isin(self.labels[0], pair) for pair in combinations(range(self.count), 2)]
        return replace(self, labels=np.where(held, 0, UNSCORED).astype(np.int16), count=1)

    def same_as(self, other: Array) -> bool:
        """Whether `other` divides the scored rows as the first repeat does, by any numbering."""
        theirs = np.unique(other, return_inverse=True)[1]
        pairs = np.unique(theirs * self.count + self.labels[0, self.scored])
        return len(pairs) == self.count == theirs.max() + 1


def make_folds(
    spec: FoldSpec,
    rows: int,
    strata: Array,
    groups: Array | None = None,
    times: Array | None = None,
    given: Array | None = None,
) -> Folds:
    """Folds for the first `rows` rows; any later ones are extra, and never scored.

    `groups`, `times` and `given` hold the group, time and fold columns, as `spec` asks.
    """
    random, count, each = np.random.RandomState(spec.seed), spec.count, range(spec.repeats)
    if given is not None:
        repeats = [_from_column(given)]
    elif times is not None and spec.horizon:
        lengths = spec.horizon if isinstance(spec.horizon, list) else [spec.horizon] * count
        repeats = [_by_horizon(times[:rows], lengths)]
    elif times is not None:
        repeats = [_by_time(times[:rows], count)]
    elif groups is not None:
        repeats = [_grouped(groups[:rows], strata[:rows], count, random) for _ in each]
    else:
        repeats = [_stratified(strata[:rows], count, random) for _ in each]
    labels = np.full((len(repeats), len(strata)), UNSCORED, dtype=np.int16)
    labels[:, :rows] = repeats
    if "count" in spec.model_fields_set and labels.max() + 1 != count:
        source = "column" if spec.column else "horizon"
        problem = f"is {count}, but folds.{source} has {labels.max() + 1} folds. Remove one."
        raise SettingError(("folds", "count"), problem)
    folds = Folds(labels, int(labels.max()) + 1, times, groups, spec.gap or 0.0)
    if spec.horizon and not all(len(folds.training(fold)) for fold in folds.splits):
        problem = "leave a fold no rows to learn from. Use fewer, or a shorter horizon or gap."
        raise SettingError(("folds",), problem)
    return folds


def check_folds(spec: FoldSpec, rows: int) -> None:
    kinds = [key for key in ("group", "duplicates", "time", "column") if getattr(spec, key)]
    if len(kinds) > 1 and not (kinds == ["group", "time"] and spec.horizon):
        raise SettingError(("folds",), f"has both {kinds[0]} and {kinds[1]}. Keep one.")
    if (spec.time or spec.column) and (spec.repeats > 1 or spec.stratify):
        problem = f"with `{kinds[-1]}` are fixed, so they take no repeats or stratify. Remove it."
        raise SettingError(("folds",), problem)
    for key, needed in _GOES_WITH.items():
        if getattr(spec, key) is not None and not any(getattr(spec, other) for other in needed):
            raise SettingError(("folds", key), f"needs `{needed[0]}` too. Add that, or remove it.")
    if rows < spec.count and not spec.column:
        problem = f"is {spec.count}, but the data has {counted(rows, 'row')}. Use fewer folds."
        raise SettingError(("folds", "count"), problem)


def _stratified(strata: Array, count: int, random: np.random.RandomState) -> Array:
    """scikit-learn's shuffled StratifiedKFold, or KFold for one stratum, draw for draw.

    Written out because importing scikit-learn would double the time of a run that trains nothing.
    """
    folds = np.empty(len(strata), dtype=np.int16)
    _, first_rows, sizes = np.unique(strata, return_index=True, return_counts=True)
    if len(sizes) == 1:
        folds[random.permutation(len(strata))] = np.sort(np.arange(len(strata)) % count)
        return folds
    members = np.split(strata.argsort(kind="stable"), sizes.cumsum()[:-1])
    dealt = 0
    for stratum in first_rows.argsort():
        hand = np.sort(np.arange(dealt, dealt + sizes[stratum]) % count)
        folds[members[stratum]] = random.permutation(hand)
        dealt += sizes[stratum]
    return folds


def _grouped(groups: Array, strata: Array, count: int, random: np.random.RandomState) -> Array:
    """Deals groups, largest first, to the fold that has least of the group's rarest stratum."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < count:
        problem = f"has {counted(len(sizes), 'group')}, too few for {count} folds. Use fewer."
        raise SettingError(("folds", "group"), problem)
    _, stratum_of, frequency = np.unique(strata, return_inverse=True, return_counts=True)
    rarest = np.full(len(sizes), len(frequency))
    np.minimum.at(rarest, group_of, frequency.argsort().argsort()[stratum_of])
    order = np.lexsort((random.permutation(len(sizes)), -sizes, rarest))
    fold_of, totals = np.empty(len(sizes), dtype=np.int16), [0] * count
    for batch in np.split(order, np.flatnonzero(np.diff(rarest[order])) + 1):
        heap = sorted((0, totals[fold], fold) for fold in range(count))
        dealt = []
        for size in sizes[batch].tolist():
            held, total, fold = heap[0]
            dealt.append(fold)
            heapq.heapreplace(heap, (held + size, total + size, fold))
        fold_of[batch] = dealt
        for _, total, fold in heap:
            totals[fold] = total
    return fold_of[group_of]


def _by_time(times: Array, count: int) -> Array:
    """`count` + 1 periods of about equal size; the first is only ever learnt from."""
    _, moment_of, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(sizes) <= count:
        problem = f"has {len(sizes)} distinct times; {count} folds need {count + 1}. Use fewer."
        raise SettingError(("folds", "time"), problem)
    steps = np.arange(1, count + 1)
    starts = (sizes.cumsum() - sizes / 2).searchsorted(steps * len(times) / (count + 1))
    # One crowded moment must not leave a period empty.
    starts = np.maximum.accumulate(np.clip(starts - steps, 0, len(sizes) - count - 1)) + steps
    return starts.searchsorted(moment_of, side="right") - 1


def period_starts(ordered: Array, lengths: list[float]) -> Array:
    """Where the last periods, of these lengths, start among sorted times.

    Stretches with no rows are passed over, and a few stray rows join the period before them.
    """
    starts = [len(ordered)]
    for length in reversed(lengths):
        start = starts[0]
        while start and starts[0] - start <= _STRAYS * len(ordered):
            end = ordered[start - 1]
            first = ordered.searchsorted(end - length * (1 - 1e-9), "right")
            start = int(min(first, ordered.searchsorted(end)))
        starts.insert(0, start)
    return np.array(starts[:-1])


def _by_horizon(times: Array, lengths: list[float]) -> Array:
    """All before the first period is only learnt from."""
    ordered = np.sort(times)
    if not (starts := period_starts(ordered, lengths)).all():
        problem = f"is too long for {len(lengths)} folds and rows before them. Shorten it."
        raise SettingError(("folds", "horizon"), problem)
    return ordered[starts].searchsorted(times, side="right") - 1


def _from_column(values: Array) -> Array:
    """As in scikit-learn's PredefinedSplit, -1 marks rows that are in every fit."""
    scored = values != UNSCORED
    names, index = np.unique(values[scored], return_inverse=True)
    if not 2 <= len(names) <= 1000:
        problem = f"has {counted(len(names), 'distinct value')}. It needs 2 to 1,000."
        raise SettingError(("folds", "column"), problem)
    folds = np.full(len(values), UNSCORED)
    folds[scored] = index
    return folds
