"""scikit-learn's forests, kept as bare arrays: a sixth of the size, and quicker to predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_cli.core.combine import narrow
from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Task
from ensemble_cli.models.base import Learner, Size, Training
from ensemble_cli.models.classic import Tree
from ensemble_cli.models.params import number
from ensemble_cli.models.parts import combine_parts

_BATCH_CELLS = 8_000_000


@stored("forest")
@dataclass
class Forest(Learner):
    """One entry for each split. A child is a split's index, or ~index into `leaves`."""

    feature: Array
    threshold: Array
    children: Array
    missing_right: Array
    leaves: Array
    starts: Array  # each tree's first split, and then their number; a tree has one more leaf
    rule: str | None

    @classmethod
    def of(cls, trees: list[Any], rule: str | None) -> "Forest":
        """Each tree is a list of the first five arrays, which are given up as they are joined."""
        starts = np.cumsum([0, *(len(tree[0]) for tree in trees)])
        joined: list[Any] = [np.concatenate([tree.pop(0) for tree in trees]) for _ in range(5)]
        joined += [starts, rule]
        return cls(*joined)

    def predict(self, x: Array, threads: int) -> Array:
        x, trees = np.array(x, dtype=np.float32, order="C"), len(self.starts) - 1
        step = _BATCH_CELLS // (trees * (self.leaves.shape[1] if self.rule == "median" else 1)) + 1
        return np.concatenate([self._combined(x[at : at + step]) for at in range(0, len(x), step)])

    def _combined(self, x: Array) -> Array:
        reached = np.empty((len(self.starts) - 1, len(x)), dtype=np.int32)
        splits = self.feature, self.threshold, self.children, self.missing_right
        _descend(x, splits, self.starts, reached)
        leaves = self.leaves[reached] if len(x) == 1 else map(self.leaves.__getitem__, reached)
        return combine_parts(leaves, self.rule)


def _arrays(tree: Any, task: Task) -> list[Array]:
    is_leaf = tree.children_left < 0
    splits = np.flatnonzero(~is_leaf)
    index = np.where(is_leaf, -is_leaf.cumsum(), (~is_leaf).cumsum() - 1).astype(np.int32)
    exact = tree.threshold[splits]
    rounded = exact.astype(np.float32)  # rounded down, it divides float32 values as before
    leaves = tree.value[is_leaf, 0]
    return [
        tree.feature[splits].astype(np.uint16),
        np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
        np.column_stack([index[tree.children_left[splits]], index[tree.children_right[splits]]]),
        tree.missing_go_to_left[splits] == 0,
        np.ascontiguousarray(narrow(leaves) if task.kind == "binary" else leaves),
    ]


@compiled()
def _descend(x: Array, splits: tuple[Array, ...], starts: Array, out: Array) -> None:
    feature, threshold, children, missing_right = splits
    for tree in range(len(out)):
        for row in range(len(x)):
            node = 0 if starts[tree + 1] > starts[tree] else -1
            while node >= 0:
                split = starts[tree] + node
                value = x[row, feature[split]]
                right = missing_right[split] if np.isnan(value) else value > threshold[split]
                node = children[split, np.intp(right)]
            out[tree, row] = starts[tree] + tree + ~node


class OneTree(Tree):
    def fit(self, training: Training) -> Forest:
        fitted = self._fitted(training, training.x, training.target).estimator
        return Forest.of([_arrays(fitted.tree_, training.target.task)], None)


@dataclass
class Forests(Tree):
    effort: float = 1  # of a split, against a random forest's
    interruptible = threaded = combines = True

    def fit(self, training: Training) -> Forest:
        """Grows a few trees at a time, which gives the trees of one fit in far less memory."""
        forest = self.build(training.spec, training.target.task, training.context)
        self.place_columns(forest, training.spec, training.layout)
        total = min(forest.n_estimators, training.context.pace.last_round or forest.n_estimators)
        step = training.context.threads * int(np.clip(2_000_000 // training.x.size, 1, 10))
        x = training.x.astype(np.float32, order="F")
        trees: list[list[Array]] = []
        while not trees or not training.stop_after(len(trees), total):
            grown = min(len(trees) + step, total)
            forest.set_params(n_estimators=grown, warm_start=True, oob_score=False)
            forest.fit(x, training.target.y, training.target.weight)
            new = forest.estimators_[len(trees) :]
            trees += [_arrays(own.tree_, training.target.task) for own in new]
            forest.estimators_ = [None] * len(trees)
        return Forest.of(trees, training.spec.rule)

    def extra_bytes(self, size: Size, params: dict[str, Any], rows: int, predicted: int) -> float:
        """A deep tree has a split and a leaf for most rows, and is copied when it is stored."""
        trees, leaf = number(params, 100, "n_estimators"), number(params, 1, "min_samples_leaf")
        return rows * (trees + 10) * (25 + 12 * size.width) / max(leaf, 1)

    def seconds(self, size: Size, params: dict[str, Any]) -> float:
        share = min(number(params, 0.5, "max_features"), 1)
        tree = super().seconds(size, params) * share * 1.4 + 1.5e-3
        return self.effort * number(params, 100, "n_estimators") * tree
