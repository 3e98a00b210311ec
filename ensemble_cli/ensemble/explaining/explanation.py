"""The steps of an explanation, and what they find."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble_cli.core.errors import counted, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import Array, sample_of
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.rows import as_typed
from ensemble_cli.ensemble.explaining.columns import Bins, UserColumn, user_columns
from ensemble_cli.ensemble.explaining.effects import Outcome, effects
from ensemble_cli.ensemble.explaining.effort import Effort, Sample
from ensemble_cli.ensemble.explaining.errors import Errors
from ensemble_cli.ensemble.explaining.held_out import HeldOut
from ensemble_cli.ensemble.explaining.importance import Shuffled, Shuffling
from ensemble_cli.ensemble.explaining.segments import Segments
from ensemble_cli.ensemble.submitted import Submitted
from ensemble_cli.metrics import Metric

_SEGMENT_ROWS, _SEGMENT_CELLS = 200_000, 4_000_000
_EFFECTS, _COLUMNS_OF_A_ROW = 6, 4
_LEAST_SHARE = 0.01  # of the top importance, for a column's effect to be shown
_LEAST_SECONDS = 0.5


@dataclass(frozen=True, repr=False)
class Explanation:
    """`importance` has the columns of importance.csv, and `effects` a table for each main column.
    `segments` and `rows` are where the ensemble errs most, by the measure that `error` names."""

    submitted: str
    metric: str
    error: str
    segments: pd.DataFrame
    rows: pd.DataFrame
    outcome: Outcome
    importance: pd.DataFrame = field(default_factory=pd.DataFrame)
    moves: dict[str, float] = field(default_factory=dict)  # a prediction's mean change, by column
    effects: dict[str, pd.DataFrame] = field(default_factory=dict)
    sample: Sample | None = None
    notes: list[str] = field(default_factory=list)  # what was sampled

    def __repr__(self) -> str:
        tables = (
            own.head(10).to_string(index=False)
            for own in (self.importance, self.segments)
            if len(own)
        )
        return "\n\n".join([*tables, " ".join(self.notes)])


@dataclass(frozen=True)
class Explaining:
    dataset: Dataset
    metric: Metric
    held: HeldOut
    submitted: Submitted
    listener: Listener

    @cached_property
    def _columns(self) -> list[UserColumn]:
        return user_columns(self.dataset.columns)

    @cached_property
    def _errors(self) -> Errors:
        return Errors(self.submitted, self.dataset.workload.scored, self.metric)

    @cached_property
    def _binned_rows(self) -> Array:
        most = min(_SEGMENT_CELLS // (len(self._columns) + 1), _SEGMENT_ROWS)
        return sample_of(len(self.dataset.workload.scored), max(most, 1000))

    @cached_property
    def _bins(self) -> list[Bins]:
        workload = self.dataset.workload
        rows = workload.folds.scored[self._binned_rows]
        return [Bins.of(own, workload.features, rows) for own in self._columns if own.features]

    def of_errors(self, is_ordinal: bool) -> Explanation:
        """All that needs no model."""
        dataset, rows = self.dataset, self._binned_rows
        segments = Segments(self._errors, dataset.workload.folds, rows, self._bins).table()
        is_sampled = len(rows) < len(dataset.workload.scored)
        return Explanation(
            self.held.bare.name,
            self.metric.name,
            self._errors.name,
            segments,
            self._worst_rows(list(segments["column"])),
            Outcome(dataset.task, dataset.target_name, is_ordinal),
            notes=[f"Segments come from a sample of {len(rows):,} rows."] * is_sampled,
        )

    def _worst_rows(self, names: list[str]) -> pd.DataFrame:
        """With their cells of the first few of these columns."""
        (places, table), workload = self._errors.worst(), self.dataset.workload
        rows, train = workload.folds.scored[places], self.dataset.train
        ids = as_typed(train.ids.take(rows).to_pandas().astype("str"))
        table.insert(0, "row" if train.id_name in (None, *table) else train.id_name, ids)
        known = {own.name: own for own in self._columns if own.features and own.kind != "array"}
        shown = [name for name in dict.fromkeys(names) if name in known and name not in table]
        for name in shown[:_COLUMNS_OF_A_ROW]:
            table[name] = known[name].cells(workload.features, rows)
        return table

    def with_columns(
        self, found: Explanation, end: float, earlier: Sample | None, takes_weights: bool
    ) -> Explanation:
        """Adds importance and effects by the moment `end`, or from an `earlier` sample."""
        shuffling = Shuffling(self.held, self.metric, self._likeliest_first(), takes_weights)
        sample, parts = self._shuffled(shuffling, end, earlier)
        names = pd.Index([column.name for column in self._columns], name="column")
        table = shuffling.table(parts, sample).reindex(names, fill_value=0.0)
        table = table.sort_values(["importance", "moves"], ascending=False)
        self.listener.progress("effects", 1, None)
        return replace(
            found,
            rows=self._worst_rows(list(table.index)),
            importance=table.drop(columns="moves").reset_index(),
            moves=table["moves"].to_dict(),
            effects=effects(self.held, sample, self._main(table), found.outcome),
            sample=sample,
            notes=[*self._notes(shuffling, sample, parts), *found.notes],
        )

    def _likeliest_first(self) -> list[UserColumn]:
        read = {name for model in self.held.stored.values() for name in model.columns}
        values = self.submitted.values[self._binned_rows]
        bins = [own for own in self._bins if read.intersection(own.column.features)]
        bins.sort(key=lambda own: -own.explained(values) if own.column.has_levels else -np.inf)
        return [own.column for own in bins]

    def _shuffled(
        self, shuffling: Shuffling, end: float, earlier: Sample | None
    ) -> tuple[Sample, list[Shuffled]]:
        if earlier:
            return earlier, [shuffling.shuffle(*pair, earlier) for pair in enumerate(earlier.draws)]
        scoring, count = shuffling.scoring_seconds(self.submitted), len(self.held.parts)
        self.listener.progress("loading models", 0, None)
        # Loading the first model imports its library, which takes as long in any sample.
        self.held.alone(next(iter(self.held.weights)), self.held.parts[0])
        end = max(end, time.monotonic() + _LEAST_SECONDS)
        effort, parts = Effort(self.held, len(shuffling.columns), end, scoring), list[Shuffled]()
        while len(parts) < count and (part := shuffling.within(effort, len(parts))):
            parts.append(part)
            self.listener.progress("shuffling columns", len(parts) / count, None)
        return effort.sample, parts

    def _main(self, table: pd.DataFrame) -> list[UserColumn]:
        """A label changes seldom, so there the predictions' moves are the steadier guide."""
        sizes = table["moves" if self.metric.needs == "label" else "importance"]
        names = sizes[sizes > max(_LEAST_SHARE * sizes.max(), 0)].sort_values(ascending=False).index
        known = {column.name: column for column in self._columns if column.has_levels}
        return [known[name] for name in names if name in known][:_EFFECTS]

    def _notes(self, shuffling: Shuffling, sample: Sample, parts: list[Shuffled]) -> Iterator[str]:
        held, folds = self.held, self.dataset.workload.folds
        count, every = sum(len(np.unique(part.rows)) for part in parts), len(folds.scored)
        rows = f"all {count:,}" if count == every else f"{count:,} of the {every:,}"
        used = len({part.fold for part in held.parts[: len(parts)]})
        repeats = round(sum(sample.draws) / count)
        line = f"Importance comes from {rows} held-out rows"
        line += f", in {used} of the {folds.count} folds" * (used < folds.count)
        yield line + f", each shuffled about {repeats} times" * (repeats > 1) + "."
        if sample.one_seed and any(held.seeds(name) > 1 for name in sample.members):
            yield "To save time, each member has only its first seed."
        if light := [name for name in held.weights if name not in sample.members]:
            weight = sum(held.weights[name] for name in light)
            yield (
                f"To save time, the mean of the other members stands in for {some(light, 3)}: "
                f"{weight:.1%} of the weight."
            )
        if len(rest := shuffling.columns[sample.alone :]) > 1:
            yield (
                f"To save time, the {counted(len(rest), 'column')} that the predictions follow "
                "least were shuffled together, and share their importance."
            )
