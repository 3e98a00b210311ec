"""Exported ensembles beside AutoGluon `medium`: one row, 100,000 rows, the file and its loading.

    python benchmarks/serving.py DATASET... --out RUNS --autogluon OTHER_VENV/bin/python

Datasets are folders as quality.py takes them. What RUNS already holds is not trained again.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import ENSEMBLE, measure
from sklearn import metrics


def seconds(function, *arguments) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def serve(dataset: Path, file: Path) -> dict:
    """In a process of its own. As for the peer, loading includes the first answer."""
    from ensemble_cli import load

    test, started = pd.read_csv(dataset / "test.csv"), time.perf_counter()
    model = load(file)
    answer = model.predict if model.shape.task.is_regression else model.predict_proba
    answer(test[:1])
    loading, made = time.perf_counter() - started, answer(test)
    many = test.sample(100_000, replace=True, random_state=0, ignore_index=True)
    return {
        "load_s": loading,
        "row_ms": 1000 * statistics.median(seconds(answer, test[at : at + 1]) for at in range(100)),
        "many_s": min(seconds(answer, many) for _ in range(2)),
        "megabytes": file.stat().st_size / 1e6,
        "fits": sum(len(own.fits) for own in model.models.values()),
        "values": (made if made.ndim == 1 else made.rename(columns=str).sort_index(axis=1))
        .to_numpy()
        .tolist(),
    }


def error(dataset: Path, about: dict, values: np.ndarray) -> float:
    truth = pd.read_csv(dataset / "truth.csv", dtype=str)[about["target"]]
    if about["task"] == "regression":
        return metrics.root_mean_squared_error(truth.astype(float), values)
    if about["task"] == "binary":
        return 1 - metrics.roc_auc_score(truth == about["classes"][1], values[:, 1])
    return metrics.log_loss(truth, values, labels=about["classes"])


def compare(
    dataset: Path, work: Path, autogluon: str | None, latencies: list[float]
) -> pd.DataFrame:
    about = json.loads((dataset / "task.json").read_text())
    if not (work / "runs/config/run.json").exists():
        work.mkdir(parents=True, exist_ok=True)
        data = {side: str(dataset / f"{side}.csv") for side in ("train", "test")}
        config = {"data": data | {"target": about["target"]}, "time_limit": 60}
        config |= {key: about[key] for key in ("task", "metric")}
        (work / "config.yaml").write_text(json.dumps(config))
        measure(work, *ENSEMBLE, "run")
    commands = {}
    for limit in (None, *latencies):
        name = f"{limit:g} ms" if limit else "whole"
        file = work / f"{name}.ensemble"
        measure(work, *ENSEMBLE, "export", "-o", file, *(["--latency", limit] if limit else []))
        commands[name] = [sys.executable, Path(__file__).resolve(), dataset, "--serve", file]
    if autogluon:
        peer = Path(__file__).resolve().parent / "peers/autogluon_serve.py"
        commands["AutoGluon"] = [autogluon, peer, dataset, work / "autogluon"]
    found = {
        n: json.loads(measure(work, *own).output.splitlines()[-1]) for n, own in commands.items()
    }
    for own in found.values():
        own["error"] = error(dataset, about, np.array(own.pop("values")))
    return pd.DataFrame(found).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--out", type=lambda path: Path(path).resolve())
    parser.add_argument("--autogluon", help="a Python that has it")
    parser.add_argument("--latencies", nargs="*", type=float, default=[3, 1.5])
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    for dataset in given.datasets:
        if given.serve:
            print(json.dumps(serve(dataset, given.serve)))
        else:
            table = compare(dataset, given.out / dataset.name, given.autogluon, given.latencies)
            print(dataset.name, table.to_string(float_format="{:.5g}".format), sep="\n", flush=True)
