"""How time and memory grow with ten times the targets, and ten times the series."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import ENSEMBLE, api, measure, write_config, write_csv

DATA = {"train": "train.csv", "test": "test.csv"}


def write_targets(folder: Path, count: int) -> None:
    random, rows = np.random.default_rng(0), 32_000
    x = random.normal(size=(rows, 27)).round(4)
    y = x @ random.normal(size=(27, count)) + 3 * random.normal(size=(rows, count)) > 5
    features, labels = pd.DataFrame(x).add_prefix("x"), pd.DataFrame(y * 1).add_prefix("y")
    write_csv(features.join(labels)[:19_000], folder / "train.csv")
    write_csv(features[19_000:], folder / "test.csv")
    models = {"lgbm": {"type": "lightgbm", "params": {"n_estimators": 20}}, "linear": "logistic"}
    write_config(folder, data=DATA | {"target": list(labels)}, models=models)


def write_series(folder: Path, count: int) -> None:
    random, days = np.random.default_rng(0), pd.date_range("2017-01-01", "2022-12-31")
    keys = {"date": days.astype(str), "shop": range(count // 15), "item": list("abcdefghijklmno")}
    rows = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    swing = 0.3 * np.sin(days.day_of_year.to_numpy() / 58) + 0.2 * (days.day_of_week > 4)
    rows["y"] = random.poisson(np.exp(np.add.outer(swing, random.normal(4, 1, count))).ravel())
    write_csv(rows[: -365 * count], folder / "train.csv")
    write_csv(rows[-365 * count :].drop(columns="y"), folder / "test.csv")
    booster = {"type": "lightgbm", "params": {"n_estimators": 20}, "target_transform": "log1p"}
    models = {name: booster | {"features": [name]} for name in ("seasons", "trend", "lags")}
    write_config(folder, data=DATA | {"target": "y"}, models=models, metric="smape")


if __name__ == "__main__":
    for write, counts in ((write_targets, (7, 70)), (write_series, (75, 750))):
        for count in counts:
            with tempfile.TemporaryDirectory() as name:
                write(folder := Path(name), count)
                run = measure(folder, *ENSEMBLE, "run")
                predict = measure(folder, *api("predict('test.csv')"))
                print(f"{write.__name__[6:]} {count}: run {run}; predict {predict}", flush=True)
