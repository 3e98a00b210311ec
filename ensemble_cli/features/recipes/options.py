"""What a config may say to a recipe, as in `{aggregates: {by: store, of: price}}`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from ensemble_cli.config.schema import Length, Positive, Section, Texts, listed
from ensemble_cli.core.errors import SettingError, suggestion

Statistic = Literal["mean", "median", "std", "min", "max", "sum", "nunique"]
Columns = Annotated[Texts, Field(min_length=1)] | None
_KINDS = {"f": "numbers", "i": "categories", "O": "text"}


class Options(Section):
    """`takes` has, for each option that names columns, their kinds as `Frame.names` has them."""

    takes: ClassVar[dict[str, str]] = {}

    def check(self, kinds: Mapping[str, str]) -> None:
        """Against the columns that the recipe will be given."""
        for key, name in self._named():
            if name not in kinds:
                problem = f"has {name!r}, which is not among the model's columns."
                raise SettingError((key,), f"{problem} {suggestion(name, kinds)}")
            if kinds[name] not in self.takes[key]:
                wanted = " or ".join(_KINDS[kind] for kind in self.takes[key])
                problem = f"has {name!r}, which holds {_KINDS[kinds[name]]}. Name {wanted}."
                raise SettingError((key,), problem)

    def _named(self) -> Iterator[tuple[str, str]]:
        return ((key, name) for key in self.takes for name in getattr(self, key) or ())


class OnColumns(Options):
    takes: ClassVar = {"columns": "fi"}
    columns: Columns = None


class OnText(OnColumns):
    takes: ClassVar = {"columns": "O"}


class Smoothed(OnColumns):
    smoothing: Length = 5.0


class OnPairs(OnColumns):
    columns: Annotated[Texts, Field(min_length=2)] | None = None
    most: Positive | None = None


class OnNumberPairs(OnPairs):
    takes: ClassVar = {"columns": "f"}


class Grouped(Options):
    takes: ClassVar = {"by": "fi", "of": "f"}
    by: Columns = None
    of: Columns = None
    stats: Annotated[list[Statistic], BeforeValidator(listed), Field(min_length=1)] = Field(
        default=["mean"]
    )


class OnAnyColumns(OnColumns):
    takes: ClassVar = {"columns": "fiO"}
