"""The additive model, against the curves that made the data and against scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.training.fitting import run_job
from ensemble_cli.training.job import Job


def predicted(frame, target):
    """The even rows, from the odd ones."""
    workload = Workload(frame, target, Folds(np.arange(len(frame))[None] % 2, 2), None)
    job = Job(ModelSpec(type="additive"), list(frame), 0, 0, Path())
    return run_job(workload, job, Path()).held_out


def test_curves_levels_and_gaps_are_found_among_noise():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (2000, 4))).add_prefix("c")
    codes, gaps = rng.integers(4, size=2000), rng.random(2000) < 0.2
    truth = (
        np.sin(3 * frame["c0"]) + np.where(gaps, 3, frame["c1"]) + np.array([0, 2, -1, 1])[codes]
    )
    frame = frame.assign(c1=frame["c1"].mask(gaps), kind=pd.Categorical(codes))
    y = (truth + rng.normal(size=2000) / 2).to_numpy()
    errors = predicted(frame, Target(Task("regression"), y))[:, 0] - truth[::2]
    assert np.sqrt(np.mean(errors**2)) < 0.13


@pytest.mark.parametrize("classes", [2, 4])
def test_where_log_odds_are_lines_it_is_a_logistic_regression(classes):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (8000, 3))
    y = (2 * x @ rng.normal(size=(3, classes)) + rng.gumbel(size=(8000, classes))).argmax(axis=1)
    task = Task("binary" if classes == 2 else "multiclass", tuple("abcd"[:classes]))
    ours = predicted(pd.DataFrame(x, columns=list("xyz")), Target(task, y))
    theirs = LogisticRegression().fit(x[1::2], y[1::2]).predict_proba(x[::2])
    assert np.abs(ours - theirs[:, -task.width :]).mean() < 0.01
