"""The top-level `features`, functions as steps, and recipes' options."""

import numpy as np
import pandas as pd
import pytest
from helpers import table

import ensemble_cli
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.features.steps import Steps, shown

TREE = {"type": "decision_tree", "params": {"max_depth": 3}}
PRODUCT = "def add(rows):\n    rows['product'] = rows['a'] * rows['c']\n    return rows\n"


def signs(work, code=PRODUCT):
    frame = table(messy=True).drop(columns="words")
    (work.folder / "ideas.py").write_text(code)
    return work.data(frame.assign(y=1 * (frame["a"] * frame["c"] > 0)))


def through(features, train, new, tmp_path):
    steps, y = Steps.named(features, tmp_path), np.arange(len(train)) % 2
    steps.fit_transform(Frame.of(train), Target(Task("binary", ("0", "1")), y))
    return steps.transform(Prepared(Frame.of(new))).value.to_pandas().rename(columns=shown)


def test_a_function_reaches_every_model_and_is_keyed_by_its_code(work):
    models = {"tree": TREE, "narrow": TREE | {"columns": ["b"]}}
    settings = {"features": ["ideas.add"], "models": models, "portfolio": "fast", "folds": 2}
    signs(work).run("--only", "tree,narrow,lgbm", **settings)
    assert (work.metrics["score"][["tree", "narrow", "lgbm"]] > 0.97).all()
    work.run("--only", "tree,narrow,lgbm")
    assert not work.fits
    work.cli("run", work.output / "resolved.yaml")
    assert not work.fits
    (work.folder / "ideas.py").write_text(PRODUCT.replace("* rows['c']", "* 0"))
    work.run("--only", "tree,narrow")
    assert work.fits == 4
    assert (work.metrics["score"][["tree", "narrow"]] < 0.9).all()


def test_a_model_keeps_to_its_columns_beside_what_the_steps_add(work):
    signs(work, PRODUCT.replace("* rows['c']", "* 0"))
    work.train["y"] = 1 * (work.train["a"] > 0)
    work.save().run(features=["ideas.add"], models={"narrow": TREE | {"columns": ["b"]}})
    assert work.metrics["score"]["narrow"] < 0.65


def test_predict_and_export_use_the_code_that_was_trained_with(work):
    signs(work).run(features=["ideas.add"], models={"tree": TREE})
    wanted = work.read("submission")["y"]
    (work.folder / "ideas.py").write_text("def add(rows):\n    raise ValueError\n")
    np.testing.assert_allclose(ensemble_cli.predict("test.csv", quiet=True)["y"], wanted)
    work.cli("export", "-o", "model.zip")
    with pytest.raises(ensemble_cli.InputError, match="trust"):
        ensemble_cli.load("model.zip")
    model = ensemble_cli.load("model.zip", trust=True)
    assert model.predict_proba(work.test.iloc[0])[1][0] == wanted[0]


def test_a_notebook_gives_the_function_itself(work):
    rows = signs(work).train
    steps = [lambda rows: rows["a"] * rows["c"]]
    model = ensemble_cli.EnsembleClassifier(features=steps, models={"tree": TREE})
    model.fit(rows[["a", "c"]], rows["y"])
    assert model.score(work.test[["a", "c"]], work.truth) > 0.95


def test_variants_of_members_keep_the_shared_steps():
    from ensemble_cli.config.schema import ModelSpec
    from ensemble_cli.ensemble.graph import Graph, ModelNode
    from ensemble_cli.ensemble.search import stepped

    shared = ("ideas.add", {"counts": {"columns": ["a"]}})
    specs = {"plain": [], "encoded": ["crosses", "target_encoding"]}
    nodes = {
        name: ModelNode(
            name=name,
            entry=name,
            output="value",
            declared=False,
            spec=ModelSpec(type="lightgbm", features=[*shared, *own]),
        )
        for name, own in specs.items()
    }
    graph = Graph(nodes, None, features=shared)
    found = [stepped(nodes["plain"], step, graph).spec.features for step in range(40)]
    assert {str(own[2:]) for own in found} == set(map(str, specs.values()))
    assert all(own[:2] == list(shared) for own in found)


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("rows['gap'] = rows['a'] - rows['a'].mean()", "makes 'gap' from other rows"),
        ("rows['n'] = rows.groupby('colour')['a'].transform('size')", "makes 'n' from other rows"),
        ("rows['b'] = rows['b'].fillna(rows['b'].median())", "makes 'b' from other rows"),
        ("return rows.sort_values('a').reset_index(drop=True)", "from other rows"),
        ("rows['colour'] = rows['colour'].astype('category').cat.codes", "from other rows"),
        ("return rows.dropna()", "with the rows that it is given"),
        ("return rows['nope']", "KeyError: 'nope' (ideas.py:2)"),
    ],
)
def test_a_faulty_function_is_refused_once_before_training(work, body, told):
    error = signs(work, f"def add(rows):\n    {body}\n").refused(features=["ideas.add"])
    assert error.startswith("config.yaml:6: features fails: ")
    assert told in error


def test_a_function_sees_new_levels_and_may_drop_and_reorder(tmp_path):
    def deck(rows):
        return rows.assign(deck=rows["cabin"].str[0]).drop(columns="cabin").sort_values("a")

    train = pd.DataFrame({"cabin": pd.Categorical(["A1", "B2"]), "a": [2.0, 1.0], "b": 0.0})
    new = pd.DataFrame({"cabin": pd.Categorical(["B9", "A7"]), "a": [5.0, 4.0], "b": 0.0})
    made = through([deck], train, new, tmp_path)
    assert made.to_dict("list") == {"a": [5, 4], "b": [0, 0], "deck": ["B", "A"]}


def test_dummies_are_the_training_rows_for_any_new_ones(tmp_path):
    rows = pd.DataFrame({"port": pd.Categorical(["C", "Q", "S"]), "a": 0.0, "b": 0.0})
    made = through([pd.get_dummies], rows, rows[1:2], tmp_path)
    assert made.iloc[0].to_dict() == {"a": 0, "b": 0, "port_C": 0, "port_Q": 1, "port_S": 0}


def test_aggregates_are_those_of_pandas_on_the_training_rows(tmp_path):
    rows = table(messy=True)[["a", "b", "colour"]].astype({"colour": "category"})
    rows["size"] = rows["a"].round()
    train, new, stats = rows[:200], rows[200:], ["mean", "std", "max", "median"]
    options = {"by": ["colour", "size"], "of": "b", "stats": stats}
    made = through([{"aggregates": options}], train, new, tmp_path)
    wanted = new.join(train.groupby(options["by"])["b"].agg(stats), on=options["by"])
    for how in stats:
        np.testing.assert_allclose(made[f"{how}('b' by 'colour and size')"], wanted[how])


@pytest.mark.parametrize(
    ("step", "added"),
    [
        ({"counts": "a"}, ["count(a)"]),
        ({"target_encoding": {"columns": "colour", "smoothing": 50}}, ["target0(colour)"]),
        ({"crosses": ["colour", "when.month"]}, ["cross('colour', 'when.month')"]),
        ({"categories": ["b"]}, ["category(b)"]),
    ],
)
def test_a_recipe_keeps_to_the_columns_that_it_is_given(tmp_path, step, added):
    rows = table(messy=True)[["a", "b", "colour", "when"]].astype({"colour": "category"})
    assert [name for name in through([step], rows, rows, tmp_path) if "(" in name] == added


@pytest.mark.parametrize(
    ("step", "told"),
    [
        ({"aggregates": {"by": "colur"}}, "aggregates.by has 'colur'"),
        ({"aggregates": {"of": "colour"}}, "holds categories. Name numbers."),
        ({"aggregates": {"of": "y"}}, "has 'y', which is not among"),
        ({"aggregates": {"stat": "max"}}, "Did you mean 'stats'?"),
        ({"aggregates": {"stats": "maxx"}}, "Did you mean 'max'?"),
        ({"agregates": {"by": "colour"}}, "Did you mean 'aggregates'?"),
        ({"counts": "a", "crosses": "b"}, "is not one step"),
    ],
)
def test_a_wrong_option_is_named(work, step, told):
    assert told in signs(work).refused(features=[step])
    assert told in work.refused(models={"tree": TREE | {"features": [step]}})
