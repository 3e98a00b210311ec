"""`export`, `load`, and `predict` from a file, from an earlier run, or as probabilities."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import TASKS, THREE, table
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import ensemble_cli
from ensemble_cli.commands import export
from ensemble_cli.ensemble import fitted, slimming

MODELS = THREE | {
    "rich": {
        "type": "xgboost",
        "features": ["crosses", "counts", "target_encoding"],
        "params": {"n_estimators": 5},
        "seeds": 2,
    },
    "cat": {"type": "catboost", "params": {"iterations": 5}},
    "net": {"type": "neural_net", "params": {"epochs": 3}},
}
STACK = {"a": "mean", "top": {"rule": "stacking", "of": ["a", "net"], "passthrough": ["colour"]}}


def exported(work, *options):
    work.cli("export", "-o", "m.ensemble", *options)
    return ensemble_cli.load("m.ensemble")


@pytest.mark.parametrize("task", TASKS)
def test_one_file_gives_the_runs_own_test_predictions(work, task):
    work.data(task=task, messy=True).run(models=MODELS, ensembles=STACK, submit="top", folds=2)
    model, submission, text = exported(work), work.read("submission", index_col="id"), work.text()
    shutil.rmtree("runs"), Path("config.yaml").unlink(), Path("train.csv").unlink()
    work.cli("predict", "test.csv", "--model", "m.ensemble")
    assert Path("predictions.csv").read_text() == text
    test = pd.read_csv("test.csv")
    answer = model.predict if task == "regression" else model.predict_proba
    columns = slice(1, None) if task == "binary" else slice(None)
    for rows, count in (
        (test, 60),
        (test[test.columns[::-1]][:3], 3),
        (pa.Table.from_pandas(work.test), 60),
        (test.to_dict("records"), 60),
        (test.to_dict("records")[0], 1),
        (work.test.iloc[0], 1),
    ):
        made = np.reshape(answer(rows), (count, -1))
        np.testing.assert_allclose(np.asarray(made)[:, columns], submission[:count], rtol=1e-5)
    assert not [n for n in zipfile.ZipFile("m.ensemble").namelist() if "pickle" in n]
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(test), model.predict(test)
    )


def test_labels_keep_their_spelling_and_rows_their_index(work):
    work.data(task="multiclass").run(models=THREE, metric="f1_macro", submit="mean")
    model = exported(work)
    assert model.predict(work.test).tolist() == work.read("submission")["y"].tolist()
    shares = model.predict_proba(work.test)
    assert list(shares) == ["low", "mid", "top"] and shares.index.equals(work.test.index)


@pytest.fixture
def model(work):
    work.data(messy=True).run(models={"lgbm": THREE["lgbm"], "linear": "logistic"}, submit="mean")
    return exported(work)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    a=st.floats()
    | st.integers(-9, 9)
    | st.none()
    | st.booleans()
    | st.sampled_from(["1.5", "", "NA"]),
    colour=st.sampled_from(["red", " red ", "RED", "", None, np.nan, "mauve", 3, 2.0, True]),
)
def test_one_row_is_read_as_it_is_among_many(work, model, a, colour):
    row = pd.read_csv("test.csv").to_dict("records")[0] | {"a": a, "colour": colour}
    np.testing.assert_allclose(model.predict_proba(row), model.predict_proba([row] * 12)[:1])


def test_batches_change_nothing(work, model, monkeypatch):
    whole = model.predict_proba(work.test)
    monkeypatch.setattr(fitted, "_LEAST_BATCH", 7)
    monkeypatch.setattr(fitted, "_MOST_BATCH", 9)
    pd.testing.assert_frame_equal(model.predict_proba(work.test), whole)


def test_bad_rows_are_named(work, model):
    row = pd.read_csv("test.csv").to_dict("records")[0]
    for rows, said in (
        ({k: v for k, v in row.items() if k != "a"}, "no column 'a'"),
        (row | {"a": "tall"}, "column 'a' has 'tall'"),
        (row | {"when": "soon"}, "column 'when' has 'soon'"),
        ([], "no rows"),
        (np.ones((2, 6)), "no column names"),
        (7, "not a table"),
    ):
        with pytest.raises(ensemble_cli.InputError, match=said):
            model.predict(rows)
    with pytest.warns(UserWarning, match="'tall', not a number"):
        model.predict([row, row | {"a": "tall"}])


def test_a_damaged_a_newer_and_another_file_are_refused(work, model):
    whole = Path("m.ensemble").read_bytes()
    Path("cut").write_bytes(whole[:-50])
    Path("flipped").write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    with zipfile.ZipFile("m.ensemble") as old, zipfile.ZipFile("newer", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'{"format":2', b'{"format":3'))
    fit = next(Path("runs").rglob("*.model.zip"))
    for file, said in (
        *((name, "is damaged, or not from") for name in ("cut", "flipped", "train.csv", fit)),
        ("newer", "newer release"),
        ("absent", "No such file"),
    ):
        assert said in work.refused("predict", "test.csv", "--model", file)
    assert "also an input" in work.refused("export", "-o", "train.csv")
    assert "also an input" in work.refused(
        "predict", "test.csv", "--model", "m.ensemble", "-o", "m.ensemble"
    )


def test_an_own_class_travels_in_the_file_and_needs_trust(work):
    Path("shipped.py").write_text("from sklearn.linear_model import Ridge\nclass Mine(Ridge): pass")
    work.data(task="regression").run(models={"m": "shipped.Mine"})
    assert "only with --trust" in work.cli("export").out
    Path("shipped.py").unlink()
    assert "--trust" in work.refused("predict", "test.csv", "--model", "model.ensemble")
    with work.spawn("predict", "test.csv", "--model", "model.ensemble", "--trust") as process:
        assert process.wait() == 0
    assert Path("predictions.csv").read_text() == work.text()


def test_an_earlier_run(work):
    work.data().run(models=THREE, submit="tree")
    first = work.text()
    work.run(models=THREE, submit="mean"), work.cli("oof")
    work.cli("predict", "test.csv", "--run", 1)
    assert Path("predictions.csv").read_text() == first != work.text("history/0002/submission.csv")
    assert exported(work, "--run", 1).name == "tree"
    assert "submitted nothing" in work.refused("export", "--run", 3)


@pytest.mark.parametrize(
    ("metric", "rule"), [("f1", "mean"), ("accuracy", "majority"), ("auc", "rank_mean")]
)
def test_probabilities_under_any_metric(work, metric, rule):
    work.data().run(models=THREE, metric=metric, submit=rule)
    work.cli("predict", "test.csv", "--proba")
    mean = work.read("meta_test")[list(THREE)].mean(axis=1)
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["y"], mean)
    np.testing.assert_allclose(exported(work).predict_proba(work.test)[1], mean)


def test_a_quantity_has_no_probabilities(work):
    work.data(task="regression").run(models={"r": "ridge"})
    assert "no probabilities" in work.refused("predict", "test.csv", "--proba")


@pytest.fixture
def clock(monkeypatch):
    """In place of the machine's: each fit takes 1 ms, except that nearest neighbours take 50."""

    def cost(fit):
        return 50 if "KNeighbors" in repr(getattr(fit.estimator, "learner", "")) else 1

    def latency(ensemble, rows):
        ensemble.predict(rows[0])
        return 0.1 + sum(cost(fit) for model in ensemble.models.values() for fit in model.fits)

    for module in (slimming, export):
        monkeypatch.setattr(module, "latency", latency)
    monkeypatch.setattr(slimming, "_cost", lambda fit, frames: cost(fit))


def test_a_latency_that_the_whole_ensemble_meets_costs_nothing(work, clock):
    work.data().run(models=THREE, submit="mean")
    assert "costs no score" in work.cli("export", "--latency", 100).out and not work.jobs


@pytest.mark.parametrize("task", TASKS)
def test_a_latency_takes_few_refitted_members_and_says_the_cost(work, clock, task, monkeypatch):
    monkeypatch.setattr(slimming, "_WORTH_A_STUDENT", 9)
    work.data(task=task).run("--folds", 3, models=THREE | {"k": "knn"}, submit="mean")
    said = json.loads(work.cli("export", "--latency", 3, "--json").out)
    assert said["milliseconds"] <= 3 and said["full_score"] == work.record["scores"]["mean"]
    assert {job.split for job in work.jobs} == {None} and "linear" in said["models"]
    assert len(work.jobs) == len(said["models"]) <= 2
    assert said["score"] == pytest.approx(work.record["scores"]["linear"], rel=0.1)
    assert (
        "against the whole ensemble's" in work.cli("export", "--latency", 3).out and not work.jobs
    )
    assert "Allow" in work.cli("export", "--latency", 0.5, status=2).err


def test_a_student_stands_in_for_members_that_are_too_slow(work, clock):
    work.data(test_rows=300, rows=600).run(models={"k": "knn"}, folds=3)
    model = exported(work, "--latency", 5)
    assert list(model.models) == ["student"]
    assert (
        roc_auc_score(work.truth, model.predict_proba(work.test)[1])
        > roc_auc_score(work.truth, work.read("submission")["y"]) - 0.02
    )


def test_a_students_score_does_not_flatter_on_noise(work, clock):
    frame = table(rows=660).assign(y=np.random.default_rng(1).integers(2, size=660))
    work.data(frame).run(models={"k": {"type": "knn", "params": {"n_neighbors": 1}}}, folds=3)
    assert exported(work, "--latency", 5).about["score"] < 0.57


def test_a_latency_needs_the_runs_own_data(work, clock):
    work.data().run(models=THREE, submit="mean")
    work.train.loc[0, "a"] += 1
    assert "has changed since run 1" in work.save().refused("export", "--latency", 3)
    assert "above 0" in work.refused("export", "--latency", 0)


def test_a_programs_rows_are_not_guessed_at(work):
    days = pd.date_range("2024-01-01", periods=90)
    rows = pd.DataFrame({"x": np.linspace(-3, 3, 90), "day": days.strftime("%d/%m/%Y")})
    config = {"data": {"train": rows.assign(y=range(90)), "target": "y"}, "models": {"r": "ridge"}}
    ensemble_cli.run(config | {"task": "regression", "folds": 3}, quiet=True)
    model = ensemble_cli.export(config | {"task": "regression", "folds": 3})
    row = {"x": 1.5, "day": "23/02/2024"}
    assert ensemble_cli.predict(row, model=model)["y"][0] == model.predict(row)[0]
    for wrong, said in [
        (row | {"x": "1,500"}, "decimals or for thousands"),
        (row | {"day": "02/23/2024"}, "has the day first"),
        ([row, {"day": row["day"]}], "Row 2 has no 'x'"),
    ]:
        with pytest.raises(ensemble_cli.InputError, match=said):
            model.predict(wrong)


def test_a_runs_own_files_are_not_replaced(work, model):
    assert "would be lost" in work.refused("export", "-o", "runs/config/submission.csv")
    kept = next(Path("runs/config/history").rglob("submission.csv"))
    assert "would be lost" in work.refused("predict", "test.csv", "-o", kept)
