"""The local Gaussian process, against scikit-learn and against its own definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

from ensemble_cli.core.task import Target, Task
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.recipes.local import LocalKernel
from ensemble_cli.features.recipes.nearest import cells_of, nearest
from ensemble_cli.store import archives


def frame_of(x):
    return Frame({f"c{at}": column for at, column in enumerate(x.T)}, len(x))


def learnt(x, y):
    (recipe := LocalKernel()).learn(frame_of(x), Target(Task("regression"), y))
    return recipe


@given(st.integers(1, 600), st.integers(1, 9), st.integers(1, 12))
def test_the_nearest_rows_are_those_of_a_full_sort(rows, axes, count):
    rng = np.random.default_rng(rows)
    known, units = rng.integers(-4, 5, (rows, axes)).astype(np.float32), rng.integers(3, size=rows)
    found = nearest(known[:5], units[:5], known.T.copy(), units, count)
    for point, unit, own in zip(known, units, found, strict=False):
        order = ((known - point) ** 2).sum(axis=1).argsort(kind="stable")
        assert own.tolist() == [*order[units[order] != unit], *[-1] * count][:count]


def test_cells_find_nearly_all_the_nearest_rows_and_never_the_row_itself():
    points = np.random.default_rng(0).normal(size=(12_000, 4)).astype(np.float32)
    order, cells = cells_of(points)
    known, units = points[order], np.arange(len(points))
    found = nearest(known, units, known.T.copy(), units, 10, cells)
    exact = NearestNeighbors(n_neighbors=10).fit(known).kneighbors(return_distance=False)
    assert (found[:, :, None] == exact[:, None]).any(axis=1).mean() > 0.99
    assert not (found == units[:, None]).any()


def test_with_cells_a_row_is_predicted_alike_alone_and_once_stored():
    x = np.random.default_rng(0).normal(size=(7_100, 3)).round()  # many rows share one spot
    recipe = learnt(x[100:], x[100:, 0])
    together = recipe.generate(frame_of(x[:100]))["local0"]
    assert recipe.cells and np.abs(together - x[:100, 0]).mean() < 0.05
    loaded = archives.unpack(archives.read_files(archives.pack(recipe)), trusted=False)
    np.testing.assert_allclose(loaded.generate(frame_of(x[7:8]))["local0"], together[7], atol=1e-6)


def test_with_every_row_as_a_neighbour_it_is_the_whole_process():
    x = np.random.default_rng(0).normal(size=(40, 3))
    recipe = learnt(x[:30], np.sin(x[:30].sum(axis=1)))
    kernel = Matern(nu=0.5) + ConstantKernel()
    whole = GaussianProcessRegressor(kernel, alpha=recipe.noise, optimizer=None)
    whole.fit(recipe.centres.astype(float), recipe.signals[:, 0])
    points = (recipe.space.points(frame_of(x[30:])) - recipe.middle) @ recipe.map
    mean, deviation = whole.predict(points, return_std=True)
    columns = recipe.generate(frame_of(x[30:]))
    np.testing.assert_allclose(columns["local0"], mean, atol=2e-3)
    np.testing.assert_allclose(columns["local1"] + 1, deviation**2, atol=2e-3)


def test_the_slopes_are_those_of_the_error():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 3)).astype(np.float32), rng.normal(size=(20, 1))
    recipe, rows, matrix = learnt(x, y[:, 0]), np.arange(20), rng.normal(size=(3, 3)) / 2

    def error(matrix, noise):  # leave-one-out, in closed form
        points = x @ matrix
        kernel = np.exp(-np.linalg.norm(points[:, None] - points, axis=2)) + 1
        inverse = np.linalg.inv(kernel + noise * np.eye(20))
        return ((inverse @ y[:, 0] / inverse.diagonal()) ** 2).sum() / 2

    by_map, by_noise = recipe._slopes(x, y, rows, rows, matrix, 0.3)
    nudge, before = 1e-6 * rng.normal(size=(3, 3)), error(matrix, 0.3)
    assert (by_map * nudge).sum() == pytest.approx(error(matrix + nudge, 0.3) - before, rel=0.01)
    assert by_noise * 1e-6 == pytest.approx(error(matrix, 0.3 * np.exp(1e-6)) - before, rel=0.01)


def test_it_learns_the_direction_that_matters():
    x = np.random.default_rng(0).uniform(-2, 2, (2300, 8))
    y = np.sin(2 * (x[:, 0] - x[:, 1]))
    ours = learnt(x[:2000], y[:2000]).generate(frame_of(x[2000:]))["local0"]
    plain = KNeighborsRegressor().fit(x[:2000], y[:2000]).predict(x[2000:])
    assert np.std(ours - y[2000:]) < np.std(plain - y[2000:]) / 4


def test_few_rows_of_noise_are_not_learnt_by_heart():
    random = np.random.default_rng(0)
    frame = Frame({f"x{at}": random.normal(size=300) for at in range(12)}, 300)
    y = random.normal(size=300)
    made = LocalKernel().learn(frame, Target(Task("regression"), y))
    assert np.corrcoef(made["local0"], y)[0, 1] < 0.15
