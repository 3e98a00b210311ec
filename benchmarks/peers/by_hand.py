"""What users write today, on the files of the current folder: ACTION [ARGUMENT]."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def boosters(threads):
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    given = {
        n: m["params"] for n, m in json.loads(Path("config.yaml").read_text())["models"].items()
    }
    quiet = {"silent": True, "allow_writing_files": False}
    return {
        "lightgbm": LGBMClassifier(
            **given["lightgbm"], random_state=42, n_jobs=threads, verbose=-1
        ),
        "xgboost": XGBClassifier(**given["xgboost"], random_state=42, n_jobs=threads),
        "catboost": CatBoostClassifier(
            **given["catboost"], random_seed=42, thread_count=threads, **quiet
        ),
    }


def tables():
    from sklearn.model_selection import StratifiedKFold

    train, test = (pd.read_csv(f"{side}.csv", index_col="id") for side in ("train", "test"))
    return (
        train.drop(columns="y"),
        train["y"],
        test,
        StratifiedKFold(5, shuffle=True, random_state=42),
    )


def loop():
    from sklearn.linear_model import LogisticRegression

    (x, y, test, folds), kept = tables(), []
    oof, on_test = (pd.DataFrame(0.0, side.index, list(boosters(-1))) for side in (x, test))
    for train, held in folds.split(x, y):
        for name, model in boosters(-1).items():
            kept.append(model.fit(x.iloc[train], y.iloc[train]))
            oof.loc[x.index[held], name] = model.predict_proba(x.iloc[held])[:, 1]
            on_test[name] += model.predict_proba(test)[:, 1] / 5
    stack = LogisticRegression().fit(oof, y)
    pd.Series(stack.predict_proba(on_test)[:, 1], test.index).to_csv("peer.csv")
    np.save("peer_oof.npy", oof)
    Path("peer.pickle").write_bytes(pickle.dumps((kept, stack)))


def stacking(jobs):
    from joblib import cpu_count
    from sklearn.ensemble import StackingClassifier

    x, y, test, folds = tables()
    members = list(boosters(cpu_count() // int(jobs)).items())
    stack = StackingClassifier(members, cv=folds, n_jobs=int(jobs)).fit(x, y)
    pd.Series(stack.predict_proba(test)[:, 1], test.index).to_csv("peer.csv")


def predict(file):
    (kept, stack), new = (
        pickle.loads(Path("peer.pickle").read_bytes()),
        pd.read_csv(file, index_col="id"),
    )
    made = np.array([model.predict_proba(new.drop(columns="y"))[:, 1] for model in kept])
    members = pd.DataFrame(made.reshape(5, 3, -1).mean(axis=0).T, columns=stack.feature_names_in_)
    pd.Series(stack.predict_proba(members)[:, 1], new.index).to_csv("peer.csv")


def average():
    files = [pd.read_csv(file, index_col="id") for file in sorted(Path().glob("sub_*.csv"))]
    (sum(files) / len(files)).to_csv("peer.csv")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
