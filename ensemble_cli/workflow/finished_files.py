"""`blend a.csv b.csv`: combines finished submissions, with rules that need no training."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa

from ensemble_cli import combine
from ensemble_cli.blending.fitted import apply_rule
from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.data.ids import join, row_numbers
from ensemble_cli.data.labels import class_indices
from ensemble_cli.data.levels import as_number, positions, read_levels
from ensemble_cli.data.numbers import NumberReader
from ensemble_cli.data.reading import read_table
from ensemble_cli.data.sample import class_columns, sample_rows
from ensemble_cli.data.table import Table, matches
from ensemble_cli.errors import InputError, some, suggestion
from ensemble_cli.limits import MAX_CLASSES
from ensemble_cli.parallel import in_threads
from ensemble_cli.rules import RULES
from ensemble_cli.task import Array

_UNTRAINED = [name for name, rule in RULES.items() if rule.apply and not rule.learn]
_MOST_NUMBERED_CLASSES = 30


@dataclass(frozen=True)
class Combined:
    table: pa.Table
    rule: str
    holds: str
    measure: str
    agreement: Array  # (files, files)


@dataclass(frozen=True)
class _Contents:
    values: list[Array]
    holds: str  # labels, probabilities or values
    classes: list[str]


def combine_files(
    paths: list[Path],
    rule: str | None,
    weights: list[float] | None,
    k: int | None,
    sample: Path | None,
) -> Combined:
    tables = in_threads(read_table, paths)
    template = read_table(sample) if sample else tables[0]
    id_name = _id_of(tables[0])
    ids = tables[0].text(id_name) if id_name else row_numbers(np.arange(len(tables[0])))
    tables = in_threads(lambda table: _aligned(table, ids, tables[0]), tables)
    votes = rule is not None and rule in RULES and RULES[rule].returns == "label"
    contents = _contents(tables, averaged=rule is not None and not votes)
    rule = rule or ("majority" if contents.holds == "labels" else "mean")
    spec = _checked(rule, weights, k, contents)
    state = RULES[rule].unlearnt(spec, len(paths)) | RULES[rule].fixed(contents.values)
    values = apply_rule(rule, state, contents.values, np.full(len(paths), 0.5))
    columns = _columns(values, contents, RULES[rule].returns == "label")
    table = _in_shape_of(
        template, columns, ids if id_name else None, tables[0].name, contents.classes
    )
    return Combined(table, rule, contents.holds, *_agreement(contents))


def _id_of(table: Table) -> str | None:
    if all(as_number(name) is not None for name in table.columns):
        raise InputError(f"{table.name} has no header. Add a first line such as id,prediction.")
    named = _named(table)
    return (table.find("id") or named[0]) if len(named) > 1 else None


def _named(table: Table) -> list[str]:
    """Without the row numbers that pandas writes, unless they are the only ids."""
    return [c for c in table.columns if c != "Unnamed: 0" or len(table.columns) == 2]


def _predicted(table: Table) -> list[str]:
    return [column for column in _named(table) if column != _id_of(table)]


def _aligned(table: Table, ids: pa.Array, first: Table) -> Table:
    column = _id_of(table)
    if column is None or _id_of(first) is None:
        if len(table) != len(first):
            raise InputError(f"{table.name} has {len(table):,} rows, {first.name} {len(first):,}.")
        return table
    order = join(ids, first.name, table.text(column), table.name)
    return table if isinstance(order, slice) else table.take(order)


def _contents(tables: list[Table], averaged: bool) -> _Contents:
    first, names = tables[0], _predicted(tables[0])
    for table in tables:
        if len(_predicted(table)) != len(names):
            problem = (
                f"{table.name} has {some(_predicted(table))}, but {first.name} has {some(names)}."
            )
            raise InputError(f"{problem} Blend files of one kind.")
    if len(names) == 1 and _are_labels(tables, averaged):
        return _labels(tables)
    classes = _without_shared_prefix(names)
    values = in_threads(lambda table: _numbers(table, names, classes), tables)
    bounded = all(v.min() >= 0 and v.max() <= 1 for v in values)
    if len(names) == 1:
        return _Contents(values, "probabilities" if bounded else "values", ["0", "1"])
    if not bounded or any(np.abs(v.sum(axis=1) - 1).mean() > 0.05 for v in values):
        return _Contents(values, "values", classes)
    return _Contents(values, "probabilities", classes)


def _are_labels(tables: list[Table], averaged: bool) -> bool:
    """Words are labels. So are a few whole numbers, unless an average was asked for."""
    heads = [table.text(_predicted(table)[0])[:2000] for table in tables]
    numeric = [
        NumberReader(Table("", pa.table({"x": h}), np.arange(len(h)))).read("x") for h in heads
    ]
    words = [
        bool(n.words.mean() > 0.5 or matches(h, "true|false").all())
        for n, h in zip(numeric, heads, strict=True)
    ]
    if any(words) or averaged:
        return any(words)
    whole = all(not np.nansum(n.values % 1) for n in numeric)
    distinct = len(np.unique(np.concatenate([n.values for n in numeric])))
    return whole and distinct <= min(_MOST_NUMBERED_CLASSES, max(len(heads[0]) // 2, 3))


def _labels(tables: list[Table]) -> _Contents:
    classes: list[str] = []
    for table in tables:
        own = list(read_levels(table.text(_predicted(table)[0])).categories)
        new = [label for label, at in zip(own, positions(own, classes), strict=True) if at < 0]
        if len(classes) + len(new) > MAX_CLASSES or (classes and len(new) == len(own) > 1):
            problem = f"{table.name} has the labels {some(own)}, unlike the first file or too many."
            raise InputError(f"{problem} Blend files with the same few labels.")
        classes += new
    classes = list(read_levels(pa.array(classes)).categories)
    width = 1 if len(classes) <= 2 else len(classes)
    indices = (class_indices(table, _predicted(table)[0], tuple(classes)) for table in tables)
    return _Contents(
        [combine.certain(y, width).astype(np.float32) for y in indices], "labels", classes
    )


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


def _numbers(table: Table, names: list[str], classes: list[str]) -> Array:
    columns, reader = _predicted(table), NumberReader(table)
    if len(names) > 1:
        columns = [columns[i] for i in np.argsort(_order_of(columns, classes, table.name))]
    return np.column_stack([reader.required(column, "a prediction") for column in columns])


def _checked(
    rule: str, weights: list[float] | None, k: int | None, contents: _Contents
) -> EnsembleSpec:
    count, holds, width = len(contents.values), contents.holds, contents.values[0].shape[1]
    if rule not in _UNTRAINED:
        why = (
            "learns from out-of-fold predictions: use `type: files` in a config"
            if rule in RULES
            else "is not a rule"
        )
        raise InputError(f"--rule {rule} {why}. {suggestion(rule, _UNTRAINED)}")
    votes, options = RULES[rule].returns == "label", RULES[rule].options
    for is_wrong, problem in (
        (holds == "labels" and not votes, f"--rule {rule} cannot average labels. Use majority."),
        (holds == "values" and votes, f"--rule {rule} needs labels or probabilities. Use mean."),
        (
            holds == "values" and width > 1 and rule != "mean",
            "Columns that do not sum to 1 take --rule mean.",
        ),
        (
            RULES[rule].tasks == ("binary",) and len(contents.classes) > 2,
            f"--rule {rule} needs two classes. Use majority.",
        ),
        (
            rule == "geometric_mean" and min(v.min() for v in contents.values) < 0,
            "Negative values have no geometric mean.",
        ),
        (k is not None and "k" not in options, "--k is for --rule k_of_n."),
        (
            "k" in options and not 1 <= (k or 0) <= count,
            f"--rule k_of_n needs --k from 1 to {count}.",
        ),
        (weights is not None and "weights" not in options, f"--rule {rule} takes no --weights."),
        (
            weights is not None and len(weights) != count,
            f"--weights needs {count} numbers, one for each file.",
        ),
        (
            weights is not None and not (min(weights) >= 0 and 0 < sum(weights) < np.inf),
            "--weights must be 0 or more, and not all 0.",
        ),
    ):
        if is_wrong:
            raise InputError(problem)
    return EnsembleSpec(rule=rule, weights=weights, k=k)


def _columns(values: Array, contents: _Contents, votes: bool) -> list[Array | pa.Array]:
    return [pa.array(contents.classes).take(combine.decide(values))] if votes else list(values.T)


def _in_shape_of(
    template: Table,
    columns: list[Array | pa.Array],
    ids: pa.Array | None,
    source: str,
    classes: list[str],
) -> pa.Table:
    names, id_name = _predicted(template), _id_of(template)
    if len(columns) > 1:
        columns = [columns[index] for index in _order_of(names, classes, template.name)]
    elif len(names) > 1:  # a vote among files of probabilities gives one label
        names = [names[0].removesuffix(_without_shared_prefix(names)[0]).rstrip("_") or "label"]
    rows = sample_rows(template, id_name, source, len(columns[0]), ids)
    table = pa.table(columns, names=names)
    table = table if isinstance(rows.order, slice) else table.take(rows.order)
    return table.add_column(0, id_name, rows.ids) if id_name else table


def _agreement(contents: _Contents) -> tuple[str, Array]:
    step = contents.values[0].size // 200_000 + 1
    values = [member[::step] for member in contents.values]
    if contents.holds != "labels":
        centred = np.stack([(member - member.mean(axis=0)).ravel() for member in values])
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
        return "correlation", centred @ centred.T
    labels, shares = [combine.decide(member) for member in values], np.eye(len(values))
    for a, b in combinations(range(len(values)), 2):
        shares[a, b] = shares[b, a] = np.mean(labels[a] == labels[b])
    return "share of equal labels", shares
