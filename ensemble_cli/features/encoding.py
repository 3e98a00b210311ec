"""A prepared frame as the matrix that each family of models needs."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.io.parsers.readers import STR_NA_VALUES

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.frame import Category, Frame, as_matrix
from ensemble_cli.tables.number_spellings import MISSING

_MOST_LEVELS = 100
_ONE_HOT_CELLS = 200_000_000


@stored("codes", shared=True)
class Codes:
    """Numbers as they are, categories as their codes, text as two lengths; NaN is missing."""

    def __init__(self, frame: Frame) -> None:
        place = {name: index for index, name in enumerate(frame.columns)}
        self.texts = [place[name] for name in frame.names("O")]
        self.names = [*frame.columns, *(f"{name} (words)" for name in frame.names("O"))]
        self.recodes = {place[name]: _recoding(frame.columns[name]) for name in frame.names("i")}

    @property
    def categorical(self) -> list[int]:
        return list(self.recodes)

    def __call__(self, frame: Frame) -> Array:
        columns = list(frame.columns.values())
        for place, recode in self.recodes.items():
            columns[place] = recode[columns[place].codes]
        for place in self.texts:
            columns[place], words = _lengths(pa.array(columns[place]))
            columns.append(words)
        return as_matrix(columns).T


def _lengths(texts: pa.Array) -> tuple[Array, Array]:
    """In characters and in words."""
    trimmed = pc.utf8_trim_whitespace(texts)
    pieces = pc.list_value_length(pc.utf8_split_whitespace(trimmed))
    words = pc.if_else(pc.equal(trimmed, ""), 0, pieces)
    return np.asarray(pc.utf8_length(texts)), np.asarray(words)


def _gaps(column: Category) -> Array:
    """Where a word such as `NA` is the only way in which a column marks a gap, it takes the place
    of a blank: it stays distinct from every other level, and the spelling changes no result.
    """
    if isinstance(column.levels, range):
        return np.zeros(len(column.levels), dtype=bool)
    is_gap = np.array([str(level).lower() in MISSING for level in column.levels], dtype=bool)
    return is_gap & (is_gap.sum() == 1 and not (column.codes < 0).any())


def _recoding(column: Category) -> Array:
    """Code to number, with the last entry for -1."""
    is_gap = _gaps(column)
    return np.r_[np.where(is_gap, np.nan, (~is_gap).cumsum() - 1), np.nan]


@stored("filled", shared=True)
class Filled:
    """Codes with gaps filled by the median."""

    def __init__(self, frame: Frame) -> None:
        self.codes = Codes(frame)
        self.names, self.categorical = self.codes.names, self.codes.categorical
        matrix = self.codes(frame)
        has_gaps = bool(np.isnan(matrix).any())
        self.medians = np.array([_median(column, has_gaps) for column in matrix.T])

    def __call__(self, frame: Frame) -> Array:
        matrix = self.codes(frame)
        return np.where(np.isnan(matrix), self.medians, matrix)


def _median(column: Array, has_gaps: bool) -> float:
    # Test rows may have gaps where the training rows have none; a sample serves for those.
    ordered = np.sort(column[:: 1 if has_gaps else len(column) // 20_000 + 1])
    count = ordered.searchsorted(np.nan)  # gaps sort last
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count else 0.0


@stored("scaled", shared=True)
class Scaled:
    """Numbers filled, flagged where missing and standardised; common levels one-hot."""

    def __init__(self, frame: Frame, raw: bool, unscaled: tuple[str, ...]) -> None:
        self.codes, self.raw = Codes(frame), raw
        self.categorical: list[int] = []
        matrix, names = self.codes(frame), self.codes.names
        self.numbers = [place for place in range(len(names)) if place not in self.codes.recodes]
        self.names = [names[place] for place in self.numbers]
        if not raw:
            numbers = matrix[:, self.numbers] if self.codes.recodes else matrix
            self._learn_scales(numbers, np.isin(self.names, unscaled))
        most = most_levels(len(frame), len(self.codes.recodes))
        self.levels = {place: _common(matrix[:, place], most) for place in self.codes.recodes}
        for place, levels in self.levels.items():
            spelt = dict(zip(self.codes.recodes[place], frame.columns[names[place]].levels))  # noqa: B905
            self.names += [f"{names[place]}={spelt.get(level, '')}" for level in levels]

    def _learn_scales(self, numbers: Array, unscaled: Array) -> None:
        """Column by column, which copies nothing large. Unscaled columns never have gaps."""
        count = numbers.shape[1]
        self.medians, self.centre, self.spread = np.zeros(count), np.zeros(count), np.ones(count)
        self.flagged = np.flatnonzero(np.isnan(numbers.sum(axis=0)))
        self.names += [f"{self.names[place]} (missing)" for place in self.flagged]
        for place in np.flatnonzero(~unscaled):
            column = numbers[:, place]
            self.medians[place] = median = _median(column, len(self.flagged) > 0)
            column = np.where(np.isnan(column), median, column)
            self.centre[place], spread = column.mean(), column.std()
            self.spread[place] = 1 if spread <= 1e-12 * abs(self.centre[place]) else spread

    def __call__(self, frame: Frame) -> Array:
        matrix = self.codes(frame)
        encoded = np.zeros((len(frame), len(self.names)), order="C" if self.levels else "F")
        numbers, done = encoded[:, : len(self.numbers)], len(self.numbers)
        numbers[:] = matrix[:, self.numbers] if self.levels else matrix
        if not self.raw:
            gaps = np.isnan(numbers)
            np.copyto(numbers, self.medians, where=gaps)
            numbers -= self.centre
            numbers /= self.spread
            encoded[:, done : done + len(self.flagged)] = gaps[:, self.flagged]
            done += len(self.flagged)
        rows = np.arange(len(frame))
        for place, levels in self.levels.items():
            codes = np.fmax(matrix[:, place], -1)
            found = levels[:-1].searchsorted(codes)
            encoded[rows, done + found] = levels[found] == codes
            done += len(levels)
        return encoded


def most_levels(rows: int, categories: int) -> int:
    """How many of each category's levels get a column."""
    return int(np.clip(_ONE_HOT_CELLS // max(rows * categories, 1), 4, _MOST_LEVELS))


def _common(codes: Array, most: int) -> Array:
    levels, counts = np.unique(np.nan_to_num(codes, nan=-1), return_counts=True)
    return np.sort(levels[np.argsort(-counts, kind="stable")[:most]])


@stored("frame")
class AsFrame:
    """The frame itself, for estimators that pick columns by name."""

    def __init__(self, frame: Frame) -> None:
        self.names = list(frame.columns)
        self.categorical: list[int] = []

    def __call__(self, rows: Frame) -> pd.DataFrame:
        return rows.to_pandas()


@dataclass(frozen=True)
class Dtypes:
    """What an estimator expects of a frame. We hold all numbers as floats, and words as levels."""

    as_text: bool  # categories as strings
    whole: bool  # whole numbers as integers


@stored("notebook_frame")
class AsNotebookFrame(AsFrame):
    """The frame as pandas would have read it."""

    def __init__(self, frame: Frame, dtypes: Dtypes) -> None:
        super().__init__(frame)
        kinds = ((name, _notebook_dtype(own, dtypes)) for name, own in frame.to_pandas().items())
        self.kinds = {name: kind for name, kind in kinds if kind}
        self.gaps: dict[str, list[str]] = {}
        for name in frame.names("i"):
            words = compress(frame.columns[name].levels, _gaps(frame.columns[name]))
            self.gaps[name] = [word for word in words if word in STR_NA_VALUES]

    def __call__(self, rows: Frame) -> pd.DataFrame:
        frame = rows.to_pandas()
        for name, gaps in self.gaps.items():
            frame[name] = frame[name].cat.remove_categories(gaps)
        for name, kind in self.kinds.items():
            frame[name] = _converted(frame[name], kind)
        return frame


def _notebook_dtype(column: pd.Series, dtypes: Dtypes) -> str | None:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return "int64" if dtypes.whole and column.dtype.kind == "f" and _is_whole(column) else None
    is_flag = set(column.cat.categories.astype(str).str.lower()) <= {"true", "false"}
    if is_flag and column.notna().all():
        return "bool"
    if dtypes.as_text:
        return "str"
    return "numbered" if _as_numbers(column.cat.categories).notna().all() else None


def _as_numbers(levels: pd.Index) -> pd.Index:
    """Missing where a level is a word, or another spelling of an earlier one's number."""
    numbers = pd.to_numeric(levels, errors="coerce")
    return numbers.where(~numbers.duplicated())


def _is_whole(column: pd.Series) -> bool:
    return bool(((column % 1 == 0) & (column.abs() < 2**53)).all())


def _converted(column: pd.Series, kind: str) -> pd.Series:
    """Later rows may have gaps or fractions that the dtype cannot hold, and then stay floats."""
    if kind == "numbered":  # or encoders would sort 10 before 2
        numbers = _as_numbers(column.cat.categories)
        known = column.cat.remove_categories(column.cat.categories[numbers.isna()])
        return known.cat.rename_categories(numbers.dropna())
    if kind == "bool":
        column = column.astype("str").str.lower().map({"true": 1.0, "false": 0.0})
    return column.astype(kind) if kind == "str" or _is_whole(column) else column


Encoder = Codes | Filled | Scaled | AsFrame


def fit_encoder(frame: Frame, style: str, raw: bool, unscaled: tuple[str, ...]) -> Encoder:
    if style == "scaled":
        return Scaled(frame, raw, unscaled)
    return Filled(frame) if style == "filled" and not raw else Codes(frame)
