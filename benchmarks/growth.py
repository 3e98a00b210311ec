"""How each part's time grows from a table to one with ten times the rows.

Prints seconds for every stage, recipe, model type and rule, on four shapes of table.
Times under 0.05 s count as that. `knn` and `svm` are quadratic, so their training rows are capped.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from measuring import ENSEMBLE, measure, write_config, write_table

from ensemble_cli import api
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.features.recipes import RECIPES
from ensemble_cli.models import MODEL_TYPES
from ensemble_cli.outputs import report
from ensemble_cli.store.history import read_record

SHAPES = {
    "small": (300, 12, 2),
    "long": (30_000, 12, 2),
    "wide": (500, 2000, 2),
    "classes": (600, 12, 100),
}
FEW_ROUNDS = {"n_estimators": 4}
PARAMS = {
    "catboost": {"iterations": 4, "depth": 3, "max_ctr_complexity": 1},
    "mlp": {"max_iter": 4},
    "hist_gradient_boosting": {"max_iter": 4},
    "neural_net": {"epochs": 4},
}


def models() -> dict:
    recipes = (name for name in RECIPES if not RECIPES[name].forecasts)  # shapes.py has those
    chosen = {f"recipe {name}": {"type": "naive_bayes", "features": [name]} for name in recipes}
    for name, kind in MODEL_TYPES.items():
        params = PARAMS.get(name, FEW_ROUNDS if kind.interruptible or name == "adaboost" else {})
        chosen[name] = {
            "type": name,
            "params": params,
            "base": "ridge" if kind.wraps else None,
        }
    return chosen


def timed(owner: object, function: str, label: str, seconds: dict[str, float]):
    original = getattr(owner, function)

    def call(*arguments, **options):
        started = time.monotonic()
        result = original(*arguments, **options)
        seconds[label] = time.monotonic() - started
        return result

    return patch.object(owner, function, call)


def through_python(folder: Path) -> pd.Series:
    seconds: dict[str, float] = {}
    with (
        timed(Comparison, "table", "intervals", seconds),
        timed(report, "render", "report", seconds),
        timed(api, "run", "Python run", seconds),
        timed(api, "predict", "Python predict", seconds),
    ):
        result = api.run(folder / "config.yaml", quiet=True)
        api.predict(folder / "test.csv", folder / "config.yaml", quiet=True)
    parts = result.metrics.set_index("name")["seconds"]
    seconds |= read_record(result.output)["seconds"]
    return pd.concat([pd.Series(seconds), parts[~parts.index.str.endswith("_tuned")]])


def through_the_command_line(folder: Path, task: str) -> pd.Series:
    commands = {
        "init": ["--task", task, "-o", "guess.yaml"],
        "run": ["--output", "cli", "--set", "store=cli_store"],
        "predict": ["test.csv", "--set", "store=cli_store"],
    }
    measured = {c: measure(folder, *ENSEMBLE, c, *options) for c, options in commands.items()}
    seconds = {f"ensemble {command}": one.seconds for command, one in measured.items()}
    return pd.Series(seconds | {"peak MB of run": measured["run"].megabytes})


def measure_all(rows: int, columns: int, classes: int, most_quadratic: int) -> pd.Series:
    with tempfile.TemporaryDirectory() as name:
        write_table(folder := Path(name), rows, columns, classes, mixed=True)
        task, chosen = "binary" if classes == 2 else "multiclass", models()
        for quadratic in ("knn", "svm"):
            chosen[quadratic]["max_rows"] = most_quadratic
        # Predicting with the mean of all models takes the same path at every size.
        write_config(folder, models=chosen, task=task, metric="accuracy", folds=2, submit="mean")
        return pd.concat([through_the_command_line(folder, task), through_python(folder)])


if __name__ == "__main__":
    for shape in sys.argv[1:] or SHAPES:
        rows, columns, classes = SHAPES[shape]
        sizes = {
            n: measure_all(n, columns, classes, min(rows // 2, 1000)) for n in (rows, 10 * rows)
        }
        table = pd.DataFrame(sizes).assign(growth=sizes[10 * rows] / sizes[rows].clip(lower=0.05))
        print(shape, table.round(2).to_string(), sep="\n", flush=True)
