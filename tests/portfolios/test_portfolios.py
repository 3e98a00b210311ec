"""Built-in members, and how a time limit is spent. No test here depends on the machine's speed."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import ROOT, TASKS, THREE, table

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Target, Task
from ensemble_cli.features.recipes import levels
from ensemble_cli.metrics import METRICS
from ensemble_cli.models import checks, specs
from ensemble_cli.models.base import Context
from ensemble_cli.models.model import check_with_library
from ensemble_cli.portfolios import TIERS, members_of, portfolio
from ensemble_cli.training import fitting
from ensemble_cli.training.budget import Budget

LONG = {"m": {"type": "lightgbm", "params": {"n_estimators": 40}}}


@pytest.mark.parametrize(
    ("task", "classes", "metric"),
    [("binary", 2, "auc"), ("multiclass", 4, "logloss"), ("multiclass", 100, "logloss")]
    + [("regression", 1, metric) for metric in ("rmse", "mae", "rmsle")],
)
def test_every_member_is_valid_for_every_kind_of_table(task, classes, metric):
    target = Target(Task(task, tuple(map(str, range(classes)))), np.ones(3))
    for rows, columns, flag in product((100, 5000, 50_000, 5_000_000), (5, 2000), (0, 1)):
        facts = {
            "task": task,
            "loss": METRICS[metric].loss,
            "rows": rows,
            "classes": classes,
            "texts": flag,
        }
        facts |= dict.fromkeys(("columns", "numbers", "categories"), columns)
        facts["positive_skew"] = flag * (task == "regression")
        fast, default, best = (portfolio(tier, facts) for tier in TIERS)
        assert fast and fast.keys() <= default.keys() <= best.keys()
        for settings in best.values():
            spec = ModelSpec.model_validate(settings)
            checks.check_spec(spec, target)
            check_with_library(spec, target.task, Context(Path()))
            assert metric != "rmsle" or spec.target_transform == "log1p"


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        *(("regression", {"loss": loss}) for loss in ("median", "relative", "quantile")),
        ("regression", {"loss": "squared", "series": 9, "texts": 1}),
        ("multiclass", {"loss": "kappa", "ordinal": 1, "classes": 3}),
        ("binary", {"loss": "pairs", "label_sets": 4, "targets": 3, "classes": 2}),
    ],
)
def test_the_members_for_every_shape_of_competition_are_valid(task, shape):
    facts = dict.fromkeys(("columns", "numbers", "categories"), 5) | {"rows": 5000, "task": task}
    facts |= {"classes": 1, "texts": 0, "positive_skew": 0, "sign": "positive", "quantile": 0.9}
    several = tuple("xyz") * ("targets" in shape)
    classes = tuple("abc"[: shape.get("classes", 0)])
    target = Target(Task(task, classes, several, (classes,) * len(several)), np.ones(3))
    for settings in portfolio("best", facts | shape).values():
        checks.check_spec(spec := ModelSpec.model_validate(settings), target)
        fitting.check_models({(): spec}, target.task, Context(Path()))


@pytest.mark.parametrize("task", TASKS)
def test_data_and_a_target_are_enough(work, task):
    reply = work.data(task=task, messy=True, rows=200).run("--folds", 2, portfolio="fast")
    assert "should take about" in reply.err and "Skipped" not in reply.err
    resolved = yaml.safe_load(work.text("resolved.yaml"))["models"]
    assert resolved["lgbm"]["type"] == "lightgbm" and "text" in resolved["lgbm_text"]["features"]
    chosen = work.metrics[work.metrics["submitted"]].iloc[0]
    assert chosen["r2" if task == "regression" else "accuracy"] > 0.6


def test_integer_codes_are_exploited_undeclared(work):
    random = np.random.default_rng(0)
    codes, effects = random.integers(600, size=4000), random.normal(size=600)
    frame = table(rows=4000).assign(
        code=codes * 37 % 601, y=(effects[codes] > random.normal(size=4000) / 2) * 1
    )
    work.data(frame).run("--only", "lgbm,lgbm_crosses", "--folds", 3, ensembles={})
    assert work.metrics["score"]["lgbm_crosses"] > max(work.metrics["score"]["lgbm"], 0.85)


def test_a_recipe_is_computed_once_for_all_its_models(work, monkeypatch):
    calls, learn = [], levels.Counts.learn
    monkeypatch.setattr(
        levels.Counts, "learn", lambda *arguments: calls.append(1) or learn(*arguments)
    )
    models = {name: {"type": name, "features": ["counts"], "seeds": 2} for name in ("ridge", "knn")}
    work.data(messy=True).run(models=models)
    assert (work.fits, len(calls)) == (20, 5)


def test_a_cut_short_model_is_repeatable_and_never_served_as_whole(work, monkeypatch):
    with monkeypatch.context() as patch:
        run_job = fitting.run_job
        patch.setattr(
            fitting,
            "run_job",
            lambda data, job, folder: run_job(data, replace(job, seconds=0), folder),
        )
        assert (
            "Cut short by the time limit: m"
            in work.data().run("--time-limit", 600, models=LONG).err
        )
    cut = work.text()
    work.cli("blend")
    assert work.text() == cut
    work.run(
        work.output / "resolved.yaml",
        "--output",
        "again",
        "--set",
        f"store={work.folder}/fresh",
    )
    assert work.fits == 5 and (work.folder / "again/submission.csv").read_text() == cut
    assert "was cut short" in work.run().err
    assert work.fits == 5 and work.text() != cut


def test_a_model_too_costly_for_the_limit_is_skipped_with_its_reason(work):
    huge = {"type": "random_forest", "params": {"n_estimators": 10**8}}
    reply = work.data().run("--time-limit", 600, models=LONG | {"huge": huge})
    assert "Skipped huge: not enough time" in reply.err and work.fits == 5


def test_spare_time_goes_to_seeds(work):
    work.data().run("--time-limit", 600, "--only", "lgbm", "--folds", 2, portfolio="fast")
    assert yaml.safe_load(work.text("resolved.yaml"))["models"]["lgbm"]["seeds"] > 4
    work.run("--time-limit", 900, "--only", "lgbm", "--folds", 2)
    assert work.fits == 0


def test_ensembles_that_were_late_are_built_by_the_next_run(work, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Budget, "blending_end", lambda *_: 0)
        assert "no time was left to blend" in work.data().run(models=THREE, time_limit=600).err
    work.run()
    assert "hill_climb" in work.metrics.index


def test_a_first_model_too_large_for_the_limit_starts_on_a_sample(work, monkeypatch):
    monkeypatch.setattr(specs, "estimated_seconds", lambda spec, size: 1 if spec.max_rows else 1e9)
    reply = work.data(rows=12_000).run(models=LONG, time_limit=600)
    assert "learnt from a sample of 1,024 rows" in reply.err and work.metrics["score"]["m"] > 0.9


def test_a_model_that_learns_nothing_from_its_sample_is_replaced(work, monkeypatch):
    monkeypatch.setattr(specs, "estimated_seconds", lambda spec, size: 1 if spec.max_rows else 1e9)
    coarse = {"type": "lightgbm", "params": {"n_estimators": 5, "min_child_samples": 1000}}
    reply = work.data(rows=6000).run(models={"m": coarse}, time_limit=600, submit="m", folds=2)
    assert "learnt nothing" in reply.err and work.metrics["score"]["fallback"] > 0.8
    assert work.read("submission")["y"].nunique() > 30


@pytest.mark.parametrize("model", ["logistic", "lightgbm"])
def test_a_limit_that_is_over_before_training_still_gives_the_model(work, monkeypatch, model):
    monkeypatch.setattr("ensemble_cli.training.sources._PATIENCE_SECONDS", 1e9)
    reply = work.data().run(models={"m": model}, time_limit=1e-6)
    assert "Went over the time limit" in reply.err and work.record["submitted"] == "m"
    assert work.record["scores"]["m"] > 0.7


def test_every_order_names_only_members():
    orders = yaml.safe_load((ROOT / "ensemble_cli/portfolios/order.yaml").read_text())
    assert 0 in orders and all(set(own) <= members_of("best").keys() for own in orders.values())


@pytest.mark.parametrize(("task", "metric"), [("binary", "auc"), ("regression", "rmse")])
def test_the_hedge_is_the_mean_of_the_learnt_weights(work, task, metric):
    work.data(task=task).run(models=THREE, metric=metric)
    names = ["linear", "hill_climb", *["log_pool"] * (task == "binary")]
    names = [f"{name}_ensemble" if name in THREE else name for name in names]
    each = [work.read(f"submissions/{name}")["y"] for name in names]
    np.testing.assert_allclose(work.read("submissions/hedge")["y"], np.mean(each, axis=0))


@pytest.mark.parametrize(("rows", "options", "count"), [(800, [], 10), (800, ["--folds", 3], 3)])
def test_a_small_table_gets_more_folds(work, rows, options, count):
    work.data(rows=rows).run(*options, models={"m": "logistic"})
    assert work.fits == count
