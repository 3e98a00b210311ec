"""`init`, samples, and predictions made elsewhere."""

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import THREE
from sklearn.metrics import roc_auc_score

SAMPLE = {"sample_submission": "sample_submission.csv"}
LOGISTIC = {"m": "logistic"}


def sample(work, **columns):
    frame = pd.DataFrame({"Id": work.test["id"].to_numpy()[::-1], **columns})
    frame.to_csv("sample_submission.csv", index=False)
    return frame


def written(work):
    return yaml.safe_load((work.folder / "config.yaml").read_text())


@pytest.mark.parametrize(
    ("task", "columns", "metric"),
    [
        ("binary", {"Y": 0}, "auc"),
        ("binary", {"y": [0, 1] * 30}, "accuracy"),
        ("binary", {"y_1": 0.5, "y_0": 0.5}, "auc"),
        ("multiclass", {"y_top": 0.3, "y_low": 0.3, "y_mid": 0.3}, "logloss"),
        ("multiclass", {"y": "LOW"}, "accuracy"),
        ("multiclass", {"y": "low mid"}, "map@2"),
        ("regression", {"y": 0}, "rmse"),
    ],
)
def test_init_then_run_fills_the_sample(work, task, columns, metric):
    expected = sample(work.data(task=task), **columns)
    work.cli("init")
    assert (written(work)["task"], written(work)["metric"]) == (task, metric)
    work.run("--only", "lgbm")
    submission, truth = work.read("submission"), work.truth.to_numpy()[::-1]
    assert list(submission) == list(expected) and submission["Id"].equals(expected["Id"])
    first = submission.iloc[:, 1]
    if metric in ("accuracy", "map@2"):
        spelt = [str(label).upper() if columns["y"] == "LOW" else str(label) for label in truth]
        assert (first.astype(str).str.split().str[0] == spelt).mean() > 0.55
    else:
        assert np.corrcoef(first, truth == "top" if task == "multiclass" else truth)[0, 1] > 0.5
    work.cli("predict", "test.csv")
    assert (work.folder / "predictions.csv").read_text() == work.text()
    assert "never overwritten" in work.refused("init")


def test_init_asks_for_what_it_cannot_know_and_points_out_leaks(work):
    frame = work.data().train.rename(columns={"y": "churn: yes?"})
    frame.assign(refund=frame["churn: yes?"] * 5).to_csv("customers.csv", index=False)
    for name in ("train.csv", "test.csv"):
        (work.folder / name).unlink()
    assert "--target" in work.refused("init")
    assert "refund gives the target away" in work.cli("init", "--target", "Churn: yes?").err
    assert written(work)["data"] == {"train": "customers.csv", "target": "churn: yes?", "id": "id"}


def test_init_points_out_codes(work):
    rows = np.arange(len(work.data().train))
    role = np.where(rows < 180, 117_961 + rows % 2, 118_000 + rows)
    work.train.assign(shop_id=rows % 7, role=role, pay=role * 10).to_csv("train.csv", index=False)
    (work.folder / "test.csv").unlink()
    work.cli("init", "--target", "y")
    assert "# categorical: [shop_id, role]" in (work.folder / "config.yaml").read_text()


def test_row_numbers_in_a_sample_are_left_out(work):
    sample(work.data(), y=0.5).to_csv("sample_submission.csv")
    work.run(data=SAMPLE, models=LOGISTIC)
    assert list(work.read("submission")) == ["Id", "y"]


def test_a_sample_of_ids_alone_is_refused(work):
    sample(work.data())
    assert "has only the ids 'Id'" in work.refused(data=SAMPLE)


def test_a_sample_with_other_ids_is_refused(work):
    sample(work.data(), y=0).assign(Id=lambda f: f["Id"] + 2).to_csv(
        "sample_submission.csv", index=False
    )
    assert "lacks 2 ids of sample_submission.csv, such as 301, 300" in work.refused(data=SAMPLE)


def test_a_vote_under_log_loss_gets_an_id_and_label_file(work):
    sample(work.data(task="multiclass"), low=0, mid=0, top=0)
    work.run(data=SAMPLE, models=THREE, ensembles={"vote": "majority"})
    assert list(work.read("submissions/vote")) == ["Id", "y"]
    assert not work.metrics["submitted"]["vote"]


def export(work, name, oof, test, **columns):
    """Shuffled, so that only a join by id can be right."""
    frame = pd.DataFrame({"id": work.train["id"], **columns, "pred": oof})
    frame.sample(frac=1, random_state=0).to_csv(f"oof_{name}.csv", index=False)
    pd.DataFrame({"ID": work.test["id"], "p": test})[::-1].to_csv(f"pred_{name}.csv", index=False)
    return {"nb": {"type": "files", "oof": "oof_*.csv", "test": "pred_*.csv"}}


def guess(frame, column="a"):
    return 1 / (1 + np.exp(-frame[column]))


def test_files_join_by_id_and_need_no_features(work):
    work.data()
    export(work, "a", guess(work.train), guess(work.test), y=work.train["y"])
    models = export(work, "c", guess(work.train, "c"), guess(work.test, "c"))
    work.run(
        models=models | LOGISTIC, ensembles={"e": {"rule": "mean", "of": ["nb", "m"]}}, submit="e"
    )
    assert work.metrics["score"]["nb_a"] == pytest.approx(
        roc_auc_score(work.train["y"], work.train["a"])
    )
    np.testing.assert_allclose(work.read("meta_test")["nb_a"], guess(work.test))
    assert "nb_a, nb_c, which came as predictions" in work.refused("predict", "test.csv")
    work.train, work.test = work.train[["id", "y"]], work.test[["id"]]
    work.save().config(models=models).cli("blend")
    assert "stacking" in work.metrics.index


def test_class_columns_are_joined_by_name(work):
    work.data(task="multiclass").run(models=LOGISTIC)
    for side in ("train", "test"):
        work.read(f"meta_{side}").iloc[::-1, ::-1].to_parquet(f"{side}.parquet")
    work.run(
        models=LOGISTIC | {"f": {"type": "files", "oof": "train.parquet", "test": "test.parquet"}}
    )
    assert work.metrics["score"]["f"] == pytest.approx(work.metrics["score"]["m"])
    assert "f" in set(work.read("weights")["member"])


def test_faulty_files_are_pointed_out(work):
    models = export(work.data(), "a", 0.05 + 0.9 * work.train["y"], guess(work.test))
    assert "Too good to be out of fold: nb_a" in work.run(models=models | LOGISTIC).err
    export(work, "a", guess(work.train), guess(work.test), target=1 - work.train["y"])
    assert "unlike the training file" in work.refused()
    np.save("short.npy", np.zeros(7))
    models = {"n": {"type": "files", "oof": "short.npy", "test": "short.npy"}}
    assert "short.npy has 7 rows and train.csv has 240" in work.refused(models=models)


def blended(work, texts, *options, status=0):
    for place, text in enumerate(texts):
        (work.folder / f"{place}.csv").write_text(text.replace(" ", "\n"))
    reply = work.cli(
        "blend", *(f"{place}.csv" for place in range(len(texts))), *options, status=status
    )
    return reply.err if status else " ".join((work.folder / "blend.csv").read_text().split())


def test_blending_finished_files(work):
    numbers = ["id,p 01,0.25 02,1", "ID,q 02,0.5 01,0.5", "id,p 01,0.75 02,0"]
    assert blended(work, numbers) == "id,p 01,0.5 02,0.5"
    assert blended(work, numbers, "--weights", "2,1,1") == "id,p 01,0.4375 02,0.625"
    assert blended(work, numbers, "--rule", "k_of_n", "--k", 1) == "id,p 01,1 02,1"
    labels = ["id,0 1,cat 2,dog", "id,pred 1,Dog 2,eel", "id,x 1,dog 2,cat"]
    (work.folder / "s.csv").write_text("Id,Animal\n2,cat\n1,cat\n")
    assert blended(work, labels, "--sample", "s.csv") == "Id,Animal 2,dog 1,dog"
    classes = ["id,S_a,S_b,S_c 1,0.5,0.5,0", "id,c,b,a 1,1,0,0"]
    assert blended(work, classes) == "id,S_a,S_b,S_c 1,0.25,0.25,0.5"
    assert blended(work, classes, "--rule", "majority") == "id,S 1,c"
    blended(work, ["id,p 1,0.5 2,0.25", "id,p 1,120.5 2,80.25"])
    assert "different scales" in work.cli("blend", "0.csv", "1.csv").err
    assert "mean ranks" in work.cli("blend", "0.csv", "1.csv", "--rule", "rank_mean").err
    assert "cannot average labels" in blended(work, labels, "--rule", "mean", status=2)
    assert "lacks 1 id" in blended(work, [numbers[0], "id,p 01,0.5 03,0.5"], status=2)
    assert "also an input" in blended(work, numbers, "-o", "0.csv", status=2)
    assert "learns from out-of-fold" in blended(work, numbers, "--rule", "linear", status=2)


def test_blending_finds_the_ids_and_keeps_their_place(work):
    files = ["p,RowId 0.25,1 0.5,2", "RowId,p 2,1 1,0.75"]
    assert blended(work, files) == "p,RowId 0.5,1 0.75,2"
    assert "has only the ids" in blended(work, [files[1], "RowId 1 2"], status=2)
