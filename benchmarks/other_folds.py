"""Which rules gain a false score from members that were made on other folds.

The labels are coin flips, so every honest AUC is 0.5. Prints each rule's mean, with the members on
the run's folds, on five other folds, and on a hundred.

    python benchmarks/other_folds.py [TABLES]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import ensemble_cli

ROWS = 500
MEMBERS = {
    "shrunk": Ridge(alpha=10_000),
    "linear": Ridge(),
    "knn": KNeighborsRegressor(25),
    "tree": DecisionTreeRegressor(min_samples_leaf=30, random_state=0),
}
RULES = {
    **{rule: {"rule": rule} for rule in ("mean", "hill_climb", "linear", "log_pool")},
    "weighted_mean": {"rule": "mean", "weights": "validation"},
    "calibrated_mean": {"rule": "mean", "calibrate": True},
    "linear_any_sign": {"rule": "linear", "nonnegative": False},
    "log_pool_any_sign": {"rule": "log_pool", "nonnegative": False},
    "stacking": {"rule": "stacking"},
    "stacking_trees": {"rule": "stacking", "meta": "lightgbm", "passthrough": True},
}


def scores(seed: int, count: int | None, folder: Path) -> pd.Series:
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(ROWS, 2)), random.integers(2, size=ROWS)
    ours = random.permutation(ROWS) % 5
    theirs = PredefinedSplit(random.permutation(ROWS) % count if count else ours)
    for name, model in MEMBERS.items():
        np.save(folder / f"oof_{name}.npy", cross_val_predict(model, x, y, cv=theirs))
    config = {
        "root": str(folder),
        "data": {"train": pd.DataFrame(x, columns=["a", "b"]).assign(y=y, f=ours), "target": "y"},
        "folds": {"column": "f"},
        "models": {"m": {"type": "files", "oof": "oof_*.npy"}},
        "ensembles": RULES,
    }
    return ensemble_cli.blend(config, quiet=True, jobs=1).metrics.set_index("name")["score"]


def main(tables: int) -> None:
    found = {}
    for title, count in {"same folds": None, "5 other folds": 5, "100 other folds": 100}.items():
        with tempfile.TemporaryDirectory() as folder:
            each = pd.DataFrame([scores(seed, count, Path(folder)) for seed in range(tables)])
        found |= {title: each.mean(), f"{title} ±": 2 * each.sem()}
    print(pd.DataFrame(found).round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
