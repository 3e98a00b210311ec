import pickle
from collections import deque

import numpy as np
import pytest
from models.test_model_contract import fit as fit_job
from models.test_model_contract import relabelled, workload_of

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Target, Task
from ensemble_cli.models.net import Settings, train
from ensemble_cli.models.net.inputs import Encoder
from ensemble_cli.models.net.layers import Architecture
from ensemble_cli.models.net.objective import Objective

REGRESSION = Task("regression")
BINARY = Task("binary", ("no", "yes"))
MULTICLASS = Task("multiclass", ("a", "b", "c"))
TASKS = pytest.mark.parametrize("task", [REGRESSION, BINARY, MULTICLASS], ids=lambda t: t.kind)


def table(task, rows=1000, seed=0):
    """A curve, an interaction, a category and a missing value all carry signal."""
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(rows, 4)), rng.integers(-1, 5, (rows, 2), dtype=np.int32)
    missing = rng.random(rows) < 0.2
    numbers[missing, 3] = np.nan
    y = np.sin(2 * numbers[:, 0]) + numbers[:, 1] * numbers[:, 2] + codes[:, 0] % 2 + missing
    if not task.is_regression:
        y = np.digitize(y, [0.7] if task.kind == "binary" else [0.2, 1.2])
    return numbers * [1, 1e6, 1e-6, 1], codes, Target(task, y)


def fit(numbers, codes, target, seed=0, **params):
    settings = Settings(**{"hidden": (32, 32), "epochs": 30, "members": 1} | params)
    return deque(train(numbers, codes, target, settings, seed), maxlen=1)[0]


@TASKS
def test_gradients_match_finite_differences(task):
    numbers, codes, target = table(task, rows=60)
    settings = Settings(hidden=(6, 5))
    encoder, objective = Encoder(numbers, codes, target, settings), Objective(target, "squared")
    architecture = Architecture(encoder, task.width, settings)
    rows, goals = encoder.encode(numbers, codes), objective.goals(target)
    rng = np.random.default_rng(0)
    weights = {
        name: array + rng.normal(0, 0.1, array.shape).astype(np.float32)
        for name, array in architecture.initial(rng).items()
    }

    def forward(weights):
        return architecture.forward(weights, rows, np.random.default_rng(1), 0.2)

    def loss(weights):
        output = forward(weights)[0]
        if task.is_regression:
            return ((output.astype(float) - goals) ** 2).sum() / 2
        chances = objective.prediction(output)
        chances = np.c_[1 - chances, chances] if task.kind == "binary" else chances
        return -np.log(chances[np.arange(len(goals)), goals]).sum()

    output, backward = forward(weights)
    gradients = backward(objective.gradient(output, goals))
    for name, array in weights.items():
        nudge = rng.normal(0, 1e-3, array.shape).astype(np.float32)
        change = loss(weights | {name: array + nudge}) - loss(weights | {name: array - nudge})
        assert (gradients[name] * nudge).sum() == pytest.approx(change / 2, rel=0.02, abs=2e-6)


@TASKS
def test_learns_a_known_function(task):
    numbers, codes, fresh = table(task, seed=1)
    prediction = fit(*table(task, rows=3000)).predict(numbers, codes)
    truth = fresh.as_prediction()
    assert prediction.shape == truth.shape
    assert prediction.dtype == np.float64
    assert ((prediction - truth) ** 2).mean() < 0.3 * truth.var()


def test_the_seed_decides_the_result():
    numbers, codes, target = table(BINARY, rows=200)
    first, again, other = (
        fit(numbers, codes, target, seed, members=2).predict(numbers, codes) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_snapshots_do_not_change_and_survive_pickling():
    numbers, codes, target = table(MULTICLASS, rows=200)
    snapshots = train(numbers, codes, target, Settings(epochs=4), 0)
    first = next(snapshots)
    before = first.predict(numbers, codes)
    assert len(list(snapshots)) == 3
    assert np.array_equal(pickle.loads(pickle.dumps(first)).predict(numbers, codes), before)


def test_a_row_does_not_depend_on_other_rows():
    numbers, codes, target = table(MULTICLASS, rows=300)
    network = fit(numbers, codes, target, epochs=2)
    together = network.predict(numbers, codes)
    assert network.predict(numbers[290:291], codes[290:291]) == pytest.approx(together[290:291])
    assert network.predict(numbers[:0], codes[:0]).shape == (0, 3)


@pytest.mark.parametrize("task", [REGRESSION, BINARY], ids=lambda t: t.kind)
def test_weights_decide_between_conflicting_rows(task):
    side, y = np.arange(400) % 2, np.arange(400) // 2 % 2
    numbers, codes = side[:, None].astype(float), np.empty((400, 0), np.int32)
    network = fit(numbers, codes, Target(task, y, np.where(side == y, 9.0, 1.0)))
    assert network.predict(numbers[:2], codes[:2])[:, 0] == pytest.approx([0.1, 0.9], abs=0.06)


def test_absolute_loss_ignores_outliers():
    numbers, codes, clean = table(REGRESSION)
    dirty = Target(REGRESSION, np.where(np.arange(len(clean)) % 50, clean.y, 1e3))
    prediction = fit(numbers, codes, dirty, loss="absolute").predict(numbers, codes)
    assert abs(prediction[:, 0] - clean.y).mean() < 0.6


@TASKS
@pytest.mark.parametrize("kept", ["numbers", "codes", "neither", "blank", "two rows"])
def test_degenerate_tables(task, kept):
    numbers, codes, target = table(task, rows=2 if kept == "two rows" else 50)
    numbers = numbers[:, :0] if kept in ("codes", "neither") else numbers
    codes = codes[:, :0] if kept in ("numbers", "neither") else codes
    if kept == "blank":
        numbers[:], numbers[:, 0], codes[:] = np.nan, 7, -1
    assert np.isfinite(fit(numbers, codes, target, epochs=3).predict(numbers, codes)).all()


def test_only_jagged_columns_get_a_vector_per_value():
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 30, (3000, 3)).astype(float)
    target = Target(REGRESSION, numbers[:, 0] / 10 + numbers[:, 1] % 2 + rng.normal(size=3000))
    encoder = Encoder(numbers, np.empty((3000, 0), np.int32), target, Settings())
    assert [lookup.column for lookup in encoder.lookups] == [1]


def test_a_bad_setting_is_named():
    with pytest.raises(ValueError, match="members must be above 0, but is 0"):
        Settings(members=0)


def test_values_never_seen_in_training():
    network = fit(*table(BINARY, rows=200), epochs=2)
    numbers = np.array([[np.nan, np.inf, -1e300, 0]] * 2)
    prediction = network.predict(numbers, np.array([[99, -1], [10**6, -1]], np.int32))
    assert np.isfinite(prediction).all()
    assert prediction[0] == pytest.approx(prediction[1])


def test_early_stopping_keeps_the_snapshot_from_before_it_learnt_the_noise():
    workload = workload_of("regression", 600)
    noise = np.random.default_rng(0).normal(0, 2 * workload.target.y.std(), 600)
    workload = relabelled(workload, workload.target.y + noise)
    params = {"epochs": 100, "dropout": 0, "weight_decay": 0}
    spec = ModelSpec(type="neural_net", params=params)
    stopped = fit_job(spec.model_copy(update={"early_stopping": 10}), workload)
    truth, rounds = workload.target.y[workload.folds.held_out(0), None], stopped.about["rounds"]
    assert np.std(stopped.held_out - truth) < 0.9 * np.std(fit_job(spec, workload).held_out - truth)
    np.testing.assert_array_equal(stopped.test, fit_job(spec, workload, last_round=rounds).test)


@pytest.mark.parametrize("setting", ["jitter", "level_dropout", "least_noise"])
def test_noise_in_training_leaves_the_signal_and_none_in_predictions(setting):
    (numbers, codes, target), (*new, truth) = table(REGRESSION), table(REGRESSION, seed=1)
    network = fit(numbers, codes, target, **{setting: 0.1})
    np.testing.assert_array_equal(predicted := network.predict(*new), network.predict(*new))
    assert not np.array_equal(predicted, fit(numbers, codes, target).predict(*new))
    assert np.std(predicted[:, 0] - truth.y) < 0.4 * truth.y.std()
