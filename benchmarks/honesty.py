"""The reported score against the one that the test rows get, for the submitted ensemble.

Datasets are folders as in quality.py; task.json may also list `categorical` columns. `--noise N`
adds N tables of 100 rows whose target is a coin flip. Finished runs in --out are not repeated.

    python benchmarks/honesty.py DATASETS --limit 30 --noise 40 --out RUNS
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import ENSEMBLE
from quality import holdout_error, timed


def write_noise(folder: Path, seed: int) -> Path:
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(2100, 10)).round(4)).add_prefix("x")
    rows = rows.assign(y=random.integers(2, size=len(rows))).rename_axis("id")
    folder.mkdir(parents=True, exist_ok=True)
    rows[:100].to_csv(folder / "train.csv")
    rows[100:].drop(columns="y").to_csv(folder / "test.csv")
    rows[100:]["y"].to_csv(folder / "truth.csv")
    (folder / "task.json").write_text('{"task": "binary", "target": "y", "metric": "auc"}')
    return folder


def measure(dataset: Path, work: Path, options: list, settings: dict) -> dict:
    """Everything as an error: 1 - AUC, log loss or RMSE."""
    about, output = json.loads((dataset / "task.json").read_text()), work / "runs" / "config"
    data = {name: str(dataset.resolve() / f"{name}.csv") for name in ("train", "test")}
    data |= {"target": about["target"], "categorical": about.get("categorical", [])}
    config = {"data": data, "task": about["task"], "metric": about["metric"], "keep_models": False}
    if not (output / "run.json").exists():
        work.mkdir(parents=True, exist_ok=True)
        (work / "config.yaml").write_text(json.dumps(config | settings))
        timed([*ENSEMBLE, "run", work / "config.yaml", *options], work / "log.txt")
    record = json.loads((output / "run.json").read_text())
    scores = {"out of fold": record["scores"][record["submitted"]], **record["expected"]}
    errors = {k: 1 - v if about["metric"] == "auc" else v for k, v in scores.items()}
    low, high = sorted([errors["low"], errors["high"]])
    return {
        "dataset": dataset.name,
        "folds": record["folds"]["setting"],
        "out of fold": errors["out of fold"],
        "expected": errors["score"],
        "low": low,
        "high": high,
        "true": holdout_error(dataset, output / "submission.csv"),
    }


def summarise(name: str, results: pd.DataFrame) -> None:
    """A ratio below 1 flatters."""
    ratios = np.exp(
        np.log(results[["out of fold", "expected"]].div(results["true"], axis=0)).mean()
    )
    covered = results["true"].between(results["low"], results["high"]).sum()
    width = ((results["high"] - results["low"]) / results["true"]).median()
    print(results.to_string(index=False, float_format="{:.4g}".format))
    print(f"{name}: over the true error, " + ", ".join(f"{k} {v:.3f}" for k, v in ratios.items()))
    print(f"  covered {covered} of {len(results)}; median width {width:.0%} of the true error")
    print("  means: " + results.mean(numeric_only=True).round(4).to_json() + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("datasets", type=Path, nargs="*", help="folders of datasets")
    parser.add_argument("--limit", type=int, help="seconds; default: the default portfolio in full")
    parser.add_argument("--noise", type=int, default=0)
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON for every config")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    groups = {f.name: sorted(p.parent for p in f.glob("*/task.json")) for f in arguments.datasets}
    if arguments.noise:
        tables = arguments.out / "tables"
        groups["noise"] = [write_noise(tables / f"{n:03}", n) for n in range(arguments.noise)]
    options = ["--time-limit", arguments.limit] if arguments.limit else []
    for name, datasets in groups.items():
        work = arguments.out / name
        rows = [measure(one, work / one.name, options, arguments.settings) for one in datasets]
        summarise(name, pd.DataFrame(rows))


if __name__ == "__main__":
    main()
