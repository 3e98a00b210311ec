"""How much of the ensemble, and how many rows and columns, there is time to shuffle."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ensemble_cli.ensemble.explaining.held_out import HeldOut, Part

_WANTED_DRAWS, _MOST_DRAWS, _MOST_REPEATS = 5000, 20_000, 10
_MOST_CELLS = 20_000_000  # of all the shuffled predictions
_GOOD_DRAWS, _FEW_DRAWS, _LEAST_DRAWS = 1000, 200, 30
_TINY_WEIGHT, _SMALL_WEIGHT = 0.1, 0.3  # of all the members that are left out
_LEAST_ALONE = 12
_TIMED_ROWS, _TIMED_SECONDS = (128, 512, 2048), 0.03
_TIMING_SHARE, _FEW_MEMBERS = 0.4, 3


@dataclass(frozen=True)
class Sample:
    """What is measured. The same sample gives the same results."""

    members: list[str]
    one_seed: bool
    alone: int  # the columns that are shuffled one by one; any others go together
    draws: list[int] = field(default_factory=list)  # for each part, its rows times their shuffles

    @property
    def for_effects(self) -> float:
        """The predictions that the effects may take, for each draw."""
        return min((self.alone + 1) / 3, 15)


class Effort:
    """Speeds are measured, since a model's time to train says little of its time to predict."""

    def __init__(self, held: HeldOut, columns: int, end: float, scoring: tuple[float, float]):
        """`scoring` is the seconds for one column's interval: at least, and for each draw."""
        self.held, self.columns, self.end, self.scoring = held, columns, end, scoring
        self.rows = sum(len(part.rows) for part in held.parts)
        self.loading: dict[str, float] = {}  # seconds for one part
        self.predicting: dict[str, float] = {}  # seconds for one row
        self._time_members()
        self.sample = self._affordable()
        self.part_seconds, self.row_seconds = self._speeds(self.sample)

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    def _time_members(self) -> None:
        """The heaviest first. Any that there is no time to try are left out."""
        stop = (1 - _TIMING_SHARE) * self.left
        patience = max(_TIMED_SECONDS, 0.05 * self.left / len(self.held.weights))
        for count, name in enumerate(self.held.weights):
            if count and self.left < (stop if count >= _FEW_MEMBERS else 0):
                break
            first, *others = self.held.parts
            self.loading[name] = self._seconds(name, first, 1)
            if others and self.loading[name] > _TIMED_SECONDS:  # perhaps by an import
                self.loading[name] = self._seconds(name, others[0], 1)
            self.predicting[name] = self._row_seconds(name, first, patience)

    def _row_seconds(self, name: str, part: Part, patience: float) -> float:
        """The best of a few tries, since a call has a cost of its own and the first may compile."""
        tries = []
        for rows in _TIMED_ROWS:
            tries.append((seconds := self._seconds(name, part, rows)) / rows)
            if seconds > patience:
                break
        return max(min(tries), 1e-9)

    def _seconds(self, name: str, part: Part, count: int) -> float:
        held, rows = self.held, np.resize(part.rows, count)
        return seconds_of(lambda: list(held.answers(held.alone(name, part), rows, [((), rows)])))

    def _speeds(self, sample: Sample) -> tuple[float, float]:
        """The seconds to load one part's models, and to predict one row with them."""
        fits = {n: 1 if sample.one_seed else self.held.seeds(n) for n in sample.members}
        loading = sum(self.loading[name] * count for name, count in fits.items())
        return loading, sum(self.predicting[name] * count for name, count in fits.items())

    def _swaps(self, sample: Sample) -> int:
        return min(sample.alone + 1, self.columns) + 1

    def _draw_seconds(self, sample: Sample, row_seconds: float) -> tuple[float, float]:
        """For one draw: at once, and afterwards for the intervals and the effects."""
        swaps = self._swaps(sample)
        return swaps * row_seconds, swaps * self.scoring[1] + sample.for_effects * row_seconds

    def _fits(self, sample: Sample, draws: int, parts: int) -> bool:
        loading, row_seconds = self._speeds(sample)
        fixed = loading * min(parts, len(self.held.parts)) + self._swaps(sample) * self.scoring[0]
        seconds = min(draws, self.rows) * sum(self._draw_seconds(sample, row_seconds))
        return fixed + seconds <= self.left

    def _affordable(self) -> Sample:
        """Gives up, in turn: seeds, members of tiny weight, rows, columns, and more members."""
        sample = Sample(list(self.loading), False, self.columns)
        if self._fits(sample, _GOOD_DRAWS, len(self.held.parts)):
            return sample
        sample = replace(sample, one_seed=True)
        sample = self._lighter(sample, _TINY_WEIGHT, _GOOD_DRAWS)
        sample = self._lighter(sample, _SMALL_WEIGHT, _FEW_DRAWS)
        while sample.alone > _LEAST_ALONE and not self._fits(sample, _FEW_DRAWS, 1):
            sample = replace(sample, alone=max(sample.alone * 4 // 5, _LEAST_ALONE))
        return self._lighter(sample, 1, _FEW_DRAWS // 2)

    def _lighter(self, sample: Sample, most: float, draws: int) -> Sample:
        """Without the members that cost most for their weight, up to `most` of all weight."""
        weights = self.held.weights
        for name in sorted(sample.members, key=lambda n: weights[n] / self.predicting[n])[:-1]:
            if self._fits(sample, draws, 2):
                break
            rest = [other for other in sample.members if other != name]
            if sum(weights[other] for other in rest) >= 1 - most:
                sample = replace(sample, members=rest)
        return sample

    def _wanted(self, part: Part) -> int:
        """A small table's rows are shuffled several times, and a large one is sampled."""
        width = self._swaps(self.sample) * self.held.dataset.task.width
        most = max(min(_MOST_DRAWS, _MOST_CELLS // width), _GOOD_DRAWS)
        repeats = min(math.ceil(_WANTED_DRAWS / self.rows), _MOST_REPEATS)
        return max(int(len(part.rows) * min(repeats, most / self.rows)), 1)

    def draws(self, part: Part) -> int:
        """For the next part, or 0. Where loading is dear, fewer parts get more rows each."""
        done, (now, later) = self.sample.draws, self._draw_seconds(self.sample, self.row_seconds)
        left = self.left - self._swaps(self.sample) * self.scoring[0] - sum(done) * later
        least = self.part_seconds + _LEAST_DRAWS * (now + later) / 2
        parts = min(max(int(left / least / 2), 1), len(self.held.parts) - len(done))
        count, size = int((left / parts - self.part_seconds) / (now + later)), len(part.rows)
        if done and count < min(_LEAST_DRAWS, size):
            return 0
        count = min(max(count, _LEAST_DRAWS * (1 if parts > 1 else 3)), self._wanted(part))
        return count if count < size else count // size * size

    def took(self, draws: int, loading: float, predicting: float) -> None:
        if len(self.sample.draws) > 1:  # earlier parts' models were loaded to time them
            self.part_seconds = loading
        self.row_seconds = predicting / (draws * self._swaps(self.sample))
        self.sample.draws.append(draws)


def seconds_of(call: Callable[[], object]) -> float:
    started = time.monotonic()
    call()
    return time.monotonic() - started
