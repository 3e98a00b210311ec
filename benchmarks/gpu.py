"""The portfolio on a GPU and on the CPU. See docs/scaling.md.

python benchmarks/gpu.py                        # a million rows
python benchmarks/gpu.py --table wide --rows 5000 --predict --set portfolio=best
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import ENSEMBLE, measure, write_config, write_csv, write_table

REGRESSION = {"classes": 1000}
TABLES = {
    "binary": ({}, {"metric": "logloss"}),
    "multiclass": ({"classes": 4}, {"metric": "logloss"}),
    "rmse": (REGRESSION, {"task": "regression", "metric": "rmse"}),
    "mae": (REGRESSION, {"task": "regression", "metric": "mae"}),
    "wide": ({"columns": 250}, {"metric": "logloss"}),
    "categories": ({"mixed": True}, {"metric": "logloss"}),
    "weights": ({}, {"metric": "logloss"}),
}


def write(folder: Path, kind: str, rows: int) -> None:
    shape, settings = TABLES[kind]
    write_table(folder, rows, **shape)
    if kind == "weights":
        weights = np.random.default_rng(0).exponential(size=rows)
        write_csv(pd.read_csv(folder / "train.csv").assign(w=weights), folder / "train.csv")
        settings = settings | {"data": {"train": "train.csv", "test": "test.csv", "target": "y"}}
        settings["data"] |= {"id": "id", "weight": "w"}
    write_config(folder, **settings)


def run(folder: Path, device: str, options: list[str]) -> pd.DataFrame:
    """Each device has its own store, so that neither finds the other's fits."""
    own = ["--set", f"store={device}-store", "--output", device]
    took = measure(folder, *ENSEMBLE, "run", "--device", device, "--json", *own, *options)
    print(f"{device}: {took}, score {json.loads(took.output)['score']:.5f}")
    for note in json.loads((folder / device / "run.json").read_text())["notes"]:
        print(f"  {note}")
    metrics = pd.read_csv(folder / device / "metrics.csv", index_col="name")
    return metrics.loc[metrics["kind"] == "model", ["score", "seconds"]]


def check_predict(folder: Path) -> None:
    """Models from a GPU must give the submission again, also where there is none."""
    submitted = pd.read_csv(folder / "cuda/submission.csv")
    own = ["--set", "store=cuda-store", "--output", "cuda"]
    for prefix in ([], ["env", "CUDA_VISIBLE_DEVICES="]):
        measure(folder, *prefix, *ENSEMBLE, "predict", "test.csv", *own)
        pd.testing.assert_frame_equal(pd.read_csv(folder / "predictions.csv"), submitted, atol=1e-5)
    print("predict repeats the submission, with and without the GPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `run`.")
    parser.add_argument("--table", choices=TABLES, default="binary")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--devices", nargs="+", default=["cuda", "cpu"])
    parser.add_argument("--predict", action="store_true", help="check `predict` afterwards")
    given, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), given.table, given.rows)
        members = {device: run(folder, device, options) for device in given.devices}
        print(pd.concat(members, axis=1).round(5).to_string())
        if given.predict:
            check_predict(folder)


if __name__ == "__main__":
    main()
