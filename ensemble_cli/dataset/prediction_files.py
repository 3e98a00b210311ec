"""Prediction files made elsewhere, lined up with a run's rows and classes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.combine import certain, narrow, rescaled
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.ordinal import around
from ensemble_cli.core.predictions import Output
from ensemble_cli.core.task import Array, Target, Task
from ensemble_cli.dataset.dataset import Side
from ensemble_cli.dataset.labels import class_indices
from ensemble_cli.dataset.sample import class_columns, class_named, target_columns
from ensemble_cli.dataset.splitting import fold_numbers
from ensemble_cli.tables.ids import count_up, join, looks_like_id, steps
from ensemble_cli.tables.levels import as_number, positions, sorted_labels
from ensemble_cli.tables.numbers import NumberReader
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.table import Table

_FOLD = re.compile(r"(?i)(k|cv)?[\W_]*fold([\W_]*(id|no|number|index))?")
_TRUTH = re.compile(r"(?i)target|label|y|y_?true|true|truth|actual")


@dataclass(frozen=True)
class Imported:
    values: Array
    output: Output
    folds: Array | None = None


@dataclass(frozen=True)
class PredictionFile:
    """The values for `rows` of `side`, by model. A file of one model has it under no name."""

    path: Path
    name: str
    side: Side
    rows: Array
    task: Task
    target_names: list[str]  # as the training file and meta_train.csv have them
    is_ordinal: bool = False

    def out_of_fold(self, truth: Target) -> dict[str, Imported]:
        """The file may repeat the labels, which are `truth`, and give each row's fold."""
        if self._is_array:
            return {"": self._array()}
        table, columns, fold_column = self._table()
        folds = fold_numbers(table, fold_column) if fold_column else None
        if not (models := self._models(table, columns, truth, bool(fold_column))):
            if not self.task.targets:
                columns = _without_truth(table, columns, self.target_names[0], truth)
            return {"": Imported(*self._one(table, columns), folds)}
        return {name: Imported(*self._numbers(table, own), folds) for name, own in models.items()}

    def on_test(self, models: list[str]) -> dict[str, Imported]:
        if models == [""]:
            made = self._array() if self._is_array else Imported(*self._one(*self._table()[:2]))
            return {"": made}
        table, columns = (None, []) if self._is_array else self._table()[:2]
        found = _by_model(columns, self.task)
        if table is None or (lacking := [name for name in models if name not in found]):
            problem = f"{self.name} lacks the columns of {some(lacking if table else models)}."
            raise InputError(f"{problem} It needs those of the out-of-fold file, as meta_test has.")
        return {name: Imported(*self._numbers(table, found[name])) for name in models}

    @property
    def _is_array(self) -> bool:
        return self.path.suffix.lower() == ".npy"

    def _array(self) -> Imported:
        name, task, values = self.name, self.task, _load_array(self.path, self.name)
        values = values[_by_position(len(values), name, self.side, self.rows)]
        if self.is_ordinal and values.shape[1] == 1:
            return Imported(_on_scale(values, name, task), "probability")
        values = values if task.targets else _in_class_order(values, task)
        return Imported(*_interpret(values, name, task))

    def _table(self) -> tuple[Table, list[str], str | None]:
        """In the order of the rows; its columns but for the id and the fold; and the fold's."""
        name, side, rows = self.name, self.side, self.rows
        table = read_table(self.path, name, side.files)
        id_column = _id_column(table, side)
        if id_column and (side.id_name or id_column == table.find("row")):
            spare = side.file_length - len(rows)
            order = join(side.ids.take(rows), side.name, table.text(id_column), name, spare)
        else:
            _refuse_shuffled(table, id_column or table.find("Unnamed: 0"), side)
            order = _by_position(len(table), name, side, rows)
        table = table if isinstance(order, slice) else table.take(order)
        fold_column = next(filter(_FOLD.fullmatch, table.columns), None)
        columns = [c for c in table.columns if c not in (id_column, fold_column, "Unnamed: 0")]
        return table, columns, fold_column

    def _one(self, table: Table, columns: list[str]) -> tuple[Array, Output]:
        if self.task.targets:
            return self._numbers(table, columns)
        if self.is_ordinal and len(columns) == 1 and _is_continuous(table, columns[0]):
            values = NumberReader(table).predictions(columns)
            return _on_scale(values, self.name, self.task), "probability"
        return read_values(table, columns, self.task)

    def _numbers(self, table: Table, columns: list[str]) -> tuple[Array, Output]:
        """Never labels: a tree's probabilities may be all 0 and 1."""
        if self.task.kind == "multiclass":
            return read_values(table, columns, self.task)
        columns = _of_targets(table, columns, self.task) if self.task.targets else columns
        return _interpret(NumberReader(table).predictions(columns), self.name, self.task)

    def _models(
        self, table: Table, columns: list[str], truth: Target, has_folds: bool
    ) -> dict[str, list[str]]:
        """The columns of each, if it is a table of several models' meta-features."""
        labels = [table.find(name) for name in self.target_names]
        rest = [column for column in columns if column not in labels]
        has_labels = set(labels) <= set(columns)
        if not self.task.targets:  # a notebook may have the labels under another name
            named = [column for column in rest if _TRUTH.fullmatch(column)]
            labels = labels if has_labels else [next(iter(named), None)]
            truths = {*labels, *_repeats(table, named, truth)}
            rest = [column for column in rest if column not in truths]
        models = _by_model(rest, self.task)
        if len(models) < 2 or not (has_labels or has_folds) or _are_classes(table, rest, self.task):
            return {}
        for column, own in zip(labels, truth.each, strict=True):
            if column:
                _check_truth(table, column, own)
        return models


def _by_model(columns: list[str], task: Task) -> dict[str, list[str]]:
    """Empty unless each has all its columns, named as in meta_train.csv."""
    endings = sorted(task.columns_of(""), key=len, reverse=True)
    models: dict[str, list[str]] = {}
    for column in columns:
        names = (column.removesuffix(end) for end in endings if column.endswith(end))
        models.setdefault(next(names, column.rpartition("__")[0]), []).append(column)
    return models if all(len(own) == task.width for own in models.values()) else {}


def _are_classes(table: Table, columns: list[str], task: Task) -> bool:
    """`p_0` and `p_1` are one model's if they add up to 1; `lgbm_0` and `lgbm_1` may be two."""
    if task.kind != "binary" or task.targets:
        return False
    if not (class_columns(columns, task.classes) or class_columns(columns, ("0", "1"))):
        return False
    values = NumberReader(table).predictions(columns)
    return bool(values.min() < 0 or np.allclose(values.sum(axis=1), 1, atol=0.02))


def _check_truth(table: Table, column: str, truth: Target) -> None:
    if (differs := _differs(table, column, truth) & (truth.weights > 0)).any():
        place = table.about(column, differs)
        raise InputError(f"{place}, unlike the training file. Check its ids and its row order.")


def _of_targets(table: Table, columns: list[str], task: Task) -> list[str]:
    """In the targets' order. Beside others, columns with just their names repeat the labels."""
    others = [column for column in columns if column not in map(table.find, task.targets)]
    for own in (others, columns):
        if places := target_columns(own, task.targets):
            return [own[at] for at in np.argsort(places)]
    problem = f"{table.name} has the columns {some(table.columns, 8)}."
    raise InputError(f"{problem} It needs an id and one for each target ({some(task.targets)}).")


def _id_column(table: Table, side: Side) -> str | None:
    if found := table.find(side.id_name or "row"):
        return found
    named = (c for c in table.columns if c != "Unnamed: 0" and looks_like_id(table, c))
    if found := next(named, None):
        return found
    first = table.text(table.columns[0])  # ids under another name must not be taken in order
    holds_ids = side.id_name and len(table.columns) > 1 and side.ids[0] in first
    if holds_ids and table.columns[0] == "Unnamed: 0" and _numbers_rows(first):
        if not pc.all(pc.is_in(side.ids, first)).as_py():
            return None
        if not count_up(side.ids):
            problem = f"The first column of {table.name} could be row numbers or ids."
            raise InputError(f"{problem} Name it {side.id_name!r}, or remove it.")
    return table.columns[0] if holds_ids and len(first.unique()) == len(first) else None


def _numbers_rows(cells: pa.Array) -> bool:
    return cells[0].as_py() in ("0", "1") and count_up(cells)


def _refuse_shuffled(table: Table, column: str | None, side: Side) -> None:
    """Rows are taken in order only if nothing in the file says that they are out of it."""
    if column and not (steps(table.text(column)) > 0).all():
        problem = f"{table.name} is not in the order of its {column!r}, which {side.name} lacks."
        hint = f"Add it there, or remove it and put the rows in the order of {side.name}."
        raise InputError(f"{problem} {hint}")


def _in_class_order(values: Array, task: Task) -> Array:
    """An array has its classes in sorted order, as scikit-learn does."""
    if values.shape[1] != len(task.classes):
        return values
    places = positions(list(task.classes), sorted_labels(list(task.classes)))
    return values if (np.diff(places) > 0).all() else values[:, places]


def _load_array(path: Path, name: str) -> Array:
    try:
        values = np.load(path, allow_pickle=False)
        precision = np.float32 if values.dtype in (np.float16, np.float32) else np.float64
        return values.reshape(len(values), -1).astype(precision, copy=False)
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None


def _by_position(length: int, name: str, side: Side, rows: Array) -> Array | slice:
    if length == len(rows):
        return slice(None)
    if length == len(side.ids):
        return rows
    if length == side.file_length:
        return side.file_rows[rows]
    problem = f"{name} has {length:,} rows and {side.name} has {len(side.ids):,}."
    raise InputError(f"{problem} With no id to join by, they need the same rows in the same order.")


def _without_truth(table: Table, columns: list[str], target_name: str, truth: Target) -> list[str]:
    if len(columns) == 1 or class_columns(columns, truth.task.classes):
        return columns
    named = [c for c in columns if c == table.find(target_name) or _TRUTH.fullmatch(c)]
    repeats = _repeats(table, named, truth)
    if len(named) == 1 and not repeats and not _is_prediction_only(table, named[0], truth.task):
        _check_truth(table, named[0], truth)
    return [column for column in columns if column not in repeats]


def _repeats(table: Table, columns: list[str], truth: Target) -> list[str]:
    return [column for column in columns if not _differs(table, column, truth).any()]


def _is_prediction_only(table: Table, column: str, task: Task) -> bool:
    return bool(task.classes) and len(table.text(column).unique()) > len(task.classes)


def _differs(table: Table, column: str, truth: Target) -> Array:
    if truth.task.is_regression:
        return ~np.isclose(NumberReader(table).read(column).values, truth.y, rtol=1e-4, atol=1e-6)
    text = table.text(column).dictionary_encode()
    found = positions(text.dictionary.to_pylist(), truth.task.classes)
    return found[text.indices.to_numpy()] != truth.y


def read_values(table: Table, columns: list[str], task: Task) -> tuple[Array, Output]:
    """One column of values, probabilities or labels, or one column for each class."""
    if len(columns) == 1 and _holds_labels(table, columns[0], task):
        return certain(class_indices(table, columns[0], task.classes), task.width), "label"
    if len(columns) == 1 and task.kind == "binary":
        _refuse_negative_class(table, columns[0], task)
    if len(columns) != 1:
        numbered = tuple(map(str, range(len(task.classes))))
        classes = class_columns(columns, task.classes) or class_columns(columns, numbered)
        if not classes:
            wanted = f", or one for each class ({some(task.classes)})" if task.classes else ""
            problem = f"{table.name} has the columns {some(table.columns, 8)}."
            raise InputError(f"{problem} It needs an id and one column of predictions{wanted}.")
        columns = [columns[index] for index in np.argsort(classes)]
    return _interpret(NumberReader(table).predictions(columns), table.name, task)


def _refuse_negative_class(table: Table, column: str, task: Task) -> None:
    if (label := class_named(column)) and positions([label], task.classes)[0] == 0:
        problem = f"{table.name} has {column!r}, but one column is the probability of the positive"
        raise InputError(f"{problem} class, {task.classes[1]!r}. Give that, or rename the column.")


def _holds_labels(table: Table, column: str, task: Task) -> bool:
    if task.kind != "binary":
        return task.kind == "multiclass"
    if len(table.cells[column].slice(0, 100).unique()) > 4:
        return False
    shown = table.text(column).unique()[:5].to_pylist()
    return bool((positions(shown, task.classes) >= 0).all())


def _is_continuous(table: Table, column: str) -> bool:
    return bool((NumberReader(table).read(column).values % 1 > 0).mean() > 0.5)


def _on_scale(values: Array, name: str, task: Task) -> Array:
    """A regression on ordered classes predicts their own numbers, or else their places from 0."""
    values = _interpret(values, name, Task("regression"))[0][:, 0]
    numbers, places = np.array(list(map(as_number, task.classes)), float), np.arange(task.width)
    return around(
        np.interp(values, numbers if (np.diff(numbers) > 0).all() else places, places), task.width
    )


def _interpret(values: Array, name: str, task: Task) -> tuple[Array, Output]:
    if values.shape[1] not in (task.width, len(task.targets or task.classes)):
        problem = f"{name} has {values.shape[1]} columns, but a {task.kind} prediction"
        raise InputError(f"{problem} has {task.width}.")
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        row = np.argmin(np.isfinite(values).all(axis=1))
        raise InputError(f"{name} has no prediction for row {row}. Fill it in.")
    if task.is_regression:
        return values, "value"
    if task.targets:
        return values, "score" if low < 0 or high > 1 else "probability"
    if low < -1e-6 or high > 1 + 1e-6:
        return narrow(values), "score"
    return narrow(rescaled(values.clip(0, 1) if low < 0 or high > 1 else values)), "probability"
