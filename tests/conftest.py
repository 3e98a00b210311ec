import os
from concurrent.futures import Future

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from helpers import Workspace
from hypothesis import settings

from ensemble_cli.outputs import publish
from ensemble_cli.training import fitting
from ensemble_cli.training.pools import local

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "processes: train in real worker processes")
    config.addinivalue_line("markers", "report: draw the report")


@pytest.fixture
def jobs(request, monkeypatch, tmp_path_factory):
    """The jobs that ran. Unless marked, they run in this process, which saves a second a run."""
    ran = []

    class InlinePool(local.LocalPool):
        def prepare(self, models, jobs):
            self.__dict__.setdefault("scratch", tmp_path_factory.mktemp("scratch"))

        def call(self, function, *arguments):
            return function(*arguments)

        def start(self, workload, job, demand):
            ran.append(job)
            future, scratch = Future(), self.scratch / str(id(workload))
            scratch.mkdir(exist_ok=True)
            try:
                future.set_result(fitting.run_job(workload, job, scratch))
            except Exception as error:
                future.set_exception(error)
            return future

    if not request.node.get_closest_marker("processes"):
        monkeypatch.setattr(local, "LocalPool", InlinePool)
    return ran


@pytest.fixture
def work(request, tmp_path, monkeypatch, capsys, jobs):
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("report"):
        monkeypatch.setattr(publish, "_report", lambda *_: None)
    return Workspace(tmp_path, capsys, jobs)
