"""One learner with its encoding and honest early stopping."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.features import BASELINE, FRAME, RAW
from ensemble_cli.features.encoding import AsFrame, AsNotebookFrame, Encoder, fit_encoder
from ensemble_cli.features.steps import shown
from ensemble_cli.features.units import Units
from ensemble_cli.models import type_of
from ensemble_cli.models.base import Context, Learner, Pace, Training
from ensemble_cli.models.bounds import CellBounds
from ensemble_cli.models.outcomes import Outcomes, extrapolation_of, offset_of
from ensemble_cli.models.per_column import Layout, without_cyclic_parts
from ensemble_cli.models.stopping import Stopper

_SLIP = 0.5  # in widths; undoing a logarithm makes even so near a slip huge
_INNER_SHARE = 0.15
_WATCHED_ROWS = 20_000
_BATCH_CELLS = 20_000_000  # one-hot columns can make rows a hundred times wider


@dataclass(frozen=True)
class Labelled:
    frame: Frame
    target: Target

    def take(self, rows: Array) -> "Labelled":
        return Labelled(self.frame.take(rows), self.target.take(rows))


def _without_baseline(frame: Frame) -> Frame:
    return (
        frame.select(n for n in frame.columns if n != BASELINE)
        if BASELINE in frame.columns
        else frame
    )


@stored("member_units")
@dataclass(frozen=True)
class MemberUnits:
    """A meta-learner's inputs are as extreme in size as its target, and are brought along."""

    columns: tuple[str, ...]
    units: Units

    def __call__(self, frame: Frame) -> Frame:
        if self.units == Units():
            return frame
        names = [name for name in self.columns if name in frame.columns]
        return frame.with_columns({name: self.units(frame[name]) for name in names})


@stored("constant")
@dataclass
class Constant(Learner):
    """For rows that leave nothing to learn: one outcome, or no column that varies."""

    value: Array

    def predict(self, x: Array, threads: int) -> Array:
        return np.tile(self.value, (len(x), 1))


@stored("single")
@dataclass
class Single:
    encoder: Encoder
    learner: Learner
    outcomes: Outcomes
    cell_bounds: CellBounds | None = None
    members: MemberUnits | None = None
    slips: CellBounds | None = None

    @property
    def rounds(self) -> int | None:
        return self.learner.rounds

    def offset(self, frame: Frame) -> Array | float:
        return offset_of(frame, self.outcomes.transform)

    def encode(self, rows: Prepared) -> Any:
        for stage in (_without_baseline, self.cell_bounds, self.members, self.encoder):
            rows = rows.through(stage) if stage else rows
        return rows.value

    def predict(self, rows: Prepared, threads: int) -> Array:
        values, seen = self._predict(rows, threads), self.slips and self.outcomes.bounds
        out = replace(seen, extrapolation=0).exceeded(values[:, 0]) if seen else np.False_
        if self.slips and out.any():
            values[out] = self._predict(Prepared(self.slips(rows.value.take(out))), threads)
        return values

    def _predict(self, rows: Prepared, threads: int) -> Array:
        frame, step = rows.value, _BATCH_CELLS // max(len(self.encoder.names), 1) + 1
        if len(frame) <= step:
            return self.outcomes.outer(
                self.learner.predict(self.encode(rows), threads), self.offset(frame)
            )
        batches = (frame.take(slice(start, start + step)) for start in range(0, len(frame), step))
        return np.concatenate([self._predict(Prepared(batch), threads) for batch in batches])

    def details(self, with_coefficients: bool) -> dict[str, Any]:
        names = [shown(name) for name in self.encoder.names]
        details: dict[str, Any] = {}
        if (importance := self.learner.importance()) is not None and importance.sum() > 0:
            top = np.argsort(-importance)[:30]
            details["importance"] = {names[i]: float(importance[i] / importance.sum()) for i in top}
        if with_coefficients and (lines := self.learner.coefficients()) is not None:
            lines = self._in_own_units(lines)
            classes = [self.outcomes.task.classes[index] for index in self.outcomes.present]
            labelled = zip(classes if len(lines) > 1 else [""], lines.tolist(), strict=False)
            names.append("(intercept)")
            details["coefficients"] = {k: dict(zip(names, v, strict=True)) for k, v in labelled}
        return details

    def _in_own_units(self, lines: Array) -> Array:
        lines, inputs = lines * self.outcomes.spread, self.members or MemberUnits((), Units())
        members, units = np.flatnonzero(np.isin(self.encoder.names, inputs.columns)), inputs.units
        lines[:, members] /= units.spread
        lines[:, -1] += self.outcomes.centre - units.centre * lines[:, members].sum(axis=1)
        return lines


def fit_single(
    spec: ModelSpec, train: Labelled, held_out: Labelled | None, context: Context
) -> tuple[Single, Array | None]:
    """The model, and its predictions for the held-out rows."""
    model, training = _untrained(spec, train, context)
    if _leaves_nothing_to_learn(training):
        target = training.target
        model.learner = Constant(np.average(target.as_prediction(), 0, target.weights))
    elif spec.early_stopping is None or held_out is None:
        model.learner = type_of(spec.type).fit(training)
    elif (
        context.in_time_order
        or context.stops_blind
        or not (halves := held_out.target.random_parts(2)).any()
    ):
        model.learner = _stop_inside(training)
    else:
        offset = model.offset(held_out.frame)
        x, target = (
            model.encode(Prepared(held_out.frame)),
            model.outcomes.inner(held_out.target, offset),
        )
        model.learner, predicted = _stop_on_halves(training, x, target, halves)
        return model, model.outcomes.outer(predicted, offset)
    return model, model.predict(Prepared(held_out.frame), context.threads) if held_out else None


def _untrained(spec: ModelSpec, train: Labelled, context: Context) -> tuple[Single, Training]:
    kind, offset = type_of(spec.type), offset_of(train.frame, spec.target_transform)
    train = replace(train, frame=_without_baseline(train.frame))
    target, members, cell_bounds, slips = train.target, None, None, None
    if target.task.is_regression and kind.extrapolates(spec):
        cell_bounds = CellBounds(train.frame, extrapolation_of(spec))
        if spec.target_transform and spec.extrapolation is None and not context.unscaled:
            slips = CellBounds(train.frame, _SLIP, trends=False)
    if target.task.is_regression and context.unscaled and not kind.is_own:
        members = MemberUnits(context.unscaled, Units.of(target.y))
    frame, outcomes = (
        members(train.frame) if members else train.frame,
        Outcomes.learn(target, spec, offset),
    )
    encoder = _encoder(spec, frame, context)
    layout, x = Layout(context.columns, encoder.names), encoder(frame)
    if FRAME not in spec.features:
        x = without_cyclic_parts(x, kind.library_params(spec), layout)
    training = Training(
        spec, x, encoder.categorical, outcomes.inner(target, offset), context, layout
    )
    return Single(encoder, Constant(np.zeros(1)), outcomes, cell_bounds, members, slips), training


def _encoder(spec: ModelSpec, frame: Frame, context: Context) -> Encoder:
    if FRAME in spec.features:
        return AsNotebookFrame(frame, context.dtypes) if context.dtypes else AsFrame(frame)
    return fit_encoder(frame, type_of(spec.type).encoding, RAW in spec.features, context.unscaled)


def _leaves_nothing_to_learn(training: Training) -> bool:
    if (training.target.y == training.target.y[0]).all():
        return True
    return isinstance(x := training.x, np.ndarray) and not (_varies(x[:100]) or _varies(x))


def _varies(x: Array) -> bool:
    return any(len(pd.unique(column)) > 1 for column in x.T)


def _watching(training: Training, parts: list[tuple[Array, Target]]) -> tuple[Learner, Stopper]:
    spec, sizes = training.spec, [target.weights.sum() for _, target in parts]
    stopper = Stopper(spec.early_stopping or 0, sizes)
    return type_of(spec.type).fit(replace(training, watched=parts, stopper=stopper)), stopper


def _stop_on_halves(
    training: Training, x: Array, target: Target, halves: Array
) -> tuple[Learner, Array]:
    """Each half of the fold is predicted at the round that the other half prefers."""
    parts = [(x[halves == half], target.take(halves == half)) for half in (0, 1)]
    # A fit on a small sample would spend most of its time on watching a large fold.
    some = slice(None, None, len(x) // max(len(training.x), _WATCHED_ROWS) or 1)
    learner, stopper = _watching(training, [(rows[some], own.take(some)) for rows, own in parts])
    pieces = []
    for (rows, _), rounds in zip(parts, reversed(stopper.best), strict=True):
        learner.rounds = rounds
        pieces.append(learner.predict(rows, training.context.threads))
    learner.rounds = stopper.best_overall
    return learner, np.concatenate(pieces)[halves.argsort(kind="stable").argsort()]


def _stop_inside(training: Training) -> Learner:
    """The last training rows choose the round count, for a second fit on all of them."""
    count, context = len(training.target), training.context
    held = np.arange(count) >= min(count * (1 - _INNER_SHARE), count - 1)
    if not context.in_time_order:
        held = training.target.random_parts(round(1 / _INNER_SHARE)) == 0
    if not training.target.task.is_regression:
        held[np.unique(training.target.y, return_index=True)[1]] = False
    if not held.any() or held.all():
        return type_of(training.spec.type).fit(training)
    context.pace.halve()
    inner = replace(training, x=training.x[~held], target=training.target.take(~held))
    rounds = _watching(inner, [(training.x[held], training.target.take(held))])[1].best_overall
    whole = replace(training, context=replace(context, rounds=rounds, pace=Pace()))
    learner: Learner = type_of(training.spec.type).fit(whole)
    learner.rounds = rounds
    return learner
