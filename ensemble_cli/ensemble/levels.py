"""Ranking across folds of a few large groups.

A fit that lacks a group of many positives predicts too few for just that group. Ranked together,
such folds put the rows in the wrong order, which the one model of the test rows never does.
"""

from dataclasses import replace

import numpy as np

from ensemble_cli.core import combine
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Task
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import Folds

_UNLIKE = 0.04  # the deviation of the fits' shares of a class, in that of the class's own flag


def have_unlike_outcomes(workload: Workload) -> bool:
    folds, target = workload.folds, workload.target.as_one()
    if folds.groups is None or folds.times is not None:
        return False
    counts = [
        np.bincount(target.y[rows], minlength=len(target.task.classes)) for rows, _ in folds.pairs()
    ]
    shares = np.array([own / (own.sum() or 1) for own in counts])
    usual = shares.mean(axis=0)
    return bool((shares.std(axis=0) > _UNLIKE * np.sqrt(usual * (1 - usual))).any())


def levelled(member: Predictions, folds: Folds, task: Task) -> Predictions:
    """With the same mean log odds in every fold. No label is used."""
    if member.output != "probability":
        return member
    odds = combine.logits(task.by_target(member.oof))
    level = odds.mean(axis=0)
    for _, rows in folds.pairs():
        odds[rows] += level - odds[rows].mean(axis=0)
    return replace(member, oof=combine.softmax(odds).reshape(member.oof.shape))
