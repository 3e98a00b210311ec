"""Feature recipes: one contract for all, then each against a slow, plain calculation."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features import recipes
from ensemble_cli.features.recipes import RECIPES, numbers
from ensemble_cli.features.recipes.screening import Screen, quantile_bins
from ensemble_cli.store import archives

REGRESSION = Task("regression")
TASKS = [REGRESSION, Task("binary", ("n", "y")), Task("multiclass", tuple("abcdefghijkl"))]
PLAIN = [name for name, recipe in RECIPES.items() if not recipe.forecasts]  # see test_forecasts.py
every_recipe = pytest.mark.parametrize("name", PLAIN)


class OnPandas:
    """A recipe that takes and gives DataFrames."""

    def __init__(self, name):
        self.recipe = RECIPES[name]()

    def fit_transform(self, frame, target):
        return self.recipe.fit_transform(Frame.of(frame), target).to_pandas()

    def transform(self, frame):
        return self.recipe.transform(Frame.of(frame)).to_pandas()

    def reloaded(self):
        files = archives.read_files(archives.pack(self.recipe))
        self.recipe = archives.unpack(files, trusted=False)
        return self


def visible(frame):
    return recipes.visible(Frame.of(frame)).to_pandas()


def table(rows=300, task=REGRESSION):
    rng = np.random.default_rng(0)
    code = rng.integers(0, 40, rows)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 9, rows),
            "z": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "code": code.astype(float),
            "blank": np.nan,
            "colour": pd.Categorical.from_codes(rng.integers(-1, 3, rows), list("rgby")),
            "note": pd.array(rng.choice(["good day", "bad day 7", "", None], rows), dtype="str"),
        }
    )
    y = 3.0 * (code % 2) + rng.normal(size=rows)
    if not task.is_regression:
        y = y.argsort().argsort() * len(task.classes) // rows
    return frame, Target(task, y)


def added(name, frame, target):
    return OnPandas(name).fit_transform(frame, target).iloc[:, frame.shape[1] :]


def added_to_new_rows(name, frame, target, new):
    recipe = OnPandas(name)
    recipe.fit_transform(frame, target)
    return recipe.transform(new).iloc[:, frame.shape[1] :]


@every_recipe
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
@pytest.mark.parametrize("rows", [30, 300])
def test_new_rows_get_the_same_columns_whatever_their_batch(name, task, rows):
    frame, target = table(rows + 20, task)
    train, new = frame[:rows], frame[rows:].reset_index(drop=True)
    recipe = OnPandas(name)
    fitted = recipe.fit_transform(train, target.take(slice(rows)))
    together = recipe.reloaded().transform(new)
    pd.testing.assert_frame_equal(fitted[list(frame)], train)
    assert fitted.dtypes.to_dict() == together.dtypes.to_dict()
    assert fitted.columns.is_unique
    assert {str(kind) for kind in fitted.dtypes} <= {"float64", "category", "str"}
    assert not np.isinf(together.select_dtypes("number")).any(axis=None)
    pd.testing.assert_frame_equal(recipe.transform(new[:1]), together[:1])
    pd.testing.assert_frame_equal(recipe.transform(new[:0]), together[:0])


@every_recipe
def test_a_recipe_alone_adds_visible_columns_and_repeats_itself(name):
    frame, target = table(600)
    first, second = (OnPandas(name).fit_transform(frame, target) for _ in range(2))
    assert visible(first).shape[1] > frame.shape[1] or name == "drop"
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@every_recipe
@pytest.mark.parametrize("column", ["x", "blank", "colour", "note"])
def test_one_column_and_a_constant_target_are_enough(name, column):
    frame = table(30)[0][[column]]
    recipe = OnPandas(name)
    fitted = recipe.fit_transform(frame, Target(REGRESSION, np.ones(30), groups=np.zeros(30, int)))
    assert list(recipe.transform(frame)) == list(fitted)


def test_every_recipe_can_follow_every_other_and_itself():
    frame, target = table()
    train = new = frame
    for name in [*PLAIN, *PLAIN]:
        recipe = OnPandas(name)
        train, new = recipe.fit_transform(train, target), recipe.transform(new)
    assert train.columns.is_unique
    assert list(train) == list(new)


@pytest.mark.parametrize(
    "name", ["target_encoding", "counts", "neighbours", "kernel", "local_kernel", "text"]
)
@pytest.mark.parametrize("grouped", [False, True])
def test_own_label_never_reaches_own_encoding(name, grouped, monkeypatch):
    # The kernel's axis lengths are one choice for the whole fold, like a choice of columns.
    monkeypatch.setattr(RECIPES["kernel"], "STEPS", 0)
    monkeypatch.setattr(RECIPES["local_kernel"], "STEPS", 0)
    monkeypatch.setattr(recipes.text, "_ALPHAS", [4.0])
    frame, target = table()
    frame = frame.drop(columns="z")
    groups = np.arange(300) // 3 if grouped else None
    own = slice(0, 3 if grouped else 1)
    changed = target.y.copy()
    changed[own] += 50
    before, after = (
        added(name, frame, Target(REGRESSION, y, groups=groups)) for y in (target.y, changed)
    )
    assert before.shape[1]
    pd.testing.assert_frame_equal(before[own], after[own], atol=1e-7)


def test_target_encoding_is_the_weighted_shrunk_mean_of_the_other_parts():
    frame, target = table()
    weight = np.tile([0.5, 1.5], 150)
    target = Target(REGRESSION, target.y, weight)
    parts, code = target.random_parts(10), frame["code"].to_numpy()

    def expected(level, known):
        overall, same = np.average(target.y[known], weights=weight[known]), known & (code == level)
        return weight[same] @ (target.y[same] - overall) / (weight[same].sum() + 5)

    fitted = added("target_encoding", frame[["code"]], target).iloc[:, 0]
    assert list(fitted) == pytest.approx([expected(code[i], parts != parts[i]) for i in range(300)])
    new = pd.DataFrame({"code": [3.0, 1234.0]})
    encoded = added_to_new_rows("target_encoding", frame[["code"]], target, new).iloc[:, 0]
    assert list(encoded) == pytest.approx([expected(3, parts >= 0), 0])


@pytest.mark.parametrize(
    ("groups", "others"), [(None, [2, 2, 2, 0]), (np.array([0, 0, 1, 1]), [1, 1, 2, 0])]
)
def test_counts_leave_out_the_row_and_its_group(groups, others):
    frame = pd.DataFrame({"c": pd.Categorical(list("aaab"), list("abc"))})
    target = Target(REGRESSION, np.zeros(4), groups=groups)
    assert list(np.expm1(added("counts", frame, target).iloc[:, 0])) == pytest.approx(others)
    new = pd.DataFrame({"c": pd.Categorical(list("abc"))})
    counts = np.expm1(added_to_new_rows("counts", frame, target, new).iloc[:, 0])
    assert list(counts) == pytest.approx([3, 1, 0])


def test_crosses_find_an_interaction_and_are_hidden_once_encoded():
    codes = np.random.default_rng(0).integers(0, 4, (800, 12))
    frame = pd.DataFrame(codes.astype(float)).add_prefix("c")
    target = Target(REGRESSION, (codes[:, 5] + codes[:, 9]) % 2.0)
    crossed = OnPandas("crosses").fit_transform(frame, target)
    assert "'c5', 'c9'" in crossed.columns[12]
    encoded = visible(OnPandas("target_encoding").fit_transform(crossed, target))
    assert (encoded.dtypes == "float64").all()
    assert encoded.corrwith(pd.Series(target.y)).max() > 0.99


def test_categories_tell_codes_from_quantities():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 100, (3000, 2)).astype(float), columns=["code", "size"])
    y = frame["code"] % 2 + frame["size"] / 100 + rng.normal(size=3000)
    (name,) = added("categories", frame, Target(REGRESSION, y.to_numpy()))
    assert "code" in name


def test_arithmetic_finds_the_ratio_behind_the_target():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (2000, 5)), columns=list("abcde"))
    ratio = (frame["b"] / frame["d"]).to_numpy()
    best = added("arithmetic", frame, Target(REGRESSION, np.sin(3 * ratio))).iloc[:, 0]
    np.testing.assert_allclose(best, ratio)


def test_arithmetic_finds_a_pair_whose_columns_tell_nothing_alone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 60))).add_prefix("c")
    gap = rng.normal(size=1500) / 100
    frame["c41"] = frame["c17"] + gap
    y = (gap > 0) + frame[frame.columns[:16]].sum(axis=1) / 4
    assert (
        "'c17' - 'c41'" in added("arithmetic", frame, Target(REGRESSION, y.to_numpy())).columns[0]
    )


def test_aggregates_match_pandas():
    frame, target = table()
    means = frame.groupby("colour", dropna=False)["z"].transform("mean")
    columns = added("aggregates", frame[["z", "colour"]], target)
    np.testing.assert_allclose(columns, np.column_stack([means, frame["z"] - means]))


def test_neighbours_average_the_nearest_other_rows():
    line, y = np.arange(100.0), np.random.default_rng(0).normal(size=100)
    frame = pd.DataFrame({"a": line, "b": line})
    nearest_three = added("neighbours", frame, Target(REGRESSION, y)).iloc[:, 0]
    assert nearest_three[0] == pytest.approx(y[1:4].mean())


@pytest.mark.parametrize("most_rows", [5000, 150])
def test_kernel_follows_a_curve_among_noise_columns(most_rows, monkeypatch):
    monkeypatch.setattr(RECIPES["kernel"], "ROWS", most_rows)
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (400, 6)), columns=list("abcdef"))
    y = np.sin(frame["a"] + frame["b"]).to_numpy()
    fitted = added("kernel", frame, Target(REGRESSION, y)).iloc[:, 0]
    assert np.corrcoef(fitted, y)[0, 1] > 0.95


def test_text_scores_follow_the_telling_word():
    frame, _ = table()
    y = frame["note"].str.contains("good").to_numpy(float)
    scores = added("text", frame, Target(REGRESSION, y)).filter(like="score").iloc[:, 0]
    assert scores[y == 1].min() > scores[y == 0].max()


def test_importing_recipes_loads_no_heavy_library():
    check = "import sys, ensemble_cli.features.recipes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"sklearn", "numba", "scipy"} & set(loaded)


@given(st.integers(0, 1000))
def test_the_compiled_gains_of_formulas_are_the_screens(seed):
    values = np.random.default_rng(seed).normal(size=(3, 100)).astype(np.float32)
    target = Target(Task("regression"), values[0].astype(float) ** 2)
    values[1, ::7] = np.nan
    screen = Screen(Frame({"a": values[0]}, 100), target)
    found = numbers._gains(values, numbers._rough_edges(values), screen.residuals, screen.SMOOTHING)
    bins = (quantile_bins(own, numbers._BINS) for own in values)
    np.testing.assert_allclose(found, [screen.gain(own) for own in bins], atol=1e-9)
