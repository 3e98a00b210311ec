"""Category levels and class labels: one spelling for each, in a fixed order."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble_cli.core.task import Array
from ensemble_cli.tables.table import distinct

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# Three zeros may be thousands, and `E11.0` is not the code `E11`.
_NEEDLESS_END = re.compile(r"^(-?\d+)[.,](?!000$)0+$|(?<=\w\w)\.$")
_FEW_LEVELS = 200
_STRAY_SHARE = 0.05


def _letters(label: str) -> str:
    return unicodedata.normalize("NFKC", label).strip()  # macOS splits accents from letters


def _written(label: str) -> str:
    """Without what seldom tells two labels apart: `1.0` is `1`, and `Inc.` is `Inc`."""
    return _NEEDLESS_END.sub(r"\1", _letters(label))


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
    forms: Counter[str] = Counter()
    for spelling, count in counts.items():
        forms[_letters(spelling)] += count
    alike = _grouped((form for form, _ in forms.most_common() if form), meaning)
    merged = {meaning(same[0]) for same in _one_thing(alike, forms, are_labels)}
    keys = {s: meaning(s) if meaning(s) in merged else _letters(s) for s in counts}
    usual = {keys[spelling]: spelling for spelling in sorted(counts, key=counts.__getitem__)}
    return {spelling: usual[key] for spelling, key in keys.items()}


def _one_thing(
    alike: dict[str, list[str]], counts: Counter[str], are_labels: bool
) -> list[list[str]]:
    """`Male` and `MALE` are one thing, but the genotypes `AA`, `Aa` and `aa` are three."""

    def are_strays(forms: list[str]) -> bool:
        usual, *others = (counts[form] for form in forms)
        return max(others) <= max(_STRAY_SHARE * usual, usual >= 2)

    varied = [forms for forms in alike.values() if len(forms) > 1]
    codes = [forms for forms in varied if _are_codes(forms)]
    words = [forms for forms in varied if forms not in codes]
    if len(words) >= max(2, len(alike) / 2):  # some rows were typed in another style
        return varied
    has_others = len(alike) > 1
    codes = codes if has_others and all(map(are_strays, codes)) else []
    return codes + [forms for forms in words if are_strays(forms) or (are_labels and has_others)]


def _are_codes(forms: list[str]) -> bool:
    """Whether they differ in a letter case that may well mean something."""
    return len(set(map(_written, forms))) > 1 and not all(map(_is_word, forms))


def _is_word(form: str) -> bool:
    is_long = len({letter for letter in form.lower() if letter.isalpha()}) >= 3
    in_usual_case = form in (form.lower(), form.upper(), form.title(), form.capitalize())
    return in_usual_case and (is_long or form.lower() in ("no", "off"))


def _grouped(forms: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for form in forms:
        alike[key(form)].append(form)
    return alike


def positions(labels: Sequence[str], known: Sequence[str]) -> Array:
    """Each label's index in `known`, also if it is plainly a respelling of one, or else -1."""
    return Known(known).positions(labels)


def respelt(levels: pd.Categorical, known: Sequence[str]) -> pd.api.extensions.ExtensionArray:
    """Each row's level as text, in the spelling of `known` if that has it."""
    own = levels.categories.tolist()
    if known:
        own = [
            known[at] if at >= 0 else x for x, at in zip(own, positions(own, known), strict=True)
        ]
    return pd.array(own, dtype="str").take(levels.codes, allow_fill=True)


class Known:
    """Labels among which others are looked up."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels, self.place = labels, {label: index for index, label in enumerate(labels)}

    def positions(self, labels: Sequence[str]) -> Array:
        found = [self.place[x] if x in self.place else self._respelt(x) for x in labels]
        return np.array(found, dtype=np.intp)

    @cached_property
    def _spellings(self) -> tuple[dict[str, list[str]], dict[str, list[str]], bool]:
        known = self.labels
        alike = _grouped(known, meaning if len(known) <= 100 * _FEW_LEVELS else str.casefold)
        # Spreadsheets and pandas drop a code's leading zeros.
        padded = _grouped(filter(str.isdecimal, known), lambda code: code.lstrip("0") or "0")
        return alike, padded, any(len(same) > 1 and _are_codes(same) for same in alike.values())

    def _respelt(self, label: str) -> int:
        alike, padded, case_matters = self._spellings
        same = alike.get(meaning(label), [])
        if not same and len(codes := padded.get(_written(label), [])) == 1:
            return self.place[codes[0]]
        for key in (_letters, _written):
            if found := [other for other in same if key(other) == key(label)]:
                return self.place[found[0]]
        is_clear = len(same) == 1 and (_is_word(label) or not case_matters)
        return self.place[same[0]] if is_clear else -1
