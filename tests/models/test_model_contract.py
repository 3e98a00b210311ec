"""What every registered model type must do, on every task that it supports."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import table

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.metrics import METRICS, Judged
from ensemble_cli.models import MODEL_TYPES, specs
from ensemble_cli.models.base import Context
from ensemble_cli.models.model import check_with_library
from ensemble_cli.models.stopping import Stopper
from ensemble_cli.store import archives
from ensemble_cli.training.fitting import run_job
from ensemble_cli.training.job import Job

CASES = [(name, task) for name, kind in MODEL_TYPES.items() for task in kind.tasks]
STOPPING = [name for name, kind in MODEL_TYPES.items() if kind.stops_early]
QUICK = {
    "mlp": {"max_iter": 60, "learning_rate_init": 0.02, "hidden_layer_sizes": [8]},
    "neural_net": {"epochs": 15},
    "hist_gradient_boosting": {"max_iter": 20},
    "decision_tree": {"max_depth": 3},
    "catboost": {"iterations": 30, "learning_rate": 0.3, "depth": 3},
    **{name: {"n_estimators": 20} for name in ("lightgbm", "xgboost", "adaboost")},
    **{name: {"n_estimators": 12} for name in ("random_forest", "extra_trees")},
}


def spec_of(name):
    if MODEL_TYPES[name].wraps:
        return ModelSpec(type=name, base=spec_of("lightgbm"), params={"n_estimators": 6})
    patience = 4 if name in STOPPING else None
    return ModelSpec(type=name, params=QUICK.get(name, {}), early_stopping=patience)


def workload_of(task, rows=240):
    frame = table(task, rows, messy=True).drop(columns="id")
    frame["colour"] = frame["colour"].replace("", None).astype("category")
    y = frame.pop("y")
    frame = frame.rename(columns={"c": 'odd, "name" [名]'})
    classes = () if task == "regression" else tuple(map(str, np.unique(y)))
    y = y.to_numpy() if task == "regression" else np.unique(y, return_inverse=True)[1]
    test = frame[:9].assign(colour=pd.Categorical(["mauve", "red", None] * 3))
    return Workload(
        frame, Target(Task(task, classes), y), Folds(np.arange(rows)[None] % 3, 3), test
    )


def fit(spec, workload, **options):
    return run_job(workload, Job(spec, list(workload.features), 0, 1, Path(), **options), Path())


def unpacked(result):
    return archives.unpack(archives.read_files(result.model), trusted=False)


def predicted(model, frame):
    return model.predict(Prepared(Frame.of(frame)), 1)


def relabelled(workload, y):
    return replace(workload, target=replace(workload.target, y=y))


@pytest.mark.parametrize(("name", "task"), CASES)
def test_learns_predicts_validly_and_survives_the_store(name, task):
    workload = workload_of(task)
    result, target = fit(spec_of(name), workload), workload.target.take(workload.folds.held_out(0))
    assert result.held_out.shape == (80, target.task.width)
    metric, bar = ("r2", 0.15) if task == "regression" else ("auc", 0.65)
    assert METRICS[metric](Judged(target, result.held_out)) > bar
    if task != "regression":
        assert 0 <= result.test.min() <= result.test.max() <= 1
    if task == "multiclass":
        np.testing.assert_allclose(result.test.sum(axis=1), 1)
    model = unpacked(result)
    np.testing.assert_array_equal(predicted(model, workload.test), result.test)
    np.testing.assert_allclose(predicted(model, workload.test[4:5]), result.test[4:5], atol=1e-7)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_a_label_never_changes_its_own_prediction(name, task):
    """A whole half of the fold gets wrong labels, which is far harsher than one row."""
    workload, spec = workload_of(task), spec_of(name)
    held = workload.folds.held_out(0)
    half = workload.target.take(held).random_parts(2) == 0
    y = workload.target.y.copy()
    y[held[half]] = y[held[half]].max() + y[held[half]].min() - y[held[half]]
    before, after = fit(spec, workload), fit(spec, relabelled(workload, y))
    np.testing.assert_array_equal(before.held_out[half], after.held_out[half])
    if name in STOPPING:
        assert not np.array_equal(before.held_out[~half], after.held_out[~half])


@pytest.mark.parametrize("name", [n for n, task in CASES if task == "multiclass"])
def test_a_class_that_training_lacks_keeps_its_column(name):
    workload = workload_of("multiclass")
    y = np.where(workload.target.y == 1, 0, workload.target.y)
    y[0] = 1
    made = fit(spec_of(name), relabelled(workload, y)).held_out
    assert not made[:, 1].any()
    assert made[y[::3] == 2, 2].mean() > made[y[::3] == 0, 2].mean()


@pytest.mark.parametrize("name", MODEL_TYPES)
def test_weights_are_used_or_refused_by_name(name):
    workload, spec = workload_of("binary"), spec_of(name)
    try:
        check_with_library(spec, workload.target.task, Context(Path(), weighted=True))
    except SettingError as error:
        assert name == "knn" and "weights" in str(error)
        return
    weighted = replace(workload.target, weight=1 + 9.0 * workload.target.y)
    plain, heavy = fit(spec, workload), fit(spec, replace(workload, target=weighted))
    assert not np.allclose(plain.held_out, heavy.held_out)


@pytest.mark.parametrize("name", MODEL_TYPES)
def test_a_misspelt_parameter_is_refused(name):
    spec = spec_of(name).model_copy(update={"params": {"n_estimatorz": 3}})
    with pytest.raises(SettingError, match="n_estimatorz is not a parameter"):
        check_with_library(spec, Task("binary", ("0", "1")), Context(Path()))


@pytest.mark.parametrize(
    "name",
    [name for name in MODEL_TYPES if not specs.fixed_threads(spec_of(name), Task("multiclass"))],
)
def test_threads_do_not_change_the_result(name):
    task = "binary" if not specs.fixed_threads(spec_of(name), Task("binary")) else "multiclass"
    workload, spec = workload_of(task, 45_000 if name in STOPPING else 2000), spec_of(name)
    one, three = (fit(spec, workload, threads=threads, keep_model=False) for threads in (1, 3))
    np.testing.assert_array_equal(one.held_out, three.held_out)


@pytest.mark.parametrize("name", [name for name, kind in MODEL_TYPES.items() if kind.interruptible])
def test_a_fit_that_was_cut_short_can_be_repeated(name):
    workload, spec = workload_of("binary"), spec_of(name)
    cut = fit(spec, workload, seconds=0)
    again = fit(spec, workload, last_round=cut.cut_at)
    assert cut.cut_at and again.cut_at is None
    np.testing.assert_array_equal(cut.held_out, again.held_out)
    assert not np.array_equal(cut.held_out, fit(spec, workload).held_out)


@pytest.mark.parametrize("name", STOPPING)
def test_time_folds_stop_without_the_held_out_labels(name):
    workload = workload_of("regression")
    labels = np.where(np.arange(240) < 160, -1, 0)[None]
    workload = replace(workload, folds=Folds(labels, 1, times=np.arange(240.0)))
    y = np.r_[workload.target.y[:160], np.zeros(80)]
    before, after = fit(spec_of(name), workload), fit(spec_of(name), relabelled(workload, y))
    np.testing.assert_array_equal(before.held_out, after.held_out)
    assert before.about["rounds"]


def test_a_half_keeps_its_round_once_its_patience_ends():
    stopper = Stopper(2, [1, 1])
    losses = [(5, 9), (4, 8), (6, 7), (6, 6), (1, 5), (1, 6), (1, 6)]
    assert [stopper.has_ended(list(pair)) for pair in losses] == [False] * 6 + [True]
    assert (stopper.best, stopper.best_overall) == ([2, 5], 5)


@pytest.mark.parametrize("name", ["random_forest", "bagging"])
def test_majority_gives_shares_of_votes(name):
    spec = spec_of(name).model_copy(update={"rule": "majority"})
    votes = fit(spec, workload_of("multiclass")).held_out * spec.params["n_estimators"]
    np.testing.assert_allclose(votes, votes.round(), atol=1e-9)


def test_subspace_sizes_follow_their_range():
    spec = ModelSpec(type="random_subspace", base="ridge", params={"max_features": [1, 3]})
    model = unpacked(fit(spec, workload_of("regression")))
    assert {len(part.steps.steps[0].columns) for part in model.estimator.parts} == {1, 2, 3}
