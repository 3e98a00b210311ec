"""The two errors that users see, and the phrases that their messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class EnsembleError(Exception):
    """A failure with a message for the user, shown without a traceback."""

    exit_status = 1


class InputError(EnsembleError):
    """The config, the data or an option is wrong."""

    exit_status = 2


class RunError(EnsembleError):
    """Something failed while running."""


class SettingError(InputError):
    """A wrong setting at `path`, raised by code that does not know the config file's lines."""

    def __init__(self, path: tuple[str | int, ...], problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))} {self.problem}"

    def under(self, *parents: str | int) -> "SettingError":
        return SettingError((*parents, *self.path), self.problem)


@contextmanager
def located(*parents: str | int) -> Iterator[None]:
    """Gives the SettingErrors from within it the start of their path."""
    try:
        yield
    except SettingError as error:
        raise error.under(*parents) from None


def disk_problem(error: OSError) -> str:
    return f"Cannot use {error.filename or 'the disk'}: {error.strerror or error}."


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def suggestion(wrong: object, valid: Iterable[str]) -> str:
    """A sentence with the nearest valid name or, when none is near, the choices."""
    by_lower = {name.lower(): name for name in valid}
    if near := get_close_matches(str(wrong).lower(), by_lower, n=1, cutoff=0.55):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Choose from: {some(by_lower.values(), 20)}." if by_lower else "Remove it."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
