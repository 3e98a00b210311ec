"""The labelled rows of the training files, and their target or targets."""

from dataclasses import dataclass

import numpy as np

from ensemble_cli.config.schema import DataSpec, as_list
from ensemble_cli.core.errors import InputError, SettingError, counted, some, suggestion
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import Array, Target, Task, TaskKind
from ensemble_cli.dataset import labels
from ensemble_cli.tables.levels import positions
from ensemble_cli.tables.numbers import NumberReader
from ensemble_cli.tables.table import Table


@dataclass(frozen=True)
class TargetReader:
    names: list[str]
    spec: DataSpec
    listener: Listener

    def labelled(self, table: Table) -> tuple[Table, Array]:
        """The rows that have any target, and their places in the table."""
        rows = np.flatnonzero(np.any([self._known(table, name) for name in self.names], axis=0))
        if len(rows) == len(table):
            return table, rows
        left_out, what = counted(len(table) - len(rows), "row"), some(map(repr, self.names))
        self.listener.note(f"{table.name}: left out {left_out} with no {what}.")
        return table.take(rows), rows

    def _known(self, table: Table, name: str) -> Array:
        if (column := table.find(name)) is None:
            raise InputError(table.absent(name))
        known = labels.are_labelled(NumberReader(table, self.spec.decimal), column)
        if not known.any():
            raise InputError(f"{table.name}: column {column!r} is empty. Check data.target.")
        return known

    def read(
        self, tables: list[Table], allowed: tuple[TaskKind, ...], weight: Array | None
    ) -> Target:
        """`tables` are the training file and any extra ones, with only their labelled rows."""
        if len(self.names) == 1:
            return Target(*self._one(tables, self.names[0], allowed), weight)
        known = [[self._known(table, name) for table in tables] for name in self.names]
        filled = [list(map(_rows_where, tables, own)) for own in known]
        allowed = self._shared_kind([own[0] for own in filled], allowed)
        read = [self._one(own, name, allowed) for own, name in zip(filled, self.names, strict=True)]
        tasks, mask = [task for task, _ in read], np.column_stack(list(map(np.concatenate, known)))
        y = np.empty(mask.shape, read[0][1].dtype)
        for place, (_, values) in enumerate(read):
            y[:, place], y[mask[:, place], place] = np.median(values), values
        task = Task(
            allowed[0], tasks[0].classes, tuple(self.names), tuple(t.classes for t in tasks)
        )
        self._check_positive(tasks)
        if not mask.all():
            blank = counted(int((~mask).sum()), "blank cell")
            self.listener.note(
                f"The targets have {blank}; each is learnt and scored where it is known."
            )
        return Target(task, y, weight, known=None if mask.all() else mask)

    def _one(
        self, tables: list[Table], name: str, allowed: tuple[TaskKind, ...]
    ) -> tuple[Task, Array]:
        numbers, *extras = (NumberReader(table, self.spec.decimal) for table in tables)
        read = numbers.read(name)
        task = labels.read_task(numbers, name, read, allowed, self.spec)
        y = [labels.read_y(numbers, name, task, None)]
        for extra in extras:
            y.append(labels.read_y(extra, extra.table.find(name) or "", task, read.learnt_style()))
        return task, np.concatenate(y)

    def _check_positive(self, tasks: list[Task]) -> None:
        given, known = self.spec.positive or [], [label for task in tasks for label in task.classes]
        for label in as_list(given):
            if all(positions([label], task.classes)[0] < 0 for task in tasks):
                problem = f"has {label!r}, which is no target's label. {suggestion(label, known)}"
                raise SettingError(("data", "positive"), problem)

    def _shared_kind(self, tables: list[Table], allowed: tuple[TaskKind, ...]) -> tuple[TaskKind]:
        """One metric scores them all, so they are all binary or else all quantities."""
        if allowed == ("multiclass",):
            raise SettingError(
                ("task",), "is multiclass, but several targets are binary or numeric."
            )
        if "binary" not in allowed or "regression" not in allowed:
            return ("binary",) if "binary" in allowed else ("regression",)
        pairs = list(zip(tables, self.names, strict=True))
        if all(self._one([table], name, allowed)[0].kind == "binary" for table, name in pairs):
            return ("binary",)
        if words := [n for t, n in pairs if not NumberReader(t, self.spec.decimal).read(n).prevail]:
            problem = f"must be all binary or all numbers, but {words[0]!r} has words."
            raise SettingError(("data", "target"), f"{problem} Give that one a config of its own.")
        return ("regression",)


def _rows_where(table: Table, wanted: Array) -> Table:
    return table if wanted.all() else table.take(np.flatnonzero(wanted))
