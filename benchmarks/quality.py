"""Holdout error against time, on any folder of datasets, beside AutoGluon.

Each dataset is a folder with train.csv, test.csv, truth.csv (the test rows' id and target) and
task.json ({"task", "target", "metric"}, and any "categorical" columns). The error is 1 - AUC, log
loss or RMSE, by scikit-learn.

    python benchmarks/quality.py DATASETS --limits 30 60 240 --autogluon OTHER_VENV/bin/python
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

HERE = Path(__file__).parent


def holdout_error(dataset: Path, submission: Path) -> float:
    about = json.loads((dataset / "task.json").read_text())
    truth = pd.read_csv(dataset / "truth.csv", dtype=str, keep_default_na=False, index_col=0)
    truth = truth[about["target"]]
    predicted = pd.read_csv(submission, dtype=str, index_col=0).loc[truth.index].astype(float)
    if about["task"] == "regression":
        return root_mean_squared_error(truth.astype(float), predicted)
    if about["task"] == "binary":
        return 1 - roc_auc_score(truth == truth.max(), predicted)
    shares = predicted.sort_index(axis=1).clip(lower=1e-15)
    return log_loss(truth, shares.div(shares.sum(axis=1), axis=0), labels=list(shares.columns))


def timed(command: list, log: Path) -> float:
    started = time.monotonic()
    with log.open("w") as file:
        subprocess.run([str(word) for word in command], check=True, stdout=file, stderr=file)
    return time.monotonic() - started


def run_ours(dataset: Path, limit: int, work: Path, spent: int) -> dict:
    """With a config that has only the data, the target and the metric.

    The store is empty, or holds what an earlier run of `spent` seconds left.
    """
    about = json.loads((dataset / "task.json").read_text())
    data = {name: str(dataset.resolve() / f"{name}.csv") for name in ("train", "test")}
    config = {
        "data": data | {"target": about["target"], "categorical": about.get("categorical", [])},
        "task": about["task"],
        "metric": about["metric"],
    }
    config["store"] = f"../{spent}/runs/store" if spent else None
    (work / "config.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-P", "-m", "ensemble_cli", "run", work / "config.yaml"]
    seconds = timed([*command, "--time-limit", limit - spent], work / "log.txt")
    output = work / "runs" / "config"
    metrics = pd.read_csv(output / "metrics.csv", index_col="name")
    oof = 1 - metrics["score"] if about["metric"] == "auc" else metrics["score"]
    submitted, single = metrics["submitted"].idxmax(), oof[metrics["kind"] == "model"].idxmin()
    holdouts = {file.stem: holdout_error(dataset, file) for file in output.glob("submissions/*")}
    return {
        "seconds": seconds,
        "submitted": submitted,
        "oof": oof[submitted],
        "holdout": holdout_error(dataset, output / "submission.csv"),
        "single_oof": oof[single],
        "single_holdout": holdouts[single],
        **{
            f"holdout of {name}": holdouts[name]
            for name in metrics.index[metrics["kind"] == "ensemble"]
        },
    }


def peer_error(dataset: Path, arguments: argparse.Namespace, work: Path) -> float:
    if arguments.autogluon:
        command = [
            arguments.autogluon,
            HERE / "peers" / "autogluon_fit.py",
            dataset,
            arguments.preset,
        ]
        timed([*command, 240, work / "autogluon.csv"], work / "autogluon.txt")
        return holdout_error(dataset, work / "autogluon.csv")
    known = json.loads(arguments.reference.read_text()) if arguments.reference else {}
    return known.get(dataset.name, np.nan)


def summarise(results: pd.DataFrame) -> None:
    results = results.assign(ratio=results["holdout"] / results["peer"])
    print(results.pivot(index="dataset", columns="limit", values="ratio").round(3))
    for limit, rows in results.groupby("limit"):
        ratios = {
            "holdout / AutoGluon": rows["ratio"],
            "OOF / holdout": rows["oof"] / rows["holdout"],
            "holdout / best single model's": rows["holdout"] / rows["single_holdout"],
        }
        means = ", ".join(f"{name} {np.exp(np.log(r).mean()):.4f}" for name, r in ratios.items())
        print(f"{limit} s (longest {rows['seconds'].max():.1f} s), geometric means: {means}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--only", nargs="+", help="dataset names; default: all")
    parser.add_argument("--limits", nargs="+", type=int, default=[60])
    parser.add_argument("--autogluon", help="a Python that has AutoGluon; it gets 240 s")
    parser.add_argument("--preset", default="best", help="AutoGluon's preset")
    parser.add_argument("--reference", type=Path, help="JSON of AutoGluon's errors, by dataset")
    parser.add_argument("--out", type=Path, help="a folder for the runs and results_<limit>.csv")
    parser.add_argument(
        "--after", type=int, default=0, help="go on from this limit's runs in --out"
    )
    arguments = parser.parse_args()
    out, rows = arguments.out or Path(tempfile.mkdtemp()), []
    for name in arguments.only or sorted(
        p.parent.name for p in arguments.datasets.glob("*/task.json")
    ):
        (out / name).mkdir(parents=True, exist_ok=True)
        peer = peer_error(arguments.datasets / name, arguments, out / name)
        for limit in arguments.limits:
            (work := out / name / str(limit)).mkdir()
            rows.append(
                {"dataset": name, "limit": limit, "peer": peer}
                | run_ours(arguments.datasets / name, limit, work, arguments.after)
            )
            print(
                name,
                limit,
                *(f"{key} {rows[-1][key]:.6g}" for key in ("seconds", "oof", "holdout")),
            )
            pd.DataFrame(rows).to_csv(out / f"results_{max(arguments.limits)}.csv", index=False)
    summarise(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
