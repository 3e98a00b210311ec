"""Timing whole processes, and the seeded tables that they run on."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv

ENSEMBLE = [sys.executable, "-P", "-m", "ensemble_cli"]


def api(call: str) -> list[str]:
    """A whole process that makes one call of the Python API."""
    return [sys.executable, "-P", "-c", f"import ensemble_cli; ensemble_cli.{call}"]


@dataclass
class Measured:
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure(folder: Path, *command: object) -> Measured:
    """Memory is the peak over the process and its children, with shared pages counted once."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        os.sync()  # or the last command's files are written out in this one's time
        started, peak = time.monotonic(), 0.0
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=out, stderr=err)
        while process.poll() is None:
            peak = max(peak, _memory(process.pid))
            until = time.monotonic() + 0.1
            while process.poll() is None and time.monotonic() < until:
                time.sleep(0.003)
        seconds = time.monotonic() - started
        out.seek(0), err.seek(0)
        if process.returncode:
            sys.exit(err.read())
        return Measured(seconds, peak / 1e6, out.read())


def median_in_turns(folder: Path, turns: int, *commands: list) -> list[Measured]:
    """The commands take turns, so that a machine's changes of pace meet them alike."""
    rounds = [[measure(folder, *command) for command in commands] for _ in range(turns)]
    by_command = (sorted(runs, key=lambda one: one.seconds) for runs in zip(*rounds, strict=True))
    return [runs[turns // 2] for runs in by_command]


def afresh(command: list) -> list:
    """With no store, and no outputs."""
    return ["sh", "-c", 'rm -rf runs && exec "$@"', "sh", *command]


def _memory(pid: int) -> float:
    with suppress(psutil.Error):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        # Asking for the proportional size walks the page tables, which slows what is being timed.
        sizes = [member.memory_info() for member in family]
        return sum(size.rss - size.shared for size in sizes) + max(size.shared for size in sizes)
    return 0


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path)


def write_config(folder: Path, **settings: object) -> None:
    data = {"train": "train.csv", "test": "test.csv", "target": "y", "id": "id"}
    (folder / "config.yaml").write_text(json.dumps({"data": data, **settings}))


def write_table(
    folder: Path, rows: int, columns: int = 12, classes: int = 2, mixed: bool = False
) -> None:
    """`rows` for training, and a quarter as many for testing."""
    random, total = np.random.default_rng(0), rows + rows // 4
    x = random.normal(size=(total, columns)).round(4)
    signal = (
        x[:, 0] * x[:, 1]
        + np.sin(2 * x[:, 2])
        + x[:, 3:8].sum(axis=1) / 2
        + random.normal(size=total)
    )
    frame = pd.DataFrame(x).add_prefix("x")
    frame = frame.join(
        pd.DataFrame({"id": range(total), "y": pd.qcut(signal, classes, labels=False)})
    )
    if mixed:
        words = np.array([f"w{index}" for index in range(300)], dtype=object)
        frame[["x8", "x9"]] = np.c_[
            words[random.integers(8, size=total)], random.choice(words, total)
        ]
        frame["x10"] = (
            random.choice(words, total)
            + " "
            + random.choice(words, total)
            + " "
            + random.choice(words, total)
        )
    write_csv(frame[:rows], folder / "train.csv")
    write_csv(frame[rows:].drop(columns="y"), folder / "test.csv")


def write_members(folder: Path, members: int, rows: int, classes: int) -> None:
    """Members in ten families, of varied quality. `classes` is 0 for regression."""
    random, total, width = np.random.default_rng(0), rows + rows // 4, classes if classes > 2 else 1
    signal = 1.5 * random.normal(size=(total, width))
    noisy = signal + (random.gumbel if width > 1 else random.logistic)(size=signal.shape)
    y = noisy.argmax(axis=1) if width > 1 else (noisy[:, 0] > 0) * 1 if classes else noisy[:, 0]
    write_csv(pd.DataFrame({"id": range(rows), "y": y[:rows]}), folder / "train.csv")
    write_csv(pd.DataFrame({"id": range(rows, total)}), folder / "test.csv")
    families = (signal + 0.7 * random.normal(size=(10, total, width))).astype(np.float32)
    for member in range(members):
        values = families[member % 10] + random.uniform(0.3, 1) * random.standard_normal(
            signal.shape, np.float32
        )
        if classes:
            raised = np.exp(values)
            values = raised / (raised.sum(axis=1, keepdims=True) + (width == 1))
        np.save(folder / f"oof_{member:03}.npy", values[:rows].squeeze())
        np.save(folder / f"test_{member:03}.npy", values[rows:].squeeze())
