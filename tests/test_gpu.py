"""How fits for a GPU are placed and found again. None of these tests needs one."""

from dataclasses import replace

import pytest

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.models import catboost
from ensemble_cli.training import fitting


@pytest.fixture
def pretend(monkeypatch):
    """A GPU is found. The in-process pool hands none out, so the fits run on the CPU."""
    monkeypatch.setattr(fitting, "find_gpus", lambda types: (1, types))


def test_blend_finds_built_in_members_that_went_to_a_gpu_without_rsm(work, pretend, monkeypatch):
    fit = catboost.fit
    quick = ModelSpec(type="catboost", params={"iterations": 2})
    monkeypatch.setattr(catboost, "fit", lambda given: fit(replace(given, spec=quick)))
    work.data(rows=2100).config(portfolio="default", folds=2)
    work.cli("oof", "--device", "cuda", "--only", "catboost_crosses,logistic")
    work.cli("blend")
    assert "catboost_crosses" in work.metrics.index


def test_a_declared_rsm_is_refused_rather_than_dropped(work, pretend):
    work.data().config(models={"c": {"type": "catboost", "params": {"rsm": 0.5}}})
    assert "A GPU cannot take it" in work.refused("run", "--device", "cuda")
