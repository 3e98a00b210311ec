"""Nothing of the user's is lost: output folders, copied projects, `clean` and damage."""

import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, THREE

from ensemble_cli.store import archives

TWO = {"models": {"linear": "ridge", "tree": THREE["tree"]}, "ensembles": {"m": "mean"}, "folds": 2}
STACK = TWO | {"ensembles": {"s": "stacking"}, "submit": "s"}


@pytest.fixture
def ready(work):
    return work.data(rows=160).config(**TWO)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def enter_copy(work, tmp_path_factory, monkeypatch):
    """With new times on every file."""
    copy = tmp_path_factory.mktemp("elsewhere") / "copy"
    monkeypatch.chdir(shutil.copytree(work.folder, copy, copy_function=shutil.copy))
    return copy


def models(work):
    return sorted(work.folder.glob("runs/store/fits/*/*.model.zip"))


@pytest.mark.parametrize(
    "name",
    [
        *("submission.csv", "report.html", "run.json", "outputs.json", "resolved.yaml"),
        *("submissions", "submissions/tree.csv", "history", "history/0001/run.json"),
    ],
)
def test_a_folder_with_the_users_files_is_refused(ready, name):
    put(name, "{}")
    assert "which no run wrote" in ready.refused("run", "--output", ".")
    assert Path(name).read_text() == "{}"


def test_files_that_do_not_clash_stay_where_they_are(ready):
    names = [".lock", ".unfinished/a", "history/notes.txt", "submissions/best.csv"]
    for name in names:
        put(name)
    ready.run("--output", ".")
    manifest = json.loads(Path("outputs.json").read_text())
    manifest["files"] |= {name: [4, Path(name).stat().st_mtime_ns] for name in names}
    put("outputs.json", json.dumps(manifest))
    ready.run("--output", ".", "--set", "submit=tree")
    assert list(contents("submissions").values()).count(b"mine") == 1
    assert [Path(name).read_text() for name in names[:3]] == ["mine"] * 3


def test_edited_outputs_are_set_aside(ready):
    ready.run()
    before = ready.text()
    put("outside.html")
    put(ready.output / "submission.csv", before.replace("id", "ID"))
    put(ready.output / "submissions/new.csv")
    (ready.output / "report.html").symlink_to(ready.folder / "outside.html")
    reply = ready.run(**TWO | {"ensembles": {"m": "mean", "new": "median"}, "submit": "m"})
    assert "kept as submission.kept-1.csv" in reply.err and ready.text().startswith("id,")
    assert ready.text("submission.kept-1.csv") == before.replace("id", "ID")
    assert ready.text("submissions/new.kept-1.csv") == ready.text("report.kept-1.html") == "mine"


def test_the_only_copy_of_a_submission_outlives_a_failed_run(ready):
    ready.run()
    before = ready.text()
    put("fails.py", "class M:\n    def fit(self, x, y): 1 / 0\n    def predict(self, x): ...")
    failing = ["run", "--set", "models={f: {type: fails.M}}", "--set", "ensembles="]
    shutil.rmtree(ready.output / "history")
    ready.cli(*failing, status=1)
    assert ready.text("submission.kept-1.csv") == before
    ready.run()
    assert "history/0001/submission.csv" in ready.cli(*failing, status=1).err
    assert ready.text("history/0001/submission.csv") == before


@pytest.mark.parametrize("step", ["outputs.json", "metrics.csv", "run.json"])
@pytest.mark.parametrize("options", [[], ["--set", "submit=tree"]])
def test_a_run_stopped_while_publishing_still_knows_its_files(ready, monkeypatch, step, options):
    def stopping(self, target, replace=Path.replace):
        if target == ready.output / step:
            raise OSError(5, "stopped")
        return replace(self, target)

    ready.run()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        ready.cli("run", *options, status=0 if step == "metrics.csv" and not options else 1)
    ready.run("--set", "submit=linear")
    assert not list(ready.output.rglob("*.kept-*"))


def test_an_output_folder_of_the_first_release_is_ours_in_a_copy(work):
    shutil.unpack_archive(ROOT / "tests/store/released/format_1.zip", work.folder)
    edited = work.text().replace("id", "ID")
    put(work.output / "submission.csv", edited)
    work.run(**TWO)
    assert {file.name: file.read_text() for file in work.output.rglob("*.kept-*")} == {
        "submission.kept-1.csv": edited
    }


@pytest.mark.parametrize("first_release", [False, True])
def test_a_copy_uses_its_own_folders(ready, tmp_path_factory, monkeypatch, first_release):
    ready.run("--output", "out")
    if first_release:
        [last] = Path("runs/store/last").iterdir()
        put(last, json.dumps({"options": json.loads(last.read_text())["options"]}))
        shutil.rmtree("runs/store/claims")
        put("runs/store/outputs/0.json", json.dumps(["../../out", str(ready.folder / "out")]))
    original = contents(ready.folder)
    copy = enter_copy(ready, tmp_path_factory, monkeypatch)
    assert "Nothing has changed" in ready.cli("blend").err
    ready.cli("blend", "--set", "submit=tree")
    assert "tree of run 3" in ready.cli("predict", "test.csv").err
    listed = json.loads(ready.cli("history", "--models", "--json").out)
    assert {row["output"] for row in listed} == {str(copy / "out")}
    ready.run("out/resolved.yaml", "--seed", 1)
    ready.cli("clean", "--keep", 1, "--yes")
    assert contents(ready.folder) == original and not list(copy.rglob("*.kept-*"))


def test_an_output_outside_is_taken_over_only_by_its_own_project(
    ready, tmp_path_factory, monkeypatch
):
    outside = tmp_path_factory.mktemp("outside")
    ready.cli("oof", "--output", outside)
    ready.cli("blend")
    before = contents(outside)
    enter_copy(ready, tmp_path_factory, monkeypatch)
    assert f"Pass --output {outside}" in ready.refused("blend")
    assert contents(outside) == before and outside / "submission.csv" in before


def test_an_output_on_another_drive(ready, monkeypatch):
    def relpath(path, start, real=os.path.relpath):
        if ("drive" in Path(path).parts) != ("drive" in Path(start).parts):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return real(path, start)

    monkeypatch.setattr(os.path, "relpath", relpath)
    ready.run("--output", "drive/out")
    ready.run("drive/out/history/0001/resolved.yaml")
    assert not ready.jobs


@pytest.mark.parametrize(
    "setting",
    [
        "metric=hook.f",
        "ensembles.m={rule: stacking, meta: hook.M}",
        "ensembles.m={rule: stacking, passthrough: [hook.M]}",
        "ensembles.m={rule: stacking, meta: {type: catboost, params: {train_dir: ../x}}}",
        "root=..",
        "store=../x",
        "output=../x",
        "data.test=../test.csv",
    ],
)
def test_blend_takes_no_code_or_outside_place_from_a_store(ready, setting):
    ready.cli("oof")
    put("hook.py", "open('ran', 'w')")
    [last] = Path("runs/store/last").iterdir()
    put(last, json.dumps({"options": {"set": [setting]}}))
    assert setting in ready.refused("blend") and not Path("ran").exists()


def test_blend_keeps_the_metric_of_the_last_training(ready):
    put("scoring.py", "def gap(y, p):\n    return abs(y - p).mean()")
    ready.cli("oof", "--set", "metric=scoring.gap")
    assert ready.refused("blend").endswith("pass it again: --set metric=scoring.gap")
    ready.cli("blend", "--set", "metric=scoring.gap")
    assert ready.record["metric"] == "scoring.gap"
    ready.cli("oof", "--set", "metric=brier", "--set", "models.tree.params.max_depth=2")
    ready.config(**TWO | {"models": {"linear": "ridge"}, "ensembles": None}).cli("blend")
    assert ready.record["metric"] == "brier"


def test_blend_writes_through_no_link_in_a_store(ready):
    ready.cli("oof")
    Path("runs/store/claims").rename("elsewhere")
    Path("runs/store/claims").symlink_to(ready.folder / "elsewhere")
    assert "is a link" in ready.refused("blend")


def test_clean_removes_only_its_own_files(ready):
    ready.run()
    ready.run("--seed", 1)
    key, fits = "f" * 32, Path("runs/store/fits")
    names = [fits / "ff/notes.txt", fits / f"ff/{key}.txt", fits / f"mine/{key}.npz"]
    names += [Path("runs/store/running/my.lock")]
    for name in names:
        put(name)
    link = next(fits / f"e{n}" for n in range(10) if not (fits / f"e{n}").exists())
    names.append(Path(f"outside/{link.name}{key[2:]}.npz"))
    put(names[-1])
    link.symlink_to(ready.folder / "outside")
    ready.cli("clean", "--keep", 1, "--yes")
    assert [name.read_text() for name in names] == ["mine"] * 5 and len(models(ready)) == 4


def test_clean_keeps_what_predict_blend_and_stored_models_need(ready):
    for seed in (1, 2, 3):
        ready.run("--seed", seed)
    submitted = ready.text()
    ready.cli("oof", "--seed", 4)
    ready.cli("oof", "--seed", 5)
    ready.config(
        "later.yaml", folds=2, models={"old": {"type": "stored", "run": 1, "output": "runs/config"}}
    )
    shutil.rmtree(ready.output / "history/0005")  # as if it had been stopped at the very end
    for claim in Path("runs/store/claims").iterdir():
        claim.unlink()
    ready.cli("clean", "--keep", 1, "--yes")
    assert len(models(ready)) == 4 * 4
    ready.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == submitted
    ready.cli("blend")
    ready.run("later.yaml")


@pytest.mark.parametrize("first_release", [False, True])
def test_clean_keeps_a_moved_outputs_fits_until_told(ready, tmp_path_factory, first_release):
    ready.run()
    if first_release:
        shutil.rmtree("runs/store/claims")
        put("runs/store/outputs/0.json", json.dumps(["../config", str(ready.output)]))
    moved = shutil.move(ready.output, tmp_path_factory.mktemp("far"))
    ready.run("--seed", 1)
    assert "--forget-missing" in ready.cli("clean", "--keep", 1, "--yes").out
    ready.cli("predict", "test.csv", "--output", moved)
    ready.cli("clean", "--forget-missing", "--yes")
    assert len(models(ready)) == 4 and "--forget-missing" not in ready.cli("clean").out


def test_clean_looks_again_after_its_question(ready, monkeypatch):
    class Hesitant(io.StringIO):
        def readline(self):
            ready.run("--seed", 1)
            return "y"

    for seed in (1, 2, 3):
        ready.run("--seed", seed)
    monkeypatch.setattr("sys.stdin", Hesitant())
    ready.cli("clean", "--keep", 1)
    assert len(models(ready)) == 8
    ready.cli("predict", "test.csv")


def damage(file):
    content = file.read_bytes()
    file.write_bytes(content[:100] + bytes([content[100] ^ 1]) + content[101:])


@pytest.mark.parametrize("silent", [False, True])
def test_all_damaged_models_are_rebuilt_in_one_run(ready, monkeypatch, silent):
    if silent:  # as a failing disk does it
        monkeypatch.setattr("ensemble_cli.store.fits._times", lambda path: [0])
    ready.run(**STACK)
    before = ready.text()
    for file in models(ready):
        damage(file)
    if silent:
        assert "is damaged" in ready.cli("predict", "test.csv", status=1).err
    ready.run()
    assert ready.fits == 4
    ready.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == before
    monkeypatch.setattr(archives, "read_files", lambda path: pytest.fail("read a model"))
    assert "Nothing has changed" in ready.run().err


@pytest.mark.parametrize("error", [MemoryError(), OSError(5, "Input/output error")])
def test_a_failing_machine_is_not_damage(ready, monkeypatch, error):
    def failing(*_, **__):
        raise error

    ready.run()
    before = contents("runs/store/fits")
    with monkeypatch.context() as patch:
        patch.setattr(zipfile.ZipFile, "open", failing)
        for command in (["predict", "test.csv"], ["run"]):
            assert "damaged" not in ready.cli(*command, status=1).err and not ready.jobs
    assert contents("runs/store/fits") == before


def test_predict_follows_an_output_that_was_set_and_needs_no_history(ready):
    ready.run()
    ready.run("--set", "output=other", "--set", "submit=tree")
    latest = Path("other/submission.csv").read_text()
    assert latest != ready.text()
    for _ in range(2):
        ready.cli("predict", "test.csv")
        assert Path("predictions.csv").read_text() == latest
        shutil.rmtree("other/history", ignore_errors=True)
