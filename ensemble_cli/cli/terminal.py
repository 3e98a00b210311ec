"""Progress and tables: live on a terminal, plain lines elsewhere. Users' text stays text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ensemble_cli.core.events import Listener, PlainListener, duration, printable


class QuietListener(Listener):
    """Notes are about the user's data, so even --quiet shows them."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            PlainListener().say(text)


class LiveListener(Listener):
    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

        super().__init__()
        activity = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self.bar = Progress(
            SpinnerColumn(),
            BarColumn(24),
            TextColumn("{task.fields[left]}", style="cyan"),
            TextColumn("{task.description}", markup=False, table_column=activity),
            console=Console(stderr=True, highlight=False),
            transient=True,
            expand=True,
            refresh_per_second=5,
        )
        self.task = self.bar.add_task("reading", total=1, left="")

    def say(self, text: str) -> None:
        self.bar.console.print(Text(printable(text), "yellow" if text in self.notes else ""))

    def progress(self, activity: str, done: float, seconds_left: float | None) -> None:
        left = "" if seconds_left is None else f"{duration(seconds_left)} left"
        text, share = printable(activity), min(done, 0.99)
        self.bar.update(self.task, description=text, completed=share, left=left)


@contextmanager
def listening(quiet: bool) -> Iterator[Listener]:
    if quiet or not sys.stderr.isatty():
        yield QuietListener() if quiet else PlainListener()
        return
    listener = LiveListener()
    with listener.bar:
        yield listener


def say(text: str) -> None:
    print(printable(text))


def wrapped(text: str, style: str = "") -> None:
    """A sentence, broken between words to fit a terminal."""
    Console(highlight=False).print(Text(printable(text), style), soft_wrap=not sys.stdout.isatty())


def table(headers: list[str], rows: list[list[str]], highlight: int | None = None) -> None:
    """A header that starts with `>` marks a column of numbers."""
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        numeric = header.startswith(">")
        title = Text(printable(header.removeprefix(">")))
        shown.add_column(
            title, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
        )
    for place, row in enumerate(rows):
        cells = (Text(printable(cell)) for cell in row)
        shown.add_row(*cells, style="bold green" if place == highlight else None)
    Console(highlight=False, width=None if sys.stdout.isatty() else 200).print(shown)


def near(path: Path | str) -> str:
    """The path as it would be typed from here."""
    path = Path(path)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
