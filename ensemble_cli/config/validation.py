"""Turns the schema's complaints into one message that points at a line."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ensemble_cli.config.document import Document, KeyPath
from ensemble_cli.config.schema import (
    Config,
    DataSpec,
    EnsembleSpec,
    FoldSpec,
    JoinSpec,
    ModelSpec,
    PseudoLabelSpec,
    RangeSpec,
    SearchSpec,
    Section,
    SeriesSpec,
)
from ensemble_cli.core.errors import suggestion


def validate(values: Any, document: Document) -> Config:
    try:
        return Config.model_validate(_without_blanks(values))
    except ValidationError as failure:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        path = _key_path(error, values)
        raise document.error(path, problem_of(error, path)) from None


def _without_blanks(values: Any) -> Any:
    """A key with nothing after it means the default, except among a library's parameters."""
    if not isinstance(values, dict):
        return values
    given = ((key, value) for key, value in values.items() if value is not None)
    return {key: value if key == "params" else _without_blanks(value) for key, value in given}


def _key_path(error: ErrorDetails, values: Any) -> KeyPath:
    """The error's location, less the union branches and short forms that the user never wrote."""
    path: list[str | int] = []
    for part in error["loc"]:
        if isinstance(values, dict) and (
            part in values or (error["type"] == "missing" and part != "range")
        ):
            values = values.get(part)
            path.append(str(part))
        elif isinstance(values, list) and isinstance(part, int):
            values = values[part]
            path.append(part)
    return tuple(path)


def problem_of(error: ErrorDetails, path: KeyPath) -> str:
    given, kind = error["input"], error["type"]
    if kind == "extra_forbidden":
        return f"is not a known key. {_key_hint(path)}"
    if kind == "missing":
        return "is required. Add it."
    if kind == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"is {given!r}. {suggestion(given, choices)}"
    if kind in ("model_type", "dict_type"):
        return f"must hold `key: value` pairs, but is {given!r:.60}."
    wanted = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"is {given!r:.60}, but {wanted.partition(', unable')[0]}."


def _key_hint(path: KeyPath) -> str:
    sections: dict[Any, type[Section]] = {"data": DataSpec, "folds": FoldSpec}
    section = Config if len(path) == 1 else sections.get(path[0], ModelSpec)
    if path[0] == "ensembles" and len(path) == 3:
        section = EnsembleSpec
    if path[:2] == ("data", "join"):
        section = JoinSpec
    if section is ModelSpec:
        inner: dict[str, type[Section]] = {
            "series": SeriesSpec,
            "search": SearchSpec,
            "pseudo_labels": PseudoLabelSpec,
        }
        section = RangeSpec if path[-3:-2] == ("space",) else inner.get(str(path[-2]), ModelSpec)
    if section is Config and path[0] in DataSpec.model_fields:
        return "Indent it under `data:`."
    hint = suggestion(path[-1], (own.alias or name for name, own in section.model_fields.items()))
    return f"{hint} A library's settings go under `params`." if section is ModelSpec else hint
