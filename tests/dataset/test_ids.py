"""Every test row gets exactly one prediction, under its own id."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import table

import ensemble_cli

TREE = {"m": "decision_tree"}
SAMPLE = {"sample_submission": "sample.csv"}


@pytest.mark.parametrize(
    "ids",
    [
        pd.date_range("2024-01-01", periods=300, freq="h").astype(str),
        [f"patient {number}" for number in range(300)],
        [*(f"Firm{a}{b}" for a in "abcdefghijklm" for b in "abcdefghijklmnopqrstuvw"), "Total"],
        [*(f"Town{a}{b}" for a in "abcdefghijklm" for b in "abcdefghijklmnopqrstuvw"), "New York"],
    ],
    ids=range(4),
)
def test_last_rows_that_hold_only_their_id(work, ids):
    work.data(table().assign(id=ids)).test.iloc[-3:, 1:] = np.nan
    work.save().run(models=TREE, data={"id": "id"})
    assert work.read("submission")["id"].tolist() == list(ids[-60:])
    work.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == work.text()


@pytest.mark.parametrize(
    "footer", ["Total,1,2,3\n", "Source: our survey,,,\n", "\n,,,\nEnd of report\n", "(60 rows)\n"]
)
def test_a_footer_that_cannot_be_a_row_is_left_out(work, footer):
    work.data()
    Path("test.csv").write_text(Path("test.csv").read_text() + footer)
    work.run(models=TREE)
    assert work.read("submission")["id"].tolist() == work.test["id"].tolist()


def test_a_row_cut_short_is_refused_not_dropped(work):
    work.data(table().assign(id=lambda f: "k" + f["id"].astype(str)))
    Path("test.csv").write_text(Path("test.csv").read_text() + "k999\n")
    assert "test.csv:62: the row has 1 cell" in work.refused(models=TREE)


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_with_no_ids_a_row_of_gaps_keeps_its_place(work, columns):
    work.data(table("regression")[[*columns, "y"]]).run(models=TREE)
    expected = work.read("submission")["y"]
    work.test.iloc[[0, 7, 59]] = np.nan
    work.save()
    text = Path("test.csv").read_text()
    spreadsheet = text.replace('""', "", 2)  # where one empty cell is a blank line
    Path("test.csv").write_text(text.replace("\n", "\n\n", 3) if columns[1:] else spreadsheet)
    assert "3 rows of empty cells" in work.run().err
    assert work.read("submission")["y"].drop([0, 7, 59]).equals(expected.drop([0, 7, 59]))
    work.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == work.text()


@pytest.mark.parametrize("rows", [[3], [3, 20], [59]])
def test_an_open_quote_takes_no_rows_with_it(work, rows):
    work.data(table().assign(word="a")[["id", "a", "y", "word"]]).test.iloc[rows, -1] = "OPEN"
    Path("test.csv").write_text(work.test.to_csv(index=False).replace("OPEN", '"b'))
    assert f"test.csv:{rows[0] + 2}: column 'word'" in work.refused(models=TREE)


def test_a_rule_under_the_header_is_no_row(work):
    work.data()
    Path("test.csv").write_text(Path("test.csv").read_text().replace("\n", "\n--,-,-,-\n", 1))
    work.run(models=TREE)
    assert len(work.read("submission")) == 60


def sales(work, stores=12):
    """The target tells the store and the weekday, so that a wrong row shows."""
    days = pd.date_range("2024-01-01", periods=42)
    frame = pd.DataFrame(
        [(s, d) for d in days for s in range(1, stores + 1)], columns=["store", "day"]
    )
    frame = frame.assign(week_day=frame["day"].dt.day_of_week + 1, noise=np.arange(len(frame)) % 2)
    frame["y"] = frame["store"] * 10.0 + frame["week_day"] + 0.5
    work.data(frame, test_rows=7 * stores)
    return frame[-7 * stores :].sort_values(["store", "day"]).reset_index(drop=True)


@pytest.mark.parametrize(
    "spelling",
    [
        "{store}_{day:%Y-%m-%d}",
        "{day:%Y%m%d}{store:03}",
        "s{store}-d{week_day}_test",
        "{week_day}{store}",
    ],
)
def test_a_sample_id_spelt_from_columns(work, spelling):
    wanted = sales(work)
    wanted["Id"] = [spelling.format(**row) for _, row in wanted.iterrows()]
    wanted[["Id"]].assign(y=0).to_csv("sample.csv", index=False)
    work.run(models={"m": {"type": "ridge", "params": {"alpha": 1e-6}}}, data=SAMPLE)
    submission = work.read("submission", dtype={"Id": str})
    pd.testing.assert_frame_equal(submission, wanted[["Id", "y"]], atol=0.01)
    respelt = wanted[list(work.test)][5:8].astype({"store": float})
    respelt.to_csv("new.csv", index=False, date_format="%d %b %Y")
    work.cli("predict", "new.csv")
    assert pd.read_csv("predictions.csv", dtype=str)["Id"].tolist() == wanted["Id"][5:8].tolist()


def test_an_id_that_reads_both_ways_is_asked_about(work):
    wanted = sales(work, stores=7)
    ids = wanted["week_day"].astype(str) + "_" + wanted["store"].astype(str)
    pd.DataFrame({"Id": ids, "y": 0}).to_csv("sample.csv", index=False)
    assert "Set data.id" in work.refused(models=TREE, data=SAMPLE)
    work.run(models=TREE, data=SAMPLE | {"id": ["week_day", "store"]})
    assert work.read("submission")["y"].round(6).tolist() == wanted["y"].tolist()


def test_a_key_of_several_columns(work):
    wanted = sales(work)[["store", "day", "y"]].astype({"day": str})
    wanted.assign(y=0).to_csv("sample.csv", index=False)
    work.run(models=TREE, data=SAMPLE)
    pd.testing.assert_frame_equal(work.read("submission"), wanted)
    work.run(models=TREE, data={"id": ["store", "day"]})
    work.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == work.text()
    assert work.read("submission").round(6).merge(wanted).shape == wanted.shape


def test_an_index_of_several_levels_is_the_key(work):
    wanted = sales(work)[["store", "day", "y"]].astype({"day": str})
    train, test = (rows.set_index(["store", "day"]) for rows in (work.train, work.test))
    config = {"data": {"train": train, "test": test, "target": "y"}, "models": TREE}
    assert ensemble_cli.run(config).submission.round(6).merge(wanted).shape == wanted.shape


def test_a_sample_is_taken_in_order_only_if_it_counts_the_rows(work):
    work.data(table().drop(columns="id"))
    pd.DataFrame({"Id": np.arange(1, 61), "y": 0}).to_csv("sample.csv", index=False)
    work.run(models=TREE, data=SAMPLE)
    assert work.read("submission")["Id"].tolist() == list(range(1, 61))
    work.test[5:].to_csv("new.csv", index=False)
    work.cli("predict", "new.csv")
    assert list(pd.read_csv("predictions.csv")) == ["row", "y"]
    pd.read_csv("sample.csv").sample(frac=1, random_state=0).to_csv("sample.csv", index=False)
    assert "do not count its rows" in work.refused()
    pd.read_csv("sample.csv").sort_values("Id").to_csv("sample.csv", index=False)
    for rows in (work.train, work.test):
        rows["rank"] = rows["a"].rank().astype(int)
    assert "could count the rows" in work.save().refused()


@pytest.mark.parametrize("name", ["id", None])
def test_shuffled_predictions_are_not_taken_in_order(work, name):
    work.data(table().drop(columns="id"))
    oof = (1 / (1 + np.exp(-work.train["a"]))).rename("p").rename_axis(name)
    settings = {"models": {"f": {"type": "files", "oof": "oof.csv"}}, "data": {"test": None}}
    oof.to_csv("oof.csv")
    work.run(**settings)
    oof[::-1].to_csv("oof.csv")
    assert "is not in the order of" in work.refused()
    (1 - oof).rename("prob_0").to_csv("oof.csv")
    assert "probability of the positive class" in work.refused()


def blend(work, *texts, options=(), status=0):
    for place, text in enumerate(texts):
        Path(f"{place}.csv").write_text(text.replace(" ", "\n"))
    reply = work.cli("blend", *(f"{n}.csv" for n in range(len(texts))), *options, status=status)
    return reply.err if status else " ".join(Path("blend.csv").read_text().split())


def test_finished_files_join_on_all_their_key(work):
    files = "city,week,n a,1,0.5 a,2,1.5 b,1,4", "city,week,n a,2,2.5 a,1,1.5 b,1,4"
    assert blend(work, *files) == "city,week,n a,1,1 a,2,2 b,1,4"
    files = "id,p 1,0.5 2,0.25", "id,p 2,0.25 1,0.5", "p 0.5 0.25"
    assert "2.csv has no ids" in blend(work, *files, status=2)
    assert "no header" in blend(work, files[0], "1,0.5 2,0.25 3,0.5 4,0.75", status=2)


def test_ranked_prices_stay_prices(work):
    files = "id,price 1,100.5 2,300.5 3,200.5", "id,price 1,120.5 2,340.5 3,220.5"
    assert (
        blend(work, *files, options=["--rule", "rank_mean"]) == "id,price 1,110.5 2,320.5 3,210.5"
    )
    summary = json.loads(work.cli("blend", "0.csv", "1.csv", "--rule", "rank_mean", "--json").out)
    assert "mean ranks" in summary["notes"][0]
    small = "id,price 1,0.25 2,0.125"
    assert blend(work, small, small, options=["--rule", "rank_mean"]) == small
    assert (
        blend(work, *['id,price 1,"$100,000"'] * 2, options=["--rule", "mean"])
        == "id,price 1,100000"
    )


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("rust", "dent", False),
        ("toxic", "severe_toxic", False),
        ("target_1", "target_2", False),
        ("prob_0", "prob_1", False),
        ("pred_rust", "pred_dent", False),
        ("rust_a,rust_b", "dent_a,dent_b", False),
        ("SalePrice", "sale_price_pred", True),
        ("lgbm_prob", "cat_prob", True),
        ("pred4", "pred5", True),
        ("Survived", "target", True),
    ],
)
def test_different_targets_are_not_averaged(work, first, second, same):
    cells = ",0.5" * len(first.split(","))
    said = blend(work, f"id,{first} 1{cells}", f"id,{second} 1{cells}", status=0 if same else 2)
    assert said == f"id,{first} 1{cells}" if same else "give its column one name" in said
