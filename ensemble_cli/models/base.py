"""What a model type's module is given, and what it returns."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError, suggestion
from ensemble_cli.features.encoding import Dtypes
from ensemble_cli.models.per_column import Layout, among, placed
from ensemble_cli.models.stopping import Loss, Stopper
from ensemble_cli.tables.levels import positions
from ensemble_cli.task import Array, Target, Task


@dataclass
class Pace:
    """Ends a fit at a round, or at a moment of `time.monotonic()`, and remembers the latter."""

    last_round: int | None = None
    deadline: float | None = None
    at_least: float = 0.0  # seconds of rounds, however long the preparation took
    cut_at: int | None = None

    def stop_after(self, done: int, total: float = float("inf")) -> bool:
        if done >= min(total, self.last_round or total):
            return True
        if self.deadline is not None:
            self.deadline, self.at_least = max(self.deadline, time.monotonic() + self.at_least), -1
            self.cut_at = done if time.monotonic() >= self.deadline else None
        return self.cut_at is not None

    def halve(self) -> None:
        """Leaves as much time again for a second fit."""
        if self.deadline is not None:
            self.deadline = (time.monotonic() + self.deadline) / 2


@dataclass(frozen=True)
class Context:
    folder: Path
    seed: int = 0
    threads: int = 1
    gpu: int | None = None
    pace: Pace = field(default_factory=Pace)
    rounds: int | None = None  # replaces early stopping where nothing is held out
    in_time_order: bool = False
    weighted: bool = False
    unscaled: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # the user's that the model reads, before any step or draw
    categories: tuple[str, ...] = ()  # for checks
    dtypes: Dtypes | None = None  # for an estimator that picks columns from a DataFrame


@dataclass(frozen=True)
class Fit:
    spec: ModelSpec
    x: Array
    categorical: list[int]
    target: Target
    context: Context
    layout: Layout
    watched: list[tuple[Array, Target]] = field(default_factory=list)
    stopper: Stopper | None = None

    @property
    def params(self) -> dict[str, Any]:
        """With classes and columns as the learner sees them."""
        given = self.spec.params
        params = by_class_index(given, self.target.task) | placed(given, self.layout)
        return {name: value for name, value in params.items() if value is not None}

    def stop_after(self, done: int, total: float, losses: Iterable[Loss] = ()) -> bool:
        """Called after each round, with the loss on each watched set."""
        if self.stopper and self.stopper.has_ended(list(losses)):
            return True
        if self.context.rounds and self.stopper is None and done >= self.context.rounds:
            return True
        return self.context.pace.stop_after(done, total)


class Learner:
    """A fitted model. `predict` gives (rows,) or one column for each class."""

    rounds: int | None = None  # types that stop early predict with this many

    def predict(self, x: Array, threads: int) -> Array:
        raise NotImplementedError

    def importance(self) -> Array | None:
        return None

    def coefficients(self) -> Array | None:
        """(outputs, columns + 1), with the intercept last."""
        return None


@dataclass(frozen=True)
class NativeFile:
    """A booster in its library's own format; the store keeps it as a file of its own."""

    suffix: str
    content: bytes


def check_names(params: Iterable[str], valid: Iterable[str], owner: str) -> None:
    valid = set(valid)
    for name in params:
        if name not in valid:
            hint = suggestion(name, sorted(valid))
            raise SettingError(("params", name), f"is not a parameter of {owner}. {hint}")


def take(params: dict[str, Any], names: Iterable[str], default: Any = None) -> Any:
    """Removes every alias of one parameter, and returns the first value that is set."""
    values = [params.pop(name) for name in names if name in params]
    return next((value for value in values if value is not None), default)


def check_aliases(params: dict[str, Any], groups: Iterable[Iterable[str]]) -> None:
    for group in groups:
        given = [name for name in group if params.get(name) is not None]
        if other := next((name for name in given if params[name] != params[given[0]]), None):
            problem = f"is another name for {given[0]}, which has another value. Remove one."
            raise SettingError(("params", other), problem)


def check_unused(params: dict[str, Any], names: Iterable[str], advice: str) -> None:
    for name in names:
        if params.get(name):
            raise SettingError(("params", name), f"cannot be used here. {advice}")


@contextmanager
def tried(params: dict[str, Any], library: str) -> Iterator[dict[str, Any]]:
    """Gives the parameters that need no data, and turns the library's refusal into ours."""
    functions = [name for name, value in params.items() if callable(value)]
    check_unused(params, functions, f"For a function, make {library}'s own estimator the type.")
    try:
        yield {k: v for k, v in params.items() if v is not None and k not in among(params)}
    except Exception as error:
        reason = re.sub(r"^(\[.*?] )?\S+:\d+: | at /.*", "", str(error).strip().partition("\n")[0])
        named = [name for name in params if re.search(rf"\b{re.escape(name)}\b", reason)]
        problem = f"{'is' if named else 'are'} refused by {library}: {reason:.300}"
        raise SettingError(("params", *named[:1]), problem) from None


def class_weights(params: dict[str, Any]) -> dict[str, dict[Any, float]]:
    named = {k: v for k, v in params.items() if k.endswith(("class_weight", "class_weights"))}
    return {name: value for name, value in named.items() if isinstance(value, dict)}


def by_class_index(params: dict[str, Any], task: Task) -> dict[str, Any]:
    """Users key class weights by label, but learners see class indices."""
    translated = dict(params)
    for name, weights in class_weights(params).items():
        given = dict(
            zip(positions(list(map(str, weights)), task.classes), weights.values(), strict=True)
        )
        translated[name] = {index: given.get(index, 1.0) for index in range(len(task.classes))}
    return translated
