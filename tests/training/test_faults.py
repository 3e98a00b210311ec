"""Real processes, real signals, a real crash and a real write failure."""

import resource
import signal
import time

import psutil
import pytest
from helpers import THREE
from sklearn.metrics import roc_auc_score

from ensemble_cli.training import sources
from ensemble_cli.training.pools.process import Worker

pytestmark = pytest.mark.processes

MODULE = """
import os, signal, time
from pathlib import Path
from sklearn.linear_model import LogisticRegression

HERE = Path(os.environ.get("FAULTS", "."))

class Faulty(LogisticRegression):
    def fit(self, x, y):
        with open(HERE / "fits.log", "a") as log:
            print("fit", file=log)
        fault = (HERE / "fault").read_text() if (HERE / "fault").exists() else ""
        if fault == "hang" and len((HERE / "fits.log").read_text().split()) > 2:
            time.sleep(600)
        if fault == "raise":
            raise ValueError("no luck")
        if fault == "once":
            (HERE / "fault").unlink()
        if fault in ("once", "crash"):
            os.kill(os.getpid(), signal.SIGKILL if fault == "once" else signal.SIGSEGV)
        return super().fit(x, y)
"""


@pytest.fixture
def faulty(work):
    (work.folder / "faulty.py").write_text(MODULE)
    return work.data().config(models={"f": "faulty.Faulty", "r": "ridge"}, ensembles={"m": "mean"})


def fits(work):
    log = work.folder / "fits.log"
    return len(log.read_text().split()) if log.exists() else 0


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def unbroken(work):
    work.run("--set", "store=fresh", "--output", "clean")
    return (work.folder / "clean" / "submission.csv").read_text()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_process_and_goes_on(faulty, sent, status):
    (faulty.folder / "fault").write_text("hang")
    process = faulty.spawn("run", "--jobs", "1")
    wait_until(
        lambda: fits(faulty) == 3 and len(list(faulty.folder.glob("runs/store/fits/*/*.npz"))) >= 4
    )
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(sent)
    assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == status
    wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    (faulty.folder / "fault").unlink()
    faulty.run()
    assert workers and fits(faulty) == 3 + 3
    assert faulty.text() == unbroken(faulty)


def test_a_worker_that_dies_once_costs_nothing(faulty):
    (faulty.folder / "fault").write_text("once")
    assert "a worker died" in faulty.run("--jobs", 1).err
    assert faulty.text() == unbroken(faulty)


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "ValueError: no luck (faulty.py:"), ("crash", "signal 11")]
)
def test_a_failing_model_is_named_and_the_others_are_kept(faulty, fault, cause):
    faulty.run("--only", "r", "--seed", 1)
    (faulty.folder / "fault").write_text(fault)
    message = faulty.cli("run", status=1).err
    assert "Model f failed on fold" in message and cause in message
    assert not (faulty.output / "submission.csv").exists()
    assert "Skipped f" in faulty.cli("blend").err
    assert list(faulty.read("meta_train"))[3:] == ["r"]


def test_a_full_disk_loses_nothing(work):
    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    work.data().config(models=THREE | {"big": "random_forest"}, ensembles={"m": "mean"})
    process = work.spawn("run", preexec_fn=small_files_only)
    message = process.communicate()[1]
    assert process.returncode == 1 and "File too large" in message and "Traceback" not in message
    assert not list(work.folder.rglob("*.unfinished"))
    work.run()
    assert work.text() == unbroken(work)


def test_two_runs_share_a_store_and_jobs_change_nothing(work):
    models = THREE | {"net": "neural_net", "xgb": {"type": "xgboost", "early_stopping": 3}}
    work.data(messy=True).config(models=models)
    processes = [work.spawn("run", "--output", name, "--jobs", name) for name in ("1", "2")]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    assert (
        len(
            {(work.folder / name / "submission.csv").read_text() for name in "12"}
            | {unbroken(work)}
        )
        == 1
    )


def test_a_real_model_stands_in_for_one_that_cannot_stop(faulty, monkeypatch):
    monkeypatch.setattr(sources, "_PATIENCE_SECONDS", 0.5)
    (faulty.folder / "fault").write_text("hang")
    reply = faulty.run("--time-limit", 1, "--only", "f", "--jobs", 1)
    assert "Skipped f" in reply.err and faulty.record["submitted"] == "fallback"
    assert roc_auc_score(faulty.truth, faulty.read("submission")["y"]) > 0.7
    faulty.cli("predict", "test.csv")
    assert (faulty.folder / "predictions.csv").read_text() == faulty.text()


def test_a_worker_that_is_held_up_has_no_pace(tmp_path):
    worker = Worker(tmp_path)
    try:
        worker.submit(int).result()
        worker.future = worker.submit(time.sleep, 600)
        wait_until(lambda: worker.pace() == 1)
        worker.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: worker.pace() == 0)
    finally:
        worker.kill()
