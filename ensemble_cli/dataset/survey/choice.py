"""The folds that mirror the test file, and what speaks against other folds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ensemble_cli.config.document import as_yaml
from ensemble_cli.config.schema import FoldSpec
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.folds import Folds, make_folds
from ensemble_cli.dataset.survey.clocks import plain_clocks
from ensemble_cli.dataset.survey.evidence import Evidence, excess
from ensemble_cli.dataset.survey.groups import Grouping, find_grouping
from ensemble_cli.dataset.survey.keys import MANY_GROUPS, Overlap
from ensemble_cli.dataset.survey.times import Future, Stretches, find_future, find_stretches

_FEWEST_ROWS = 30
_ROWS_FOR_MORE_FOLDS = range(400, 2500)  # with fewer, a tenth is too few to stop a booster on
_TOLERANCE = 0.25  # of the rows that could be known


@dataclass(frozen=True)
class Choice:
    spec: FoldSpec
    why: str  # empty if the config gave them
    caveat: str | None = None  # why the score may not hold
    overreach: float = 1.0  # how many times further ahead the test rows lie than held-out ones

    @property
    def is_plain(self) -> bool:
        return not (self.spec.group or self.spec.duplicates or self.spec.time)

    @property
    def text(self) -> str:
        """As a config has it."""
        settings = {"count": self.spec.count} | self.spec.changed()
        if len(settings) == 1:
            return str(self.spec.count)
        return as_yaml({key: _whole(value) for key, value in settings.items()}, True).strip()

    @property
    def line(self) -> str:
        return f"Chose `folds: {self.text}`: {self.why}." if self.why else ""


@dataclass(frozen=True)
class Relation:
    evidence: Evidence
    differs_beside: Callable[[str], bool]  # whether the files differ in other columns than this

    @cached_property
    def _found(self) -> tuple[Future | None, Stretches | None, Grouping | None]:
        if len(self.evidence.target) < _FEWEST_ROWS:
            return None, None, None
        clocks = list(plain_clocks(self.evidence))
        if future := find_future(clocks, self.evidence, self.differs_beside):
            # Later rows are new in every measurement and month, so only many names add to that.
            grouping = find_grouping(self.evidence, codes_only=True)
            is_many = grouping and len(grouping.overlap.sizes) >= MANY_GROUPS
            return future, None, grouping if is_many else None
        stretches = find_stretches(clocks, self.evidence)
        return None, stretches, None if stretches else find_grouping(self.evidence)

    def choose(self, base: FoldSpec, has_extra: bool = False) -> Choice:
        """`base` has the seed and, if --folds gave it, the count."""
        settings, why = self._mirror(base.count, "count" in base.model_fields_set)
        is_small = len(self.evidence.target) in _ROWS_FOR_MORE_FOLDS
        if is_small and not (settings or "count" in base.model_fields_set):
            settings, why = {"count": 10}, f"{why}; with so few rows, each fit needs nearly all"
        if has_extra and settings.keys() & {"group", "time"}:  # only training has been surveyed
            settings["blanks"] = True
        features = [pair.name for pair in self.evidence.pairs if pair.is_feature]
        if [settings.get("group")] == features:  # there must be something to learn from
            settings["group"] = features
        return Choice(FoldSpec.model_validate(base.changed() | settings), why)

    def _mirror(self, count: int, is_fixed: bool) -> tuple[dict[str, Any], str]:
        future, stretches, grouping = self._found
        if future and (timed := future.settings(count, is_fixed) or future.settings(count, False)):
            if grouping is None or not self._spans_periods(grouping, future, timed):
                return timed, future.why
            if _can_go_without(grouping, future, timed):
                return timed | grouping.settings, f"{future.why}; {grouping.why}"
        if stretches:
            return stretches.settings | {"count": min(count, stretches.count)}, stretches.why
        if grouping:
            groups = len(grouping.overlap.sizes)
            return grouping.settings | {"count": min(count, groups)}, grouping.why
        if future:
            return future.without_order(count)
        if self.evidence.has_test:
            return {}, "no time, group or repeat sets the test rows apart"
        return {}, "the training rows look independent"

    def _spans_periods(self, grouping: Grouping, future: Future, settings: dict[str, Any]) -> bool:
        """Whether time folds would know groups that the test rows do not."""
        known = _known_share(grouping.pair.train, _time_folds(future, settings))
        return self.evidence.has_test and known - grouping.overlap.across > _TOLERANCE / 2

    def objection(self, spec: FoldSpec, folds: Folds) -> str | None:
        """How the data contradicts the config's own folds."""
        future, stretches, grouping = self._found
        mirror = self.choose(FoldSpec())
        flatters = (
            (future and not _keep_times_apart(future.clock.train, folds))
            or (stretches and not _keep_times_apart(stretches.clock.train, folds))
            or (grouping and self._splits_groups(grouping, folds))
        )
        advice = f"`folds: {mirror.text}` mirrors the data; so does leaving the key out."
        if flatters and not mirror.is_plain and _kind(spec) != _kind(mirror.spec):
            return f"These folds may flatter: {mirror.why}. {advice}"
        if mirror.is_plain and not future and (why := self._too_strict(spec)):
            return f"These folds may be too strict: {why}. {advice}"
        return None

    def overreach(self, folds: Folds) -> float:
        future = self._found[0]
        if future is None or future.clock.test is None or folds.times is None:
            return 1.0
        times = future.clock.train
        training, held_out = _last_fold(folds, len(times))
        reach = np.fmax.reduce(times[held_out]) - np.fmax.reduce(times[training], initial=-np.inf)
        return max(float(future.reach / reach), 1.0) if reach > 0 else 1.0

    def _splits_groups(self, grouping: Grouping, folds: Folds) -> bool:
        overlap = grouping.overlap
        known = _known_share(grouping.pair.train, folds)
        return known - overlap.across > _TOLERANCE * overlap.mismatch + 0.01

    def _too_strict(self, spec: FoldSpec) -> str | None:
        pairs = {
            p.name.casefold(): p for p in self.evidence.pairs if p.is_prefix == bool(spec.prefix)
        }
        pair = pairs.get(str(spec.time or spec.group).casefold())
        if pair is None or pair.test is None or spec.backwards or spec.whole:
            return None
        if spec.time:
            share, found = float(np.mean(pair.test < np.nanmax(pair.train))), "are no later by"
        else:
            share, found = Overlap.of(pair.train, pair.test).across, "have a known"
        is_clear = share > 0.5 and excess(share, len(pair.test), 0, len(pair.train)) > 6
        return f"{share:.0%} of the test rows {found} {pair.name!r}" if is_clear else None


def _kind(spec: FoldSpec) -> dict[str, Any]:
    return spec.model_dump(exclude={"count", "seed", "repeats", "blanks"})


def _whole(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_whole, value))
    return int(value) if isinstance(value, float) and value % 1 == 0 else value


def _time_folds(future: Future, settings: dict[str, Any], groups: Array | None = None) -> Folds:
    times = np.nan_to_num(future.clock.train, nan=-np.inf)
    folds = make_folds(FoldSpec(**settings), len(times), times, times=times)
    return replace(folds, groups=groups)


def _can_go_without(grouping: Grouping, future: Future, settings: dict[str, Any]) -> bool:
    """Whether enough is left to learn from, once each period's own groups are left out."""
    folds, apart = (_time_folds(future, settings, g) for g in (None, grouping.pair.train))
    return all(len(apart.training(f)) > len(folds.training(f)) / 2 for f in range(folds.count))


def _last_fold(folds: Folds, rows: int) -> tuple[Array, Array]:
    training = folds.training(folds.count - 1)
    return training[training < rows], folds.held_out(folds.count - 1)


def _known_share(keys: Array, folds: Folds) -> float:
    training, held_out = _last_fold(folds, len(keys))
    return Overlap.of(keys[training], keys[held_out]).across


def _keep_times_apart(times: Array, folds: Folds) -> bool:
    """Whether a held-out row's neighbours in time are mostly held out with it."""
    is_held = np.zeros(len(times), dtype=bool)
    is_held[_last_fold(folds, len(times))[1]] = True
    shuffled = np.random.default_rng(0).permutation(len(times))
    ordered = is_held[shuffled[times[shuffled].argsort(kind="stable")]]
    return folds.times is not None or bool(ordered[1:][ordered[:-1]].mean() > 0.8)
