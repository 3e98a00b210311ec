"""Permutation importance: how much worse the score gets when a column is shuffled."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Predictions, model_output
from ensemble_cli.core.task import Array, sample_of
from ensemble_cli.ensemble.comparison import Comparison, Scores
from ensemble_cli.ensemble.explaining.columns import UserColumn
from ensemble_cli.ensemble.explaining.effort import Effort, Sample, seconds_of
from ensemble_cli.ensemble.explaining.held_out import HeldOut, Part, Swap
from ensemble_cli.ensemble.fitted import Answer
from ensemble_cli.ensemble.submitted import Submitted
from ensemble_cli.metrics import Metric

_TIMED_ROWS = (200, 2000)


@dataclass(frozen=True)
class Shuffled:
    """One part's draws. The first answer is for the rows as they are."""

    rows: Array
    weights: Array  # which undo the sampling and the repeats
    answers: list[Answer]


@dataclass(frozen=True)
class Shuffling:
    held: HeldOut
    metric: Metric
    columns: list[UserColumn]  # those that a member reads, the likeliest to matter first
    favours_rare_classes: bool  # which needs a metric that takes weights

    def sets(self, sample: Sample) -> list[list[UserColumn]]:
        alone, rest = self.columns[: sample.alone], self.columns[sample.alone :]
        return [[column] for column in alone] + [rest] * bool(rest)

    def shuffle(self, place: int, draws: int, sample: Sample) -> Shuffled:
        """Each row takes its cell from another that the same fits held out."""
        part, random = self.held.parts[place], np.random.default_rng(place)
        repeats = max(draws // len(part.rows), 1)
        chosen, weights = self._drawn(part, draws, random)
        donors = np.ravel([random.permutation(part.rows)[chosen] for _ in range(repeats)], "F")
        rows = part.rows[chosen].repeat(repeats)
        swaps: list[Swap] = [((), rows)]
        swaps += [([n for c in own for n in c.features], donors) for own in self.sets(sample)]
        ensemble = self.held.ensemble(part, sample.members, sample.one_seed)
        answers = list(self.held.answers(ensemble, rows, swaps))
        return Shuffled(rows, weights.repeat(repeats) / repeats, answers)

    def _drawn(self, part: Part, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        """By priority sampling, so that a small sample still has a rare class."""
        target, size = self.held.dataset.workload.target.take(part.rows), len(part.rows)
        if count >= size:
            return np.arange(size), np.ones(size)
        commonness = np.ones(size)
        if self.favours_rare_classes and not target.task.is_regression:
            y = target.as_one().y
            commonness = np.sqrt(np.bincount(y)[y])
        keys = random.random(size) * commonness + size * (target.weights == 0)
        order = keys.argsort()
        chosen = np.sort(order[:count])
        weights = np.maximum(commonness[chosen] / keys[order[count]], 1)
        return chosen, weights / weights.mean() if np.ptp(weights) else np.ones(count)

    def within(self, effort: Effort, place: int) -> Shuffled | None:
        """The next part, with as many draws as there is time for."""
        part, sample = self.held.parts[place], effort.sample
        if not (draws := effort.draws(part)):
            return None
        loading = seconds_of(lambda: self.held.ensemble(part, sample.members, sample.one_seed))
        started, shuffled = time.monotonic(), self.shuffle(place, draws, sample)
        effort.took(draws, loading, time.monotonic() - started)
        return shuffled

    def scoring_seconds(self, submitted: Submitted) -> tuple[float, float]:
        """For one column: at least, and for each draw. A user's metric may be slow."""

        def seconds(most: int) -> float:
            scored = self.held.dataset.workload.folds.scored
            at = sample_of(len(scored), most)
            values = submitted.values[at]
            labels = submitted.labels[at] if len(submitted.labels) else values
            comparison = self._comparison(scored[at], np.ones(len(at)))
            scores = partial(self._scores, comparison, Answer(values, labels, values))
            whole = scores()
            return min(seconds_of(lambda: comparison.gain(whole, scores())) for _ in range(3))

        few, many = map(seconds, _TIMED_ROWS)
        return min(few, many), max(many - few, 0) / _TIMED_ROWS[1]

    def _comparison(self, rows: Array, weights: Array) -> Comparison:
        """A row's draws count as one group, so that shuffling again claims no new evidence."""
        workload = self.held.dataset.workload
        target = workload.target.take(rows)
        weight = target.weights * weights if np.ptp(weights) else target.weight
        groups = rows if target.groups is None else target.groups
        target = replace(target, weight=weight, groups=groups)
        return Comparison(target, workload.folds.for_blending(rows), self.metric)

    def _scores(self, comparison: Comparison, answer: Answer) -> Scores:
        task, rules = comparison.target.task, self.held.bare.rules
        is_scored = not rules or self.metric.suits(rules[-1].output)
        values = answer.values if is_scored else answer.probabilities
        labels = None if task.is_regression else answer.labels
        made = Predictions("", values, None, model_output(task), "ensemble", oof_labels=labels)
        return Scores(made, self.metric.score(made, comparison.target), [], {})

    def _widening(self, rows: Array) -> float:
        """Two rows of different folds each help to predict the other, so their chance likeness
        counts twice. For a column of noise, that doubles the variance that the rows show."""
        folds = self.held.dataset.workload.folds
        share = len(np.unique(rows)) / len(folds.scored) if folds.times is None else 0
        return float(np.sqrt(1 + share))

    def table(self, parts: list[Shuffled], sample: Sample) -> pd.DataFrame:
        """By column. `moves` is the mean change of a prediction. Columns that were shuffled
        together share their result, and each one's interval reaches from 0 to all of it."""
        rows = np.concatenate([part.rows for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        comparison, sets = self._comparison(rows, weights), self.sets(sample)

        def answer(at: int) -> Answer:
            pieces = zip(*(part.answers[at] for part in parts), strict=True)
            return Answer(*map(np.concatenate, pieces))

        before = answer(0)
        whole = self._scores(comparison, before)
        comparison.replicates(whole)
        widening = self._widening(rows)

        def measured(at: int) -> list[float]:
            after, count = answer(at + 1), len(sets[at])
            loss, margin = comparison.gain(whole, self._scores(comparison, after))
            changes = np.abs(after.probabilities - before.probabilities).max(axis=1)
            moves = float(np.average(changes, weights=comparison.target.weights))
            ends = [loss - widening * margin, loss + widening * margin]
            low, high = ends if count == 1 else (min(ends[0], 0), max(ends[1], 0))
            return [loss / count, low, high, moves / count]

        results = zip(sets, in_threads(measured, range(len(sets))), strict=True)
        found = {column.name: figures for own, figures in results for column in own}
        return pd.DataFrame.from_dict(
            found, "index", columns=["importance", "low", "high", "moves"]
        )
