"""Joining rows by id."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_cli.data.table import mask
from ensemble_cli.errors import InputError, counted, some
from ensemble_cli.task import Array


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
