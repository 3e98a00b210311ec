"""Which way of choosing a submission has the lowest holdout error?

    python benchmarks/policy.py DATASETS RUNS

RUNS is the --out of quality.py. Each trial blends a random sample of one run's out-of-fold rows,
lets every policy choose, and scores its choice on the holdout. Stacking is left out.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.ensemble.choice import choose
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.ensemble.crossfit import Blender
from ensemble_cli.ensemble.graph import Node, RuleNode
from ensemble_cli.ensemble.lineup import default_lineup
from ensemble_cli.metrics import METRICS, Judged

SIZES, DRAWS = (600, 2500, 10_000), 4


def target_of(labels: pd.Series, task: Task) -> Target:
    y = labels.astype(float) if task.is_regression else labels.map(task.classes.index)
    return Target(task, y.to_numpy())


def policies(comparison: Comparison, rules: dict[str, RuleNode]) -> dict[str, str]:
    top, single = comparison.ranked()[0], comparison.ranked(models_only=True)[0]
    by_simplicity = [single, *(comparison.scores[name] for name in rules)]
    simplest = next(s for s in by_simplicity if np.subtract(*comparison.gain(top, s)) <= 0)
    chosen = {"best single model": single, "top score": top, "simplest within noise": simplest}
    names = {policy: scores.predictions.name for policy, scores in chosen.items()}
    return names | {
        "mean": "mean",
        "hill climb": "hill_climb",
        "ours": choose(comparison, comparison.ranked(), rules, None)[0],
    }


def trials(dataset: Path, output: Path):
    record = json.loads((output / "run.json").read_text())
    task, name = (
        Task(record["task"]["kind"], tuple(record["task"]["classes"])),
        record["submission"]["target"],
    )
    files = (output / "meta_train.csv", output / "meta_test.csv", dataset / "truth.csv")
    train, test, truth = (
        pd.read_csv(file, dtype={name: str}, keep_default_na=False) for file in files
    )
    metric, kind, holdout = (
        METRICS[record["metric"]],
        model_output(task),
        target_of(truth[name], task),
    )
    columns = {
        m["name"]: task.columns_of(m["name"]) for m in record["members"] if not m["cut_short"]
    }
    lineup = default_lineup(
        {m: Node(name=m, output=kind, negative=task.is_regression) for m in columns},
        task,
        metric,
        Folds(np.zeros((1, 0)), 5),
    )
    lineup = [ensemble for ensemble in lineup if ensemble.rule.apply and not ensemble.is_hedge]
    for size, draw in ((s, d) for s in SIZES for d in range(DRAWS) if lineup and s <= len(train)):
        rows = train.sample(size, random_state=draw)
        target, folds = target_of(rows[name], task), Folds(rows["fold"].to_numpy()[None], 5)
        members = [
            Predictions(m, rows[c].to_numpy(), test[c].to_numpy(), kind, "trained")
            for m, c in columns.items()
        ]
        blender, comparison = (
            Blender(Workload(rows, target, folds, None), metric),
            Comparison(target, folds, metric),
        )
        comparison.add([*members, *(blender.build(e, members).predictions for e in lineup)])
        errors = {
            policy: metric(Judged(holdout, comparison.scores[choice].predictions.test))
            for policy, choice in policies(comparison, {e.name: e for e in lineup}).items()
        }
        errors = 1 - pd.Series(errors) if metric.name == "auc" else pd.Series(errors)
        yield np.log(errors / errors["best single model"]).rename(size)


if __name__ == "__main__":
    datasets, runs = map(Path, sys.argv[1:])
    outputs = sorted(runs.glob("*/*/runs/config"))
    logs = pd.DataFrame([t for o in outputs for t in trials(datasets / o.parents[2].name, o)])
    print(f"Holdout error over the best single model's; geometric means of {len(logs)} trials")
    print(
        np.exp(pd.concat([logs.groupby(level=0).mean(), logs.mean().to_frame("all").T])).round(4).T
    )
