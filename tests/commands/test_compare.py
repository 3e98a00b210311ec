"""`compare`, a run's closing line, and what `history` suggests."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TASKS, table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

import ensemble_cli
from ensemble_cli.ensemble import contrast
from ensemble_cli.store import changes
from ensemble_cli.training.budget import Budget

GOOD, WEAK = {"m": "ridge"}, {"m": {"type": "ridge", "columns": ["b", "c"]}}


def run(work, models, *options, command="run", **settings):
    """The closing comparison."""
    work.config(models=models, **{"ensembles": {}, "folds": 3} | settings)
    return json.loads(work.cli(command, "--json", *options).out)["comparison"]


def compared(work, *arguments):
    return json.loads(work.cli("compare", "--json", *arguments).out)


def oof(work):
    return work.read("meta_train", index_col="id")


@pytest.mark.parametrize("task", TASKS)
def test_better_worse_and_the_same(work, task):
    assert run(work.data(task=task), WEAK) is None
    closing = run(work, GOOD)
    assert closing["verdict"] == "better" and 0 < closing["gain_low"] < closing["gain"]
    assert closing["gain"] == pytest.approx(abs(closing["score_b"] - closing["score_a"]))
    assert closing["changed"] == ["m.columns: [b, c] -> default"]
    assert compared(work, 1, 2) == compared(work) == compared(work, 1) == closing
    assert compared(work, 2, 1)["verdict"] == "worse"
    assert "Run " not in work.run().out
    assert work.cli("compare").out.startswith("Run 3 scores the same as run 2.")
    assert "There is no run 9" in work.refused("compare", 1, 9)


def test_the_interval_is_near_that_of_a_paired_t_test(work):
    run(work.data(task="regression", rows=2000), GOOD, metric="mse")
    first = oof(work)
    found = run(work, {"m": {"type": "ridge", "params": {"alpha": 100}}}, metric="mse")
    gains = (first["m"] - first["y"]) ** 2 - (oof(work)["m"] - first["y"]) ** 2
    assert found["gain"] == pytest.approx(gains.mean())
    assert 0.8 < (found["gain_high"] - found["gain"]) / (1.96 * gains.sem()) < 1.5
    assert "Run 2 is worse than run 1: mse" in work.cli("compare").out


def test_another_metric_and_a_cleaned_store(work):
    run(work.data(), {"m": "logistic"}, command="oof")
    first = oof(work)
    found = run(work, {"m": "naive_bayes"}, metric="logloss")
    assert found["score_a"] == pytest.approx(log_loss(first["y"], first["m"]), rel=1e-5)
    assert "aimed at auc" in found["notes"][0] and "blended nothing" in found["notes"][1]
    shutil.rmtree("runs/store")
    Path("train.csv").unlink()
    assert compared(work) == found and compared(work, 2, 1)["metric"] == "auc"


def test_rows_are_paired_by_id(work):
    run(work.data(), WEAK)
    first = oof(work)
    work.train = work.train[20:].sample(frac=1, random_state=0)
    work.train.loc[[30, 31], "y"] ^= 1
    found = run(work.save(), GOOD, data={"positive": 0})
    rows = first.index[20:].drop([30, 31])
    assert "218 rows that both runs scored, without 2" in found["notes"][0]
    assert found["score_a"] == pytest.approx(roc_auc_score(first["y"][rows], first["m"][rows]))
    assert found["score_b"] == pytest.approx(
        roc_auc_score(1 - first["y"][rows], oof(work)["m"][rows])
    )


def test_rows_that_only_share_their_numbers_are_not_paired(work):
    run(work.data(table().drop(columns="id")), GOOD)
    work.train = work.train[1:]
    found = run(work.save(), GOOD)
    assert (found["paired"], found["verdict"], found["gain_low"]) == (False, "unknown", None)
    assert found["changed"] == ["the training rows changed (240 -> 239)"]


def test_other_folds(work):
    work.data(table().assign(day=lambda f: f["id"], shop=lambda f: f["id"] // 6))
    run(work, GOOD)
    found = run(work, GOOD, folds=5)
    assert found["verdict"] == "within noise" and "Other folds" in found["notes"][0]
    for apart in ({"group": "shop"}, {"time": "day"}):
        found = run(work, WEAK, folds={"count": 3} | apart)
        assert found["verdict"] == "unknown" and "different things" in found["notes"][-1]
        assert run(work, GOOD, folds={"count": 4} | apart)["verdict"] == "better"


def test_tuned_labels_several_targets_and_weights(work):
    work.data(table().assign(z=lambda f: (f["b"] > 0).astype(int), w=lambda f: 1 + f["id"] % 3))
    work.test = work.test.drop(columns="z")
    settings = {"metric": "f1", "ensembles": {"e": "mean"}, "submit": "e"}
    run(work.save(), WEAK, data={"target": ["y", "z"]}, **settings)
    score = work.metrics["score"]["e"]
    found = run(work, GOOD, data={"target": ["y", "z"], "weight": "w"}, **settings)
    assert found["verdict"] == "better" and "weights of run 2" in found["notes"][0]
    assert compared(work, 2, 1)["score_b"] == pytest.approx(score)
    assert run(work, GOOD, data={"drop": "z"}) is None
    assert compared(work)["notes"] == ["They predict different things."]


def test_an_own_metric_is_run_only_if_the_config_names_it(work):
    code = "def miss(y, p):\n    return float(abs(y - p).mean()) * {}\n"
    Path("scoring.py").write_text(code.format(1))
    run(work.data(task="regression"), WEAK, metric="scoring.miss")
    before = work.metrics["score"]["m"]
    Path("scoring.py").write_text(code.format(10))
    found = run(work, GOOD, metric="scoring.miss")
    assert found["score_a"] == pytest.approx(10 * before) and compared(work) == found
    work.train = work.train[5:]
    run(work.save(), GOOD, metric="scoring.miss")
    Path("scoring.py").write_text("raise SystemExit('imported')")
    assert "must be the config's" in compared(work.config(models=GOOD))["notes"][0]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_run_that_kept_no_predictions(work, damaged):
    run(work.data(), WEAK)
    first = work.output / "history/0001"
    if damaged:
        (first / "ensemble.npz").write_bytes(b"PK")
        work.train = work.train[1:]
    else:
        record = json.loads((first / "run.json").read_text())
        for key in ("scoring", "contents", "training_version"):
            del record[key]
        (first / "run.json").write_text(json.dumps(record))
    found = run(work.save(), GOOD)
    assert not found["paired"] and "Run 1 kept no out-of-fold" in found["notes"][0]
    assert found["gain"] > 0.1 and found["verdict"] == ("unknown" if damaged else "better")


def test_the_closing_line_scores_nothing_again_without_need_or_time(work, monkeypatch):
    monkeypatch.setattr(contrast, "pair", lambda *_: pytest.fail("scored again"))
    run(work.data(), WEAK)
    assert run(work, GOOD)["paired"]
    monkeypatch.setattr(Budget, "rule_seconds", lambda *_, **__: 1e3)
    found = run(work, GOOD, "--time-limit", 30, metric="accuracy")
    assert "`ensemble compare 2 3`" in found["notes"][0]


def test_many_changes_are_told_briefly():
    before = {"models": {f"m{n}": {"params": {"depth": 3}} for n in range(9)}}
    models = {name: {"params": {"depth": 4}} for name in before["models"]}
    after = {"models": models | {"x{}": {}, "y": {}}, "data": {"derive": {"r": "{a} / b"}}}
    assert changes.differences(before, after) == [
        "(m0, m1, m2 and 6 more).params.depth: 3 -> 4",
        "added x{}, y",
        "added data.derive.r: {a} / b",
    ]


_SETTINGS = st.dictionaries(
    st.sampled_from(["models", "a", "{}"]),
    st.recursive(
        st.integers(0, 2) | st.text("{}.", min_size=1, max_size=2),
        lambda inner: st.dictionaries(st.sampled_from(["a", "{0}"]), inner, min_size=1),
        max_leaves=4,
    ),
)


@given(_SETTINGS, _SETTINGS)
def test_settings_differ_just_when_a_difference_is_named(before, after):
    assert bool(changes.differences(before, after)) == (before != after)


def test_history_tracks_the_leaderboard_and_suggests_two_unlike_runs(work):
    work.data(task="regression", rows=900, test_rows=300)
    random, signal = np.random.default_rng(0), lambda f: 20 + 2 * f["a"] - f["b"]
    one, other = random.normal(0, 0.5, (2, 900))
    # The second and the fourth are near copies of the first, and score better than the third.
    for noise in (one, one * 1.001, other * 1.02, one * 1.002, one * 5):
        for name, rows in (("oof", work.train), ("test", work.test)):
            np.save(name, signal(rows) + noise[rows["id"]])
        run(work, {"f": {"type": "files", "oof": "oof.npy", "test": "test.npy"}})
    runs = ensemble_cli.history().runs.set_index("run")
    assert set(runs.index[runs["final"]]) == {1, 3}
    assert runs["changed"][2] == "new predictions of 1 model (f)"
    for number, off in ((1, 0.01), (2, -0.01), (5, 3.0)):
        found = ensemble_cli.history(run=number, leaderboard=runs["score"][number] + off)
    assert found.tracking.gap == pytest.approx(1) and found.tracking.within_interval == 2
    assert "the better run in 2 of 3 pairs" in work.cli("history").out
    summary = json.loads(work.cli("history", "--summary", "--json").out)
    assert summary["finals"]["runs"] == found.finals.runs and 0.05 < found.finals.chance < 0.5
    assert all(len(pd.read_csv(file)) == 300 for file in found.finals.submissions)


def test_finals_leave_out_runs_on_another_kind_of_folds(work):
    work.data(table().assign(shop=lambda f: f["id"] // 6))
    run(work, GOOD)
    for models in (WEAK, WEAK):
        run(work, models, folds={"group": "shop"})
    finals = ensemble_cli.history().finals
    assert finals.runs == [3] and "Left out: 1 run" in finals.reason


def test_from_python(work):
    config = {"data": {"train": table(), "target": "y"}, "models": WEAK, "folds": 3}
    assert repr(ensemble_cli.history(config)) == "No runs yet."
    first = ensemble_cli.oof(config, quiet=True)
    assert first.score == pytest.approx(roc_auc_score(table()["y"], first.meta_train["m"]))
    with pytest.raises(ensemble_cli.InputError, match="needs two"):
        ensemble_cli.compare(config=config)
    second = ensemble_cli.oof(config | {"models": GOOD}, quiet=True)
    assert second.comparison == ensemble_cli.compare(first.run, second.run, config)
    assert "Run 2 is better than run 1" in repr(second)
