"""Rough seconds for one single-thread fit. They order jobs and share out a time limit."""

from dataclasses import dataclass
from math import log2
from typing import Any

Params = dict[str, Any]


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    categories: int
    width: int
    stops_early: bool

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def one_hot_cells(self) -> int:
        return self.rows * (self.columns + 8 * self.categories)


def number(params: Params, default: float, *names: str) -> float:
    found = (params[name] for name in names if isinstance(params.get(name), int | float))
    return next((value for value in found if value > 0), default)


def _trees(size: Size, params: Params, rounds: int, rate: float) -> float:
    names = ("n_estimators", "iterations", "num_iterations", "num_boost_round", "max_iter")
    most = number(params, rounds, *names)
    expected = 40 + 1.5 * size.rows**0.25 / number(params, rate, "learning_rate", "eta")
    return min(most, expected) if size.stops_early else most


def lightgbm(size: Size, params: Params) -> float:
    columns = size.columns * number(params, 1, "colsample_bytree", "feature_fraction")
    leaves = min(number(params, 31, "num_leaves", "max_leaf_nodes"), size.rows / 20 + 1)
    tree = size.rows * (columns + 14) * log2(leaves + 1) * 5e-10 + leaves * (columns + 4) * 6e-7
    binning = min(size.rows, number(params, 200_000, "bin_construct_sample_cnt")) * size.columns
    return binning * 1.5e-7 + size.cells * 3e-8 + _trees(size, params, 100, 0.1) * size.width * tree


def xgboost(size: Size, params: Params) -> float:
    depth = min(number(params, 6, "max_depth"), 12)
    return lightgbm(size, {"learning_rate": 0.3, **params, "num_leaves": 2**depth})


def catboost(size: Size, params: Params) -> float:
    depth, columns = min(number(params, 6, "depth", "max_depth"), 16), size.columns
    counters = (2 if params.get("max_ctr_complexity") == 1 else 8) * max(size.width // 2, 1)
    columns += size.categories * counters
    tree = size.rows * (columns + 20) * depth * 6e-10 + 2**depth * columns * 8e-7
    return size.cells * 1e-7 + _trees(size, params, 1000, 0.05) * tree * (1 + size.width) / 2


def tree(size: Size, params: Params) -> float:
    return size.cells * log2(size.rows + 1) * 1.5e-8


def adaboost(size: Size, params: Params) -> float:
    return number(params, 50, "n_estimators") * tree(size, params) / 4


def random_forest(size: Size, params: Params) -> float:
    share = min(number(params, 0.5, "max_features"), 1)
    return number(params, 100, "n_estimators") * (tree(size, params) * share * 0.5 + 7e-4)


def extra_trees(size: Size, params: Params) -> float:
    return random_forest(size, params) * 0.6


def linear(size: Size, params: Params) -> float:
    return 0.02 + size.one_hot_cells * (2 + size.width) * 3e-8


def mlp(size: Size, params: Params) -> float:
    return size.rows * number(params, 200, "max_iter") * 2e-6


def net(size: Size, params: Params) -> float:
    effort = number(params, 1, "effort") * number(params, 1, "members")
    hidden = params.get("hidden")
    breadth = (sum(hidden) / 192) ** 0.85 if isinstance(hidden, list) else 1
    return effort * breadth * max(size.rows**0.55, size.rows / 250) * (size.columns + 12) * 1.3e-4


def knn(size: Size, params: Params) -> float:
    return size.rows**2 * (size.one_hot_cells / size.rows + 30) * 4e-11


def svm(size: Size, params: Params) -> float:
    return size.rows**2 * (size.one_hot_cells / size.rows + 20) * 1.2e-9


def bag(size: Size, params: Params) -> float:
    """In fits of the base model."""
    return number(params, 10, "n_estimators")
