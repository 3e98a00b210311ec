"""How a column is read is learnt once, so a row's prediction depends on that row alone."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ensemble_cli
from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.schema import Schema
from ensemble_cli.tables.levels import learn_levels, positions
from ensemble_cli.tables.table import FileOptions, Table


def reader(cells, separator=",", **spec):
    cells = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.large_string())
    rows = Table("t.csv", pa.table({"x": cells}), np.arange(len(cells)) + 2, separator)
    return ColumnReader(rows, DataSpec(train="t.csv", target="y", **spec), Listener())


def learnt(cells, separator=","):
    return reader(cells, separator).learn(["x"], set())[1]["x"].tolist()


def followed(train, new, separators=",,", **spec):
    """Through JSON, as `predict` gets it."""
    columns = reader(train, separators[0]).learn(["x"], set())[0]
    stored = json.loads(json.dumps(Schema(columns, FileOptions()).to_json()))
    frame = reader(new, separators[1], **spec).follow(Schema.from_json(stored).columns, "train")
    return frame["x"].tolist() if "x" in frame else frame.to_numpy().tolist()


def stamps(*texts):
    return [pd.Timestamp(text) for text in texts]


GERMAN, ENGLISH = ["12.500", "1.250,5", "99.000"], ["12,500", "1,250.5", "99,000"]


@pytest.mark.parametrize(
    ("train", "new", "separators", "expected"),
    [
        (GERMAN, ["85.000"], ";;", [85_000]),
        (GERMAN, ["85.000", "2500.5"], ";;", [85_000, 2500.5]),
        (GERMAN, ["1,250"], ";;", [1.25]),
        (GERMAN, ["85,000"], ";,", [85_000]),
        (ENGLISH, ["85,000", "1.250"], ",,", [85_000, 1.25]),
        (["0.5", "2.25"], ["1,250"], ",;", [1.25]),
        (["0.5", "2.25"], ["1,250"], ",,", [1.25]),
        (["0,5", "2,25"], ["1.250"], ";;", [1.25]),
        (["12", "950"], ["1.200"], ";;", [1200]),
        (["0.5", "4000.5"], ["1,250", "0,5"], ",;", [1.25, 0.5]),
        (["5", "1,250", "85,000"], ["85.000", "1.250"], ",;", [85_000, 1250]),
        (["0.25", "0.5"], ["30%"], ",,", [0.3]),
        (["True", "False"], ["t", "no"], ",,", [1, 0]),
        (["-1.5", "2"], ["3.5-"], ",,", [-3.5]),
        (["7 kg", "9 kg"], ["8 KG", "8", "8kg"], ",,", [8, 8, 8]),
        (["90 min", "45 min"], ["2 h", "30 min", "1:30:00"], ",,", [120, 30, 90]),
        (["1 year", "3 years"], ["18 months"], ",,", [1.5]),
    ],
)
def test_numbers_are_read_as_the_training_file_has_them(train, new, separators, expected):
    assert followed(train, new, separators) == expected


def test_numbers_that_nothing_settles_are_asked_about():
    for new in (["1,250"], ["1.250", "2,5"]):
        with pytest.raises(InputError, match=r"t.csv:2: .*'1.250'.*data.decimal"):
            followed(["0.5", "4000.5"], new)
    assert followed(["0.5", "4000.5"], ["1,250"], decimal=",") == [1.25]
    with pytest.raises(InputError, match=r"data\.decimal"):
        learnt(["85.000", "1.250"], ";")
    with pytest.raises(InputError, match=r"t.csv:3: .*'900 g'.* has kg"):
        followed(["7 kg", "9 kg"], ["8 kg", "900 g"])
    for train, new in ((["1", "50"], "12%"), (["$1", "$5"], "€5")):
        with pytest.raises(InputError, match="Convert it"):
            followed(train, [new])


def test_a_stray_word_is_missing_alone_as_among_others():
    assert np.isnan(learnt([*(f"{n} kg" for n in range(30)), "900 g"])).tolist()[-2:] == [0, 1]
    train = [*map(str, range(30)), "unknown"]
    assert np.isnan(followed(train, ["oops"]) + followed(train, ["unknown"] * 50)).all()
    with pytest.raises(InputError, match="was read as numbers"):
        followed(train, ["red", "green"] * 25)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M%S",
        "%Y%m%d_%H%M%S",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d %H:%M:%S",
        "%Y%m%d%H%M",
        "%Y%m%d",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y/%m/%d %H:%M",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M",
        "%y-%m-%d",
        "%d-%b-%y",
        "%d%b%Y:%H:%M:%S",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%A, %B %d, %Y",
        "%b-%y",
    ],
)
def test_dates_equal_what_strptime_reads(spelling):
    offsets = np.random.default_rng(0).integers(3e8, size=200)
    texts = (pd.Timestamp("2013-01-01") + pd.to_timedelta(offsets, "s")).strftime(spelling).tolist()
    expected = [dt.datetime.strptime(text, spelling) for text in texts]
    assert learnt(texts) == expected
    assert [followed(texts, [text])[0] for text in texts[:3]] == expected[:3]


def test_zones_and_compact_dates_that_came_as_numbers():
    zoned = ["2024-01-01 10:00+02:00", "2024-01-01 10:00", "1 Jan 2024 10:00 -0130"]
    assert learnt(zoned) == stamps("2024-01-01 08:00", "2024-01-01 10:00", "2024-01-01 11:30")
    days = pa.array([20240131.0, 20240201.0, None, 19991225.0])
    assert learnt(days) == stamps("2024-01-31", "2024-02-01", None, "1999-12-25")
    assert learnt(["20240131", "20240199", "20240201", "20240202"])[1] == 20240199


def test_the_order_of_day_and_month_is_learnt():
    train = ["25/12/2023", "01/02/2024"]
    assert followed(train, ["03/04/2024"]) == stamps("2024-04-03")
    assert followed(train, ["12/25/2024"]) == stamps("2024-12-25")
    with pytest.raises(InputError, match=r"t.csv:2: .*the other way round.*data.day_first"):
        followed(train, ["03/04/2024", "12/25/2024"])
    assert followed(train, ["03/04/2024", "12/25/2024"], day_first=False)[0].month == 3
    assert followed(["12/25/2024"], ["01.02.2024"]) == stamps("2024-02-01")
    with pytest.raises(InputError, match="the other way round"):
        followed(["12/25/2024"], ["01.02.2024", "03.13.2024"])
    with pytest.raises(InputError, match="some dates there start with the day"):
        learnt([*train, "12/25/2024"])


@pytest.mark.parametrize(
    ("first", "last"), [(1930, 1999), (1925, 2015), (1995, 2045), (2019, 2021)]
)
def test_the_century_is_learnt(first, last):
    years = list(range(first, last + 1))
    short, long = ([f"16-Mar-{str(year)[cut:]}" for year in years] for cut in (2, 0))
    assert [day.year for day in learnt(short)] == years
    for train in (short, long):
        assert [followed(train, [cell])[0].year for cell in (short[0], short[-1])] == [first, last]


@pytest.mark.parametrize("end", ["9999-12-31", "31/12/9999", "2999-12-31 23:59:59", "infinity"])
def test_an_open_end_follows_every_date_closely(end):
    train = ["2020-01-01", "2022-01-01", "0001-01-01", *[end] * 20]
    _, last, start, stand_in, *_ = learnt(train)
    assert 2018 <= start.year < 2020 and last < stand_in and stand_in.year <= 2023
    assert followed(train, [end]) == followed(train[:2], [end]) == [stand_in]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["13:45:10", "00:00:01", "13:45"], [49_510, 1, 49_500]),
        (["1:45 PM", "12:10 am", "9 a.m."], [49_500, 600, 32_400]),
        (["59:30", "1:00:10", "48:00"], [3570, 3610, 2880]),
        (["3:25", "45:10"], [205, 2710]),
        (["1:23.45", "100:00:00"], [83.45, 360_000]),
        (["2 days 04:00:00", "-1 days +23:00:00", "1 day, 0:00:01"], [187_200, -3600, 86_401]),
        (["PT1H30M", "P2D", "PT0.5S"], [5400, 172_800, 0.5]),
        (["1h 30m", "45 min", "2 hours and 5 seconds", "0"], [5400, 2700, 7205, 0]),
        (pa.array([dt.time(1, 0, 1)], pa.time32("s")), [3601]),
        (pa.array([dt.timedelta(minutes=2)], pa.duration("ns")), [120]),
    ],
)
def test_times_and_durations_are_seconds(cells, seconds):
    assert learnt(cells) == pytest.approx(seconds)
    alone = [followed(cells, cells[row : row + 1])[0] for row in range(len(cells))]
    assert alone == pytest.approx(seconds)


def test_seats_and_metres_are_not_durations():
    for codes in (["1D", "2D", "24H"], ["100m", "400m"]):
        assert learnt(codes) == codes


def test_a_duration_is_the_same_in_any_unit():
    train, new = (pa.array([dt.timedelta(minutes=2)], pa.duration(unit)) for unit in ("s", "us"))
    assert followed(train, new) == followed(train, ["0 days 00:02:00"]) == [120]
    assert followed(["5 min", "9 min"], new) == [2]
    with pytest.raises(InputError, match="has plain numbers"):
        followed(["5", "9"], new)


def test_arrays_become_columns():
    assert followed(pa.array([[1, 2], None]), ["[3. 4.]", "[5, 6e1]"]) == [[3, 4], [5, 60]]
    ragged = followed(pa.array([[1.0, 2.0], [3.0]]), pa.array([[7.0], [1.0, 2.0, 3.0]]))
    np.testing.assert_array_equal(ragged, [[7, np.nan], [1, 2]])
    with pytest.raises(InputError, match="arrays of 2 numbers"):
        followed(["[1, 2]", "[3, 4]"], ["[1, 2, 3]"])


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"AA": 30, "Aa": 30, "aa": 30}, ["AA", "Aa", "aa"]),
        ({"AA": 97, "Aa": 3}, ["AA", "Aa"]),
        ({"AaBb": 20, "aabb": 20, "x": 9}, ["AaBb", "aabb", "x"]),
        ({"Polish": 30, "polish": 30, "wax": 30}, ["Polish", "polish", "wax"]),
        ({"Paris": 60, "PARIS": 2, "Rome": 30}, ["Paris", "Rome"]),
        ({"NY": 60, "ny": 1, "CA": 30}, ["CA", "NY"]),
        ({"Male": 30, "male": 20, "Female": 30, "female": 20}, ["Female", "Male"]),
        ({">50K": 30, ">50K.": 20, "1": 9, "1.0": 8}, ["1", ">50K"]),
        ({"1": 40, "1,000": 1, "E11": 40, "E11.0": 1}, ["1", "1,000", "E11", "E11.0"]),
        ({"250": 20, "250.0": 20, "V57": 9}, ["250", "250.0", "V57"]),
    ],
)
def test_only_plain_strays_are_merged(counts, levels):
    cells = pa.array([spelling for spelling, count in counts.items() for _ in range(count)])
    read = learn_levels(cells)
    assert list(read.categories) == levels
    assert positions(cells.to_pylist(), levels).tolist() == read.codes.tolist()


def test_a_new_spelling_is_a_known_level_only_if_case_means_nothing():
    assert positions(["ny", "ROME"], ["NY", "Rome"]).tolist() == [0, 1]
    assert positions(["1234", "7.0", "8"], ["01234", "007", "08", "008"]).tolist() == [0, 1, -1]
    assert positions(["aA", "bb", "ROME"], ["AA", "Aa", "BB", "Rome"]).tolist() == [-1, -1, 3]


def awkward_rows(count):
    """As a German spreadsheet would hold them, with every cell that invites a guess."""
    random = np.random.default_rng(0)
    km, minutes, days = (random.integers(*ends, count) for ends in ((1, 99), (40, 80), (0, 25_000)))
    born = pd.Timestamp("1930-01-01") + pd.to_timedelta(days, "D")
    genes = random.choice(["AA", "Aa", "aa"], count)
    return pd.DataFrame(
        {
            "id": [f"row {row}" for row in range(count)],
            "km": [f"{k}.000" for k in km],
            "litres": random.choice(["2", "1,5", "1,250", "", "2,25"], count),
            "born": born.strftime("%d/%m/%y"),
            "until": np.where(km % 3, born.strftime("%Y-%m-%d"), "9999-12-31"),
            "lap": [f"{m}:30" if m < 60 else f"1:{m - 60:02}:30" for m in minutes],
            "weight": [f"{k} kg" if k % 40 else "unknown" for k in km],
            "gene": genes,
            "city": random.choice(["Paris", "PARIS", "Rome"], count, p=[0.6, 0.02, 0.38]),
            "y": km + minutes + days / 300 + 20 * (genes == "Aa"),
        }
    )


@pytest.mark.parametrize("submit", ["stack", "ranks"])
def test_any_rows_in_any_order_get_the_same_predictions(work, submit):
    rows = awkward_rows(260)
    rows = rows if submit == "stack" else rows.assign(y=rows["y"] > rows["y"].median())
    test = rows[220:].drop(columns="y")
    test.iloc[-2:, 1:] = ""
    rows[:220].to_csv("train.csv", sep=";", decimal=",", index=False)
    test.to_csv("test.csv", sep=";", index=False)
    models = {"linear": "ridge", "tree": {"type": "decision_tree", "features": ["counts"]}}
    rule = {"rule": "stacking", "passthrough": True} if submit == "stack" else "rank_mean"
    work.run(folds=2, models=models, ensembles={submit: rule}, submit=submit)
    whole = work.read("submission")
    assert whole["id"].tolist() == test["id"].tolist()
    assert np.corrcoef(whole["y"][:-2], rows["y"][220:-2])[0, 1] > 0.7

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.integers(0, 39), min_size=1, max_size=12))
    def check(chosen):
        test.iloc[chosen].to_csv("new.csv", sep=";", index=False)
        expected = whole.iloc[chosen].reset_index(drop=True)
        pd.testing.assert_frame_equal(ensemble_cli.predict("new.csv", quiet=True), expected)

    check()


def test_a_training_file_saved_again_leaves_no_stale_schema(work):
    rows = pd.DataFrame({"km": np.arange(100, 40_000, 500), "y": np.arange(80) + 0.5})
    work.data(rows, test_rows=5).run(models={"m": "ridge"})
    german = work.train.assign(km=work.train["km"].map("{:,}".format).str.replace(",", "."))
    german.to_csv("train.csv", sep=";", decimal=",", index=False)
    work.run()
    assert work.fits == 0 and work.record["columns"][0]["style"]["decimal"] == ","
    Path("new.csv").write_text("n;km\n1;10.100\n")
    assert ensemble_cli.predict("new.csv")["y"][0] == pytest.approx(20.5, abs=0.5)
