"""With no `folds` key, held-out rows relate to the rest as the test rows do."""

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from ensemble_cli.config.project import Options, load_project
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import ALL_TASKS
from ensemble_cli.dataset.loading import load_dataset

MEMORY = {"m": {"type": "lightgbm", "params": {"n_estimators": 60, "min_child_samples": 3}}}


def weak(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 5)).round(4), columns=list("abcde"))
    return frame.assign(y=(0.7 * frame["a"] + random.logistic(size=rows) > 0).astype(int))


def visits(people, first=0, each=5, seed=0):
    """Rows of one person are alike, and share their label."""
    frame = weak(people, seed).assign(who=np.arange(people) + first)
    frame = frame.loc[frame.index.repeat(each)].reset_index(drop=True)
    frame[list("abcde")] += np.random.default_rng(seed).normal(size=(len(frame), 5)) / 4
    return frame


def days(count, each=6):
    """Rows of one day share a shock, and the shocks of near days are alike."""
    random, frame = np.random.default_rng(1), weak(count * each)
    shocks = np.convolve(random.normal(size=count), np.ones(4), "same").repeat(each)
    y = (frame["a"] + shocks + random.logistic(size=len(frame)) > 0).astype(int)
    return frame.assign(y=y, when=pd.date_range("2020-01-01", periods=count).repeat(each))


def loaded(train, test=None, data=(), options=None, **config):
    test = None if test is None else test.drop(columns="y")
    source = {"data": {"train": train, "test": test, "target": "y", **dict(data)}, **config}
    listener = Listener()
    dataset = load_dataset(load_project(source, options), ALL_TASKS, True, listener)
    return dataset, " ".join(listener.notes)


def chosen(*tables, **config):
    return yaml.safe_load(loaded(*tables, **config)[0].folds.text)


def known_shares(folds, keys):
    keys = np.asarray(keys)
    return [np.isin(keys[held], keys[train]).mean() for train, held in folds.pairs()]


def assert_honest(work, slack):
    true = roc_auc_score(work.truth, work.read("submission")["y"])
    assert work.record["scores"]["m"] < true + slack


@settings(max_examples=60)
@given(st.integers(30, 1500), st.integers(1, 1500), st.integers(0, 10_000))
def test_a_random_split_raises_no_alarm_whatever_its_rows_share(rows, test_rows, seed):
    random, total = np.random.default_rng(seed), rows + test_rows
    frame = weak(total, seed).assign(
        customer_id=random.zipf(1.3, total) % 5000,
        shop=random.choice([f"s{n}" for n in range(40)], total),
        date=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=total), "D"),
        year=random.integers(2015, 2020, total),
        seldom=np.where(random.random(total) < 0.03, random.random(total), np.nan),
    )
    frame["y"] |= frame["customer_id"] % 3 == 0
    frame = frame.take(random.integers(total, size=total)).reset_index(drop=True)
    frame = frame.rename_axis("id").reset_index()
    dataset, notes = loaded(frame[:rows], frame[rows:])
    assert dataset.folds.text in ("5", "10") and "test rows" not in notes


def odd_column(random, rows, total):
    at, size = np.arange(total), random.choice([1, 2, 7, total // 3 + 1])
    shapes = [at // size, at % size, -at, random.normal(size=total)[at // size], (at >= rows) * 1]
    values = pd.Series(shapes[random.integers(5)] * 1.0)
    spellings = [values, values.map("v{}_1".format), pd.to_datetime(values, unit="D")]
    filled = [at >= 0, at >= 0, random.random(total) > 0.1, at < rows, at >= rows - 2]
    return spellings[random.integers(3)].where(filled[random.integers(5)])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=120)
@given(st.sampled_from([12, 31, 80, 400]), st.sampled_from([1, 6, 25, 300]), st.integers(0, 10**6))
def test_any_table_gets_folds_that_its_setting_repeats(rows, test_rows, seed):
    random, total = np.random.default_rng(seed), rows + test_rows
    names = random.choice(["date", "year", "month", "patient", "shop_id", "p", "q"], 3, False)
    frame = weak(total)[["a", "b"]].assign(**{n: odd_column(random, rows, total) for n in names})
    frame["y"] = (
        random.normal(size=total)[np.arange(total) // 4] + random.choice([0, 0.1]) * frame.index
    )
    dataset, _ = loaded(frame[:rows], frame[rows:])
    assert all(len(train) and len(held) for train, held in dataset.workload.folds.pairs())
    again, notes = loaded(frame[:rows], frame[rows:], folds=yaml.safe_load(dataset.folds.text))
    assert (again.workload.folds.labels == dataset.workload.folds.labels).all()
    assert "These folds" not in notes


@pytest.mark.parametrize("has_test", [True, False])
def test_independent_rows_get_scikit_learns_folds_even_if_sorted_by_target(has_test):
    train = (
        weak(600).sort_values("y").assign(id=range(600), date=days(100)["when"].sample(600).array)
    )
    test = weak(300, 1).assign(id=range(600, 900), date=days(100)["when"].sample(300).array)
    dataset, notes = loaded(train, test if has_test else None)
    theirs = StratifiedKFold(10, shuffle=True, random_state=42).split(train, train["y"])
    ours = dataset.workload.folds.pairs()
    assert [held.tolist() for _, held in ours] == [held.tolist() for _, held in theirs]
    assert not notes


@pytest.mark.parametrize(
    ("name", "spell", "setting"),
    [
        ("patient", "P{}".format, "patient"),
        ("store_id", int, "store_id"),
        ("k", lambda who: who * 7919 % 10_007, ["k"]),
        ("height", lambda who: round(170 + 9 * np.sin(who), 4), ["height"]),
    ],
)
def test_new_groups_are_kept_whole(name, spell, setting):
    train, test = (
        frame.assign(**{name: frame["who"].map(spell)}).drop(columns="who")
        for frame in (visits(200), visits(100, 200, seed=1))
    )
    dataset, _ = loaded(train, test)
    assert dataset.folds.spec.group == setting
    assert max(known_shares(dataset.workload.folds, train[name])) == 0
    assert (name in dataset.workload.features) == isinstance(setting, list)


@pytest.mark.parametrize("data", [{"drop": ["patient"]}, {"id": "patient"}])
def test_a_column_that_is_no_feature_still_marks_groups(data):
    train, test = (f.rename(columns={"who": "patient"}) for f in (visits(200), visits(99, 200)))
    assert chosen(train, test, data=data)["group"] == "patient"
    assert chosen(train, test.drop(columns="patient"))["group"] == "patient"


def test_the_share_of_known_groups_follows_the_test_file():
    frame = visits(600, each=6).rename(columns={"who": "customer"})
    is_test = (frame["customer"] >= 550) | ((frame.index % 6 == 0) & (frame["customer"] < 300))
    dataset, _ = loaded(frame[~is_test], frame[is_test])
    shares = known_shares(dataset.workload.folds, frame["customer"][~is_test])
    assert np.mean(shares) == pytest.approx(0.5, abs=0.06)
    assert "customer" in dataset.workload.features


def test_hospitals_come_before_their_patients_and_blanks_do_no_harm():
    frame = visits(400).assign(hospital=lambda f: "H" + (f["who"] // 10).astype(str))
    frame = frame.rename(columns={"who": "patient_id"})
    frame.loc[::97, "hospital"] = None
    assert chosen(frame[:1500], frame[1500:]) == {"count": 5, "group": "hospital", "blanks": True}


@pytest.mark.parametrize(
    ("marks", "setting"),
    [
        ({"id": lambda f: "P" + f["who"].astype(str) + "_" + f.index.astype(str)}, "id"),
        ({"site": lambda f: f["who"] * 7 % 23, "plot": lambda f: f["who"] % 19}, ["site", "plot"]),
        ({"patient_id": lambda f: f["who"] % 300}, "patient_id"),
    ],
)
def test_groups_are_found_in_a_prefix_in_two_columns_and_under_reused_codes(marks, setting):
    frame = visits(430)
    marked = frame.assign(**marks).drop(columns="who")
    dataset, _ = loaded(marked[:1500], marked[1500:])
    assert dataset.folds.spec.group == setting
    assert max(known_shares(dataset.workload.folds, frame["who"][:1500])) == 0


def test_copies_with_a_little_noise_stay_together():
    frame = weak(400).loc[np.arange(400).repeat(3)]
    frame[list("abcde")] += np.random.default_rng(0).normal(size=(1200, 5)) / 100
    folds = loaded(frame.reset_index(drop=True), weak(500, 1))[0].workload.folds
    assert max(known_shares(folds, frame.index)) == 0


def test_a_few_sites_with_unlike_outcomes_do_not_turn_the_ranking_round(work):
    frame, rates = weak(5000), np.array([-2, -1, 0, 1, 2] * 2).repeat(500)
    y = frame["a"] / 2 + rates + np.random.default_rng(1).logistic(size=5000) > 0
    work.data(frame.assign(y=y * 1, site=[f"s{n // 500}" for n in range(5000)]), 2500)
    work.run(models={"lr": "logistic", "bayes": "naive_bayes"})
    meta, true = work.read("meta_train"), roc_auc_score(work.truth, work.read("submission")["y"])
    assert roc_auc_score(meta["y"], meta["lr"]) < 0.5 and true > 0.57
    assert work.record["expected"]["score"] == pytest.approx(true, abs=0.04)
    assert 0 <= work.record["expected"]["low"] < true


def test_a_new_level_or_a_shifted_range_is_no_group():
    train, test = (weak(800, seed).assign(kind=list("pqrs") * 200).round(1) for seed in (0, 1))
    test.loc[:300, "kind"] = "new"
    assert chosen(train, test.assign(a=test["a"] + 4)) == 10


def test_repeated_rows_stay_together_unless_the_test_file_repeats_them_too():
    train = pd.concat([weak(500), weak(500)[:200]], ignore_index=True)
    dataset, _ = loaded(train, weak(400, 1))
    assert dataset.folds.spec.duplicates
    assert max(known_shares(dataset.workload.folds, train["a"] + 10 * train["b"])) < 0.01
    assert chosen(train, pd.concat([weak(500)[:240], weak(160, 1)])) == 10


@pytest.mark.parametrize("spell", [pd.Series.copy, lambda when: when.dt.strftime("%d.%m.%Y")])
def test_the_last_fold_is_as_long_as_the_test_period(spell):
    frame = days(400).sample(frac=1, random_state=0)
    is_test, spelt = frame["when"] >= "2020-12-26", frame.assign(when=spell(frame["when"]))
    folds, when = loaded(spelt[~is_test], spelt[is_test])[0].workload.folds, frame["when"][~is_test]
    for train, held in folds.pairs():
        assert when.iloc[held].nunique() == frame["when"][is_test].nunique() == 40
        assert when.iloc[train].max() + pd.Timedelta(days=1) == when.iloc[held].min()
    assert when.iloc[held].max() == when.max()


def test_a_long_horizon_leaves_rows_to_learn_from_and_a_gap_is_kept():
    frame = days(400)
    assert chosen(frame[:1800], frame[1800:]) == {
        "count": 2,
        "time": "when",
        "horizon": [33.3, 100],
    }
    folds = loaded(frame[:1800], frame[1920:2160])[0].workload.folds
    for train, held in folds.pairs():
        assert (frame["when"][held].min() - frame["when"][train].max()).days == 21


def test_two_periods_are_each_predicted_from_the_other():
    frame = weak(900).assign(year=np.repeat([2020, 2021, 2022], 300))
    assert chosen(frame[:600], frame[600:]) == {"count": 2, "group": ["year"]}


def test_a_mistyped_year_and_blank_dates_do_not_hide_the_future():
    frame = days(400)
    frame.loc[5, "when"], frame.loc[6:20, "when"] = pd.Timestamp("2202-01-01"), pd.NaT
    folds = loaded(frame[:2160], frame[2160:])[0].workload.folds
    assert folds.times is not None and min(len(held) for _, held in folds.pairs()) >= 230


def test_time_is_found_in_year_and_month_in_each_series_and_in_a_counter():
    frame = days(1080, each=2)
    parts = frame.assign(year=frame["when"].dt.year, month=frame["when"].dt.month)
    parts = parts.drop(columns="when")
    assert chosen(parts[:1900], parts[1900:].query("month > 8"))["time"] == ["year", "month"]

    cities = frame.assign(city=["x", "z"] * 1080)
    cities.loc[cities["city"] == "z", "when"] -= pd.Timedelta(days=700)
    cities = cities[(cities["city"] == "z") | (cities.index % 6 == 0)]
    dataset, _ = loaded(train := cities.loc[:1900], cities.loc[1901:])
    assert dataset.folds.spec.series == "city"
    for before, held in dataset.workload.folds.pairs():
        last, first = (train.iloc[rows].groupby("city")["when"] for rows in (before, held))
        assert (last.max() < first.min()).all()

    counted = frame.drop(columns="when").assign(id=frame.index)
    counted["y"] &= counted["id"] % 900 < 600
    assert chosen(counted[:1700], counted[1700:]) == 10
    counted["b"] += counted["id"] / 700
    assert chosen(counted[:1700], counted[1700:])["time"] == "id"


@pytest.mark.parametrize("sign", [1, -1])
def test_time_is_found_by_its_values_under_any_name_and_in_any_order(sign):
    frame = weak(3000).assign(неделя=sign * np.arange(60).repeat(50))
    frame["y"] = frame["a"] + np.random.default_rng(2).normal(size=60).cumsum().repeat(50)
    train = frame[:2700].sample(frac=1, random_state=0)
    for before, held in loaded(train, frame[2700:])[0].workload.folds.pairs():
        weeks = train["неделя"].abs().to_numpy()
        assert weeks[before].max() < weeks[held].min() and len(set(weeks[held])) == 6


def test_a_test_period_that_the_folds_cannot_reach_is_pointed_out():
    frame = days(600)
    assert "2.5 times as far ahead" in loaded(frame[:1800], frame[1800:])[1]


def test_stretches_of_time_inside_the_training_period_are_mirrored():
    frame = days(700, each=3)
    is_test = frame["when"].dt.day >= 20
    found = chosen(frame[~is_test], frame[is_test])
    assert found["group"] == ["when"] and 10 <= found["span"] <= 13


def test_later_rows_of_new_patients_get_both_kinds_of_fold():
    frame = visits(500).rename(columns={"who": "patient"})
    offsets = frame["patient"] + frame.index % 5 * 15
    frame["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(offsets, "D")
    train, test = frame[offsets < 440], frame[frame["patient"] >= 440]
    folds = loaded(train, test)[0].workload.folds
    assert folds.times is not None and max(known_shares(folds, train["patient"])) == 0


def test_without_a_test_file_the_training_file_decides():
    assert chosen(visits(200).rename(columns={"who": "patient"}))["group"] == ["patient"]
    assert chosen(pd.concat([weak(300), weak(300)[:90]]))["duplicates"]
    assert chosen(days(300))["time"] == "when"
    assert chosen(days(300).assign(y=weak(1800)["y"])) == 10
    assert chosen(weak(900).round()[["a", "b", "y"]]) == 10


def test_the_choice_ignores_the_models_and_the_folds_option_gives_only_the_count():
    train, test = visits(200), visits(100, 200, seed=1)
    assert chosen(train, test, options=Options(folds=3)) == {"count": 3, "group": ["who"]}
    assert chosen(train, test, options=Options(set=["folds.count=3"])) == 3
    source = {"data": {"train": train, "test": test.drop(columns="y"), "target": "y"}}
    read, unread = (load_dataset(load_project(source), ALL_TASKS, w, Listener()) for w in (1, 0))
    assert (read.workload.folds.labels == unread.workload.folds.labels).all()


def test_given_folds_are_followed_and_contradicted():
    train, test, frame = visits(200), visits(100, 200, seed=1), days(300)
    dataset, notes = loaded(train, test, folds=5)
    assert min(known_shares(dataset.workload.folds, train["who"])) > 0.9
    assert "may flatter" in notes and "`folds: {count: 5, group: [who]}`" in notes
    assert "may flatter" in loaded(frame[:1500], frame[1500:], folds=5)[1]
    assert "too strict" in loaded(train[::2], train[1::2], folds={"group": "who"})[1]
    assert "too strict" in loaded(frame[::2], frame[1::2], folds={"time": "when"})[1]
    fitting = [
        loaded(train, test, folds={"group": "who"}),
        loaded(train.assign(part=train["who"] % 4), test, folds={"column": "part"}),
        loaded(frame[:1500], frame[1500:], folds={"time": "when"}),
    ]
    assert not any("These folds" in notes for _, notes in fitting)


@pytest.mark.parametrize(
    ("folds", "problem"),
    [
        ({"horizon": 5}, "needs `time`"),
        ({"time": "when", "horizon": 30}, "too long for 5 folds"),
        ({"time": "when", "horizon": [5, 5], "count": 3}, "horizon has 2 folds"),
        ({"time": "when", "horizon": 5, "gap": 500}, "no rows to learn from"),
        ({"group": "a", "duplicates": True}, "has both"),
        ({"group": ["a", "nope"]}, "no column 'nope'"),
    ],
)
def test_wrong_settings_are_refused(folds, problem):
    with pytest.raises(SettingError, match=problem):
        loaded(days(100), folds=folds)


@pytest.mark.report
@pytest.mark.parametrize("kind", ["patients", "future", "repeats"])
def test_the_score_is_honest_and_init_and_resolved_repeat_the_folds(work, kind):
    frame, test_rows = {
        "patients": (pd.concat([visits(300), visits(600, 300, seed=1)]), 3000),
        "future": (days(1200), 2400),
        "repeats": (pd.concat([weak(600), weak(600)[:300], weak(3000, 1)]), 3000),
    }[kind]
    reply = work.data(frame.reset_index(drop=True), test_rows).run(models=MEMORY)
    true, expected = (
        roc_auc_score(work.truth, work.read("submission")["y"]),
        work.record["expected"],
    )
    assert expected["low"] < true < expected["high"] and expected["score"] < true + 0.1
    assert reply.err.count("Chose `folds: {") == 1 and "Chose folds: {" in work.text("report.html")
    work.cli("run", work.output / "resolved.yaml")
    assert work.fits == 0
    work.cli("init", "-o", "written.yaml")
    reply = work.cli("run", "written.yaml", "--set", f"models={MEMORY}")
    assert work.fits == 0 and "These folds" not in reply.err
    reply = work.run(models=MEMORY, folds=5)
    assert work.record["expected"]["score"] > expected["score"] + 0.05
    assert "may flatter" in reply.out and "may flatter" in work.text("report.html")


def test_an_extra_copy_stays_out_of_the_fit_that_predicts_its_row(work):
    work.data(pd.concat([weak(600), weak(3000, 1)], ignore_index=True), 3000)
    extra = pd.concat([work.train[:400], weak(50, 2)], ignore_index=True)
    extra[extra.columns[::-1]].to_csv("extra.csv", index=False)
    reply = work.run(data={"extra": "extra.csv"}, models=MEMORY, folds=5)
    assert_honest(work, 0.05)
    assert "400 extra rows" in reply.err
    folds = loaded(work.train, data={"extra": [extra]})[0].workload.folds
    for train, held in folds.pairs():
        assert set(range(600, 1050)) - set(train) == {600 + row for row in held if row < 400}


def test_an_extra_copy_is_known_in_spite_of_a_flag_or_a_rounded_column():
    train = weak(500).assign(source=0)
    extra = pd.concat([train, weak(100, 1)]).assign(source=1, b=lambda f: f["b"].round(1))
    for before, held in loaded(train, data={"extra": [extra]})[0].workload.folds.pairs():
        assert set(range(500, 1100)) - set(before) == set(held + 500)


def test_blanks_in_extra_rows_do_not_stop_chosen_folds():
    frame = days(200)
    extra = frame[:50].assign(a=0.0, when=frame["when"].where(frame.index % 2 == 0))
    folds = loaded(frame[:1000], frame[1000:], data={"extra": [extra]})[0].workload.folds
    assert set(range(1000, 1050)) <= set(folds.training(0))


def test_extra_rows_that_only_meet_by_chance_stay_in():
    coarse = [(weak(600, seed)[["a", "b", "y"]] > 0) * 1 for seed in (0, 1)]
    folds = loaded(coarse[0], data={"extra": [coarse[1]]})[0].workload.folds
    assert all(len(train) + len(held) == 1200 for train, held in folds.pairs())


def test_time_folds_submit_the_mean_of_several_blends(work):
    models = {
        name: {"type": "random_forest", "params": {"n_estimators": 20, "random_state": seed}}
        for seed, name in enumerate("pqr")
    }
    work.data(days(300), 300).run(models=models, data={"drop": ["when"]})
    parts = [
        work.read(f"submissions/{n}")["y"] for n in ("mean", "hill_climb", "linear", "stacking")
    ]
    assert work.record["submitted"] == "hedge"
    np.testing.assert_allclose(work.read("submission")["y"], np.mean(parts, axis=0))
    work.cli("predict", "test.csv")
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["y"], np.mean(parts, axis=0))
