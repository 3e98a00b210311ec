"""Finished submissions: lined up by id and class, with no config to say what they hold."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ensemble_cli.core import combine
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.limits import MAX_CLASSES
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.labels import class_indices
from ensemble_cli.dataset.matching import sample_rows
from ensemble_cli.dataset.sample import class_columns, class_named, refuse_only_ids
from ensemble_cli.tables.header import NoHeaderError
from ensemble_cli.tables.ids import join, joint_ids, looks_like_id, named_like_id
from ensemble_cli.tables.levels import as_number, learn_levels, positions, sorted_labels
from ensemble_cli.tables.numbers import NumberReader
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.table import FileOptions, Table, matches

_MOST_NUMBERED_CLASSES = 30
_FRACTION = r"-?\d*\.\d{4,}(e-?\d+)?"
# Words that people put in a column's name to say how it was made, not what it predicts.
_OF_MAKING = re.compile(
    r"(pred(ict(ed|ions?))?|preds|predict|prob(a|as|s|ability|abilities)?|scores?|values?|out(put)?"
    r"|results?|forecast|est(imate)?|y?hat|oof|test|sub(mission)?|final|blend(ed)?|ens(emble)?|mean"
    r"|avg|stack(ed|ing)?|model|fold|seed|rank|tuned|best|[a-z]|lgbm?|light|gbm?|lightgbm|xg|xgb(oost)?"
    r"|cat(boost)?|boost|cb|hgb|rf|et|nn|mlp|knn|svm|lr|ridge|linear|logistic|forest|trees?|net)\d*|\d+"
)
_AMOUNTS = ("price", "cost", "amount", "sales", "revenue", "yield")  # which may all be below 1
_ANY_TARGET = re.compile(r"target|label|class|y|outcome|response")


@dataclass(frozen=True)
class Submission:
    table: Table
    keys: list[str]  # the id's columns
    predicted: list[str]

    @property
    def ids(self) -> pa.Array | None:
        return joint_ids(self.table, self.keys) if self.keys else None


@dataclass(frozen=True)
class Contents:
    values: list[Array]
    holds: str  # labels, probabilities or values
    classes: list[str]


def read_submission(path: Path) -> Submission:
    try:
        table = read_table(path, options=FileOptions(header=None))
    except NoHeaderError:
        table = None
    if table is None or all(as_number(name) is not None for name in table.columns):
        raise InputError(f"{path} has no header. Add a first line such as id,prediction.")
    # Without the row numbers that pandas writes, unless they are the only ids.
    named = [c for c in table.columns if c != "Unnamed: 0" or len(table.columns) == 2]
    keys = _keys_of(table, named)
    predicted = [column for column in named if column not in keys]
    return Submission(_slimmed(table, predicted), keys, predicted)


def _keys_of(table: Table, named: list[str]) -> list[str]:
    """Where the id repeats, the columns of words or whole numbers after it are part of it."""
    if len(named) == 1:
        refuse_only_ids(table)
        return []
    like_ids = (c for c in named[1:] if not named_like_id(named[0]) and looks_like_id(table, c))
    keys = [table.find("id") or next(like_ids, named[0])]
    for column in named[named.index(keys[0]) + 1 : -1]:
        has_fractions = matches(table.part(slice(100)).text(column), r".*[.,]0*[1-9]\d*").any()
        if has_fractions or len(joint_ids(table, keys).unique()) == len(table):
            break
        keys.append(column)
    return keys


def _slimmed(table: Table, predicted: list[str]) -> Table:
    """Fractions are turned into numbers at once: as text, they take four times the memory."""
    cells, reader = table.cells, NumberReader(table)
    for name in predicted:
        has_fractions = matches(table.part(slice(20)).text(name), _FRACTION).any()
        if has_fractions and np.isfinite(values := reader.read(name).values).all():
            cells = cells.set_column(table.columns.index(name), name, pa.array(values))
    return replace(table, cells=cells)


def read_aligned(paths: list[Path]) -> list[Submission]:
    """The files, each in the row order of the first."""
    first = read_submission(paths[0])
    ids = first.ids

    def read(path: Path) -> tuple[Submission, bool]:
        own = read_submission(path)
        order = _order(own, first, ids)
        table = own.table if isinstance(order, slice) else own.table.take(order)
        slim = replace(table, cells=table.cells.select(own.predicted)) if ids is not None else table
        return replace(own, table=slim), isinstance(order, slice)

    others = in_threads(read, paths[1:])
    files = [first, *(file for file, _ in others)]
    _refuse_unknown_order(files, all(same for _, same in others))
    _refuse_other_targets(files)
    return files


def _order(own: Submission, first: Submission, ids: pa.Array | None) -> Array | slice:
    if ids is not None and own.keys:
        return join(ids, first.table.name, own.ids, own.table.name)
    if len(own.table) != len(first.table):
        sizes = f"{len(own.table):,} rows, {first.table.name} {len(first.table):,}"
        raise InputError(f"{own.table.name} has {sizes}.")
    return slice(None)


def _refuse_unknown_order(files: list[Submission], all_in_order: bool) -> None:
    """A file with no ids is taken in order only if the others agree on one."""
    bare = [file.table.name for file in files if not file.keys]
    if not files[0].keys:
        ids = [file.ids for file in files if file.keys]
        all_in_order = all(own == ids[0] for own in ids)
    if bare and not all_in_order:
        raise InputError(f"{bare[0]} has no ids, and the other files differ in order. Add its ids.")


def _refuse_other_targets(files: list[Submission]) -> None:
    named = [(subject, file) for file in files if (subject := _subject(file.predicted))]
    for subject, file in named:
        first, other = named[0]
        if subject != first and subject.isdigit() == first.isdigit():
            problem = (
                f"{file.table.name} predicts {some(file.predicted, 3)}, "
                f"but {other.table.name} predicts {some(other.predicted, 3)}."
            )
            raise InputError(f"{problem} If that is one target, give its column one name.")


def _subject(names: list[str]) -> str:
    """What the columns' names say is predicted: `price` for `lgbm_price_pred`, nothing for `p`."""
    name = names[0] if len(names) == 1 else names[0].removesuffix(_without_shared_prefix(names)[0])
    if numbered := re.fullmatch(rf"(?:{_ANY_TARGET.pattern})[\W_]*(\d+)", name.lower()):
        return numbered[1]
    if (label := class_named(name)) in ("0", "1"):
        return label
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return "".join(w for w in words if not (_OF_MAKING.fullmatch(w) or _ANY_TARGET.fullmatch(w)))


def read_contents(files: list[Submission], averaged: bool) -> Contents:
    first, names = files[0].table, files[0].predicted
    for file in files:
        if len(file.predicted) != len(names):
            problem = (
                f"{file.table.name} has {some(file.predicted)}, but {first.name} has {some(names)}."
            )
            raise InputError(f"{problem} Blend files of one kind.")
    if len(names) == 1 and _are_labels(files, averaged):
        return _labels(files)
    classes = _without_shared_prefix(names)
    values = in_threads(lambda file: _numbers(file, classes), files)
    bounded = all(v.min() >= 0 and v.max() <= 1 for v in values)
    if len(names) == 1:
        are_shares = bounded and not _subject(names).endswith(_AMOUNTS)
        return Contents(values, "probabilities" if are_shares else "values", ["0", "1"])
    if not bounded or any(np.abs(v.sum(axis=1) - 1).mean() > 0.05 for v in values):
        return Contents(values, "values", classes)
    return Contents(values, "probabilities", classes)


def _are_labels(files: list[Submission], averaged: bool) -> bool:
    """Words are labels. So are a few whole numbers, unless an average was asked for."""
    starts = [(file.table.part(slice(2000)), file.predicted[0]) for file in files]
    heads = [table.text(column) for table, column in starts]
    numeric = [NumberReader(table).read(column) for table, column in starts]
    words = [
        bool(n.words.mean() > 0.5 or matches(h, "true|false").all())
        for n, h in zip(numeric, heads, strict=True)
    ]
    if any(words) or averaged:
        return any(words)
    whole = all(not (n.values > np.floor(n.values)).any() for n in numeric)
    distinct = len(np.unique(np.concatenate([n.values for n in numeric])))
    return whole and distinct <= min(_MOST_NUMBERED_CLASSES, max(len(heads[0]) // 2, 3))


def _labels(files: list[Submission]) -> Contents:
    classes: list[str] = []
    for table, column in ((file.table, file.predicted[0]) for file in files):
        own = list(learn_levels(table.text(column), are_labels=True).categories)
        new = [label for label, at in zip(own, positions(own, classes), strict=True) if at < 0]
        if len(classes) + len(new) > MAX_CLASSES or (classes and len(new) == len(own) > 1):
            problem = f"{table.name} has the labels {some(own)}, unlike the first file or too many."
            raise InputError(f"{problem} Blend files with the same few labels.")
        classes += new
    classes = sorted_labels(classes)
    width = 1 if len(classes) <= 2 else len(classes)
    indices = (class_indices(file.table, file.predicted[0], tuple(classes)) for file in files)
    votes = [combine.certain(y, width).astype(np.float32) for y in indices]
    return Contents(votes, "labels", classes)


def _without_shared_prefix(names: list[str]) -> list[str]:
    prefix = names[0][: names[0].rfind("_") + 1]
    while prefix and not all(name.startswith(prefix) for name in names):
        prefix = prefix[: prefix[:-1].rfind("_") + 1]
    return [name.removeprefix(prefix) for name in names]


def _order_of(columns: list[str], classes: list[str], table: str) -> list[int]:
    if (found := class_columns(columns, tuple(classes))) is None:
        raise InputError(
            f"{table} has {some(columns)}, which do not name the classes {some(classes)}."
        )
    return found


def _numbers(file: Submission, classes: list[str]) -> Array:
    columns = file.predicted
    if len(columns) > 1:
        columns = [columns[i] for i in np.argsort(_order_of(columns, classes, file.table.name))]
    return NumberReader(file.table).predictions(columns)


def in_shape_of(
    template: Submission, columns: list[Array | pa.Array], source: Submission, classes: list[str]
) -> pa.Table:
    """`columns`, which are in the row order of `source`, under the template's header and ids."""
    names, own = template.predicted, template.table
    if len(columns) > 1:
        columns = [columns[index] for index in _order_of(names, classes, own.name)]
    elif len(names) > 1:  # a vote among files of probabilities gives one label
        names = [names[0].removesuffix(_without_shared_prefix(names)[0]).rstrip("_") or "label"]
    if template.keys and source.keys:
        order = join(template.ids, own.name, source.ids, source.table.name)
    else:
        id_name = next(iter(template.keys), None)
        order = sample_rows(own, id_name, source.table.name, len(source.table), None).order
    table = pa.table(columns, names=names)
    table = table if isinstance(order, slice) else table.take(order)
    header = [column for column in own.columns if column in (*template.keys, *template.predicted)]
    for key in template.keys:
        table = table.add_column(min(header.index(key), table.num_columns), key, own.text(key))
    return table
