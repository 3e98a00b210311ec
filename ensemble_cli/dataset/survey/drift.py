"""How new rows differ from the training rows, judged from a binned sample of those."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.errors import some
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, sample_of
from ensemble_cli.dataset.survey.adversary import BINS, told_apart
from ensemble_cli.dataset.survey.evidence import as_numbers, excess
from ensemble_cli.tables.levels import positions

# Ordinary values have the bins below these.
_OTHER, _OUTSIDE, _BLANK = BINS - 3, BINS - 2, BINS - 1
_LEVELS_KEPT = 5000
_COMMON_ROWS = 20
_NEW_ROWS = 4000
_CELLS = 1_000_000
_CERTAIN = 5  # standard errors


@stored("drift_scale")
@dataclass(frozen=True)
class Scale:
    """One column's bins: between `edges`, or for the first of its `levels`, commonest first."""

    name: str
    edges: list[float]
    levels: list[str]
    outside: float  # the share of like rows that would be out of range, or have another level
    common: int = 0  # the levels that have a bin of their own

    @classmethod
    def learn(cls, column: pd.Series, rows: Array) -> "Scale":
        name = str(column.name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            counts = column.value_counts().iloc[:_LEVELS_KEPT]
            counts = counts[counts > 0]
            rare = column.count() - counts[counts > 1].sum()
            common = min(int((counts >= _COMMON_ROWS).sum()), _OTHER)
            return cls(name, [], counts.index.tolist(), (rare + 1) / (len(column) + 1), common)
        values = as_numbers(column)
        inner = np.sort(values[rows])[: np.count_nonzero(~np.isnan(values[rows]))]
        inner = inner[np.arange(1, _OTHER) * len(inner) // _OTHER] if len(inner) else inner
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        return cls(name, [ends[0], *inner.tolist(), ends[1]], [], 2 / (len(column) + 1))

    def bins(self, column: pd.Series) -> Array:
        if not self.edges:
            own = column.array.remove_unused_categories()
            places = positions(own.categories.tolist(), self.levels)
            bins = np.select([places < 0, places < self.common], [_OUTSIDE, places], _OTHER)
            return np.r_[bins, _BLANK][own.codes]
        values, (low, *inner, high) = as_numbers(column), self.edges
        bins = np.searchsorted(inner, values, "left") + np.searchsorted(inner, values, "right")
        bins = np.where((values < low) | (values > high), _OUTSIDE, bins // 2)
        return np.where(np.isnan(values), _BLANK, bins)


@stored("drift_profile")
@dataclass(frozen=True)
class Profile:
    """What is kept of the training rows: no value but the columns' levels and quantiles."""

    scales: list[Scale]
    sample: Array  # (rows, columns) of bins
    rows: int
    has_groups: bool = False

    @classmethod
    def learn(cls, train: pd.DataFrame) -> "Profile":
        columns = [column for _, column in train.items() if column.dtype != "str"]
        rows = sample_of(len(train), int(np.clip(_CELLS // max(len(columns), 1), 500, 4000)))
        scales = in_threads(lambda column: Scale.learn(column, rows), columns)
        profile = cls(scales, _binned(scales, train.take(rows)), len(train))
        return replace(profile, sample=_within(profile, profile.sample))

    def only(self, names: Iterable[str]) -> "Profile":
        kept = np.flatnonzero(np.isin([scale.name for scale in self.scales], list(names)))
        return replace(self, scales=[self.scales[at] for at in kept], sample=self.sample[:, kept])

    def binned(self, frame: pd.DataFrame) -> Array:
        """A sample of new rows."""
        rows = sample_of(len(frame), min(4 * len(self.sample), _NEW_ROWS))
        return _binned(self.scales, frame.take(rows))

    def to_arrays(self) -> dict[str, Array]:
        about = json.dumps({key: value for key, value in asdict(self).items() if key != "sample"})
        return {"profile.about": np.array(about.encode()), "profile.sample": self.sample}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Profile | None":
        if "profile.about" not in arrays:
            return None
        about = json.loads(arrays["profile.about"].item())
        scales = [Scale(**scale) for scale in about["scales"]]
        return cls(scales, arrays["profile.sample"], about["rows"], about["has_groups"])


def _binned(scales: list[Scale], frame: pd.DataFrame) -> Array:
    bins = np.empty((len(frame), len(scales)), np.uint8)
    for place, scale in enumerate(scales):
        bins[:, place] = scale.bins(frame[scale.name])
    return bins


class DriftWatch:
    """Gathers an even sample of rows that come in batches. An old run has no profile."""

    def __init__(self, profile: Profile | None, columns: set[str]) -> None:
        self.profile = profile and profile.only(columns)
        self.sample, self.rows = np.empty((0, 0), np.uint8), 0

    def see(self, batch: pd.DataFrame) -> None:
        if not (self.profile and self.profile.scales):
            return
        new, total = self.profile.binned(batch), self.rows + len(batch)
        if self.rows:
            rate = min(len(self.sample) / self.rows, len(new) / len(batch), _NEW_ROWS / total)
            parts = (self.sample, self.rows), (new, len(batch))
            new = np.concatenate([own[sample_of(len(own), round(rate * n))] for own, n in parts])
        self.sample, self.rows = new, total

    def notes(self, rows: str) -> list[str]:
        return drift_notes(self.profile, self.sample, rows) if self.profile else []


def drift_notes(profile: Profile, new: Array, rows: str) -> list[str]:
    """`new` holds bins, and `rows` is what to call them."""
    if not (profile.sample.size and new.size):
        return []
    found: dict[str, list[str]] = {}
    named = []
    for place, kind, share in _plain_changes(profile, new):
        found.setdefault(kind, []).append(f"{profile.scales[place].name!r} ({share:.0%})")
        named.append(place)
    notes = [
        f"The {rows} rows have {kind} in {some(columns, 8)}." for kind, columns in found.items()
    ]
    rest = np.setdiff1d(np.arange(len(profile.scales)), named)
    sides = profile.sample[:, rest], _within(profile, new)[:, rest]
    auc, columns = told_apart(*sides, profile.has_groups)
    if columns:
        listed = some((repr(profile.scales[rest[place]].name) for place in columns), 8)
        notes.append(
            f"The {rows} rows differ from training in {listed}: a classifier has AUC {auc:.2f}."
        )
    return notes


def has_drifted(profile: Profile, new: Array) -> bool:
    return bool(told_apart(profile.sample, _within(profile, new), profile.has_groups)[1])


def _within(profile: Profile, new: Array) -> Array:
    """No training row has an unseen level, so that alone would tell the two apart."""
    has_levels = np.array([not scale.edges for scale in profile.scales], dtype=bool)
    return np.where((new == _OUTSIDE) & has_levels, _OTHER, new)


def _plain_changes(profile: Profile, new: Array) -> Iterator[tuple[int, str, float]]:
    def rose(share: float, usual: float, rows: int, least: float) -> bool:
        return share - usual >= least and excess(share, len(new), usual, rows) > _CERTAIN

    outside, blank = ((new == special).mean(axis=0) for special in (_OUTSIDE, _BLANK))
    blank_before = (profile.sample == _BLANK).mean(axis=0)
    for place, scale in enumerate(profile.scales):
        least = 0.05 if scale.edges else max(0.01, scale.outside / 2)
        if rose(outside[place], scale.outside, profile.rows, least):
            kind = "values outside the training range" if scale.edges else "unseen levels"
            yield place, kind, outside[place]
        elif len(new) >= 10 and rose(blank[place], blank_before[place], len(profile.sample), 0.1):
            yield place, "far more blanks than training", blank[place]
