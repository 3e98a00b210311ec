"""Metrics and folds against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.model_selection import KFold, RepeatedStratifiedKFold

from ensemble_cli.config.schema import FoldSpec
from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.folds import make_folds
from ensemble_cli.metrics import METRICS, Judged, built_in


def gini(y, p, sample_weight):
    """By its definition, over all pairs of rows."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    gaps = np.subtract.outer(y, y) * np.outer(weights, weights)
    return (gaps * np.sign(np.subtract.outer(p, p))).sum() / np.abs(gaps).sum()


ON_VALUES = {
    "auc": lambda y, p, **w: sk.roc_auc_score(y if p.ndim == 1 else np.eye(3)[y], p, **w),
    "average_precision": sk.average_precision_score,
    "logloss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "rmsle": sk.root_mean_squared_log_error,
    "r2": sk.r2_score,
    "mse": sk.mean_squared_error,
    "median_ae": sk.median_absolute_error,
    "mape": lambda y, p, **w: 100 * sk.mean_absolute_percentage_error(y, p, **w),
    "smape": lambda y, p, sample_weight: np.average(200 * abs(y - p) / (y + p), 0, sample_weight),
    "gini": gini,
}
ON_LABELS = {
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "f1": sk.f1_score,
    "f1_macro": lambda y, p, **w: sk.f1_score(y, p, average="macro", **w),
    "mcc": sk.matthews_corrcoef,
    "quadratic_kappa": lambda y, p, **w: sk.cohen_kappa_score(y, p, weights="quadratic", **w),
}


@pytest.mark.parametrize(("name", "kind"), [(n, k) for n, m in METRICS.items() for k in m.tasks])
@given(seed=st.integers(0, 1000))
def test_metric_equals_scikit_learn(name, kind, seed):
    random = np.random.default_rng(seed)
    count = {"binary": 2, "multiclass": 3, "regression": 0}[kind]
    y = random.permutation(40) % count if count else random.random(40) * 9
    weight = random.random(40) + 0.1 if seed % 2 else None
    values = random.integers(1, 5, (40, max(count, 2))).astype(float)  # with many ties
    values = values / values.sum(axis=1, keepdims=True)
    values = values if kind == "multiclass" else values[:, 1]
    labels = values.argmax(axis=1) if kind == "multiclass" else values > 0.5
    oracle, predicted = (
        (ON_VALUES[name], values) if name in ON_VALUES else (ON_LABELS[name], labels)
    )
    target = Target(Task(kind, tuple("abc"[:count])), y, weight)
    ours = METRICS[name](Judged(target, values.reshape(40, -1)))
    assert ours == pytest.approx(oracle(y, predicted, sample_weight=weight), abs=1e-12)


def test_map_at_k_by_hand():
    target = Target(Task("multiclass", tuple("abc")), np.array([0, 1, 2]))
    values = np.tile([0.5, 0.3, 0.2], (3, 1))
    assert built_in("map@2")(Judged(target, values)) == pytest.approx((1 + 1 / 2 + 0) / 3)


@pytest.mark.filterwarnings("ignore:The least populated class")
@given(st.lists(st.integers(0, 3), min_size=25, max_size=90), st.integers(2, 6), st.integers(0, 99))
def test_folds_equal_scikit_learn(labels, count, seed):
    y = np.array(labels) + np.r_[9, np.zeros(len(labels) - 1, int)]
    ours = make_folds(FoldSpec(count=count, seed=seed, repeats=2), len(y), y, None)
    theirs = RepeatedStratifiedKFold(n_splits=count, n_repeats=2, random_state=seed).split(y, y)
    assert [held.tolist() for _, held in ours.pairs()] == [held.tolist() for _, held in theirs]
    plain = make_folds(FoldSpec(count=count, seed=seed), len(y), y * 0, None)
    theirs = KFold(count, shuffle=True, random_state=seed).split(y)
    assert [held.tolist() for _, held in plain.pairs()] == [held.tolist() for _, held in theirs]


@given(st.integers(0, 999))
def test_groups_stay_whole_and_classes_are_spread(seed):
    random = np.random.default_rng(seed)
    groups, y = random.integers(150, size=400), (random.random(400) < 0.1).astype(int)
    folds = make_folds(FoldSpec(group="g", seed=seed), 400, y, groups)
    for train, held in folds.pairs():
        assert not set(groups[train]) & set(groups[held])
        assert 70 <= len(held) <= 90 and y[held].any()


@given(st.lists(st.integers(0, 12), min_size=10, max_size=80).filter(lambda t: len(set(t)) > 4))
def test_time_folds_learn_only_from_the_past(times):
    times = np.array(times, dtype=float)
    folds = make_folds(FoldSpec(count=4, time="t"), len(times), times * 0, times=times)
    assert set(folds.labels[0]) == {-1, 0, 1, 2, 3}
    for train, held in folds.pairs():
        assert set(train) == set(np.flatnonzero(times < times[held].min()))
