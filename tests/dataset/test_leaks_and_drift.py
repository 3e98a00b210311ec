"""Columns that only the training file can use, and test rows that differ from it."""

import numpy as np
import pandas as pd
import pytest
from dataset.test_chosen_folds import MEMORY, assert_honest, loaded, visits, weak

from ensemble_cli.commands import predict

AMOUNTS = np.random.default_rng(9).uniform(5, 50, 800)
SOME = np.random.default_rng(8).random(800) < 0.4


@pytest.mark.parametrize(
    ("in_training", "in_test"),
    [
        (lambda y: y * AMOUNTS, 0),
        (lambda y: y * AMOUNTS * SOME, 0),
        (lambda y: np.where(y * SOME, AMOUNTS, np.nan), np.nan),
        (lambda y: AMOUNTS + 40 * y, -1),
        (lambda y: np.where(y, "closed", "open"), "open"),
        (lambda y: np.where(y, "won", np.where(SOME, "lost", "void")), "in progress"),
        (lambda y: pd.Series(pd.date_range("2020", periods=800)).where(y * SOME > 0), pd.NaT),
        (lambda y: AMOUNTS + 40 * y, 47.5),
        (lambda y: np.where(y, "paid", "default"), ["open", "in review"] * 150),
        (
            lambda y: (
                np.where(y, "left us happily, case ", "was let go, case ") + y.index.astype(str)
            ),
            [f"is still open, case {n}" for n in range(300)],
        ),
        (lambda y: y.rank(method="first"), np.arange(801, 1101)),
    ],
)
def test_a_column_known_only_afterwards_is_left_out(in_training, in_test):
    train = weak(800)
    train, test = train.assign(later=in_training(train["y"])), weak(300, 1).assign(later=in_test)
    dataset, notes = loaded(train, test)
    assert "later" not in dataset.workload.features and "Left out 'later'" in notes
    assert dataset.folds.text == "10"
    assert loaded(train, test, {"drop": "later"})[0].folds.text == "10"
    assert "later" in loaded(train, test, {"keep": "later"})[0].workload.features


def test_patients_that_are_numbered_by_their_label_are_still_groups():
    train = visits(200).sort_values("y", kind="stable").assign(who=np.arange(200).repeat(5))
    train, test = (f.rename(columns={"who": "patient"}) for f in (train, visits(99, 200, seed=1)))
    assert loaded(train, test)[0].folds.spec.group == "patient"


def test_a_number_known_only_afterwards_is_left_out_of_a_regression():
    train = weak(800).assign(y=AMOUNTS + weak(800)["a"], buyers=AMOUNTS.round())
    assert "Left out 'buyers'" in loaded(train, weak(300, 1).assign(buyers=0))[1]


def test_a_strong_column_stays_if_the_test_rows_can_use_it():
    train, test = (weak(800, seed).assign(y=lambda f: (f["a"] > 0) * 1) for seed in (0, 1))
    assert not loaded(train, test)[1]
    shops = weak(900).assign(shop=list("pqr") * 300, promo=[0, 0, 1, 0, 1] * 180)
    shops["y"] = 100 * (shops.index % 3) + 20 * shops["promo"] + shops["a"]
    dataset, _ = loaded(shops[:600], shops[600:].query("shop == 'q' and promo == 0"))
    assert {"shop", "promo"} <= set(dataset.workload.features)
    shops["y"] = 20 * shops["promo"] + shops["a"]
    assert "Left out" not in loaded(shops[:600], shops[600:].query("promo == 0"))[1]


def test_the_run_is_honest_without_the_leak_and_predicts_without_it(work):
    frame = pd.concat([weak(800), weak(3000, 1)], ignore_index=True)
    work.data(frame.assign(refund=np.r_[frame["y"][:800] * AMOUNTS, np.zeros(3000)]), 3000)
    work.run(models=MEMORY)
    assert_honest(work, 0.05)
    work.test.drop(columns="refund").to_csv("new.csv", index=False)
    work.cli("predict", "new.csv")
    assert pd.read_csv("predictions.csv")["y"].equals(work.read("submission")["y"])
    assert "data.keep" in work.refused(models={"m": {"type": "knn", "columns": ["refund"]}})


def linked(rows, seed):
    frame = weak(rows, seed).assign(colour=np.resize(["red", "blue", "green"], rows))
    return frame.assign(c=(frame["b"] + frame["c"] / 3).round(4))


@pytest.mark.report
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            {"colour": lambda f: f["colour"].where(f.index % 5 > 0, "pink")},
            "levels in 'colour' (20%)",
        ),
        ({"d": lambda f: f["d"] * 10}, "outside the training range in 'd'"),
        ({"d": lambda f: f["d"].where(f.index % 2 > 0)}, "blanks than training in 'd' (50%)"),
        ({"e": lambda f: f["e"].abs() / 2}, "differ from training in 'e':"),
        ({"c": lambda f: -f["c"]}, "differ from training in 'b', 'c':"),
    ],
)
def test_run_predict_and_the_report_name_drift(work, change, said):
    work.data(pd.concat([linked(1000, 0), linked(600, 1)], ignore_index=True), 600)
    assert "rows have" not in (quiet := work.run(models=MEMORY).err) and "differ" not in quiet
    assert "new rows" not in work.cli("predict", "test.csv").err
    work.test = work.test.assign(**change)
    work.save()
    assert said in work.cli("predict", "test.csv").err
    assert said in work.run().err and said.replace("'", "&#39;") in work.text("report.html")


def test_batches_of_a_sorted_file_are_judged_together(work, monkeypatch):
    monkeypatch.setattr(predict, "_PART_ROWS", 150)
    work.data(linked(2000, 0), 1000).run(models=MEMORY)
    work.test.sort_values("a").to_csv("sorted.csv", index=False)
    assert "new rows" not in work.cli("predict", "sorted.csv").err
    work.test[:1].assign(colour="pink").to_csv("one.csv", index=False)
    assert "unseen levels in 'colour'" in work.cli("predict", "one.csv").err
