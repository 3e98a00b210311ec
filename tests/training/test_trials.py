"""Under a time limit, a first fold decides. No test here depends on the machine's speed."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from ensemble_cli.ensemble import planning
from ensemble_cli.ensemble.spending import Spending
from ensemble_cli.training.estimates import Estimates
from ensemble_cli.training.evidence import shrunk_weights
from ensemble_cli.training.trials import Trials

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
    return work.data(rows, task="regression").config(portfolio="fast")


@pytest.fixture
def short(monkeypatch):
    """Every fit is priced at a second, they run one by one, and time is too short for all."""
    monkeypatch.setattr("ensemble_cli.training.trials._CHEAP", 0)
    ask = Trials.ask
    monkeypatch.setattr(Trials, "ask", lambda own, work: [] if work.running else ask(own, work))
    monkeypatch.setattr(Estimates, "seconds", lambda *_: 1.0)
    monkeypatch.setattr(Trials, "_is_short", lambda *_: True)
    monkeypatch.setattr(Spending, "_left_out", lambda _: ())


def fitted(table):
    """The fits in their order, as (columns, fold)."""
    return [("".join(job.columns), job.split) for job in table.jobs]


def test_the_best_first_fold_goes_on_and_those_that_add_nothing_stop(table, short):
    reply = table.run("--time-limit", 600, "--jobs", 1)
    assert "others gained more" in reply.err and list(table.metrics.index) == ["last"]
    assert "Skipped on_a, useless, on_b" in reply.err
    trials = [("a", 0), ("c", 0), ("b", 0), ("ab", 0)]
    assert fitted(table) == [*trials, *(("ab", fold) for fold in range(1, 5))]
    table.run("--time-limit", 600, "--jobs", 1)
    assert table.fits == 0
    table.run()
    assert table.fits == 3 * 4


def test_members_that_cost_next_to_nothing_need_no_trial(table, short, monkeypatch):
    monkeypatch.setattr("ensemble_cli.training.trials._CHEAP", 0.025)
    assert "others gained more" not in table.run("--time-limit", 600, "--jobs", 1).err
    assert table.fits == 5 * len(MEMBERS)


def test_a_weak_member_goes_on_if_it_knows_what_the_others_lack(table, short, monkeypatch):
    copy = {"type": "ridge", "columns": ["a"], "params": {"alpha": 2}}
    members = {"on_a": MEMBERS["on_a"], "copy": copy, "on_b": MEMBERS["on_b"]}
    monkeypatch.setattr(planning, "portfolio", lambda tier, facts: members)
    table.run("--time-limit", 600, "--jobs", 1)
    assert "on_b" in table.metrics.index and table.fits == 2 * 5 + 1


def test_the_next_trial_is_of_a_member_like_the_one_that_helps(table, short, monkeypatch):
    members = {
        "helpful": {"type": "ridge", "columns": ["a", "b"]},
        "useless": {"type": "decision_tree", "columns": ["c"]},
        "like_useless": {"type": "decision_tree", "columns": ["a"]},
        "like_helpful": {"type": "ridge", "columns": ["b"]},
    }
    monkeypatch.setattr(planning, "portfolio", lambda tier, facts: members)
    table.run("--time-limit", 600, "--jobs", 1)
    assert [columns for columns, fold in fitted(table) if fold == 0][:4] == ["ab", "c", "b", "a"]


def test_declared_models_are_never_on_trial(table, short):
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


def test_a_recipe_is_priced_only_for_the_folds_that_lack_it(table, monkeypatch):
    prices = {}
    seconds = Estimates.seconds

    def noted(own, plan):
        prices.setdefault(plan.name, []).append(own._for_recipes(plan))
        return seconds(own, plan)

    monkeypatch.setattr(Estimates, "seconds", noted)
    models = {name: {"type": name, "features": ["arithmetic"]} for name in ("ridge", "knn")}
    table.run("--time-limit", 600, "--jobs", 1, models=models, portfolio="none")
    first, second = (prices[name] for name in prices if name in models)
    assert first[0] > 0 and second[-1] == 0


@pytest.mark.parametrize(("room", "waits"), [(100, False), (6, True), (2, False)])
def test_a_running_trial_is_awaited_if_the_next_step_would_crowd_it_out(room, waits):
    """Each has four fits of a second left. The running one needs three more after this one."""
    running, chosen = Mock(), Mock()
    work = Mock(
        running={"job": Mock(plan=running)}, estimates=Mock(seconds=lambda _: 1, cost=lambda _: 4)
    )
    trials = Trials([], lambda _: 0, 0, (), False, ())
    trials.tried, trials.room, trials._judged = (
        [running, chosen],
        lambda _: room,
        lambda _: [chosen],
    )
    assert trials._should_wait(chosen, work) == waits
