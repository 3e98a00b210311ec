"""`data.derive`, against the same columns made with pandas and saved in the files."""

import numpy as np
import pandas as pd
import pytest
from helpers import table
from hypothesis import given
from hypothesis import strategies as st

import ensemble_cli
from ensemble_cli.tables.expressions import Expression
from ensemble_cli.tables.operations import ExpressionError

ROWS = pd.DataFrame(
    {
        "a": [1.0, np.nan, 3.0],
        "b": [0.0, 2.0, 5.0],
        "mass kg": [2.0, 4.0, 6.0],
        "cabin": pd.array(["A/1/p", None, "B/22/s"], "str"),
        "sex": pd.array(["m", "f", "m"], "str"),
        "born": pd.to_datetime(["2020-01-01", None, "2021-03-04"]),
    }
)
TREE = {"tree": {"type": "decision_tree", "params": {"max_depth": 4}}}


def evaluated(text, rows=ROWS):
    expression = Expression(text)
    known = {key: rows[use.name] for key, use in expression.uses.items() if use.name in rows}
    return [None if pd.isna(value) else value for value in expression.evaluate(known)]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("`mass kg` / b", [None, 2, 1.2]),
        ("(a > 2) + (b > 1)", [0, 1, 2]),
        ("a > 2 & b > 1 | b == 0", [1, 0, 1]),
        ("not a > 2 and 1 < b < 5", [0, 1, 0]),
        ("a if a.notna() else b * 10", [1, 20, 3]),
        ("where(sex == 'm', 'he', nan)", ["he", None, "he"]),
        ("sex + '_|' + cabin.str[0]", ["m_|A", None, "m_|B"]),
        ("cabin.str.split('/').str[1].astype(int) * 2", [2, None, 44]),
        ("cabin.str.split('/').str[2].str.upper()", ["P", None, "S"]),
        (r"cabin.str.extract('(\d+)')", ["1", None, "22"]),
        ("b.astype('str') + sex", ["0m", "2f", "5m"]),
        ("(b / 2).astype(int)", [0, 1, 2]),
        ("sex.map({'m': 1, 'f': -1})", [1, -1, 1]),
        ("sex in ['f', 'x']", [0, 1, 0]),
        ("born - date('2020-01-01')", [0, None, 428]),
        ("born.dt.year - 2000", [20, None, 21]),
        ("max(a, b, 2.5) + log1p(0)", [2.5, 2.5, 5]),
        ("np.where(b > 1, np.sqrt(b * 8).round(-1), np.nan)", [None, 0, 10]),
        ("sex.replace({'m': 'x'}) + str(len(cabin))", ["x5", None, "x6"]),
        ("cabin.str.replace('/', '').str[-2:]", ["1p", None, "2s"]),
        ("sex.map({'m': 'x'}) + sex", ["xm", None, "xm"]),
        ("where(sex == 'm', 1, None) * b", [0, None, 5]),
        ("b * 9 ** 9 ** 9", [None, None, None]),
    ],
)
def test_expressions_by_hand_and_on_each_row_alone(text, wanted):
    assert evaluated(text) == wanted
    assert [evaluated(text, ROWS[at : at + 1])[0] for at in range(3)] == wanted


@given(st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 2), min_size=1), st.sampled_from("+-*"))
def test_arithmetic_is_that_of_pandas(pairs, sign):
    rows, text = pd.DataFrame(pairs, columns=["a", "b"]), f"abs(a {sign} 2 * b) {sign} a"
    assert evaluated(text, rows) == rows.eval(text).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a.__class__",
        "a.to_csv('file')",
        "open('file')",
        "a.str.cat()",
        "[x for x in a]",
        "(lambda: a)()",
        "f'{a}'",
        "a.map(sqrt)",
        "a.isin(b)",
        "a[0]",
        "a.astype(sqrt.x)",
        "sex * 10 ** 12",
        "a); (b",
    ],
)
def test_nothing_else_is_in_reach(text):
    with pytest.raises(ExpressionError):
        evaluated(text)


def derived_files(work):
    frame = table(messy=True).rename(columns={"c": "c d"})
    frame["y"] = (frame["a"] * frame["c d"] > 0).astype(int)
    derive = {"product": "a * `C D`", "sign": "product > 0", "red": "colour == 'red'"}
    derive |= {"note": "words.str.split().str[1].str.len()"}
    return work.data(frame).config(data={"derive": derive, "drop": "words"}, models=TREE), frame


def test_it_gives_what_the_same_columns_in_the_files_give(work):
    work, frame = derived_files(work)
    work.run()
    assert work.metrics["score"]["tree"] > 0.99
    submission, product = work.text(), frame["a"] * frame["c d"]
    note, red = frame["words"].str.split().str[1].str.len(), frame["colour"] == "red"
    work.data(frame.assign(product=product, sign=1 * (product > 0), red=1 * red, note=note))
    work.run(data={"drop": "words"}, models=TREE)
    assert work.text() == submission


def test_predict_and_export_carry_the_formulas(work):
    work, _ = derived_files(work)
    work.run()
    wanted = work.read("submission")["y"]
    work.cli("export", "-o", "model.zip")
    work.run(data={"derive": {"product": "a + 1"}}, models=TREE)
    assert work.fits
    np.testing.assert_allclose(ensemble_cli.predict("test.csv", run=1, quiet=True)["y"], wanted)
    model, rows = ensemble_cli.load("model.zip"), work.test.assign(product=7)
    np.testing.assert_allclose(model.predict_proba(rows)[1], wanted)
    alone = [model.predict_proba(row)[1][0] for row in rows[:9].to_dict("records")]
    np.testing.assert_allclose(alone, wanted[:9])
    with pytest.raises(ensemble_cli.InputError, match="no column 'c d'"):
        model.predict(rows.drop(columns="c d"))


def test_another_letter_case_gives_the_same_column(work):
    frame = table(messy=True)
    work.data(frame.assign(y=1 * (frame["colour"] == "red")))
    work.test["colour"] = work.test["colour"].str.upper()
    data = {"derive": {"red": "colour == 'red'"}, "drop": "colour"}
    work.save().run(data=data, models=TREE)
    assert work.read("submission")["y"].tolist() == work.truth.tolist()


@pytest.mark.parametrize(
    "text", ["zip == '01067'", "zip.isin(['01067'])", "zip.astype(str).str[0] == '0' and zip > 5"]
)
def test_a_code_that_looks_like_a_number_equals_its_text(work, text):
    codes = np.random.default_rng(0).choice(["01067", "10670", "50667"], 300)
    work.data(table().assign(zip=codes, y=1 * (codes == "01067")))
    work.run(data={"derive": {"east": text}, "drop": "zip"}, models=TREE)
    assert work.read("submission")["y"].tolist() == work.truth.tolist()


def test_folds_can_name_a_derived_column_but_are_never_chosen_by_one(work):
    work.data(rows=400).run(models=TREE)
    before = work.read("meta_train")["fold"]
    work.run(data={"derive": {"tens": "id // 10"}}, models=TREE)
    assert work.read("meta_train")["fold"].equals(before)
    work.run(data={"derive": {"tens": "id // 10"}}, models=TREE, folds={"group": "tens"})
    meta = work.read("meta_train")
    assert (meta.groupby(meta["id"] // 10)["fold"].nunique() == 1).all()


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("a / colur", "has 'colur', which is no column. Did you mean 'colour'?"),
        ("a +* 2", "is no expression"),
        ("a * y", "has the target 'y'"),
        ("a - a.mean()", "use the recipe `aggregates`"),
        ("lgo(a)", "Did you mean 'log'?"),
        ("pd.cut(a, 3)", "There is no `pd` here"),
        ("when > '01.03.2024'", "Write it year first"),
        ("when.year", "Write .dt.year"),
        ("colour == red", "quote it"),
        ("colour + a", ".astype(str)"),
        ("a ^ 2", "use `**`"),
        ("colour * 2", "does arithmetic on text"),
        ("a.dt.year", "cannot be worked out"),
        ("3", "no value for each row"),
    ],
)
def test_a_bad_expression_gets_its_line(work, text, told):
    error = work.data(messy=True).refused(data={"derive": {"new": text}}, models=TREE)
    assert error.startswith("config.yaml:6: data.derive.new ")
    assert told in error
