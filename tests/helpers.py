"""Seeded tables, and a folder in which commands run as a user would run them."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from ensemble_cli.cli import invoke

ROOT = Path(__file__).parent.parent
TASKS = ("binary", "multiclass", "regression")
NUMBERS = ["a", "b", "c"]
COMMAND = [sys.executable, "-P", "-m", "ensemble_cli"]
THREE = {
    "linear": "ridge",
    "tree": {"type": "decision_tree", "params": {"max_depth": 3}},
    "lgbm": {"type": "lightgbm", "params": {"n_estimators": 15}},
}


def table(task="binary", rows=300, seed=0, messy=False):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(4), columns=NUMBERS)
    signal = 2 * frame["a"] - frame["b"] + random.normal(size=rows)
    if messy:
        frame["colour"] = random.choice(["red", "green", "blue", ""], rows)
        frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
            random.integers(400, size=rows), "D"
        )
        frame["words"] = [f"note {n} of {m}" for n, m in random.integers(999, size=(rows, 2))]
        frame.loc[random.random(rows) < 0.1, "b"] = np.nan
        signal += frame["colour"] == "red"
    outcomes = {
        "binary": (signal > 0.5).astype(int),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1.2])],
        "regression": (signal + 20).round(4),
    }
    return frame.assign(y=outcomes[task]).rename_axis("id").reset_index()


@dataclass
class Reply:
    status: int
    out: str
    err: str


class Workspace:
    def __init__(self, folder, capsys, jobs):
        self.folder, self.capsys, self.jobs = folder, capsys, jobs
        self.output = folder / "runs" / "config"

    def data(self, frame=None, test_rows=60, **options):
        frame = table(**options) if frame is None else frame
        self.train, self.test = frame[:-test_rows].copy(), frame[-test_rows:].drop(columns="y")
        self.truth = frame["y"][-test_rows:]
        return self.save()

    def save(self):
        self.train.to_csv(self.folder / "train.csv", index=False)
        self.test.to_csv(self.folder / "test.csv", index=False)
        return self

    def config(self, file="config.yaml", data=None, **settings):
        data = {"train": "train.csv", "test": "test.csv", "target": "y", **(data or {})}
        (self.folder / file).write_text(yaml.safe_dump({"data": data, **settings}, sort_keys=False))
        return self

    def cli(self, *arguments, status=0):
        self.capsys.readouterr()
        self.jobs.clear()
        reply = Reply(invoke([str(argument) for argument in arguments]), *self.capsys.readouterr())
        assert reply.status == status, reply.err
        return reply

    def run(self, *arguments, **settings):
        if settings:
            self.config(**settings)
        return self.cli("run", *arguments)

    def refused(self, *arguments, **settings):
        """The last line of an exit with status 2, which must come before any training."""
        if settings:
            self.config(**settings)
        reply = self.cli(*arguments or ["run"], status=2)
        assert not self.jobs
        return reply.err.splitlines()[-1]

    def spawn(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *arguments], cwd=self.folder, **pipes, **options)

    def read(self, name, **options):
        return pd.read_csv(self.output / f"{name}.csv", **options)

    def text(self, name="submission.csv"):
        return (self.output / name).read_text()

    @property
    def metrics(self):
        return self.read("metrics", index_col="name")

    @property
    def record(self):
        return json.loads(self.text("run.json"))

    @property
    def fits(self):
        """How many base-model fits the last command made."""
        return sum(job.model is None and job.columns[0][0] != "<" for job in self.jobs)
