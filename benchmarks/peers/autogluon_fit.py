"""AutoGluon on one dataset of quality.py: DATASET PRESET SECONDS SUBMISSION."""

import json
import os
import sys
import tempfile

import pandas as pd
from autogluon.tabular import TabularPredictor

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
dataset, preset, seconds, submission = sys.argv[1:]
with open(f"{dataset}/task.json") as file:  # noqa: PTH123
    about = json.load(file)
regression = about["task"] == "regression"
test = pd.read_csv(f"{dataset}/test.csv", index_col=0)
label_type = {about["target"]: float if regression else str}
train = pd.read_csv(f"{dataset}/train.csv", index_col=0, dtype=label_type).reset_index(drop=True)
metric = {"auc": "roc_auc", "logloss": "log_loss"}.get(about["metric"], about["metric"])

with tempfile.TemporaryDirectory() as folder:
    predictor = TabularPredictor(about["target"], about["task"], metric, f"{folder}/models")
    predictor.fit(train, presets=preset, time_limit=int(seconds))
    made = predictor.predict(test) if regression else predictor.predict_proba(test)
(made[made.columns.max()] if about["task"] == "binary" else made).to_csv(submission)
