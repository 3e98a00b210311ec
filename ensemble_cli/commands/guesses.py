"""What `init` makes of a competition's files: the target, the metric, and advice."""

from dataclasses import dataclass

from ensemble_cli.core.errors import InputError, some
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.tables.ids import looks_like_id
from ensemble_cli.tables.levels import as_number, positions
from ensemble_cli.tables.table import Table, loose

_USUAL_TARGETS = ("target", "label", "y", "class", "outcome")


@dataclass(frozen=True)
class Guess[T]:
    value: T
    why: str


class UnknownTargetError(InputError):
    def __init__(self, columns: list[str]) -> None:
        choices, self.columns = some(columns, 30), columns
        super().__init__(f"Cannot tell which column to predict. Give --target, one of: {choices}.")


def guess_targets(
    train: Table, labels: Table | None, test: Table | None, sample: Table | None, given: list[str]
) -> Guess[list[str]]:
    """`labels` is a file of its own that goes with the training rows."""
    if given:
        return Guess([_given(name, train, labels) for name in given], "as given")
    own = (
        [name for name in labels.columns if not (train.find(name) or looks_like_id(labels, name))]
        if labels
        else []
    )
    options = own or [c for c in train.columns if not (test and _has_values(test, c))]
    options = [name for name in options if name != "Unnamed: 0"]
    asked = [loose(name) for name in sample.columns[1:] or sample.columns] if sample else []
    if named := [c for c in options if loose(c) in asked]:
        return Guess(named, f"the sample asks for {'them' if len(named) > 1 else 'it'}")
    prefixed = [c for c in options if len(asked) > 1 and all(a.startswith(loose(c)) for a in asked)]
    usual = _USUAL_TARGETS[: None if test else 2]
    for found, why in (
        (prefixed, "the sample asks for it"),
        (own, "it has a file of its own"),
        (options if test else [], "the test file lacks it"),
        ([name for name in options if name.lower() in usual], "by its name"),
    ):
        if len(found) == 1:
            return Guess(found, why)
    raise UnknownTargetError(options or train.columns)


def _given(name: str, train: Table, labels: Table | None) -> str:
    if (found := train.find(name) or (labels.find(name) if labels else None)) is None:
        raise InputError(f"--target is wrong: {(labels or train).absent(name)}")
    return found


def _has_values(table: Table, name: str) -> bool:
    if (column := table.find(name)) is None:
        return False
    first, blanks = table.cells[column][0].as_py(), ("", "?", "NA", None)
    if first not in blanks:
        return True
    return any(cell not in blanks for cell in table.text(column).unique()[:4].to_pylist())


def guess_metric(dataset: Dataset, usual: str, sample: Table | None) -> Guess[str]:
    form, classes = dataset.form, dataset.task.classes
    if sample and classes and form.classes is None:
        shown = sample.text(form.columns[0]).unique()[:2000].to_pylist()
        listed = shown[0].split()
        if len(listed) > 1 and (positions(listed, classes) >= 0).all():
            return Guess(f"map@{len(listed)}", f"the sample lists {len(listed)} labels a row")
        all_labels = (positions(shown, form.spellings) >= 0).all()
        placeholder = len(shown) == 1 and as_number(shown[0]) is not None
        if len(classes) > 2 or (all_labels and not placeholder):
            return Guess("accuracy", "the sample holds labels")
    return Guess(usual, f"it is the usual one for {dataset.task.kind}")
