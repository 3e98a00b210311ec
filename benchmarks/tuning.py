"""`search` beside a hand-written Optuna loop over the same space, with half of the loop's time.

The datasets are folders as quality.py takes them.

    python benchmarks/tuning.py DATASET... [--trials 30] [--prune]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measuring import ENSEMBLE, measure
from quality import holdout_error

LOOP = Path(__file__).parent / "peers" / "optuna_loop.py"


def write_config(dataset: Path, work: Path, trials: int) -> None:
    about = json.loads((dataset / "task.json").read_text())
    data = {name: str(dataset / f"{name}.csv") for name in ("train", "test")}
    data |= {"target": about["target"], "categorical": about.get("categorical", [])}
    models = {"tuned": {"type": "lightgbm", "search": trials}}
    config = {"data": data, "task": about["task"], "metric": about["metric"], "models": models}
    (work / "config.yaml").write_text(json.dumps(config | {"folds": 5}))


def compare(dataset: Path, work: Path, trials: int, prunes: bool) -> str:
    loop = measure(work, sys.executable, LOOP, dataset, trials, "loop.csv", *["--prune"] * prunes)
    theirs = holdout_error(dataset, work / "loop.csv")
    write_config(dataset, work, 1000)  # as many as the time allows
    run = measure(work, *ENSEMBLE, "run", "--time-limit", 0.48 * loop.seconds)
    ours = holdout_error(dataset, work / "runs/config/submission.csv")
    ratios = f"{run.seconds / loop.seconds:.2f} | {ours / theirs:.3f}"
    return f"| {dataset.name} | {loop.seconds:.0f} s | {theirs:.5g} | {ratios} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--prune", action="store_true", help="The loop uses Optuna's pruner.")
    arguments = parser.parse_args()
    print("| Table | The loop's time | Its error | Our time over its | Our error over its |")
    for dataset in arguments.datasets:
        with tempfile.TemporaryDirectory() as work:
            print(
                compare(dataset.resolve(), Path(work), arguments.trials, arguments.prune),
                flush=True,
            )
