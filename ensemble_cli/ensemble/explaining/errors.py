"""How wrong the submitted ensemble is on each scored row, and the rows where it is most so."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble_cli.core.calibration import calibrated, learn_calibration
from ensemble_cli.core.combine import TINY, per_class
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.rows import as_typed
from ensemble_cli.ensemble.submitted import Submitted
from ensemble_cli.metrics import Judged, Metric

_WORST_ROWS = 20


@dataclass(frozen=True)
class Errors:
    """Like the metric, but row by row, which AUC or F1 cannot be. A quantity's errors are not
    squared: a few large ones would then drown every difference between segments."""

    submitted: Submitted
    target: Target
    metric: Metric

    @cached_property
    def _judged(self) -> list[Judged]:
        """One for each target."""
        made = self.submitted
        whole = Judged(
            self.target, made.values, made.labels if self.metric.needs == "label" else None
        )
        each = whole.each if self.target.task.targets else [whole]
        if not made.are_scores:
            return each
        lines = (learn_calibration(own.values, own.target) for own in each)
        return [
            Judged(own.target, calibrated(own.values, line), own.labels)
            for own, line in zip(each, lines, strict=True)
        ]

    def _measured(self, own: Judged) -> tuple[str, Array]:
        y, steering = own.target.y, self.metric.steering
        if not own.target.task.is_regression:
            if self.metric.needs != "label":
                return "log loss", own.surprise
            if self.metric.ordinal:
                return "mean classes off", np.abs(own.decided - y)
            return "share wrong", 1.0 * (own.decided != y)
        predicted = own.values[:, 0]
        if steering == "squared_log":
            return "mean log error", np.abs(np.log1p(predicted.clip(0)) - np.log1p(y.clip(0)))
        if steering == "relative":
            sizes = np.maximum(np.abs(y) + np.abs(predicted), TINY)
            return "mean error in %", 200 * np.abs(own.errors) / sizes
        if steering == "quantile":
            return "pinball loss", own.errors * ((own.errors > 0) - self.metric.quantile)
        return "mean absolute error", np.abs(own.errors)

    @cached_property
    def name(self) -> str:
        return self._measured(self._judged[0])[0]

    @cached_property
    def _by_target(self) -> Array:
        """(rows, targets), with 0 where a target is not known."""
        return np.column_stack([self._measured(own)[1] for own in self._judged]) * self._known

    @cached_property
    def _known(self) -> Array:
        return np.column_stack([own.weights > 0 for own in self.target.each])

    @cached_property
    def by_row(self) -> Array:
        return self._by_target.sum(axis=1) / self._known.sum(axis=1).clip(1)

    def means(self, rows: Array) -> dict[str, float]:
        """The truth and the prediction, where each is one number."""
        if self.target.task.width > 1:
            return {}
        own = {"true": self.target.y, "predicted": self._judged[0].values[:, 0]}
        weights = self.target.weights[rows]
        return {name: float(np.average(v[rows], weights=weights)) for name, v in own.items()}

    def worst(self) -> tuple[Array, pd.DataFrame]:
        """Their places among the scored rows, and their outcomes. Of equally wrong labels, the
        least expected come first. Of several targets, each row shows its worst."""
        sizes, task = self._by_target, self.target.task
        if self.metric.needs == "label":
            surprise = np.column_stack([own.surprise for own in self._judged])
            sizes = (sizes + surprise / (1 + surprise)) * (sizes > 0)
        rows = np.argsort(-sizes.max(axis=1), kind="stable")[:_WORST_ROWS]
        rows = rows[sizes[rows].any(axis=1)]
        places = sizes[rows].argmax(axis=1)
        table = pd.DataFrame(
            [self._outcome(self._judged[at], row) for row, at in zip(rows, places, strict=True)]
        )
        for name in table.select_dtypes("str"):
            table[name] = as_typed(table[name])
        if task.targets:
            table.insert(0, "target", [task.targets[at] for at in places])
        return rows, table

    def _outcome(self, own: Judged, row: int) -> dict[str, object]:
        y, classes = own.target.y[row], own.target.task.classes
        if not classes:
            return {"true": y, "predicted": own.values[row, 0]}
        share = per_class(own.values[row])[y]
        predicted = classes[own.decided[row]]
        return {"true": classes[y], "predicted": predicted, "probability of true": share}
