"""Partial dependence: the mean prediction when every row is given one value of a column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_cli.core.ordinal import expected_class
from ensemble_cli.core.task import Array, Task, sample_of
from ensemble_cli.ensemble.explaining.columns import BLANK, UserColumn
from ensemble_cli.ensemble.explaining.effort import Sample
from ensemble_cli.ensemble.explaining.held_out import HeldOut, Part, Swap

_MOST_VALUES = 10
_MOST_ROWS, _LEAST_ROWS, _MOST_PARTS = 600, 20, 3
_SURVEYED_ROWS = 50_000


@dataclass(frozen=True)
class Outcome:
    """What an effect shows of the predictions."""

    task: Task
    target: str
    is_ordinal: bool

    @property
    def _is_on_a_scale(self) -> bool:
        return self.is_ordinal and self.task.kind == "multiclass"

    @property
    def scale(self) -> tuple[str, ...]:
        """The classes that 0, 1, 2 … stand for, if they are ordered and no numbers."""
        return self.task.classes if self._is_on_a_scale and self._numbers is None else ()

    @property
    def _numbers(self) -> Array | None:
        numbers = pd.to_numeric(pd.Series(self.task.classes), errors="coerce").to_numpy()
        return None if np.isnan(numbers).any() else numbers

    @property
    def name(self) -> str:
        if self.task.is_regression or self._is_on_a_scale:
            return "prediction" if self.task.targets else f"predicted {self.target}"
        if self.task.width > 1:
            return "probability"
        return f"probability of {self.target} = {self.task.classes[-1]}"

    def table(self, means: Array, index: pd.Index) -> pd.DataFrame:
        if self._is_on_a_scale:
            numbers = self._numbers
            means = (expected_class(means) if numbers is None else means @ numbers)[:, None]
        headings = (self.task.targets or self.task.classes) if means.shape[1] > 1 else [self.name]
        return pd.DataFrame(means, index, list(headings))


def effects(
    held: HeldOut, sample: Sample, columns: list[UserColumn], outcome: Outcome
) -> dict[str, pd.DataFrame]:
    """With time folds only the last period counts: its fits are the nearest to the submitted ones,
    and a date from before it would be one that they learnt from."""
    workload = held.dataset.workload
    by_time = workload.folds.times is not None
    parts = held.parts[: 1 if by_time else min(len(sample.draws), _MOST_PARTS)]
    donors = parts[0].rows if by_time else workload.folds.scored
    donors = donors[sample_of(len(donors), _SURVEYED_ROWS)]
    grids = {own: _grid(own, own.cells(workload.features, donors)) for own in columns}
    grids = {own: grid for own, grid in grids.items() if len(grid) > 1}
    if not grids:
        return {}
    values = [(own.features, donors[at]) for own, grid in grids.items() for at in grid.index]
    affordable = sum(sample.draws) * sample.for_effects / len(values)
    count = int(np.clip(affordable, _LEAST_ROWS, _MOST_ROWS)) // len(parts)
    totals, weights = zip(*(_totals(held, p, sample, count, values) for p in parts), strict=True)
    ends = np.cumsum([len(grid) for grid in grids.values()])[:-1]
    means = np.split(np.sum(totals, axis=0) / sum(weights), ends)
    return {
        own.name: outcome.table(mean, pd.Index(grid.array, name=own.name))
        for (own, grid), mean in zip(grids.items(), means, strict=True)
    }


def _grid(column: UserColumn, cells: pd.Series) -> pd.Series:
    """The values to try, each under the place of a row that has it."""
    if not column.is_ordered:
        levels = cells.astype(object).fillna(BLANK)
        firsts = levels.drop_duplicates()
        commonest = firsts.map(levels.value_counts()).nlargest(_MOST_VALUES).index
        return firsts[commonest]
    ordered = cells.dropna().sort_values(kind="stable")
    if ordered.nunique() > _MOST_VALUES:
        ordered = ordered.iloc[(np.linspace(0.02, 0.98, _MOST_VALUES) * len(ordered)).astype(int)]
    return ordered.drop_duplicates()


def _totals(
    held: HeldOut, part: Part, sample: Sample, count: int, values: list[tuple[tuple[str, ...], int]]
) -> tuple[Array, float]:
    """The weighted sum of some rows' predictions for each value, and the sum of their weights."""
    weights = held.dataset.workload.target.weights
    rows = part.rows[weights[part.rows] > 0]
    rows = rows[sample_of(len(rows), count)]
    swaps: list[Swap] = [(names, np.full(len(rows), donor)) for names, donor in values]
    answers = held.answers(held.ensemble(part, sample.members, sample.one_seed), rows, swaps)
    totals = [weights[rows] @ answer.probabilities for answer in answers]
    return np.array(totals), float(weights[rows].sum())
