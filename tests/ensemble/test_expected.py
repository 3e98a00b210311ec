"""The headline score, its interval, and stacks that could read their own labels."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import NUMBERS, THREE, table
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, r2_score
from sklearn.tree import DecisionTreeRegressor

import ensemble_cli
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.ensemble.expectation import expected_score
from ensemble_cli.metrics import METRICS, Judged

BINARY, REGRESSION = Task("binary", ("0", "1")), Task("regression")
RAW_RIDGE = {"type": "ridge", "features": "raw"}


def compared(target, metric, members):
    comparison = Comparison(target, Folds(np.arange(len(target))[None] % 5, 5), METRICS[metric])
    output = "value" if target.task.is_regression else "probability"
    comparison.add(
        [Predictions(str(n), m[:, None], None, output, "trained") for n, m in enumerate(members)]
    )
    return comparison


def expectation(comparison, new_rows):
    ranked = comparison.ranked()
    return expected_score(comparison, ranked[0], ranked, new_rows)


def test_the_best_of_many_coin_flips_is_expected_to_score_as_chance():
    random, tops, found = np.random.default_rng(0), [], []
    for _ in range(25):
        target = Target(BINARY, random.integers(2, size=100))
        comparison = compared(target, "auc", random.random((30, 100)))
        tops.append(comparison.ranked()[0].pooled)
        found.append(expectation(comparison, 10_000))
    assert np.mean(tops) > 0.6
    assert np.mean([one.score for one in found]) == pytest.approx(0.5, abs=0.025)
    assert np.mean([one.low <= 0.5 <= one.high for one in found]) >= 0.9


def test_it_agrees_with_the_bootstrap_done_row_by_row():
    random = np.random.default_rng(1)
    errors = random.normal(size=(2000, 12)) * np.linspace(1, 1.03, 12)
    scores = []
    for rows in random.integers(2000, size=(500, 2000)):
        best = np.abs(errors[rows]).mean(axis=0).argmin()
        scores.append(np.abs(np.delete(errors[:, best], rows)).mean())
    comparison = compared(Target(REGRESSION, np.zeros(2000)), "mae", errors.T)
    correction = np.mean(scores) - comparison.ranked()[0].pooled
    assert expectation(comparison, 2000).score == pytest.approx(np.mean(scores), abs=correction / 3)


def test_a_clear_winner_loses_nothing_and_a_perfect_one_keeps_an_interval():
    y = np.arange(500) % 2
    noise = np.random.default_rng(0).random((5, 500))
    comparison = compared(Target(BINARY, y), "auc", [(y + noise[0] * 2) / 3, *noise[1:]])
    assert expectation(comparison, 500).score == pytest.approx(comparison.ranked()[0].pooled, 1e-3)
    perfect = expectation(compared(Target(BINARY, y), "accuracy", [y * 1.0]), 500)
    assert 0.98 < perfect.low < perfect.score == perfect.high == 1


def heavy_tailed(random, rows):
    x, noise, blur = random.normal(size=(3, rows))
    y = np.exp(x + 0.6 * noise)
    return Target(REGRESSION, y), [np.exp(x + 0.18), np.exp(0.8 * x + 0.2 * blur + 0.3)]


def rmse(target, values):
    return METRICS["rmse"](Judged(target, values[:, None]))


def test_intervals_cover_under_rmse_on_a_heavy_tail():
    """Student's interval covers this gain 86 times in 100."""
    random, gains, scores = np.random.default_rng(0), [], []
    target, members = heavy_tailed(random, 3_000_000)
    true_gain = rmse(target, members[1]) - rmse(target, members[0])
    for _ in range(200):
        target, members = heavy_tailed(random, 400)
        comparison = compared(target, "rmse", members)
        gain, margin = comparison.gain(*comparison.scores.values())
        gains.append(abs(gain - true_gain) <= margin)
        found, (target, members) = expectation(comparison, 200), heavy_tailed(random, 200)
        submitted = members[int(comparison.ranked()[0].predictions.name)]
        scores.append(found.low <= rmse(target, submitted) <= found.high)
    assert np.mean(gains) >= 0.93 and np.mean(scores) >= 0.92


@pytest.mark.report
def test_it_is_the_headline_everywhere(work):
    reply = work.data().run(models=THREE)
    expected, score = work.record["expected"], work.record["scores"][work.record["submitted"]]
    assert expected["low"] < expected["score"] <= score < expected["high"]
    shown = f"{expected['score']:.5f}"
    assert f"Expected auc on new rows: {shown} (95% interval" in reply.out
    assert f'<p class="big">{shown}</p>' in work.text("report.html")
    assert json.loads(work.run("--json").out)["expected"] == expected
    assert shown in work.cli("history").out
    result = ensemble_cli.run("config.yaml")
    assert vars(result.expected) == expected and shown in repr(result)
    work.run(models=THREE, submit="tree")
    assert work.record["expected"]["score"] == work.record["scores"]["tree"]
    assert ensemble_cli.oof("config.yaml").expected is None


def test_a_nested_stack_equals_one_built_by_hand(work):
    tree = {"type": "decision_tree", "params": {"max_depth": 3, "random_state": 0}}
    stack = {"rule": "stacking", "meta": RAW_RIDGE, "passthrough": ["a"]}
    config = {"models": {"t": tree | {"columns": ["b"]}}, "ensembles": {"s": stack}, "folds": 4}
    work.data(task="regression").config(**config).cli("oof")
    assert work.fits == 4 + 6
    assert "within each fold" not in work.cli("blend").err and work.fits == 0
    meta, train = work.read("meta_train"), work.train
    fold, predicted = meta["fold"], np.zeros(len(train))
    for outer in range(4):
        inputs = pd.DataFrame({"t": meta["t"], "a": train["a"]})
        for inner in set(range(4)) - {outer}:
            rest = train[~fold.isin([outer, inner])]
            model = DecisionTreeRegressor(max_depth=3).fit(rest[["b"]], rest["y"])
            inputs.loc[fold == inner, "t"] = model.predict(train[fold == inner][["b"]])
        model = Ridge().fit(inputs[fold != outer], train["y"][fold != outer])
        predicted[fold == outer] = model.predict(inputs[fold == outer])
    assert work.metrics["r2"]["s"] == pytest.approx(r2_score(train["y"], predicted))
    work.cli("clean", "--keep", "1", "--yes")
    work.run("--set", "submit=s")
    assert not work.jobs


@pytest.mark.parametrize("imported", [False, True])
def test_a_stack_with_many_columns_of_noise_finds_nothing(work, imported):
    """Cross-fitted like a plain stack, it reports an R² of 0.3."""
    noise = np.random.default_rng(0).normal(size=(1060, 101))
    work.data(pd.DataFrame(noise).add_prefix("x").rename(columns={"x0": "y"}))
    models = {"r": "ridge"}
    if imported:
        work.run(models=models)
        models = {"old": {"type": "stored", "run": 1}}
    stack = {"s": {"rule": "stacking", "passthrough": True}}
    reply = work.run(models=models, ensembles=stack, metric="r2")
    assert work.metrics["score"]["s"] < 0
    assert ("scored within each fold" in reply.err) == imported


def test_a_stack_that_really_helps_keeps_its_score(work):
    frame = table("regression", 2500).assign(y=lambda f: f["y"] + 3 * f["b"] * f["c"])
    stack = {"rule": "stacking", "meta": "lightgbm", "passthrough": NUMBERS}
    work.data(frame, 1500).run(models={"r": "ridge"}, ensembles={"s": stack}, metric="r2")
    true = r2_score(work.truth, work.read("submission")["y"])
    assert work.record["submitted"] == "s" and true > 0.75
    assert work.metrics["score"]["s"] == pytest.approx(true, abs=0.06)


def test_a_metric_that_wants_whole_grades_gets_them(work):
    code = "def missed(y, p):\n    return (abs(y - p) > 0.01).mean()\n"
    (work.folder / "grades.py").write_text(code + "def far(y, p):\n    return abs(y - p).mean()\n")
    work.data(table("regression", 1500).assign(y=lambda f: (f["y"] / 2).round()), 700)
    settings = {"models": {"t": "decision_tree"}, "task": "regression", "folds": 5}
    work.run(metric="grades.far", **settings)
    assert work.fits == 5
    work.run(metric="grades.missed", **settings)
    true = (work.read("submission")["y"].to_numpy() != work.truth).mean()
    assert true == pytest.approx(work.metrics["score"]["t"], abs=0.06)


def test_a_weak_tree_is_not_outvoted_on_its_rare_class(work):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(24_000, 8))).add_prefix("x")
    work.data(frame.assign(y=(frame["x0"] + random.logistic(size=24_000) > 2.8) * 1), 20_000)
    work.run(models={"t": "decision_tree"})
    vote = f1_score(work.truth, work.read("submission")["y"] > 0.5)
    work.run(models={"t": "decision_tree"}, metric="f1")
    assert work.fits == 0 and f1_score(work.truth, work.read("submission")["y"]) > vote + 0.02
    work.cli("predict", "test.csv")
    assert pd.read_csv("predictions.csv").equals(work.read("submission"))


def test_a_plain_stack_on_coin_flips_scores_as_chance(work):
    """Cross-fitted, it learns to turn round the members that did worse than chance."""
    scores = []
    for seed in range(12):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(120, 11))).add_prefix("x")
        work.data(frame.assign(y=(frame.pop("x0") > 0) * 1), 20)
        work.run(models={"lr": "logistic", "bayes": "naive_bayes"}, ensembles={"s": "stacking"})
        scores.append(work.metrics["score"]["s"])
    assert np.mean(scores) < 0.51
