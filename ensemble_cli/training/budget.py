"""A time limit, and how much of it must be kept for what follows training."""

from dataclasses import dataclass

_FIXED_SECONDS = 1.4  # the report, and loading what it and the rules need
_SEARCH_BLEND_SECONDS = 0.7
_GRACE = 0.03
_LARGEST_RESERVE = 0.19  # of the limit; rules that do not fit in it are skipped


class OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Budget:
    started: float  # a moment of `time.monotonic()`
    limit: float
    cells: int  # the values in one member's predictions
    width: int
    targets: int = 1

    @property
    def deadline(self) -> float:
        return self.started + self.limit

    def writing_seconds(self, members: int) -> float:
        """Scoring the members, and writing every file."""
        intervals = 0.04 * members + 0.015 * (members + 10) * (self.targets - 1)
        return _FIXED_SECONDS + intervals + self.cells * (members + 4) * 1.3e-7

    def rule_seconds(self, members: int, learns: bool) -> float:
        if self.width > 10:  # with many classes, little of the work is per row
            return self.cells * members * (1e-7 if learns else 2e-8)
        return self.cells * ((2e-6 + members * 2e-7) if learns else (5e-7 + members * 2e-8))

    def blending_end(self, members: int) -> float:
        return self.deadline - 0.65 * self.writing_seconds(members)

    def stacking_end(self, members: int) -> float:
        """Sooner, since a stack may take all that it is given, as when a worker must start."""
        return self.deadline - self.writing_seconds(members)

    def search_end(self, members: int) -> float:
        """Sooner, since its trials' own blend comes first, and would leave the rules no time."""
        return self.training_end(members) - _SEARCH_BLEND_SECONDS

    def training_end(self, members: int) -> float:
        if members == 0:  # a first model is worth going slightly over for
            return self.blending_end(1) + _GRACE * self.limit
        writing = self.writing_seconds(members)
        wanted = writing + 1.5 + 3 * self.rule_seconds(members, learns=True)
        reserve = max(writing, min(wanted, _LARGEST_RESERVE * self.limit))
        return self.deadline - min(reserve, 0.5 * self.limit)
