"""Keeps every candidate's out-of-fold predictions and CPU seconds, for portfolio.py to choose from.

    python benchmarks/library.py LIBRARY DATASET...

Datasets are folders as quality.py takes them; their test rows are timed, and never scored. The
candidates are the built-in members and candidates.yaml. What LIBRARY holds is not trained again,
so it can be stopped at any time, and one copy can run on each core.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from filelock import FileLock, Timeout

from ensemble_cli import portfolios
from ensemble_cli.commands import reading
from ensemble_cli.config.project import Options, load_project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import digest
from ensemble_cli.ensemble.facts import facts_of
from ensemble_cli.training.fitting import import_libraries, run_job
from ensemble_cli.training.job import Job, JobError

SCORED_ROWS = 4_300  # a large table's first folds are enough


def candidates(facts: dict) -> dict:
    others = yaml.safe_load(Path(__file__).with_name("candidates.yaml").read_text())
    return portfolios.adapted(portfolios.members_of("best") | others, facts)


def read(dataset: Path):
    about = json.loads((dataset / "task.json").read_text())
    data = {side: str(dataset / f"{side}.csv") for side in ("train", "test")}
    data |= {"target": about["target"], "categorical": about.get("categorical", [])}
    config = {"data": data, "task": about["task"], "metric": about["metric"], "folds": 5}
    return reading.read(load_project(config, Options()), Listener())


def timed(workload, job: Job, scratch: Path):
    import_libraries([job.spec])
    started = time.process_time()
    return run_job(workload, job, scratch), time.process_time() - started


def train(workload, settings: dict, splits: range, scratch: Path, prepared: dict) -> dict:
    """Members with the same recipes share them in a run, so those are timed apart."""
    spec, recipes = ModelSpec.model_validate(settings), str(settings.get("features", []))
    values, seconds, longest = [], [], np.clip(len(workload.target) / 1500, 3, 20)
    for split in splits:
        key = digest(recipes, split) if spec.features else None
        job = Job(spec, list(workload.features), split, 0, Path(), feature_key=key)
        if key and key not in prepared:
            trivial = ModelSpec(type="naive_bayes", features=spec.features)
            if workload.target.task.is_regression:
                trivial = ModelSpec(type="ridge", features=spec.features)
            prepared[key] = timed(workload, replace(job, spec=trivial), scratch)[1]
        result, taken = timed(workload, replace(job, seconds=longest), scratch)
        values.append(result.held_out), seconds.append((taken, prepared.get(key, 0)))
    fitting, preparing = np.median(seconds, axis=0)
    return {"oof": np.concatenate(values), "seconds": fitting, "preparing": preparing}


def extend(folder: Path, source: Path) -> None:
    dataset, metric = read(source)
    workload, facts, prepared = dataset.workload, facts_of(dataset, metric), {}
    splits = range(min(5, int(np.ceil(5 * SCORED_ROWS / facts["rows"]))))
    rows = [workload.folds.held_out(split) for split in splits]
    listed = {n: (own, f"{n}-{digest(own)[:8]}.npz") for n, own in candidates(facts).items()}
    about = {"facts": facts, "metric": metric.name, "classes": dataset.task.classes}
    about["members"] = {n: [own.get("features", []), file] for n, (own, file) in listed.items()}
    (folder / "table.json").write_text(json.dumps(about))
    np.save(folder / "y.npy", workload.target.y[np.concatenate(rows)])
    with tempfile.TemporaryDirectory() as scratch:
        for name, (settings, file) in listed.items():
            try:
                if not (folder / file).exists():
                    made = train(workload, settings, splits, Path(scratch), prepared)
                    np.savez(folder / "draft.npz", **made)
                    (folder / "draft.npz").rename(folder / file)
            except JobError as error:
                print(source.name, name, error, flush=True)


if __name__ == "__main__":
    library, *datasets = (Path(argument).resolve() for argument in sys.argv[1:])
    for source in datasets:
        (folder := library / source.name).mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder / "lock", timeout=0):
                started = time.process_time()
                extend(folder, source)
                print(f"{source.name}: {time.process_time() - started:.0f} s", flush=True)
        except Timeout:
            continue
