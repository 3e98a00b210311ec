"""A new model type, rule or metric is one entry, and no other code knows it by name."""

import ast
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from helpers import NUMBERS, ROOT
from sklearn.metrics import max_error

import ensemble_cli
from ensemble_cli.core.tags import stored
from ensemble_cli.metrics import METRICS, Metric
from ensemble_cli.models import MODEL_TYPES
from ensemble_cli.models.base import Learner, ModelType
from ensemble_cli.rules import RULES
from ensemble_cli.rules.base import Rule


@stored("plane")
@dataclass
class Plane(Learner):
    slopes: np.ndarray

    def predict(self, x, threads):
        return x @ self.slopes[1:] + self.slopes[0]


class LeastSquares(ModelType):
    about, library, encoding, tasks = "Least squares", "numpy", "filled", ("regression",)

    def fit(self, training):
        x = np.c_[np.ones(len(training.x)), training.x]
        return Plane(np.linalg.lstsq(x, training.target.y)[0])


def learn_winner(training):
    errors = [np.abs(own[:, 0] - training.target.y).max() for own in training.each()]
    return {"weights": np.eye(len(errors))[np.argmin(errors)]}


WINNER = Rule(
    "The member whose worst error is least",
    lambda members, state: members.values[state["weights"].argmax()],
    ("regression",),
    "fitted",
    learn=learn_winner,
    sparse=True,
)
WORST = Metric(
    "worst",
    lambda judged, weights: np.abs(judged.values[:, 0] - judged.target.y)[weights > 0].max(),
    "value",
    False,
    ("regression",),
)


def test_one_entry_each_works_in_every_command(work, monkeypatch):
    monkeypatch.setitem(MODEL_TYPES, "least_squares", LeastSquares())
    monkeypatch.setitem(RULES, "winner", WINNER)
    monkeypatch.setitem(METRICS, "worst", WORST)
    listed = work.cli("list").out + work.cli("schema").out
    assert all(listed.count(name) >= 2 for name in ("least_squares", "winner", "worst"))

    stump = {"type": "decision_tree", "params": {"max_depth": 1}}
    models = {
        "plane": "least_squares",
        "bag": {"type": "bagging", "base": "least_squares", "columns": ["c"]},
        "stump": stump,
    }
    work.data(task="regression").run(models=models, metric="worst", submit="winner", time_limit=600)
    meta = work.read("meta_train")
    assert work.record["scores"]["winner"] == pytest.approx(max_error(meta["y"], meta["plane"]))
    assert work.read("weights").query("ensemble == 'winner'")["weight"].tolist() == [1, 0, 0]

    work.cli("blend"), work.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == work.text()
    assert json.loads(work.cli("export", "--json").out)["models"] == ["plane"]
    shipped = ensemble_cli.load("model.ensemble").predict(work.test[NUMBERS])
    np.testing.assert_allclose(shipped, work.read("meta_test")["plane"])


def test_no_code_compares_a_type_a_rule_or_a_metric_with_a_name():
    names, asked = {*MODEL_TYPES, *RULES, *METRICS}, ("type", "rule", "name", "metric")
    found = []
    for file in (ROOT / "ensemble_cli").rglob("*.py"):
        for node in (
            n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.Compare)
        ):
            spelt = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
            subject = ast.unparse(node.left).rpartition(".")[2]
            # A forest's or a bag's own `rule` is a setting of that model.
            if (
                spelt & names
                and subject in asked
                and (file.parent.name, subject) != ("models", "rule")
            ):
                found.append(f"{file.name}: {ast.unparse(node)}")
    assert found == []
