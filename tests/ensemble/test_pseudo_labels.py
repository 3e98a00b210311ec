"""Pseudo-labels, against the same loop in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from helpers import NUMBERS, TASKS, table
from sklearn.naive_bayes import GaussianNB

import ensemble_cli

STOPPING = {"type": "lightgbm", "early_stopping": 3, "params": {"learning_rate": 0.4}}


def student(teacher="teacher", confidence=0.8, **more):
    labels = {"from": teacher} | ({"confidence": confidence} if confidence else {})
    return {"type": "naive_bayes", "pseudo_labels": labels, **more}


@pytest.mark.parametrize("confidence", [0.8, None])
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_each_fold_learns_what_its_own_teacher_says(work, task, confidence):
    models = {"again": student(confidence=confidence), "teacher": "naive_bayes"}
    work.data(task=task, test_rows=120).run(models=models, folds=3, ensembles={})
    assert work.fits == 6
    meta, test = work.read("meta_train"), work.test[NUMBERS]
    for fold in range(3):
        train, held = (work.train[(meta["fold"] == fold) == side] for side in (False, True))
        teacher = GaussianNB().fit(train[NUMBERS], train["y"])
        sure = test[teacher.predict_proba(test).max(axis=1) >= 0.8]
        pairs = zip(teacher.classes_, teacher.predict_proba(test).T, strict=True)
        soft = [test.assign(y=label, weight=shares) for label, shares in pairs]
        both = pd.concat([train, *([sure.assign(y=teacher.predict(sure))] if confidence else soft)])
        fitted = GaussianNB().fit(
            both[NUMBERS], both["y"], None if confidence else both["weight"].fillna(1)
        )
        wanted = fitted.predict_proba(held[NUMBERS])
        found = meta[meta["fold"] == fold].filter(like="again")
        np.testing.assert_allclose(found.iloc[:, -1], wanted[:, -1], atol=1e-4)
        assert 10 < len(sure) < 120


def test_no_held_out_label_reaches_its_fold_through_a_teacher_that_stops_early(work):
    frame = table(rows=500).assign(part=lambda rows: rows["id"] % 3)
    settings = {"models": {"teacher": STOPPING, "again": student()}, "folds": {"column": "part"}}
    work.data(frame, test_rows=150).run(**settings, ensembles={})
    before, is_held = work.read("meta_train"), work.train["part"] == 0
    work.train.loc[is_held, "y"] = 1 - work.train["y"]
    work.save().run()
    after = work.read("meta_train")
    assert after["again"][is_held].equals(before["again"][is_held])
    assert not after["again"][~is_held].equals(before["again"][~is_held])


@pytest.mark.parametrize("task", TASKS)
def test_a_student_is_stored_like_any_model(work, task):
    again = student("tuned", task == "binary" and 0.6, refit=True)
    again |= {"type": "ridge", "features": ["target_encoding"]}
    models = {"again": again, "tuned": {"type": "decision_tree", "search": 8}}
    frame = table(task, messy=True).assign(w=lambda rows: 1 + rows["id"] % 2)
    frame.loc[280:, "colour"] = "only in the test rows"
    work.data(frame).run(models=models, folds=3, data={"weight": "w"}, submit="again")
    wanted = work.read("submission")
    for command in (["run"], ["blend"], ["run", work.output / "resolved.yaml"], ["clean", "--yes"]):
        work.cli(*command)
        assert not work.fits
    work.run("--only", "again")
    assert not work.fits
    pd.testing.assert_frame_equal(ensemble_cli.predict("test.csv", quiet=True), wanted, atol=1e-6)
    work.test = work.test[:40]
    work.save().run()
    assert work.fits == 4


def test_several_targets_and_a_student_that_teaches(work):
    frame = table().assign(z=lambda rows: 1 * (rows["c"] > 0))
    work.data(frame)
    work.test = work.test.drop(columns="z")
    models = {"teacher": "logistic", "again": student(), "more": student(["again", "teacher"])}
    work.save().run(models=models, data={"target": ["y", "z"]}, folds=3, ensembles={})
    assert work.metrics["score"]["more"] > 0.9
    assert all(job.pseudo_labels.y.shape[1] == 2 for job in work.jobs[-6:])


def test_test_rows_among_the_extra_ones_change_the_submission_and_no_score(work):
    work.data(messy=True).run(models={"bayes": "naive_bayes"}, ensembles={})
    before, submission = work.read("meta_train"), work.text()
    work.test.assign(y=work.truth).to_csv("labelled.csv", index=False)
    reply = work.run(models={"bayes": "naive_bayes"}, ensembles={}, data={"extra": "labelled.csv"})
    assert "60 extra rows are test rows" in reply.err
    pd.testing.assert_frame_equal(work.read("meta_train"), before)
    assert work.text() != submission


@pytest.mark.parametrize(
    ("models", "settings", "told"),
    [
        ({"again": student("teachr")}, {}, "Did you mean 'teacher'?"),
        ({"again": student("again")}, {}, "part of a cycle"),
        ({"again": student()}, {"data": {"test": None}}, "needs data.test"),
        ({"again": student()}, {"folds": {"time": "id"}}, "cannot be scored on time folds"),
        ({"again": student(confidence=95)}, {}, "confidence is 95"),
    ],
)
def test_what_cannot_teach_is_refused(work, models, settings, told):
    assert told in work.data().refused(models={"teacher": "ridge"} | models, **settings)
