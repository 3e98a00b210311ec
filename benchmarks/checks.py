"""The time that comparing the two files and making the folds adds to reading them.

python benchmarks/checks.py [ROWS]
"""

import sys
import time
from unittest.mock import patch

import numpy as np
import pandas as pd

from ensemble_cli.config.project import load_project
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset import loading


def tables(kind: str, rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    random, total = np.random.default_rng(0), rows * 13 // 10
    frame = pd.DataFrame(random.normal(size=(total, 100 if kind == "wide" else 14))).round(4)
    frame = frame.add_prefix("x").assign(
        y=lambda f: (f["x0"] + random.logistic(size=total) > 0) * 1
    )
    codes = {f"c{levels}": random.integers(levels, size=total) for levels in (5, 50, 5000)}
    in_turn = np.arange(total) // 5
    codes["customer"] = in_turn if kind == "groups" else random.permutation(in_turn)
    frame = frame.assign(**{name: pd.Series(own).map("v{}".format) for name, own in codes.items()})
    seconds = random.integers(10**8, size=total)
    frame["date"] = pd.to_datetime(np.sort(seconds) if kind == "future" else seconds, unit="s")
    train = frame[:rows]
    if kind == "repeats":
        train = pd.concat([train[: rows * 4 // 5], train[: rows // 5]], ignore_index=True)
    return train, frame[rows:].drop(columns="y")


def measure(kind: str, rows: int) -> str:
    train, test = tables(kind, rows)
    project = load_project({"data": {"train": train, "test": test, "target": "y"}})
    loader = loading._Loader(project, Listener())
    with patch.object(loader, "_features", return_value=loader._features(True, Listener())):
        started = time.monotonic()
        folds = loader.load(("binary",), True).folds.text
    return f"{kind}: {time.monotonic() - started:.1f} s, for folds {folds}"


if __name__ == "__main__":
    for kind in ("independent", "wide", "groups", "future", "repeats"):
        print(measure(kind, int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
