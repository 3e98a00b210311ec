"""The fitted ensemble: all that new rows go through, from their cells to the prediction."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ensemble_cli.core import combine
from ensemble_cli.core.errors import InputError, RunError, counted, disk_problem, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import atomic
from ensemble_cli.core.parallel import in_threads, usable_cores
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.dataset.lookups import Lookup, joined
from ensemble_cli.dataset.rows import NewRows, as_typed
from ensemble_cli.dataset.schema import Column, Schema
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.dataset.survey.drift import Profile
from ensemble_cli.ensemble.fitted_rule import FittedRule
from ensemble_cli.rules import stacking
from ensemble_cli.store import archives
from ensemble_cli.store.loading import explaining_refusals
from ensemble_cli.store.models import weighted_total
from ensemble_cli.tables.table import Table

_LEAST_BATCH, _MOST_BATCH = 512, 16_384  # rows, which one thread takes through every model
_BATCH_CELLS = 5_000_000  # of the fits' predictions


@stored("fitted_model")
@dataclass(frozen=True)
class FittedModel:
    columns: tuple[Column, ...]
    fits: list[Any]
    shares: list[float]
    has_own_schema: bool = False  # it comes from an earlier run, and reads its columns as that did
    targets: Sequence[int | None] = ()  # each fit's, among several

    def total(self, values: list[Array]) -> Array:
        return weighted_total(self.shares, values, self.targets)


class Answer(NamedTuple):
    values: Array  # as they are submitted
    labels: Array
    probabilities: Array  # the same as `values`, unless those are votes or ranks


@stored("ensemble")
@dataclass(frozen=True, repr=False, eq=False)
class FittedEnsemble:
    """It takes a DataFrame, an Arrow-compatible table, a dict for one row, or a list of dicts."""

    name: str
    models: dict[str, FittedModel]  # a stack's meta-learner is under the stack's name
    rules: list[FittedRule]  # each after its inputs, and the submitted one last
    threshold: float  # for a submitted model
    schema: Schema
    shape: Format
    id_name: str | None
    profile: Profile | None
    about: dict[str, Any]  # the metric, the score, and the versions that trained it
    lookups: Sequence[Lookup] = ()  # the side tables that new rows are joined to

    def predict(self, rows: Any) -> pd.Series | pd.DataFrame:
        """Each row's value or label; for several targets, in a column for each."""
        (answer, index), task = self._answer_to(rows), self.shape.task
        if task.is_regression:
            columns = list(self.shape.as_submitted(answer.values).T)
        else:
            labels = answer.labels.reshape(len(answer.labels), -1).T
            columns = [own[at] for own, at in zip(self._labels, labels, strict=True)]
        if task.targets:
            return pd.DataFrame(dict(zip(task.targets, columns, strict=True)), index)
        return pd.Series(columns[0], index, name=self.shape.target, copy=False)

    def predict_proba(self, rows: Any) -> pd.DataFrame:
        """Each row's probabilities, in a column for each class or for each of several targets."""
        self.require_classes()
        answer, index = self._answer_to(rows)
        if targets := self.shape.task.targets:
            return pd.DataFrame(answer.probabilities, index, targets)
        return pd.DataFrame(combine.per_class(answer.probabilities), index, self._header)

    def require_classes(self) -> None:
        if self.shape.task.is_regression:
            raise InputError(f"{self.shape.target} is a quantity, so it has no probabilities.")

    @property
    def classes(self) -> Array:
        return self._labels[0]

    @cached_property
    def _labels(self) -> list[Array]:
        return [
            as_typed(pd.Series(own.classes, dtype="str")).to_numpy() for own in self.shape.task.each
        ]

    @cached_property
    def _header(self) -> pd.Index:
        return pd.Index(self.classes)

    def joined(self, table: Table, listener: Listener) -> Table:
        return joined(table, self.lookups, self.schema, listener)

    def _answer_to(self, rows: Any) -> tuple[Answer, pd.Index | None]:
        new, listener = NewRows.of(rows, self.schema), Listener()
        if self.lookups:
            new = NewRows(self.schema, self.joined(new.whole_table(), listener), {})
        frames = [new.read(columns, listener) for columns in self.readings]
        for note in listener.notes:
            warnings.warn(note, stacklevel=3)
        return self.answer(frames), rows.index if isinstance(rows, pd.DataFrame) else None

    @cached_property
    def readings(self) -> list[tuple[Column, ...]]:
        """The sets of columns to read: first the run's own, then those of earlier runs."""
        models = self.models.values()
        own = dict.fromkeys(c for m in models if not m.has_own_schema for c in m.columns)
        return [tuple(own), *dict.fromkeys(m.columns for m in models if m.has_own_schema)]

    def answer(self, frames: list[Frame]) -> Answer:
        """`frames` has one for each of the `readings`."""
        count, cores = len(frames[0]), usable_cores()
        if count <= _LEAST_BATCH:
            return self._answer(frames)
        most = min(_MOST_BATCH, _BATCH_CELLS // (len(self._order) * self.shape.task.width + 1) + 1)
        step = max(-(-count // (cores * -(-count // (most * cores)))), _LEAST_BATCH)
        batches = ([f.take(slice(at, at + step)) for f in frames] for at in range(0, count, step))
        with threadpool_limits(1):
            parts = in_threads(self._answer, batches)
        return Answer(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _order(self) -> list[tuple[str, int, int]]:
        """Each base model's name, reading and fit, with those that share a preparation together."""
        stacks, order = {rule.name for rule in self.rules}, []
        for name, model in self.models.items():
            reading = self.readings.index(model.columns, 1) if model.has_own_schema else 0
            order += [(name, reading, at) for at in range(len(model.fits)) if name not in stacks]
        return sorted(order, key=lambda own: self.models[own[0]].fits[own[2]].stages)

    def _answer(self, frames: list[Frame]) -> Answer:
        rows, made = list(map(Prepared, frames)), {}
        for name, reading, at in self._order:
            made[name, at] = _predicted(name, self.models[name].fits[at], rows[reading])
        values = {
            name: model.total([made[name, at] for at in range(len(model.fits))])
            for name, model in self.models.items()
            if (name, 0) in made
        }
        return self.combine(values, lambda rule: self._stacked(rule, values, frames[0]))

    def _stacked(self, rule: FittedRule, values: dict[str, Array], passed: Frame) -> Array:
        own = {n: (values[n], at) for n, at in zip(rule.inputs, rule.thresholds, strict=True)}
        columns = stacking.meta_columns(rule.meta_inputs, self.shape.task, own).values()
        inputs = dict(zip(stacking.placeholders(len(columns)), columns, strict=True))
        rows, meta = Prepared(passed.with_columns(inputs)), self.models[rule.name]
        return meta.total([_predicted(rule.name, fit, rows) for fit in meta.fits])

    def combine(self, values: dict[str, Array], stacked: Callable[[FittedRule], Any]) -> Answer:
        """From the base models' values, to which each level's are added."""
        shares = dict(values)
        for rule in self.rules:
            made = rule.calibrated(stacked(rule) if rule.is_stack else rule.combined(values))
            values[rule.name] = shares[rule.name] = made
            if rule.output in ("label", "score"):
                shares[rule.name] = rule.as_mean().combined(shares)
        made, top = values[self.name], self.rules[-1] if self.rules else None
        if top and (top.has_cuts or top.output != "score"):
            return Answer(made, top.labels(made), shares[self.name])
        return Answer(
            made,
            combine.decide(self.shape.task.by_target(shares[self.name]), self.threshold),
            shares[self.name],
        )

    def save(self, path: str | PathLike[str]) -> None:
        """As one file, which needs no config, store or training data."""
        packed = archives.pack(self)
        with atomic(Path(path)) as file:
            file.write(packed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (archives.pack(self),)

    def __repr__(self) -> str:
        return f"<FittedEnsemble for {self.shape.target!r}: {self}>"

    def __str__(self) -> str:
        fits = counted(sum(len(model.fits) for model in self.models.values()), "fit")
        return f"{self.name}, with {fits} of {some(self.models, 12)}"


def _predicted(name: str, fit: Any, rows: Prepared) -> Array:
    try:
        return fit.predict(rows, 1)
    except MemoryError:
        raise
    except Exception as error:
        problem = f"{type(error).__name__}: " + str(error).strip().partition("\n")[0]
        raise RunError(f"{name} cannot predict these rows: {problem}") from None


def _unpickled(packed: bytes) -> FittedEnsemble:
    return archives.unpack(archives.read_files(packed), trusted=True)


def load(path: str | PathLike[str], *, trust: bool = False) -> FittedEnsemble:
    """Opens a file of `ensemble export`. One that holds your own class needs `trust`."""
    try:
        with explaining_refusals(path):
            loaded = archives.unpack(archives.read_files(Path(path)), trust, path)
    except archives.DamagedModelError:
        loaded = None
    except OSError as error:
        raise InputError(f"{disk_problem(error)} Name a file of `ensemble export`.") from None
    if not isinstance(loaded, FittedEnsemble):
        raise InputError(f"{path} is damaged, or not from `ensemble export`. Export it again.")
    return loaded


def needed(name: str, rules: Iterable[FittedRule]) -> tuple[list[FittedRule], set[str]]:
    """The rules that `name` rests on, in their order, and the names of all that it needs."""
    names, kept = {name}, []
    for rule in reversed(list(rules)):
        if rule.name in names:
            kept.append(rule)
            names.update(rule.used)
    return kept[::-1], names
