"""Which row of the test file each id of a submission stands for."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ensemble_cli.core.errors import InputError, counted
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.sample import Form, SubmissionRows
from ensemble_cli.dataset.templates import Dates, Template, find_template, spell
from ensemble_cli.tables.ids import count_up, join, joint_ids, row_numbers
from ensemble_cli.tables.remarks import empty_rows
from ensemble_cli.tables.table import Table


def rows_to_predict(test: Table, has_ids: bool, sample: Table | None, listener: Listener) -> Table:
    """A row of empty cells is filler if it lacks an id, or if the sample does not count it."""
    if not (empty := empty_rows(test)).any():
        return test
    if has_ids or (sample and len(sample) != len(test)):
        return test.take(np.flatnonzero(~empty))
    place, count = f"{test.name}:{test.lines[empty.argmax()]}", counted(empty.sum(), "row")
    listener.note(f"{place}: {count} of empty cells predicted too, since no id shows otherwise.")
    return test


def own_rows(form: Form, table: Table, id_name: str | None, dates: Dates) -> SubmissionRows | None:
    """The table's rows in their own order, under their own ids. None if it has none."""
    if form.more_ids:
        found = {key: table.find(key) for key in form.keys}
        if not all(found.values()):
            return None
        first, *more = (table.text(column or "") for column in found.values())
        return SubmissionRows(first, slice(None), dict(zip(form.more_ids, more, strict=True)))
    ids = spell(form.template, table, dates) if form.template else None
    if ids is None and (column := table.find(id_name) or table.find(form.id)):
        ids = table.text(column)
    return None if ids is None else SubmissionRows(ids, slice(None))


def numbered_rows(start: int, count: int) -> SubmissionRows:
    return SubmissionRows(row_numbers(start + np.arange(count)), slice(None))


def match_sample(
    form: Form, sample: Table, test: Table, id_name: str | None, declared: list[str], dates: Dates
) -> tuple[Form, SubmissionRows]:
    """The form gains the template of its ids, if they are spelt from the test file's columns."""
    own = test.find(id_name)
    if form.more_ids:
        keys = [id_name] if own and id_name and sample.find(id_name) else form.keys
        order = join(joint_ids(sample, keys), sample.name, joint_ids(test, keys), test.name)
        return form, replace(own_rows(form, sample, None, {}) or numbered_rows(0, 0), order=order)
    if form.id is None:
        return form, sample_rows(sample, None, test.name, len(test), None)
    ids = spell(form.template, test, dates) if form.template else test.text(own) if own else None
    if ids is not None:
        with suppress(InputError):  # ids that do not join may yet be spelt from other columns
            return form, sample_rows(sample, form.id, test.name, len(test), ids)
    is_named_alike = own is not None and own == test.find(form.id)
    template = find_template(sample.text(form.id), form.id, test, declared, dates)
    if template and not (is_named_alike and len(template) == 1):
        form, ids = replace(form, template=template), spell(template, test, dates)
        if {column for column, _ in template if column}.isdisjoint([own, *declared]):
            _refuse_counter(sample, form.id or "", template, ids, test.name)
    return form, sample_rows(sample, form.id, test.name, len(test), ids)


def _refuse_counter(
    sample: Table, title: str, template: Template, ids: pa.Array, test: str
) -> None:
    """A column of ranks also holds each number once."""
    if count_up(sample.text(title)) and not count_up(ids):
        column = next(column for column, _ in template if column)
        problem = (
            f"The {title!r} of {sample.name} could count the rows of {test}, or be its {column!r}."
        )
        raise InputError(f"{problem} Set data.id to that, or add the column {title!r} to {test}.")


def sample_rows(
    sample: Table, id_column: str | None, test: str, length: int, ids: pa.Array | None
) -> SubmissionRows:
    """`ids` are the test file's. Without them, the sample's must simply count the rows."""
    wanted = sample.text(id_column or sample.columns[0])
    if id_column and ids is not None:
        return SubmissionRows(wanted, join(wanted, sample.name, ids, test))
    if len(sample) != length:
        problem = f"{sample.name} has {len(sample):,} rows and {test} has {length:,}"
        raise InputError(f"{problem}, with no id to join them by. Set data.id.")
    if id_column and not count_up(wanted):
        problem = (
            f"No column of {test} gives the ids of {sample.name}, such as {wanted[0].as_py()!r}"
        )
        hint = f"Add the column {id_column!r} to {test}."
        raise InputError(f"{problem}, and they do not count its rows. {hint}")
    return SubmissionRows(wanted, slice(None))
