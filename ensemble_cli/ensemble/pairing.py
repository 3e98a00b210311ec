"""Two runs' predictions on the rows that both scored."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from ensemble_cli.core.errors import counted
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.ensemble.kept import Kept

_LEAST_ROWS = 10
_MOST_RELABELLED = 0.25  # of what rows that have nothing to do with each other would show


@dataclass(frozen=True)
class Paired:
    target: Target  # with the second run's weights
    folds: Folds  # only their times count
    predictions: tuple[Predictions, Predictions]
    notes: list[str]


def pair(a: Kept, b: Kept) -> Paired | None:
    """None if too few rows can be told to be the same."""
    of_a, of_b = _shared(a, b)
    order = _class_order(a.target.task, b.target.task)
    y, theirs = b.target.y[of_b], a.target.y[of_a]
    theirs = theirs if order is None else np.argsort(order)[theirs]
    agree, by_chance = _agree(theirs, y), _agree(np.random.default_rng(0).permutation(theirs), y)
    if agree.sum() < _LEAST_ROWS or (~agree).sum() > _MOST_RELABELLED * (~by_chance).sum():
        return None
    of_a, of_b = of_a[agree], of_b[agree]
    first, target = a.predictions(of_a), b.target.take(of_b)
    first = first if order is None else _in_class_order(first, order)
    notes = list(_notes(a, b, len(of_b), int((~agree).sum())))
    if not np.allclose(a.target.weights[of_a], target.weights):
        notes.append(f"Both are scored with the row weights of run {b.run.number}.")
    # Rows that either run takes to be related are resampled together.
    groups, times = (_either(name, (b, of_b), (a, of_a)) for name in ("groups", "times"))
    folds = Folds(np.zeros((1, len(target)), np.int16), 1, times)
    return Paired(replace(target, groups=groups), folds, (first, b.predictions(of_b)), notes)


def _shared(a: Kept, b: Kept) -> tuple[Array, Array]:
    if a.ids.equals(b.ids):
        places = np.arange(len(b.ids))
    elif len(a.ids.unique()) < len(a.ids) or len(b.ids.unique()) < len(b.ids):
        places = np.full(len(b.ids), -1)
    else:
        places = pc.index_in(b.ids, a.ids).fill_null(-1).to_numpy()
    rows = np.flatnonzero((places >= 0) & b.arrays["is_scored"] & a.arrays["is_scored"][places])
    return places[rows], rows


def _agree(first: Array, second: Array) -> Array:
    same = np.isclose(first, second, rtol=1e-6, atol=0)
    return np.asarray(same if same.ndim == 1 else same.all(axis=1))


def _class_order(first: Task, second: Task) -> list[int] | None:
    """For each class of the second, its place in the first; None if that is its own."""
    if first.classes == second.classes:
        return None
    return [first.classes.index(label) for label in second.classes]


def _in_class_order(made: Predictions, order: list[int]) -> Predictions:
    labels = None if made.oof_labels is None else np.argsort(order)[made.oof_labels]
    if len(order) == 2:
        return replace(made, oof=1 - made.oof, oof_labels=labels)
    return replace(made, oof=made.oof[:, order], oof_labels=labels)


def _either(name: str, *sides: tuple[Kept, Array]) -> Array | None:
    return next((kept.arrays[name][rows] for kept, rows in sides if name in kept.arrays), None)


def _notes(a: Kept, b: Kept, rows: int, relabelled: int) -> list[str]:
    if all(kept.arrays["is_scored"].sum() == rows for kept in (a, b)):
        return []
    without = f", without {relabelled:,} whose label changed" if relabelled else ""
    return [f"The scores are on the {counted(rows, 'row')} that both runs scored{without}."]
