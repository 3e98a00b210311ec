"""How fits for a GPU are placed and found again. None of these tests needs one."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from models.test_model_contract import fit, workload_of
from training.test_pools import pool  # noqa: F401

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Task
from ensemble_cli.models import catboost, specs, type_of
from ensemble_cli.models.base import Context
from ensemble_cli.models.model import check_with_library
from ensemble_cli.portfolios import portfolio, read
from ensemble_cli.portfolios.variants import variant
from ensemble_cli.training import fitting
from ensemble_cli.training.job import Job
from ensemble_cli.training.pools.base import Demand


@pytest.fixture
def pretend(monkeypatch):
    """A GPU is found. The in-process pool hands none out, so the fits run on the CPU."""
    monkeypatch.setattr(fitting, "count_gpus", lambda: 1)
    monkeypatch.setattr(fitting, "has_gpu", lambda spec: True)


@pytest.fixture
def catboost_fits(monkeypatch):
    """The trees of each fit that CatBoost makes by its way for a GPU, but on the CPU."""
    params, trained, trees = catboost._params, catboost._trained, []

    def counted(*arguments, **options):
        model = trained(*arguments, **options)
        trees.append(model.tree_count_)
        return model

    monkeypatch.setattr(catboost, "_trained", counted)
    monkeypatch.setattr(
        catboost, "_params", lambda given, task, at: params(given, task, replace(at, gpu=None))
    )
    return trees


def gpu_job():
    return Job(ModelSpec(type="catboost", device="cuda"), [], 0, 0, Path())


def test_blend_finds_built_in_members_that_went_to_a_gpu_without_rsm(work, pretend, monkeypatch):
    fit = catboost.CatBoost.fit
    quick = ModelSpec(type="catboost", params={"iterations": 2})
    monkeypatch.setattr(
        catboost.CatBoost, "fit", lambda own, given: fit(own, replace(given, spec=quick))
    )
    work.data(rows=2100).config(portfolio="best", folds=2)
    work.cli("oof", "--device", "cuda", "--only", "catboost_crosses,logistic")
    work.cli("blend")
    assert "catboost_crosses" in work.metrics.index


def test_a_declared_rsm_is_refused_rather_than_dropped(work, pretend):
    work.data().config(models={"c": {"type": "catboost", "params": {"rsm": 0.5}}})
    assert "A GPU cannot take it" in work.refused("run", "--device", "cuda")


@pytest.mark.parametrize(("spare", "fits"), [(3, 1), (0.2, 2)])
def test_catboost_stops_early_on_a_gpu_and_at_the_same_rounds(
    catboost_fits, monkeypatch, spare, fits
):
    params = {"iterations": 200, "depth": 2, "learning_rate": 0.5}
    spec, workload = (
        ModelSpec(type="catboost", params=params, early_stopping=5),
        workload_of("regression"),
    )
    on_cpu = fit(spec, workload)
    catboost_fits.clear()
    monkeypatch.setattr(catboost, "_GPU_PATIENCE", spare)
    np.testing.assert_allclose(fit(spec, workload, gpu=0).held_out, on_cpu.held_out)
    assert len(catboost_fits) == fits and catboost_fits[0] < 200


def test_no_cores_are_kept_for_fits_that_must_wait_for_the_gpu(pool):  # noqa: F811
    pool.gpus = 1
    assert pool.start(None, gpu_job(), Demand(None, 1e6, 30, for_gpus=30)).job.threads == 64
    assert specs.fixed_threads(gpu_job().spec, Task("binary")) is None


def test_a_worker_that_has_used_the_gpu_is_used_for_it_again(pool):  # noqa: F811
    pool.gpus, demand = 1, Demand(None, 1e6, 64)
    on_cpu = replace(gpu_job(), spec=ModelSpec(type="ridge"))
    for future in [pool.start(None, job, demand) for job in (on_cpu, gpu_job())]:
        future.set_result(None)
    assert pool.start(None, gpu_job(), demand) is pool.workers[1].future


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("xgboost", {"tree_method": "exact"}),
        ("catboost", {"monotone_constraints": {"a": 1}}),
        ("catboost", {"model_shrink_rate": 0.1}),
        ("catboost", {"bootstrap_type": "MVS"}),
        ("catboost", {"boosting_type": "Ordered"}),
    ],
)
def test_what_a_gpu_lacks_is_refused_before_training(work, pretend, kind, params):
    work.data(task="multiclass").config(models={"m": {"type": kind, "params": params}})
    assert "GPU" in work.refused("run", "--device", "cuda") and not work.fits


def test_catboost_gets_a_bootstrap_that_takes_subsample():
    params = catboost._params({"subsample": 0.7}, Task("binary"), Context(Path(), gpu=0))
    assert params["bootstrap_type"] == "Bernoulli"


def test_lightgbm_goes_to_a_gpu_only_by_its_own_setting(work, pretend):
    models = {"plain": "lightgbm", "own": {"type": "lightgbm", "device": "cuda"}}
    work.data().run("--device", "cuda", models=models)
    assert sum(job.wants_gpu for job in work.jobs) == 5 and work.fits == 10


@pytest.mark.parametrize("loss", ["MAE", "Quantile:alpha=0.8"])
def test_catboost_fits_quantiles_on_a_gpu_only_by_its_own_setting(work, pretend, loss):
    plain = {"type": "catboost", "params": {"iterations": 2, "loss_function": loss}}
    models = {"plain": plain, "own": plain | {"device": "cuda"}}
    reply = work.data(task="regression").run("--device", "cuda", models=models)
    assert sum(job.wants_gpu for job in work.jobs) == 5 and work.fits == 10
    assert "use the CPU, unless" in reply.err


def members_for_a_gpu(task, loss):
    """Of every size of table, each with a variant and with the ends of its type's space."""
    random, found = np.random.default_rng(0), {}
    for rows, columns, texts in product((100, 5000, 200_000), (5, 2000), (0, 1)):
        facts = {"task": task.kind, "classes": len(task.classes) or 1, "loss": loss, "rows": rows}
        facts |= {"texts": texts, "positive_skew": 0, "quantile": 0.9, "sign": "positive"}
        facts |= dict.fromkeys(("columns", "numbers", "categories"), columns)
        members = list(portfolio("best", facts).values())
        for member in members:
            if goes_to_a_gpu(ModelSpec.model_validate(member)):
                own = [member, variant(member, members, random), *at_the_ends(member)]
                found |= {repr(settings): settings for settings in own}
    return [specs.on_device(ModelSpec.model_validate(own), "cuda") for own in found.values()]


def goes_to_a_gpu(spec):
    return specs.takes_device(spec) and not type_of(spec.type).kept_from_gpu(spec)


def at_the_ends(member):
    space = read("spaces.yaml")[member["type"]]
    ends = ({name: values[end] for name, values in space.items()} for end in (0, -1))
    return [member | {"params": member["params"] | moved} for moved in ends]


@pytest.mark.parametrize(
    ("task", "loss"),
    [
        (Task("binary", ("0", "1")), "log"),
        (Task("multiclass", ("a", "b", "c")), "log"),
        *((Task("regression"), loss) for loss in ("squared", "relative", "absolute", "quantile")),
    ],
)
def test_built_in_members_and_their_variants_are_valid_on_a_gpu(task, loss):
    members = members_for_a_gpu(task, loss)
    assert members
    for spec in members:
        check_with_library(spec, task, Context(Path()))
        # Or a GPU would use Ordered on small tables, which is another model than the CPU's.
        assert spec.type != "catboost" or spec.params["boosting_type"] == "Plain"
