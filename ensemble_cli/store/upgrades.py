"""What earlier releases stored, in the form that is written today."""

from pathlib import Path
from typing import Any

import numpy as np

from ensemble_cli.core.files import file_digest, stamp
from ensemble_cli.store.history import SUBMISSION, History
from ensemble_cli.task import Array

_SAME_VALUE = 1e-6  # a net's last digits differ between processors
_COPYING_NANOSECONDS = 60e9


def output_digests(folder: Path, stamps: dict[str, Any]) -> dict[str, str]:
    """Release 0.1.0 knew its outputs by size and time alone, and a copy has new times.

    There, a file is taken as untouched if it has its size and arrived with the rest.
    """
    now = {name: found for name in stamps if (found := stamp(folder / name))}
    names = [name for name in now if now[name] == stamps[name]]
    if now and not names:
        arrived = min(time for _, time in now.values()) + _COPYING_NANOSECONDS
        sizes = {name: stamps[name][0] for name in now if stamps[name]}
        names = [n for n, (size, time) in now.items() if size == sizes.get(n) and time < arrived]
        if SUBMISSION in names and not History(folder).holds(folder / SUBMISSION):
            names.remove(SUBMISSION)
    return {name: file_digest(folder / name) for name in names}


def schema(record: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 learnt only each column's kind and a date's order; the rest, files show."""
    columns = [dict(column) for column in record["columns"]]
    for column in (column for column in columns if "day_first" in column):
        day_first = column.pop("day_first")
        column["style"] = {"day_first": day_first} if column["kind"] == "date" else None
    return {"columns": columns, "files": record.get("files", {"keeps_empty_rows": True})}


def rule_state(state: dict[str, Array]) -> dict[str, Array]:
    """Release 0.1.0 kept `rank_mean`'s sorted test predictions, and ranked in steps among them."""
    if (ordered := state.get("ordered")) is None:
        return state
    knots, ranks = (np.empty((*ordered.shape, 4)) for _ in range(2))
    for place in np.ndindex(ordered.shape[:2]):
        values = ordered[place].astype(float)
        below, up_to = (values.searchsorted(values, side) for side in ("left", "right"))
        padded = np.r_[-np.inf, values, np.inf]
        gap = np.minimum(values - padded[below], padded[up_to + 1] - values)
        room = np.minimum(abs(values) * _SAME_VALUE + 1e-30, gap / 8)
        room[room < 4 * np.spacing(abs(values))] = 0  # its neighbour differs in the last digit
        middle = (below + up_to) / 2
        below, up_to = np.where(room > 0, [below, up_to], middle)
        ranks[place] = np.column_stack([below, middle, middle, up_to]) / len(values)
        knots[place] = values[:, None] + np.outer(room, [-2, -1, 1, 2])
    flat = (*ordered.shape[:2], -1)
    knots = np.maximum.accumulate(knots.reshape(flat), axis=2)
    return state | {"knots": knots, "ranks": ranks.reshape(flat)}
