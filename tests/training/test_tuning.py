"""`search`: trials as members, pruning, and going on from the store."""

import random
import time

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import TASKS, table
from sklearn.metrics import roc_auc_score

import ensemble_cli
from ensemble_cli.config.schema import ModelSpec, RangeSpec, SearchSpec
from ensemble_cli.ensemble.spaces import Searched
from ensemble_cli.models import MODEL_TYPES
from ensemble_cli.portfolios import read
from ensemble_cli.training.sampling import Sampler
from ensemble_cli.training.study import Study

SPACE = {"max_depth": {"low": 1, "high": 12}, "min_samples_leaf": {"low": 1, "high": 90}}


def tree(trials=12, **more):
    return {"type": "decision_tree", "search": {"trials": trials, "space": SPACE}, **more}


def searched(work, *arguments, trials=12, **settings):
    settings = {"folds": 5, "ensembles": {}, "models": {"tuned": tree(trials)}} | settings
    return work.run(*arguments, **settings)


def trials_of(work):
    return yaml.safe_load(work.text("resolved.yaml"))["models"]


def test_finished_trials_are_members_and_pruned_ones_cost_few_fits(work):
    reply = searched(work.data(rows=500))
    finished = trials_of(work)
    assert 2 <= len(finished) < 12
    assert len({str(job.spec.params) for job in work.jobs}) == 12
    assert work.fits <= 5 * len(finished) + 2 * (12 - len(finished))
    assert all(1 <= own["params"]["max_depth"] <= 12 for own in finished.values())
    meta, scores = work.read("meta_train"), work.metrics["score"]
    best = max(finished, key=lambda name: roc_auc_score(meta["y"], meta[name]))
    assert f"The best is {best}, with {{max_depth: " in " ".join(reply.err.split())
    assert set(scores.index) == {*finished, "tuned"}
    assert "Skipped" not in reply.err


def test_a_search_is_never_trained_twice(work):
    searched(work.data(), trials=9)
    first, fits = work.text(), work.fits
    for command in (["run"], ["blend"], ["run", work.output / "resolved.yaml"], ["clean", "--yes"]):
        work.cli(*command)
        assert not work.fits
    work.run("--output", "again")
    assert not work.fits
    assert (work.folder / "again" / "submission.csv").read_text() == first
    work.run("--set", "models.tuned.search.trials=16")
    fits, extended = fits + work.fits, work.text()
    searched(work, trials=16, store="other")
    assert (work.fits, work.text()) == (fits, extended)


def test_it_goes_on_after_it_is_stopped(work, monkeypatch):
    from ensemble_cli.training import fitting

    searched(work.data(), store="other")
    whole, fits, run_job = work.text(), work.fits, fitting.run_job

    def stopping(*arguments):
        if len(work.jobs) > 15:
            raise KeyboardInterrupt
        return run_job(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(fitting, "run_job", stopping)
        work.config(folds=5, ensembles={}, models={"tuned": tree()}).cli("run", status=130)
    work.run()
    assert work.text() == whole
    assert work.fits <= fits - 10


class MadeUpFit:
    def __init__(self, split):
        self.split = split


class MadeUpPlan:
    def __init__(self, number, point):
        self.point, self.pending = point, [MadeUpFit(split) for split in range(5)]


def course(order):
    def loss(plan, splits):
        return (plan.point["x"] - 0.8) ** 2 + 0.01 * np.sin(1000 * plan.point["x"] * len(splits))

    sampler = Sampler({"x": RangeSpec(low=0.0, high=1.0)}, {"x": 0.1}, seed=0)
    study = Study(sampler, 40, MadeUpPlan, [range(1), range(2), range(5)], loss)
    while [*study.advance()] or study.open:
        if ready := [(trial, fit) for trial in study.open for fit in study.missing(trial)]:
            trial, fit = order(ready)
            trial.plan.pending.remove(fit)
    return [(trial.plan.point["x"], trial.state) for trial in study.trials]


def test_the_course_is_the_same_in_whatever_order_fits_end():
    found = course(lambda ready: ready[0])
    assert found == course(lambda ready: ready[-1]) == course(random.Random(0).choice)
    assert np.median([abs(x - 0.8) for x, _ in found[-15:]]) < 0.15
    assert all(state == "pruned" for x, state in found[10:] if x < 0.4)


@pytest.mark.processes
def test_it_obeys_the_time_limit(work):
    started = time.monotonic()
    reply = searched(work.data(), "--time-limit", 6, trials=1000)
    assert time.monotonic() - started < 60  # far less than all the trials need
    assert "The time limit stopped tuned after" in reply.err
    assert work.metrics["kind"]["tuned"] == "ensemble"


def test_a_declared_rule_takes_the_search_as_one_member(work):
    models, both = {"tuned": tree(), "linear": "ridge"}, {"rule": "mean", "weights": [3, 1]}
    searched(work.data(task="regression"), models=models, ensembles={"both": both}, submit="both")
    parts = [work.read(f"submissions/{name}")["y"] for name in ("tuned", "linear")]
    np.testing.assert_allclose(work.read("submission")["y"], np.average(parts, 0, [3, 1]), 1e-6)
    again = ensemble_cli.predict("test.csv", quiet=True)["y"]
    np.testing.assert_allclose(again, work.read("submission")["y"], 1e-6)


def test_on_noise_no_single_trial_is_submitted_and_luck_is_taken_out(work):
    found = []
    for seed in range(4):
        frame = table(seed=seed).assign(y=np.random.default_rng(seed + 9).integers(2, size=300))
        searched(work.data(frame), trials=25)
        scores = work.metrics["score"]
        assert work.record["submitted"] == "tuned"
        found.append([scores.drop("tuned").max(), work.record["expected"]["score"]])
    best, expected = np.mean(found, axis=0)
    assert expected < 0.53 < best


def test_trials_stay_trials_in_later_runs(work):
    searched(work.data(table().assign(y=np.random.default_rng(9).integers(2, size=300))), trials=25)
    expected = work.record["expected"]
    work.run(work.output / "resolved.yaml", "--output", work.output)
    assert work.record["expected"] == pytest.approx(expected)
    searched(work, models={"old": {"type": "stored", "run": 1}})
    assert work.record["submitted"] == "old_tuned"
    assert work.record["expected"] == pytest.approx(expected)


def test_a_small_space_is_tried_once_over(work):
    search = {"trials": 20, "space": {"max_depth": [1, 2, None]}, "prune": False}
    reply = searched(work.data(), models={"tuned": tree(search=search)})
    assert {own["params"]["max_depth"] for own in trials_of(work).values()} == {1, 2, None}
    assert work.fits == 15
    assert "tried all 3 settings" in reply.err


@pytest.mark.parametrize("task", TASKS)
def test_each_task_can_be_searched_under_a_bag(work, task):
    bag = {"type": "bagging", "params": {"n_estimators": 2}, "base": "decision_tree", "search": 3}
    metric = "mae" if task == "regression" else "accuracy"
    searched(work.data(task=task), models={"tuned": bag}, metric=metric, submit="tuned")
    assert len({job.spec.base.params["min_samples_leaf"] for job in work.jobs}) == 3
    assert work.record["submitted"] == "tuned"


def test_time_folds_are_judged_from_the_latest(work):
    frame = table("regression").assign(day=pd.date_range("2020-01-01", periods=300))
    searched(work.data(frame), folds={"count": 5, "time": "day"})
    by_trial = pd.Series([job.split for job in work.jobs]).groupby(
        [str(job.spec.params) for job in work.jobs]
    )
    assert by_trial.size().min() == 1
    assert set(by_trial.max()) == {4}


@pytest.mark.parametrize("name", read("searches.yaml"))
def test_each_library_takes_the_corners_of_its_built_in_space(name, tmp_path):
    from ensemble_cli.core.task import Task
    from ensemble_cli.models.base import Context
    from ensemble_cli.training.fitting import check_models

    own = Searched.of(ModelSpec(type=name), SearchSpec())
    assert own.holds(own.first)
    assert own.at(own.first).params == read("searches.yaml")[name]["params"]
    ends = [
        {k: v[end] if isinstance(v, list) else (v.low, v.high)[end] for k, v in own.space.items()}
        for end in (0, -1)
    ]
    is_regression = "regression" in MODEL_TYPES[name].tasks
    task = Task("regression") if is_regression else Task("binary", ("0", "1"))
    check_models({(str(at),): own.at(end) for at, end in enumerate(ends)}, task, Context(tmp_path))


def test_given_params_stay_as_they_are():
    params = {"feature_fraction": 0.5, "num_leaves": 9, "num_iterations": 30}
    own = Searched.of(ModelSpec(type="lightgbm", params=params), SearchSpec())
    assert not {"colsample_bytree", "num_leaves", "n_estimators"} & {*own.space}
    assert own.at(own.first).params.items() >= params.items()
    assert own.spec.early_stopping is None
    space = {"reg_lambda": {"low": 0, "high": 5}, "max_depth": {"low": 2, "high": 5}}
    own = Searched.of(ModelSpec(type="lightgbm"), SearchSpec(space=space))
    assert [each.is_whole for each in own.space.values()] == [False, True]


@pytest.mark.parametrize(
    ("search", "told"),
    [
        ({"trial": 3}, "search.trial is not a known key. Did you mean 'trials'?"),
        ({"space": {"max_dept": [1, 2]}}, "search.space.max_dept is not a parameter"),
        ({"space": {"max_depth": {"low": 5, "high": 2}}}, "`low` must be below `high`"),
        ({"space": {"max_depth": {"low": 0, "high": 2, "log": True}}}, "`low` above 0"),
        ({"space": {"max_depth": {"low": 1}}}, "search.space.max_depth.high is required"),
        ({"space": {"max_depth": {"low": 1, "hi": 3}}}, "Did you mean 'high'?"),
        ({"space": {"max_depth": 3}}, "search.space.max_depth is 3"),
        ({"space": {"random_state": [1, 2]}}, "cannot be searched"),
    ],
)
def test_a_wrong_search_is_named(work, search, told):
    assert told in work.data().refused(models={"tuned": tree(search=search)})


def test_a_type_with_no_space_asks_for_one(work):
    models = {"tuned": {"type": "naive_bayes", "search": 5}}
    assert "search needs a `space`" in work.data().refused(models=models)
