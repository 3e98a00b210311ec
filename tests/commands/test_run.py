"""The main job against a hand-written scikit-learn loop."""

import json

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from helpers import NUMBERS, TASKS, THREE, table
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from xgboost import XGBClassifier

STRATIFIED = StratifiedKFold(5, shuffle=True, random_state=42)


def loop(make, x, y, test, folds=STRATIFIED):
    oof, on_test = None, []
    for train, held in folds.split(x, y):
        model = make().fit(x[train], y[train])
        predict = getattr(model, "predict_proba", model.predict)
        on_test.append(predict(test))
        oof = np.zeros((len(x), *on_test[0].shape[1:])) if oof is None else oof
        oof[held] = predict(x[held])
    return oof, np.mean(on_test, axis=0)


def arrays(work):
    return work.train[NUMBERS].to_numpy(), work.train["y"].to_numpy(), work.test[NUMBERS].to_numpy()


@pytest.mark.processes
def test_oof_test_means_and_stack_equal_a_plain_loop(work):
    pairs = {
        "logistic": ({"features": "raw"}, LogisticRegression),
        "random_forest": (
            {"params": {"n_estimators": 25}},
            lambda: RandomForestClassifier(25, random_state=42),
        ),
        "lightgbm": (
            {"params": {"n_estimators": 20, "colsample_bytree": 0.7}},
            lambda: LGBMClassifier(
                n_estimators=20, colsample_bytree=0.7, random_state=42, verbose=-1
            ),
        ),
        "xgboost": (
            {"params": {"n_estimators": 20, "subsample": 0.8}},
            lambda: XGBClassifier(n_estimators=20, subsample=0.8, random_state=42),
        ),
        "catboost": (
            {"params": {"iterations": 20}},
            lambda: CatBoostClassifier(20, random_seed=42, silent=True, allow_writing_files=False),
        ),
    }
    work.data().run(
        models={name: {"type": name, **settings} for name, (settings, _) in pairs.items()},
        ensembles={
            "stack": {"rule": "stacking", "meta": {"type": "logistic", "params": {"C": 0.1}}}
        },
        submit="stack",
    )
    (x, y, test), meta, meta_test = arrays(work), work.read("meta_train"), work.read("meta_test")
    assert list(meta) == ["id", "fold", "y", *pairs]
    for name, (_, make) in pairs.items():
        oof, on_test = loop(make, x, y, test)
        np.testing.assert_allclose(meta[name], oof[:, 1], atol=1e-7, err_msg=name)
        np.testing.assert_allclose(meta_test[name], on_test[:, 1], atol=1e-6, err_msg=name)
        assert work.metrics["score"][name] == pytest.approx(roc_auc_score(y, meta[name]))

    level, level_test = meta[list(pairs)].to_numpy(), meta_test[list(pairs)].to_numpy()
    stacked, _ = loop(lambda: LogisticRegression(alpha=10), level, y, level_test)
    whole = LogisticRegression(alpha=10).fit(level, y)
    assert work.metrics["score"]["stack"] == pytest.approx(roc_auc_score(y, stacked[:, 1]))
    np.testing.assert_allclose(work.read("submission")["y"], whole.predict_proba(level_test)[:, 1])
    weights = work.read("weights", index_col="member")["weight"]
    np.testing.assert_allclose(weights[list(pairs)], whole.coef_[0])


def test_regression_equals_a_plain_loop(work):
    models = {
        "ridge": {"type": "ridge", "features": "raw"},
        "trees": {"type": "extra_trees", "params": {"n_estimators": 15}},
    }
    work.data(task="regression").run(models=models)
    folds = KFold(5, shuffle=True, random_state=42)
    for name, make in {
        "ridge": Ridge,
        "trees": lambda: ExtraTreesRegressor(15, random_state=42),
    }.items():
        oof, on_test = loop(make, *arrays(work), folds)
        np.testing.assert_allclose(work.read("meta_train")[name], oof)
        np.testing.assert_allclose(work.read("meta_test")[name], on_test)


def test_seeds_refit_columns_and_transform(work):
    ridge = {"type": "ridge", "features": "raw", "refit": True, "columns": ["a"]}
    trees = {"type": "extra_trees", "params": {"n_estimators": 5}, "seeds": 2}
    work.data(task="regression").run(
        models={"r": ridge | {"target_transform": "log1p"}, "t": trees}
    )
    (x, y, test), folds = arrays(work), KFold(5, shuffle=True, random_state=42)
    expected = np.expm1(Ridge().fit(x[:, :1], np.log1p(y)).predict(test[:, :1]))
    np.testing.assert_allclose(work.read("meta_test")["r"], expected)
    each = [
        loop(lambda s=s: ExtraTreesRegressor(5, random_state=s), x, y, test, folds)[0]
        for s in (42, 43)
    ]
    np.testing.assert_allclose(work.read("meta_train")["t"], np.mean(each, axis=0))


@pytest.mark.parametrize("task", TASKS)
def test_outputs_have_their_documented_shape(work, task):
    reply = work.data(task=task, messy=True).run(models=THREE)
    metrics, submission = work.metrics, work.read("submission")
    assert list(metrics)[:9] == [
        *(
            "kind",
            "metric",
            "score",
            "fold_std",
            "gain",
            "gain_low",
            "gain_high",
            "seconds",
            "submitted",
        )
    ]
    assert list(submission) == ["id", *(["low", "mid", "top"] if task == "multiclass" else ["y"])]
    assert submission["id"].tolist() == work.test["id"].tolist()
    [chosen] = metrics.index[metrics["submitted"]]
    assert work.text(f"submissions/{chosen}.csv") == work.text()
    assert {file.stem for file in work.output.glob("submissions/*")} == set(metrics.index)
    assert f"Submitted {chosen}" in reply.out
    assert "\x1b" not in reply.out + reply.err


def test_blend_takes_over_from_oof_and_trains_nothing(work):
    work.data().config(models=THREE)
    assert "ensemble oof" in work.refused("blend")
    work.cli("oof", "--folds", 7, "--only", "l*")
    assert work.fits == 14
    assert not (work.output / "submission.csv").exists()
    assert "--folds 7" in work.cli("blend").err
    assert work.fits == 0
    assert work.read("meta_train")["fold"].max() == 6
    assert "tree" not in work.metrics.index
    work.cli("run")
    assert work.read("meta_train")["fold"].max() == 4


def test_resolved_config_repeats_the_run_from_the_store(work):
    work.data(messy=True).run("--seed", 3, models=THREE)
    work.cli("run", work.output / "resolved.yaml", "--output", "again")
    assert not work.jobs
    assert (work.folder / "again" / "submission.csv").read_text() == work.text()


def test_json_and_min_score(work):
    work.data().config(models=THREE)
    summary = json.loads(work.cli("run", "--json", "--quiet", "--min-score", 0.6).out)
    assert summary["score"] == work.metrics["score"][summary["submitted"]]
    assert "worse than" in work.cli("run", "--min-score", 0.999, status=1).err
    work.cli("run", "--set", "metric=logloss", "--min-score", 0.999)


def test_parquet_meta_features_hold_the_same_values(work):
    work.data().run(models=THREE)
    expected = work.read("meta_train")[list(THREE)]
    work.run("--set", "meta_format=parquet")
    assert not (work.output / "meta_train.csv").exists()
    pd.testing.assert_frame_equal(
        pd.read_parquet(work.output / "meta_train.parquet")[list(THREE)], expected
    )


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "catboost"])
def test_class_weights_are_keyed_by_label(work, name):
    work.data(task="multiclass").train.replace({"low": 1, "mid": 2, "top": 3}, inplace=True)
    key, few = ("class_weights", {"iterations": 30}) if name == "catboost" else ("class_weight", {})
    work.save().run(models={"m": {"type": name, "params": {key: {1: 50}, **few}}})
    assert work.read("submission").iloc[:, 1:].mean().idxmax() == "1"
    assert "'9', not a class" in work.refused(models={"m": {"type": name, "params": {key: {9: 2}}}})


def test_seeds_reach_an_estimator_that_takes_any_keyword(work):
    def model(**params):
        return {
            "type": "xgboost.XGBClassifier",
            "params": {"subsample": "0.5", "n_estimators": 5, **params},
        }

    work.data().run(models={"a": model(random_state=1), "b": model(random_state=42), "c": model()})
    meta = work.read("meta_train")
    assert meta["b"].equals(meta["c"]) and not meta["a"].equals(meta["b"])


def test_an_objective_that_gives_no_probabilities_fails_by_name(work):
    work.data(task="multiclass").config(
        models={"m": {"type": "lightgbm", "params": {"objective": "l2"}}}
    )
    assert "use an objective for classes" in work.cli("run", status=1).err


def test_a_failing_meta_learner_spares_the_other_results(work):
    broken = {"rule": "stacking", "meta": {"type": "knn", "params": {"n_neighbors": 9999}}}
    work.data().config(models=THREE, ensembles={"s": broken, "m": "mean"})
    assert "meta-learner of s failed" in work.cli("run", status=1).err
    assert "m" in work.metrics.index


def test_names_never_open_as_formulas_but_ids_and_labels_stay_exact(work):
    frame = table("multiclass").replace({"y": {"low": "=1+1", "mid": "-1"}})
    frame["id"] = "@" + frame["id"].astype(str)
    models = {"=cmd|x": "logistic", "'+b": "ridge"}
    summary = json.loads(work.data(frame).run("--json", models=models, metric="accuracy").out)
    assert {row["name"] for row in summary["metrics"]} > set(models)
    for name in ("metrics", "weights", "diversity", "correlations"):
        cells = work.read(name, header=None, dtype=str).stack().dropna()
        words = cells[pd.to_numeric(cells, errors="coerce").isna()]
        assert "'=cmd|x" in set(words) and not words.str.match("[-=+@]").any()
    submission = work.read("submission", dtype=str)
    assert submission["id"].equals(work.test["id"].reset_index(drop=True))
    assert set(submission["y"]) == {"=1+1", "-1", "top"}
