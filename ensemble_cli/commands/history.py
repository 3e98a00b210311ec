"""`history`: what earlier runs left."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import some
from ensemble_cli.store.claims import Claim, read_claims
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import History, Run

_DATA = {"target": "the labels", "columns": "the columns", "test": "the test file"}


def list_runs(project: Project) -> list[dict[str, Any]]:
    rows, before = [], None
    for run in History(project.output).runs():
        record, submission = run.record, run.folder / "submission.csv"
        name = record["submitted"] or _best(record)
        rows.append(
            {
                "run": run.number,
                "finished": record["finished"],
                "command": record["command"],
                "metric": record["metric"],
                "name": name,
                "score": record["scores"].get(name),
                "expected": record["expected"],
                "changed": _changes(before.record, record) if before else "first run",
                "submission": str(submission) if submission.exists() else None,
                "note": run.remarks.get("note"),
                "leaderboard": run.remarks.get("leaderboard"),
            }
        )
        before = run
    return rows


def _best(record: dict[str, Any]) -> str | None:
    scores = {name: score for name, score in record["scores"].items() if score is not None}
    best = max if record["greater_is_better"] else min
    return best(scores, key=scores.__getitem__, default=None)


def _changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    changes = list(_differences(before["config"], after["config"], ""))
    changes += [f"{_DATA[k]} changed" for k in _DATA if before["data"][k] != after["data"][k]]
    changes += [
        f"{name} {v}" for name, v in after["versions"].items() if before["versions"].get(name) != v
    ]
    code = [
        {m["name"]: m["ingredients"].get("code") for m in r["members"]} for r in (before, after)
    ]
    changes += [
        f"code of {name}" for name in code[1] if code[0].get(name, code[1][name]) != code[1][name]
    ]
    if not changes and code[0].keys() != code[1].keys():
        changes.append(f"{len(code[1])} models")
    return some(changes, 6) or "nothing"


def _differences(before: Any, after: Any, path: str) -> Iterator[str]:
    is_entry = path.count(".") == 1 and path.startswith(("models.", "ensembles."))
    if before == after:
        return
    if is_entry and None in (before, after):
        yield f"{'added' if before is None else 'removed'} {path.partition('.')[2]}"
    elif all(isinstance(side, dict | None) for side in (before, after)):
        before, after = before or {}, after or {}
        for key in before | after:
            yield from _differences(before.get(key), after.get(key), f"{path}.{key}".lstrip("."))
    else:
        old, new = ("default" if side is None else side for side in (before, after))
        yield f"{path.removeprefix('models.')}: {old} -> {new}"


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
