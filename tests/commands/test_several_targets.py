"""Several targets, against a run for each and scikit-learn's metrics."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import NUMBERS, THREE, table
from sklearn import metrics

import ensemble_cli
from ensemble_cli.ensemble import planning

TARGETS = ["y", "z", "w"]


def several(work, task="binary", **options):
    rows = table(task, **options)
    noise = np.random.default_rng(1).normal(size=(2, len(rows)))
    z, w = rows["c"] + noise[0], 100 * (rows["b"].fillna(0) ** 2 + noise[1])
    if task == "binary":
        z, w = np.where(z > 0.8, "yes", "no"), (w > 150).astype(int)
    work.data(rows.assign(z=z, w=w, part=np.arange(len(rows)) % 4))
    work.test = work.test.drop(columns=["z", "w", "part"])
    return work.save()


def run(work, *arguments, data=None, **settings):
    settings = {"models": THREE, "folds": {"column": "part"}} | settings
    return work.run(*arguments, data={"target": TARGETS} | (data or {}), **settings)


@pytest.mark.parametrize(
    ("task", "metric", "rule"),
    [
        ("binary", "auc", "log_pool"),
        ("binary", "f1", "hill_climb"),
        ("binary", "accuracy", "majority"),
        ("regression", "mae", "hill_climb"),
        ("regression", "r2", "linear"),
    ],
)
def test_each_target_gets_what_a_run_of_its_own_gives(work, task, metric, rule):
    run(several(work, task), metric=metric, submit=rule)
    together, scores = work.read("submission"), work.metrics.loc[rule]
    work.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == work.text()
    alone = []
    for name in TARGETS:
        others = [other for other in TARGETS if other != name]
        run(work, data={"target": name, "drop": others}, metric=metric, submit=rule)
        assert work.fits == 0
        pd.testing.assert_series_equal(work.read("submission")[name], together[name])
        alone.append(work.metrics["score"][rule])
    assert scores["score"] == pytest.approx(np.mean(alone))
    assert [scores[f"score__{name}"] for name in TARGETS] == pytest.approx(alone)


def test_the_score_is_scikit_learns_mean_auc_where_labels_are_known(work):
    several(work).train.loc[::3, "z"] = None
    work.train.loc[1::7, "y"] = None
    run(work.save(), models=THREE | {"stops": {"type": "lightgbm", "early_stopping": 3}})
    meta = work.read("meta_train")
    assert meta["z"].isna().sum() == 80 and len(meta) == 240
    known = {name: meta.dropna(subset=name) for name in TARGETS}
    areas = [metrics.roc_auc_score(own[n], own[f"lgbm__{n}"]) for n, own in known.items()]
    assert work.metrics["score"]["lgbm"] == pytest.approx(np.mean(areas))


def test_init_reads_the_targets_from_the_sample_and_the_file_keeps_its_order(work):
    several(work).test[["id"]].assign(W=0.5, y=0.5, z=0.5)[::-1].to_csv(
        "sample_submission.csv", index=False
    )
    work.cli("init"), work.run("--set", "models.linear=logistic")
    submission, meta = work.read("submission"), work.read("meta_test")[::-1]
    assert list(submission) == ["id", "W", "y", "z"]
    np.testing.assert_allclose(submission, meta[["id", "linear__w", "linear__y", "linear__z"]])


@pytest.mark.report
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_every_command_works_with_them(work, task):
    stack = {"rule": "stacking", "inputs": ["logits"] if task == "binary" else ["probabilities"]}
    deep = {"rule": "stacking", "meta": "decision_tree", "of": ["linear", "tree"]}
    ensembles = {
        "stack": stack,
        "deep": deep,
        "top": {"rule": "hill_climb", "of": ["stack", "lgbm"]},
    }
    run(several(work, task, messy=True), ensembles=ensembles, submit="top", time_limit=600)
    submission = work.text()
    assert "Scores by target" in work.text("report.html")
    assert "Nothing has changed" in work.run().err
    work.cli("oof"), work.cli("blend"), work.cli("history", "--models"), work.cli("clean", "--yes")
    assert work.fits == 0 and work.text() == submission
    work.run(work.output / "resolved.yaml", "--output", "again")
    assert Path("again/submission.csv").read_text() == submission
    work.cli("export", "--output", work.output)
    model = ensemble_cli.load("model.ensemble")
    answer = model.predict_proba if task == "binary" else model.predict
    np.testing.assert_allclose(answer(work.test), work.read("submission")[TARGETS])
    work.cli("blend", work.output / "submission.csv", "again/submission.csv")
    np.testing.assert_allclose(pd.read_csv("blend.csv"), work.read("submission"))


def test_they_can_be_imported_recalled_and_slimmed(work):
    run(several(work))
    score = work.metrics["score"]["lgbm"]
    for name, file in (("meta_train", "oof.csv"), ("meta_test", "pred.csv")):
        work.read(name)[["id", "lgbm__w", "lgbm__y", "lgbm__z"]].to_csv(file, index=False)
    work.cli("export", "--latency", 1000)
    assert list(ensemble_cli.load("model.ensemble").predict(work.test)) == TARGETS
    files = {"type": "files", "oof": "oof.csv", "test": "pred.csv"}
    run(work, models={"file": files, "old": {"type": "stored", "run": 1, "models": "lgbm"}})
    assert work.metrics["score"][["file", "old_lgbm"]].tolist() == pytest.approx([score] * 2)


def test_labels_that_exclude_each_other_are_also_learnt_as_classes(work, monkeypatch):
    rows = table("multiclass")
    work.data(rows).run(models={"linear": "logistic"}, folds=4, metric="auc")
    by_class, folds = work.read("submission"), work.read("meta_train")["fold"]
    flags = pd.get_dummies(work.train.pop("y"), dtype=int)
    work.train = pd.concat([work.train, flags], axis=1).assign(part=folds)
    model = {"linear": {"type": "logistic", "task": "multiclass"}}
    run(work.save(), data={"target": ["low", "top"], "drop": ["mid"]}, models=model)
    np.testing.assert_allclose(work.read("submission"), by_class[["id", "low", "top"]], atol=1e-3)
    seen = []
    monkeypatch.setattr(
        planning, "portfolio", lambda _, facts: seen.append(facts) or {"tree": THREE["tree"]}
    )
    run(work, data={"target": list(flags)}, models={})
    run(several(work), models={})
    assert [facts["label_sets"] for facts in seen] == [3, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": {"target": ["y", "colour"]}}, "'colour' has words"),
        ({"data": {"target": ["y", "y"]}}, "each column once"),
        ({"data": {"target": ["y", "q"]}}, "no column 'q'"),
        ({"data": {"target": TARGETS}, "metric": "map@3"}, "needs one target"),
        ({"data": {"target": TARGETS}, "task": "multiclass"}, "binary or numeric"),
    ],
)
def test_what_one_metric_cannot_score_is_refused(work, settings, message):
    assert message in several(work, messy=True).refused(**settings)


def test_the_estimators_take_a_column_for_each_target(work):
    rows = several(work, "regression").train
    x, y = rows[NUMBERS], rows[TARGETS]
    predicted = ensemble_cli.EnsembleRegressor(models={"ridge": "ridge"}).fit(x, y).predict(x)
    assert predicted.shape == y.shape and metrics.r2_score(y["y"], predicted[:, 0]) > 0.7
    flags = (y > y.median()).astype(int)
    classifier = ensemble_cli.EnsembleClassifier(models={"linear": "logistic"}).fit(x, flags)
    assert (classifier.predict(x) == (classifier.predict_proba(x) > 0.5)).all()
    assert (classifier.predict(x)[:, 0] == flags["y"]).mean() > 0.8


def test_each_target_has_its_own_positive_label(work):
    run(several(work), models={"linear": "logistic"})
    usual = work.read("submission")
    assert (
        "positive: 1, no" in run(work, models={"linear": "logistic"}, data={"positive": ["no"]}).err
    )
    np.testing.assert_allclose(work.read("submission"), usual.assign(z=1 - usual["z"]), atol=1e-3)
    assert "no target's label" in work.refused(data={"target": TARGETS, "positive": "maybe"})
