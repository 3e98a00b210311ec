"""One 25-step EnsembleSelection on the current folder's members, not cross-fitted: TASK METRIC."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

task, name = sys.argv[1:]
metric = get_metric({"auc": "roc_auc", "logloss": "log_loss"}.get(name, name), task)
y = pd.read_csv("train.csv")["y"].to_numpy()
oof, test = ([np.load(f) for f in sorted(Path().glob(f"{side}_*.npy"))] for side in ("oof", "test"))
selection = EnsembleSelection(25, task, metric).fit(oof, y)
pd.DataFrame(selection.predict_proba(test)).to_csv("peer.csv")
print(abs(metric(y, selection.predict_proba(oof))))
