"""A student: one LightGBM that also learns from the ensemble's answers to made-up rows.

Each fold's student is taught only by fits that never saw that fold, so its score does not flatter.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import RunError
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import UNSCORED, Folds
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.ensemble.fitted import FittedModel
from ensemble_cli.ensemble.members import Member
from ensemble_cli.store.models import StoredModel
from ensemble_cli.training.pseudo_labels import likely_classes
from ensemble_cli.training.trainer import Trainer

_PARAMS = {"n_estimators": 1500, "learning_rate": 0.08, "num_leaves": 48, "colsample_bytree": 0.6}
_COPIES, _MOST_ROWS = 8, 40_000  # of made-up rows
_SWAPPED = 0.15  # the share of a row's cells that come from other rows


def train(
    name: str,
    teacher: Member,
    models: list[StoredModel],
    load: Callable[[StoredModel], FittedModel],
    trainer: Trainer,
) -> tuple[StoredModel, Array]:
    """Its fits, the latest fold's first, and their values. `models` are the teacher's inputs."""
    assert teacher.rule
    base, store, fits = trainer.setting.workload, trainer.setting.store, []
    spec = ModelSpec(type="lightgbm", params=_PARAMS, early_stopping=40, refit=False)
    oof = np.zeros((len(base.target), base.target.task.width))
    for fold, copy in enumerate(teacher.copies):
        weights = (copy or teacher.rule.state)["weights"]
        own = (replace(m, fits=[replace(m.fits[fold], share=1.0)]) for m in models)
        teachers = [
            (weight, load(m).fits[0]) for weight, m in zip(weights, own, strict=True) if weight
        ]
        workload = _workload(base, fold, teachers)
        plan = trainer.plan(name, spec, workload=workload)
        [outcome] = trainer.train_aside([plan], None, trainer.listener)
        if outcome.status != "done":
            raise RunError(f"The student {outcome.why}")
        stored = plan.stored()
        values = stored.values(store, workload.folds, oof.shape[1])[0]
        oof[base.folds.held_out(fold)] = values[workload.folds.scored]
        fits.append(stored.fits[0])
    trainer.close()
    return replace(stored, fits=fits[::-1], details={"is_student": True}), oof


def _workload(base: Workload, fold: int, teachers: list[tuple]) -> Workload:
    """The fold's training rows, the made-up ones, and then the fold itself."""
    known, held = base.folds.training(fold), base.folds.held_out(fold)
    random = np.random.default_rng(0)
    origins = random.choice(known, min(_COPIES * len(known), _MOST_ROWS))
    columns = {}
    for name, column in base.features.items():
        others = random.choice(known, len(origins))
        columns[name] = column.array.take(
            np.where(random.random(len(origins)) < _SWAPPED, others, origins)
        )
    made_up = pd.DataFrame(columns)
    frame = Frame.of(made_up)
    answers = np.sum(
        in_threads(lambda own: own[0] * own[1].predict(Prepared(frame), 1), teachers), axis=0
    )
    target, rows, y, shares = base.target, np.arange(len(origins)), answers[:, 0], np.ones(1)
    if not target.task.is_regression:
        rows, y, shares = likely_classes(answers)
    parts = [base.features.take(known), made_up.take(rows), base.features.take(held)]
    weights = [target.weights[known], target.weights[origins[rows]] * shares, target.weights[held]]
    groups = None if target.groups is None else target.groups[np.r_[known, origins[rows], held]]
    labels = np.r_[np.full(len(known) + len(rows), UNSCORED), np.zeros(len(held), int)]
    taught = np.r_[target.y[known], y, target.y[held]], np.concatenate(weights), groups
    table = pd.concat(parts, ignore_index=True)
    return Workload(table, Target(target.task, *taught), Folds(labels[None], 1), None)
