"""A model's own `task`: it learns the target as another kind, and its answers are turned back."""

from dataclasses import dataclass, replace

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.combine import per_class
from ensemble_cli.core.ordinal import around
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target, Task, sample_of
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.encoding import Filled
from ensemble_cli.features.steps import DateParts

_MOST_CLASSES, _USUAL_VALUES, _RANGES = 64, 20, 32
_RARE = 0.002  # of the rows
_PILOT_ROWS, _TOLERANCES = 15_000, 100


def is_recast(spec: ModelSpec, task: Task) -> bool:
    return spec.task not in (None, task.kind)


def learnt_task(spec: ModelSpec, task: Task) -> Task:
    """What one of the model's fits learns. How many classes it will find is a guess."""
    if not is_recast(spec, task):
        return task.each[0]
    if spec.task == "regression":
        return Task("regression")
    return _classes(len(task.targets) + 1 if task.targets else _USUAL_VALUES)


def _classes(count: int) -> Task:
    return Task("multiclass" if count > 2 else "binary", tuple(map(str, range(max(count, 2)))))


@stored("as_quantity")
@dataclass(frozen=True)
class AsQuantity:
    """Ordered classes, as their places from 0."""

    classes: int

    def inner(self, target: Target) -> Target:
        return replace(target, task=Task("regression"), y=target.y.astype(float))

    def outer(self, predicted: Array) -> Array:
        return around(predicted[:, 0], self.classes)


@stored("as_label_sets")
@dataclass(frozen=True)
class AsLabelSets:
    """Several binary targets, as one class for each common combination of them."""

    sets: Array  # (classes, targets)
    shares: Array  # of each target among a class's rows, which include those of rare combinations

    @classmethod
    def learn(cls, target: Target) -> "AsLabelSets":
        sets = common_sets(target.y)[0]
        classes = cls(sets, sets).inner(target).y
        totals = np.zeros(sets.shape)
        np.add.at(totals, classes, target.y)
        return cls(sets, totals / np.bincount(classes)[:, None])

    def inner(self, target: Target) -> Target:
        differences = self.sets.sum(axis=1) - 2.0 * target.y @ self.sets.T
        return Target(
            _classes(len(self.sets)), differences.argmin(axis=1), target.weight, target.groups
        )

    def outer(self, predicted: Array) -> Array:
        by_class = per_class(predicted)[:, : len(self.sets)]
        return np.einsum("rc,ct->rt", by_class, self.shares)


def common_sets(labels: Array) -> tuple[Array, float]:
    """The combinations that are common or have at most one label, and the share of rows in them."""
    packed = np.ascontiguousarray(np.packbits(labels.astype(bool), axis=1))
    _, firsts, counts = np.unique(
        packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    sets, counts = labels[firsts[order]], counts[order]
    kept = np.flatnonzero((counts >= _RARE * len(labels)) | (sets.sum(axis=1) <= 1))[:_MOST_CLASSES]
    kept = kept if len(kept) else np.arange(1)
    return sets[kept], float(counts[kept].sum() / len(labels))


@stored("as_values")
@dataclass(frozen=True)
class AsValues:
    """A quantity, as a class for each common value or else for each range of values.

    The prediction is the point with most probability within `tolerance` of it.
    """

    values: Array
    tolerance: float

    @classmethod
    def learn(cls, frame: Frame, target: Target, tolerance: float | None) -> "AsValues":
        """With no `tolerance`, the one that gives a quick forest its least median error on the
        rows that its trees left out."""
        values = common_values(target.y)
        if tolerance is not None or len(values) < 2:
            return cls(values, tolerance or 0)
        rows = sample_of(len(target), _PILOT_ROWS)
        shares = _out_of_bag(frame.take(rows), cls(values, 0).inner(target.take(rows)))

        def median_error(own: AsValues) -> float:
            return float(np.median(np.abs(own.outer(shares)[:, 0] - target.y[rows])))

        return min((cls(values, float(half)) for half in _half_gaps(values)), key=median_error)

    def inner(self, target: Target) -> Target:
        classes = ((self.values[1:] + self.values[:-1]) / 2).searchsorted(target.y)
        return replace(target, task=_classes(len(self.values)), y=classes)

    def outer(self, predicted: Array) -> Array:
        values, by_class = self.values, per_class(predicted)[:, : len(self.values)]
        ends = values.searchsorted(values + 2 * self.tolerance * (1 + 1e-9), "right")
        below = np.c_[np.zeros(len(by_class)), by_class.cumsum(axis=1)]
        best = (below[:, ends] - below[:, :-1]).argmax(axis=1)
        return ((values + values[ends - 1]) / 2)[best, None]


def _half_gaps(values: Array) -> Array:
    """The tolerances at which one more value comes within reach; of many, mostly the small ones."""
    halves = np.abs(np.subtract.outer(values, values)).ravel() / 2
    halves = halves[np.unique((halves / halves.max()).round(9), return_index=True)[1]]
    if len(halves) <= _TOLERANCES:
        return halves
    return halves[np.unique(np.geomspace(1, len(halves), _TOLERANCES).astype(int)) - 1]


def _out_of_bag(frame: Frame, target: Target) -> Array:
    from sklearn.ensemble import ExtraTreesClassifier

    frame = DateParts().fit_transform(frame, target)
    x, shares = Filled(frame)(frame), np.zeros((len(target), len(target.task.classes)))
    columns = min(int(0.6 * x.shape[1]) + 1, 20)
    options = {"bootstrap": True, "oob_score": True, "random_state": 0}
    forest = ExtraTreesClassifier(60, min_samples_leaf=5, max_features=columns, **options)
    forest.fit(x, target.y)
    shares[:, forest.classes_] = forest.oob_decision_function_
    return np.nan_to_num(shares)


def common_values(y: Array) -> Array:
    """Those that most rows have or, failing that, some at even steps of rank."""
    values, counts = np.unique(y, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    common = common[counts[common] >= max(_RARE * len(y), 2)]
    if counts[common].sum() >= 0.8 * len(y):
        return np.sort(values[common])
    return np.unique(np.quantile(y, (np.arange(_RANGES) + 0.5) / _RANGES, method="nearest"))


Recast = AsQuantity | AsLabelSets | AsValues


def learn_recast(spec: ModelSpec, frame: Frame, target: Target) -> Recast:
    if spec.task == "regression":
        return AsQuantity(target.task.width)
    if target.task.targets:
        return AsLabelSets.learn(target)
    return AsValues.learn(frame, target, spec.tolerance)
