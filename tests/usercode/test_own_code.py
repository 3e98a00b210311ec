"""An edit to any module of the user's retrains, and leaves stored models as they were."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import table

import ensemble_cli
from ensemble_cli import usercode

MODEL = """
import importlib, os, sys
from pathlib import Path
{top}
class M:
    def fit(self, x, y):
        return self
    def predict(self, x):
        {inside}
        return x[:, 0] * 0 + helper.K
"""
LIB = "os.path.join(os.path.dirname(__file__), 'lib')"
WAYS = {
    "path": (f"sys.path.append({LIB})\nimport helper", "", "lib/helper.py"),
    "above": (
        "sys.path.insert(0, str(Path(__file__).parent.parent / 'common' / 'src'))\nimport helper",
        "",
        "../common/src/helper.py",
    ),
    "by_name": ("helper = importlib.import_module('helper')", "", "helper.py"),
    "computed": (
        "",
        "helper = importlib.import_module('lib.' + 'HELPER'.lower())",
        "lib/helper.py",
    ),
    "late": ("", "import helper", "helper.py"),
    "late_path": ("", f"sys.path.append({LIB}); import helper", "lib/helper.py"),
    "namespace": ("import lib.deep.helper", "helper = lib.deep.helper", "lib/deep/helper.py"),
    "late_namespace": ("", "from lib.deep import helper", "lib/deep/helper.py"),
    "file": (
        "import importlib.util\n"
        f"spec = importlib.util.spec_from_file_location('h', os.path.join({LIB}, 'helper.py'))\n"
        "helper = importlib.util.module_from_spec(spec)\nspec.loader.exec_module(helper)",
        "",
        "lib/helper.py",
    ),
}


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def restart(path=tuple(sys.path)):
    """As in a new process."""
    sys.path[:] = path
    usercode._added.clear()
    for name in [n for n in sys.modules if n.partition(".")[0] in ("mine", "helper", "lib")]:
        del sys.modules[name]


@pytest.fixture
def project(work, monkeypatch):
    work.folder = work.folder / "project"
    work.output = work.folder / "runs/config"
    work.folder.mkdir()
    monkeypatch.chdir(work.folder)
    restart()
    work.data(task="regression", rows=100).config(models={"m": "mine.M"}, ensembles={}, folds=2)
    yield work
    restart()


@pytest.mark.parametrize("way", WAYS)
def test_a_helper_is_followed(project, way):
    top, inside, helper = WAYS[way]
    put("mine.py", MODEL.format(top=top, inside=inside))
    put(helper, "K = 1.0")
    project.run()
    put(helper, "K = 0.25")
    restart()
    project.cli("predict", "test.csv")
    assert set(pd.read_csv("predictions.csv")["y"]) == {1.0}
    assert "its code changed" in project.run().err
    assert set(project.read("submission")["y"]) == {0.25}
    restart()
    assert "Nothing has changed" in project.run().err


@pytest.mark.parametrize("way", ["path", "above", "computed", "namespace"])
def test_a_machine_with_no_shared_disk_gets_the_helper(project, way, tmp_path_factory):
    top, inside, helper = WAYS[way]
    put("mine.py", MODEL.format(top=top, inside=inside))
    put(helper, "K = 7")
    far = tmp_path_factory.mktemp("far")
    for name, content in usercode.files_to_send("mine.M", project.folder).items():
        put(far / name, content.decode())
    script = "import mine, numpy; print(mine.M().predict(numpy.zeros((1, 1))))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=far) == b"[7.]\n"


def test_other_files_and_the_projects_place_do_not_count(project):
    put("mine.py", MODEL.format(top=WAYS["path"][0], inside=""))
    put("lib/helper.py", "K = 1")
    before = usercode.fingerprint("mine.M", project.folder)
    put("lib/other.py", "")
    moved = shutil.copytree(project.folder, project.folder.parent / "a" / "b")
    assert usercode.fingerprint("mine.M", moved) == before


def test_an_editable_install_with_a_finder_of_its_own(project, monkeypatch):
    class Finder:
        def find_spec(self, name, path=None, target=None):
            file = project.folder.parent / "source/helper.py"
            return importlib.util.spec_from_file_location(name, file) if name == "helper" else None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder()])
    put("mine.py", MODEL.format(top="import helper", inside=""))
    for k in (1.0, 0.25):
        put("../source/helper.py", f"K = {k}")
        project.run()
        assert set(project.read("submission")["y"]) == {k}


def test_the_helper_of_a_notebooks_class(project):
    notebook = {"__name__": "__main__"}
    exec(MODEL.format(top="", inside="import helper"), notebook)
    frame = table("regression", 50)
    config = {"data": {"train": frame, "test": frame.drop(columns="y"), "target": "y"}}
    config |= {"models": {"m": notebook["M"]()}, "ensembles": {}, "folds": 2}
    for k in (1.0, 0.25):
        put("helper.py", f"K = {k}")
        assert set(ensemble_cli.run(config, quiet=True).submission["y"]) == {k}


def test_the_helper_of_a_metric(project):
    top = WAYS["path"][0]
    put("mine.py", f"import os, sys\n{top}\ndef gap(y, p):\n    return helper.K * abs(y - p).sum()")
    scores = []
    for k in (1.0, 0.25):
        put("lib/helper.py", f"K = {k}")
        project.run(models={"m": "ridge"}, metric="mine.gap", ensembles={})
        scores.append(project.record["scores"]["m"])
    assert scores[1] == pytest.approx(scores[0] / 4) and not project.jobs


@pytest.mark.parametrize(
    ("code", "settings", "said"),
    [
        ("raise SystemExit(3)", {"models": {"m": "mine.M"}}, "exits with 3"),
        ("exit('no')", {"models": {"m": {"type": "ridge", "features": "mine.M"}}}, "with 'no'"),
        ("raise SystemExit", {"metric": "mine.M"}, "exits with None"),
        ("import os; os._exit(0)", {"metric": "mine.M"}, "exit status 0"),
        pytest.param(
            "import os; os.kill(os.getpid(), 11)",
            {"models": {"r": "ridge", "m": "mine.M"}},
            "models.m is 'mine.M', but its module ends Python with signal 11",
            marks=pytest.mark.processes,
        ),
    ],
)
def test_a_module_that_ends_python_is_named(project, code, settings, said):
    put("mine.py", code)
    assert said in project.refused(**settings)
