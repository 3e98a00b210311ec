"""LightGBM's trees as one table of splits, which gives the library's predictions many times faster.

LightGBM walks each row down each tree, and the processor guesses wrong at most turns. Here each
split is applied to a whole block of rows at once, which takes no guess and is vectorised. A few
rows are walked after all, without the cost of calling the library.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.task import Array

_BLOCK, _LEAST_BLOCK = 512, 32
_MOST_LEAVES = 256  # past this, most splits would concern none of a block's rows
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_GAP, _HAS_GAPS = 1, 2, 4, 8  # the bits of `decision_type`
_PLAIN, _SIGMOID, _SOFTMAX, _EXP = range(4)
_LINKS = {"binary sigmoid:1": _SIGMOID, "multiclass": _SOFTMAX}
_LINKS |= dict.fromkeys(
    ("regression", "regression_l1", "huber", "fair", "quantile", "mape"), _PLAIN
)
_LINKS |= dict.fromkeys(("poisson", "gamma", "tweedie"), _EXP)
# Averaged trees have another line before `feature_names`.
_OBJECTIVE = re.compile(r"objective=(.*?)(?: num_class:(\d+))?\nfeature_names")
_SPLIT = np.dtype(
    [
        ("threshold", np.float64),
        ("feature", np.int32),
        ("left", np.int32),  # a split of its tree, or ~ a leaf
        ("right", np.int32),
        ("first_word", np.int32),  # of the set of categories that go left
        ("words", np.int32),  # 0 for a split on a number
        ("leaf", np.int16),  # the one that it divides; the right side becomes the next new leaf
        ("gaps_right", np.bool_),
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
    link: int
    suits_blocks: bool

    @classmethod
    def of(cls, model_text: str) -> "SplitTable | None":
        """None for a model that it cannot hold."""
        text, objective = model_text.partition("end of trees")[0], _OBJECTIVE.search(model_text)
        if not objective or objective[1] not in _LINKS or "\nis_linear=1" in text:
            return None
        sizes, kinds = _numbers(text, "num_leaves") - 1, _numbers(text, "decision_type")
        if not len(sizes) or (kinds & _ZERO_IS_GAP).any():
            return None
        starts, leaves = np.r_[0, sizes.cumsum()], _numbers(text, "leaf_value", float)
        bits, width = _numbers(text, "cat_threshold", np.uint32), int(objective[2] or 1)
        splits, link = _splits(text, kinds, starts[:-1].repeat(sizes)), _LINKS[objective[1]]
        return cls(splits, starts, leaves, bits, width, link, bool(sizes.max() < _MOST_LEAVES))

    def predict(self, x: Array, rounds: int | None = None) -> Array:
        starts = self.starts[: rounds and rounds * self.width + 1]
        scores, columns = np.zeros((self.width, len(x))), np.ascontiguousarray(x.T, dtype=float)
        add = _add_by_blocks if self.suits_blocks and len(x) >= _LEAST_BLOCK else _add_by_walking
        add(columns, self.splits, starts, self.leaves, self.category_bits, scores)
        if self.link != _PLAIN:
            _apply_link(scores, self.link)
        return scores[0] if self.width == 1 else np.ascontiguousarray(scores.T)


def _numbers(text: str, key: str, kind: type = int) -> Array:
    """Of all the trees, one after another."""
    return np.fromstring(" ".join(re.findall(f"\n{key}=(.+)", text)), kind, sep=" ")


def _splits(text: str, kinds: Array, tree_starts: Array) -> Array:
    splits = np.zeros(len(kinds), _SPLIT)
    splits["threshold"] = threshold = _numbers(text, "threshold", float)
    for field, key in (("feature", "split_feature"), ("right", "right_child")):
        splits[field] = _numbers(text, key)
    splits["left"] = leaf = _numbers(text, "left_child")
    while (inner := leaf >= 0).any():  # a divided leaf's number stays with its left side
        leaf[inner] = leaf[(tree_starts + leaf)[inner]]
    splits["leaf"] = ~leaf
    # Where the training rows had no gap, a gap counts as zero.
    splits["gaps_right"] = np.where(kinds & _HAS_GAPS, kinds & _DEFAULT_LEFT == 0, threshold < 0)
    # Sets are listed in the order of their splits, and each tree's bounds begin again at 0.
    words = (steps := np.diff(_numbers(text, "cat_boundaries")))[steps > 0]
    by_category = kinds & _CATEGORICAL > 0
    splits["words"][by_category], splits["first_word"][by_category] = words, words.cumsum() - words
    return splits


@compiled()
def _apply_link(scores: Array, link: int) -> None:
    """With the C library's `exp`, as in LightGBM; NumPy's differs in the last digit."""
    for row in scores.T:
        if link != _SOFTMAX:
            row[0] = np.exp(row[0]) if link == _EXP else 1 / (1 + np.exp(-row[0]))
            continue
        top, total = row.max(), 0.0
        for place in range(len(row)):
            row[place] = np.exp(row[place] - top)
            total += row[place]
        row /= total


@compiled()
def _add_by_walking(
    columns: Array, splits: Array, starts: Array, leaves: Array, bits: Array, scores: Array
) -> None:
    for tree in range(len(starts) - 1):
        for row in range(columns.shape[1]):
            node = 0 if starts[tree + 1] > starts[tree] else -1
            while node >= 0:
                split = splits[starts[tree] + node]
                value = columns[split.feature, row]
                right = split.gaps_right if np.isnan(value) else value > split.threshold
                if split.words:
                    code = int(value) if 0 <= value < 32 * split.words else -1
                    right = code < 0 or not bits[split.first_word + (code >> 5)] >> (code & 31) & 1
                node = split.right if right else split.left
            scores[tree % len(scores), row] += leaves[starts[tree] + tree + ~node]


@compiled()
def _add_by_blocks(
    columns: Array, splits: Array, starts: Array, leaves: Array, bits: Array, scores: Array
) -> None:
    def divide(reached: Array, leaf: int, new: Any, values: Array, at: float, gaps: bool) -> None:
        for row in range(len(values)):
            right = not values[row] <= at if gaps else values[row] > at
            reached[row] = new if right & (reached[row] == leaf) else reached[row]

    def divide_by_category(
        reached: Array, leaf: int, new: Any, values: Array, left: Array, rows: Array
    ) -> None:
        count = np.uint64(0)  # looking in a set is not vectorised, so the leaf's rows are listed
        for row in range(len(values)):
            rows[count] = row
            count += np.uint64(reached[row] == leaf)
        for row in rows[:count]:
            known = (values[row] >= 0) & (values[row] < 32 * len(left))
            code = np.uint32(values[row] if known else 0.0)
            reached[row] = leaf if known & (left[code >> 5] >> (code & 31) & 1 == 1) else new

    reached, rows = np.empty(_BLOCK, np.int16), np.empty(_BLOCK, np.uint16)
    for start in range(0, columns.shape[1], _BLOCK):
        for tree in range(len(starts) - 1):
            reached[:] = 0
            for place in range(starts[tree], starts[tree + 1]):
                split, new = splits[place], np.int16(place - starts[tree] + 1)
                values = columns[split.feature, start : start + _BLOCK]
                if split.words:
                    left = bits[split.first_word : split.first_word + split.words]
                    divide_by_category(reached, split.leaf, new, values, left, rows)
                else:
                    divide(reached, split.leaf, new, values, split.threshold, split.gaps_right)
            total = scores[tree % len(scores), start : start + _BLOCK]  # classes take turns
            own = leaves[starts[tree] + tree :]
            for row in range(len(total)):
                total[row] += own[np.uint16(reached[row])]
