"""A teammate's runs and meta-features, and the one rule for members on other folds."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, Workspace, table

import ensemble_cli
from ensemble_cli.core.files import file_digest
from ensemble_cli.store import archives

TREE = {"type": "decision_tree", "params": {"max_depth": 3}}
OWN = "from sklearn.tree import DecisionTreeClassifier\nclass Tree(DecisionTreeClassifier): pass\n"
ANNA = {"type": "stored", "run": 1, "output": "anna"}


def teammate(work, models, change=lambda rows: rows, **settings):
    """Runs in another folder, which is then moved to `anna`. Gives its meta-features."""
    (folder := work.folder / "laptop").mkdir()
    (folder / "mine.py").write_text(OWN)
    theirs = Workspace(folder, work.capsys, work.jobs)
    theirs.train, theirs.test = change(work.train), change(work.test)
    theirs.save().config(models=models, **{"folds": {"count": 3, "seed": 1}} | settings)
    work.cli("oof", folder)
    sys.modules.pop("mine", None)
    tables = [theirs.read(f"meta_{side}", index_col=0).sort_index() for side in ("train", "test")]
    folder.rename(work.folder / "anna")
    return tables


def contents(folder):
    return {path: path.is_file() and file_digest(path) for path in Path(folder).rglob("*")}


def shuffled(rows):
    return rows.sample(frac=1, random_state=0)


def test_a_teammates_run_is_taken_as_it_is(work, monkeypatch):
    work.data()
    tables = teammate(work, {"own": "mine.Tree", "tree": TREE}, lambda f: shuffled(f).assign(d=1))
    before = contents("anna")
    monkeypatch.setattr(archives, "unpack", lambda *_: pytest.fail("loaded a model"))
    work.run(models={"anna": ANNA, "r": "ridge"}, folds=4, ensembles={"linear": "linear"})
    for side, theirs in zip(("train", "test"), tables, strict=True):
        ours = work.read(f"meta_{side}")[["anna_own", "anna_tree"]]
        np.testing.assert_array_equal(ours, theirs[["own", "tree"]])
    assert "anna_tree" in set(work.read("weights").query("ensemble == 'linear'")["member"])
    submitted = work.text()
    work.cli("clean", "--keep", 1, "--yes")
    work.cli("blend")
    work.run(work.output / "history/0001/resolved.yaml", "--output", "again")
    assert Path("again/submission.csv").read_text() == work.text() == submitted
    assert contents("anna") == before and "mine" not in sys.modules


def test_their_plain_models_predict_and_their_code_does_not(work):
    _, on_test = teammate(work.data(), {"own": "mine.Tree", "tree": TREE})
    before = contents("anna")
    Path("mine.py").write_text(OWN)  # the user's own class has the same name
    work.run(models={"anna": ANNA, "m": "mine.Tree"}, ensembles={}, submit="anna_own")
    assert "--trust" in work.refused("predict", "test.csv")
    work.test = work.test.assign(id=work.test["id"].to_numpy()[::-1])  # other rows, the same ids
    message = work.save().refused("run", "--trust")
    assert "would run its code" in message and "test.csv as data.test" in message
    work.run(models={"anna": ANNA | {"models": "tree"}})
    np.testing.assert_allclose(work.read("meta_test")["anna_tree"], on_test["tree"])
    work.cli("export")
    work.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == work.text() and contents("anna") == before
    assert "from elsewhere" in work.refused(models={"old": {"type": "stored", "run": 2}})
    shutil.rmtree("anna")
    assert "no longer there" in work.refused("predict", "test.csv")
    assert len(ensemble_cli.load("model.ensemble").predict(work.test)) == 60


def test_only_their_runs_folder_and_what_it_may_lack(work):
    teammate(work.data(), {"tree": TREE}, lambda rows: rows[3:].assign(d=rows["a"] ** 2)[-237:])
    Path("anna/runs").rename("theirs")
    models = {"anna": ANNA | {"output": "theirs"}}
    assert "lacks 3 ids of train.csv" in work.refused(models=models)
    work.train = work.train[5:]
    assert "has no column 'd'" in work.save().refused()
    work.test = work.test[10:]
    work.save().run()
    assert len(work.read("submission")) == 50
    work.train.loc[7, "y"] ^= 1
    assert "has the id 7" in work.save().refused()
    work.train.loc[7, "y"] ^= 1
    shutil.rmtree("theirs/store")
    assert "`runs/store` too" in work.save().refused()
    shutil.copytree("theirs/config", "theirs/big")
    assert "Name one of them: big, config" in work.refused()
    assert "There is no folder" in work.refused(models={"anna": ANNA | {"output": "nowhere"}})


def test_a_teammates_store_of_the_first_format_is_not_converted(work):
    shutil.unpack_archive(ROOT / "tests/store/released/format_1.zip", "anna")
    before = contents("anna")
    shutil.copy("anna/train.csv", ".")
    pd.read_csv("anna/test.csv")[2:].to_csv("test.csv", index=False)
    work.run(models={"anna": ANNA | {"models": "lgbm"}})
    assert work.read("meta_test")["anna_lgbm"].std() > 0 and contents("anna") == before


@pytest.mark.parametrize(
    ("task", "kind"),
    [("binary", "csv"), ("multiclass", "csv"), ("regression", "parquet"), ("several", "parquet")],
)
def test_meta_features_give_a_member_for_each_model(work, task, kind):
    work.data(task="binary" if task == "several" else task)
    data = {"target": ["y", "z"]} if task == "several" else {}
    work.train = work.train.assign(**{"z": (work.train["b"] > 0).astype(int)} if data else {})
    models = {"m_0": "decision_tree", "m_1": "ridge"}
    settings = {"data": data, "folds": 3, "ensembles": {}}
    work.save().config("a.yaml", models=models, meta_format=kind, **settings)
    theirs = ensemble_cli.oof("a.yaml", quiet=True)
    files = {
        "type": "files",
        "oof": f"runs/a/meta_train.{kind}",
        "test": f"runs/a/meta_test.{kind}",
    }
    assert "other folds" not in work.run(models={"a": files}, **settings).err
    assert work.metrics["score"].to_dict() == pytest.approx(
        dict(zip(("a_m_0", "a_m_1"), theirs.metrics["score"], strict=True))
    )
    np.testing.assert_allclose(work.read("meta_test"), theirs.meta_test)
    work.run(models={"a": files | {"models": "*1"}}, **settings)
    assert list(work.metrics.index) == ["a_m_1"]


def test_meta_features_are_checked(work):
    train, test = teammate(work.data(), {"one": "ridge", "two": TREE}, shuffled)
    files = {"type": "files", "oof": "oof.csv", "test": "pred.csv"}
    train.to_csv("oof.csv")
    test.drop(columns="two").to_csv("pred.csv")
    assert "pred.csv lacks the columns of two" in work.refused(models={"a": files})
    assert "Did you mean 'one'" in work.refused(models={"a": files | {"models": "ones"}})
    train.assign(y=1 - train["y"]).to_csv("oof.csv")
    assert "unlike the training file" in work.refused()
    for side, name in ((train, "oof"), (test, "pred")):  # one model, with a column for each class
        side.assign(p_0=1 - side["two"], p_1=side["two"]).drop(columns=["one", "two"]).to_csv(
            f"{name}.csv"
        )
    pd.read_csv("oof.csv").assign(target=lambda f: f["y"]).to_csv("oof.csv", index=False)
    work.run(models={"a": files})
    assert list(work.metrics.query("kind == 'model'").index) == ["a"]


def in_every_format(work):
    train, test = (pd.read_csv(f"anna/runs/config/meta_{side}.csv") for side in ("train", "test"))
    train.drop(columns="fold").to_csv("bare.csv", index=False)
    np.save("oof.npy", train["m"])
    np.save("test.npy", test["m"])
    files = {"type": "files", "test": "anna/runs/config/meta_test.csv"}
    return {
        "stored": ANNA,
        "with folds": files | {"oof": "anna/runs/config/meta_train.csv"},
        "without": files | {"oof": "bare.csv"},
        "array": files | {"oof": "oof.npy", "test": "test.npy"},
    }


def test_every_format_gets_the_same_rule(work):
    work.data(task="regression")
    teammate(work, {"m": {"type": "ridge", "params": {"alpha": 200}}})
    own = {"type": "ridge", "columns": ["c"]}
    rules = {"stack": "stacking", "free": {"rule": "linear", "nonnegative": False}}
    rules["climb"] = "hill_climb"
    formats, scores = in_every_format(work), []
    for member in formats.values():
        reply = work.run(models={"anna": member, "own": own}, ensembles=rules, folds=3)
        scores.append(work.metrics["score"].to_numpy())
        assert "Made on other folds" in reply.err and work.record["submitted"] not in (
            "stack",
            "free",
        )
        assert work.metrics["score"].idxmin() in ("stack", "free")
    np.testing.assert_allclose(scores, [scores[0]] * 4, rtol=1e-6)
    work.run("--set", "submit=stack")
    assert "may flatter" in json.loads(work.cli("compare", "--json").out)["notes"][0]
    work.run("--set", "models.anna.same_folds=true")
    assert work.record["submitted"] in ("stack", "free")


@pytest.mark.parametrize("whole", [True, False])
def test_other_folds_count_under_groups_only_if_they_keep_them_whole(work, whole):
    work.data(table().assign(shop=lambda f: f["id"] // 6))
    teammate(work, {"m": "logistic"}, folds={"count": 4} | ({"group": "shop"} if whole else {}))
    weak, folds = {"type": "logistic", "columns": ["c"]}, {"count": 2, "group": "shop"}
    for name, member in in_every_format(work).items():
        work.run(models={"anna": member, "own": weak}, folds=folds, ensembles={})
        is_shown = whole and name in ("stored", "with folds")
        assert work.record["submitted"].startswith("anna") == is_shown


def test_time_folds_count_only_if_they_are_the_same(work):
    work.data(table().assign(day=lambda f: f["id"]))
    teammate(work, {"m": "logistic", "t": TREE}, folds={"count": 3, "time": "day"})
    formats = in_every_format(work)
    models = {"s": formats["stored"], "f": formats["with folds"]}
    reply = work.run(models=models, folds={"count": 3, "time": "day"}, ensembles={})
    assert "Made on" not in reply.err
    assert work.metrics["score"]["s_t"] == pytest.approx(work.metrics["score"]["f_t"])
    assert "may mix groups or times" in work.run("--folds", 2).err
