"""Test rows that lie later than the training rows, or in stretches of time between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_cli.dataset.folds import period_starts
from ensemble_cli.dataset.survey import names
from ensemble_cli.dataset.survey.clocks import (
    MOSTLY,
    STRAYS,
    Clock,
    by_series,
    counters,
    in_order,
    is_sorted_by_target,
    moves_with,
)
from ensemble_cli.dataset.survey.evidence import Evidence

_ENOUGH_LEARNT, _LEAST_LEARNT = 0.6, 0.15  # of the rows, by the first fold
_ENOUGH_SCORED = 2000  # rows; with fewer, weights and scores are mostly luck
_USUAL_FOLDS = 3


@dataclass(frozen=True)
class Future:
    clock: Clock
    horizon: float  # from the first test row to the last
    gap: float  # from the last training row to the first test row, less one step

    @property
    def why(self) -> str:
        clock = self.clock
        if clock.test is None:
            return f"the outcome moves with {clock.name}, and new rows will come later"
        own = f" of their {clock.series!r}" if clock.series else ""
        side, reach = "before" if clock.backwards else "after", clock.length(rounded(self.reach))
        return f"by {clock.name}, the test rows lie {side} the training rows{own}, by up to {reach}"

    @property
    def reach(self) -> float:
        return self.gap + self.horizon

    def settings(self, count: int, is_fixed: bool) -> dict[str, Any] | None:
        """The last fold is as long as the test period, as far as that leaves rows to learn from
        and to score. None if the training rows have too few different times."""
        clock, ordered = self.clock, np.sort(np.nan_to_num(self.clock.train, nan=-np.inf))
        enough = clock.end - ordered[-min(len(ordered) // 4, _ENOUGH_SCORED)]
        if not is_fixed:  # a time fold costs twice a random one, since it stops early inside
            count = int(np.clip(np.ceil(enough / self.horizon), _USUAL_FOLDS, count))
        longest = clock.end - ordered[int(_ENOUGH_LEARNT * len(ordered))]
        last = rounded(max(min(max(self.horizon, enough / count), longest), clock.step))
        gap = rounded(min(self.gap, last / 2)) if self.gap > last / 4 else 0

        def learnt(lengths: list[float]) -> float:
            first = ordered[period_starts(ordered, lengths)[0]]
            return float(ordered.searchsorted(first - gap) / len(ordered))

        # Folds that learn from far less than the submission does would be too gloomy.
        counts = range(count, count - 1 if is_fixed else 1, -1)
        horizon: float | list[float] = last
        if not (found := next((n for n in counts if learnt([last] * n) >= _ENOUGH_LEARNT), 0)):
            found = counts[-1]
            short = rounded(max(last / 3 / (found - 1), clock.step))
            horizon = [*[short] * (found - 1), last]
            if learnt(horizon) < _LEAST_LEARNT:
                return None
        time = clock.columns if len(clock.columns) > 1 else clock.columns[0]
        settings: dict[str, Any] = {"count": found, "time": time, "horizon": horizon, "gap": gap}
        settings |= {"series": clock.series, "backwards": clock.backwards, **clock.blanks}
        return {key: value for key, value in settings.items() if value}

    def without_order(self, count: int) -> tuple[dict[str, Any], str]:
        """With too few periods for time folds, each can still be predicted from the others."""
        clock = self.clock
        if len(clock.moments) < 2 or clock.series:
            return {}, f"{self.why}, but there are too few periods to mirror that"
        count = min(count, len(clock.moments))
        return {"count": count, "group": clock.columns, **clock.blanks}, self.why


def rounded(length: float) -> float:
    """To three digits, or to a whole number."""
    length = round(length) if length >= 100 else float(f"{length:.3g}")
    return int(length) if length == int(length) else length


def find_future(
    clocks: list[Clock], evidence: Evidence, differs_beside: Callable[[str], bool]
) -> Future | None:
    if not evidence.has_test:
        return next(filter(None, (_shown_by_training(clock, evidence) for clock in clocks)), None)
    later = [clock for clock in clocks if clock.later >= 0.5]
    if not any(clock.later > 0.95 for clock in later):
        later += [clock for clock in by_series(clocks, evidence) if clock.later > 0.9]
    later = later or list(counters(evidence, differs_beside))
    # The finest of them; `year` may be later too, but cannot be divided.
    best = max(later, key=lambda c: (round(c.later, 1), len(c.moments)), default=None)
    return _reach(best) if best else None


def _shown_by_training(clock: Clock, evidence: Evidence) -> Future | None:
    """With no test rows to ask, new rows are taken to come after a file of dated events."""
    is_ordered = in_order(clock.train) >= (0.9 if clock.is_date else 1)  # `day` may start again
    is_own = clock.is_date and names.is_plain_date(clock.columns[0])
    if not (is_ordered or is_own) or is_sorted_by_target(clock, evidence):
        return None
    if len(clock.moments) < 20 or not moves_with(clock.train, evidence):
        return None
    return Future(clock, (clock.end - np.nanquantile(clock.train, STRAYS)) / 10, 0)


def _reach(clock: Clock) -> Future:
    assert clock.test is not None
    ahead = clock.test[clock.test > clock.end]
    end = clock.moments[clock.moments < ahead.min()].max()
    last = min(ahead.max() - end, 1.1 * (np.quantile(ahead, 0.99) - end))
    usual = np.quantile(np.r_[0, np.diff(clock.moments)], 0.95)  # such as a weekend
    gap = ahead.min() - end - clock.step if ahead.min() - end > usual else 0
    return Future(clock, max(last - gap, last / 100), gap)


@dataclass(frozen=True)
class Stretches:
    """The test rows lie in periods that have no training rows, and are not all at the end."""

    clock: Clock
    span: float

    @property
    def why(self) -> str:
        length = self.clock.length(self.span)
        return f"by {self.clock.name}, the test rows fill gaps in training of {length} or more"

    @property
    def settings(self) -> dict[str, Any]:
        return {"group": self.clock.columns, "span": self.span, **self.clock.blanks}

    @property
    def count(self) -> int:
        moments = self.clock.moments
        return len(np.unique((moments - moments[0]) // self.span))


def find_stretches(clocks: list[Clock], evidence: Evidence) -> Stretches | None:
    for clock in clocks:
        moments = clock.moments
        if clock.test is None or len(clock.test) < 20 or len(moments) < 30:
            continue
        padded = np.r_[-np.inf, moments, np.inf]
        before, after = (moments.searchsorted(clock.test, side) for side in ("right", "left"))
        holes = np.where(np.isnan(clock.test), 0, padded[after + 1] - padded[before])
        hole = np.quantile(holes, 1 - MOSTLY, method="lower")
        # A training row that is held out alone leaves a hole of two steps.
        is_wide = hole > 2 * np.quantile(moments[2:] - moments[:-2], 0.8)
        if is_wide and (clock.is_date or moves_with(clock.train, evidence)):
            length = np.ptp(np.quantile(moments, [STRAYS, 1 - STRAYS]))
            return Stretches(clock, rounded(min(hole, length / 10)))
    return None
