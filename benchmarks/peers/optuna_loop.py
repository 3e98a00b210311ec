"""The Optuna loop that users write, over the space of `search: N`: DATASET TRIALS OUT [--prune].

It starts from the same first trial. The submission is the mean of the best trial's five fits.
"""

import json
import sys
from pathlib import Path

import lightgbm as lgb
import numpy as np
import optuna
import pandas as pd
import yaml
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

dataset, trials, out = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
about = json.loads((dataset / "task.json").read_text())
spaces = Path(__file__).parents[2] / "ensemble_cli/portfolios/searches.yaml"
given = yaml.safe_load(spaces.read_text())["lightgbm"]

train, test = (pd.read_csv(dataset / f"{side}.csv", index_col=0) for side in ("train", "test"))
y, is_regression = train.pop(about["target"]), about["task"] == "regression"
classes = [] if is_regression else sorted(set(y))
y = y if is_regression else y.map(classes.index)
both = pd.concat([train, test])
words = [*both.select_dtypes(exclude="number"), *about.get("categorical", [])]
both = both.astype(dict.fromkeys(words, "category")).set_axis(range(both.shape[1]), axis=1)
x, x_test = both[: len(train)], both[len(train) :]
splitter = (KFold if is_regression else StratifiedKFold)(5, shuffle=True, random_state=42)
fitted = {}


def predict(model, rows):
    return model.predict(rows) if is_regression else model.predict_proba(rows)


def error(truth, predicted):
    if about["task"] == "binary":
        return 1 - roc_auc_score(truth, predicted[:, 1])
    return (root_mean_squared_error if is_regression else log_loss)(truth, predicted)


def suggest(trial, name, own):
    if isinstance(own, list):
        return trial.suggest_categorical(name, own)
    return (trial.suggest_int if isinstance(own["low"], int) else trial.suggest_float)(name, **own)


def objective(trial):
    params = given["params"] | {n: suggest(trial, n, own) for n, own in given["space"].items()}
    models, errors = [], []
    for fold, (learnt, held) in enumerate(splitter.split(x, y)):
        kind = lgb.LGBMRegressor if is_regression else lgb.LGBMClassifier
        model = kind(**params, random_state=42, verbose=-1)
        watched = {"eval_X": x.iloc[held], "eval_y": y.iloc[held]}
        stop = lgb.early_stopping(given["early_stopping"], verbose=False)
        models.append(model.fit(x.iloc[learnt], y.iloc[learnt], **watched, callbacks=[stop]))
        errors.append(error(y.iloc[held], predict(model, x.iloc[held])))
        trial.report(np.mean(errors), fold)
        if "--prune" in sys.argv and trial.should_prune():
            raise optuna.TrialPruned
    if not fitted or np.mean(errors) < fitted["error"]:
        fitted.update(error=np.mean(errors), models=models)
    return np.mean(errors)


study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=42))
study.enqueue_trial({name: given["params"][name] for name in given["space"]})
study.optimize(objective, trials)
mean = np.mean([predict(model, x_test) for model in fitted["models"]], axis=0)
names = classes if about["task"] == "multiclass" else [about["target"]]
pd.DataFrame(mean[:, 1] if about["task"] == "binary" else mean, test.index, names).to_csv(out)
