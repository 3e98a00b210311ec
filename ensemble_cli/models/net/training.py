"""The training loop, and the trained network that it yields."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.models.net.embeddings import Weights
from ensemble_cli.models.net.inputs import Batch, Encoder
from ensemble_cli.models.net.layers import Architecture
from ensemble_cli.models.net.objective import Objective
from ensemble_cli.models.net.optimiser import Adam, RotatedAdam
from ensemble_cli.models.net.settings import Settings

ENCODED_ROWS, PREDICTED_ROWS, FEW_ROWS = 16_384, 256, 8
WORK_PER_SNAPSHOT = 2e9  # rows times weights: about a quarter of a second
WARM_UP = 0.05
AVERAGED = 0.1  # the running average of the weights spans about this share of the steps so far


@stored("network")
@dataclass(frozen=True)
class Network:
    """The members' weights at one moment of training."""

    encoder: Encoder
    architecture: Architecture
    objective: Objective
    members: list[Weights]

    def predict(self, numbers: Array, codes: Array) -> Array:
        """Probabilities, or values on the target's scale, of shape (rows, task.width)."""
        result = np.empty((len(numbers), self.objective.task.width))
        for part in _slices(len(numbers), ENCODED_ROWS):
            result[part] = self.predict_encoded(self.encoder.encode(numbers[part], codes[part]))
        return result

    def predict_encoded(self, rows: Batch) -> Array:
        batches = _slices(len(rows.values), PREDICTED_ROWS)
        return np.concatenate([self._predict_batch(rows, batch) for batch in batches])

    def _predict_batch(self, rows: Batch, batch: slice) -> Array:
        # A full batch, since BLAS rounds by the shape. A few rows are not worth that time.
        if len(rows.values) > FEW_ROWS:
            rows = rows.take(np.minimum(batch.start + np.arange(PREDICTED_ROWS), batch.stop - 1))
        outputs = [self.architecture.forward(weights, rows)[0] for weights in self.members]
        each = self.objective.prediction(np.concatenate(outputs, axis=1))
        mean = each.reshape(len(outputs), len(rows.values), -1).mean(axis=0)
        return mean[: batch.stop - batch.start]


@dataclass(frozen=True)
class Problem:
    """What all members share in training."""

    architecture: Architecture
    objective: Objective
    settings: Settings
    rows: Batch
    goals: Array
    importance: Array

    @property
    def steps_per_epoch(self) -> int:
        return max(1, round(len(self.goals) / self.settings.batch_size_for(len(self.goals))))

    @property
    def steps(self) -> int:
        return self.settings.epochs_for(len(self.goals)) * self.steps_per_epoch


class Member:
    """One net in training, with its own random stream and a running average of its weights."""

    def __init__(self, problem: Problem, rng: Generator) -> None:
        self.problem, self.rng = problem, rng
        self.weights = problem.architecture.initial(rng)
        self.average = {name: array.copy() for name, array in self.weights.items()}
        self.optimisers = {name: self._optimiser(name) for name in self.weights}
        self.batches = self._batches()
        self.errors = np.zeros(2)  # recent ones: of the net, and of the best constant
        self.unexplained = 1.0

    def learn(self, step: int) -> None:
        problem, batch = self.problem, next(self.batches)
        goals, shares = problem.goals[batch], problem.importance[batch] / len(batch)
        dropout = problem.settings.dropout * self.unexplained
        rows = problem.rows.take(batch)
        if jitter := problem.settings.jitter:  # so that sines cannot tell single rows apart
            rows.ranks[:] += jitter * self.rng.standard_normal(rows.ranks.shape, np.float32)
        output, backward = problem.architecture.forward(self.weights, rows, self.rng, dropout)
        gradients = backward(problem.objective.gradient(output, goals) * shares)
        progress = step / (problem.steps + 1)
        rate_factor = min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
        for name, optimiser in self.optimisers.items():
            optimiser.step(gradients[name], rate_factor, self.unexplained**1.3)
        if progress < 0.25:  # later, memorised rows would pass for signal
            self._measure_noise(output, goals, shares)
        if step % 4 == 0 or step == problem.steps:
            self._update_average(min(1, 4 / (AVERAGED * step)))

    def _measure_noise(self, output: Array, goals: Array, shares: Array) -> None:
        """Noisy targets need strong regularisation, and clean ones almost none."""
        error = self.problem.objective.error
        self.errors *= 0.9
        self.errors += shares @ error(output, goals), shares @ error(0 * output, goals)
        share = float(min(1, self.errors[0] / (self.errors[1] + 1e-9)))
        self.unexplained = share + self.problem.settings.least_noise * (1 - share)

    def _update_average(self, share: float) -> None:
        # New arrays each time, so that earlier snapshots stay as they were.
        self.average = {
            name: old + share * (self.weights[name] - old) for name, old in self.average.items()
        }

    def _optimiser(self, name: str) -> Adam:
        settings, weights = self.problem.settings, self.weights[name]
        rate, rows = settings.learning_rate, len(self.problem.goals)
        decay = settings.weight_decay * min(1, 5_000 / rows) ** 0.7
        if name.startswith("matrix"):
            # With many classes the logits must lie far apart, which decay would prevent.
            room = min(1, 3 / self.problem.objective.task.width) ** 0.7
            return RotatedAdam(weights, rate, decay * room)
        if name == "curves":
            # The more columns, the less each of them can be expected to bend.
            crowding = (len(weights) / 10) ** 1.5
            return Adam(weights, 0.8 * rate, decay * settings.curve_decay * crowding)
        if name == "levels":
            return Adam(weights, 2.5 * rate, decay * self.problem.architecture.levels.decay())
        if name == "scale":
            # It switches useless inputs off, which a wide table needs before it is memorised.
            haste = float(np.clip(len(weights) / 200, 1, 8))
            return Adam(weights, 2.5 * rate * haste, 0.4 * decay)
        return Adam(weights, rate, 0.0)

    def _batches(self) -> Iterator[Array]:
        while True:
            order = self.rng.permutation(len(self.problem.goals))
            yield from np.array_split(order, self.problem.steps_per_epoch)


def train(
    numbers: Array, codes: Array, target: Target, settings: Settings, seed: int
) -> Iterator[Network]:
    """Yield the network after each epoch, and within long epochs. The last is the finished one.

    `numbers` are unscaled, with NaN for missing. `codes` are categories, with -1 for missing.
    """
    encoder = Encoder(numbers, codes, target, settings)
    objective = Objective(target, settings.loss, settings.quantile)
    architecture = Architecture(encoder, target.task.width, settings)
    parts = [encoder.encode(numbers[at], codes[at]) for at in _slices(len(numbers), ENCODED_ROWS)]
    rows, goals = Batch(*map(np.concatenate, zip(*parts, strict=True))), objective.goals(target)
    importance = (target.weights / target.weights.mean()).astype(np.float32)
    problem = Problem(architecture, objective, settings, rows, goals, importance)
    members = [Member(problem, rng) for rng in np.random.default_rng(seed).spawn(settings.members)]
    size = sum(array.size for member in members for array in member.weights.values())
    steps_per_snapshot = max(1, int(WORK_PER_SNAPSHOT / size / settings.batch_size_for(len(goals))))
    for step in range(1, problem.steps + 1):
        for member in members:
            member.learn(step)
        if step % problem.steps_per_epoch % steps_per_snapshot == 0:
            yield Network(encoder, architecture, objective, [member.average for member in members])


def _slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))
