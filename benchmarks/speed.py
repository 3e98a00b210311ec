"""Whole processes side by side with their peers, with peak memory: `make bench`.

Run nothing else meanwhile. The hill climb's peer needs --autogluon, a Python that has AutoGluon.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from measuring import (
    ENSEMBLE,
    Measured,
    afresh,
    api,
    measure,
    median_in_turns,
    write_config,
    write_csv,
    write_members,
    write_table,
)
from sklearn.metrics import roc_auc_score

from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import read_record

PEERS = Path(__file__).resolve().parent / "peers"
BY_HAND = [sys.executable, PEERS / "by_hand.py"]
TURNS = 3
FILES = {"m": {"type": "files", "oof": "oof_*.npy", "test": "test_*.npy"}}


def compare(work: str, ours: Measured, peer: str, theirs: Measured) -> None:
    print(f"{work}: {ours} | {peer}: {theirs} | {theirs.seconds / ours.seconds:.2f}x", flush=True)


def synthetic_boosters(folder: Path, rows: int, trees: int) -> None:
    write_table(folder, rows)
    boosters(folder, rows, trees)


def own_boosters(folder: Path, table: Path) -> None:
    frame = pd.read_csv(table).rename_axis("id").reset_index()
    test = frame.sample(frac=0.2, random_state=0)
    write_csv(frame.drop(test.index), folder / "train.csv")
    write_csv(test.drop(columns="y"), folder / "test.csv")
    boosters(folder, len(frame) - len(test), 400)


def boosters(folder: Path, rows: int, trees: int) -> None:
    params = {"params": {"n_estimators": trees, "learning_rate": 0.05}}
    models = {name: {"type": name, **params} for name in ("lightgbm", "xgboost", "catboost")}
    write_config(folder, models=models, ensembles={"stack": "stacking"}, submit="stack")
    work = f"3 boosters of {trees} trees, {rows:,} rows"
    stacking = ([*BY_HAND, "stacking", jobs] for jobs in {1, joblib.cpu_count()})
    commands = afresh([*ENSEMBLE, "run"]), [*BY_HAND, "loop"], *stacking
    ours, loop, *stacks = median_in_turns(folder, TURNS, *commands)
    compare(work, ours, "fold loop", loop)
    compare(work, ours, "StackingClassifier", min(stacks, key=lambda one: one.seconds))
    oof = pd.read_csv(folder / "runs/config/meta_train.csv")[list(models)]
    gaps = (oof - np.load(folder / "peer_oof.npy")).abs().max().round(6).to_dict()
    print(f"  predictions differ by {gaps}")
    against_the_limit(folder)
    after_training(folder, loop)


def against_the_limit(folder: Path) -> None:
    """The limit is the fits' single-thread time over the cores. The last fit may get several
    threads, so a model's median fit stands for each of its folds."""
    ours, store = measure(folder, *afresh([*ENSEMBLE, "run"])), Store(folder / "runs/store")
    members = read_record(folder / "runs/config")["members"]
    fits = [[store.entry(part["key"]).about["seconds"] for part in m["parts"]] for m in members]
    limit = sum(np.median(own) * len(own) for own in fits) / joblib.cpu_count()
    print(f"  {ours.seconds:.1f} s, which is {ours.seconds / limit:.2f} of the limit")


def after_training(folder: Path, loop: Measured) -> None:
    compare("  the same run again", measure(folder, *ENSEMBLE, "run"), "fold loop", loop)
    theirs = measure(folder, *BY_HAND, "predict", "train.csv")
    compare("  predict", measure(folder, *ENSEMBLE, "predict", "train.csv"), "model loop", theirs)
    in_python = measure(folder, *api("predict('train.csv')"))
    compare("  predict in Python", in_python, "model loop", theirs)
    compare("  run in Python", measure(folder, *afresh(api("run()"))), "fold loop", loop)


def hill_climb(folder: Path, metric: str, classes: int, autogluon: str | None, turns: int) -> None:
    write_members(folder, 100, 300_000, classes)
    task = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    ensembles = {"h": {"rule": "hill_climb", "steps": 25}}
    write_config(folder, models=FILES, ensembles=ensembles, metric=metric)
    commands = {
        "in Python": afresh(api("blend()")),
        "with Parquet": afresh([*ENSEMBLE, "blend", "--set", "meta_format=parquet"]),
        "with CSV": afresh([*ENSEMBLE, "blend"]),
    }
    peers = [[autogluon, PEERS / "autogluon_select.py", task, metric]] if autogluon else []
    measured = median_in_turns(folder, turns, *commands.values(), *peers)
    for how, ours in zip(commands, measured, strict=False):
        work = f"hill climb, {task} {metric}, {how}"
        if peers:
            compare(work, ours, "EnsembleSelection", measured[-1])
        else:
            print(f"{work}: {ours}")
    if peers:
        compare_scores(folder / "runs/config", metric, float(measured[-1].output))


def compare_scores(output: Path, metric: str, theirs: float) -> None:
    score = pd.read_csv(output / "metrics.csv", index_col="name")["score"]["h"]
    print(f"  cross-fitted {score:.5f}; the peer's, in-sample, {theirs:.5f}")
    if metric == "auc":
        weights, meta = (pd.read_csv(output / f"{name}.csv") for name in ("weights", "meta_train"))
        blend = meta[weights["member"]] @ weights["weight"].to_numpy()
        print(f"  ours in-sample {roc_auc_score(meta['y'], blend):.5f}")


def many_members(folder: Path) -> None:
    measured = []
    for rows in (100_000, 1_000_000):
        write_members(folder, 500, rows, 2)
        write_config(folder, models=FILES, meta_format="parquet", output=str(rows))
        measured.append(measure(folder, *ENSEMBLE, "blend"))
    small, large = measured
    print(f"every rule, 500 members: {small} at 100,000 rows; {large} at 1,000,000")
    growth, memory = large.seconds / small.seconds, large.megabytes / 2000
    print(f"  {growth:.1f}x the time; {memory:.2f}x the float32 matrix")


def submissions(folder: Path) -> None:
    names = [f"sub_{index}.csv" for index in range(10)]
    for seed, name in enumerate(names):
        values = np.random.default_rng(seed).random(1_000_000)
        write_csv(pd.DataFrame({"id": range(len(values)), "y": values}), folder / name)
    ours, theirs = median_in_turns(folder, 7, [*ENSEMBLE, "blend", *names], [*BY_HAND, "average"])
    compare("10 submissions of 1,000,000 rows", ours, "pandas", theirs)


def many_models(folder: Path) -> None:
    write_table(folder, 20_000)
    for count in (4, 40):
        seeds = ({"n_estimators": 20, "random_state": seed} for seed in range(count))
        models = {f"m{i}": {"type": "extra_trees", "params": p} for i, p in enumerate(seeds)}
        write_config(folder, models=models, store=f"store{count}", output=str(count))
        print(f"{count} forests: {measure(folder, *ENSEMBLE, 'oof')}")


def start_up(folder: Path) -> None:
    (folder / "bad.yaml").write_text("dta: 1")
    for command in ("--help", "list", "run bad.yaml"):
        any_status = ["sh", "-c", f'"$@" {command}; true', "sh", *ENSEMBLE]
        ours, pandas = median_in_turns(
            folder, 7, any_status, [sys.executable, "-c", "import pandas"]
        )
        compare(command, ours, "import pandas", pandas)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--autogluon")
    parser.add_argument("--table", type=Path, help="adds the case `own`: numbers, and 0 or 1 in y")
    arguments = parser.parse_args()
    cases = {
        "start": start_up,
        "small": lambda folder: synthetic_boosters(folder, 5_000, 400),
        "medium": lambda folder: synthetic_boosters(folder, 100_000, 400),
        "large": lambda folder: synthetic_boosters(folder, 1_000_000, 100),
        "auc": lambda folder: hill_climb(folder, "auc", 2, arguments.autogluon, 1),
        "logloss": lambda folder: hill_climb(folder, "logloss", 2, arguments.autogluon, TURNS),
        "classes": lambda folder: hill_climb(folder, "logloss", 7, arguments.autogluon, 1),
        "rmse": lambda folder: hill_climb(folder, "rmse", 0, arguments.autogluon, TURNS),
        "members": many_members,
        "models": many_models,
        "submissions": submissions,
    }
    if arguments.table:
        cases["own"] = lambda folder: own_boosters(folder, arguments.table)
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
