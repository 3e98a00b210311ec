"""Models are plain data, and reading them runs nothing that was not agreed to."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, THREE
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ensemble_cli.core.errors import RunError
from ensemble_cli.core.task import Task
from ensemble_cli.models.scikit import Estimator
from ensemble_cli.models.single import Constant
from ensemble_cli.store import archives, plain
from ensemble_cli.store.loading import explaining_refusals
from ensemble_cli.training import announcing, plan

OWN = "from sklearn.linear_model import LogisticRegression\nclass Mine(LogisticRegression): pass"
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.tuples(st.text()) | st.integers(), inner)
    ),
    max_leaves=10,
)


def reloaded(model, trusted=False):
    return archives.unpack(archives.read_files(archives.pack(model)), trusted)


@given(VALUES)
def test_values_come_back_as_they_were(value):
    assert repr(reloaded(Constant(value)).value) == repr(value)


@given(
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)),
    st.booleans(),
)
def test_arrays_come_back_as_they_were(array, transposed):
    array = array.T if transposed else array
    [_, back] = reloaded(Constant([np.ones(3, np.int8), array])).value
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert back.flags.writeable and back.flags.aligned and np.isfortran(back) == np.isfortran(array)


def test_a_pipeline_of_scikit_learns_own_parts_needs_no_trust():
    x = np.random.default_rng(0).normal(size=(40, 2))
    fitted = make_pipeline(StandardScaler(), GradientBoostingRegressor(n_estimators=3)).fit(
        x, x[:, 0]
    )
    back = reloaded(Estimator(fitted, Task("regression")))
    np.testing.assert_array_equal(back.predict(x, 1), fitted.predict(x))


@pytest.mark.parametrize(
    "name",
    [["os", "mkdir"], ["sklearn.datasets._base", "get_data_home"], ["sklearn.tree._tree", "np"]],
)
def test_a_forged_call_is_refused(name, tmp_path):
    files = archives.read_files(archives.pack(Constant(0)))
    index = json.loads(files["model.json"])
    call = {"call": [{"name": name}, {"tuple": [str(tmp_path / "sprung")]}, None]}
    index["documents"][index["root"]][1]["tag"][1]["value"] = call
    with pytest.raises(archives.DamagedModelError, match="unknown item"):
        archives.unpack(files | {"model.json": json.dumps(index).encode()}, trusted=True)
    assert not (tmp_path / "sprung").exists()


def test_models_load_after_modules_and_classes_are_renamed(work, tmp_path_factory):
    work.data(messy=True).run(models=THREE | {"net": "neural_net"}, submit="mean")
    copy = shutil.copytree(ROOT / "ensemble_cli", tmp_path_factory.mktemp("code") / "ensemble_cli")
    (copy / "features/encoding.py").rename(copy / "features/matrices.py")
    for file in copy.rglob("*.py"):
        text = file.read_text()
        renamed = text.replace("features.encoding", "features.matrices").replace(
            "Vocabulary", "Lexicon"
        )
        if renamed != text:
            file.write_text(renamed)
    command = [sys.executable, "-m", "ensemble_cli", "predict", work.folder / "test.csv"]
    subprocess.run(
        [*command, "--config", work.folder], cwd=copy.parent, check=True, capture_output=True
    )
    assert (copy.parent / "predictions.csv").read_text() == work.text()


def test_keys_do_not_depend_on_what_the_log_says(work, monkeypatch):
    work.data().run(models=THREE)
    monkeypatch.setattr(announcing, "_with_details", lambda *_: "this changed")
    assert "because this changed" in work.run("--set", "models.tree.params.max_depth=2").err
    assert work.fits == 5


@pytest.fixture
def own(work):
    Path("consented.py").write_text(OWN)
    work.data().run(models={"mine": "consented.Mine"})
    return work


def test_a_users_class_loads_if_their_config_names_it_or_by_flag(own):
    own.cli("predict", "test.csv")
    for models in ({"mine": "ridge"}, {"mine": "consented.Other"}):
        assert "--trust" in own.refused("predict", "test.csv", models=models)
    own.cli("predict", "test.csv", "--trust")
    assert Path("predictions.csv").read_text() == own.text()
    own.test = own.test[1:]
    assert "--trust" in own.save().refused(models={"old": {"type": "stored", "run": 1}})
    own.run("--trust")


def test_another_python_is_told_so_and_trains_that_class_again(own, monkeypatch):
    for module in (plain, plan):
        monkeypatch.setattr(module, "PYTHON", "3.99")
    assert "or train it again" in own.cli("predict", "test.csv", status=1).err
    own.run()
    assert own.fits == 5
    own.cli("predict", "test.csv")


def test_a_library_that_has_changed_is_not_taken_for_damage(monkeypatch):
    files = archives.read_files(archives.pack(Constant(StandardScaler().fit(np.eye(2)))))
    monkeypatch.setattr(StandardScaler, "__setstate__", lambda self, state, new: None)
    with pytest.raises(RunError, match="versions that it was trained"), explaining_refusals("m"):
        archives.unpack(files, trusted=False)


@pytest.mark.parametrize("kind", [RandomForestRegressor, GradientBoostingRegressor])
def test_trees_inside_an_estimator_are_rebuilt_as_they_were(kind):
    x = np.random.default_rng(0).normal(size=(50, 3))
    fitted = make_pipeline(StandardScaler(), kind(n_estimators=3)).fit(x, x[:, 0])
    np.testing.assert_array_equal(reloaded(Constant(fitted)).value.predict(x), fitted.predict(x))
