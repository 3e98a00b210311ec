"""Category levels and class labels: one spelling for each, in a fixed order."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble_cli.data.table import distinct
from ensemble_cli.task import Array

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_NEEDLESS_END = re.compile(r"((?<=^\d)[.,]0+|(?<=[-\d]\d)[.,]0+|(?<=\w\w)\.)$")
_FEW_LEVELS = 200
_STRAY_SHARE = 0.05


def _written(label: str) -> str:
    """Without what never tells two labels apart: `1.0` is `1`, and `Inc.` is `Inc`."""
    label = unicodedata.normalize("NFKC", label).strip()  # macOS splits accents from letters
    return _NEEDLESS_END.sub("", label)


def meaning(label: str) -> str:
    """The same, and without letter case."""
    return _written(label).casefold()


def as_number(label: str) -> float | None:
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def sorted_labels(labels: list[str]) -> list[str]:
    """By value when all are numbers, so that 10 follows 9."""
    if all(_NUMBER.fullmatch(label) for label in labels):
        return sorted(labels, key=lambda label: (as_number(label), label))
    return sorted(labels)


def exact_levels(text: pa.Array) -> pd.Categorical:
    """Every spelling is a level. Blank cells have none."""
    spelt, index = distinct(text)
    return _categorical(spelt.to_pylist(), index)


def learn_levels(text: pa.Array, are_labels: bool = False) -> pd.Categorical:
    """With stray spellings read as the usual one."""
    uniques, index = distinct(text)
    spelt = uniques.to_pylist()
    if len(spelt) <= _FEW_LEVELS:  # among many codes, two are bound to look alike
        usual = _usual_spellings(dict(zip(spelt, np.bincount(index), strict=True)), are_labels)
        spelt = [usual[spelling] for spelling in spelt]
    return _categorical(spelt, index)


def _categorical(spelt: list[str], index: Array) -> pd.Categorical:
    levels = sorted_labels(list(set(spelt) - {""}))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of.get(spelling, -1) for spelling in spelt], dtype=np.intp)[index]
    return pd.Categorical.from_codes(codes, pd.Index(levels, dtype="str"), validate=False)


def _usual_spellings(counts: dict[str, int], are_labels: bool) -> dict[str, str]:
    written: Counter[str] = Counter()
    for spelling, count in counts.items():
        written[_written(spelling)] += count
    alike = _by_case(form for form, _ in written.most_common() if form)
    merged = {forms[0].casefold() for forms in _same_but_for_case(alike, written, are_labels)}
    keys = {s: meaning(s) if meaning(s) in merged else _written(s) for s in counts}
    usual = {keys[spelling]: spelling for spelling in sorted(counts, key=counts.__getitem__)}
    return {spelling: usual[key] for spelling, key in keys.items()}


def _same_but_for_case(
    alike: dict[str, list[str]], counts: Counter[str], are_labels: bool
) -> list[list[str]]:
    """`Male` and `MALE` are one thing, but the genotypes `AA`, `Aa` and `aa` are three."""

    def are_strays(forms: list[str]) -> bool:
        usual, *others = (counts[form] for form in forms)
        return sum(others) <= max(_STRAY_SHARE * usual, usual >= 2)

    varied = [forms for forms in alike.values() if len(forms) > 1]
    words = [forms for forms in varied if all(map(_is_word, forms))]
    codes = [forms for forms in varied if forms not in words]
    if len(words) >= max(2, len(alike) / 2):  # some rows were typed in another style
        return varied
    codes = codes if len(alike) > 1 and all(map(are_strays, codes)) else []
    return codes + [
        forms for forms in words if are_strays(forms) or (are_labels and len(alike) > 1)
    ]


def _is_word(form: str) -> bool:
    is_long = len({letter for letter in form.lower() if letter.isalpha()}) >= 3
    in_usual_case = form in (form.lower(), form.upper(), form.title(), form.capitalize())
    return in_usual_case and (is_long or form.lower() in ("no", "off"))


def _by_case(forms: Iterable[str]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for form in forms:
        alike[form.casefold()].append(form)
    return alike


def positions(labels: list[str], known: Sequence[str]) -> Array:
    """Each label's index in `known`, also if it is plainly a respelling of one, or else -1."""
    place = {label: index for index, label in enumerate(known)}
    if not place.keys() >= set(labels):
        place |= _respellings(set(labels) - place.keys(), known)
    return np.array([place.get(label, -1) for label in labels], dtype=np.intp)


def _respellings(labels: set[str], known: Sequence[str]) -> dict[str, int]:
    forms = map(_written, known) if len(known) <= 100 * _FEW_LEVELS else known
    place = {form: index for index, form in enumerate(forms)}
    alike = _by_case(place)
    case_matters = any(len(same) > 1 and not all(map(_is_word, same)) for same in alike.values())

    def find(form: str) -> int:
        same = alike.get(form.casefold(), [])
        is_respelt = len(same) == 1 and (_is_word(form) or not case_matters)
        return place.get(same[0] if is_respelt else form, -1)

    return {label: find(_written(label)) for label in labels}
