"""The Python API, as notebooks and scripts use it."""

import os
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import THREE
from nbclient import NotebookClient
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ensemble_cli

SCRIPT = """
import ensemble_cli, pandas as pd
from sklearn.linear_model import LogisticRegression

class Mine(LogisticRegression):
    pass

train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
data = {"train": train, "test": test, "target": "y"}
config = {"data": data, "models": {"mine": Mine(), "r": "ridge"}}
result = ensemble_cli.run(config)
pd.testing.assert_frame_equal(ensemble_cli.predict(test, config), result.submission)
print("rows:", len(result.submission))
"""


def test_dataframes_give_the_result_of_files(work):
    work.data(messy=True).run(models=THREE)
    data = {"train": work.train, "test": work.test, "target": "y"}
    config = {"data": data, "models": THREE, "output": "from_frames"}
    work.jobs.clear()
    assert ensemble_cli.oof(config, quiet=True).submission is None and not work.jobs
    result = ensemble_cli.blend(config, quiet=True)
    pd.testing.assert_frame_equal(result.submission, work.read("submission"))
    pd.testing.assert_frame_equal(result.meta_train, work.read("meta_train"))
    assert (
        result.submitted in repr(result) and result.score == work.record["scores"][result.submitted]
    )
    with pytest.raises(ensemble_cli.InputError, match="Did you mean 'y'"):
        ensemble_cli.run({"data": data | {"target": "yy"}})


def test_estimator_objects_are_stored_by_their_settings(work):
    def run(strength):
        pipeline = make_pipeline(
            make_column_transformer(("passthrough", ["a"])), LogisticRegression(C=strength)
        )
        work.jobs.clear()
        data = {"train": work.train, "target": "y"}
        return ensemble_cli.oof(
            {"data": data, "models": {"p": {"type": pipeline, "features": "frame"}}}
        )

    work.data(messy=True)
    first = run(1.0)
    assert run(1.0).meta_train.equals(first.meta_train) and not work.jobs
    assert not np.allclose(run(0.01).meta_train["p"], first.meta_train["p"])


def test_a_read_only_input_folder_is_left_alone(work, tmp_path_factory, monkeypatch):
    work.data().config(models=THREE)
    monkeypatch.chdir(here := tmp_path_factory.mktemp("working"))
    access = os.access  # root may write anywhere, so the permission is simulated
    monkeypatch.setattr(
        os, "access", lambda path, mode, **k: path != work.folder and access(path, mode, **k)
    )
    assert ensemble_cli.run(work.folder / "config.yaml").output == here / "runs" / "config"
    assert {file.name for file in work.folder.iterdir()} == {"config.yaml", "train.csv", "test.csv"}


def test_a_script_needs_no_main_guard(work):
    (work.data().folder / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout == "rows: 60\n", done.stderr


def test_a_real_kernel(work, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(work.data().folder))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SCRIPT)])
    NotebookClient(notebook, timeout=120).execute()
    assert "rows: 60" in "".join(output.get("text", "") for output in notebook.cells[0].outputs)
