"""A real Dask scheduler and two worker processes on loopback, and the placing of GPU jobs."""

import os
import socket
import subprocess
import sys
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from catboost.utils import get_gpu_device_count
from distributed import Client, LocalCluster, wait
from helpers import THREE
from models.test_model_contract import fit, workload_of
from training.test_faults import MODULE, wait_until

import ensemble_cli
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import RunError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import Task
from ensemble_cli.ensemble import blending
from ensemble_cli.models import catboost, lightgbm, specs
from ensemble_cli.models.base import Context
from ensemble_cli.models.single import Constant
from ensemble_cli.training import fitting, scheduler, trainer
from ensemble_cli.training.job import Job
from ensemble_cli.training.pools import cluster, local
from ensemble_cli.training.pools.base import Demand

MODELS = THREE | {
    "own": "faulty.Faulty",
    "xgb": {"type": "xgboost", "early_stopping": 3, "refit": True},
}
HAS_GPU = get_gpu_device_count() > 0


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


class Cluster:
    def __init__(self, folder):
        self.folder, self.address, self.processes = folder, free_address(), []
        port = self.address.rpartition(":")[2]
        self.start("scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0")

    def start(self, *arguments):
        (place := self.folder / str(len(self.processes))).mkdir()
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        environment = os.environ | {"FAULTS": str(self.folder), "TMPDIR": str(place)}
        self.processes.append(
            subprocess.Popen(command, cwd=place, env=environment, stderr=subprocess.DEVNULL)
        )

    def add_worker(self):
        self.start(
            "worker",
            self.address,
            "--nthreads",
            "1",
            "--no-nanny",
            "--dashboard-address",
            "127.0.0.1:0",
        )

    def fits(self):
        log = self.folder / "fits.log"
        return len(log.read_text().split()) if log.exists() else 0


@pytest.fixture
def dask(work, tmp_path_factory):
    (work.data(messy=True).folder / "faulty.py").write_text(MODULE)
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        started.add_worker()
        started.add_worker()
        with Client(started.address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield started
    finally:
        for process in started.processes:
            process.kill()
            process.wait()


def locally(work):
    work.run("--set", "store=local", "--output", "here")
    return (work.folder / "here" / "meta_test.csv").read_text()


@pytest.mark.processes
def test_a_cluster_gives_the_local_result_though_a_worker_dies(work, dask, monkeypatch):
    (dask.folder / "fault").write_text("once")
    work.run("--scheduler", dask.address, models=MODELS)
    assert any(process.poll() == -9 for process in dask.processes)
    assert work.text("meta_test.csv") == locally(work)
    with Client(dask.address) as client:
        assert (
            ensemble_cli.oof(scheduler=client, only=["own"], folds=3).meta_train["fold"].max() == 2
        )
        assert client.status == "running"
    pid = os.getpid()
    monkeypatch.setattr(
        cluster, "_version_reader", lambda: lambda: {"numpy": str(os.getpid() == pid)}
    )
    assert "Install the same versions" in work.refused(
        "run", "--scheduler", dask.address, "--seed", 1
    )


@pytest.mark.processes
def test_finished_folds_survive_the_scheduler(work, dask):
    (dask.folder / "fault").write_text("hang")
    process = work.config(models={"own": "faulty.Faulty"}).spawn("run", "--scheduler", dask.address)
    wait_until(
        lambda: len(list(work.folder.glob("runs/store/fits/*/*.npz"))) >= 2 and dask.fits() == 4
    )
    dask.processes[0].kill()
    message = process.communicate(timeout=60)[1]
    assert (
        process.returncode == 1
        and "Lost the Dask scheduler" in message
        and "Traceback" not in message
    )
    assert "of its 5 fits are stored" in work.run().err


@pytest.fixture
def adaptive():
    """It has no worker until a task asks for one."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **options) as idle:
        idle.adapt(minimum=0, maximum=2, interval="100ms")
        with Client(idle) as client:
            yield client


def test_an_adaptive_cluster_is_asked_for_a_worker(work, adaptive):
    work.data().config(models={"r": "ridge"})
    ensemble_cli.run(scheduler=adaptive)
    assert not work.jobs and work.text("meta_test.csv") == locally(work)


def test_an_adaptive_cluster_grows_for_waiting_fits(adaptive):
    pool, job = (
        cluster.ClusterPool(adaptive, Path(), Listener()),
        Job(ModelSpec(type="ridge"), ["a"], 0, 0, Path()),
    )
    adaptive.cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="1ms")
    wait_until(pool.has_room)
    pool.start(workload_of("binary"), job, Demand(None, 0, 30)).result(timeout=30)
    adaptive.wait_for_workers(2, timeout=30)
    pool.close()
    wait_until(lambda: not adaptive.cluster.scheduler.unrunnable)


def test_waiting_for_a_worker_ends(work, adaptive, monkeypatch):
    adaptive.cluster.adapt(minimum=0, maximum=0)
    work.data().config(models={"r": "ridge"})
    with pytest.raises(RunError, match="within the time limit"):
        ensemble_cli.oof(scheduler=adaptive, time_limit=0.5)
    monkeypatch.setattr(cluster, "_NO_WORKER_SECONDS", 0.3)
    with pytest.raises(RunError, match="has had no worker"):
        ensemble_cli.oof(scheduler=adaptive)


def test_every_worker_keeps_the_data_between_fits(adaptive):
    adaptive.cluster.adapt(minimum=2, maximum=2, interval="100ms")
    adaptive.wait_for_workers(2, timeout=30)
    pool, workload = cluster.ClusterPool(adaptive, Path(), Listener()), workload_of("binary")
    job = Job(ModelSpec(type="logistic"), ["a"], 0, 0, Path())
    pool.start(workload, job, Demand(1, 0, 1)).result(timeout=30)
    wait(list(pool.copies.values()), timeout=30)
    adaptive.amm.run_once()
    wait_until(lambda: len(adaptive.who_has([pool.shared[1]])[pool.shared[1].key]) == 1)
    assert all(adaptive.has_what().values())
    pool.close()


def test_an_absent_scheduler_or_extra(work, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    work.data().config(models=THREE)
    assert "No Dask scheduler answers" in work.refused("run", "--scheduler", free_address())
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[dask]" in work.refused("run", "--scheduler", free_address())


class IdleWorker(local.Worker):
    def __init__(self, scratch):
        self.future, self.process = None, self

    def poll(self):
        return None

    def submit(self, function, data, job):
        future = Future()
        future.job = job
        return future


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(local, "Worker", IdleWorker)
    monkeypatch.setattr(local.LocalPool, "_share", lambda *_: None)
    made = local.LocalPool(64)
    made.scratch, made.memory = None, 100e9
    return made


def started(pool, count, device=None, memory=1e6):
    job = Job(ModelSpec(type="xgboost", device=device), [], 0, 0, Path())
    futures = (pool.start(None, job, Demand(None, memory, count - done)) for done in range(count))
    return [future.job for future in futures if future]


def test_few_jobs_share_all_the_cores(pool):
    assert [job.threads for job in started(pool, 5)] == [12, 13, 13, 13, 13]


def test_threads_are_left_for_jobs_that_need_a_fixed_number_and_spared_on_small_tables(pool):
    job = Job(ModelSpec(type="xgboost"), [], 0, 0, Path())
    assert pool.start(None, job, Demand(None, 1e6, 2, reserved=24)).job.threads == 20
    assert pool.start(None, job, Demand(None, 1e6, 1, useful_threads=3)).job.threads == 3


@pytest.mark.parametrize(("other_needs", "waits"), [(10, True), (90, False), (None, False)])
def test_the_last_job_waits_for_both_cores_if_it_then_ends_sooner(pool, other_needs, waits):
    pool.slots, job = 2, Job(ModelSpec(type="xgboost"), [], 0, 0, Path())
    other, last = (
        pool.start(None, job, Demand(None, 1e6, 2, seconds=other_needs)),
        Demand(None, 1e6, 1, seconds=100),
    )
    assert (pool.start(None, job, last) is None) == waits
    other.set_result(None)
    assert pool.start(None, job, last).job.threads == (2 if waits else 1)


def test_a_model_whose_worker_died_runs_half_as_many_fits_at_once(work, monkeypatch):
    running, crowds = [], []

    def start(self, workload, job, demand):
        future = Future()
        running.append((future, lambda: fitting.run_job(workload, job, Path())))
        return future

    def finish_one(futures, *_):
        crowds.append(len(futures))
        future, run = running.pop(0)
        future.set_exception(MemoryError()) if len(crowds) == 1 else future.set_result(run())
        return SimpleNamespace(done=[future])

    monkeypatch.setattr(local.LocalPool, "start", start)
    monkeypatch.setattr(local.LocalPool, "has_room", lambda _: len(running) < 4)
    monkeypatch.setattr(scheduler, "wait", finish_one)
    work.data().run("--folds", 12, models={"r": "ridge"})
    assert crowds[0] == 4 and max(crowds[3:]) == 2 and len(crowds) == 13


def test_short_memory_lowers_parallelism(pool):
    assert [job.threads for job in started(pool, 10, memory=40e9)] == [32, 32]


def test_one_job_for_each_gpu_while_others_use_the_cores(pool):
    pool.gpus = 2
    assert [job.gpu for job in started(pool, 5, "cuda")] == [0, 1]
    assert {job.gpu for job in started(pool, 3)} == {None}


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_asking_for_an_absent_gpu_is_an_error(work):
    work.data().config(models={"x": "xgboost"})
    assert "none was found" in work.refused("run", "--device", "cuda")
    assert "none was found" in work.refused(
        models={"x": {"type": "xgboost", "params": {"device": "cuda"}}}
    )


def test_the_device_is_part_of_the_key(work, monkeypatch):
    work.data().run(models={"x": "xgboost", "r": "ridge"})
    monkeypatch.setattr(fitting, "count_gpus", lambda: 1)
    monkeypatch.setattr(fitting, "has_gpu", lambda spec: True)
    work.run("--device", "cuda")  # the in-process pool gives no GPU, so this fits on the CPU
    assert work.fits == 5 and work.jobs[0].wants_gpu


def test_built_in_members_send_no_rsm_to_a_gpu(work, monkeypatch):
    monkeypatch.setattr(fitting, "count_gpus", lambda: 1)
    monkeypatch.setattr(fitting, "has_gpu", lambda spec: True)
    work.data(rows=2100).config(portfolio="best", folds=2)
    monkeypatch.setattr(catboost.CatBoost, "fit", lambda *_: Constant(np.full(1, 0.5)))
    work.run("--device", "cuda", "--only", "catboost_crosses")
    assert work.jobs[0].wants_gpu and "rsm" not in work.jobs[0].spec.params


def test_catboost_as_it_runs_on_a_gpu_stops_alike_and_writes_nothing(work, monkeypatch):
    spec = ModelSpec(type="catboost", params={"iterations": 40, "depth": 3}, early_stopping=2)
    workload, params = workload_of("regression"), catboost._params
    on_cpu = fit(spec, workload)
    monkeypatch.setattr(
        catboost, "_params", lambda given, task, at: params(given, task, replace(at, gpu=None))
    )
    np.testing.assert_allclose(fit(spec, workload, gpu=0).held_out, on_cpu.held_out)
    assert not list(work.folder.iterdir())


@pytest.mark.parametrize("device", ["gpu", "cuda"])
def test_lightgbm_gets_the_gpu_interface_that_was_asked_for(device):
    spec = specs.settled(ModelSpec(type="lightgbm", params={"device": device}), 0)[0]
    sent = [
        lightgbm._params(spec.params, Task("binary"), Context(Path(), gpu=n)) for n in (0, None)
    ]
    assert spec.device == "cuda" and [p.get("device_type") for p in sent] == [device, None]


@pytest.mark.processes
@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_a_gpu_scores_like_the_cpu(work):
    settings = {"params": {"n_estimators": 100, "learning_rate": 0.1}, "early_stopping": 10}
    work.data(rows=5000, messy=True).run(
        models={n: {"type": n, **settings} for n in ("xgboost", "catboost")}
    )
    on_cpu = work.metrics["score"]
    work.run("--device", "cuda")
    assert (work.metrics["score"] - on_cpu).abs().max() < 0.01


def test_idle_cores_beside_a_one_thread_catboost_are_pointed_out(work, monkeypatch):
    monkeypatch.setattr(trainer, "usable_cores", lambda: 64)
    models = {"c": {"type": "catboost", "params": {"iterations": 2}}}
    assert "`thread_count: 12`" in work.data(rows=13_000).run(models=models).err


def test_the_default_stack_of_many_classes_learns_from_a_sample(work, monkeypatch):
    monkeypatch.setattr(blending, "_DEFAULT_STACK_PRODUCTS", 1200 * 3 * 3**2)
    work.data(task="multiclass", rows=2000).run(models=THREE)
    assert {job.spec.max_rows for job in work.jobs if job.columns[0][0] == "<"} == {1200}
    work.cli("run", work.output / "resolved.yaml", "--output", "again")
    assert (work.folder / "again/submissions/stacking.csv").read_text() == work.text(
        "submissions/stacking.csv"
    )


def test_settings_that_draw_thread_by_thread_get_one():
    for name, params in (("lightgbm", {"boosting": "goss"}), ("xgboost", {"booster": "gblinear"})):
        assert specs.fixed_threads(ModelSpec(type=name, params=params), Task("binary")) == 1
        assert specs.fixed_threads(ModelSpec(type=name), Task("binary")) is None


@pytest.mark.parametrize(
    ("kind", "params", "threads"),
    [
        ("binary", {}, 1),
        ("binary", {"thread_count": -1}, 1),
        ("binary", {"thread_count": 8}, 8),
        ("binary", {"leaf_estimation_iterations": 1}, None),
        ("binary", {"leaf_estimation_backtracking": "No"}, None),
        ("multiclass", {}, None),
        ("multiclass", {"leaf_estimation_iterations": 5}, 1),
        ("regression", {}, None),
        ("regression", {"loss_function": "Poisson"}, 1),
    ],
)
def test_catboost_gets_fixed_threads_only_where_they_shape_its_result(kind, params, threads):
    spec = specs.settled(ModelSpec(type="catboost", params=params), 0)[0]
    assert specs.fixed_threads(spec, Task(kind)) == threads
