"""Whether searches and pseudo-labels flatter.

    python benchmarks/luck.py noise [--seeds 12]     a search on coin flips, whose true AUC is 0.5
    python benchmarks/luck.py labels DATASET...      pseudo-labels' gain, as reported and as true

The datasets are binary ones, in folders as quality.py takes them.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from quality import holdout_error

import ensemble_cli

BOOSTER = {"type": "lightgbm", "early_stopping": 30, "params": {"n_estimators": 500}}


def on_noise(seed: int, rows: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 10))).add_prefix("x")
    data = {"train": table.assign(y=random.integers(2, size=rows)), "target": "y"}
    models = {"tuned": {"type": "lightgbm", "search": 40}}
    with tempfile.TemporaryDirectory() as work:
        config = {"data": data, "models": models, "folds": 5, "root": work, "keep_models": False}
        result = ensemble_cli.run(config, quiet=True)
    scores, expected = result.metrics.set_index("name"), result.expected
    return {
        "best trial": scores["score"][scores["kind"] == "model"].max(),
        "tuned": scores["score"]["tuned"],
        "submitted": result.score,
        "expected": expected.score,
        "interval holds": expected.low <= 0.5 <= expected.high,
    }


def with_labels(dataset: Path, seed: int, rows: int) -> dict[str, float]:
    """On a sample of the training rows, as pseudo-labels are for when those are few."""
    target = json.loads((dataset / "task.json").read_text())["target"]
    train = pd.read_csv(dataset / "train.csv").sample(rows, random_state=seed)
    data = {"train": train, "test": str(dataset / "test.csv"), "target": target}
    students = {"default": "teacher", "sure": {"from": "teacher", "confidence": 0.95}}
    models = {"teacher": BOOSTER} | {n: BOOSTER | {"pseudo_labels": s} for n, s in students.items()}
    with tempfile.TemporaryDirectory() as work:
        config = {"data": data, "models": models, "folds": 5, "root": work, "ensembles": {}}
        result = ensemble_cli.run(config, quiet=True)
        true = {n: holdout_error(dataset, result.output / f"submissions/{n}.csv") for n in models}
    scores = result.metrics.set_index("name")["score"]
    reported = {f"{name}, reported": scores[name] - scores["teacher"] for name in students}
    return reported | {f"{name}, true": true["teacher"] - true[name] for name in students}


def summary(runs: list[dict[str, float]]) -> str:
    table = pd.DataFrame(runs, dtype=float)
    return ", ".join(f"{name} {own.mean():.4f} ± {own.sem():.4f}" for name, own in table.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["noise", "labels"])
    parser.add_argument("datasets", nargs="*", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--rows", type=int, default=1000)
    given = parser.parse_args()
    if given.what == "noise":
        print(summary([on_noise(seed, given.rows) for seed in range(given.seeds)]))
    for dataset in given.datasets:
        runs = [with_labels(dataset, seed, given.rows) for seed in range(given.seeds)]
        print(f"{dataset.name}: {summary(runs)}", flush=True)
