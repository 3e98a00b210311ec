"""Reads the files that a config names: the training file first, since the others follow it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError, SettingError, located
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.dataset.joins import Join
from ensemble_cli.dataset.lookups import Lookup, joined, spelt_key
from ensemble_cli.dataset.sample import without_row_numbers
from ensemble_cli.dataset.schema import Schema
from ensemble_cli.tables.reading import read_table
from ensemble_cli.tables.sources import AbsentFileError
from ensemble_cli.tables.table import FileOptions, Table


@dataclass(frozen=True)
class Inputs:
    train: Table
    test: Table | None
    sample: Table | None
    extras: list[Table]
    following: FileOptions
    joins: tuple[list[str], ...] = ()  # the columns that each side table gave


def read_inputs(project: Project, listener: Listener) -> Inputs:
    spec = project.config.data
    options = FileOptions(spec.header, spec.encoding, spec.sheet, for_training=True)
    train = read_named(project, spec.train, "train", options)
    following = following_options(train, spec)
    for_extras = replace(following, for_training=True, keeps_empty_rows=False)
    wanted = [(spec.test, "test", following), (spec.sample_submission, "sample_submission", None)]
    wanted += [(extra, "extra", for_extras) for extra in spec.extra]

    def read(source: Any, key: str, own: FileOptions | None) -> Any:
        options = own or for_submissions(following)
        return None if source is None else read_named(project, source, key, options)

    test, sample, *extras = in_threads(lambda one: read(*one), wanted)
    for table in filter(None, (train, test, sample, *extras)):
        for remark in table.remarks:
            listener.note(remark)
    inputs = Inputs(train, test, sample and without_row_numbers(sample), extras, following)
    schema = Schema([], following, spec.decimal, spec.day_first)
    for place in range(len(spec.join)):
        lookup = _read_lookup(project, place, following, inputs.joins, listener)
        with located("data", "join", place):
            inputs = _with_lookup(inputs, lookup, spec, schema, listener)
        inputs = replace(inputs, joins=(*inputs.joins, lookup.columns))
    return inputs


def lookups_giving(wanted: set[str], schema: Schema, project: Project) -> list[Lookup]:
    """With only those columns, and the keys of later joins that give some. Other files, such as
    that of the labels, are not opened."""
    joins, kept = list(schema.joins), list[Lookup]()
    if len(joins) != len(project.config.data.join):  # the config has changed since
        joins = []
        for place in range(len(project.config.data.join)):
            joins.append(_read_lookup(project, place, schema.files, joins, Listener()).columns)
    for place in reversed(range(len(joins))):
        if wanted & set(joins[place]):
            lookup = _read_lookup(project, place, schema.files, joins[:place], Listener())
            kept.insert(0, lookup.only(wanted))
            wanted = wanted | set(lookup.by)
    return kept


def _read_lookup(
    project: Project,
    place: int,
    following: FileOptions,
    earlier: Sequence[list[str]],
    listener: Listener,
) -> Lookup:
    data, options = project.config.data, FileOptions(encoding=following.encoding)
    parts = [read_named(project, file, "join", options) for file in data.join[place].file]
    with located("data", "join", place):
        names = list(chain(following.names, *earlier))
        return Join(data.join[place], data, names, listener).lookup(parts)


def _with_lookup(
    inputs: Inputs, lookup: Lookup, spec: DataSpec, schema: Schema, listener: Listener
) -> Inputs:
    """A file of labels says nothing of the test rows."""
    train, test = inputs.train, inputs.test
    if not lookup.by and len(lookup.side) != len(train):
        problem = f"{lookup.name} has {len(lookup.side):,} rows and {train.name} {len(train):,}"
        hint = " Does it lack a header?" * (len(lookup.side) == len(train) - 1)
        raise InputError(f"{problem}, with no key to join them by.{hint}")
    if (lookup.rows_of(train, schema) < 0).all():
        ours, theirs = (spelt_key(table, lookup.by, 0) for table in (train, lookup.side))
        problem = f"matches no row: {train.name} has {ours}, and {lookup.name} has {theirs}."
        raise SettingError(("by",), f"{problem} Name columns that hold the same values.")
    if test and not any(map(lookup.side.find, spec.targets)):
        test = lookup.onto(test, schema, listener)
    lookups = [lookup] if lookup.by else []
    extras = [joined(extra, lookups, schema, listener) for extra in inputs.extras]
    return replace(inputs, train=lookup.onto(train, schema, listener), test=test, extras=extras)


def following_options(train: Table, spec: DataSpec) -> FileOptions:
    return FileOptions(
        spec.header is not False,
        spec.codec or train.encoding,
        spec.sheet,
        tuple(train.columns),
        train.find(spec.targets[0]),
        keeps_empty_rows=True,
    )


def for_submissions(following: FileOptions) -> FileOptions:
    """For a sample or a file of predictions, which has a header whatever the data has."""
    return replace(following, header=True, keeps_empty_rows=False)


def read_named(project: Project, source: Any, key: str, options: FileOptions) -> Table:
    if not isinstance(source, str):
        return read_table(source, f"data.{key}", options)
    try:
        return read_table(project.path(source), source, options)
    except AbsentFileError as error:
        raise SettingError(("data", key), f"is wrong. {error}") from None
