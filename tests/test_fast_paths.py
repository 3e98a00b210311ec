"""Each shortcut taken for speed gives what the plain way gives."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import table
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.encoding import Codes
from ensemble_cli.metrics import METRICS, Judged
from ensemble_cli.models import lightgbm
from ensemble_cli.outputs.report import member_charts
from ensemble_cli.tables.writing import write_table
from ensemble_cli.training.pools.sharing import mapped, share


def awkward_rows(count, seed):
    """Columns: with gaps, with none in training, mostly zero, and two of categories."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 5))
    x[:, 2] *= random.random(count) < 0.3
    x[:, 3:] = random.integers((6, 90 + 60 * seed), size=(count, 2))
    signal = x[:, 0] + x[:, 1] * x[:, 2] + x[:, 3] % 2 + np.sin(x[:, 4])
    x[random.random(x.shape) < np.array([1, seed, seed, 1, seed]) / 10] = np.nan
    return x, signal


@pytest.mark.parametrize(
    ("params", "tabled"),
    [
        ({"objective": "binary"}, True),
        ({"objective": "multiclass", "num_class": 3}, True),
        ({"objective": "regression", "num_leaves": 200, "min_data_in_leaf": 2}, True),
        ({"objective": "regression", "min_gain_to_split": 1e9}, True),
        ({"objective": "huber", "boosting": "dart"}, True),
        ({"objective": "binary", "use_missing": False}, True),
        ({"objective": "binary", "sigmoid": 1.5}, False),
        ({"objective": "multiclassova", "num_class": 3}, False),
        ({"objective": "poisson"}, True),
        ({"objective": "tweedie"}, True),
        ({"objective": "regression", "num_leaves": 400, "min_data_in_leaf": 2}, True),
        ({"objective": "regression", "reg_sqrt": True}, False),
        ({"objective": "regression", "linear_tree": True}, False),
        ({"objective": "regression", "zero_as_missing": True}, False),
        ({"objective": "binary", "boosting": "rf", "subsample": 0.5, "subsample_freq": 1}, False),
    ],
)
@pytest.mark.parametrize("rounds", [None, 1])
def test_lightgbm_predicts_as_the_library_does(params, tabled, rounds, monkeypatch):
    (x, signal), (new, _) = awkward_rows(3000, seed=0), awkward_rows(5003, seed=1)
    y = np.digitize(signal, [0, 1] if "num_class" in params else [0.5])
    y = y if "class" in params["objective"] or params["objective"] == "binary" else signal + 20
    rows = lgb.Dataset(x, y, categorical_feature=[3, 4])
    booster = lightgbm.Booster(lgb.train(params | {"verbosity": -1}, rows, 12))
    booster.rounds, expected = rounds, booster._booster.predict(new, num_iteration=rounds)
    monkeypatch.setattr(lightgbm, "_TABLE_WORK", 0)
    np.testing.assert_array_equal(booster.predict(new, 1), expected)
    np.testing.assert_array_equal(booster.predict(new[:31], 1), expected[:31])
    assert bool(booster._table(1)) == tabled


@given(
    st.lists(st.sampled_from([0.0, -0.0, 1e-40, 0.25, 0.5, 1.0, 7.0]), min_size=2, max_size=30),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([0, -1]),
    st.randoms(),
)
def test_rank_metrics_with_ties_zeros_and_signs(scores, precision, shift, random):
    y = np.array([0, 1, *(random.randint(0, 1) for _ in scores[2:])])
    values = np.array(scores, precision)
    values = values + precision(shift) if shift else values
    judged = Judged(Target(Task("binary", ("a", "b")), y), values[:, None])
    assert METRICS["auc"](judged) == pytest.approx(sk.roc_auc_score(y, values))
    expected = sk.average_precision_score(y, values)
    assert METRICS["average_precision"](judged) == pytest.approx(expected)


@given(st.lists(st.tuples(st.text('a ,"\n\r\t名'), st.floats(allow_nan=False)), min_size=1))
def test_written_tables_read_back_exactly(tmp_path_factory, rows):
    path, (ids, values) = tmp_path_factory.getbasetemp() / "table.csv", zip(*rows, strict=True)
    write_table(path, [pa.table([ids, values], names=["^id.*$", "y"])])
    kinds = {"dtype": {"^id.*$": str}, "keep_default_na": False}
    assert list(pd.read_csv(path, **kinds).itertuples(index=False)) == rows


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("id,y\n007,0.25\n8,0.5\n", [0.1875, 0.375]),
        ("id,y\n8,0.5\n007,0.25\n", [0.1875, 0.375]),
        ("y,id\n0.25,007\n0.5,8\n", [0.1875, 0.375]),
        ('id,y\n007,"0,25"\n\n8, 50%\n', [0.1875, 0.375]),
        ("id,y\n007,0.25\n8,\n", "b.csv:3"),
        ("id,y\n007,0.25\n8,inf\n", "b.csv:3"),
        ("id,y\n007,0.25\n8,0,5\n", "b.csv:3"),
        ("id,y\n007,0.25\n9,0.5\n", "lacks 1 id"),
    ],
)
def test_submissions_of_plain_fractions_get_every_check(work, second, expected):
    (work.folder / "a.csv").write_text("id,y\n007,0.12500\n8,0.25000\n")
    (work.folder / "b.csv").write_text(second)
    if isinstance(expected, str):
        assert expected in work.refused("blend", "a.csv", "b.csv")
    else:
        work.cli("blend", "a.csv", "b.csv")
        assert (work.folder / "blend.csv").read_text() == "id,y\n007,{}\n8,{}\n".format(*expected)


def test_submissions_with_times_as_ids(work):
    ids = pd.date_range("2024-01-01", periods=3, tz="+05:30")
    for name in "ab":
        pd.DataFrame({"id": ids, "y": [0.125, 0.25, 0.5]}).to_parquet(f"{name}.parquet")
    work.cli("blend", "a.parquet", "b.parquet")
    assert pd.read_csv("blend.csv")["y"].tolist() == [0.125, 0.25, 0.5]


@given(st.lists(st.text("ab \t\n\u00a0\u3000"), min_size=1))
def test_words_are_counted_as_python_splits_them(texts):
    frame = pd.DataFrame({"text": [*texts, None]}, dtype="str")
    expected = [*([len(text), len(text.split())] for text in texts), [np.nan, np.nan]]
    np.testing.assert_array_equal(Codes(Frame.of(frame))(Frame.of(frame)), expected)


def test_the_correlation_chart_keeps_families_together():
    family = np.array([0, 1, 2, 0, 1, 2, 1, 0])
    order = member_charts._clustered(np.where(family[:, None] == family, 0.9, 0.5))
    assert sorted(order) == list(range(8)) and np.count_nonzero(np.diff(family[order])) == 2


def test_shared_columns_are_mapped_and_not_copied(tmp_path):
    frame = table(rows=2000, messy=True).astype({"colour": "category"})
    share(frame, tmp_path)
    pd.testing.assert_frame_equal(mapped(tmp_path), frame)
    only_dates = frame["when"].nbytes + 4000
    assert (tmp_path / "value").stat().st_size < only_dates < frame["words"].nbytes
