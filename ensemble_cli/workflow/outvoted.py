"""Models whose folds must not be averaged, since the mean would be unlike what was scored."""

from dataclasses import replace

import numpy as np

from ensemble_cli.core.combine import decide
from ensemble_cli.metrics import Metric
from ensemble_cli.store.members import Member
from ensemble_cli.task import Array, Target


def loses_rare_classes(oof: Array, target: Target, metric: Metric) -> bool:
    """The mean of models that give only 0 or 1 is a vote. If each finds under half of the rarer
    classes' rows, the vote finds fewer still, which every label metric but accuracy punishes."""
    if metric.needs != "label" or metric.name == "accuracy" or np.mean(oof % 1 == 0) < 0.95:
        return False
    is_rare = target.y != np.bincount(target.y).argmax()
    return bool(np.mean(decide(oof)[is_rare] == target.y[is_rare]) < 0.5)


def with_one_fit(member: Member) -> Member:
    """Not a refit, so that a change of metric still trains nothing."""
    first = member.predicting[0]
    return replace(member, parts=[replace(p, share=float(p is first)) for p in member.parts])
