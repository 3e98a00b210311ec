"""LightGBM's trees as one table of splits, which gives the library's predictions many times faster.

LightGBM walks each row down each tree, and the processor guesses wrong at most turns. Here each
split is applied to a whole block of rows at once, which takes no guess and is vectorised.
"""

import re
from dataclasses import dataclass

import numba
import numpy as np

from ensemble_cli.core.compiling import compiled
from ensemble_cli.task import Array

_BLOCK = 512
_MOST_LEAVES = 256
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_GAP, _HAS_GAPS = 1, 2, 4, 8  # the bits of `decision_type`
# Averaged trees have another line before `feature_names`.
_OBJECTIVE = re.compile(
    r"objective=(binary sigmoid:1|multiclass num_class:(?P<classes>\d+)"
    r"|(?P<regression>regression|regression_l1|huber|fair|quantile|mape))\nfeature_names"
)
_SPLIT = np.dtype(
    [
        ("feature", np.int64),
        ("leaf", np.int16),  # the one that it divides; the right side becomes the next new leaf
        ("threshold", np.float64),
        ("gaps_right", np.bool_),
        ("first_word", np.int64),  # of the set of categories that go left
        ("words", np.int64),  # 0 for a split on a number
    ],
    align=True,
)


@dataclass(frozen=True)
class SplitTable:
    splits: Array
    starts: Array  # each tree's first split; it has one leaf more than it has splits
    leaves: Array
    category_bits: Array
    width: int
    is_regression: bool

    @classmethod
    def of(cls, model_text: str) -> "SplitTable | None":
        """None for a model that it cannot hold, or whose trees are too large to gain from it."""
        header, *blocks = model_text.partition("end of trees")[0].split("\nTree=")
        if not (objective := _OBJECTIVE.search(header)):
            return None
        trees = [dict(line.partition("=")[::2] for line in text.split("\n")) for text in blocks]
        if not trees or not all(map(_is_plain, trees)):
            return None
        bits = [_numbers(tree, "cat_threshold", np.uint32) for tree in trees]
        offsets = np.cumsum([0, *map(len, bits)])
        splits = [_splits(tree, offset) for tree, offset in zip(trees, offsets, strict=False)]
        return cls(
            np.concatenate(splits, dtype=_SPLIT),
            np.cumsum([0, *map(len, splits)]),
            np.concatenate([_numbers(tree, "leaf_value") for tree in trees]),
            np.concatenate(bits),
            int(objective["classes"] or 1),
            bool(objective["regression"]),
        )

    def predict(self, x: Array) -> Array:
        scores, columns = np.zeros((self.width, len(x))), np.ascontiguousarray(x.T, dtype=float)
        columns.flags.writeable = False  # or numba would compile once for each kind
        _add_trees(columns, self.splits, self.starts, self.leaves, self.category_bits, scores)
        if not self.is_regression:
            _to_probabilities(scores)
        return scores[0] if self.width == 1 else np.ascontiguousarray(scores.T)


def _numbers(tree: dict[str, str], key: str, kind: type = float) -> Array:
    return np.fromstring(tree.get(key, ""), kind, sep=" ")


def _is_plain(tree: dict[str, str]) -> bool:
    zero_is_gap = (_numbers(tree, "decision_type", int) & _ZERO_IS_GAP).any()
    return tree["is_linear"] == "0" and not zero_is_gap and int(tree["num_leaves"]) <= _MOST_LEAVES


def _splits(tree: dict[str, str], first_word: int) -> Array:
    threshold, kind = _numbers(tree, "threshold"), _numbers(tree, "decision_type", int)
    splits = np.zeros(len(kind), _SPLIT)
    splits["feature"], splits["threshold"] = _numbers(tree, "split_feature", int), threshold
    # A divided leaf's number stays with its left side.
    leaf = _numbers(tree, "left_child", int)
    while (inner := leaf >= 0).any():
        leaf[inner] = leaf[leaf[inner]]
    splits["leaf"] = ~leaf
    # Where the training rows had no gap, a gap counts as zero.
    splits["gaps_right"] = np.where(kind & _HAS_GAPS, kind & _DEFAULT_LEFT == 0, threshold < 0)
    if (by_category := kind & _CATEGORICAL > 0).any():
        bounds, sets = _numbers(tree, "cat_boundaries", int), threshold[by_category].astype(int)
        splits["first_word"][by_category] = first_word + bounds[sets]
        splits["words"][by_category] = np.diff(bounds)[sets]
    return splits


@compiled()
def _to_probabilities(scores: Array) -> None:
    """With the C library's `exp`, as in LightGBM; NumPy's differs in the last digit."""
    for row in scores.T:
        if len(row) == 1:
            row[0] = 1 / (1 + np.exp(-row[0]))
            continue
        top, total = row.max(), 0.0
        for place in range(len(row)):
            row[place] = np.exp(row[place] - top)
            total += row[place]
        row /= total


@compiled()
def _add_trees(
    columns: Array, splits: Array, starts: Array, leaves: Array, bits: Array, scores: Array
) -> None:
    reached, rows = np.empty(_BLOCK, np.int16), np.empty(_BLOCK, np.uint16)
    for start in range(0, columns.shape[1], _BLOCK):
        for tree in range(len(starts) - 1):
            reached[:] = 0
            for place in range(starts[tree], starts[tree + 1]):
                split, new = splits[place], np.int16(place - starts[tree] + 1)
                values = columns[split.feature, start : start + _BLOCK]
                if split.words:
                    left = bits[split.first_word : split.first_word + split.words]
                    _divide_by_category(reached, split.leaf, new, values, left, rows)
                else:
                    _divide(reached, split.leaf, new, values, split.threshold, split.gaps_right)
            total = scores[tree % len(scores), start : start + _BLOCK]  # classes take turns
            own = leaves[starts[tree] + tree :]
            for row in range(len(total)):
                total[row] += own[np.uint16(reached[row])]


@numba.njit(inline="always")
def _divide(
    reached: Array, leaf: int, new: np.int16, values: Array, threshold: float, gaps_right: bool
) -> None:
    for row in range(len(values)):
        right = not values[row] <= threshold if gaps_right else values[row] > threshold
        reached[row] = new if right & (reached[row] == leaf) else reached[row]


@numba.njit(inline="always")
def _divide_by_category(
    reached: Array, leaf: int, new: np.int16, values: Array, left: Array, rows: Array
) -> None:
    """Looking in a set is not vectorised, so the leaf's rows are listed first, in `rows`."""
    count = np.uint64(0)
    for row in range(len(values)):
        rows[count] = row
        count += np.uint64(reached[row] == leaf)
    for row in rows[:count]:
        known = (values[row] >= 0) & (values[row] < 32 * len(left))
        code = np.uint32(values[row] if known else 0.0)
        reached[row] = leaf if known & (left[code >> 5] >> (code & 31) & 1 == 1) else new
