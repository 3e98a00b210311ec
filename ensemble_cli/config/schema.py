"""The shape of a config. Names of types, rules and columns are checked in planning."""

import codecs
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | Path) else value


def listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) and "." not in value else value


def is_frame(value: Any) -> bool:
    signs = ("columns", "__arrow_c_stream__", "__arrow_c_array__")
    return any(hasattr(type(value), sign) for sign in signs)


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("must be an encoding, such as utf-8, cp1252, cp1251 or gbk") from None
    return name


def _as_table(value: Any) -> Any:
    if not isinstance(value, str | Path) and not is_frame(value):
        raise ValueError("must be a file's path, a DataFrame or an Arrow table")
    return _as_text(value)


def _python_spellings(params: dict[str, Any]) -> dict[str, Any]:
    return {name: _python_spelling(value) for name, value in params.items()}


def _python_spelling(value: Any) -> Any:
    """Parameters are pasted from notebooks. CatBoost's `No` is a real value, and is kept."""
    spellings = {"None": None, "yes": True, "no": False}
    return spellings.get(value, _unquoted(value)) if isinstance(value, str) else value


def _unquoted(text: str) -> Any:
    if not re.fullmatch(r"-?\d{1,18}(\.\d*)?([eE][-+]?\d+)?", text):
        return text
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _short_for(key: str, accepts: Any) -> Any:
    """Lets a bare value stand for `{key: value}`."""

    def expand(value: Any) -> Any:
        return value if isinstance(value, dict | BaseModel) else {key: value}

    return BeforeValidator(expand, json_schema_input_type=accepts)


Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
Texts = Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=list[Text] | Text)]
Keyword = BeforeValidator(_as_keyword)
NameOrObject = Annotated[Any, Keyword, WithJsonSchema({"type": "string"})]
Step = Annotated[Any, Keyword, WithJsonSchema({"type": ["string", "object"]})]
Steps = Annotated[list[Step], BeforeValidator(listed, json_schema_input_type=list[Step] | Step)]
Table = Annotated[Any, AfterValidator(_as_table), WithJsonSchema({"type": "string"})]
Positive = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31 - 1000)]
Share = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Names = Annotated[list[Text], Field(min_length=1)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        changed = {}
        for name, field in type(self).model_fields.items():
            value, default = getattr(self, name), field.get_default(call_default_factory=True)
            # Types first, since a DataFrame compares cell by cell.
            if type(value) is not type(default) or value != default:
                changed[field.alias or name] = _unwrapped(value)
        return changed


def _unwrapped(value: Any) -> Any:
    """Unlike pydantic's own dump, this leaves DataFrames and estimators as they are."""
    if isinstance(value, dict):
        return {key: _unwrapped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unwrapped(item) for item in value]
    return value.changed() if isinstance(value, Section) else value


def _one_or_several(names: str | list[str]) -> str | list[str]:
    if isinstance(names, list) and len(set(names)) < len(names):
        raise ValueError("must name each column once")
    return names[0] if isinstance(names, list) and len(names) == 1 else names


class JoinSpec(Section):
    file: Annotated[
        list[Table],
        BeforeValidator(listed, json_schema_input_type=list[str] | str),
        Field(min_length=1),
    ] = Field(description="A side table, or several with the same columns.")
    by: dict[Text, Text] | Texts | None = Field(
        default=None, description="The key, or {ours: theirs}. Default: the shared columns."
    )
    aggregate: bool | None = Field(default=None, description="Default: if a key has many rows.")


Join = Annotated[JoinSpec, _short_for("file", JoinSpec | str)]


def as_list(names: str | list[str] | None) -> list[str]:
    """A setting that takes one name, several or none."""
    return [names] if isinstance(names, str) else names or []


class DataSpec(Section):
    train: Table = Field(description="A text table, Parquet, a spreadsheet or ARFF.")
    target: Annotated[Text | Names, AfterValidator(_one_or_several)] = Field(
        description="The column to predict, or several."
    )
    test: Table | None = None
    sample_submission: Table | None = None
    id: Text | list[Text] | None = Field(
        default=None, description="Never a feature, unless it is a date or one of several."
    )
    extra: Annotated[list[Table], BeforeValidator(listed)] = Field(
        default=[], description="More training rows: in every fit, never scored."
    )
    join: Annotated[list[Join], BeforeValidator(listed)] = Field(
        default=[], description="Left joins onto the training, test and predicted rows."
    )
    derive: dict[Text, Text] = Field(
        default={}, description="New columns, each from an expression over one row's others."
    )
    drop: Texts = []
    keep: Texts = Field(default=[], description="Columns that are never left out as leaks.")
    categorical: Texts = Field(default=[], description="Numbers that are really categories.")
    weight: Text | None = Field(default=None, description="Row weights, for every fit and score.")
    positive: Text | Names | None = Field(
        default=None,
        description="Default: the last label in sorted order. Several targets take a list.",
    )
    order: Texts = Field(default=[], description="An ordinal target's labels, lowest first.")
    whole: bool | None = Field(default=None, description="Submit a quantity as whole numbers.")
    header: bool | None = Field(default=None, description="If false, the columns are c1, c2, ...")
    encoding: Annotated[Text, AfterValidator(_known_encoding)] | None = Field(
        default=None, description="Overrules the one that is detected."
    )
    sheet: Text | None = Field(default=None, description="Default: a spreadsheet's largest.")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Settles numbers like 1,234."
    )
    day_first: bool | None = Field(default=None, description="Settles dates like 01/02/2024.")

    @property
    def targets(self) -> list[str]:
        return as_list(self.target)

    @property
    def codec(self) -> str | None:
        return self.encoding and codecs.lookup(self.encoding).name


class FoldSpec(Section):
    count: Annotated[int, Field(ge=2, le=1000)] = 5
    seed: Seed = 42
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    stratify: Text | None = Field(default=None, description="Balance this column, not the target.")
    group: Text | Names | None = Field(
        default=None, description="Rows with one value stay in one fold. A list stays features."
    )
    prefix: bool | None = Field(default=None, description="The group is `P12` of `P12_3`.")
    duplicates: bool | None = Field(
        default=None, description="Rows with the same features stay in one fold."
    )
    near: Length | None = Field(default=None, description="Duplicates may lie this far apart.")
    whole: Share | None = Field(default=None, description="The share of groups that are not split.")
    span: Length | None = Field(default=None, description="Groups are stretches of this length.")
    time: Text | Names | None = Field(
        default=None, description="Every fit learns from earlier rows only."
    )
    horizon: Length | Annotated[list[Length], Field(min_length=2)] | None = Field(
        default=None, description="The folds' length, or each one's: days, or the column's unit."
    )
    gap: Length | None = Field(default=None, description="Left out before each time fold.")
    series: Text | None = Field(default=None, description="Time counts back from each one's end.")
    backwards: bool | None = Field(default=None, description="Smaller values come later.")
    blanks: bool | None = Field(
        default=None, description="A blank group is a new one, and a blank time the oldest."
    )
    column: Text | None = Field(default=None, description="A column that gives each row's fold.")


class SeriesSpec(Section):
    time: Texts = Field(default=[], description="Default: that of the folds.")
    keys: Texts | None = Field(default=None, description="The columns that tell series apart.")
    horizon: Length | None = Field(default=None, description="How far ahead the test rows reach.")
    seasons: list[Length] | None = Field(
        default=None, description="Their lengths, as the horizon's."
    )


Number = Annotated[int | float, Field(allow_inf_nan=False)]


class RangeSpec(Section):
    low: Number
    high: Number
    log: bool = Field(default=False, description="Each factor is as likely as any other.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` must be below `high`")
        if self.log and self.low <= 0:
            raise ValueError("`log` needs a `low` above 0")
        return self

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def rounded(self, value: float) -> int | float:
        """To as many digits as tell one trial from another."""
        if self.is_whole:
            return round(value)
        digits = 3 + int(math.log10(max(abs(value) / (self.high - self.low), 1)))
        return float(min(max(float(f"{value:.{digits}g}"), self.low), self.high))


Choices = Annotated[
    list[Any],
    Field(min_length=1),
    AfterValidator(lambda values: [_python_spelling(value) for value in values]),
]
Dimension = Annotated[
    Annotated[RangeSpec, Tag("range")] | Annotated[Choices, Tag("choices")],
    Discriminator(lambda own: "range" if isinstance(own, dict | RangeSpec) else "choices"),
]


class SearchSpec(Section):
    trials: Annotated[int, Field(ge=1, le=1000)] = 30
    space: Annotated[dict[Text, Dimension], Field(min_length=1)] | None = Field(
        default=None, description="A range or a list for each parameter. Default: the type's."
    )
    prune: bool = Field(default=True, description="Give up poor trials after their first folds.")


class PseudoLabelSpec(Section):
    teachers: Annotated[
        list[Text | Names],
        BeforeValidator(listed, json_schema_input_type=list[Text | Names] | Text),
        Field(min_length=1),
    ] = Field(alias="from", description="The model that labels the test rows, or several.")
    confidence: Share | None = Field(
        default=None, description="Only rows this sure. Default: all, with their probabilities."
    )

    @property
    def names(self) -> list[str]:
        return [name for own in self.teachers for name in as_list(own)]


class ModelSpec(Section):
    type: NameOrObject = Field(description="See `ensemble list`; or an estimator's import path.")
    params: Annotated[dict[str, Any], AfterValidator(_python_spellings)] = Field(
        default={}, description="On top of the library's own defaults, under its own names."
    )
    features: Steps = Field(
        default=[], description="`raw`, recipes, or the import paths of functions and classes."
    )
    columns: Texts | None = None
    search: Annotated[SearchSpec, _short_for("trials", SearchSpec | int)] | None = Field(
        default=None, description="Tune `params`; a number is that of the trials."
    )
    pseudo_labels: Annotated[PseudoLabelSpec, _short_for("from", PseudoLabelSpec | str)] | None = (
        Field(default=None, description="Also learn from test rows that another model labels.")
    )
    early_stopping: Positive | None = Field(default=None, description="Patience, in rounds.")
    seeds: Annotated[int, Field(ge=1, le=1000)] = 1
    refit: bool | None = Field(default=None, description="One more fit, on all rows.")
    target_transform: Literal["log1p", "log", "sqrt"] | None = None
    task: Annotated[Literal["multiclass", "regression"] | None, Keyword] = Field(
        default=None, description="Learn ordered classes as a quantity, or the target as classes."
    )
    tolerance: Weight | None = Field(
        default=None, description="A quantity as classes: how near a value counts as a hit."
    )
    series: SeriesSpec | None = Field(
        default=None, description="For the recipes that forecast. Default: found in the data."
    )
    extrapolation: Annotated[float, Field(ge=0)] | None = Field(
        default=None, description="Regression: how far past the training range, in its widths."
    )
    threshold: Share | None = Field(default=None, description="Binary: votes positive above this.")
    device: Literal["cpu", "cuda"] | None = None
    max_rows: Annotated[int, Field(ge=10)] | None = Field(
        default=None, description="Fit on a sample."
    )
    max_rounds: list[Positive | None] | None = Field(
        default=None, description="Where a time limit stopped each fit; written to resolved.yaml."
    )
    trial: bool = Field(
        default=False, description="It comes from a search; written to resolved.yaml."
    )
    base: "Model | None" = Field(default=None, description="The model that bagging repeats.")
    rule: Literal["mean", "median", "majority"] | None = None
    oof: Text | None = Field(default=None, description="`files`: out-of-fold predictions.")
    test: Text | None = Field(default=None, description="`files`: test predictions.")
    same_folds: bool = Field(default=False, description="`files`: made on this run's folds.")
    run: Positive | None = Field(
        default=None, description="`stored`: a number from `ensemble history`."
    )
    models: Texts | None = Field(default=None, description="`stored`, `files`: names or globs.")
    output: Text | None = Field(
        default=None, description="`stored`: another config's or a teammate's output folder."
    )


Model = Annotated[ModelSpec, _short_for("type", ModelSpec | str)]
StackInput = Literal["probabilities", "logits", "labels"]


class EnsembleSpec(Section):
    rule: Annotated[str, Keyword] = Field(description="See `ensemble list`.")
    of: Texts | None = Field(default=None, description="Names or globs. Default: all models.")
    weights: list[Weight] | Literal["validation"] | None = None
    k: int | None = None
    threshold: Share | None = Field(
        default=None, description="Fixes the cut that is otherwise tuned."
    )
    calibrate: bool = False
    nonnegative: bool = True
    alpha: Weight = 0.0
    smooth: bool = Field(
        default=False, description="log_pool: soften zeros, and add class offsets."
    )
    steps: Annotated[int, Field(ge=1, le=10_000)] = 50
    meta: Model | None = None
    inputs: Annotated[
        list[StackInput],
        BeforeValidator(listed, json_schema_input_type=list[StackInput] | StackInput),
        Field(min_length=1),
    ] = ["probabilities"]
    passthrough: bool | list[Text] = False


Ensemble = Annotated[EnsembleSpec, _short_for("rule", EnsembleSpec | str)]


class Config(Section):
    """An ensemble run. Only `data.train` and `data.target` are required."""

    data: DataSpec
    task: Annotated[Literal["binary", "multiclass", "regression"] | None, Keyword] = None
    metric: NameOrObject | None = None
    seed: Seed = Field(default=42, description="The models' seed; the folds have their own.")
    folds: Annotated[FoldSpec, _short_for("count", FoldSpec | int)] = Field(
        default_factory=FoldSpec, description="Default: chosen to mirror the test file."
    )
    portfolio: Annotated[Literal["fast", "default", "best", "none"] | None, Keyword] = None
    time_limit: Length | None = Field(default=None, description="Seconds, for the whole command.")
    features: Steps = Field(
        default=[], description="Steps for every trained model, before its own."
    )
    models: dict[Text, Model] = {}
    ensembles: dict[Text, Ensemble] | None = Field(default=None, description="Default: every rule.")
    submit: Text = "best"
    output: Text | None = None
    store: Text | None = None
    root: Text | None = Field(
        default=None, description="Where paths start. Default: the config's folder."
    )
    keep_models: bool = True
    meta_format: Literal["csv", "parquet"] = "csv"
