"""The members and the last step follow the metric."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import NUMBERS, table
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import ensemble_cli
from ensemble_cli.core.ordinal import around, expected_class
from ensemble_cli.core.task import Target, Task
from ensemble_cli.metrics import Judged, built_in, find_metric
from ensemble_cli.models.recasting import AsValues
from ensemble_cli.rules import cuts

SKEWED = Target(Task("regression"), np.random.default_rng(0).lognormal(3, 1, 2000))
GRADES = Target(Task("multiclass", tuple("12345")), np.random.default_rng(0).binomial(4, 0.6, 500))


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("QWK", "quadratic_kappa"),
        ("medae", "median_ae"),
        ("roc_auc", "auc"),
        ("roc_auc_score", "auc"),
        ("neg_log_loss", "logloss"),
        ("neg_mean_absolute_error", "mae"),
        ("neg_root_mean_squared_log_error", "rmsle"),
        ("neg_brier_score", "brier"),
        ("Root Mean Squared Error", "rmse"),
        ("pinball@.90", "pinball@0.9"),
        ("MAP@3", "map@3"),
    ],
)
def test_usual_spellings(spelling, name):
    assert built_in(spelling).name == name


@given(st.floats(0.01, 0.99), st.integers(0, 100))
def test_pinball_equals_scikit_learns(quantile, seed):
    y, predicted, weights = np.random.default_rng(seed).exponential(size=(3, 30))
    ours = built_in(f"pinball@{quantile:.2f}")(
        Judged(Target(SKEWED.task, y, weights), predicted[:, None])
    )
    theirs = metrics.mean_pinball_loss(
        y, predicted, sample_weight=weights, alpha=round(quantile, 2)
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("function", "aim"),
    [
        (metrics.r2_score, "squared"),
        (metrics.mean_absolute_error, "absolute"),
        (metrics.median_absolute_error, "median"),
        (metrics.mean_squared_log_error, "squared_log"),
        (metrics.mean_absolute_percentage_error, "relative"),
        (lambda y, p: np.abs(y - p).sum() / y.sum(), "absolute"),
        (lambda y, p: np.mean(np.abs(y - p) < 1), "median"),
        (lambda y, p: np.maximum(4 * (y - p), p - y).mean(), "quantile"),
    ],
)
def test_a_users_metric_is_steered_as_the_one_that_it_is_like(function, aim):
    metric = find_metric(function, SKEWED, Path())
    assert metric.steering == aim and metric.quantile == (0.8 if aim == "quantile" else 0.5)


@pytest.mark.parametrize(
    ("function", "is_ordinal"),
    [
        (lambda y, p: metrics.cohen_kappa_score(y, p, weights="linear"), True),
        (metrics.mean_absolute_error, True),
        (metrics.cohen_kappa_score, False),
        (metrics.balanced_accuracy_score, False),
    ],
)
def test_a_users_metric_shows_whether_the_order_counts(function, is_ordinal):
    assert find_metric(function, GRADES, Path()).ordinal == is_ordinal


def test_built_in_members_predict_the_quantile(work):
    work.data(task="regression", rows=1500, test_rows=500)
    work.run(
        "--only",
        "lgbm,net_small,catboost,xgb_deep",
        metric="pinball@0.9",
        folds=2,
        portfolio="best",
    )
    below = work.read("meta_test").drop(columns="id").gt(work.truth.to_numpy(), axis=0).mean()
    assert below.between(0.72, 0.96).all(), below


def test_a_mean_is_moved_to_the_quantile_also_for_new_rows(work):
    work.data(task="regression", rows=2000, test_rows=1000)
    work.run(models={"ridge": "ridge"}, metric="pinball@0.9")
    shift = work.read("submission")["y"] - work.read("meta_test")["ridge"]
    assert shift.mean() == pytest.approx(1.28, abs=0.15)  # of a standard normal
    work.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == work.text()


def test_predictions_are_rounded_to_the_targets_values_where_that_helps(work):
    rows = table("regression", rows=1000)
    work.data(rows.assign(y=np.where(rows["a"] > 0, 7.5, 2.5)))
    work.run(models={"ridge": "ridge"}, metric="mae", task="regression")
    assert set(work.read("submission")["y"]) == {2.5, 7.5}
    assert np.abs(work.read("submission")["y"] - work.truth.to_numpy()).mean() < 0.3


def test_the_likeliest_range_beats_the_middle_value_under_the_median_error(work):
    rows, random = table("regression", rows=1500), np.random.default_rng(0)
    spread = random.choice([0, 0.5, 4, 6, 8], 1500, p=[0.3, 0.3, 0.14, 0.13, 0.13])
    work.data(rows.assign(y=spread + 20 * (rows["a"] > 0)), test_rows=500)
    work.run("--only", "lgbm,lgbm_likeliest", metric="medae", folds=2)
    assert np.median(np.abs(work.read("submission")["y"] - work.truth.to_numpy())) == 0.25


@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 1.2]))
def test_no_point_has_more_probability_near_it(seed, tolerance):
    random = np.random.default_rng(seed)
    values, shares = np.sort(random.choice(20, 6, replace=False) / 2), random.dirichlet(np.ones(6))
    chosen = AsValues(values, tolerance).outer(shares[None])[0, 0]
    near = [
        shares[np.abs(values - at) <= tolerance + 1e-9].sum()
        for at in (chosen, *np.arange(0, 10, 0.05))
    ]
    assert near[0] == pytest.approx(max(near))


@given(st.integers(3, 30), st.floats(0.01, 0.99))
def test_a_regressions_value_is_its_expected_class(classes, share):
    place = np.array([share * (classes - 1)])
    assert expected_class(around(place, classes)) == pytest.approx(place, abs=2e-3)


def test_kappas_cut_points_are_as_good_as_a_search_finds():
    from scipy.optimize import minimize

    random = np.random.default_rng(0)
    signal = random.normal(2, 0.6, 20_000)
    y = np.rint(signal + random.normal(0, 0.7, 20_000)).clip(0, 4).astype(int)
    values, kappa = around(signal, 5), built_in("qwk")
    target = Target(GRADES.task, y)

    def loss(edges):
        return -kappa(Judged(target, values, np.sort(edges).searchsorted(signal)))

    ours = metrics.cohen_kappa_score(
        y, cuts.decide(values, cuts.tune(values, target, kappa)), weights="quadratic"
    )
    assert ours > -minimize(loss, [1, 1.7, 2.3, 3], method="Nelder-Mead").fun - 0.003


def test_a_regression_and_a_file_of_its_values_join_the_class_models(work):
    rows = table("regression", rows=500)
    work.data(rows.assign(y=(rows["y"] / 2 - 5).round().clip(3, 7).astype(int)))
    work.run(models={"ridge": "ridge"}, task="regression", folds={"stratify": "y"})
    for name, file in (("meta_train", "oof.csv"), ("meta_test", "pred.csv")):
        work.read(name)[["id", "ridge"]].to_csv(file, index=False)
    values = pd.read_csv("oof.csv")["ridge"].clip(3, 7)
    models = {"own": {"type": "ridge", "task": "regression"}, "classes": "logistic"}
    models["file"] = {"type": "files", "oof": "oof.csv", "test": "pred.csv"}
    work.run(models=models, metric="qwk", folds={"stratify": "y"}, submit="own_tuned")
    for name in ("own", "file"):
        expected = work.read("meta_train").filter(like=f"{name}__") @ np.arange(3, 8)
        np.testing.assert_allclose(expected, values, atol=0.01)
    assert (
        metrics.cohen_kappa_score(work.truth, work.read("submission")["y"], weights="quadratic")
        > 0.75
    )
    work.test[["id", *NUMBERS]].to_csv("new.csv", index=False), work.cli("predict", "new.csv")
    assert Path("predictions.csv").read_text() == work.text()


def test_init_orders_words_of_a_known_scale_and_asks_for_others(work):
    rows = table("multiclass")
    work.data(rows.replace({"y": {"low": "Low", "mid": "Medium", "top": "High"}}))
    work.cli("init", "--metric", "qwk", "-o", "known.yaml")
    assert "order: [Low, Medium, High]" in Path("known.yaml").read_text()
    assert "--order" in work.data(rows).refused("init", "--metric", "qwk")
    work.cli("init", "--metric", "qwk", "--order", "low, mid,top")
    assert "order: [low, mid, top]" in Path("config.yaml").read_text()


def test_a_metric_that_takes_only_the_targets_range_still_runs(work):
    def strict(y, predicted):
        if not 12 < predicted.min() <= predicted.max() < work.train["y"].max() + 1e-9:
            raise IndexError("out of range")
        return np.abs(y - predicted).mean()

    work.data(table("regression").query("y > 13"))
    config = {"data": {"train": "train.csv", "target": "y"}, "models": {"knn": "knn"}}
    result = ensemble_cli.run(config | {"metric": strict}, quiet=True)
    assert result.score <= strict(result.meta_train["y"], result.meta_train["knn"]) + 1e-9
