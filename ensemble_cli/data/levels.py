"""Category levels and class labels: one spelling for each, in a fixed order."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble_cli.data.table import distinct
from ensemble_cli.task import Array

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_NEEDLESS_END = re.compile(r"((?<=^\d)[.,]0+|(?<=[-\d]\d)[.,]0+|(?<=\w\w)\.)$")
_FEW_LEVELS = 200


def meaning(label: str) -> str:
    """What stays the same when a label is spelt another way: `YES`, `yes`; `1.0`, `1`."""
    label = unicodedata.normalize("NFKC", label).strip()  # macOS splits accents from letters
    return _NEEDLESS_END.sub("", label).casefold()


def as_number(label: str) -> float | None:
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def sorted_labels(labels: list[str]) -> list[str]:
    """By value when all are numbers, so that 10 follows 9."""
    if all(_NUMBER.fullmatch(label) for label in labels):
        return sorted(labels, key=lambda label: (as_number(label), label))
    return sorted(labels)


def read_levels(text: pa.Array, missing: Array | None = None) -> pd.Categorical:
    """Blank cells, and those in `missing`, have no level."""
    uniques, index = distinct(text)
    spelt = uniques.to_pylist()
    counts = np.bincount(index if missing is None else index[~missing], minlength=len(spelt))
    # Among many codes, `aB` and `Ab` are likely to be different things; so are `a` and `A`.
    mergeable = len(spelt) <= _FEW_LEVELS
    keys = [meaning(s) if mergeable and (len(s) > 1 or s.isdigit()) else s for s in spelt]
    usual = {keys[i]: spelt[i] for i in counts.argsort(kind="stable") if counts[i] and spelt[i]}
    levels = sorted_labels(list(usual.values()))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of[usual[key]] if key in usual else -1 for key in keys])[index]
    return pd.Categorical.from_codes(codes, pd.Index(levels, dtype="str"), validate=False)


def positions(labels: list[str], known: list[str] | tuple[str, ...]) -> Array:
    """Each label's index in `known`, however it is spelt, or -1."""
    place = {label: index for index, label in enumerate(known)}
    if not place.keys() >= set(labels) and len(known) <= 100 * _FEW_LEVELS:
        place = {meaning(label): index for index, label in enumerate(known)} | place
    found = [place[label] if label in place else place.get(meaning(label), -1) for label in labels]
    return np.array(found, dtype=np.intp)
