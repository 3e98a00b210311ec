"""Steps that users write: a transformer, which is fitted, or a function of a DataFrame."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli import usercode
from ensemble_cli.core.errors import SettingError
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features.vocabulary import Vocabulary

_CHECKED_ROWS, _CHECKED_ALONE = 40, 4


@stored("transformer")
class UserTransformer:
    """A scikit-learn-style transformer. Its columns are added, or replace those of their name."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer
        self.vocabulary = Vocabulary()

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        try:
            made = self._fit_transform(frame, target)
        except Exception as error:
            error.add_note(
                f"It is from the step {type(self.transformer).__name__}, which gets all features."
            )
            raise
        return self.vocabulary.fit_transform(self._merged(frame, made), target)

    def _fit_transform(self, frame: Frame, target: Target) -> Any:
        if hasattr(self.transformer, "fit_transform"):
            return self.transformer.fit_transform(frame.to_pandas(), target.y)
        self.transformer.fit(frame.to_pandas(), target.y)
        return self.transformer.transform(frame.to_pandas())

    def transform(self, frame: Frame) -> Frame:
        made = self.transformer.transform(frame.to_pandas())
        return self.vocabulary.transform(self._merged(frame, made))

    def _merged(self, frame: Frame, made: Any) -> Frame:
        made = pd.DataFrame(made.toarray() if hasattr(made, "toarray") else made)
        texts, columns = frame.names("O"), {}
        for label, column in made.set_axis(range(len(frame))).infer_objects().items():
            name = label if isinstance(label, str) else f"{type(self.transformer).__name__}{label}"
            columns[name] = _as_kind(column, _kind(column, name in texts))
        return frame.with_columns(Frame.of(columns, len(frame)).columns)


@stored("function", shared=True)
class UserFunction:
    """It gets categories as text, as `read_csv` gives them, and must work row by row."""

    def __init__(self, function: Callable[[pd.DataFrame], Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "the function")

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        given, texts = _as_read(frame), frame.names("O")
        made = self._call(given)
        changed = [n for n in made if not (n in given and made[n].equals(given[n]))]
        self.kinds = {name: _kind(made[name], name in texts) for name in changed}
        self.flags = [name for name in changed if made[name].dtype == bool]
        # One that gives most of its input back gives the whole table, and not just new columns.
        lacking = [name for name in given if name not in made]
        self.dropped = lacking if len(lacking) < len(given.columns) / 2 else []
        self._require_row_by_row(given, made)
        return self._merged(frame, made, given)

    def transform(self, frame: Frame) -> Frame:
        return self._merged(frame, self._with_flags(self._call(given := _as_read(frame))), given)

    def _with_flags(self, made: pd.DataFrame) -> pd.DataFrame:
        """`get_dummies` makes no column for a level that these rows lack."""
        return made.assign(**{name: False for name in self.flags if name not in made})

    def _call(self, given: pd.DataFrame) -> pd.DataFrame:
        try:
            made = self.function(own := given.copy())
        except KeyError as error:
            error.add_note("A step gets the features, but no target, id or dropped column.")
            raise
        made = own if made is None else made
        if isinstance(made, pd.Series | np.ndarray):
            made = pd.DataFrame(made).add_prefix(f"{self.name}.")
        if not isinstance(made, pd.DataFrame) or len(made) != len(given):
            raise ValueError(f"{self.name} must return a DataFrame with the rows that it is given")
        if made.columns.has_duplicates:
            twice = made.columns[made.columns.duplicated()][0]
            raise ValueError(f"{self.name} returns two columns named {twice!r}")
        is_reordered = made.index.sort_values().equals(given.index)
        made = made.sort_index() if is_reordered else made.set_axis(given.index)
        return made.rename(columns=str).infer_objects()

    def _merged(self, frame: Frame, made: pd.DataFrame, given: pd.DataFrame) -> Frame:
        if lacking := [name for name in self.kinds if name not in made]:
            raise ValueError(self._about_other_rows(lacking[0]))
        # A repair, such as of blanks, may have had nothing to do among the training rows.
        same = (name for name in given if name in made and name not in self.kinds)
        kinds = {n: frame[n].dtype.kind for n in same if not made[n].equals(given[n])} | self.kinds
        columns = {name: _as_kind(made[name], kind) for name, kind in kinds.items()}
        kept = frame.select(name for name in frame.columns if name not in self.dropped)
        return kept.with_columns(Frame.of(columns, len(frame)).columns)

    def _require_row_by_row(self, given: pd.DataFrame, made: pd.DataFrame) -> None:
        """A mean or a count would be another on each fold, on the test rows and on one new row."""
        spread = given.index[:: len(given) // _CHECKED_ROWS + 1]
        blanks = pd.Index([given[name].isna().idxmax() for name in given])
        self._compare(spread.union(blanks.unique())[::-1], given, made)
        numbers = [name for name, kind in self.kinds.items() if kind == "f"][:_CHECKED_ALONE]
        for row in {0, *(_as_kind(made[name], "f").fillna(-np.inf).idxmax() for name in numbers)}:
            self._compare(pd.Index([row]), given, made)

    def _compare(self, rows: pd.Index, given: pd.DataFrame, made: pd.DataFrame) -> None:
        try:
            again = self._with_flags(self._call(given.loc[rows].reset_index(drop=True)))
        except Exception:
            return  # it would fail on new rows too, and so mislead nobody
        for name, kind in self.kinds.items():
            if name not in again or not _are_alike(made.loc[rows, name], again[name], kind):
                raise ValueError(self._about_other_rows(name))

    def _about_other_rows(self, column: str) -> str:
        return (
            f"{self.name} makes {column!r} from other rows than its own, so new rows would get "
            "other values. Use a recipe such as aggregates, or a class with fit and transform"
        )


def _as_read(frame: Frame) -> pd.DataFrame:
    return frame.to_pandas().astype(dict.fromkeys(frame.names("i"), "str"))


def _kind(column: pd.Series, was_text: bool) -> str:
    """In the letters of `Frame.names`."""
    if pd.api.types.is_numeric_dtype(column) or column.dtype.kind in "mM":
        return "M" if column.dtype.kind == "M" else "f"
    return "O" if was_text and column.dtype == "str" else "i"


def _as_kind(column: pd.Series, kind: str) -> pd.Series:
    if kind == "f":
        column = column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column
        return column.astype(float).replace([np.inf, -np.inf], np.nan)
    if kind == "M":
        return pd.to_datetime(column)
    return column.astype("str").astype("category" if kind == "i" else "str")


def _are_alike(first: pd.Series, second: pd.Series, kind: str) -> bool:
    first, second = (_as_kind(own, kind).reset_index(drop=True) for own in (first, second))
    if kind == "f":
        return bool(np.allclose(first, second, rtol=1e-5, atol=1e-12, equal_nan=True))
    return bool(first.astype(object).equals(second.astype(object)))


def own_step(source: Any, folder: Path) -> UserTransformer | UserFunction:
    """`source` is an import path, a class, an object or a function."""
    found = usercode.load(source, folder) if isinstance(source, str) else source
    is_class, fits = isinstance(found, type), hasattr(found, "fit") and hasattr(found, "transform")
    if fits and (is_class or found is source):
        return UserTransformer(found() if is_class else deepcopy(found))
    if callable(found) and not (is_class or fits):
        return UserFunction(found)
    problem = f"has {source!r}, which is neither a function nor a class with fit and transform."
    raise SettingError((), problem)
