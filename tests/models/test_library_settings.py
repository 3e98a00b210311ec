"""Settings as notebooks have them give the model of the library's own wrapper, or a clear error."""

# ruff: noqa: C408  (keywords read as they do in notebooks)
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from helpers import table
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import ensemble_cli
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.models import checks, specs
from ensemble_cli.models.base import Context
from ensemble_cli.models.model import check_with_library
from ensemble_cli.models.params import SEED_NAMES
from ensemble_cli.training.fitting import run_job
from ensemble_cli.training.job import Job

ROWS = 600
TRAIN, HELD = np.arange(ROWS) % 3 != 0, np.arange(ROWS) % 3 == 0
WRAPPERS = {
    "lightgbm": (LGBMClassifier, LGBMRegressor, {"verbose": -1, "n_jobs": 1}),
    "xgboost": (XGBClassifier, XGBRegressor, {"enable_categorical": True, "n_jobs": 1}),
    "catboost": (
        CatBoostClassifier,
        CatBoostRegressor,
        {"cat_features": ["k"], "silent": True, "allow_writing_files": False, "thread_count": 1},
    ),
    "hist_gradient_boosting": (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        {},
    ),
}
B, M, R = "binary", "multiclass", "regression"
# fmt: off
LIGHTGBM = [
    (B, dict(learning_rate=0.05, num_leaves=40, subsample=0.7, subsample_freq=2, reg_alpha=0.3,
             colsample_bytree=0.6, reg_lambda=2, min_child_samples=8, random_state=7, n_jobs=-1)),
    (B, dict(objective="binary", metric="auc", feature_fraction=0.5, bagging_fraction=0.6,
             bagging_freq=1, bagging_seed=11, feature_fraction_seed=3, lambda_l1=0.1, seed=5)),
    (B, dict(colsample_bytree=0.9, feature_fraction=0.5, eta=0.3, learning_rate=0.02)),
    (B, dict(num_boost_round=4, num_rounds=9, min_data=5, min_child_samples=50)),
    (B, dict(boosting_type="dart", drop_rate=0.3, is_unbalance=True, max_bin=31)),
    (B, dict(boosting_type="goss", top_rate=0.3, scale_pos_weight=3, extra_trees=True)),
    (B, dict(boosting="rf", bagging_fraction=0.6, bagging_freq=1, path_smooth=2, max_depth=-1)),
    (M, dict(objective="multiclass", num_class=3, class_weight="balanced", cat_smooth=2)),
    (M, dict(class_weight={0: 1, 1: 4, 2: 2}, min_data_per_group=10, cat_l2=1)),
    (R, dict(objective="tweedie", tweedie_variance_power=1.2, min_split_gain=0.01)),
    (R, dict(objective="quantile", alpha=0.8, importance_type="gain", max_depth=None)),
    (R, dict(objective="l2", loss="mae")),
    (R, dict(objective="huber", linear_tree=True, boost_from_average=False)),
    (R, dict(monotone_constraints=[1, 0, 1, 0], monotone_constraints_method="advanced")),
    (R, dict(interaction_constraints=[[0, 1], [2, 3]], feature_contri=[0.1, 1, 1, 1])),
    (R, dict(mc="1,0,-1,0", max_bin_by_feature=[8, 255, 4, 16])),
    (R, dict(cegb_penalty_feature_coupled=[0, 0, 500, 0], interaction_constraints="[0],[1,2]")),
]
XGBOOST = [
    (B, dict(learning_rate=0.05, max_depth=7, subsample=0.7, colsample_bytree=0.6, gamma=0.2,
             min_child_weight=3, reg_alpha=0.1, reg_lambda=3, random_state=9, tree_method="hist")),
    (B, {"eta": 0.1, "lambda": 4, "alpha": 0.5, "eval_metric": "auc", "scale_pos_weight": 2}),
    (B, dict(tree_method="approx", max_bin=32)),
    (B, dict(booster="dart", rate_drop=0.2, skip_drop=0.3)),
    (B, dict(booster="gbtree", grow_policy="lossguide", max_leaves=9, max_cat_to_onehot=8)),
    (B, dict(num_parallel_tree=3, colsample_bynode=0.6, base_score=0.3, max_delta_step=1)),
    (M, dict(objective="multi:softmax", num_class=3, colsample_bylevel=0.7)),
    (M, dict(objective="binary:logistic")),
    (R, dict(objective="reg:absoluteerror")),
    (R, dict(objective="count:poisson", max_depth=3)),
    (R, dict(objective="reg:quantileerror", quantile_alpha=0.7)),
    (R, dict(objective="reg:pseudohubererror", huber_slope=2, base_score=20)),
    (R, dict(feature_weights=[1, 0.1, 5, 1], colsample_bynode=0.5)),
    (R, dict(monotone_constraints={"b": 1}, interaction_constraints=[["a", "k"], ["b", "c"]])),
    (R, dict(monotone_constraints="(1,0,1,0)", interaction_constraints="[[0, 2], [1, 3]]")),
]
CATBOOST = [
    (B, dict(learning_rate=0.1, depth=4, l2_leaf_reg=5, random_strength=0.5, random_seed=3,
             bagging_temperature=0.4, border_count=64, eval_metric="AUC", task_type="CPU")),
    (B, dict(bootstrap_type="Bernoulli", subsample=0.7, colsample_bylevel=0.6, max_depth=3)),
    (B, dict(grow_policy="Lossguide", max_leaves=9, min_data_in_leaf=10, scale_pos_weight=2)),
    (B, dict(auto_class_weights="Balanced", boosting_type="Ordered", one_hot_max_size=10)),
    (M, dict(loss_function="MultiClass", class_weights=[1, 3, 2])),
    (R, dict(loss_function="MAE")),
    (R, dict(objective="Tweedie:variance_power=1.3", learning_rate=0.05)),
    (R, dict(loss_function="RMSEWithUncertainty")),
    (R, dict(monotone_constraints={"b": 1}, feature_weights={"a": 0.2})),
    (R, dict(monotone_constraints="0:1,2:1", ignored_features=["c"])),
    (R, dict(first_feature_use_penalties={"b": 50}, ignored_features=[1])),
    (R, dict(per_object_feature_penalties=[0, 0, 1, 0],
             per_float_feature_quantization=["0:border_count=3"])),
]
HISTOGRAM = [
    (B, dict(learning_rate=0.2, max_leaf_nodes=9, l2_regularization=1, max_features=0.6)),
    (M, dict(class_weight={0: 1, 1: 4, 2: 2}, early_stopping=True, n_iter_no_change=2)),
    (R, dict(loss="absolute_error", monotonic_cst={"b": 1}, categorical_features=["k"])),
    (R, dict(monotonic_cst=[1, 0, 1, 0], interaction_cst=[[0, 1]], categorical_features=[1])),
    (R, dict(categorical_features=[False, True, False, False], interaction_cst="pairwise")),
    (R, dict(categorical_features="from_dtype", loss="poisson")),
]
# fmt: on
SETS = dict(zip(WRAPPERS, (LIGHTGBM, XGBOOST, CATBOOST, HISTOGRAM), strict=True))


def workload_of(task):
    frame, random = table(task, ROWS), np.random.default_rng(1)
    frame["k"] = pd.Categorical(random.choice(list("pqrstu"), ROWS))
    x, y, odd = frame[["a", "k", "b", "c"]], frame["y"].to_numpy(), frame["k"].isin(["q", "t"])
    if task == R:
        target = Target(Task(task), y + 2 * odd.to_numpy())
    else:
        classes, y = np.unique(y, return_inverse=True)
        names = tuple(map(str, range(len(classes))))
        target = Target(Task(task, names), (y + odd.to_numpy()) % len(classes))
    return Workload(x, target, Folds(np.arange(ROWS)[None] % 3, 3), x[HELD])


def ours(workload, split=0, rounds=None, **settings):
    columns, declared = list(workload.features), ModelSpec(**settings)
    checks.check_spec(declared, workload.target)
    spec, seed = specs.settled(declared, 42)
    check_with_library(spec, workload.target.task, Context(Path(), columns=tuple(columns)))
    job = Job(spec, columns, split, seed, Path(), rounds, keep_model=False)
    return run_job(workload, job, Path())


def wrapper(name, workload, params):
    classifier, regressor, quiet = WRAPPERS[name]
    seed = {} if params.keys() & SEED_NAMES else {"random_state": 42}
    return (regressor if workload.target.task.is_regression else classifier)(
        **params | seed | quiet
    )


def predictions(model, workload, rows=HELD):
    x, task = workload.features[rows], workload.target.task
    if task.is_regression:
        return model.predict(x).reshape(len(x), -1)[:, :1]
    return model.predict_proba(x)[:, -task.width :]


@pytest.mark.filterwarnings("ignore:Found ")
@pytest.mark.parametrize(
    ("name", "task", "params"), [(name, *case) for name, cases in SETS.items() for case in cases]
)
def test_settings_give_the_wrappers_model(name, task, params):
    workload = workload_of(task)
    params = {"max_iter" if name.startswith("hist") else "n_estimators": 12, **params}
    model = wrapper(name, workload, params).fit(workload.features[TRAIN], workload.target.y[TRAIN])
    made = ours(workload, type=name, params=params).held_out
    np.testing.assert_allclose(made, predictions(model, workload), rtol=1e-5, atol=1e-6)


FAST = {"n_estimators": 60, "learning_rate": 0.6}
STOPPING = [
    ("lightgbm", FAST | {"n_iter_no_change": 3}),
    ("lightgbm", FAST | {"early_stopping_round": 2, "early_stopping_rounds": 50}),
    ("lightgbm", {"early_stopping_rounds": 3, "early_stopping_min_delta": 0.02}),
    ("lightgbm", {"early_stopping_rounds": 4, "metric": ["binary_logloss", "auc"]}),
    ("lightgbm", {"early_stopping": 4, "metric": "binary_logloss,auc", "first_metric_only": True}),
    ("xgboost", FAST | {"early_stopping_rounds": 3, "eval_metric": ["auc", "logloss"]}),
    ("catboost", {"iterations": 30, "depth": 3, "early_stopping_rounds": 5}),
    ("catboost", FAST | {"use_best_model": True}),
    ("catboost", FAST | {"od_type": "Iter", "eval_metric": "AUC"}),
    ("catboost", FAST | {"od_wait": 3, "use_best_model": False}),
    ("catboost", FAST | {"od_wait": 9, "best_model_min_trees": 12}),
]


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize(("name", "params"), STOPPING)
def test_each_half_gets_the_wrappers_model_as_stopped_on_the_other(name, params):
    workload = workload_of(B)
    x, y, made = workload.features, workload.target.y, ours(workload, type=name, params=params)
    halves, held = workload.target.take(HELD).random_parts(2), np.flatnonzero(HELD)
    for half in (0, 1):
        other = held[halves != half]
        model = wrapper(name, workload, params)
        model.fit(x[TRAIN], y[TRAIN], eval_set=[(x.iloc[other], y[other])])
        expected = predictions(model, workload)[halves == half]
        np.testing.assert_allclose(made.held_out[halves == half], expected, atol=1e-6)


def test_a_catboost_refit_keeps_the_rate_that_early_stopping_had():
    workload, params = workload_of(R), {"iterations": 40, "depth": 3, "od_wait": 40}
    x, y = workload.features, workload.target.y
    stopping = wrapper("catboost", workload, params).fit(x, y, eval_set=(x[HELD], y[HELD]))
    made = ours(workload, None, 15, type="catboost", params=params).test[:, 0]
    np.testing.assert_allclose(made, stopping.predict(x[HELD], ntree_end=15))


def widened():
    """A date and a text come first, and `b` lowers the target."""
    workload, messy = workload_of(R), table(R, ROWS, messy=True)
    x = pd.concat([messy[["when", "words"]], workload.features], axis=1)
    return replace(workload, features=x, test=x.iloc[[0] * 30].reset_index(drop=True))


def curve(column, values, **settings):
    workload = widened()
    return ours(replace(workload, test=workload.test.assign(**{column: values})), **settings).test


FEW = {"n_estimators": 10}
RISING = [
    ("lightgbm", "monotone_constraints", FEW),
    ("xgboost", "monotone_constraints", FEW),
    ("catboost", "monotone_constraints", FEW | {"depth": 3}),
    ("hist_gradient_boosting", "monotonic_cst", {"max_iter": 10}),
    ("random_forest", "monotonic_cst", FEW),
    ("xgboost.XGBRegressor", "monotone_constraints", FEW),
    ("catboost.CatBoostRegressor", "monotone_constraints", FEW | {"depth": 3, "silent": True}),
]


@pytest.mark.parametrize("given", [{"b": 1}, [0, 0, 0, 0, 1, 0]])
@pytest.mark.parametrize(("name", "key", "few"), RISING)
def test_a_constraint_lands_on_the_users_column(name, key, few, given):
    grid, free = np.linspace(-2, 2, 30), {"type": name, "params": few}
    held = {"type": name, "params": few | {key: given}}
    assert np.diff(curve("b", grid, **free), axis=0).min() < 0
    bag = {"type": "random_patches", "base": held, "params": {"n_estimators": 3}}
    for settings in (held, held | {"features": ["text"]}, bag):
        assert np.diff(curve("b", grid, **settings), axis=0).min() >= 0


def test_a_dates_parts_follow_the_date():
    days = pd.date_range("2024-01-01", periods=30, freq="13D")
    rising = curve("when", days, type="xgboost", params={"monotone_constraints": {"when": 1}})
    assert np.diff(rising, axis=0).min() >= 0
    for features in ([], ["arithmetic"]):
        params = FEW | {"ignored_features": ["when"]}
        assert np.ptp(curve("when", days, type="catboost", params=params, features=features)) == 0


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "hist_gradient_boosting"])
def test_columns_that_may_not_interact_add_up(name):
    workload, groups = widened(), [["a"], ["b", "k"], ["when", "words", "c"]]
    a, b = workload.features["a"], workload.features["b"]
    test = workload.test[:4].assign(a=[-1.0, -1, 1, 1], b=[-1.0, 1, -1, 1])
    workload = replace(workload, target=Target(Task(R), (a * b + a + b).to_numpy()), test=test)
    key = "interaction_cst" if name.startswith("hist") else "interaction_constraints"
    corners = ours(workload, type=name, params={key: groups}).test[:, 0]
    assert corners @ [1, -1, -1, 1] == pytest.approx(0, abs=1e-4) and np.ptp(corners) > 2


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("xgboost", {"monotone_constraints": {"color": 1}}, "Did you mean 'colour'?"),
        ("lightgbm", {"monotone_constraints": [1, 0]}, "has 2 values, but the model reads 6"),
        ("lightgbm", {"monotone_constraints": {"colour": 1}}, "a category, which has no order"),
        ("catboost", {"ignored_features": [6]}, "has position 6"),
        ("hist_gradient_boosting", {"interaction_cst": [["wen"]]}, "Did you mean 'when'?"),
        ("lightgbm", {"interaction_constraints": ["a", "b"]}, "cannot be read"),
        ("xgboost", {"eta": 0.1, "learning_rate": 0.2}, "another name for learning_rate"),
        ("xgboost", {"seed": 1, "random_state": 2}, "another name for seed"),
        ("xgboost", {"tree_method": "gpu_hist"}, "refused by XGBoost"),
        ("lightgbm", {"num_leaves": 1}, "num_leaves is refused by LightGBM"),
        ("lightgbm", {"categorical_features": ["a"]}, "data.categorical"),
        ("catboost", {"depth": 3, "max_depth": 4}, "refused by CatBoost"),
        ("catboost", {"bootstrap_type": "Bayesian", "subsample": 0.5}, "refused by CatBoost"),
        ("lightgbm", {"metric": "rmsle", "early_stopping_rounds": 3}, "needs a metric"),
        ("catboost", {"loss_function": "RMSE"}, "Invalid loss_function"),
        ("catboost", {"od_pval": 0.01}, "early_stopping"),
        ("catboost", {"task_type": "GPU", "rsm": 0.5}, "A GPU cannot take it"),
    ],
)
def test_what_cannot_be_followed_is_refused_before_training(work, name, params, message):
    work.data(messy=True, rows=120)
    assert message in work.refused(models={"m": {"type": name, "params": params}})


def test_a_meta_learner_is_constrained_by_its_members_names(work):
    def stack(signs):
        params = FEW | {"monotone_constraints": signs}
        return {"rule": "stacking", "meta": {"type": "lightgbm", "params": params}}

    stacks = {"named": stack({"k": -1}), "counted": stack([0, -1]), "other": stack([-1, 0])}
    work.data(task=R).run(models={"r": "ridge", "k": "knn"}, ensembles=stacks)
    score = work.metrics["score"]
    assert score["named"] == score["counted"] != score["other"]


def test_class_weights_follow_the_labels(work):
    work.data().train["y"] += 1
    models = {
        name: {"type": "hist_gradient_boosting", "params": {"max_iter": 3, "class_weight": weights}}
        for name, weights in {"first": {1: 30}, "second": {2: 30}}.items()
    }
    work.save().run(models=models, ensembles={})
    assert (
        work.read("meta_train")["first"].mean()
        < 0.3
        < 0.7
        < work.read("meta_train")["second"].mean()
    )


def seeded(step):
    forest = ensemble.RandomForestRegressor(3, random_state=9 + step)
    params = FEW | {"subsample": 0.6, "subsample_freq": 1, "bagging_seed": 7 + step, "min_data": 3}
    return {
        "lightgbm": {"type": "lightgbm", "params": params},
        "pipeline": {"type": make_pipeline(PCA(random_state=step), forest)},
        "catboost": {
            "type": CatBoostRegressor(
                5, silent=True, **({"random_seed": 42 + step} if step else {})
            )
        },
    }


@pytest.mark.parametrize("name", seeded(0))
def test_seeds_differ_whatever_other_seeds_are_fixed(work, name):
    models = {f"s{step}": seeded(step)[name] for step in range(3)}
    models["three"] = models["s0"] | {"seeds": 3}
    data = {"train": table(R, 120), "target": "y"}
    meta = ensemble_cli.oof({"data": data, "folds": 2, "models": models}).meta_train
    assert not np.allclose(meta["s0"], meta["s1"])
    np.testing.assert_allclose(meta["three"], meta[["s0", "s1", "s2"]].mean(axis=1))
    assert not (work.folder / "catboost_info").exists()
