"""Spare time goes on variants of the members that help. No test here depends on speed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from ensemble_cli import portfolios
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Target, Task
from ensemble_cli.ensemble import planning, search, seeds
from ensemble_cli.models import checks
from ensemble_cli.models.base import Context
from ensemble_cli.models.model import check_with_library
from ensemble_cli.portfolios.variants import can_vary, variant
from ensemble_cli.training.evidence import Evidence
from ensemble_cli.training.trials import Trials

STUMPS = {"type": "lightgbm", "params": {"n_estimators": 10, "num_leaves": 3}}
FACTS = {"task": "binary", "loss": "log", "classes": 2, "texts": 0, "positive_skew": 0}
FACTS |= dict.fromkeys(("columns", "numbers", "categories"), 10)
LIMIT = "--time-limit", 6000, "--jobs", 1


@pytest.fixture
def searched(work, monkeypatch):
    """One member that is far too simple for the table."""
    monkeypatch.setattr(planning, "portfolio", lambda tier, facts: {"stumps": STUMPS})
    monkeypatch.setattr(search, "_MOST_VARIANTS", 6)
    monkeypatch.setattr(seeds, "_MOST_SEEDS", 1)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=list("abc"))
    rows = rows.assign(y=np.sin(2 * rows["a"]) + rows["b"], id=range(600))
    return work.data(rows, task="regression").config(folds=3)


def models(work):
    return work.metrics.loc[work.metrics["kind"] == "model", "score"]


def test_the_search_mends_a_poor_member(searched):
    assert "Searching" in searched.run(*LIMIT).err
    scores = models(searched)
    assert len(scores) == 7 and scores.min() < 0.8 * scores["stumps"]


def test_a_longer_search_goes_on_from_the_stored_variants(searched, monkeypatch):
    searched.run(*LIMIT)
    before = set(models(searched).index)
    assert "Nothing has changed" in searched.run(*LIMIT).err and searched.fits == 0
    monkeypatch.setattr(search, "_MOST_VARIANTS", 8)
    searched.run(*LIMIT)
    assert before < set(models(searched).index) and searched.fits == 2 * 3


def test_blend_predict_and_the_resolved_config_know_the_variants(searched):
    searched.run(*LIMIT)
    names, submission = set(models(searched).index), searched.text()
    searched.cli("blend", "--set", f"submit={max(names)}")
    assert set(models(searched).index) == names and searched.record["submitted"] == max(names)
    searched.cli("blend", "--set", "submit=best")
    assert searched.text() == submission
    searched.cli("predict", searched.folder / "test.csv", "--out", searched.folder / "new.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(searched.folder / "new.csv"), searched.read("submission")
    )
    assert yaml.safe_load(searched.text("resolved.yaml"))["models"].keys() == names
    fresh = f"store={searched.folder}/fresh"
    searched.run(searched.output / "resolved.yaml", "--output", "again", "--set", fresh)
    assert (searched.folder / "again/submission.csv").read_text() == submission


@pytest.mark.parametrize(
    "options", [["--only", "stumps"], ["--set", "portfolio=fast"], ["--set", "ensembles={}"]]
)
def test_a_run_that_names_its_members_gets_no_others(searched, options):
    searched.run(*LIMIT, *options)
    assert list(models(searched).index) == ["stumps"]


def test_a_variant_that_adds_nothing_costs_one_fold(searched, monkeypatch):
    monkeypatch.setattr(Evidence, "gain", lambda *_: 0)
    take = search.Search._take
    monkeypatch.setattr(
        search.Search, "_take", lambda own, *new: len(own.plans) < 5 and take(own, *new)
    )
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 3)), columns=list("abc"))
    rows = rows.assign(y=rows["a"] + rows["b"], id=range(4000))
    reply = searched.data(rows, task="regression").run(*LIMIT, folds=5)
    assert list(models(searched).index) == ["stumps"] and searched.fits == 5 + 4
    assert "Skipped" not in reply.err


def test_time_that_nothing_else_can_use_finishes_the_members_given_up(searched, monkeypatch):
    members = {name: {"type": "ridge", "columns": list(name)} for name in ("ab", "c")}
    members["c"]["params"] = {"alpha": 1e9}
    monkeypatch.setattr(planning, "portfolio", lambda *_: members)
    monkeypatch.setattr(Trials, "_is_short", lambda *_: True)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 3)), columns=list("abc"))
    rows = rows.assign(y=rows["a"] + rows["b"], id=range(4000))
    searched.data(rows, task="regression").run(*LIMIT, folds=5)
    assert set(models(searched).index) == {"ab", "c"} and searched.fits == 2 * 5


def test_a_search_on_coin_flips_finds_nothing(work, monkeypatch):
    monkeypatch.setattr(planning, "portfolio", lambda tier, facts: {"stumps": STUMPS})
    monkeypatch.setattr(seeds, "_MOST_SEEDS", 1)
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 3)), columns=list("abc"))
    work.data(rows.assign(y=random.integers(2, size=400), id=range(400)))
    work.run(*LIMIT, folds=3, metric="auc")
    meta = work.read("meta_train")
    best = max(roc_auc_score(meta["y"], meta[name]) for name in models(work).index)
    expected = work.record["expected"]
    assert len(models(work)) > 20 and expected["score"] < min(best, 0.56)
    work.run(*LIMIT, "--set", f"submit={models(work).idxmax()}")
    assert work.record["expected"]["score"] < best - 0.01


def test_a_variant_that_was_cut_short_is_finished_by_a_longer_run(searched, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Trials, "job", lambda _, fit, work: hurried(fit))
        assert "Cut short" in searched.run(*LIMIT).err
    assert "Cut short" not in searched.run(*LIMIT).err and len(models(searched)) == 7


def hurried(fit):
    return replace(fit.plan.job(fit, True), seconds=None if fit.plan.name == "stumps" else 0)


@pytest.mark.parametrize("rows", [500, 5000, 50_000])
def test_variants_of_every_member_are_valid(rows):
    target, random = Target(Task("binary", ("0", "1")), np.ones(3)), np.random.default_rng(0)
    members = list(portfolios.portfolio("best", FACTS | {"rows": rows}).values())
    for settings in (own for own in members if can_vary(own["type"])):
        for _ in range(4):
            spec = ModelSpec.model_validate(settings := variant(settings, members, random))
            checks.check_spec(spec, target)
            check_with_library(spec, target.task, Context(Path()))


@given(st.integers(0, 10_000))
def test_a_step_stays_in_its_space_and_keeps_a_boosters_reach(seed):
    params = {"n_estimators": 500, "learning_rate": 0.1, "objective": "l1"}
    settings = {"type": "lightgbm", "early_stopping": 20, "params": params, "features": ["text"]}
    others = [{"features": ["kernel"], "refit": True}, {}]
    made = variant(settings, others, np.random.default_rng(seed))
    for name, space in portfolios.read("spaces.yaml")["lightgbm"].items():
        if name in made["params"] and isinstance(space, list):
            assert space[0] <= made["params"][name] <= space[2]
    reach = made["params"]["n_estimators"] * made["params"]["learning_rate"]
    assert reach == pytest.approx(50, abs=0.2) and made["params"]["objective"] == "l1"
    assert made["features"][0] == "text"
    assert made.get("refit", False) == ("kernel" in made["features"])
