"""Files as people save them give the result of a clean one, or a message with the cause."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import THREE, table

from ensemble_cli.config.document import parse
from ensemble_cli.config.project import load_project
from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.loading import load_dataset
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.table import FileOptions

CLEAN = pd.DataFrame(
    {
        "amount": [1234.5, -0.25, np.nan, 7.0],
        "city": ["Zürich", "a, b", "NA", "Zürich"],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", None, "1999-12-25"]),
    }
)
CSV = CLEAN.to_csv(index=False)


def features(path, notes=None, decimal=None, day_first=None):
    rows = read_table(path, options=FileOptions(for_training=True))
    spec = DataSpec(train="t", target="y", decimal=decimal, day_first=day_first)
    return ColumnReader(rows, spec, notes or Listener()).learn(rows.columns, set())[1]


def column(tmp_path, cells, **options):
    path = tmp_path / "t.csv"
    path.write_text("n\tx\n" + "".join(f"k\t{cell}\n" for cell in cells), encoding="utf-8")
    return features(path, **options)["x"]


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", CSV)


SAVED = {
    "semicolons.csv": CLEAN.to_csv(
        index=False, sep=";", decimal=",", date_format="%d.%m.%Y"
    ).encode(),
    "tabs.tsv": CLEAN.to_csv(index=False, sep="\t", na_rep="N/A", date_format="%m/%d/%y").encode(
        "utf-16"
    ),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old_mac.csv": CSV.replace("\n", "\r").encode(),
    "no_last_newline.csv": CSV.rstrip().encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "named_months.csv": CLEAN.to_csv(index=False, date_format="%b %d, %Y").encode(),
    "title.csv": f"Sales report\nExported on Monday,,\n\n{CSV}\n,,\n\nEnd of report\n".encode(),
    "gaps.csv": CSV.replace("\n", "\n\n,,\n").encode(),
    "padded.csv": CLEAN.to_csv(index=False, sep="|").replace("|", " | ").encode(),
    "spaced.csv": CSV.replace(',"', ', "').encode(),
    "trailing.csv": CSV.replace("\n", ",\n").encode(),
    "hint.csv": f"sep=,\n{CSV}".encode(),
    "money.csv": CSV.replace("1234.5", '"$1,234.50"').replace("-0.25", "(0.25)").encode(),
    "total.csv": f"{CSV}Total,,\n".encode(),
    "units.csv": CSV.replace("4.5,", "4.5 kg,").replace("25,", "25kg,", 1).encode(),
    "full_width.csv": CSV.replace("7.0", "\uff17\uff0e\uff10").encode(),
    "t.csv.gz": gzip.compress(CSV.encode()),
    "t.zip": zipped,
    "t.parquet": CLEAN.to_parquet,
    "t.xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_reads_alike(tmp_path, name):
    path, content = tmp_path / name, SAVED[name]
    content(path) if callable(content) else path.write_bytes(content)
    expected = CLEAN.astype({"city": "category", "day": "datetime64[us]"})
    pd.testing.assert_frame_equal(features(path), expected)


def test_ambiguous_numbers_and_dates_are_asked_about(tmp_path):
    with pytest.raises(InputError, match=r"t.csv:2: .*'1,234'.*data.decimal"):
        column(tmp_path, ["1,234", "5,678"])
    assert column(tmp_path, ["1,234", "5,678"], decimal=",").tolist() == [1.234, 5.678]
    assert column(tmp_path, ["1,234", "950"]).tolist() == [1234, 950]
    assert column(tmp_path, ["1.234", "2,5"]).tolist() == [1234, 2.5]
    with pytest.raises(InputError, match=r"t.csv:2: .*'01/02/2024'.*data.day_first"):
        column(tmp_path, ["01/02/2024", "03/04/2024"])
    assert column(tmp_path, ["01/02/2024"], day_first=True)[0] == pd.Timestamp("2024-02-01")


def test_one_unit_is_dropped_and_several_are_not(tmp_path):
    assert column(tmp_path, ["36 months", "60 months"]).tolist() == [36, 60]
    assert column(tmp_path, ["2 kg", "900 g"]).tolist() == ["2 kg", "900 g"]
    assert column(tmp_path, ["12A", "14A"]).tolist() == ["12A", "14A"]


def test_a_row_of_units_is_not_data(tmp_path):
    path, rows = tmp_path / "t.csv", "1,2.5,a\n2,3.5,b\n3,4,a\n"
    path.write_text(f"n,length,kind\n,mm,\n{rows}")
    assert features(path)["length"].tolist() == [2.5, 3.5, 4]
    assert read_table(path).lines.tolist() == [3, 4, 5]
    for real in (",NA,", ",,a", ",7,"):
        path.write_text(f"n,length,kind\n{real}\n{rows}")
        assert len(read_table(path)) == 4


def test_ids_in_a_parquet_index_are_kept(tmp_path):
    CLEAN.set_axis(pd.RangeIndex(60, 68, 2, name="id")).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").text("id").to_pylist() == ["60", "62", "64", "66"]


def test_row_names_as_r_writes_them(tmp_path):
    (tmp_path / "t.csv").write_text('"a","b"\n"1",5,6\n"2",7,8\n')
    assert features(tmp_path / "t.csv").to_dict("list") == {"a": [5, 7], "b": [6, 8]}


def test_one_column_of_decimal_commas(tmp_path):
    (tmp_path / "t.csv").write_text("p\n0,25\n0,5\n1\n")
    assert features(tmp_path / "t.csv").to_dict("list") == {"p": [0.25, 0.5, 1]}


def test_spellings_of_a_level_are_one_level(tmp_path):
    cells = ["café", "café", "cafe\u0301", "CAFÉ", "café.", "\uff43afé", "cafe"]
    assert column(tmp_path, cells).tolist() == ["café"] * 6 + ["cafe"]


def test_extra_rows_share_the_levels_of_the_training_file(tmp_path):
    train = pd.DataFrame({"kind": ["cat", "dog"] * 10, "y": [0, 1] * 10})
    extra = pd.DataFrame({"kind": ["CAT", "", "eel"], "y": [0, 1, 1]})
    project = load_project({"data": {"train": train, "extra": [extra], "target": "y"}})
    kinds = load_dataset(project, ("binary",), True, Listener()).workload.features["kind"]
    assert list(kinds.cat.categories) == ["cat", "dog", "eel"]
    assert kinds.cat.codes.tolist()[-4:] == [1, 0, -1, 2]


def test_a_config_copied_from_a_web_page():
    text = "data:\n\xa0\xa0train:\xa0a\xa0b.csv\n\xa0\xa0drop: [x,\xa0y]\n"
    assert parse(text.encode(), "c")[0] == {"data": {"train": "a\xa0b.csv", "drop": ["x", "y"]}}


def test_a_stray_cell_does_not_retype_a_column(tmp_path):
    notes = Listener()
    read = column(tmp_path, [*np.arange(30) / 4, "oops", "3,5", "inf", "1e39", "?"], notes=notes)
    np.testing.assert_array_equal(read[29:], [7.25, np.nan, 3.5, np.nan, np.nan, np.nan])
    assert "t.csv:32: column 'x' has 'oops'" in notes.notes[0] and "2 such cells" in notes.notes[1]
    assert column(tmp_path, ["0", "1", "2", "3+"] * 9).dtype == "category"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n", "no rows"),
        (b"a,b,a\n1,2,3\n", "two columns named 'a'"),
        (b"a,b\n1,2\n\n3,4\n5,6,7\n", "t.csv:5: the row has 3 cells"),
        (b"a,b\n1,2\n3,4\n5", "t.csv:4: the row has 1 cell "),
        (b"a,b\n1,2\n3,4\n5;6\n", "t.csv:4: the row has 1 cell "),
        (b"id,p\n1,0,5\n2,0,25\n", "t.csv:2: the row has 3 cells"),
        (bytes(range(256)), "not a text table"),
        (",".join(map("c{}".format, range(20_001))).encode(), "the limit is 20,000"),
    ],
    ids=range(9),
)
def test_broken_files(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv")


def test_too_many_rows_and_a_truncated_archive(tmp_path, monkeypatch):
    (tmp_path / "t.csv.gz").write_bytes(SAVED["t.csv.gz"][:-20])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "t.csv.gz")
    monkeypatch.setattr("ensemble_cli.tables.table.MAX_ROWS", 3)
    with pytest.raises(InputError, match="past the limit of 3 rows"):
        read_table(CLEAN, "frame")


def test_the_test_file_follows_the_training_file(work):
    work.data(messy=True).run(models=THREE)
    expected = work.text()
    shouting = work.test.assign(colour=work.test["colour"].str.upper()).rename(columns=str.upper)
    shouting.iloc[:, ::-1].to_csv("test.csv", sep=";", decimal=",", index=False)
    work.run()
    assert work.text() == expected and work.fits == 0


def test_a_spelling_of_missing_changes_nothing(work):
    work.data(messy=True).run(models=THREE)
    expected = work.text()
    for frame, name in ((work.train, "train.csv"), (work.test, "test.csv")):
        frame.replace("", None).to_csv(name, index=False, na_rep="NA")
    work.run()
    assert work.text() == expected


@pytest.mark.parametrize(
    "labels", [["True", "False"], ["None", "NA", "null"], ["1", "2", "10"], ["no", "yes"]]
)
def test_labels_and_ids_come_back_as_spelt(work, labels):
    frame = table()
    frame["y"] = np.array(labels)[pd.qcut(frame["a"], len(labels), labels=False)]
    frame["id"] = [*range(295), "007", "0001_01", str(2**53 + 1), "NA", "NA"]
    work.data(frame).run(data={"id": "id"}, models={"t": "decision_tree"}, metric="accuracy")
    submission = work.read("submission", dtype=str, keep_default_na=False)
    assert submission["id"].tolist() == frame["id"][-60:].astype(str).tolist()
    assert (submission["y"] == work.truth.to_numpy()).mean() > 0.9


def test_a_column_that_only_training_has_is_left_out(work):
    work.data()
    work.train["answer"] = work.train["y"]
    assert "Left out 'answer'" in work.save().run(models={"t": "decision_tree"}).err
    assert work.metrics["score"]["t"] < 0.95


def test_targets_that_cannot_be_classes(work):
    work.data(task="regression")
    assert "too many for classes" in work.refused(task="multiclass")
    work.train = work.train.astype({"y": str})
    work.train.loc[7, "y"] = "tbd"
    assert "train.csv:9: column 'y' has 'tbd'" in work.save().refused(models=THREE)


def test_rare_classes_unlabelled_rows_and_positive(work):
    work.data(task="multiclass").train.loc[[0, 1], "y"] = ["unique", ""]
    assert "left out 1 row" in work.save().run(models=THREE).err
    assert list(work.read("submission")) == ["id", "low", "mid", "top", "unique"]
    work.data().run(models={"m": "logistic"})
    positive = work.read("submission")["y"]
    work.run(models={"m": "logistic"}, data={"positive": 0})
    np.testing.assert_allclose(work.read("submission")["y"], 1 - positive, atol=1e-6)
