"""Across a history: how the scores track the leaderboard, and which two submissions to hand in."""

import math
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from ensemble_cli.core.errors import counted
from ensemble_cli.core.files import file_digest
from ensemble_cli.core.numbers import as_gain, as_score
from ensemble_cli.ensemble.resampling import Spread
from ensemble_cli.store.history import SUBMISSION, Run

_FURTHEST_BEHIND = 5  # deviations; past that, a second submission all but never wins


@dataclass(frozen=True)
class Tracking:
    """`gap` is the leaderboard's mean less that of the scores."""

    runs: list[int]
    gap: float
    pairs: int
    pairs_in_order: int
    within_interval: int

    @property
    def line(self) -> str:
        gap = f"{as_gain(abs(self.gap)).lstrip('+')} {'below' if self.gap < 0 else 'above'}"
        inside = f"{self.within_interval} of {counted(len(self.runs), 'run')}"
        line = f"The leaderboard lies {gap} the scores on average"
        line += f", and within the expected interval for {inside}."
        pairs = f"{self.pairs_in_order} of {counted(self.pairs, 'pair')}"
        return f"{line} It agrees on the better run in {pairs}." if self.pairs else line


@dataclass(frozen=True)
class Finals:
    """`chance` is that of the second to beat the first on the test rows."""

    runs: list[int]
    submissions: list[str]
    chance: float | None
    reason: str

    @property
    def line(self) -> str:
        names = " and ".join(f"run {number}" for number in self.runs)
        return f"Final submissions: {names}. {self.reason}"


def _submitted(runs: list[Run]) -> list[Run]:
    """Those with a submission, under the last one's metric and for its target."""
    own = [run for run in runs if (run.folder / SUBMISSION).is_file() and math.isfinite(run.score)]
    aims = [(run.record["metric"], run.record["config"]["data"]["target"]) for run in own]
    return [run for run, aim in zip(own, aims, strict=True) if aim == aims[-1]]


def tracking(runs: list[Run]) -> Tracking | None:
    boards = ((run, run.remarks.get("leaderboard")) for run in _submitted(runs))
    if not (known := [(run, board) for run, board in boards if isinstance(board, int | float)]):
        return None
    steps = [(a.score - b.score) * (x - y) for (a, x), (b, y) in combinations(known, 2)]
    intervals = [(own, board) for run, board in known if (own := run.record["expected"])]
    return Tracking(
        [run.number for run, _ in known],
        sum(board - run.score for run, board in known) / len(known),
        sum(step != 0 for step in steps),
        sum(step > 0 for step in steps),
        sum(own["low"] <= board <= own["high"] for own, board in intervals),
    )


def finals(runs: list[Run]) -> Finals | None:
    """The best run, and the one that most raises the expected better score of the two.

    That is large for a run that is nearly as good, and errs on other rows.
    """
    if len(every := _submitted(runs)) < 2:
        return None
    pool = [run for run in every if _is_rival(run, every[-1])]
    pool = [run for run in pool if not run.record.get("scoring", {}).get("flatters")] or pool
    first = max(pool, key=lambda run: (run.sign * _expected(run), run.number))
    reason = f"Run {first.number} has the best expected score ({as_score(_expected(first))})"
    rest = sorted(pool, key=lambda run: (_worth(run, first), run.sign * _expected(run), run.number))
    own = file_digest(first.folder / SUBMISSION)
    second = next((r for r in reversed(rest) if file_digest(r.folder / SUBMISSION) != own), None)
    chosen, chance = [first, *filter(None, [second])], _chance(second, first) if second else None
    reason += _about_second(second, chance)
    if left_out := len(every) - len(pool):
        reason += f" Left out: {counted(left_out, 'run')} whose score does not compare."
    files = [str(run.folder / SUBMISSION) for run in chosen]
    return Finals([run.number for run in chosen], files, chance, reason)


def _about_second(second: Run | None, chance: float | None) -> str:
    if second is None:
        return ", and no other submission differs from it."
    line = f"; run {second.number} ({as_score(_expected(second))})"
    if chance is None:
        return f"{line} is the next best that differs, though how much is not known."
    odds = "under 1%" if chance < 0.01 else f"{chance:.0%}"
    return f"{line} adds most by being good and unlike it: its chance to win is {odds}."


def _is_rival(run: Run, last: Run) -> bool:
    """Scores on other rows, or on another kind of folds, are not on one scale."""
    if "scoring" in run.record and "scoring" in last.record:
        counts = {own.record["scoring"]["test_count"] for own in (run, last)}
        return run.is_scored_like(last) and len(counts) == 1
    return all(run.record["data"][key] == last.record["data"][key] for key in ("labels", "folds"))


def _expected(run: Run) -> float:
    return float(run.record["expected"]["score"]) if run.record["expected"] else run.score


def _lead(run: Run, first: Run) -> tuple[float, float] | None:
    """Over `first` on the test rows: its mean, and its deviation by their luck and the score's."""
    if not run.is_scored_like(first):
        return None
    about = first.record["scoring"]
    error = Spread.of(np.subtract(run.replicates, first.replicates)).error
    deviation = error * (1 + about["count"] / about["test_count"]) ** 0.5
    return (run.sign * (_expected(run) - _expected(first)), deviation) if deviation > 0 else None


def _chance(run: Run, first: Run) -> float | None:
    return NormalDist().cdf(lead[0] / lead[1]) if (lead := _lead(run, first)) else None


def _worth(run: Run, first: Run) -> float:
    """How much the better of the two is expected to gain over `first` alone."""
    if (lead := _lead(run, first)) is None or lead[0] < -_FURTHEST_BEHIND * lead[1]:
        return 0.0
    mean, deviation = lead
    return mean * NormalDist().cdf(mean / deviation) + deviation * NormalDist().pdf(
        mean / deviation
    )
