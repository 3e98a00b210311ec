"""`data.derive`: columns that are worked out, row by row, from the others."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import SettingError, located, suggestion
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.schema import Column, Formula, Input
from ensemble_cli.tables.expressions import Use, parsed
from ensemble_cli.tables.operations import CONSTANTS, ExpressionError
from ensemble_cli.tables.table import Table, loose

_MOST_SPELLINGS = 200


@dataclass
class Deriver:
    """Its tables gain the columns as if their files had them, so every setting can name one."""

    spec: DataSpec
    listener: Listener
    formulas: dict[str, Formula] = field(default_factory=dict)

    def learn(self, train: Table, test: Table | None) -> Table:
        for name, text in self.spec.derive.items():
            with located("data", "derive", name):
                if train.find(name) or not name.strip():
                    raise SettingError((), "needs a name that no column has. Rename it.")
                try:
                    self.formulas[name] = formula = self._formula(text, train, test)
                    train = self._reader(train).with_derived(name, formula)
                except ExpressionError as error:
                    raise SettingError((), str(error)) from None
            if len(train.cells[name].unique()) == 1:
                value = train.text(name)[0].as_py() or "blank"
                self.listener.note(f"data.derive.{name} is {value:.30} in every training row.")
        return train

    def follow(self, table: Table) -> Table:
        for name, formula in self.formulas.items():
            table = self._reader(table).with_derived(name, formula)
        return table

    def with_formulas(self, columns: list[Column]) -> list[Column]:
        return [replace(column, formula=self.formulas.get(column.name)) for column in columns]

    def built_on(self, names: Mapping[str, str]) -> dict[str, str]:
        """Each derived column that rests on one of these, with that one."""
        used = ((name, own) for name, formula in self.formulas.items() for own in formula.sources)
        return {name: own for name, own in used if own in names}

    def _reader(self, table: Table) -> ColumnReader:
        return ColumnReader(table, self.spec, Listener())

    def _formula(self, text: str, train: Table, test: Table | None) -> Formula:
        inputs = (
            self._input(stand_in, use, self._column(use.name, text, train, test), train)
            for stand_in, use in parsed(text).uses.items()
            if train.find(use.name) or use.name not in CONSTANTS
        )
        return Formula(text, tuple(inputs))

    def _column(self, name: str, text: str, train: Table, test: Table | None) -> str:
        if (found := train.find(name)) is None:
            raise SettingError(
                (), f"has {name!r}, which is no column. {self._hint(name, text, train)}"
            )
        if found in map(train.find, self.spec.targets):
            problem = f"has the target {found!r}, which new rows lack and which would flatter."
            raise SettingError((), f"{problem} For its means, use the recipe `target_encoding`.")
        if test and not (test.find(found) or found in self.formulas):
            raise SettingError((), f"has {found!r}, which {test.name} lacks. Use other columns.")
        return found

    def _hint(self, name: str, text: str, train: Table) -> str:
        if name in ("numpy", "math", "pd", "df"):
            return f"There is no `{name}` here: columns and the listed functions go by bare names."
        if name in self.spec.derive:
            return "A derived column can use only those above it."
        odd = (own for own in train.columns if own in text and loose(name) in loose(own))
        if whole := max((own for own in odd if not own.isidentifier()), key=len, default=None):
            return f"Put {whole!r} in backticks."
        is_compared = re.search(rf"[=!]= *{re.escape(name)}\b", text)
        return suggestion(name, train.columns) + " If it is a value, quote it." * bool(is_compared)

    def _input(self, stand_in: str, use: Use, name: str, train: Table) -> Input:
        """As the expression treats it, whatever the models take it for."""
        reader = self._reader(train)
        column = None if use.wants == "text" else reader.learn_amounts(name)
        if column and use.wants == "code" and column.kind == "number" and column.style.whole:
            column = None
        spellings: list[str] = []
        if column is None:
            [column], frame = reader.learn([name], {name})
            spellings = pd.Categorical(frame[name]).categories.tolist()
        column = replace(column, formula=self.formulas.get(name))
        return Input(
            stand_in, column, tuple(spellings) if len(spellings) <= _MOST_SPELLINGS else ()
        )
