"""The submitted ensemble's own out-of-fold predictions, as a run keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble_cli.core.task import Array
from ensemble_cli.ensemble.fitted_rule import apply_rule
from ensemble_cli.ensemble.members import Member
from ensemble_cli.ensemble.restoring import arrays_of
from ensemble_cli.store.history import History

if TYPE_CHECKING:
    from ensemble_cli.ensemble.result import Blended, RunResult

_PREFIX = "submitted."


@dataclass(frozen=True)
class Submitted:
    """Of the scored rows, and cross-fitted."""

    values: Array  # never votes
    labels: Array  # as they were scored; a quantity has none
    are_scores: bool  # ranks, or scores from a file, and so no probabilities

    @classmethod
    def of(cls, name: str, blended: "Blended") -> "Submitted":
        made, task = blended.comparison.scores[name].predictions, blended.comparison.target.task
        labels = np.arange(0) if task.is_regression else made.decided_oof(task)
        compact = labels.astype(np.min_scalar_type(len(task.classes)))
        return cls(_without_votes(name, blended), compact, _gives_scores(name, blended))

    def to_arrays(self) -> dict[str, Any]:
        own = vars(self) | {"values": _in_single_precision(self.values)}
        return {_PREFIX + name: np.asarray(value) for name, value in own.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Submitted | None":
        """None for a run of a release that did not keep them."""
        if _PREFIX + "values" not in arrays:
            return None
        values, labels, scores = (arrays[_PREFIX + n] for n in ("values", "labels", "are_scores"))
        return cls(values.astype(float), labels.astype(np.intp), bool(scores))


def _in_single_precision(values: Array) -> Array:
    """Unless that blurs them: values far from 0, or probabilities very near 1."""
    if not 1e-30 < (largest := np.abs(values).max()) < 1e30:
        return values
    is_fine = largest < 100 * values.std(axis=0).min()
    is_near_one = largest <= 1 and ((values > 1 - 1e-5) & (values < 1)).any()
    return values.astype(np.float32) if is_fine and not is_near_one else values


def submitted_by(result: "RunResult") -> Submitted:
    """From the run's arrays, which one that changed nothing has too."""
    submitted = Submitted.from_arrays(arrays_of(History(result.output).run(result.number)))
    assert submitted
    return submitted


def _as_mean(name: str, blended: "Blended") -> Member | None:
    """The ensemble, if the mean of its inputs must stand for it. Ranks stay where the metric
    scores them, so that the values give the run's score."""
    member, of_labels = blended.ensembles.done.get(name), blended.comparison.metric.needs == "label"
    output = member and member.predictions.output
    return member if output == "label" or (output == "score" and of_labels) else None


def _gives_scores(name: str, blended: "Blended") -> bool:
    if member := _as_mean(name, blended):
        return any(_gives_scores(own, blended) for own in member.node.inputs)
    return blended.comparison.scores[name].predictions.output == "score"


def _without_votes(name: str, blended: "Blended") -> Array:
    if (member := _as_mean(name, blended)) is None:
        return blended.comparison.scores[name].predictions.oof
    inputs = [_without_votes(own, blended) for own in member.node.inputs]
    return _mean(member, inputs, [rows for _, rows in blended.comparison.folds.pairs()])


def _mean(member: Member, inputs: list[Array], folds: list[Array]) -> Array:
    """Each fold with the weights that were learnt without it."""
    if member.parts:
        columns = ([values[:, [at]] for values in inputs] for at in range(len(member.parts)))
        return np.hstack([_mean(*pair, folds) for pair in zip(member.parts, columns, strict=True)])
    mean, equal = np.empty(inputs[0].shape), np.ones(len(inputs))
    for rows, copy in zip(folds, member.copies, strict=True):
        mean[rows] = apply_rule("mean", copy or {"weights": equal}, inputs, equal, rows)
    return mean
