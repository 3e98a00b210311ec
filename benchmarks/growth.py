"""How each part's time grows from a table to one with ten times the rows.

Prints seconds for every stage, recipe, model type and rule, on narrow, wide and many-class tables.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measuring import ENSEMBLE, measure, write_config, write_table

import ensemble_cli
from ensemble_cli.features.recipes import RECIPES
from ensemble_cli.models import MODEL_TYPES
from ensemble_cli.store.history import read_record

SHAPES = {"long": (3000, 12, 2), "wide": (300, 2000, 2), "classes": (600, 12, 100)}
FEW_ROUNDS = {"n_estimators": 4}
PARAMS = {
    "catboost": {"iterations": 4, "depth": 3, "max_ctr_complexity": 1},
    "mlp": {"max_iter": 4},
    "hist_gradient_boosting": {"max_iter": 4},
    "neural_net": {"epochs": 4},
}


def models() -> dict:
    chosen = {f"recipe {name}": {"type": "naive_bayes", "features": [name]} for name in RECIPES}
    for name, kind in MODEL_TYPES.items():
        params = PARAMS.get(name, FEW_ROUNDS if kind.interruptible or name == "adaboost" else {})
        chosen[name] = {
            "type": name,
            "params": params,
            "base": "ridge" if kind.module == "bagging" else None,
        }
    return chosen


def seconds(rows: int, columns: int, classes: int) -> pd.Series:
    with tempfile.TemporaryDirectory() as name:
        write_table(folder := Path(name), rows, columns, classes, mixed=True)
        task = "binary" if classes == 2 else "multiclass"
        init = measure(folder, *ENSEMBLE, "init", "--task", task, "-o", "guess.yaml")
        write_config(folder, models=models(), task=task, metric="accuracy", folds=2)
        result = ensemble_cli.run(folder / "config.yaml", quiet=True)
        started = time.monotonic()
        ensemble_cli.predict(folder / "test.csv", folder / "config.yaml", quiet=True)
        stages = {"init": init.seconds, "predict": time.monotonic() - started}
        stages |= read_record(result.output)["seconds"]
        return pd.concat([pd.Series(stages), result.metrics.set_index("name")["seconds"]])


if __name__ == "__main__":
    for shape in sys.argv[1:] or SHAPES:
        rows, columns, classes = SHAPES[shape]
        timings = {f"{shape}, {n} rows": seconds(n, columns, classes) for n in (rows, 10 * rows)}
        print(pd.DataFrame(timings).round(2).to_string())
