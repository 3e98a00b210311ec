"""A wrong config gets one message, with its place and its fix, before any training."""

import subprocess
import sys

import pytest

from ensemble_cli.config.document import as_yaml, parse

HEAD = "data:\n  train: train.csv\n  target: y\n"
MODELS = "models:\n  a: ridge\n  b: knn\n"


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("modles: {}", 4, "Did you mean 'models'?"),
        ("  tset: test.csv", 4, "Did you mean 'test'?"),
        ("  test: tset.csv", 4, "Did you mean 'test.csv'?"),
        ("  drop: [aa]", 4, "Did you mean 'a'?"),
        ("test: test.csv", 4, "Indent it under `data:`"),
        ("metric: acuracy", 4, "Did you mean 'accuracy'?"),
        ("task: regression\nmetric: auc", 5, "cannot score a regression task"),
        ("folds: 1", 4, "greater than or equal to 2"),
        ("folds: {group: nope}", 4, "no column 'nope'"),
        ("seed: 1\nseed: 2", 5, "given twice"),
        ("models: [a,", 5, "not valid YAML"),
        ("models:\n  m: {type: lightgmb}", 5, "Did you mean 'lightgbm'?"),
        ("models:\n  m: {type: ridge, early_stoping: 3}", 5, "Did you mean 'early_stopping'?"),
        (
            "models:\n  m:\n    type: lightgbm\n    params: {num_leafs: 3}",
            7,
            "Did you mean 'num_lea",
        ),
        ("models:\n  m:\n    type: logistic\n    params: {C: -1}", 7, "must be a float"),
        ("models:\n  m: {type: ridge, columns: [bb]}", 5, "Did you mean 'b'?"),
        ("models:\n  m: {type: ridge, features: [count]}", 5, "Did you mean 'counts'?"),
        ("models:\n  m: {type: bagging}", 5, "base is required"),
        ("models:\n  m: {type: os.system}", 5, "not an estimator class"),
        ("models:\n  m: {type: subprocess.Popen}", 5, "not an estimator class"),
        ("models:\n  m: {type: sklearn.linear_model.Lasso}", 5, "does not suit a binary task"),
        ("models:\n  m: {type: nowhere.Model}", 5, "importing nowhere failed"),
        (MODELS + "ensembles:\n  e: {rule: meen}", 8, "Did you mean 'mean'?"),
        (MODELS + "ensembles:\n  e: {rule: mean, of: [a, bb]}", 8, "Did you mean 'b'?"),
        (
            MODELS + "ensembles:\n  e: {rule: k_of_n, k: 4}",
            8,
            "it has 2 members (a, b). Use 1 to 2.",
        ),
        (MODELS + "ensembles:\n  e: {rule: mean, weights: [1]}", 8, "Give one each"),
        (MODELS + "ensembles:\n  e: {rule: mean, k: 1}", 8, "does not apply to mean"),
        (MODELS + "ensembles:\n  e: {rule: mean, of: [e]}", 8, "cycle"),
        (MODELS + "task: regression\nensembles:\n  e: and", 9, "does not suit a regression task"),
        (
            MODELS + "ensembles:\n  e: {rule: stacking, meta: {type: ridge, params: {alfa: 1}}}",
            8,
            "'alpha'",
        ),
        (
            MODELS + "task: regression\nensembles:\n  e: {rule: stacking, inputs: logits}",
            9,
            "inputs does not",
        ),
        (MODELS + "submit: staking", 7, "Did you mean 'stacking'?"),
    ],
)
def test_message(work, text, line, expected):
    (work.data().folder / "config.yaml").write_text(f"{HEAD}{text}\n")
    message = work.refused()
    assert message.startswith(f"config.yaml:{line}: ") and expected in message


def test_wrong_options(work):
    work.data().config(models={"a": "ridge"})
    assert work.refused("run", "--set", "sed=1").startswith("--set sed: sed is not a known key")
    assert work.refused("run", "--folds", 1).startswith("--folds: ")
    assert "matches no model" in work.refused("run", "--only", "zzz")
    assert "ensemble init" in work.refused("run", "absent.yaml")


def test_scalars_mean_what_people_mean():
    values = parse("a: 1e-3\nb: no\nc: 007\nd: true\ne: 2024-01-01\nf: 1_000", "x")[0]
    assert values == {"a": 0.001, "b": "no", "c": "007", "d": True, "e": "2024-01-01", "f": 1000}
    tricky = {"a": "1e3", "b": 1e-5, "c": "true", "d": "007"}
    assert parse(as_yaml(tricky), "x")[0] == tricky


@pytest.mark.parametrize("nested", [True, False])
def test_alias_bombs_are_refused(work, nested):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    text = "\n".join(["a0: &a0 x", *lines]) if nested else "a: &a [*a]"
    (work.folder / "config.yaml").write_text(text)
    assert "aliases" in work.refused()


def test_settings_pasted_from_a_notebook(work):
    pasted = {
        "n_jobs": -1,
        "verbose": -1,
        "random_state": 7,
        "early_stopping_rounds": 3,
        "subsample": 0.5,
    }
    reply = work.data().run(models={"m": {"type": "LightGBM", "params": pasted}})
    assert "subsample_freq" in reply.err
    assert {(job.seed, job.spec.early_stopping) for job in work.jobs} == {(7, 3)}


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["run", "bad.yaml"]])
def test_quick_commands_load_no_heavy_library(work, arguments):
    (work.folder / "bad.yaml").write_text("dta: 1")
    code = f"import sys, ensemble_cli.cli as c; c.invoke({arguments}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "typer" in loaded and not {"pandas", "sklearn", "scipy", "pyarrow"} & set(loaded)
