"""`history`: what earlier runs left, and what they suggest."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import InputError
from ensemble_cli.ensemble.finals import Finals, Tracking, finals, tracking
from ensemble_cli.store import changes
from ensemble_cli.store.claims import Claim, read_claims
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import SUBMISSION, History, Run


@dataclass(frozen=True)
class Overview:
    rows: list[dict[str, Any]]
    tracking: Tracking | None
    finals: Finals | None

    @property
    def lines(self) -> list[str]:
        return [part.line for part in (self.tracking, self.finals) if part]


def annotate(project: Project, run: int | None, note: str | None, board: float | None) -> None:
    if board is not None and not math.isfinite(board):
        raise InputError(f"--leaderboard is {board}. Give the score that the leaderboard shows.")
    if run is not None:
        History(project.output).run(run).annotate(note=note, leaderboard=board)
    elif note is not None or board is not None:
        raise InputError("--note and --leaderboard need --run N, a number from `ensemble history`.")


def overview(project: Project) -> Overview:
    runs = list(History(project.output).runs())
    chosen = finals(runs)
    rows = [_row(run, before, chosen) for before, run in zip([None, *runs], runs, strict=False)]
    return Overview(rows, tracking(runs), chosen)


def _row(run: Run, before: Run | None, chosen: Finals | None) -> dict[str, Any]:
    record, submission, remarks = run.record, run.folder / SUBMISSION, run.remarks
    changed = changes.summary(changes.between(before.record, record), 6) if before else "first run"
    return {
        "run": run.number,
        "finished": record["finished"],
        "command": record["command"],
        "metric": record["metric"],
        "name": run.headline,
        "score": record["scores"].get(run.headline),
        "expected": record["expected"],
        "changed": changed,
        "submission": str(submission) if submission.exists() else None,
        "note": remarks.get("note"),
        "leaderboard": remarks.get("leaderboard"),
        "final": bool(chosen and run.number in chosen.runs),
    }


def known_outputs(project: Project, claims: list[Claim]) -> set[Path]:
    one_of_each = {tuple(claim.places): claim for claim in claims}.values()
    return {project.output.resolve(), *(claim.output for claim in one_of_each)}


def nearby_outputs(project: Project) -> set[Path]:
    """Where a renamed output folder is likely to be."""
    patterns = ("*/history", "*/*/history")
    found = (path for pattern in patterns for path in project.folder.glob(pattern))
    return {path.parent.resolve() for path in found}


def list_models(project: Project, fingerprints: dict[str, str | None]) -> list[dict[str, Any]]:
    """Every model still in the store that was trained on these rows and folds, once each."""
    store, outputs = Store(project.store), known_outputs(project, read_claims(project.store))
    found: dict[tuple[str, ...], dict[str, Any]] = {}
    for output in (*sorted(outputs), *sorted(nearby_outputs(project) - outputs)):
        for run in History(output).readable():
            if any(run.record["data"][part] != fingerprints[part] for part in ("labels", "folds")):
                continue
            for name, member in run.models.items():
                keys = tuple(fit.key for fit in member.fits)
                if not member.is_recalled and all(map(store.has_entry, keys)):
                    found.setdefault(keys, _model_row(run, name))
    return list(found.values())


def _model_row(run: Run, name: str) -> dict[str, Any]:
    member, record = run.models[name], run.record
    return {
        "name": name,
        "type": member.spec["type"],
        "metric": record["metric"],
        "score": record["scores"].get(name),
        "cut_short": member.cut_short,
        "run": run.number,
        "output": str(run.folder.parent.parent),
    }
