"""scikit-learn's forests, kept as bare arrays: a sixth of the size, and quicker to predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_cli.core.combine import narrow
from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Task
from ensemble_cli.models.base import Learner, Size, Training
from ensemble_cli.models.classic import tree_seconds
from ensemble_cli.models.params import (
    number,
)
from ensemble_cli.models.parts import combine_parts
from ensemble_cli.models.scikit import Scikit

_BATCH_CELLS = 8_000_000


@stored("tree")
@dataclass(frozen=True)
class Tree:
    """One entry for each split. A child is a split's index, or ~index into `leaves`."""

    feature: Array
    threshold: Array
    children: Array
    missing_right: Array
    leaves: Array

    @classmethod
    def of(cls, tree: Any, task: Task) -> "Tree":
        is_leaf = tree.children_left < 0
        splits = np.flatnonzero(~is_leaf)
        index = np.where(is_leaf, -is_leaf.cumsum(), (~is_leaf).cumsum() - 1).astype(np.int32)
        exact = tree.threshold[splits]
        rounded = exact.astype(np.float32)  # rounded down, it divides float32 values as before
        leaves = tree.value[is_leaf, 0]
        return cls(
            tree.feature[splits].astype(np.uint16),
            np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            np.column_stack(
                [index[tree.children_left[splits]], index[tree.children_right[splits]]]
            ),
            tree.missing_go_to_left[splits] == 0,
            np.ascontiguousarray(narrow(leaves) if task.kind == "binary" else leaves),
        )

    def predict(self, x: Array) -> Array:
        reached = np.zeros(len(x), dtype=np.intp)
        if len(self.feature):
            _descend(x, self.feature, self.threshold, self.children, self.missing_right, reached)
        return self.leaves[reached]


@compiled()
def _descend(
    x: Array, feature: Array, threshold: Array, children: Array, missing_right: Array, out: Array
) -> None:
    for row in range(len(x)):
        node = 0
        while node >= 0:
            value = x[row, feature[node]]
            right = missing_right[node] if np.isnan(value) else value > threshold[node]
            node = children[node, np.intp(right)]
        out[row] = ~node


@stored("forest")
@dataclass
class Forest(Learner):
    trees: list[Tree]
    rule: str | None
    task: Task

    def predict(self, x: Array, threads: int) -> Array:
        x = np.array(x, dtype=np.float32, order="C")
        step = len(x) if self.rule != "median" else _BATCH_CELLS // len(self.trees) + 1
        batches = (x[start : start + step] for start in range(0, len(x), step))
        return np.concatenate([self._combined(batch) for batch in batches])

    def _combined(self, x: Array) -> Array:
        return combine_parts((tree.predict(x) for tree in self.trees), self.rule)


class Forests(Scikit):
    interruptible = threaded = combines = True

    def fit(self, training: Training) -> Forest:
        """Grows a few trees at a time, which gives the trees of one fit in far less memory."""
        forest = self.build(training.spec, training.target.task, training.context)
        self.place_columns(forest, training.spec, training.layout)
        total = min(forest.n_estimators, training.context.pace.last_round or forest.n_estimators)
        step = training.context.threads * int(np.clip(2_000_000 // training.x.size, 1, 10))
        x = training.x.astype(np.float32, order="F")
        trees: list[Tree] = []
        while not trees or not training.stop_after(len(trees), total):
            forest.set_params(
                n_estimators=min(len(trees) + step, total), warm_start=True, oob_score=False
            )
            forest.fit(x, training.target.y, training.target.weight)
            trees += [
                Tree.of(new.tree_, training.target.task) for new in forest.estimators_[len(trees) :]
            ]
            forest.estimators_ = [None] * len(trees)
        return Forest(trees, training.spec.rule, training.target.task)

    def extra_bytes(self, size: Size, params: dict[str, Any], rows: int, predicted: int) -> float:
        """A deep tree has a split and a leaf for most rows, and is copied when it is stored."""
        trees, leaf = number(params, 100, "n_estimators"), number(params, 1, "min_samples_leaf")
        return rows * (trees + 10) * (25 + 12 * size.width) / max(leaf, 1)


def forest_seconds(size: Size, params: dict[str, Any], effort: float = 1) -> float:
    share = min(number(params, 0.5, "max_features"), 1)
    tree = tree_seconds(size, params) * share * 0.5 + 7e-4
    return effort * number(params, 100, "n_estimators") * tree
