"""The scikit-learn estimators."""

import tempfile

import numpy as np
import pandas as pd
import pytest
from helpers import NUMBERS, THREE, table
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ensemble_cli import EnsembleClassifier, EnsembleRegressor
from ensemble_cli.config.schema import Config

QUICK = {"models": {"linear": "ridge", "tree": THREE["tree"]}, "folds": 2}
QUICK["ensembles"] = {"mean": "mean", "linear_mix": "linear"}


@parametrize_with_checks([EnsembleClassifier(**QUICK), EnsembleRegressor(**QUICK)])
def test_scikit_learns_checks(estimator, check, work):
    check(estimator)


def test_the_parameters_are_the_configs_keys():
    assert EnsembleClassifier().get_params().keys() >= Config.model_fields.keys()


def test_it_gives_what_the_command_does_and_leaves_no_file(work, monkeypatch, tmp_path_factory):
    work.data(task="multiclass", messy=True).run(models=THREE, folds=3)
    monkeypatch.chdir(empty := tmp_path_factory.mktemp("empty"))
    monkeypatch.setattr(tempfile, "tempdir", str(empty))
    fitted = EnsembleClassifier(models=THREE, folds=3).fit(
        work.train.drop(columns="y"), work.train["y"]
    )
    np.testing.assert_allclose(
        fitted.predict_proba(work.test), work.read("submission", index_col=0)
    )
    assert not list(empty.iterdir()) and fitted.expected_.low < fitted.expected_.high


def test_a_store_and_outputs_are_kept_when_asked_for(work):
    frame = table("regression")
    EnsembleRegressor(**QUICK, store="kept").fit(frame[NUMBERS], frame["y"])
    work.jobs.clear()
    EnsembleRegressor(**QUICK, store="kept", output="out").fit(frame[NUMBERS], frame["y"])
    assert not work.jobs and (work.folder / "out/metrics.csv").exists()


@pytest.mark.parametrize(
    ("kind", "task"), [(EnsembleClassifier, "binary"), (EnsembleRegressor, "regression")]
)
def test_pipelines_cross_validation_and_searches(work, kind, task):
    x, y = table(task)[NUMBERS].to_numpy(), table(task)["y"]
    assert cross_val_score(make_pipeline(StandardScaler(), kind(**QUICK)), x, y, cv=2).min() > 0.7
    search = GridSearchCV(kind(**QUICK), {"submit": ["linear", "tree"]}, cv=2).fit(x, y)
    assert search.best_params_ == {"submit": "linear"}


@pytest.mark.parametrize(
    "labels", [["b", "a"], ["A", "a"], ["", "NA"], [10, 9], [True, False], [1.0, 2.0]]
)
def test_labels_come_back_as_they_were(work, labels):
    frame = table()
    y = pd.Series(np.array(labels)[frame["y"]])
    fitted = EnsembleClassifier(**QUICK).fit(frame[NUMBERS], y)
    assert fitted.classes_.tolist() == sorted(labels) and fitted.score(frame[NUMBERS], y) > 0.8
    assert (fitted.classes_[fitted.predict_proba(frame[NUMBERS]).argmax(axis=1)] == y).mean() > 0.8


def test_a_wrong_setting_is_a_value_error_that_names_it(work):
    with pytest.raises(ValueError, match="Did you mean 'lightgbm'"):
        EnsembleRegressor(models={"m": "lightgmb"}).fit(np.eye(30), np.arange(30))


def test_new_rows_need_no_weights(work):
    x = pd.DataFrame({"w": np.arange(60) % 3 + 1.0, "a": np.arange(60.0)})
    model = EnsembleRegressor(models={"r": "ridge"}, folds=3, data={"weight": "w"}).fit(x, x["a"])
    np.testing.assert_array_equal(model.predict(x[["a"]]), model.predict(x))
