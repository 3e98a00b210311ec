"""Telling ids from other columns, and joining rows by them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.core.errors import InputError, counted, some
from ensemble_cli.core.task import Array
from ensemble_cli.tables.table import Table, amounts, extracted, mask

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row(.?(id|number|no))?|unnamed: 0)|.*[a-z](Id|ID)")


def named_like_id(column: str) -> bool:
    return _ID_NAME.fullmatch(column) is not None


def looks_like_id(table: Table, column: str) -> bool:
    if not (named_like_id(column) or (column,) == table.index):
        return False
    return pc.count_distinct(table.text(column)).as_py() == len(table)


def steps(ids: pa.Array) -> Array:
    """From each id's number to the next one's; NaN unless all are one prefix and a number."""
    parts = extracted(ids, r"(?P<prefix>\D*)(?P<number>\d{1,15})(?:\.0+)?")
    is_one_series = len(parts["prefix"].unique()) == 1
    return np.diff(amounts(parts["number"])) if is_one_series else np.full(len(ids), np.nan)


def count_up(ids: pa.Array) -> bool:
    return bool((steps(ids) == 1).all())


def joint_ids(table: Table, keys: list[str]) -> pa.Array:
    """A key of several columns as one text, however its numbers and dates are spelt."""
    if len(keys) == 1:
        return table.text(table.find(keys[0]) or "")
    pieces = [_plain_number(table.text(table.find(key) or "")) for key in keys]
    pieces = [pc.replace_substring_regex(piece, r"[ t]00:00:00$", "") for piece in pieces]
    return pc.binary_join_element_wise(*pieces, pa.scalar(" / ", pa.large_string()))


def prefixes(ids: pa.Array) -> pa.Array:
    """Without the last part, and any file ending: `P12_3` is of `P12`."""
    return pc.replace_substring_regex(ids, r"[-_/.:# ]+[^-_/.:# ]+(\.[A-Za-z]\w{1,3})?$", "")


def row_numbers(rows: Array) -> pa.Array:
    return pa.array(rows).cast(pa.large_string())


def join(
    wanted: pa.Array, wanted_in: str, held: pa.Array, held_in: str, spare: int = 0
) -> Array | slice:
    """For each wanted id, its row in `held`, which may have up to `spare` other ids."""
    if wanted.equals(held):
        return slice(None)
    for ids, name in ((wanted, wanted_in), (held, held_in)):
        _refuse_repeats(ids, name)
    rows = pc.index_in(wanted, held)
    if rows.null_count:
        rows = _match_respelt(wanted, held) or rows
    if rows.null_count:
        raise _mismatch(wanted.filter(rows.is_null()), wanted_in, held_in)
    if len(held) > len(wanted) + spare:
        raise _mismatch(held.filter(~mask(pc.is_in(held, wanted))), held_in, wanted_in)
    return np.asarray(rows.to_numpy())


def _match_respelt(wanted: pa.Array, held: pa.Array) -> pa.Array | None:
    """Spreadsheets and pandas turn `007` into `7` or `7.0`, and respell dates."""
    for plain in (_plain_number, _plain_date):
        rows = pc.index_in(plain(wanted), plain(held), skip_nulls=True)
        if not rows.null_count and len(rows.unique()) == len(rows):
            return rows
    return None


def _plain_number(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"^0*(\d+)([.,]0+)?$", r"\1")


def _plain_date(ids: pa.Array) -> pa.Array:
    times = pd.to_datetime(ids.to_pandas(), format="ISO8601", errors="coerce", utc=True)
    return pa.array(times.dt.as_unit("us"))


def _refuse_repeats(ids: pa.Array, name: str) -> None:
    if len(ids.unique()) < len(ids):
        counts = ids.value_counts()
        repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        problem = (
            f"{name} repeats ids ({some(repeated[:5].to_pylist())}), so rows cannot be joined."
        )
        raise InputError(f"{problem} Make them unique, or put both files in the same order.")


def _mismatch(ids: pa.Array, having: str, lacking: str) -> InputError:
    examples = some([value or "a blank" for value in ids[:5].to_pylist()])
    problem = f"{lacking} lacks {counted(len(ids), 'id')} of {having}, such as {examples}."
    return InputError(f"{problem} Both must cover the same rows.")
