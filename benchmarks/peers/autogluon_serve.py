"""AutoGluon `medium`, persisted and warm, for serving.py: DATASET FOLDER. It trains only once."""

import json
import statistics
import sys
import time
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

dataset, folder = map(Path, sys.argv[1:])
about = json.loads((dataset / "task.json").read_text())
regression = about["task"] == "regression"
if not (folder / "predictor.pkl").exists():
    label_type = {about["target"]: float if regression else str}
    train = pd.read_csv(dataset / "train.csv", index_col=0, dtype=label_type).reset_index(drop=True)
    metric = {"auc": "roc_auc", "logloss": "log_loss"}.get(about["metric"], about["metric"])
    new = TabularPredictor(about["target"], about["task"], metric, str(folder))
    new.fit(train, presets="medium", time_limit=120)
if not (slim := folder.with_name(f"{folder.name}_deployed")).exists():
    TabularPredictor.load(str(folder)).clone_for_deployment(str(slim))


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


test, started = pd.read_csv(dataset / "test.csv"), time.perf_counter()
predictor = TabularPredictor.load(str(slim), verbosity=0)
predictor.persist()
answer = predictor.predict if regression else predictor.predict_proba
answer(test[:1])
loading, made = time.perf_counter() - started, answer(test)
many = test.sample(100_000, replace=True, random_state=0, ignore_index=True)
found = {
    "load_s": loading,
    "row_ms": 1000 * statistics.median(seconds(answer, test[at : at + 1]) for at in range(100)),
    "many_s": min(seconds(answer, many) for _ in range(2)),
    "megabytes": sum(file.stat().st_size for file in slim.rglob("*") if file.is_file()) / 1e6,
    "values": (made if regression else made[about["classes"]]).to_numpy().tolist(),
}
print(json.dumps(found))
