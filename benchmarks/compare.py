"""How often the interval of `compare` holds the true gain, and how often it calls noise a result.

Two runs of ridge regression differ by one column. The true gain is that of their submissions on
a large test file. In the null case each run has another of two equally useful columns.

    python benchmarks/compare.py [TABLES]
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import ensemble_cli

ROWS, TEST_ROWS = 1000, 20_000
CASES = {  # the metric, and each run's folds
    "rmse": ("rmse", 5, 5),
    "auc": ("auc", 5, 5),
    "other folds": ("rmse", 5, {"count": 5, "seed": 1}),
    "groups": ("rmse", {"group": "shop"}, {"group": "shop"}),
    "time": ("rmse", {"time": "day"}, {"time": "day"}),
}


def table(rows: int, case: str, random: np.random.Generator) -> pd.DataFrame:
    x, noise, shop = random.normal(size=(rows, 3)), random.normal(size=rows), np.arange(rows) // 10
    if case == "groups":
        x, noise = (0.8 * own[shop] + 0.6 * own[::-1] for own in (x, noise))
    y = x @ [1, 0.3, 0.3] + noise
    frame = pd.DataFrame(x, columns=[*"abc"]).assign(shop=shop, day=np.arange(rows))
    return frame.assign(y=(y > 0).astype(int) if case == "auc" else y)


def trial(seed: int, case: str) -> dict[str, bool]:
    random, (metric, *folds) = np.random.default_rng(seed), CASES[case]
    train, test = table(ROWS, case, random), table(TEST_ROWS, case, random)
    score = roc_auc_score if metric == "auc" else lambda y, p: -root_mean_squared_error(y, p)
    data = {"train": train, "test": test.drop(columns="y"), "target": "y"}
    with tempfile.TemporaryDirectory() as folder:
        config, true = {"root": folder, "data": data, "metric": metric}, []
        for columns, own in zip(("ab", "ac", "abc"), (*folds, folds[1]), strict=True):
            models = {"m": {"type": "ridge", "columns": [*columns]}}
            result = ensemble_cli.oof(config | {"models": models, "folds": own}, quiet=True)
            true.append(score(test["y"], result.meta_test["m"]))
        null, real = (ensemble_cli.compare(1, number, config) for number in (2, 3))
    return {
        "holds the true gain": real.gain_low <= true[2] - true[0] <= real.gain_high,
        "finds it": real.verdict == "better",
        "false alarm": null.verdict != "within noise",
    }


def main(tables: int) -> None:
    for case in CASES:
        shares = pd.DataFrame([trial(seed, case) for seed in range(tables)]).mean()
        print(case, shares.round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 60)
