"""Which columns name the rows of a run's files, and so the shape and rows of its submission."""

from functools import cached_property

from ensemble_cli.config.schema import DataSpec, as_list
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.task import Array, Task
from ensemble_cli.dataset import matching
from ensemble_cli.dataset.dataset import Side
from ensemble_cli.dataset.inputs import Inputs, for_submissions
from ensemble_cli.dataset.sample import (
    Form,
    SubmissionRows,
    key_columns,
    plain_form,
    sample_form,
    sample_id,
)
from ensemble_cli.dataset.templates import Dates
from ensemble_cli.tables.ids import looks_like_id, row_numbers
from ensemble_cli.tables.remarks import without_empty_rows
from ensemble_cli.tables.table import Table


def find_id(
    train: Table, test: Table | None, sample: Table | None, targets: list[str]
) -> str | None:
    """The sample's id column or, failing that, a column that is named and filled like one."""
    test = test and without_empty_rows(test)
    has_one = sample and not (test and key_columns(sample, test, train, targets))
    named = sample_id(sample, None, targets) if sample and has_one else None
    for table in filter(None, (train, test)):
        if found := table.find(named):
            return found
    for table in filter(None, (test, train)):
        for column in sorted(
            table.columns, key=lambda c: (c not in table.index, c[:7] == "Unnamed")
        ):
            if column not in targets and looks_like_id(table, column):
                return train.find(column) or column
    return None


class Identity:
    """`id` is the one id column. `keys` are several in its place: declared, or a frame's index."""

    def __init__(self, inputs: Inputs, spec: DataSpec, targets: list[str]) -> None:
        self.inputs, self.sample, self.targets = inputs, inputs.sample, targets
        found = [self._declared(name) for name in as_list(spec.id)]
        self.id = found[0] if len(found) == 1 else None
        self.keys = found if len(found) > 1 else []
        if not found:
            self.id = find_id(inputs.train, inputs.test, inputs.sample, targets)
            index = (inputs.test or inputs.train).index
            if len(index) > 1 and not (self.sample or {*targets} & {*index}):
                self.id, self.keys = None, list(index)

    def _declared(self, name: str) -> str:
        train, test, key = self.inputs.train, self.inputs.test, ("data", "id")
        spellings = (table.find(name) for table in (train, test, self.sample) if table)
        if (found := next(filter(None, spellings), None)) is None:
            raise SettingError(key, f"is wrong: {train.absent(name)}")
        if found in self.targets:
            raise SettingError(key, "is the same column as data.target. Change one.")
        if test and not test.find(found):
            raise SettingError(key, f"is wrong: {test.absent(found)}")
        return found

    def names_rows_of(self, table: Table) -> bool:
        return bool(self.keys or table.find(self.id))

    @cached_property
    def sample_keys(self) -> list[str]:
        sample, test = self.sample, self.inputs.test
        if sample is None:
            return []
        several = test and key_columns(sample, test, self.inputs.train, self.targets)
        return several or list(filter(None, [sample_id(sample, self.id, self.targets)]))

    def side(self, table: Table, rows: Array, file_length: int) -> Side:
        column = table.find(self.id)
        if table is self.sample:
            column = sample_id(table, self.id, self.targets)
        ids = table.text(column) if column else row_numbers(rows)
        id_name = (self.id or column) if column else None
        shape = for_submissions(self.inputs.following)
        return Side(table.name, id_name, ids, rows, file_length, shape)

    def submission(
        self, test: Table | None, task: Task, dates: Dates
    ) -> tuple[Form, SubmissionRows | None]:
        if sample := self.sample:
            form = sample_form(sample, self.sample_keys, task)
            if test is None:
                return matching.match_sample(form, sample, sample, form.id, [], dates)
            keys = [test.find(key) or key for key in self.keys]
            return matching.match_sample(form, sample, test, self.id, keys, dates)
        is_named = self.names_rows_of(test or self.inputs.train)
        form = plain_form(
            (self.keys or [str(self.id)]) if is_named else ["row"], self.targets, task
        )
        if test is None:
            return form, None
        own = matching.own_rows(form, test, self.id, dates) if is_named else None
        return form, own or matching.numbered_rows(0, len(test))
