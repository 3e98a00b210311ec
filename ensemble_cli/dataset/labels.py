"""The target column: which task it poses, and its classes or values."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.config.schema import DataSpec, as_list
from ensemble_cli.core.errors import InputError, SettingError, counted, some, suggestion
from ensemble_cli.core.limits import MAX_CLASSES
from ensemble_cli.core.task import Array, Task, TaskKind
from ensemble_cli.tables.levels import learn_levels, positions
from ensemble_cli.tables.number_spellings import is_missing
from ensemble_cli.tables.numbers import NumberReader, Numbers, NumberStyle
from ensemble_cli.tables.table import Table, distinct, mask, matches

_MOST_WHOLE_NUMBER_CLASSES = 20


class UnorderedError(SettingError):
    def __init__(self, labels: list[str]) -> None:
        problem = f"needs the order of the labels {some(labels, 10)}."
        super().__init__(("metric",), f"{problem} List them, lowest first, under data.order.")
        self.labels = labels


def are_labelled(numbers: NumberReader, column: str) -> Array:
    """`None`, `NA` and `null` are real labels among words, and gaps among numbers."""
    text = numbers.table.text(column)
    missing = is_missing(text)
    if missing.any() and not numbers.read(column).prevail:
        missing &= ~matches(text, "none|na|null|nil|missing|-+")
    return ~missing


def read_task(
    numbers: NumberReader, column: str, read: Numbers, allowed: tuple[TaskKind, ...], spec: DataSpec
) -> Task:
    """`allowed` is what the config's task and metric leave open."""
    text, numeric, positive = numbers.table.text(column), read.prevail, spec.positive
    if numeric and read.words.any() and pc.count_distinct(text).as_py() > MAX_CLASSES // 10:
        numbers.required(column, "the target")
    if allowed == ("regression",) or (
        "regression" in allowed
        and numeric
        and not spec.order
        and _is_quantity(read.values[~read.words], "multiclass" in allowed)
    ):
        if positive is not None:
            raise SettingError(("data", "positive"), "is for binary tasks only. Remove it.")
        if spec.order:
            raise SettingError(("data", "order"), "is for classes, not a regression. Remove it.")
        return Task("regression")
    classes = list(learn_levels(text, are_labels=True).categories)
    classes = _in_order(classes, spec.order or _own_order(numbers.table, column) or classes)
    _check_classes(classes, len(text), column, allowed, read.values if numeric else None)
    if numeric and read.words.sum() == 1 and len(classes) > 2:
        numbers.required(column, "a label among numbers")
    if positive is not None:
        classes = _positive_last(classes, as_list(positive), len(spec.targets) > 1)
    return Task("binary" if len(classes) == 2 else "multiclass", tuple(classes))


def _own_order(table: Table, column: str) -> list[str]:
    """That of an ordered Categorical."""
    kind = table.cells[column].type
    if not (pa.types.is_dictionary(kind) and kind.ordered):
        return []
    levels = pa.table({column: table.cells[column].combine_chunks().dictionary})
    return Table(table.name, levels, np.arange(len(levels))).text(column).to_pylist()


def _in_order(classes: list[str], order: list[str]) -> list[str]:
    """The order may have labels that no training row has."""
    if len(set(order)) < len(order):
        raise SettingError(("data", "order"), "has a label twice. Keep one.")
    places = positions(classes, order)
    if (places < 0).any():
        lacking = some(repr(label) for label, at in zip(classes, places, strict=True) if at < 0)
        raise SettingError(("data", "order"), f"lacks the target's {lacking}. List every label.")
    return [classes[index] for index in places.argsort(kind="stable")]


def require_order(table: Table, column: str, task: Task, spec: DataSpec) -> None:
    """For a metric that counts how far off a label is: the alphabet does not order words."""
    if task.kind != "multiclass" or spec.order or _own_order(table, column):
        return
    found = (re.search(r"-?\d+(\.\d+)?", re.sub(r"(?<=\w)-", " ", c)) for c in task.classes)
    numbers = [float(number[0]) if number else np.nan for number in found]
    if not ((np.diff(numbers) > 0).all() or all(len(label) == 1 for label in task.classes)):
        raise UnorderedError(list(task.classes))


def _is_quantity(values: Array, may_be_classes: bool) -> bool:
    count = len(np.unique(values))
    many = count > min(_MOST_WHOLE_NUMBER_CLASSES, len(values) / 3)
    return count > 2 and bool(many or _has_fractions(values) or not may_be_classes)


def _has_fractions(values: Array) -> bool:
    return bool((values > np.floor(values)).any())


def _check_classes(
    classes: list[str], rows: int, column: str, allowed: tuple[TaskKind, ...], values: Array | None
) -> None:
    where, found = ("data", "target"), f"{column!r} has {counted(len(classes), 'distinct value')}"
    if len(classes) < 2:
        raise SettingError(where, f"{found}, so there is nothing to learn. Check the column.")
    continuous = values is not None and _has_fractions(values)
    few_rows_each = continuous or len(classes) > rows / 2
    if len(classes) > MAX_CLASSES or (few_rows_each and len(classes) > _MOST_WHOLE_NUMBER_CLASSES):
        hint = "If it is a quantity, set `task: regression` and a metric such as rmse."
        problem = f"{found} in {rows:,} rows, too many for classes (the limit is {MAX_CLASSES:,})."
        raise SettingError(where, f"{problem} {hint}")
    kind = "binary" if len(classes) == 2 else "multiclass"
    if kind not in allowed and len({*allowed} - {"regression"}) == 1:
        problem = f"{found} ({some(classes)}), but the task or metric is for {allowed[0]} targets."
        raise SettingError(where, f"{problem} Correct the labels, or choose one for {kind}.")


def _positive_last(classes: list[str], positive: list[str], may_lack: bool) -> list[str]:
    """One of several targets `may_lack` all the labels that are listed."""
    if len(classes) != 2:
        raise SettingError(("data", "positive"), "is for binary tasks only. Remove it.")
    if (place := positions(positive, classes).max()) < 0 and not may_lack:
        problem = f"is {positive[0]!r}, which is not a label. {suggestion(positive[0], classes)}"
        raise SettingError(("data", "positive"), problem)
    return classes[::-1] if place == 0 else classes


def read_y(numbers: NumberReader, column: str, task: Task, style: NumberStyle | None) -> Array:
    if task.is_regression:
        return numbers.required(column, "the target", style)
    return class_indices(numbers.table, column, task.classes)


def class_indices(table: Table, column: str, classes: tuple[str, ...]) -> Array:
    spelt, index = distinct(table.text(column))
    y = positions(spelt.to_pylist(), classes)[index]
    if (y < 0).any():
        problem = f"{table.about(column, y < 0)}, which is not a class."
        raise InputError(f"{problem} The classes are {some(classes, 10)}.")
    return y


def read_keys(table: Table, column: str, role: str) -> Array:
    """A column that must have no blank, as text."""
    text = table.text(column)
    if (blank := mask(pc.equal(text, ""))).any():
        raise InputError(f"{table.about(column, blank)}, but every row needs {role}. Fill it in.")
    return np.asarray(text.to_numpy(zero_copy_only=False))
