"""The reason given for training a model again is the true one, and no other."""

import json
import shutil

import pytest
from helpers import table

from ensemble_cli import usercode
from ensemble_cli.ensemble import record
from ensemble_cli.training import keys

TREE = {"type": "decision_tree", "params": {"max_depth": 2}}
OWN = "from sklearn.tree import DecisionTreeClassifier\nclass Tree(DecisionTreeClassifier): pass\n"


def reason(work, *options, models=None, **settings):
    reply = work.save().config(models=models or {"m": TREE}, folds=2, **settings)
    lines = reply.cli("oof", *options).err.splitlines()
    own = (line.partition(": ")[2] for line in lines if line.startswith(("m:", "m, ")))
    return next(own, "").removeprefix("trains again because ").removesuffix(".")


def changed(work):
    return json.loads(work.cli("history", "--json").out)[-1]["changed"]


@pytest.fixture
def ready(work):
    work.data(table(rows=160).assign(kind=lambda f: f["id"].mod(3).map("xyz".__getitem__), w=1))
    table(rows=20, seed=1).assign(kind="new", w=1).to_csv("extra.csv", index=False)
    assert reason(work, data={"drop": "w"}) == ""
    return work


def upgrade(monkeypatch, library):
    real = usercode.library_version
    monkeypatch.setattr(usercode, "library_version", lambda n: real(n) + "+1" * (n == library))
    return f"a library's version changed ({library} {real(library)} -> {real(library)}+1)"


def test_extra_rows(ready):
    data = {"drop": "w", "extra": "extra.csv"}
    assert reason(ready, data=data) == "the extra rows changed (0 -> 20)"
    assert changed(ready) == "data.extra: default -> [extra.csv]; the extra rows changed (0 -> 20)"
    table(rows=20, seed=1).assign(kind="new", w=1, c=0.5).to_csv("extra.csv", index=False)
    assert reason(ready, data=data) == "the extra rows changed"
    assert reason(ready, data={"drop": "w"}) == ""  # the store still has those fits


def test_weights_labels_columns_and_rows(ready):
    assert reason(ready, data={"weight": "w"}) == "the weights changed"
    ready.train.loc[:5, "y"] ^= 1
    assert reason(ready, data={"weight": "w"}) == changed(ready) == "the labels changed"
    ready.train["a"] *= 2
    ready.train["d"] = ready.test["d"] = 1.5
    assert reason(ready, data={"weight": "w", "drop": "b"}) == (
        "the columns that it reads changed "
        "(added column d, removed column b, new values in column a)"
    )
    ready.train = ready.train[::-1]
    assert reason(ready, data={"weight": "w", "drop": "b"}) == "the training rows changed"
    ready.train = ready.train[3:]
    assert reason(ready, data={"weight": "w", "drop": "b"}).endswith("rows changed (100 -> 97)")


def test_another_recipe_or_type_is_no_upgrade(ready):
    models, data = {"m": TREE | {"features": "counts"}}, {"drop": "w"}
    assert reason(ready, models=models, data=data) == (
        "its settings changed (features: default -> [counts])"
    )
    assert "library" not in reason(ready, models={"m": "lightgbm"}, data=data)


def test_several_at_once_and_across_runs(ready, monkeypatch):
    reason(ready, models={"other": "ridge"}, data={"drop": "w", "extra": "extra.csv"})
    library = upgrade(monkeypatch, "scikit-learn")
    options = "--seed", 1, "--set", "folds.seed=7", "--set", "models.m.params.max_depth=3"
    assert reason(ready, *options, data={"drop": "w", "extra": "extra.csv"}) == (
        "the extra rows changed (0 -> 20), the folds changed (2 -> {count: 2, seed: 7}), "
        f"its settings changed (params.max_depth: 2 -> 3), {library}, the seed changed"
    )


def test_an_upgrade_that_only_blend_has_seen(ready, monkeypatch):
    library = upgrade(monkeypatch, "numpy")
    ready.cli("blend")
    assert reason(ready, data={"drop": "w"}) == library


def test_a_release_own_code_and_a_lost_store(ready, monkeypatch):
    for module in (keys, record):
        monkeypatch.setattr(module, "TRAINING_VERSION", keys.TRAINING_VERSION + 100)
    assert reason(ready, data={"drop": "w"}) == "this release of ensemble trains it differently"
    (ready.folder / "mine.py").write_text(OWN)
    assert reason(ready, models={"m": "mine.Tree"}).count("code") == 0
    (ready.folder / "mine.py").write_text(OWN + "DEPTH = 3\n")
    assert reason(ready, models={"m": "mine.Tree"}).startswith("its code changed (mine.Tree")
    assert changed(ready) == "the code of m changed"
    shutil.rmtree("runs/store")
    assert reason(ready, models={"m": "mine.Tree"}, keep_models=False).endswith("in the store")
    assert reason(ready, models={"m": "mine.Tree"}).endswith("but not its models")


def test_models_with_one_reason_share_a_line(work):
    work.data(rows=120).run(models=dict.fromkeys("mn", "ridge"), ensembles={}, folds=2)
    assert "m, n (each): trains again because the seed changed.\n" in work.run("--seed", 3).err


def test_any_other_ingredient_is_named_by_its_key(ready, monkeypatch):
    real = keys.ingredients
    monkeypatch.setattr(keys, "ingredients", lambda *given: real(*given) | {"teacher": "x"})
    assert reason(ready, data={"drop": "w"}) == "its teacher changed"
