"""Odd cells and targets of extreme size."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import table
from models.test_model_contract import fit, relabelled, spec_of, workload_of
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, Ridge

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.models import MODEL_TYPES
from ensemble_cli.models.bounds import CellBounds

LOGGED = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
LINES = {
    "plain": {"type": "ridge"},
    "log": {"type": "ridge", "target_transform": "log"},
    "sqrt": {"type": "ridge", "target_transform": "sqrt"},
    "bag": {"type": "bagging", "base": "ridge", "target_transform": "log1p"},
    "own": {"type": LOGGED},
    "leaves": {"type": "lightgbm", "params": {"linear_tree": True, "n_estimators": 30}},
}


def numbers(test=None):
    workload = workload_of("regression")
    return replace(workload, features=workload.features[["a"]], test=test)


@pytest.mark.parametrize("name", LINES)
def test_an_odd_cell_is_predicted_like_the_nearest_seen(name):
    workload = numbers()
    seen = workload.features["a"][workload.folds.training(0)]
    cells = [9999, 1e38, seen.max(), -9999, -1e38, seen.min(), 0.5]
    spec = ModelSpec(**LINES[name])
    predicted = fit(spec, numbers(pd.DataFrame({"a": cells}))).test[:, 0]
    np.testing.assert_allclose(predicted[:6], predicted[[2, 2, 2, 5, 5, 5]], rtol=0.1)
    alone = fit(spec, numbers(pd.DataFrame({"a": [0.5]}))).test[0, 0]
    assert predicted[6] == pytest.approx(alone, rel=1e-12)


def test_a_steep_transform_is_bounded_on_both_sides():
    workload = numbers(pd.DataFrame({"a": [15.0, -15.0]}))
    a, train = workload.features["a"].to_numpy(), workload.folds.training(0)
    steep = fit(ModelSpec(**LINES["log"]), relabelled(workload, np.exp(60 * a) / 1e30))
    assert steep.test[0, 0] == (np.exp(60 * a) / 1e30)[train].max()
    assert (
        fit(ModelSpec(**LINES["sqrt"], extrapolation=5), relabelled(workload, (a + 4) ** 2)).test[
            1, 0
        ]
        == 0
    )


@pytest.mark.parametrize(("later", "extrapolation"), [(3, None), (50, np.inf)])
def test_a_trend_is_carried_on_as_the_library_does(later, extrapolation):
    workload = numbers()
    x, train = workload.features.to_numpy(), workload.folds.training(0)
    test = pd.DataFrame({"a": [x.max() + later * np.ptp(x)]})
    spec = ModelSpec(type="ridge", features="raw", extrapolation=extrapolation)
    expected = Ridge().fit(x[train], workload.target.y[train]).predict(test.to_numpy())
    np.testing.assert_allclose(fit(spec, numbers(test)).test[:, 0], expected)


def test_an_open_ended_date_is_bounded():
    def frame(*days):
        return Frame.of(pd.DataFrame({"day": np.array(days, "M8[s]")}))

    bounded = CellBounds(frame("2020-01-01", "2021-01-01", "NaT"), 5)
    expected = frame("2021-01-01", "2022-01-01", "NaT")
    np.testing.assert_array_equal(
        bounded(frame("9999-12-31", "2022-01-01", "NaT"))["day"], expected["day"]
    )


def test_an_odd_training_cell_spares_the_scores_and_the_stack(work):
    work.data(task="regression").train.loc[7, "b"] = 9999
    work.test.loc[work.test.index[0], "a"] = 9999
    work.save().run(models={name: LINES[name] for name in ("plain", "log")})
    assert work.metrics["r2"].min() > 0.55  # the folds that learn from the cell lose column b
    assert work.read("submissions/stacking")["y"][0] < 1.2 * work.train["y"].max()


SIZES = [(1e-6, 0), (1e-12, 0), (1e12, 0), (1e30, 0), (1, 1e9)]


@pytest.mark.parametrize(
    "name", [name for name, kind in MODEL_TYPES.items() if "regression" in kind.tasks]
)
def test_every_type_learns_a_target_of_any_size(name):
    workload, spec = numbers(), spec_of(name).model_copy(update={"features": ["kernel"]})
    y, held = workload.target.y, workload.folds.held_out(0)
    usual = np.std(fit(spec, workload, keep_model=False).held_out[:, 0] - y[held])
    for scale, offset in SIZES[1], SIZES[3], SIZES[4]:
        predicted = fit(spec, relabelled(workload, y * scale + offset), keep_model=False).held_out
        error = np.sqrt(np.mean(((predicted[:, 0] - offset) / scale - y[held]) ** 2))
        assert error < 1.15 * usual, (scale, offset)


@pytest.mark.parametrize(("scale", "offset"), SIZES)
def test_every_rule_blends_a_target_of_any_size(work, scale, offset):
    frame = table("regression")
    work.data(frame.assign(y=frame["y"] * scale + offset))
    work.run(models={"r": "ridge", "x": {"type": "xgboost", "params": {"n_estimators": 10}}})
    r2 = work.metrics["r2"]
    assert r2.min() > 0.65 and r2[["linear", "stacking", "hill_climb"]].min() > r2["r"] - 0.01
    assert (work.read("submission")["y"] - work.truth.to_numpy()).abs().mean() < 1.1 * scale


def test_a_target_that_no_score_could_hold_is_refused(work):
    frame = table("regression")
    work.data(frame.assign(y=frame["y"] * 1e-200))
    assert "Give it in other units" in work.refused(models={"r": "ridge"})


def test_a_near_slip_is_caught_but_a_trend_goes_on(work):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"year": np.arange(403) % 8 + 2010, "area": random.gamma(4, 25, 403)})
    frame["y"] = np.exp(frame["area"] / 200 + (frame["year"] - 2010) / 20)
    largest = frame["area"].max()
    work.data(frame, test_rows=3).test = pd.DataFrame(
        {"year": [2017, 2017, 2035], "area": [2 * largest, largest, 100]}
    )
    work.save().run(models={"m": LINES["log"] | {"refit": True}})
    slip, seen, later = work.read("submission")["y"]
    assert slip == pytest.approx(seen) and later == pytest.approx(np.exp(0.5 + 1.25), rel=0.02)


@pytest.mark.parametrize("size", [1, 0.02, 0.002])
def test_the_default_stack_learns_in_any_units(work, size):
    frame = table("regression").assign(y=lambda f: (f["y"] - 20) * size)
    work.data(frame).run(models={"m": "ridge"}, ensembles={"s": "stacking"}, metric="r2")
    assert work.metrics["score"]["s"] == pytest.approx(work.metrics["score"]["m"], abs=0.01)
