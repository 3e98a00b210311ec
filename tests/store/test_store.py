"""Nothing is trained twice, and nothing stale is ever served."""

import io
import json
import pickle
import shutil
import zipfile

import pandas as pd
import pytest
from helpers import ROOT, THREE

from ensemble_cli import usercode
from ensemble_cli.store import archives
from ensemble_cli.store.fits import Store

OWN_MODULE = """
from sklearn.linear_model import LogisticRegression
from own_settings import C

class Mine(LogisticRegression):
    def fit(self, x, y):
        self.C = C
        return super().fit(x, y)

class Doubled:
    def fit(self, frame, y):
        return self
    def transform(self, frame):
        return frame[["a"]].rename(columns={"a": "a2"}) ** 2
"""


@pytest.fixture
def trained(work):
    work.data().run(models=THREE)
    assert work.fits == 15
    return work


def test_names_order_place_and_other_configs_cost_nothing(trained, tmp_path_factory, monkeypatch):
    before = trained.text()
    assert "Nothing has changed" in trained.run().err and not trained.jobs
    trained.run(models={f"new_{name}": spec for name, spec in reversed(THREE.items())})
    assert trained.fits == 0
    trained.config("second.yaml", models={"x": THREE["lgbm"]}).run("second.yaml")
    assert trained.fits == 0
    moved = shutil.copytree(
        trained.config(models=THREE).folder, tmp_path_factory.mktemp("new") / "x"
    )
    monkeypatch.chdir(moved)
    trained.run()
    assert trained.fits == 0 and (moved / "runs/config/submission.csv").read_text() == before


@pytest.mark.parametrize(
    ("options", "fits", "reason"),
    [
        (["--set", "models.lgbm.params.n_estimators=9"], 5, "its settings changed"),
        (["--set", "models.lgbm.features=counts"], 5, "its settings"),
        (["--set", "models.lgbm.seeds=2"], 5, "5 of its 10 fits are stored"),
        (["--set", "models.lgbm.refit=true"], 1, "5 of its 6 fits are stored"),
        (["--set", "folds.seed=1"], 15, "the folds changed"),
        (["--seed", "1"], 15, "the seed changed"),
        (["--set", "metric=logloss"], 0, "stored"),
    ],
)
def test_a_change_trains_only_what_it_touches(trained, options, fits, reason):
    assert reason in trained.run(*options).err
    assert trained.fits == fits


def test_changes_to_data_and_libraries(trained, monkeypatch):
    trained.train.loc[3, "a"] += 0.001
    assert "the columns that it reads changed" in trained.save().run().err and trained.fits == 15
    models = THREE | {"narrow": {"type": "ridge", "columns": ["a"]}}
    trained.run(models=models)
    trained.train["new"], trained.test["new"] = trained.train["a"] ** 2, trained.test["a"] ** 2
    trained.save().run()
    assert trained.fits == 15
    real = usercode.library_version
    monkeypatch.setattr(
        usercode, "library_version", lambda name: real(name) + "+1" * (name == "lightgbm")
    )
    assert "a library's version changed" in trained.run().err and trained.fits == 5


def test_a_new_test_file_costs_predictions_only(trained):
    expected = trained.read("meta_test")[10:].reset_index(drop=True)
    trained.test = trained.test[10:]
    assert "ensemble oof" in trained.save().refused("blend")
    trained.run()
    assert trained.fits == 0
    pd.testing.assert_frame_equal(trained.read("meta_test"), expected)


def test_editing_own_code_retrains_but_spares_stored_models(work):
    (work.folder / "own_models.py").write_text(OWN_MODULE)
    (work.folder / "own_settings.py").write_text("C = 1.000")
    models = {
        "mine": "own_models.Mine",
        "rich": {"type": "ridge", "features": ["own_models.Doubled"]},
    }
    work.data().run(models=models, submit="mine")
    before = work.text()
    (work.folder / "own_settings.py").write_text("C = 0.001")
    work.cli("predict", "test.csv")
    assert (work.folder / "predictions.csv").read_text() == before
    assert "its code changed" in work.run().err
    assert work.fits == 10 and work.text() != before


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:300] + b"xxxx" + b[304:]]
)
@pytest.mark.parametrize("pattern", ["", ".*"])
def test_a_damaged_entry_is_rebuilt(trained, damage, pattern):
    before, key = trained.text(), trained.record["members"][0]["parts"][2]["key"]
    [file] = trained.folder.glob(f"runs/store/fits/*/{key}{pattern}.npz")
    file.write_bytes(damage(file.read_bytes()))
    trained.run()
    assert len(trained.jobs) == 1 and trained.text() == before


def test_a_damaged_model_is_noticed_and_rebuilt(work):
    work.data().run(models={"m": THREE["lgbm"]})
    file = next(work.folder.glob("runs/store/fits/*/*.model.zip"))
    assert "0.lightgbm.txt" in zipfile.ZipFile(file).namelist()
    file.write_bytes(file.read_bytes()[:200] + b"xxxx" + file.read_bytes()[204:])
    assert "damaged" in work.cli("predict", "test.csv", status=1).err
    work.run()
    assert work.fits == 1
    work.cli("predict", "test.csv")


def test_blending_a_store_unpickles_nothing(trained, monkeypatch):
    for module, name in ((archives, "unpack"), (pickle, "load"), (pickle, "loads")):
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("ran stored code"))
    trained.config(models=THREE | {"old": {"type": "stored", "run": 1}}).cli("blend")
    assert "old_lgbm" in trained.metrics.index


def test_stored_models_come_back_whatever_changed(trained):
    before = trained.read("meta_test")["lgbm"]
    models = {"monday": {"type": "stored", "run": 1, "models": "lg*"}, "new": "logistic"}
    trained.test = trained.test[5:]
    trained.save().run(models=models, data={"drop": ["b"]}, submit="mean")
    assert trained.read("meta_test")["monday_lgbm"].tolist() == before[5:].tolist()
    trained.cli("predict", "test.csv")
    assert (trained.folder / "predictions.csv").read_text() == trained.text()
    assert "Made on other folds" in trained.run("--folds", 3).err
    trained.train.loc[0, "y"] ^= 1
    assert "other training rows or labels" in trained.save().refused()


def test_history_keeps_every_run(trained):
    first = trained.text()
    trained.run("--set", "models.lgbm.params.n_estimators=3", "--set", "submit=lgbm")
    trained.cli("history", "--run", 1, "--note", "[bold]first\x1b[2J", "--leaderboard", 0.8)
    runs = json.loads(trained.cli("history", "--json").out)
    assert (
        "lgbm.params.n_estimators: 15 -> 3" in runs[1]["changed"] and runs[0]["leaderboard"] == 0.8
    )
    assert (trained.folder / runs[0]["submission"]).read_text() == first != trained.text()
    assert "[bold]first\\x1b[2J" in trained.cli("history").out
    assert len(json.loads(trained.cli("history", "--models", "--json").out)) == 4
    assert "There is no run 9" in trained.refused("history", "--run", 9)


def test_clean_asks_and_spares_what_kept_runs_use(trained, monkeypatch):
    trained.config("other.yaml", models={"k": "knn"}).run("other.yaml")
    trained.run("--seed", 5)
    assert "use all of it" in trained.cli("clean").out
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "Nothing was removed" in trained.cli("clean", "--keep", 1).out
    with Store(trained.folder / "runs/store").in_use():
        assert "A run is using" in trained.refused("clean")
    trained.cli("clean", "--keep", 1, "--yes")
    for arguments, fits in ((["other.yaml"], 0), (["--seed", 5], 0), ([], 15)):
        trained.run(*arguments)
        assert trained.fits == fits


def test_no_output_of_an_earlier_run_is_left_behind(trained):
    (trained.output / "submissions" / "mine.csv").write_text("the user's own")
    trained.run(models={"linear": "ridge"})
    assert {file.name for file in trained.output.glob("submissions/*")} == {
        "linear.csv",
        "mine.csv",
    }
    (trained.output / "submission.csv").write_text("edited")
    trained.run()
    assert trained.text().startswith("id,y")


def test_without_kept_models_predict_says_so(work):
    work.data().run(models=THREE, keep_models=False)
    assert not list(work.folder.glob("runs/store/fits/*/*.zip"))
    assert "keep_models: true" in work.refused("predict", "test.csv")


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_store_of_format_1_opens_whole(work):
    """The archive was written by the first release, and must never be made again."""
    shutil.unpack_archive(ROOT / "tests/store/released/format_1.zip", work.folder)
    submitted, scores = work.text("history/0001/submission.csv"), work.metrics["score"]
    assert json.loads(work.cli("history", "--json").out)[0]["note"] == "the first format"
    work.cli("predict", "test.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("predictions.csv"), pd.read_csv(io.StringIO(submitted))
    )
    work.config(models={"old": {"type": "stored", "run": 1}}).cli("blend")
    for name in ("lgbm", "xgb", "cat", "trees", "net", "linear"):
        assert work.metrics["score"][f"old_{name}"] == pytest.approx(scores[name])


@pytest.mark.parametrize("file", ["runs/store/store.json", "runs/config/history/0001/run.json"])
def test_a_newer_format_is_refused(trained, file):
    (trained.folder / file).write_text('{"format": 99}')
    assert "newer release" in trained.refused()


def test_a_run_can_be_repeated_from_its_history(trained):
    trained.run(trained.output / "history/0001/resolved.yaml", "--output", "again")
    assert (
        not trained.jobs and (trained.folder / "again/submission.csv").read_text() == trained.text()
    )


def test_inputs_are_never_overwritten(trained):
    assert "also an input" in trained.refused("predict", "test.csv", "-o", "train.csv")
    shutil.copy(trained.output / "submission.csv", ".")
    assert "is an input" in trained.refused(
        data={"sample_submission": "submission.csv"}, output="."
    )


def test_settings_of_the_last_run_that_no_longer_apply(trained):
    trained.run("--set", "models.lgbm.params.num_leaves=5")
    trained.config(models={"tree": THREE["tree"]}).cli("predict", "test.csv")
    assert "no longer fits" in trained.cli("blend").err
    assert "no run of this config" in trained.refused("predict", "test.csv", data={"target": "a"})
