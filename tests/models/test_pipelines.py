"""Estimators that pick columns get the DataFrame that a notebook would have read."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from helpers import table
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.compose import make_column_selector as selector
from sklearn.ensemble import VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

import ensemble_cli
from ensemble_cli.core.errors import InputError


def picking(numbers, words, *more):
    levels = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer((SimpleImputer(), numbers), (levels, words), *more)
    return make_pipeline(columns, Ridge())


QUIET = {"random_seed": 1, "silent": True, "allow_writing_files": False, "thread_count": 1}
BY_NAME = picking(["a", "b"], ["colour", "shed"])
PIPELINES = {
    "names": BY_NAME,
    "positions": picking([0, 1], [3]),
    "objects": picking(selector(dtype_include="number"), selector(dtype_include=object)),
    "integers": picking(selector(dtype_include="int64"), selector(dtype_include="str")),
    "nested": make_pipeline(make_column_transformer((BY_NAME[0], selector("^[a-s]"))), Ridge()),
    "logged": TransformedTargetRegressor(BY_NAME, func=np.log, inverse_func=np.exp),
    "search": GridSearchCV(BY_NAME, {"ridge__alpha": [0.1, 100]}, cv=2),
    "vote": VotingRegressor([("only", BY_NAME)]),
    "catboost": make_pipeline(
        FunctionTransformer(lambda x: x.fillna({"colour": "none", "shed": "none"})),
        CatBoostRegressor(5, cat_features=["colour", "shed"], **QUIET),
    ),
    "function": make_pipeline(FunctionTransformer(lambda x: x[["a", "b"]].fillna(9)), Ridge()),
}


@pytest.fixture
def files(work):
    frame = table("regression", 160, messy=True).drop(columns=["id", "when", "words"])
    frame["shed"] = np.resize(["NA", "wood", "iron", "wood"], 160)
    frame["rooms"] = np.arange(160) % 7
    work.data(frame).test.loc[100:110, "colour"] = "mauve"
    work.save()
    return {"train": "train.csv", "test": "test.csv", "target": "y"}


def on_test(files, model):
    return ensemble_cli.oof({"data": files, "folds": 2, "models": {"m": model}}).meta_test["m"]


@pytest.mark.filterwarnings("ignore:.*select_dtypes")
@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_predicts_as_in_the_notebook(files, name):
    train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    expected = deepcopy(PIPELINES[name]).fit(train.drop(columns="y"), train["y"]).predict(test)
    np.testing.assert_allclose(on_test(files, {"type": PIPELINES[name], "refit": True}), expected)


def test_a_frames_own_dtypes_come_back(work):
    frame = table("regression", 160).drop(columns="id")
    frame["size"] = pd.Categorical(np.resize([2, 10, 1, 30], 160))
    frame["flag"], frame["y"] = frame["c"] > 0, frame["y"] + frame["size"].astype(int)
    columns = (OrdinalEncoder(), selector(dtype_include="category")), ("passthrough", ["a", "flag"])
    pipeline = make_pipeline(make_column_transformer(*columns), Ridge())
    x, data = frame.drop(columns="y"), {"train": frame, "target": "y"}
    predicted = on_test(data | {"test": x[:9]}, {"type": pipeline, "refit": True})
    np.testing.assert_allclose(predicted, clone(pipeline).fit(x, frame["y"]).predict(x[:9]))


def test_a_bag_passes_the_frame_on(work, files):
    bag = {"type": "bagging", "base": {"type": PIPELINES["objects"]}, "params": {"n_estimators": 3}}
    single = on_test(files, {"type": PIPELINES["objects"]})
    assert np.corrcoef(on_test(files, bag), single)[0, 1] > 0.97
    with pytest.raises(InputError, match="only some columns"):
        on_test(files, {"type": "random_subspace", "base": {"type": BY_NAME}})


def test_a_pipeline_that_picks_nothing_still_gets_the_matrix(work, files):
    predicted = on_test(files, {"type": make_pipeline(StandardScaler(), Ridge())})
    assert np.corrcoef(predicted, work.truth)[0, 1] > 0.8


def test_an_unknown_column_is_refused_before_training(work, files):
    with pytest.raises(InputError, match=r"picks 'color'.*Did you mean 'colour'"):
        on_test(files, {"type": picking(["a"], ["color"])})
    assert not work.jobs
