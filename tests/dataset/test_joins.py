"""`data.join`, against pandas' merge of the same files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import table

import ensemble_cli
from ensemble_cli.commands import init
from ensemble_cli.core.events import Listener

RIDGE = {"ridge": "ridge"}
STORES = pd.DataFrame(
    {"store": range(1, 13), "size": np.arange(12) * 1.25, "kind": list("xyz") * 4}
)


def save(name, frame, **options):
    frame.to_csv(f"{name}.csv", index=False, **options)


@pytest.fixture
def shops(work):
    rows = table("regression")
    rows["store"] = np.arange(300) % 12 + 1
    rows["y"] += 1.25 * rows["store"]
    save("stores", STORES)
    return work.data(rows)


def merged_by_hand(work, side, by):
    save("whole_train", work.train.merge(side, how="left", on=by))
    save("whole_test", work.test.merge(side, how="left", on=by))
    data = {"train": "whole_train.csv", "test": "whole_test.csv", "target": "y"}
    return ensemble_cli.run({"data": data, "models": RIDGE}, output="hand", quiet=True).submission


def joined(work, *joins, **settings):
    reply = work.run(data={"join": list(joins)}, models=RIDGE, **settings)
    return work.read("submission"), reply.err


@pytest.mark.parametrize(
    ("side", "options", "join"),
    [
        (STORES, {}, {"by": "store"}),
        (STORES[::-1], {"sep": ";", "decimal": ","}, {}),
        (STORES.assign(store=STORES["store"].map("{:.1f}".format)), {}, {}),
        (STORES.rename(columns={"store": "Shop No"}), {}, {"by": {"store": "shop_no"}}),
        (pd.concat([STORES, STORES[:2]]), {}, {}),
    ],
)
def test_a_side_table_however_it_is_saved_gives_the_merged_files_result(shops, side, options, join):
    save("stores", side, **options)
    submission, _ = joined(shops, {"file": "stores.csv", **join})
    pd.testing.assert_frame_equal(submission, merged_by_hand(shops, STORES, "store"))


def test_unmatched_keys_are_counted_and_their_rows_kept(shops):
    save("stores", STORES[:10])
    submission, log = joined(shops, "stores.csv")
    assert "stores.csv lacks 2 keys of train.csv (40 rows), such as store = '11'" in log
    assert "2 keys of test.csv (10 rows)" in log
    pd.testing.assert_frame_equal(submission, merged_by_hand(shops, STORES[:10], "store"))


def test_dates_match_in_any_spelling(shops):
    days = pd.date_range("2024-01-10", periods=30)
    shops.data(table("regression").assign(day=np.tile(days, 10)))
    side = pd.DataFrame({"day": days, "rain": np.arange(30) % 7})
    save("rain", side, date_format="%d/%m/%Y")
    submission, log = joined(shops, "rain.csv", folds=5)
    assert "lacks" not in log and "rain" in shops.record["members"][0]["columns"]
    np.testing.assert_allclose(submission, merged_by_hand(shops, side, "day"))


def test_many_rows_for_each_key_are_aggregated(shops):
    random = np.random.default_rng(0)
    sales = pd.DataFrame({"store": random.integers(1, 13, 200), "paid": random.normal(size=200)})
    save(
        "sales",
        sales.assign(by=np.where(np.arange(200) % 9, sales["store"].map("s{}".format), "z")),
    )
    groups = pd.read_csv("sales.csv").groupby("store")
    side = groups["paid"].agg(["size", "mean", "min", "max", "sum", "std"])
    side = side.assign(kinds=groups["by"].nunique(), usual=groups["by"].agg(lambda s: s.mode()[0]))
    submission, log = joined(shops, "sales.csv")
    assert "aggregated" in log
    np.testing.assert_allclose(submission, merged_by_hand(shops, side.reset_index(), "store"))


@pytest.mark.parametrize(
    ("side", "by", "message"),
    [
        (pd.concat([STORES, STORES[4:5].assign(size=9)]), "store", "store = '5' on lines 6 and 14"),
        (STORES, "stor", "Did you mean 'store'?"),
        (STORES.assign(store=STORES["store"] + 100), "store", "matches no row"),
        (STORES.assign(y=1), "store", "has the target 'y'"),
        (STORES.rename(columns={"store": "s"}), None, "shares no column"),
        (pd.DataFrame({"store": [1] * 4, "id": range(4), "v": range(4)}), "store", "Add id to"),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(shops, side, by, message):
    save("stores", side)
    error = shops.refused(data={"join": [{"file": "stores.csv", "by": by}]}, models=RIDGE)
    assert message in error and error.startswith("config.yaml:")


def test_new_rows_are_joined_also_by_an_exported_file(shops):
    submission, _ = joined(shops, "stores.csv")
    shops.cli("predict", "test.csv")
    assert Path("predictions.csv").read_text() == shops.text()
    assert "12 rows from stores.csv" in shops.cli("export").out
    shops.cli("export", "--latency", 1000, "-o", "quick.ensemble")
    Path("stores.csv").unlink()
    for file in ("model.ensemble", "quick.ensemble"):
        model = ensemble_cli.load(file)
        np.testing.assert_allclose(model.predict(shops.test), submission["y"])
        assert model.predict(shops.test.iloc[0].to_dict())[0] == pytest.approx(submission["y"][0])


def test_a_wrong_label_is_shown_in_its_own_file(shops):
    labels = shops.train[["id", "y"]].astype({"y": object})[::-1].reset_index(drop=True)
    labels.loc[3, "y"] = "oops"
    save("labels", labels), save("train", shops.train.drop(columns="y"))
    assert "labels.csv:5" in shops.refused(data={"join": ["labels.csv"]}, models=RIDGE)


def test_init_finds_labels_side_tables_and_more_rows(shops):
    expected = merged_by_hand(shops, STORES, "store")
    save("train_labels", shops.train[["id", "y"]][::-1]), save("original", shops.train[:50])
    save("train", shops.train.drop(columns="y")), save("notes", pd.DataFrame({"topic": list("ab")}))
    log = shops.cli("init").err
    text = Path("config.yaml").read_text()
    assert yaml.safe_load(text)["data"]["join"] == [
        {"file": "train_labels.csv", "by": "id"},
        {"file": "stores.csv", "by": "store"},
    ]
    assert "# extra: [original.csv" in text and "notes.csv is not used" in log and "a guess" in log
    shops.run("--set", "models.ridge=ridge")
    pd.testing.assert_frame_equal(shops.read("submission"), expected)


def test_labels_with_no_key_go_row_by_row(work):
    work.data(task="regression")
    save("X_train", work.train.drop(columns=["id", "y"])), save("y_train", work.train[["y"]])
    save("X_test", work.test.drop(columns="id"))
    Path("train.csv").unlink(), Path("test.csv").unlink()
    work.cli("init"), work.run("--set", "models.ridge=ridge")
    np.testing.assert_allclose(work.read("meta_train")["y"], work.train["y"])


def test_init_asks_for_the_metric_until_it_gets_one(work):
    work.data(task="regression")
    answers, defaults = iter(["auc?", "Mean Absolute Error"]), []

    def ask(question, default):
        defaults.append(default)
        return next(answers)

    init.init(Path(), init.Wishes(), Path("config.yaml"), Listener(), ask)
    assert defaults == ["rmse", "rmse"]
    assert "metric: mae  # as answered" in Path("config.yaml").read_text()


@pytest.mark.parametrize(
    ("metric", "whole", "is_rounded"),
    [("mae", None, True), ("rmse", None, False), ("rmse", True, True), ("mae", False, False)],
)
def test_whole_numbers_are_scored_as_they_are_submitted(work, metric, whole, is_rounded):
    rows = table("regression")
    work.data(rows.assign(y=rows["y"].round().astype(int)))
    save("sample", work.test[["id"]].assign(y=0))
    work.run(data={"sample_submission": "sample.csv", "whole": whole}, models=RIDGE, metric=metric)
    assert (work.read("submission")["y"].dtype.kind == "i") == is_rounded
    meta = work.read("meta_train")
    errors = (meta["ridge"].round() if is_rounded else meta["ridge"]) - meta["y"]
    by_hand = errors.abs().mean() if metric == "mae" else (errors**2).mean() ** 0.5
    assert work.metrics["score"]["ridge"] == pytest.approx(by_hand)


def found_joins(work):
    work.cli("init")
    return yaml.safe_load(Path("config.yaml").read_text())["data"].get("join")


def test_labels_under_another_ids_name_are_never_taken_in_order(shops):
    save("train_labels", shops.train[["id", "y"]].rename(columns={"id": "row_id"})[::-1])
    save("train", shops.train.drop(columns="y"))
    assert "is required" in shops.refused(
        "run", "other.yaml", file="other.yaml", data={"join": "train_labels.csv"}
    )
    assert found_joins(shops)[0] == {"file": "train_labels.csv", "by": {"id": "row_id"}}


def test_a_side_tables_own_id_is_the_column_named_after_it(shops):
    save("stores", STORES.rename(columns={"store": "id"}))
    assert found_joins(shops) == [{"file": "stores.csv", "by": {"store": "id"}}]
    shops.run("--set", "models.ridge=ridge")
    pd.testing.assert_frame_equal(shops.read("submission"), merged_by_hand(shops, STORES, "store"))


def test_init_stacks_twin_side_tables_and_aggregates_a_few_repeats(shops):
    save("stores", pd.concat([STORES, STORES[:1].assign(kind="w")]))
    save("train_cards", shops.train[["id"]].assign(card_1=1.5)[::2])
    save("test_cards", shops.test[["id"]].assign(**{"card-1": 2.5})[::2])
    assert found_joins(shops) == [
        {"file": ["train_cards.csv", "test_cards.csv"], "by": "id"},
        {"file": "stores.csv", "by": "store", "aggregate": True},
    ]


def test_a_side_column_made_from_the_labels_is_left_out(work):
    random = np.random.default_rng(0)
    rows, taste = table("regression", rows=1200), random.normal(size=200)
    rows["person"] = random.integers(200, size=1200)
    work.data(rows.assign(y=rows["y"] + 5 * taste[rows["person"]]))
    side = work.train.groupby("person")["y"].mean().rename("usual").reset_index()
    save("people", side.assign(taste=taste[side["person"]]))
    assert "Left out 'usual'" in joined(work, "people.csv", folds=5)[1]
    assert "taste" in work.record["members"][0]["columns"]


def test_init_blends_a_folder_of_predictions(work):
    work.data(), Path("train.csv").unlink(), Path("test.csv").unlink()
    for name in "ab":
        save(f"oof_{name}", work.train[["id"]].assign(target=work.train["y"], p=work.train[name]))
        save(f"pred_{name}", work.test[["id"]].assign(p=work.test[name]))
    save("sample_submission", work.test[["id"]].assign(answer=0.5))
    work.cli("init"), work.run("--set", "submit=made_a")
    np.testing.assert_allclose(work.read("submission")["answer"], work.test["a"])


def test_predict_opens_only_the_side_tables_that_it_needs(work):
    work.data()
    work.train[["id", "y"]].to_csv("labels.csv", index=False)
    pd.concat([work.train, work.test])[["id", "a"]].to_csv("side.csv", index=False)
    work.train, work.test = work.train.drop(columns=["a", "y"]), work.test.drop(columns="a")
    work.save().run(data={"join": ["labels.csv", "side.csv"]}, models={"linear": "ridge"})
    (work.folder / "labels.csv").unlink()
    work.cli("predict", "test.csv", "-o", "again.csv")
    np.testing.assert_allclose(pd.read_csv("again.csv")["y"], work.read("submission")["y"])
