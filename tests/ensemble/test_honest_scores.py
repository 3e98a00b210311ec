"""Cross-fitting, intervals, and the kinds of fold."""

import numpy as np
import pandas as pd
import pytest
from helpers import NUMBERS, THREE, table
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.metrics import METRICS

RAW_RIDGE = {"ridge": {"type": "ridge", "features": "raw"}}


def import_members(work, members):
    for name, values in members.items():
        np.save(f"oof_{name}.npy", values)
        np.save(f"test_{name}.npy", values[: len(work.test)])
    return {"m": {"type": "files", "oof": "oof_*.npy", "test": "test_*.npy"}}


@pytest.mark.parametrize(("metric", "chance"), [("auc", 0.5), ("mcc", 0.0)])
def test_rules_fitted_on_pure_noise_score_as_chance(work, metric, chance):
    """In-sample, these rules reach an AUC of 0.62 and an MCC of 0.2 on the same members."""
    noise = np.random.default_rng(5).random((60, 1000))
    models = import_members(work.data(rows=1060), dict(enumerate(noise)))
    ensembles = {rule: rule for rule in ("hill_climb", "linear", "log_pool", "stacking")}
    ensembles["weighted"] = {
        "rule": "majority" if metric == "mcc" else "mean",
        "weights": "validation",
    }
    ensembles["top"] = {"rule": "hill_climb", "of": list(ensembles), "calibrate": True}
    work.run(models=models, ensembles=ensembles, metric=metric)
    assert work.metrics["score"][list(ensembles)].max() < chance + (
        0.04 if metric == "auc" else 0.07
    )
    assert len(list(work.output.glob("submissions/m_*"))) == 20


@pytest.mark.parametrize(("rows", "grouped"), [(400, False), (400, True), (40_000, False)])
def test_intervals_cover_a_known_gain(rows, grouped):
    """Errors of deviation 1 and 1.1 differ by 0.1 in RMSE. Grouped rows come in five copies."""
    random, covered, copies = np.random.default_rng(0), 0, 5 if grouped else 1
    groups = np.arange(rows) // copies if grouped else None
    target = Target(Task("regression"), np.zeros(rows), groups=groups)
    for _ in range(100):
        comparison = Comparison(target, Folds(np.arange(rows)[None] % 2, 2), METRICS["rmse"])
        errors = random.normal(size=(2, rows // copies, 1)).repeat(copies, axis=1)
        comparison.add(
            [
                Predictions(str(s), s * e, None, "value", "trained")
                for s, e in zip((1, 1.1), errors, strict=True)
            ]
        )
        gain, margin = comparison.gain(*comparison.scores.values())
        covered += abs(gain - 0.1) <= margin
    assert 88 <= covered <= 99


def test_identical_members_are_noticed_and_no_gain_is_claimed(work):
    reply = work.data().run(models={"one": "logistic", "two": "logistic"}, ensembles={"m": "mean"})
    assert "one, two make identical predictions" in reply.err
    assert "Submitted one: no ensemble" in reply.out


def test_diversity(work):
    work.data(task="regression").run(models=THREE, ensembles={"m": "mean"}, submit="m")
    meta = work.read("meta_train")
    errors = meta[list(THREE)].sub(meta["y"], axis=0)
    np.testing.assert_allclose(work.read("correlations", index_col=0), errors.corr(), atol=1e-5)
    whole, without = (
        (errors[kept].mean(axis=1) ** 2).mean() ** 0.5 for kept in (list(THREE), ["tree", "lgbm"])
    )
    assert work.read("diversity", index_col=0)["loss_without"]["linear"] == pytest.approx(
        without - whole
    )


def test_calibration_repairs_skewed_probabilities(work):
    work.data(rows=1000)
    skewed = (1 / (1 + np.exp(-2 * work.train["a"].to_numpy()))) ** 4
    ensembles = {"fixed": {"rule": "mean", "calibrate": True}}
    work.run(models=import_members(work, {"a": skewed}), ensembles=ensembles, metric="logloss")
    assert work.metrics["score"]["fixed"] < 0.75 * log_loss(work.train["y"], skewed)


@pytest.mark.parametrize("metric", ["f1", "mcc", "balanced_accuracy", "accuracy"])
def test_thresholds_are_tuned_unless_fixed(work, metric):
    work.data(rows=1000)
    timid = 0.4 / (1 + np.exp(-2 * work.train["a"].to_numpy()))
    ensembles = {"tuned": "mean", "fixed": {"rule": "mean", "threshold": 0.39}}
    work.run(models=import_members(work, {"a": timid}), ensembles=ensembles, metric=metric)
    assert work.metrics["score"]["tuned"] > work.metrics["score"]["m_a"] + 0.15
    assert work.read("submissions/fixed")["y"].tolist() == (timid[:60] > 0.39).astype(int).tolist()


@pytest.mark.parametrize("metric", ["quadratic_kappa", "f1_macro", "balanced_accuracy"])
def test_multiclass_cuts_are_tuned(work, metric):
    work.data(rows=1500, task="multiclass").run(models={"lr": "logistic"})
    skewed = work.read("meta_train").filter(like="lr__").to_numpy() * [12, 1, 1]
    models = import_members(work, {"a": skewed / skewed.sum(axis=1, keepdims=True)})
    work.run(models=models, metric=metric, data={"order": ["low", "mid", "top"]})
    assert work.metrics["score"]["m_a_tuned"] > work.metrics["score"]["m_a"] + 0.02


def test_levels_inputs_and_passthrough(work):
    ensembles = {
        "top": {"rule": "linear", "of": ["wide", "boosted", "lgbm"]},
        "wide": {
            "rule": "stacking",
            "inputs": ["logits", "labels"],
            "passthrough": ["a", "colour"],
        },
        "boosted": {
            "rule": "stacking",
            "passthrough": ["target_encoding"],
            "meta": {"type": "lightgbm", "early_stopping": 5},
        },
    }
    work.data(messy=True).run(models=THREE, ensembles=ensembles, submit="top")
    used = set(work.read("weights").query("ensemble == 'wide'")["member"])
    assert {"tree", "tree__labels", "a", "colour=red", "(intercept)"} <= used
    assert work.metrics["score"].min() > 0.8
    work.cli("predict", "test.csv")
    pd.testing.assert_frame_equal(pd.read_csv("predictions.csv"), work.read("submission"))


def test_weights_reach_fits_and_scores(work):
    frame = table("regression").assign(w=np.random.default_rng(0).random(300) * 3)
    work.data(frame).run(data={"weight": "w"}, models=RAW_RIDGE)
    meta, train = work.read("meta_train"), work.train
    rest = train[meta["fold"] != 0]
    expected = (
        Ridge().fit(rest[NUMBERS], rest["y"], rest["w"]).predict(train[meta["fold"] == 0][NUMBERS])
    )
    np.testing.assert_allclose(meta["ridge"][meta["fold"] == 0], expected)
    error = mean_squared_error(meta["y"], meta["ridge"], sample_weight=train["w"])
    assert work.metrics["score"]["ridge"] == pytest.approx(error**0.5)
    assert "cannot take the row weights" in work.refused(data={"weight": "w"}, models={"k": "knn"})


def test_extra_rows_are_in_every_fit_and_never_scored(work):
    extra = table("regression", 50, seed=1)
    extra.drop(columns="id").to_csv("extra.csv", index=False)
    work.data(task="regression").run(data={"extra": ["extra.csv"]}, models=RAW_RIDGE)
    meta = work.read("meta_train")
    rest = pd.concat([work.train[meta["fold"] != 2], extra])
    expected = Ridge().fit(rest[NUMBERS], rest["y"]).predict(work.train[meta["fold"] == 2][NUMBERS])
    np.testing.assert_allclose(meta["ridge"][meta["fold"] == 2], expected)


def test_groups_keep_copies_of_a_row_together(work):
    frame = table(rows=100).assign(y=lambda f: f["id"] % 2).rename(columns={"id": "patient"})
    work.data(pd.concat([frame] * 4), test_rows=5)
    models = {"memory": {"type": "knn", "params": {"n_neighbors": 1}}}
    work.run(models=models, data={"drop": ["patient"]})
    assert work.metrics["score"]["memory"] > 0.9
    work.run(models=models, folds={"group": "patient"})
    assert work.metrics["score"]["memory"] < 0.65


def test_time_folds_never_learn_from_the_future(work):
    """Relabelling the last period changes no prediction, and no earlier period's blend."""
    settings = {
        "folds": {"count": 3, "time": "when"},
        "ensembles": {"s": "stacking", "h": "hill_climb"},
    }
    models = THREE | {"stopped": {"type": "xgboost", "early_stopping": 3}}
    work.data(messy=True, rows=500).run(models=models, **settings)
    before = work.read("meta_train")
    scored = before[before["fold"] >= 0]
    assert before[before["fold"] == -1][list(models)].isna().all(axis=None)
    assert work.metrics["score"]["lgbm"] == pytest.approx(
        roc_auc_score(scored["y"], scored["lgbm"])
    )
    assert sum(job.split is None for job in work.jobs) == len(models) + 1
    work.train.loc[before["fold"] == 2, "y"] ^= 1
    work.save().run()
    pd.testing.assert_frame_equal(work.read("meta_train")[list(models)], before[list(models)])


def test_repeats_average_and_a_column_gives_the_folds(work):
    work.data(table("regression").assign(part=lambda f: f["id"] % 3 + 1))
    work.run(models=RAW_RIDGE, folds={"column": "part"})
    assert work.read("meta_train")["fold"].tolist() == (work.train["part"] - 1).tolist()
    work.run(models=RAW_RIDGE)
    once = work.read("meta_train")
    work.run(models=RAW_RIDGE, folds={"repeats": 2})
    twice = work.read("meta_train")
    assert work.fits == 5 and twice["fold"].equals(once["fold"])
    assert 0 < (twice["ridge"] - once["ridge"]).abs().max() < 0.5


def test_a_metric_by_import_path_finds_its_direction_and_input(work):
    (work.folder / "my_metrics.py").write_text("def misses(y, p):\n    return (y != p).mean()\n")
    work.data().run(models=THREE, metric="my_metrics.misses")
    np.testing.assert_allclose(work.metrics["score"], 1 - work.metrics["accuracy"])
    assert not work.record["greater_is_better"] and set(work.read("submission")["y"]) == {0, 1}
    work.run(models=THREE, metric="sklearn.metrics.roc_auc_score", ensembles={"m": "mean"})
    np.testing.assert_allclose(work.metrics["score"], work.metrics["auc"])


def test_best_prefers_learnt_weights_only_within_noise(work):
    work.data(task="regression")
    errors = np.random.default_rng(0).normal(size=(4, 240))
    models = import_members(work, dict(enumerate(work.train["y"].to_numpy() + errors)))
    reply = work.run(models=models, ensembles={"mean": "mean", "climb": "hill_climb"})
    assert work.metrics["score"].idxmin() == "mean"
    assert "Submitted climb: mean scores better, but only by noise" in reply.out
    work.run(models=models, ensembles={"mean": "mean", "climb": {"rule": "hill_climb", "steps": 1}})
    assert work.record["submitted"] == "mean"


def test_a_tuned_threshold_is_not_credited_to_the_ensemble(work):
    work.data(rows=1000)
    timid = 0.4 / (1 + np.exp(-2 * work.train["a"].to_numpy()))
    models = import_members(work, {"a": timid, "b": timid})
    assert "more than noise" not in work.run(models=models, metric="f1").out
    assert "m_a_tuned" in work.metrics.index
    reply = work.run(models=models, metric="f1", ensembles={"e": "mean"})
    assert "over m_a_tuned is within noise" in reply.out and "m_a alone scores 0.7" in reply.err


def test_a_member_from_ungrouped_folds_cannot_win_a_grouped_run(work):
    frame = table(rows=100).assign(y=lambda f: f["id"] % 2).rename(columns={"id": "patient"})
    work.data(pd.concat([frame] * 4), test_rows=5).run(models={"tree": "decision_tree"})
    models = {"old": {"type": "stored", "run": 1}, "lr": "logistic", "knn": "knn"}
    work.run(models=models, folds={"group": "patient"})
    assert work.metrics["score"]["old_tree"] > 0.9 > work.record["scores"][work.record["submitted"]]


def test_hill_climbing_sees_scores_on_any_scale(work):
    work.data()
    members = {"a": 50 + work.train["c"].to_numpy(), "b": 50 + work.train["a"].to_numpy()}
    work.run(models=import_members(work, members), ensembles={"h": "hill_climb"})
    assert work.metrics["score"]["h"] > 0.8
