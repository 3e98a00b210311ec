"""The shape that a submission must have: header, ids, row order and label spelling."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Task
from ensemble_cli.dataset.templates import Template
from ensemble_cli.tables.ids import looks_like_id, named_like_id
from ensemble_cli.tables.levels import as_number, meaning, positions
from ensemble_cli.tables.table import Table, loose, matches


@stored("form")
@dataclass(frozen=True)
class Form:
    """`columns` is the header less the id. Where `classes` is set, each column holds that class
    or, if there are several targets, that target."""

    id: str | None
    columns: list[str]
    classes: list[int] | None
    spellings: list[str]
    id_position: int = 0
    from_sample: bool = False
    more_ids: dict[str, int] = field(default_factory=dict)  # a key's other columns, by position
    template: Template | None = None  # where the id is spelt from the test file's columns
    by_column: list[list[str]] | None = None  # the spellings, for several targets
    shows_whole: bool = False  # the sample's values are written as whole numbers

    @property
    def keys(self) -> list[str]:
        return [] if self.id is None else [self.id, *self.more_ids]


@dataclass(frozen=True)
class SubmissionRows:
    """A submission's ids, and for each the row of the test file that it stands for."""

    ids: pa.Array
    order: Array | slice
    more_ids: dict[str, pa.Array] = field(default_factory=dict)


def plain_form(keys: list[str], targets: list[str], task: Task) -> Form:
    more = {key: position for position, key in enumerate(keys) if position}
    places = list(range(len(task.targets))) or None
    return Form(keys[0], targets, places, list(task.classes), more_ids=more)


def without_row_numbers(sample: Table) -> Table:
    """pandas and R write a nameless first column, which no competition asks for beside an id."""
    first, *rest = sample.columns
    if first == "Unnamed: 0" and len(rest) > 1 and any(map(named_like_id, rest)):
        return replace(sample, cells=sample.cells.drop_columns([first]))
    return sample


def sample_id(sample: Table, id_name: str | None, targets: list[str]) -> str | None:
    if len(sample.columns) == 1:
        return None
    others = [column for column in sample.columns if column not in map(sample.find, targets)]
    return sample.find(id_name) or next(iter(others), None)


def refuse_only_ids(table: Table) -> None:
    if len(table.columns) == 1 and looks_like_id(table, table.columns[0]):
        problem = f"{table.name} has only the ids {table.columns[0]!r}."
        raise InputError(f"{problem} A submission needs a column of predictions too.")


def key_columns(sample: Table, test: Table, train: Table, targets: list[str]) -> list[str]:
    """The sample's columns that repeat the test file's, if there are several."""
    shared = [c for c in sample.columns if test.find(c) and c not in map(sample.find, targets)]
    if not 1 < len(shared) < len(sample.columns):
        return []
    column = train.find(targets[0])
    labels = train.text(column).unique()[: len(sample.columns)].to_pylist() if column else []
    return [] if class_columns(sample.columns[1:], tuple(filter(None, labels))) else shared


def sample_form(sample: Table, keys: list[str], task: Task) -> Form:
    refuse_only_ids(sample)
    columns = [column for column in sample.columns if column not in keys]
    more = {key: sample.columns.index(key) for key in keys}
    first, position = (keys[0], more.pop(keys[0])) if keys else (None, 0)
    form = Form(first, columns, None, list(task.classes), position, True, more)
    if task.is_regression:
        shown = (sample.text(column)[:1000] for column in columns)
        form = replace(form, shows_whole=all(matches(own, r"-?\d+").all() for own in shown))
    if task.targets:
        if (places := target_columns(columns, task.targets)) is None:
            problem = f"{sample.name} asks for {some(columns)}, but the targets are"
            raise InputError(
                f"{problem} {some(task.targets)}. It needs an id and a column for each."
            )
        named = zip(columns, places, strict=True)
        spelt = [_spellings(sample, column, task.labels[at]) for column, at in named]
        return replace(form, classes=places, by_column=spelt)
    if len(columns) == 1:
        return replace(form, spellings=_spellings(sample, columns[0], task.classes))
    if (classes := class_columns(columns, task.classes)) is None:
        wanted = f", or one for each class ({some(task.classes)})" if task.classes else ""
        problem = f"{sample.name} asks for {some(columns)}, but the config has one target."
        hint = f"List them all under data.target, or give the sample an id and one column{wanted}."
        raise InputError(f"{problem} {hint}")
    return replace(form, classes=classes)


def class_columns(columns: list[str], classes: tuple[str, ...]) -> list[int] | None:
    """The class of each column, named as it is or with a shared prefix or suffix (`Status_C`)."""
    if len(columns) != len(classes):
        return None
    first = columns[0]
    for start in range(len(first)):
        for trim in range(len(first) - start):
            prefix, suffix = first[:start], first[len(first) - trim :]
            if all(name.startswith(prefix) and name.endswith(suffix) for name in columns):
                found = positions([name[start : len(name) - trim] for name in columns], classes)
                if sorted(found) == list(range(len(classes))):
                    return found.tolist()
    return None


def target_columns(columns: list[str], targets: tuple[str, ...]) -> list[int] | None:
    """The target of each column, also with a shared prefix or suffix."""
    return class_columns(list(map(loose, columns)), tuple(map(loose, targets)))


def class_named(column: str) -> str | None:
    """The label in a name such as `prob_0` or `P(no)`. A bare `pred_0` is as likely a model's."""
    found = re.fullmatch(r"(?i)(?:prob[a-z]*|class)[_ ](.+)|p\((.+)\)", column)
    return found and (found[1] or found[2])


def _spellings(sample: Table, column: str, classes: tuple[str, ...]) -> list[str]:
    """The labels as the sample writes them, where it shows that."""
    shown = sample.text(column).unique()[: len(classes) + 1].to_pylist()
    if not classes or len(shown) > len(classes):
        return list(classes)
    found = positions(shown, classes)
    if (found >= 0).all():
        if all(as_number(label) is not None for label in (*classes, *shown)):
            # A sample of 0.0s is a placeholder for probabilities, not a spelling.
            whole = all(label == meaning(label) for label in shown)
            return [meaning(label) if whole else label for label in classes]
        cases = (str, str.lower, str.upper, str.title)
        case = next((c for c in cases if shown == [c(classes[i]) for i in found]), str)
        exact = dict(zip(found.tolist(), shown, strict=True))
        return [exact.get(index, case(label)) for index, label in enumerate(classes)]
    return _yes_no_spellings(shown, classes) or list(classes)


def _yes_no_spellings(shown: list[str], classes: tuple[str, ...]) -> list[str] | None:
    """A sample may write 0 and 1 where the training file has False and True, or the reverse."""
    pairs = (("0", "1"), ("False", "True"), ("No", "Yes"))
    ours = next((p for p in pairs if sorted(positions(list(classes), p)) == [0, 1]), None)
    theirs = next((p for p in pairs if np.all(positions(shown, p) >= 0)), None)
    if ours is None or theirs is None:
        return None
    return _respelt(theirs, shown, positions(list(classes), ours))


def _respelt(pair: tuple[str, str], shown: list[str], order: Array) -> list[str]:
    case = next((c for c in (str, str.lower, str.upper) if shown[0] in map(c, pair)), str)
    return [case(pair[index]) for index in order]
