"""What a model type declares, is given and returns."""

import importlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import ALL_TASKS, Array, Target, Task, TaskKind
from ensemble_cli.models.params import RUN_CONTROLLED, by_class_index, take
from ensemble_cli.models.per_column import Layout, placed
from ensemble_cli.models.stopping import Loss, Stopper

if TYPE_CHECKING:  # `ensemble list` needs no pandas
    from ensemble_cli.features.encoding import Dtypes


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
    stops_blind: bool = False  # early stopping may not watch the held-out rows
    unscaled: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # the user's that the model reads, before any step or draw
    categories: tuple[str, ...] = ()  # for checks
    dtypes: "Dtypes | None" = None  # for an estimator that picks columns from a DataFrame


@dataclass(frozen=True)
class Training:
    """What one learner is trained on."""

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
    """A fitted model, with a `stored` tag. `predict` gives (rows,) or a column for each class."""

    rounds: int | None = None  # types that stop early predict with this many

    def predict(self, x: Array, threads: int) -> Array:
        raise NotImplementedError

    def importance(self) -> Array | None:
        return None

    def coefficients(self) -> Array | None:
        """(outputs, columns + 1), with the intercept last."""
        return None


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    categories: int
    width: int
    stops_early: bool

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def one_hot_cells(self) -> int:
        return self.rows * (self.columns + 8 * self.categories)


class ModelType:
    """All that is true of one `type`. Only `check`, `fit` and `has_gpu` may import its library."""

    about: str
    library = "scikit-learn"  # whose version is part of a fit's key
    modules: tuple[str, ...] = ()  # imported before a fit is timed, and its threads are limited
    encoding = "codes"  # or `filled` or `scaled`
    tasks: tuple[TaskKind, ...] = ALL_TASKS
    stops_early = False
    interruptible = False  # a time limit can stop it and still get a model
    needs_last_rounds = False  # so it is not worth starting unless it can finish
    threaded = False  # the same result on any number of threads
    seeded = True  # another seed gives another model
    takes_weights = True
    scales_target = False
    is_linear = False
    combines = False  # takes `rule`
    wraps = False  # takes `base`
    is_own = False
    gpu = False

    def fit(self, training: Training) -> Learner:
        raise NotImplementedError

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        """Roughly, for one single-thread fit. It orders jobs and shares out a time limit."""
        return 0.02 + size.one_hot_cells * (2 + size.width) * 3e-8

    def extra_bytes(self, size: Size, params: dict[str, Any], rows: int, predicted: int) -> float:
        """What a fit needs beyond copies of its table."""
        return 0

    def predicting_cost(self, rows: int) -> float:
        """Of one among so many predicted rows, against a fitted one."""
        return 0.4

    def check_settings(self, spec: ModelSpec) -> None:
        """Raises SettingError for what can be told without the library."""

    def check(self, spec: ModelSpec, task: Task, context: Context) -> None:
        """The same with the library, in a worker, before any training."""

    def remarks(self, spec: ModelSpec) -> Iterator[str]:
        """On settings that are valid, but do not do what they seem to."""
        return iter(())

    def settled(self, spec: ModelSpec) -> ModelSpec:
        """With what the run controls lifted out of `params`."""
        take(params := dict(spec.params), RUN_CONTROLLED)
        return spec.model_copy(update={"params": params})

    def library_params(self, spec: ModelSpec) -> dict[str, Any]:
        """Those whose names mean what our libraries mean by them."""
        return spec.params

    def columns_used(self, spec: ModelSpec, columns: list[str]) -> list[str]:
        return columns

    def fixed_threads(self, spec: ModelSpec, task: Task) -> int | None:
        """None for a model that may have any number."""
        return None if self.threaded or "n_jobs" in spec.params else 1

    def how_to_use(self, cores: int) -> str | None:
        """Advice for a model that is held to one thread."""
        return None

    def extrapolates(self, spec: ModelSpec) -> bool:
        """Whether predictions go on changing past a column's training range. A tree's do not."""
        return self.encoding == "scaled"

    def has_gpu(self, spec: ModelSpec) -> bool:
        """Whether the library is built to use one for this model."""
        return self.gpu

    def kept_from_gpu(self, spec: ModelSpec) -> str | None:
        """If `--device cuda` leaves this model on the CPU, what to call those like it."""
        return None

    def for_gpu(self, spec: ModelSpec) -> ModelSpec:
        """Without the settings that a GPU refuses."""
        return spec

    def load(self) -> None:
        for module in self.modules:
            importlib.import_module(module)
