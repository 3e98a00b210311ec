"""Test rows that a fit also learns from, under the labels that another model gave them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble_cli.core.combine import per_class
from ensemble_cli.core.files import digest
from ensemble_cli.core.task import Array, Target, Task, sample_of
from ensemble_cli.dataset.frame import Category, Frame
from ensemble_cli.features.vocabulary import Vocabulary


@dataclass(frozen=True)
class PseudoLabels:
    rows: Array  # of the test table
    y: Array

    @classmethod
    def of(cls, values: Array, task: Task, confidence: float) -> "PseudoLabels":
        """From a teacher's predictions. With several targets, it must be sure of each."""
        if task.is_regression:
            return cls(np.arange(len(values)), values if task.targets else values[:, 0])
        each = [per_class(own) for own in np.hsplit(values, len(task.each))]
        rows = np.flatnonzero(np.all([own.max(axis=1) >= confidence for own in each], axis=0))
        y = np.column_stack([own[rows].argmax(axis=1) for own in each])
        return cls(rows, y if task.targets else y[:, 0])

    @property
    def fingerprint(self) -> str:
        return digest(self.rows, self.y)

    def at_most(self, count: int | None) -> "PseudoLabels":
        some = sample_of(len(self.rows), count or len(self.rows))
        return PseudoLabels(self.rows[some], self.y[some])

    def after(self, target: Target) -> Target:
        """Each has the usual weight, and is a group of its own."""
        count, weight, groups, known = len(self.y), target.weight, target.groups, target.known
        return replace(
            target,
            y=np.concatenate([target.y, self.y.astype(target.y.dtype)]),
            weight=None if weight is None else np.r_[weight, np.full(count, weight.mean())],
            groups=None if groups is None else np.r_[groups, groups.max() + 1 + np.arange(count)],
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
