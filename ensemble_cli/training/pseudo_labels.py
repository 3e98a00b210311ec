"""Test rows that a fit also learns from, under the labels that another model gave them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble_cli.core.combine import per_class
from ensemble_cli.core.files import digest
from ensemble_cli.core.task import Array, Target, Task, sample_of
from ensemble_cli.dataset.frame import Category, Frame
from ensemble_cli.features.vocabulary import Vocabulary

_MOST_CLASSES = 4  # that one row stands for
_CONFIDENCE = 0.9  # for a model that cannot learn from probabilities


def likely_classes(values: Array) -> tuple[Array, Array, Array]:
    """Probabilities as weighted labels: the rows, their classes, and each one's weight."""
    shares = per_class(values)
    least = np.sort(shares, axis=1)[:, -_MOST_CLASSES:][:, :1]
    rows, y = np.nonzero((shares >= least) & (shares > 0))
    return rows, y, shares[rows, y]


@dataclass(frozen=True)
class PseudoLabels:
    rows: Array  # of the test table
    y: Array
    shares: Array | None = None  # where a row comes once for each likely class

    @classmethod
    def of(
        cls, values: Array, task: Task, confidence: float | None, weighs: bool
    ) -> "PseudoLabels":
        """From a teacher's predictions, for a student that `weighs` rows or does not."""
        if task.is_regression:
            return cls(np.arange(len(values)), values if task.targets else values[:, 0])
        if confidence is None and weighs and not task.targets:
            return cls(*likely_classes(values))
        each = [per_class(own) for own in np.hsplit(values, len(task.each))]
        sureness = np.min([own.max(axis=1) for own in each], axis=0)
        rows = np.flatnonzero(sureness >= (_CONFIDENCE if confidence is None else confidence))
        y = np.column_stack([own[rows].argmax(axis=1) for own in each])
        return cls(rows, y if task.targets else y[:, 0])

    @property
    def fingerprint(self) -> str:
        return digest(self.rows, self.y, self.shares)

    def at_most(self, count: int | None) -> "PseudoLabels":
        some = sample_of(len(self.rows), count or len(self.rows))
        shares = None if self.shares is None else self.shares[some]
        return PseudoLabels(self.rows[some], self.y[some], shares)

    def after(self, target: Target) -> Target:
        """Each row has the usual weight. It is a group, so that no inner split parts its copies."""
        weight, groups, known = target.weight, target.groups, target.known
        if self.shares is not None:
            weight, groups = target.weights, np.arange(len(target)) if groups is None else groups
        shares = np.ones(len(self.y)) if self.shares is None else self.shares
        return replace(
            target,
            y=np.concatenate([target.y, self.y.astype(target.y.dtype)]),
            weight=None if weight is None else np.r_[weight, shares * weight.mean()],
            groups=None if groups is None else np.r_[groups, groups.max() + 1 + self.rows],
            known=None if known is None else np.r_[known, np.ones(self.y.shape, bool)],
        )


def stacked(train: Frame, test: Frame, target: Target) -> Frame:
    """The rows of both, with the test rows' new levels after the training rows' own."""
    (vocabulary := Vocabulary(keeps_new_levels=True)).fit_transform(train, target)
    test, columns = vocabulary.transform(test), {}
    for name, column in test.columns.items():
        both = pd.concat([pd.Series(train[name]), pd.Series(test[name])], ignore_index=True)
        columns[name] = (
            Category(both.to_numpy(), column.levels) if type(column) is Category else both
        )
    return Frame.of(columns, len(train) + len(test))
