"""Under a time limit, a first fold decides. No test here depends on the machine's speed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from ensemble_cli.ensemble import planning
from ensemble_cli.training.trials import Trials, shrunk_weights

MEMBERS = {
    "on_a": {"type": "ridge", "columns": ["a"]},
    "useless": {"type": "ridge", "columns": ["c"], "params": {"alpha": 1e9}},
    "on_b": {"type": "ridge", "columns": ["b"]},
    "last": {"type": "ridge", "columns": ["a", "b"]},
}


@pytest.fixture
def table(work, monkeypatch):
    monkeypatch.setattr(planning, "portfolio", lambda tier, facts: MEMBERS)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 3)), columns=list("abc"))
    rows = rows.assign(y=rows["a"] + rows["b"] + rows["c"][::-1].to_numpy(), id=range(4000))
    return work.data(rows, task="regression").config()


def test_a_member_that_adds_nothing_gets_one_fold(table, monkeypatch):
    monkeypatch.setattr(Trials, "_is_short", lambda *_: True)
    reply = table.run("--time-limit", 600, "--jobs", 1)
    assert "Skipped useless" in reply.err and "others gained more" in reply.err
    assert {"on_a", "last"} <= set(table.metrics.index) and table.fits in (2 * 5 + 2, 3 * 5 + 1)
    missing = 4 * 5 - table.fits
    table.run("--time-limit", 600, "--jobs", 1)
    assert table.fits == 0
    table.run()
    assert table.fits == missing


def test_declared_models_are_never_on_trial(table, monkeypatch):
    monkeypatch.setattr(Trials, "_is_short", lambda *_: True)
    assert "Skipped" not in table.run("--time-limit", 600, models=MEMBERS).err


def test_with_time_for_all_nothing_is_given_up(table):
    assert "Skipped" not in table.run("--time-limit", 6000).err and table.fits == 4 * 5


@given(st.integers(0, 1000), st.integers(1, 5))
def test_the_weights_are_those_of_a_general_solver(seed, count):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(count, 50)) * random.uniform(1, 3, (count, 1))
    gram = (errors := errors + 2 * random.normal(size=50)) @ errors.T
    penalised = gram / gram.diagonal().min() + np.eye(count) * 10 / 50
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    options = {"bounds": [(0, 1)] * count, "constraints": total, "tol": 1e-12}
    best = minimize(lambda w: w @ penalised @ w, np.full(count, 1 / count), **options)
    np.testing.assert_allclose(shrunk_weights(gram, 50), best.x, atol=1e-4)
