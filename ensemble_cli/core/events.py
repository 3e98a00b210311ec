"""How the work tells the user what is going on, without knowing about terminals."""

import re
import sys
import time
from dataclasses import dataclass, field

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Text in which a user's names cannot move the cursor or recolour a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


class Listener:
    """Keeps the notes for the run's record, and shows nothing."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        """Something the user should know about their data or result."""
        if text not in self.notes:
            self.notes.append(text)
            self.say(text)

    def say(self, text: str) -> None:
        """A line of the running log."""

    def progress(self, activity: str, done: float, seconds_left: float | None) -> None:
        """`done` is the finished share of the work, from 0 to 1."""


class PlainListener(Listener):
    def say(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@dataclass
class Stopwatch:
    started: float
    seconds: dict[str, float] = field(default_factory=dict)

    def mark(self, stage: str) -> None:
        """Records the time since the stage before."""
        self.seconds[stage] = round(time.monotonic() - self.started - sum(self.seconds.values()), 3)
