"""The one rule for members that are not known to be on the run's folds, wherever they come from.

They join every ensemble. But a score that their folds may flatter is never ranked, and so never
picked. docs/rules.md has the measurements.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.errors import some
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.rules import RULES


def placed(made: Predictions, theirs: Array | None, ours: Folds) -> Predictions:
    """`theirs` is the member's fold for each scored row, or None if that is not known."""
    if theirs is not None and ours.same_as(theirs):
        return made
    return replace(made, other_folds=True, flatters=not _keeps_apart(theirs, ours))


def _keeps_apart(theirs: Array | None, ours: Folds) -> bool:
    """Folds can show that they keep groups whole, but not that they learnt only from the past."""
    if theirs is None or ours.groups is None or ours.times is not None:
        return not ours.keep_rows_apart
    _, first, group = np.unique(ours.groups[ours.scored], return_index=True, return_inverse=True)
    return bool((theirs == theirs[first][group]).all())


def flatters(spec: EnsembleSpec, inputs: list[Predictions]) -> bool:
    """A member's predictions mirror the labels that it learnt from, which on other folds are those
    of the rows being scored. Only a stack or a negative weight can turn that into a gain."""
    can_mirror = RULES[spec.rule].apply is None or not spec.nonnegative
    return any(made.flatters or (can_mirror and made.other_folds) for made in inputs)


def remarks(members: list[Predictions]) -> Iterator[str]:
    has_files = any(made.other_folds and made.origin == "files" for made in members)
    hint = " For files on these folds, give a `fold` column or `same_folds: true`." * has_files
    if doubted := [made.name for made in members if made.flatters]:
        yield (
            f"Made on folds that may mix groups or times: {some(doubted)}. Their scores may "
            f"flatter, so `best` picks nothing that uses them, if there is anything else.{hint}"
        )
    if others := [made.name for made in members if made.other_folds and not made.flatters]:
        yield (
            f"Made on other folds, or unknown ones: {some(others)}. They are blended, but `best` "
            f"picks no stack or negative weight over them, whose score may flatter.{hint}"
        )
