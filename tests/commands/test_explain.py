"""oof.csv, and `explain` against definitions worked out here."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from helpers import TASKS, THREE, table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import ensemble_cli
from ensemble_cli.ensemble.explaining import effort
from ensemble_cli.ensemble.explaining.columns import Bins, UserColumn
from ensemble_cli.ensemble.explaining.held_out import HeldOut

LINE = {"line": {"type": "ridge", "params": {"alpha": 1e-9}}}
TWO = {name: THREE[name] for name in ("linear", "tree")}
MEAN = {"ensembles": {"both": "mean"}, "submit": "both"}
STACK = {"ensembles": {"stack": "stacking"}, "submit": "stack"}


def explained(**options):
    """With time for every row, whatever else the machine is doing."""
    return ensemble_cli.explain(time_limit=100, quiet=True, **options)


def importance(**options):
    return explained(**options).importance.set_index("column")


@pytest.mark.parametrize("task", TASKS)
def test_oof_gives_the_submitted_score(work, task):
    work.data(task=task).config(models=TWO, folds=3, ensembles={"e": "linear"}, submit="e")
    result, oof = ensemble_cli.run(quiet=True), work.read("oof")
    predicted = oof.filter(like="prediction").squeeze("columns")
    score = {"binary": roc_auc_score, "multiclass": log_loss, "regression": mean_squared_error}
    power = 2 if task == "regression" else 1
    assert score[task](oof["y"], predicted) == pytest.approx(result.score**power)
    assert oof.iloc[:, :3].equals(work.read("meta_train").iloc[:, :3])
    assert list(oof)[3] == ("prediction__low" if task == "multiclass" else "prediction")
    pd.testing.assert_frame_equal(result.oof, oof)
    pd.testing.assert_frame_equal(ensemble_cli.run(quiet=True).oof, oof)
    assert ensemble_cli.oof(quiet=True).oof is None and not (work.output / "oof.csv").exists()


@pytest.mark.parametrize("rule", ["majority", "rank_mean"])
def test_oof_holds_probabilities_under_a_label_metric(work, rule):
    work.data().run(models=TWO, folds=3, metric="f1", ensembles={"e": rule}, submit="e")
    means = work.read("meta_train")[list(TWO)].mean(axis=1)
    np.testing.assert_allclose(work.read("oof")["prediction"], means)
    found = explained()
    assert found.importance["column"][0] == "a" and found.error == "share wrong"
    assert (found.rows["true"] != found.rows["predicted"]).all()


def test_importance_and_effects_are_those_of_their_definitions(work):
    work.data(task="regression", rows=560).run(models=LINE, folds=2, metric="mse", submit="line")
    found, folds = explained(), work.read("oof")["fold"]
    x, y, losses = work.train[["a", "b", "c"]], work.train["y"], []
    for fold in (0, 1):
        line = LinearRegression().fit(x[folds != fold], y[folds != fold])
        held, options = folds == fold, {"n_repeats": 30, "random_state": 0}
        own = permutation_importance(
            line, x[held], y[held], scoring="neg_mean_squared_error", **options
        )
        losses.append(own.importances_mean)
    written = work.read("importance", index_col="column")
    assert list(written) == ["importance", "low", "high"] and list(written.index) == ["a", "b", "c"]
    np.testing.assert_allclose(written["importance"], np.mean(losses, axis=0), 0.06, 0.01)
    assert written["low"]["b"] < 2 < written["high"]["b"]  # twice the variance of its term
    for name, slope in {"a": 2, "b": -1}.items():
        effect = found.effects[name]["predicted y"]
        assert np.polyfit(effect.index, effect, 1)[0] == pytest.approx(slope, abs=0.15)
    errors = (y - work.read("oof")["prediction"]).abs()
    assert found.rows["id"].tolist() == work.train["id"][errors.nlargest(20).index].tolist()
    assert found.segments.empty


@pytest.mark.parametrize(
    "settings",
    [
        MEAN | {"folds": {"count": 3, "repeats": 2}},
        STACK | {"folds": {"count": 3, "time": "id"}},
        STACK | {"folds": {"count": 3, "group": "team"}, "data": {"weight": "w"}},
    ],
    ids=["repeats", "time", "groups"],
)
def test_a_memorised_column_has_no_importance(work, settings):
    frame = table("regression", rows=460)
    frame = frame.assign(noise=np.random.default_rng(1).random(460), team=frame["id"] % 45)
    models = {"deep": {"type": "decision_tree", "params": {"min_samples_leaf": 1}, "seeds": 2}}
    models["noisy"] = models["deep"] | {"columns": ["noise"], "refit": True}
    work.data(frame.assign(w=1 + frame["id"] % 3)).run(models=models, **settings)
    work.jobs.clear()
    found = importance()
    assert found["low"]["a"] > 0.4 and not work.jobs
    assert abs(found["importance"]["noise"]) < 0.2  # on the rows that were learnt from, about 1


def test_unshuffled_rows_get_the_runs_own_predictions(work, monkeypatch):
    """Also from seeds, a stack, several targets, and a member of other folds."""
    frame = table("regression", messy=True)
    work.data(frame.assign(z=frame["c"] * 3))
    work.test = work.test.drop(columns="z")
    data, seen, answers = {"target": ["y", "z"]}, [], HeldOut.answers
    work.save().run(data=data, models=LINE, folds=2)
    models = {
        "old": {"type": "stored", "run": 1},
        "linear": "ridge",
        "tree": THREE["tree"] | {"seeds": 2},
    }
    rules = {
        "s": {"rule": "stacking", "of": list(TWO)},
        "m": {"rule": "mean", "of": ["s", "old_line"]},
    }
    work.run(data=data, models=models, folds=3, ensembles=rules, submit="m")

    def watched(self, ensemble, rows, swaps):
        made = list(answers(self, ensemble, rows, swaps))
        if ensemble.name == "m" and not swaps[0][0]:
            seen.append(pd.DataFrame(made[0].values, rows))
        return iter(made)

    monkeypatch.setattr(HeldOut, "answers", watched)
    found, values = explained(), pd.concat(seen).groupby(level=0).first()
    np.testing.assert_allclose(values, work.read("oof").filter(like="prediction"), 1e-6, 1e-6)
    assert list(found.effects["c"]) == ["y", "z"] and "target" in found.rows


def test_each_of_the_users_columns_is_one_row(work):
    frame = table("multiclass", messy=True)
    frame["vector"] = [f"[{a}, {c}]" for a, c in zip(frame.pop("a"), frame["c"], strict=True)]
    frame["=sum"], frame["nothing"] = frame["c"], ""
    read = ["vector[0]", "vector[1]", "b", "colour", "when", "words"]
    work.data(frame).run(models={"m": {"type": "logistic", "columns": read}}, folds=3, submit="m")
    found = importance()
    assert sorted(found.index) == sorted(set(frame) - {"id", "y"}) and found.index[0] == "vector"
    assert not found.loc[["c", "=sum", "nothing"]].any(axis=None)
    assert "\n'=sum,0" in work.text("importance.csv")


def test_groups_widen_the_intervals(work):
    teams = table("regression", rows=30)
    frame = teams.loc[teams.index.repeat(12)].assign(team=lambda own: own["id"], id=range(360))
    widths = []
    for folds in ({"count": 3}, {"count": 3, "group": "team"}):
        work.data(frame, test_rows=12).run(models=LINE, folds=folds, submit="line")
        found = importance().loc["a"]
        widths.append(found["high"] - found["low"])
    assert widths[1] > 2 * widths[0]


def test_segments_are_named_in_the_users_words(work):
    random = np.random.default_rng(3)
    frame = table("regression", rows=2060).assign(Age=random.integers(20, 81, 2060))
    frame["Contract"] = random.choice(["Month-to-month", "One year", "Two years"], 2060)
    frame["Cabin"] = np.where(random.random(2060) < 0.1, "", random.choice(["A", "B"], 2060))
    hard = 1.0 * (frame["Contract"] == "Month-to-month") + (frame["Cabin"] == "")
    frame["y"] += 4 * random.normal(size=2060) * (hard + (frame["Age"] >= 70))
    work.data(frame).run(models=LINE, folds=2, submit="line")
    segments = explained().segments.set_index("column")
    assert sorted(segments.index) == ["Age", "Cabin", "Contract"]
    assert segments["segment"]["Cabin"] == "Cabin is blank"
    assert segments["segment"]["Age"] in [f"Age {age} to 80" for age in range(68, 73)]
    errors, monthly = (
        (work.train["y"] - work.read("oof")["prediction"]).abs(),
        segments.loc["Contract"],
    )
    inside = work.train["Contract"] == "Month-to-month"
    assert (monthly["segment"], monthly["rows"]) == ("Contract = Month-to-month", inside.sum())
    assert monthly["error"] == pytest.approx(errors[inside].mean())
    assert monthly["elsewhere"] == pytest.approx(errors[~inside].mean())


@given(st.lists(st.none() | st.integers(-30, 30), min_size=1, max_size=80), st.data())
def test_a_segments_words_select_exactly_its_rows(values, data):
    cells = pd.Series(values, dtype=float)
    bins = Bins.of(UserColumn("x", "number", ("x",)), cells.to_frame("x"), np.arange(len(cells)))
    span = data.draw(st.sampled_from(list(zip(*bins.spans(), strict=True))))
    words = bins.words(*span).split()
    ends = [int(word) for word in words if word.lstrip("-").isdecimal()]
    named = cells.between(ends[0], ends[-1]) if ends else cells.isna()
    assert named.tolist() == bins.rows_in(*span).tolist()


def test_a_few_hard_groups_make_no_segment(work):
    random, frame = np.random.default_rng(0), table("regression", rows=1260)
    frame["team"] = frame["id"] % 30
    frame["y"] += 3 * random.normal(size=30)[frame["team"]]
    traits = pd.DataFrame(random.random((30, 5))[frame["team"]]).add_prefix("trait")
    models = {"line": LINE["line"] | {"columns": ["a", "b"]}}
    work.data(frame.join(traits)).run(models=models, folds=3, submit="line")
    assert len(explained().segments) >= 3
    work.run(models=models, folds={"count": 3, "group": "team"}, submit="line")
    assert explained().segments.empty


def test_short_of_time_it_samples_says_so_and_repeats_itself(work, monkeypatch):
    noise = pd.DataFrame(np.random.default_rng(5).normal(size=(660, 20))).add_prefix("n")
    rules = {"e": {"rule": "mean", "weights": [0.97, 0.03]}}
    work.data(table(rows=660).join(noise)).run(models=TWO, folds=3, ensembles=rules, submit="e")
    monkeypatch.setattr(effort.Effort, "left", 1e-3)
    monkeypatch.setattr(effort, "seconds_of", lambda call: (call(), 0.01)[1])
    first = json.loads(work.cli("explain", "--json").out)
    said, written = " ".join(first["notes"]), work.text("importance.csv")
    assert "90 of the 600 held-out rows, in 1 of the 3 folds" in said
    assert "stands in for tree: 3.0% of the weight" in said and "the 11 columns" in said
    assert len(first["importance"]) == 23 and first["importance"][0]["column"] == "a"
    monkeypatch.undo()
    monkeypatch.chdir(work.folder)
    work.cli("explain")
    assert work.text("importance.csv") == written
    assert "all 600" in explained().notes[0]


def test_it_keeps_to_its_time(work, monkeypatch):
    work.data(rows=5060).run(models=TWO, folds=3, **MEAN)
    answers, clock = HeldOut.answers, [time.monotonic()]

    def slow(self, ensemble, rows, swaps):
        clock[0] += 0.002 * len(rows) * len(swaps) * len(ensemble.models)
        return answers(self, ensemble, rows, swaps)

    monkeypatch.setattr(HeldOut, "answers", slow)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    started, found = clock[0], ensemble_cli.explain(time_limit=30, quiet=True)
    assert 20 < clock[0] - started < 30 and "of the 5,000" in found.notes[0]


@pytest.mark.report
def test_its_files_last_as_long_as_their_run(work):
    work.data().run(models=TWO, folds=2, **MEAN)
    (work.output / "importance.csv").write_text("mine")
    assert "lost if shuffled" in work.cli("explain").out
    assert work.text("importance.kept-1.csv") == "mine"
    work.cli("explain")
    report, reply = work.text("report.html"), work.run()
    assert report.count("Importance of each column") == 1 and "Nothing has changed" in reply.err
    assert work.text("report.html") == report and len(work.read("importance")) == 3
    reply = work.run("--set", "submit=tree")
    assert "Importance of each column" not in work.text("report.html") and "kept" not in reply.err
    assert [path.name for path in work.output.glob("[ie][mx]p*")] == ["importance.kept-1.csv"]


def test_what_it_cannot_explain_gets_one_clear_line(work):
    work.data().config(models=TWO, folds=3, **STACK)
    assert "no run to explain" in work.refused("explain") and not work.output.exists()
    work.cli("oof", "--set", "keep_models=false")
    assert "no submission" in work.refused("explain")
    work.run("--set", "keep_models=false")
    assert "keep_models: true" in work.refused("explain")
    work.run("--folds", 3, "--set", "data.drop=[c]", "--output", "elsewhere")
    assert sorted(importance().index) == ["a", "b"]
    work.run()
    assert len(importance()) == 3
    assert "above 0" in work.refused("explain", "--time-limit", 0)
    earlier = {"old": {"type": "stored", "run": 2, "models": "tree"}, "linear": "ridge"}
    work.run(data={"drop": ["c"]}, models=earlier, folds=3, **MEAN)
    assert "old_tree, from another folder or on other columns" in work.refused("explain")
    work.train.loc[0, "a"] = 9
    assert "has changed since" in work.save().refused("explain")


def test_the_outputs_of_an_earlier_release_gain_oof(work):
    work.data().run(models=LINE, folds=2)
    manifest = work.text("outputs.json").replace('"oof.csv",', "")
    (work.output / "outputs.json").write_text(manifest)
    (work.output / "oof.csv").unlink()
    assert "Nothing has changed" not in work.run().err and len(work.read("oof")) == 240


def test_imported_predictions_get_their_segments(work):
    work.data(task="regression", rows=660)
    noise = np.random.default_rng(2).normal(size=600) * (1 + 4 * (work.train["c"] > 1))
    np.save("oof_a.npy", work.train["y"] + noise)
    work.run(data={"test": None}, models={"m": {"type": "files", "oof": "oof_a.npy"}})
    assert "came as predictions with no model" in work.refused("explain")
    assert json.loads(work.text("explanation.json"))["segments"][0]["column"] == "c"
    assert not (work.output / "importance.csv").exists()


def test_frames_objects_ordered_labels_and_a_custom_metric(work):
    def wrong(truth, predicted):
        return np.mean(truth != predicted)

    wrong.needs_labels = True
    data = {"train": table("multiclass"), "target": "y", "order": ["low", "mid", "top"]}
    models = {"own": {"type": LogisticRegression()}}
    config = {"data": data, "models": models, "metric": wrong, "folds": 2, "submit": "own"}
    ensemble_cli.run(config, quiet=True)
    found = explained(config=config)
    effect = found.effects["a"]["predicted y"]
    assert found.importance["column"][0] == "a" and found.importance["low"][0] > 0
    assert effect.is_monotonic_increasing and effect.iloc[0] < 0.5 < 1.5 < effect.iloc[-1]
    assert "importance" in repr(found)


def test_true_and_false_keep_their_words(work):
    frame = table("regression").assign(asleep=lambda rows: rows["c"] > 0.5)
    work.data(frame.assign(y=frame["y"] + 9 * frame["asleep"])).run(models={"linear": "ridge"})
    effect = ensemble_cli.explain(quiet=True).effects["asleep"].iloc[:, 0]
    assert effect["True"] - effect["False"] == pytest.approx(9, abs=0.8)


def test_an_earlier_model_is_not_given_a_column_that_is_now_derived_otherwise(work):
    work.data().run(models={"linear": "ridge"}, data={"derive": {"new": "a * b"}})
    models = {"old": {"type": "stored", "run": 1}, "linear": "ridge"}
    work.run(models=models, data={"derive": {"new": "a * b"}}, submit="old_linear")
    work.cli("explain")
    work.run(models=models, data={"derive": {"new": "a * c"}}, submit="old_linear")
    assert "on other columns" in work.refused("explain")
