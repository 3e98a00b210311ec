"""Every rule against its definition, its laws, and the contract that all rules share."""

import numpy as np
import pandas as pd
import pytest
from helpers import THREE
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import nnls
from scipy.stats import gmean, rankdata
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import (
    f1_score,
    log_loss,
    mean_absolute_error,
    mean_squared_error,
    roc_auc_score,
)

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.combine import per_class
from ensemble_cli.core.task import Target, Task
from ensemble_cli.ensemble.fitted_rule import apply_rule
from ensemble_cli.metrics import METRICS
from ensemble_cli.rules import RULES, cuts
from ensemble_cli.rules.base import TrainingRows
from ensemble_cli.store import migrations

CASES = [(name, task) for name, rule in RULES.items() for task in rule.tasks]
UNTRAINED = [name for name, rule in RULES.items() if rule.apply and not rule.learn]
BINARY = Task("binary", ("0", "1"))
probabilities = st.integers(1, 6).flatmap(
    lambda members: arrays(
        float, (members, 7, 1), elements=st.integers(1, 99).map(lambda n: n / 100)
    )
)


def blend(rule, values, **options):
    values = list(np.asarray(values, dtype=float))
    state = RULES[rule].unlearnt(EnsembleSpec(rule=rule, **options), len(values))
    return apply_rule(rule, state | RULES[rule].fixed(values), values, np.full(len(values), 0.5))


def learn(rule, values, target, metric="logloss", **options):
    given = list(values), np.full(len(values), 0.5), np.arange(len(target)), target
    return RULES[rule].fit(
        TrainingRows(*given, METRICS[metric], EnsembleSpec(rule=rule, **options))
    )


def noisy_members(count=5, rows=600):
    random = np.random.default_rng(0)
    signal = random.normal(size=rows)
    y = (signal + random.logistic(size=rows) > 0).astype(int)
    noise = random.normal(size=(count, rows)) * np.linspace(0.5, 1.5, count)[:, None]
    return (1 / (1 + np.exp(-signal - noise)))[:, :, None], Target(BINARY, y)


@pytest.mark.parametrize(("rule", "task"), CASES)
def test_contract(work, rule, task):
    """It scores, writes valid values, and `predict` repeats it row by row."""
    spec = {"rule": rule, **({"k": 2} if rule == "k_of_n" else {})}
    if "weights" in RULES[rule].options:
        spec["weights"] = "validation"
    metric = {"binary": "auc", "multiclass": "auc", "regression": "r2"}[task]
    work.data(task=task).run(models=THREE, ensembles={"e": spec}, submit="e", metric=metric)
    row, submission = work.metrics.loc["e"], work.read("submission")
    if RULES[rule].returns == "label":
        assert np.isnan(row["score"]) and row["accuracy"] > 0.55
        assert list(submission) == ["id", "y"] and set(submission["y"]) <= set(work.train["y"])
    else:
        assert row["score"] > 0.6 and row["gain_low"] <= row["gain"] <= row["gain_high"]
    if task == "multiclass" and RULES[rule].returns in ("average", "fitted"):
        np.testing.assert_allclose(submission.iloc[:, 1:].sum(axis=1), 1)
    work.test[5:9].to_csv("few.csv", index=False)
    work.cli("predict", "few.csv", "-o", "few_out.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("few_out.csv"), submission[5:9].reset_index(drop=True)
    )


@given(probabilities)
def test_and_is_k_of_all_and_or_is_k_of_one(values):
    votes = values > 0.5
    np.testing.assert_array_equal(blend("and", values), votes.all(axis=0))
    np.testing.assert_array_equal(blend("or", values), votes.any(axis=0))
    np.testing.assert_array_equal(blend("k_of_n", values, k=len(values)), blend("and", values))
    np.testing.assert_array_equal(blend("k_of_n", values, k=1), blend("or", values))


@pytest.mark.parametrize("rule", sorted(set(UNTRAINED) - {"rank_mean"}))
@given(probabilities)
def test_identical_members_give_that_member(rule, values):
    expected = values[0] > 0.5 if RULES[rule].returns == "label" else values[0]
    np.testing.assert_allclose(blend(rule, [values[0]] * len(values), k=1), expected)


@pytest.mark.parametrize("rule", UNTRAINED)
@given(probabilities, st.randoms())
def test_order_matters_only_in_ties(rule, values, random):
    order = random.sample(range(len(values)), len(values))
    untied = np.abs(values.mean(axis=0) - 0.5) > 1e-6
    np.testing.assert_allclose(
        blend(rule, values[order], k=1)[untied], blend(rule, values, k=1)[untied]
    )


@pytest.mark.parametrize("rule", ["mean", "median", "geometric_mean", "rank_mean"])
@given(probabilities)
def test_a_whole_weight_is_that_many_copies(rule, values):
    weights = [3.0] + [1.0] * (len(values) - 1)
    copies = np.concatenate([values[:1], values[:1], values])
    np.testing.assert_allclose(blend(rule, values, weights=weights), blend(rule, copies))


@given(probabilities)
def test_averages_equal_their_definitions(values):
    np.testing.assert_allclose(blend("mean", values), values.mean(axis=0))
    np.testing.assert_allclose(blend("median", values), np.median(values, axis=0))
    np.testing.assert_allclose(blend("geometric_mean", values), gmean(values))
    np.testing.assert_allclose(
        blend("rank_mean", values), (rankdata(values, axis=1).mean(axis=0) - 0.5) / 7
    )


def test_ranks_do_not_depend_on_the_test_file(work):
    work.data().run(models=THREE, ensembles={"e": "rank_mean"}, submit="e")
    score, submission = work.metrics["score"]["e"], work.read("submission")
    ranks = rankdata(work.read("meta_train")[list(THREE)], axis=0).mean(axis=1)
    assert score == pytest.approx(roc_auc_score(work.train["y"], ranks), abs=1e-3)
    work.test = work.test[:2]
    work.save().run()
    assert work.metrics["score"]["e"] == score
    pd.testing.assert_frame_equal(work.read("submission"), submission[:2])


def test_ranks_that_the_first_release_stored_keep_their_steps():
    stored = {"ordered": np.array([[[0.1, 0.3, 0.3, 0.9]]]), "weights": np.ones(1)}
    values = np.array([0, 0.1, 0.2, 0.3, 0.3 + 1e-9, 0.8, 0.9, 1])[:, None]
    ranks = apply_rule("rank_mean", migrations.rule_state(stored), [values], np.full(1, 0.5))
    np.testing.assert_allclose(ranks[:, 0] * 8, [0, 1, 2, 4, 4, 6, 7, 8])
    close = np.array([0, 0.3, 0.1 + 0.2, 0.1 + 0.2, 0.3 + 1e-9])
    state = migrations.rule_state(stored | {"ordered": close[None, None]})
    ranks = apply_rule("rank_mean", state, [close[:, None]], np.full(1, 0.5))
    np.testing.assert_allclose(ranks[:, 0] * 5, rankdata(close) - 0.5)


def test_multiclass_votes_by_hand():
    members = [
        [[0.5, 0.4, 0.1]],
        [[0.5, 0.4, 0.1]],
        [[0.05, 0.9, 0.05]],
        [[0.1, 0.4, 0.5]],
        [[0.1, 0.35, 0.55]],
    ]
    assert blend("majority", members).argmax() == 2  # 2, 1 and 2 votes; 1.25 against 1.30 in sum
    assert blend("borda", members).argmax() == 1  # 4, 6 and 4 points
    assert blend("majority", members, weights=[1, 1, 2.5, 1, 1]).argmax() == 1
    np.testing.assert_allclose(blend("median", members), [[1 / 6, 4 / 6, 1 / 6]])
    labels = np.eye(4)[[[3], [2], [1], [1], [2]]]
    assert blend("majority", labels).argmax() == 2  # the earliest vote among the tied classes


def test_k_of_n_weights_sum_to_n():
    members = [[[0.9], [0.1]], [[0.1], [0.9]], [[0.1], [0.9]]]
    assert blend("k_of_n", members, k=2, weights=[4, 1, 1])[:, 0].tolist() == [1, 0]


def test_validation_weights():
    values, target = noisy_members()
    errors = ((values[:, :, 0] > 0.5) != target.y).mean(axis=1)
    voted = learn("majority", values, target, weights="validation")["weights"]
    np.testing.assert_allclose(voted, np.log((1 - errors) / errors))
    inverse = np.array([1 / log_loss(target.y, member) for member in values])
    np.testing.assert_allclose(
        learn("mean", values, target, weights="validation")["weights"], inverse / inverse.sum()
    )


def test_linear_and_log_pool_equal_library_fits():
    values, target = noisy_members()
    x = values[:, :, 0].T
    np.testing.assert_allclose(
        learn("linear", values, target)["weights"], nnls(x, target.y)[0], atol=1e-8
    )
    ridge = Ridge(3, fit_intercept=False).fit(x, target.y).coef_
    np.testing.assert_allclose(
        learn("linear", values, target, nonnegative=False, alpha=3)["weights"], ridge
    )
    pooled = LogisticRegression(alpha=1e-9, fit_intercept=False, tol=1e-9).fit(
        np.log(x / (1 - x)), target.y
    )
    np.testing.assert_allclose(
        learn("log_pool", values, target, nonnegative=False)["weights"], pooled.coef_[0], atol=1e-3
    )


@pytest.mark.parametrize(
    ("metric", "loss"),
    [
        ("auc", lambda y, p, **kw: -roc_auc_score(y, p, **kw)),
        ("logloss", log_loss),
        ("brier", mean_squared_error),
        ("mae", mean_absolute_error),
    ],
)
def test_hill_climb_is_as_good_as_the_plain_greedy_search(metric, loss):
    values, target = noisy_members()
    weight = np.random.default_rng(1).random(len(target)) + 0.1
    x, picks, path = values[:, :, 0], [], []
    for _ in range(8):
        losses = [
            loss(target.y, x[[*picks, m]].mean(axis=0), sample_weight=weight) for m in range(5)
        ]
        picks.append(np.argmin(losses))
        path.append(min(losses))
    found = learn("hill_climb", values, Target(BINARY, target.y, weight), metric, steps=8)[
        "weights"
    ]
    assert loss(target.y, found @ x, sample_weight=weight) == pytest.approx(min(path), abs=3e-4)


def test_a_tuned_threshold_is_near_the_best_of_all():
    values, target = noisy_members()
    scores = values[0] ** 3
    best = max(f1_score(target.y, scores > cut) for cut in scores[::5, 0])
    tuned = f1_score(target.y, cuts.decide(scores, cuts.tune(scores, target, METRICS["f1"])))
    assert tuned > best - 0.003 > f1_score(target.y, per_class(scores).argmax(axis=1))
