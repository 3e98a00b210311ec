"""The tables of predictions: a column for each model, or the submitted ensemble's own."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.folds import UNSCORED

_PART_CELLS = 16_000_000


def tables(dataset: Dataset, members: list[Predictions]) -> dict[str, Iterator[pa.Table]]:
    on_test = {"meta_test": _test(dataset, members)} if dataset.test else {}
    values = {member.name: member.oof for member in members}
    return {"meta_train": _train(dataset, values, dataset.leading_names)} | on_test


def oof_table(dataset: Dataset, values: Array) -> Iterator[pa.Table]:
    """oof.csv, from the submitted ensemble's values. `prediction` keeps its name in any case."""
    taken = dataset.task.columns_of("prediction")
    names = [f"{name}_" if name in taken else name for name in dataset.leading_names]
    return _train(dataset, {"prediction": values}, names)


def _train(dataset: Dataset, values: dict[str, Array], names: list[str]) -> Iterator[pa.Table]:
    target, count = dataset.workload.target, len(dataset.train.ids)
    folds = dataset.workload.folds.labels[0, :count]
    truth = [_truth(own.take(slice(count))) for own in target.each]
    if target.known is not None:
        truth = [
            pc.if_else(known, own, None)
            for known, own in zip(target.known[:count].T, truth, strict=True)
        ]
    leading = pa.table([dataset.train.ids, folds, *truth], names=names)
    return _parts(leading, values, target.task, folds != UNSCORED)


def _truth(target: Target) -> pa.Array:
    classes = target.task.classes
    return pa.array(classes).take(target.y) if classes else _as_written(target.y)


def _as_written(values: Array) -> pa.Array:
    are_whole = (values == np.floor(values)).all() and np.abs(values).max() < 2**53
    return pa.array(values.astype(np.int64) if are_whole else values)


def _test(dataset: Dataset, members: list[Predictions]) -> Iterator[pa.Table]:
    assert dataset.test is not None
    leading = pa.table({dataset.test.id_name or "row": dataset.test.ids})
    values = {member.name: member.test for member in members if member.test is not None}
    return _parts(leading, values, dataset.workload.target.task, np.ones(len(leading), dtype=bool))


def _parts(
    leading: pa.Table, values: dict[str, Array], task: Task, predicted: Array
) -> Iterator[pa.Table]:
    names = [*leading.column_names, *(c for name in values for c in task.columns_of(name))]
    source, step = predicted.cumsum() - 1, _PART_CELLS // len(names) + 1
    for start in range(0, len(leading), step):
        rows = slice(start, start + step)
        blank = None if predicted.all() else ~predicted[rows]
        blocks = (member[rows if blank is None else source[rows]] for member in values.values())
        columns = [pa.array(column, mask=blank) for block in blocks for column in block.T]
        yield pa.table([*leading.slice(start, step).columns, *columns], names=names)
