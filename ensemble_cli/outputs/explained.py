"""The files that `explain` adds to a run's outputs."""

from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_cli.core.files import read_json, write_json, write_text
from ensemble_cli.ensemble.explaining.columns import in_words
from ensemble_cli.ensemble.explaining.effort import Sample
from ensemble_cli.ensemble.explaining.explanation import Explanation
from ensemble_cli.outputs.folder import OutputFolder
from ensemble_cli.outputs.manifest import EXPLANATION, IMPORTANCE, REPORT, Manifest
from ensemble_cli.tables.writing import write_frame


def import_drawing() -> None:
    """Ahead of the work that is fitted to the time left."""
    import_module("ensemble_cli.outputs.report")


def write(output: OutputFolder, found: Explanation) -> None:
    from ensemble_cli.outputs.report import with_explanation

    if found.sample:
        write_frame(output.draft(IMPORTANCE), found.importance)
    write_json(output.draft(EXPLANATION), as_json(found))
    if (report := output.path / REPORT).is_file():
        page = report.read_text("utf-8", "replace")
        write_text(output.draft(REPORT), with_explanation(page, found))
    output.amend()


def as_json(found: Explanation) -> dict[str, Any]:
    return {
        "submitted": found.submitted,
        "metric": found.metric,
        "importance": [
            row | {"moves": found.moves[row["column"]]} for row in _records(found.importance)
        ],
        "effects": {
            name: {"values": _plain(pd.Series(own.index)), "means": own.to_dict("list")}
            for name, own in found.effects.items()
        },
        "error": found.error,
        "segments": _records(found.segments),
        "rows": _records(found.rows),
        "notes": found.notes,
        "sample": found.sample and asdict(found.sample),
    }


def _plain(cells: pd.Series) -> list[Any]:
    if cells.dtype.kind in "mM":
        return [None if pd.isna(cell) else in_words(cell) for cell in cells]
    return [None if pd.isna(cell) else cell for cell in cells.tolist()]


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    columns = (_plain(cells) for _, cells in table.items())
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def earlier_sample(folder: Path) -> Sample | None:
    """That of the last `explain` of these same outputs, so that the next gives its results."""
    manifest = Manifest.read(folder)
    if not (manifest and manifest.wrote(EXPLANATION)):
        return None
    sample = read_json(folder / EXPLANATION)["sample"]
    return Sample(**sample) if sample else None
