"""Ordinary files and frames: every format gives the table that a plain CSV file does."""

import datetime as dt
import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from helpers import table
from sklearn.metrics import cohen_kappa_score

import ensemble_cli
from ensemble_cli.core.errors import InputError
from ensemble_cli.tables.header import NoHeaderError
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.table import FileOptions

TREE = {"m": "decision_tree"}
ROWS = {"a": ["1.5", "-2", ""], "kind": ["red wine", "it's", "white"], "n": ["1", "0", "3"]}
ARFF = """% A comment
@RELATION wine
@attribute a real
@attribute 'kind' {white, 'red wine', "it's"}
@ATTRIBUTE n\tinteger
@data
1.5, 'red wine',1
% another
{0 -2, 1 'it\\'s'}

?,white,3
"""


def cells(source, **options):
    read = read_table(source, "t", FileOptions(**options))
    return {name: read.text(name).to_pylist() for name in read.columns}


@pytest.mark.parametrize(
    "text",
    [
        ARFF,
        '  a   kind  n\n1.5  "red wine" 1\n -2 it\'s\t0  \n\n""  white 3\n',
        '# a kind n\n1.5 "red wine" 1\n-2 it\'s 0\n"" white 3\n',
    ],
)
def test_arff_and_spaces(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    assert cells(tmp_path / "t.txt") == ROWS


@pytest.mark.parametrize(
    "text", ['a name\n1.5 "Doe, J"\n2 "Roe, A"\n', 'a name\n1.5e0 "Doe, J"\n2e0 "Roe, A"\n']
)
def test_spaces_with_commas_in_quotes(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    assert cells(tmp_path / "t.txt")["name"] == ["Doe, J", "Roe, A"]
    (tmp_path / "t.txt").write_text('18.0   8   307.0\t"a b"\n15.0   8   350.0\t"c d"\n')
    assert cells(tmp_path / "t.txt", header=False)["c3"] == ["307.0", "350.0"]


def test_init_finds_tables_in_folders_of_their_own(work):
    work.data()
    for name in ("train", "test"):
        Path("~old", name).mkdir(parents=True)
    Path("train.csv").rename("~old/train/data.csv")
    work.test.to_parquet("~old/test/000000_0")
    work.cli("init", "~old")
    work.run("--only", "logistic")
    assert len(work.read("submission")) == 60


def test_one_column_with_spaces_stays_one(tmp_path):
    for column in (["2024-01-01 10:00", "2024-01-02 11:00"], ["top 3", "top 5", "top 7"]):
        (tmp_path / "t.csv").write_text("\n".join(["x", *column]))
        assert cells(tmp_path / "t.csv") == {"x": column}


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["отказ оборудования", "исправная работа"]),
        ("gb18030", ["设备故障", "运行正常"]),
        ("cp932", ["異常があります", "正常です"]),
        ("cp1252", ["20°C", "très chaud"]),
        ("cp1252", ["Ação", "Não"]),
        ("cp949", ["설비 고장", "정상 작동"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
    ],
)
def test_an_encoding_is_named_and_kept_for_later_files(work, encoding, labels):
    frame = table().assign(y=lambda f: np.where(f["a"] > 0, *labels), tag=lambda f: f["y"])
    work.data(frame)
    for name, rows in (("train", work.train), ("test", work.test), ("one", work.test[:1])):
        rows[[c for c in ("id", "tag", "y") if c in rows]].to_csv(
            f"{name}.csv", index=False, encoding=encoding
        )
    data = {"encoding": "windows-1250"} if encoding == "cp1250" else {}
    assert f"read as {encoding}" in work.run(models=TREE, metric="accuracy", data=data).err
    assert work.read("submission")["y"].tolist() == work.truth.tolist()
    work.cli("predict", "one.csv")
    assert pd.read_csv("predictions.csv")["y"][0] == work.truth.iloc[0]


def test_a_wrong_encoding_is_refused(work):
    work.data(table().assign(tag="é"))
    assert "must be an encoding" in work.refused(data={"encoding": "klingon"})
    assert "is not ascii text" in work.refused(data={"encoding": "ascii"})


@pytest.mark.parametrize(
    ("text", "has_header"),
    [
        ("0.5,1.25,0\n0.25,1.5,1\n0.75,1,0\n", False),
        ("x,s,e\nb,s,p\nx,y,e\nb,y,p\n", False),
        ("39,State-gov,<=50K\n50,Private,>50K\n38,Private,<=50K\n", False),
        ("0,1,2\n1,0,2\n0,2,1\n", True),
        ("name,2019,2020\nx,2018,2021\ny,2020,2019\n", True),
        ("id,0\n1,0\n2,1\n", True),
    ],
)
def test_a_first_row_of_values_is_not_taken_for_a_header(tmp_path, text, has_header):
    (path := tmp_path / "t.csv").write_text(text)
    if has_header:
        assert list(cells(path, header=None)) == text.split("\n")[0].split(",")
        return
    with pytest.raises(NoHeaderError, match=r"t:1: .*data\.header"):
        cells(path, header=None)
    assert cells(path, header=False)["c1"] == [line.split(",")[0] for line in text.split()]


def test_with_no_header_the_test_file_may_lack_a_leading_target(work):
    work.data(table("regression")[["y", "a", "b"]]).run(models=TREE)
    expected = work.read("submission")["y"]
    for name in ("train", "test"):
        getattr(work, name).to_csv(f"{name}.csv", header=False, index=False)
    assert "data.header" in work.refused()
    Path("config.yaml").unlink()
    assert "c1 to c3" in work.refused("init")
    assert "240 rows" in work.cli("init", "--target", "c1").err
    work.cli("run", "--set", "models.m=decision_tree")
    work.cli("predict", "test.csv")
    assert pd.read_csv("predictions.csv")["c1"].equals(expected.rename("c1"))
    work.save()
    assert "holds names" in work.refused()


def test_sheets(work):
    work.data().run(models=TREE)
    expected = work.text()
    with pd.ExcelWriter("book.xlsx") as book:
        table(rows=500, seed=1).to_excel(book, sheet_name="Old", index=False)
        work.train.to_excel(book, sheet_name="Raw", index=False)
        work.test.to_excel(book, sheet_name="New", index=False)
    work.run(models=TREE, data={"train": "book.xlsx", "sheet": "raw", "test": "book.xlsx/New"})
    assert work.text() == expected
    assert "'Old' is read" in work.run(models=TREE, data={"train": "book.xlsx"}).err
    assert "Did you mean 'Raw'" in work.refused(data={"train": "book.xlsx", "sheet": "Rwa"})


def test_parquet_folders(work):
    work.data(table().assign(part=lambda f: f["id"] // 20)).run(models=TREE)
    expected = work.text()
    for name in ("train", "test"):
        Path(f"{name}.csv").unlink()
        getattr(work, name).to_parquet(name, partition_cols=["part"], index=False)
        Path(name, "_SUCCESS").touch()
    Path("config.yaml").unlink()
    work.cli("init")
    work.cli("run", "--set", "models.m=decision_tree")
    assert work.text() == expected and work.fits == 0


def test_a_download_that_is_still_one_zip(work):
    work.data()
    with zipfile.ZipFile("contest.zip", "w") as archive:
        archive.writestr(
            "data/train.csv.gz", gzip.compress(work.train.to_csv(index=False).encode())
        )
        archive.writestr("data/test.parquet", work.test.to_parquet(index=False))
        archive.writestr(
            "data/my_submit.csv", work.test[["id"]][::-1].assign(p=0).to_csv(index=False)
        )
        archive.writestr("README.md", "About")
    for name in ("train.csv", "test.csv"):
        Path(name).unlink()
    work.cli("init")
    data = yaml.safe_load(Path("config.yaml").read_text())["data"]
    assert data["sample_submission"] == "contest.zip/data/my_submit.csv"
    work.run("--only", "logistic")
    work.cli("predict", data["test"])
    assert Path("predictions.csv").read_text() == work.text()
    assert work.read("submission")["id"].tolist() == work.test["id"].tolist()[::-1]
    assert "also an input" in work.refused("predict", data["test"], "-o", "contest.zip")
    assert "as in contest.zip/data/train.csv.gz" in work.refused(data={"train": "contest.zip"})
    assert "Did you mean" in work.refused(data={"train": "contest.zip/data/train.csv"})


class Stream:
    """All that Arrow asks of another library's frame."""

    def __init__(self, cells):
        self.cells = cells

    def __arrow_c_stream__(self, requested_schema=None):
        return self.cells.__arrow_c_stream__(requested_schema)


LEVEL = np.arange(90) % 3
COLUMNS = {
    "cut": lambda: pd.cut(LEVEL, [-1, 0, 1, 2]),
    "intervals": lambda: pd.arrays.IntervalArray.from_arrays(LEVEL, LEVEL + 1),
    "sparse": lambda: pd.arrays.SparseArray(LEVEL, fill_value=0),
    "periods": lambda: pd.PeriodIndex(np.array(["2020Q1", "2020Q2", "2021Q1"])[LEVEL], freq="Q"),
    "durations": lambda: pd.to_timedelta(LEVEL, "h"),
    "times": lambda: [dt.time(level) for level in LEVEL],
    "arrays": lambda: [np.array([[0.5, level]]) for level in LEVEL],
    "words": lambda: [["tag", "abc"[level]] for level in LEVEL],
    "dicts": lambda: [{"size": level} for level in LEVEL],
    "nullable": lambda: pd.array([None if level == 2 else level for level in LEVEL], "Int8"),
    "halves": lambda: LEVEL.astype(np.float16),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_any_kind_of_column_is_learnt_from(work, name):
    frame = pd.DataFrame({"x": COLUMNS[name](), "y": LEVEL + 0.5})
    config = {"data": {"train": frame, "target": "y"}, "models": TREE, "folds": 2}
    ensemble_cli.run(config, quiet=True)
    assert ensemble_cli.predict(frame[2:4][["x"]], config)["y"].tolist() == [2.5, 0.5]
    if name not in ("sparse", "arrays", "cut"):  # which pandas cannot write, or read back
        frame[2:4][["x"]].to_parquet("new.parquet")
        assert ensemble_cli.predict("new.parquet", config)["y"].tolist() == [2.5, 0.5]


def test_arrow_tables_and_a_named_index(work):
    frame = (
        table("regression")
        .drop(columns="id")
        .set_axis(pd.Index(np.arange(300)[::-1] * 7, name="UDI"))
    )
    train, test = frame[:250], frame[250:].drop(columns="y")

    def submitted(convert):
        config = {
            "data": {"train": convert(train), "test": convert(test), "target": "y"},
            "models": TREE,
        }
        submission = ensemble_cli.run(config, quiet=True).submission
        pd.testing.assert_frame_equal(ensemble_cli.predict(convert(test), config), submission)
        return submission

    expected = submitted(lambda rows: rows)
    assert expected["UDI"].tolist() == test.index.tolist()
    pd.testing.assert_frame_equal(submitted(lambda rows: Stream(pa.table(rows))), expected)
    views = pa.array(["b", None, "a"], pa.string_view())
    coded = pa.DictionaryArray.from_arrays(pa.array([0, None, 2], pa.uint32()), views)
    assert cells(pa.record_batch({"v": views, "c": coded})) == {
        "v": ["b", "", "a"],
        "c": ["b", "", "a"],
    }
    with pytest.raises(InputError, match="is a dict, not a table"):
        cells({"a": [1]})


def test_ordered_labels(work):
    order = ["low", "medium", "high"]
    frame = table().assign(y=lambda f: pd.qcut(f["a"] + f["b"].abs(), 3, order))
    settings = {"models": {"m": "logistic"}, "metric": "quadratic_kappa", "submit": "m"}
    assert "data.order" in work.data(frame).refused(**settings)
    assert "lacks the target's 'high'" in work.refused(**settings, data={"order": order[:2]})
    work.run(**settings, data={"order": ["none", *order]})
    guessed = work.read("meta_train")[[f"m__{label}" for label in order]].to_numpy().argmax(axis=1)
    expected = cohen_kappa_score(work.train["y"].cat.codes, guessed, weights="quadratic")
    assert work.metrics["score"]["m"] == pytest.approx(expected)
    result = ensemble_cli.run({"data": {"train": work.train, "target": "y"}, **settings})
    assert result.score == pytest.approx(expected)


def test_an_array_has_its_classes_in_sorted_order_whatever_the_labels_order(work):
    work.data(task="multiclass")
    for name, labels in (("oof", work.train["y"]), ("test", work.truth)):
        np.save(name, 0.1 + 0.7 * pd.get_dummies(labels).to_numpy())
    models = {"n": {"type": "files", "oof": "oof.npy", "test": "test.npy"}}
    work.run(models=models, metric="accuracy", data={"order": ["top", "low", "mid"]})
    assert work.read("submission")["y"].tolist() == work.truth.tolist()


def test_an_own_metric_is_not_taken_for_the_built_in_of_its_name(work):
    def rmse(y, p):
        return (50 * (y - p).clip(min=0) - (y - p).clip(max=0)).mean()

    y = np.random.default_rng(0).normal(size=200)
    np.save("oof_exact", y - 0.05), np.save("oof_above", y + 0.5)
    data = {"train": pd.DataFrame({"id": range(200), "y": y}), "target": "y"}
    models = {"f": {"type": "files", "oof": "oof_*.npy"}}
    config = {"data": data, "models": models, "metric": rmse, "ensembles": {"h": "hill_climb"}}
    assert ensemble_cli.blend(config).metrics.set_index("name")["score"]["h"] < 0.05
