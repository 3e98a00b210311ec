"""The recipes that forecast, on series whose future is known by construction."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemble_cli
from ensemble_cli.config.schema import SeriesSpec
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features import BASELINE
from ensemble_cli.features.recipes import RECIPES
from ensemble_cli.features.steps import shown
from ensemble_cli.store import archives

FORECASTING = [name for name, recipe in RECIPES.items() if recipe.forecasts]
every_recipe = pytest.mark.parametrize("name", [name for name in FORECASTING if name != "history"])
WEEK = np.array([1, 1, 1.1, 1.2, 1.5, 0.7, 0.5])


def counted(steps=140, growth=0.0, noise=0.0):
    rows = pd.DataFrame({"t": np.repeat(np.arange(steps), 3), "shop": np.tile([1, 2, 5], steps)})
    y = 10 * rows["shop"] * WEEK[rows["t"] % 7] * np.exp(growth * rows["t"])
    return rows.astype(float), (y * np.random.default_rng(0).lognormal(0, noise, len(y))).to_numpy()


def fitted(name, rows, y, seasons=(7,), horizon=14):
    recipe = RECIPES[name](SeriesSpec(time="t", keys="shop", horizon=horizon, seasons=seasons))
    return recipe, recipe.fit_transform(Frame.of(rows), Target(Task("regression"), y))


def as_table(frame):
    return frame.to_pandas().rename(columns=shown)


@pytest.mark.parametrize(("name", "growth"), [("seasons", 0), ("trend", 0), ("trend", 0.01)])
@pytest.mark.parametrize("seasons", [(7,), None])
def test_a_clean_season_and_trend_are_carried_on(name, growth, seasons):
    rows, y = counted(growth=growth)
    recipe, _ = fitted(name, rows[:-42], y[:-42], seasons)
    np.testing.assert_allclose(recipe.transform(Frame.of(rows[-42:]))[BASELINE], y[-42:], rtol=0.02)


def test_lags_are_those_that_exist_at_each_distance():
    rows, y = counted(noise=0.2)
    made = as_table(fitted("lags", rows[:-42], y[:-42])[0].transform(Frame.of(rows[-42:])))
    logs = pd.Series(np.log(y)).groupby(rows["shop"])
    level = rows["shop"][-42:].map(pd.Series(np.log(y))[-63:-42].groupby(rows["shop"]).mean())
    latest = np.r_[logs.shift(7)[-42:-21], logs.shift(14)[-21:]]
    np.testing.assert_allclose(made["level"], level, atol=1e-5)
    np.testing.assert_allclose(made["lag(7)"] + made["level"], latest, atol=1e-5)
    assert made["lead"].tolist() == np.repeat(range(1, 15), 3).tolist()


@given(st.integers(1, 139))
def test_a_training_rows_lags_know_nothing_from_its_own_time_on(step):
    rows, y = counted(noise=0.2)
    other = np.where(rows["t"] >= step, y * 50, y)
    before, after = (as_table(fitted("lags", rows, own)[1]) for own in (y, other))
    is_past = rows["t"].between(1, step)
    pd.testing.assert_frame_equal(before[is_past], after[is_past])


@every_recipe
def test_a_rows_forecast_depends_on_no_other_row_and_survives_the_store(name):
    rows, y = counted(noise=0.1)
    recipe, _ = fitted(name, rows[:-42], y[:-42])
    odd = pd.DataFrame({"t": [np.nan, -500, 1e15, 130, 20], "shop": [1, 1, 1, 9, 2]})
    new = pd.concat([rows[-42:], odd], ignore_index=True)
    together = as_table(recipe.transform(Frame.of(new)))
    recipe = archives.unpack(archives.read_files(archives.pack(recipe)), trusted=False)
    apart = [as_table(recipe.transform(Frame.of(new[at : at + 1]))) for at in range(len(new))]
    pd.testing.assert_frame_equal(pd.concat(apart, ignore_index=True), together)
    assert together["baseline"].between(1, 200).all()


@every_recipe
@pytest.mark.parametrize(
    "change", [np.zeros_like, np.negative, lambda y: y * (y > 15), lambda y: y * 1e-9]
)
@pytest.mark.parametrize("steps", [1, 3, 140])
def test_any_target_and_length_gives_a_finite_baseline(name, change, steps):
    rows, y = counted(steps, noise=0.1)
    is_kept = np.arange(len(y)) % 11 != 5
    recipe, made = fitted(name, rows[is_kept], change(y)[is_kept])
    ahead = recipe.transform(Frame.of(rows.assign(t=rows["t"] + steps)))
    assert np.isfinite(np.r_[made[BASELINE], ahead[BASELINE]]).all()


@pytest.fixture
def sales(work):
    rows, y = counted(210, 0.004, 0.03)
    random = np.random.default_rng(1)
    rows["promoted"] = random.integers(2, size=len(y))
    rows["date"] = pd.Timestamp("2023-01-02") + pd.to_timedelta(rows.pop("t"), "D")
    rows["shop"], rows["weather"] = (
        rows["shop"].map("s{:.0f}".format),
        random.choice(list("abc"), len(y)),
    )
    return work.data(rows.assign(y=y * (1 + 0.3 * rows["promoted"])), test_rows=84)


def test_the_portfolio_finds_the_series_and_beats_a_plain_booster(sales):
    log = sales.run("--only", "seasonal*,*_lags,lgbm", metric="smape").err
    assert "3 series (shop) by date, up to 28 days ahead" in log
    truth, plain = sales.truth.to_numpy(), sales.read("meta_test")["lgbm"]
    assert np.abs(sales.read("submission")["y"] - truth).mean() < 0.8 * np.abs(plain - truth).mean()
    sales.cli("predict", "test.csv"), sales.cli("export")
    assert Path("predictions.csv").read_text() == sales.text()
    row = ensemble_cli.load("model.ensemble").predict(sales.test[-1:])
    assert row.iloc[0] == pytest.approx(sales.read("submission")["y"].iloc[-1])
    sales.run(sales.output / "resolved.yaml", "--output", "again")
    assert sales.fits == 0 and Path("again/submission.csv").read_text() == sales.text()


def test_history_is_the_rolling_mean_and_only_its_last_fit_follows_the_test_file(sales):
    rows = pd.concat([sales.train, sales.test])
    recent = rows.groupby("shop")["promoted"].transform(lambda own: own.rolling(4, 1).mean())
    model = {"type": "ridge", "features": ["history"], "params": {"alpha": 1e-6}}
    sales.data(rows.assign(y=recent), test_rows=84)
    sales.run(models={"m": model}, folds={"time": "date", "horizon": 28, "count": 2})
    np.testing.assert_allclose(sales.read("submission")["y"], recent[-84:], atol=1e-4)
    last = ensemble_cli.export("config.yaml", quiet=True).predict(sales.test[-1:])
    assert last.iloc[0] == pytest.approx(recent.iloc[-1], abs=1e-4)
    sales.test["promoted"] = 1
    sales.save().run()
    assert sales.fits == 1 and sales.read("submission")["y"][9:].between(0.999, 1.001).all()


def test_no_held_out_label_reaches_a_forecast(sales):
    models = {name: {"type": "ridge", "features": [name]} for name in FORECASTING}
    folds = {"time": "date", "horizon": 28, "count": 2}
    sales.run(models=models, folds=folds)
    before = sales.read("meta_train")
    sales.train.loc[(before["fold"] == 1).to_numpy(), "y"] *= 3
    sales.save().run()
    pd.testing.assert_frame_equal(sales.read("meta_train")[FORECASTING], before[FORECASTING])


@pytest.mark.parametrize(
    ("model", "folds", "message"),
    [
        ({"features": "lags"}, 5, "needs time folds"),
        (
            {"features": "lags", "series": {"keys": "shpo"}},
            {"time": "date"},
            "Did you mean 'shop'?",
        ),
        ({"features": "lags", "series": {"key": "shop"}}, {"time": "date"}, "Did you mean 'keys'?"),
        ({"features": "lags", "columns": ["shop"]}, {"time": "date"}, "has 'date'"),
        ({"series": {"keys": "shop"}}, {"time": "date"}, "is for the recipes"),
    ],
)
def test_a_forecast_that_lacks_something_is_refused(sales, model, folds, message):
    assert message in sales.refused(models={"m": {"type": "ridge", **model}}, folds=folds)


@pytest.mark.parametrize(
    ("step", "spelling"),
    [("M", "%Y%m"), ("M", "%YM%m"), ("Q", "%Y Q%q"), ("Q", "Q%q-%Y"), ("W", "%G-W%V")],
)
def test_periods_give_the_forecast_that_their_first_days_give(work, step, spelling):
    periods = pd.period_range("2015-01-05", periods=60, freq=step)
    written = (periods.start_time if step == "W" else periods).strftime(spelling)
    forecasts, model = [], {"m": {"type": "ridge", "features": ["trend"]}}
    for times in (periods.start_time, written):
        work.data(
            pd.DataFrame({"when": times, "y": np.arange(60.0) + np.arange(60) % 4}), test_rows=6
        )
        work.run(models=model)
        forecasts.append(work.read("submission")["y"])
    pd.testing.assert_series_equal(*forecasts)


def test_a_series_that_began_late_takes_the_others_season():
    rows, y = counted()
    is_kept = ((rows["shop"] != 5) | (rows["t"] >= 123)).to_numpy()[:-42]
    recipe, _ = fitted("seasons", rows[:-42][is_kept], y[:-42][is_kept])
    np.testing.assert_allclose(recipe.transform(Frame.of(rows[-42:]))[BASELINE], y[-42:], rtol=0.02)
