"""How a run reads its columns: learnt once from the training file, and applied to every other."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.tags import stored
from ensemble_cli.tables.dates import DateStyle
from ensemble_cli.tables.numbers import NumberStyle
from ensemble_cli.tables.spans import SpanStyle
from ensemble_cli.tables.table import FileOptions, loose

Kind = Literal["number", "category", "date", "time", "text", "id-like", "empty", "leak"]
_STYLES = {"number": NumberStyle, "date": DateStyle, "time": SpanStyle}


@stored("item")
@dataclass(frozen=True)
class Item:
    """One place in a column of arrays."""

    source: str
    place: int
    size: int
    even: bool


@stored("input")
@dataclass(frozen=True)
class Input:
    """A column as an expression takes it."""

    stand_in: str
    column: "Column"
    spellings: tuple[str, ...]  # the training file's, so that `MALE` still equals 'male'


@stored("formula")
@dataclass(frozen=True)
class Formula:
    expression: str
    inputs: tuple[Input, ...]

    @property
    def sources(self) -> list[str]:
        return [name for own in self.inputs for name in own.column.sources]

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Formula":
        inputs = (
            Input(own["stand_in"], Column.from_json(own["column"]), tuple(own["spellings"]))
            for own in record["inputs"]
        )
        return cls(record["expression"], tuple(inputs))


@stored("column")
@dataclass(frozen=True)
class Column:
    """A category's levels are kept by each fitted model, since there may be millions."""

    name: str
    kind: Kind
    style: Any = None  # of the class that `_STYLES` gives for its kind
    gaps: tuple[str, ...] = ()  # words that the training file has in place of a value
    item: Item | None = None
    formula: Formula | None = None
    truths: tuple[str, ...] = ()  # the words that 0 and 1 stand for

    @property
    def sources(self) -> list[str]:
        """The file's columns that it is made from."""
        if self.formula:
            return self.formula.sources
        return [self.item.source if self.item else self.name]

    @property
    def is_feature(self) -> bool:
        return self.kind not in ("id-like", "empty", "leak")

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Column":
        column = cls(**_with_tuples(record))
        style = column.style and _STYLES[column.kind](**_with_tuples(column.style))
        item, formula = record.get("item"), record.get("formula")
        item, formula = item and Item(**item), formula and Formula.from_json(formula)
        return replace(column, style=style, item=item, formula=formula)


@stored("schema")
@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    files: FileOptions  # for the files that follow the training file
    decimal: str | None = None  # these two settle doubts, and come from the config
    day_first: bool | None = None
    joins: Sequence[list[str]] = ()  # the columns that each side table gave

    @cached_property
    def spec(self) -> DataSpec:
        return DataSpec.model_construct(decimal=self.decimal, day_first=self.day_first)

    def overruled_by(self, spec: DataSpec) -> "Schema":
        """For a later file that is saved in another way."""
        files = self.files
        encoding, sheet = spec.codec or files.encoding, spec.sheet or files.sheet
        files = replace(files, encoding=encoding, sheet=sheet)
        day_first = self.day_first if spec.day_first is None else spec.day_first
        return replace(self, files=files, decimal=spec.decimal or self.decimal, day_first=day_first)

    @property
    def dates(self) -> dict[str, DateStyle]:
        return {
            loose(column.name): column.style for column in self.columns if column.kind == "date"
        }

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Schema":
        columns = [Column.from_json(column) for column in record["columns"]]
        files = FileOptions(**_with_tuples(record["files"]))
        return cls(columns, files, record["decimal"], record["day_first"], record.get("joins", ()))


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in record.items()
    }
