"""What earlier formats stored opens whole. The archives in `released` must never be made again."""

import io
import json
import os
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from helpers import ROOT

from ensemble_cli.features.recipes import RECIPES
from ensemble_cli.models import MODEL_TYPES
from ensemble_cli.store import archives, migrations, plain
from ensemble_cli.store.fits import Store

CONFIGS = ["binary", "multiclass", "regression", "own"]

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def unpacked(work, name):
    with tarfile.open(ROOT / f"tests/store/released/{name}.tar.xz") as archive:
        archive.extractall(work.folder, filter="data")
    return work


@pytest.fixture
def old(work):
    return unpacked(work, "format_1_every_type")


def assert_predicts_its_submission(work, config, *options):
    work.cli("predict", "test.csv", "--config", f"{config}.yaml", *options)
    submitted = pd.read_csv(f"runs/{config}/history/0001/submission.csv")
    pd.testing.assert_frame_equal(pd.read_csv("predictions.csv"), submitted, rtol=1e-6)


def formats():
    files = Path("runs/store").glob("fits/*/*.model.zip")
    return {list(archives.read_files(file))[-1] for file in files}


def recalling(config, **more):
    settings = yaml.safe_load(Path(f"{config}.yaml").read_text())
    models = {"old": {"type": "stored", "run": 1, "output": f"runs/{config}"}}
    settings |= {"models": models, "ensembles": {}, "submit": "best"}
    settings["data"] |= more
    Path("again.yaml").write_text(yaml.safe_dump(settings))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("config", CONFIGS)
def test_predict_history_and_stored_work(work, config, version):
    unpacked(work, f"format_{version}_every_type")
    assert json.loads(work.cli("history", f"{config}.yaml", "--json").out)[0]["name"] == "top"
    trust = ["--trust"] if config == "own" else []
    if config == "own" and plain.PYTHON != "3.11":
        assert (
            "stored by Python 3.11"
            in work.cli("predict", "test.csv", "--config", "own.yaml", status=1).err
        )
        return
    for _ in range(2):
        assert_predicts_its_submission(work, config)
    pd.read_csv("test.csv", dtype=str)[3:].to_csv("fewer.csv", index=False)
    recalling(config, test="fewer.csv")
    work.cli("run", "again.yaml", *trust)
    now, then = (pd.read_csv(f"runs/{name}/meta_test.csv") for name in ("again", config))
    now.columns = now.columns.str.removeprefix("old_")
    np.testing.assert_allclose(now[then.columns], then[3:], rtol=1e-6)


def test_the_stores_hold_every_type_and_recipe_of_their_day(old):
    configs = (yaml.safe_load(Path(f"{name}.yaml").read_text()) for name in CONFIGS[:3])
    models = [model for config in configs for model in config["models"].values()]
    types, recipes = {m["type"] for m in models}, {f for m in models for f in m.get("features", ())}
    assert len(types & MODEL_TYPES.keys()) == 18 and len(recipes & RECIPES.keys()) == 9


def test_models_are_converted_once_and_then_hold_no_pickle(old, monkeypatch):
    assert_predicts_its_submission(old, "binary")
    assert json.loads(Path("runs/store/store.json").read_text()) == {"format": 2}
    monkeypatch.setattr(migrations, "_Unpickler", None)
    monkeypatch.setattr(pickle, "loads", None)
    assert_predicts_its_submission(old, "binary")


@pytest.mark.parametrize("config", CONFIGS[:2])
def test_blend_takes_the_old_fits_and_unpickles_nothing(old, config, monkeypatch):
    before = pd.read_csv(f"runs/{config}/meta_train.csv")
    monkeypatch.setattr(migrations, "_Unpickler", None)
    monkeypatch.setattr(archives, "unpack", None)
    old.cli("blend", f"{config}.yaml")
    pd.testing.assert_frame_equal(pd.read_csv(f"runs/{config}/meta_train.csv"), before)
    assert old.fits == 0


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_migration_loses_nothing(old, monkeypatch, error):
    replaced, replace = [], Path.replace

    def failing(self, target):
        if str(target).endswith(".model.zip") and (replaced.append(1) or len(replaced) > 5):
            raise error
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        status = 0 if isinstance(error, OSError) else 130
        old.cli("predict", "test.csv", "--config", "binary.yaml", "--jobs", 1, status=status)
    assert formats() == {"model.json", "model.pkl.zst"}
    assert_predicts_its_submission(old, "binary")


def test_an_old_class_of_the_users_needs_consent_and_its_python(old):
    config = Path("own.yaml").read_text()
    Path("own.yaml").write_text(config.replace("own.Mine", "ridge"))
    assert "--trust" in old.refused("predict", "test.csv", "--config", "own.yaml")
    record = Path("runs/own/history/0001/run.json")
    record.write_text(record.read_text().replace('"python": "3.11', '"python": "3.9'))
    reply = old.cli("predict", "test.csv", "--config", "own.yaml", "--trust", status=1)
    assert "stored by Python 3.9" in reply.err


def test_an_old_pickle_cannot_run_code_in_a_built_in_models_name(old):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    key = json.loads(Path("runs/binary/run.json").read_text())["members"][0]["parts"][0]["key"]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model.pkl.zst", pa.compress(pickle.dumps(Trap()), "zstd", True))
    Store(Path("runs/store")).put_model(key, buffer.getvalue())
    assert "--trust" in old.refused("predict", "test.csv", "--config", "binary.yaml")
    assert not Path("sprung").exists()


def test_an_export_of_format_2_opens(work):
    unpacked(work, "format_2_every_type").cli("predict", "test.csv", "--model", "model.ensemble")
    submitted = pd.read_csv("runs/regression/submission.csv")
    pd.testing.assert_frame_equal(pd.read_csv("predictions.csv"), submitted, rtol=1e-6)
