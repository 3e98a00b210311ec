"""Columns of numbers that seem to name things rather than measure them."""

import re

import pandas as pd

_CODE_NAME = re.compile(r"(?i:(.*[\W_])?(id|code|nbr|zip|zipcode|postcode))|.*[a-z](Id|ID|Code)")
_ROWS = 50_000


def likely_codes(features: pd.DataFrame) -> list[str]:
    first = features.head(20).select_dtypes("floating")
    numbers = features[first.columns[~(first % 1 > 0).any()]].head(_ROWS)
    return [str(name) for name, column in numbers.items() if _is_code(str(name), column.dropna())]


def _is_code(name: str, values: pd.Series) -> bool:
    if (values % 1).any() or len(counts := values.value_counts()) <= 2:
        return False
    if _CODE_NAME.fullmatch(name):
        return True
    # Large amounts repeat only when they are round.
    common = counts.index[counts > max(5 * counts.mean(), len(values) / 200)].to_numpy()
    return len(common) > 0 and bool(((common >= 10_000) & (common % 5 != 0)).mean() >= 0.5)
