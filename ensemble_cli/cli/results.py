"""The closing table of `run`, `oof` and `blend`."""

import csv
import json
from math import isnan
from typing import Any

from ensemble_cli.cli import terminal
from ensemble_cli.core.errors import RunError
from ensemble_cli.core.events import duration
from ensemble_cli.outputs.numbers import as_expectation, as_gain, as_score
from ensemble_cli.tables.formulas import restored
from ensemble_cli.workflow.outcome import Finished

_MOST_MODELS = 25
_WORDS = ("name", "kind", "metric")


def _rows(finished: Finished) -> list[dict[str, Any]]:
    """The models and then the ensembles, each best first."""
    with (finished.output / "metrics.csv").open(encoding="utf-8", newline="") as file:
        rows = [
            {key: _value(key, cell) for key, cell in row.items()} for row in csv.DictReader(file)
        ]
    sign = -1 if finished.record["greater_is_better"] else 1
    return sorted(rows, key=lambda r: (r["kind"] != "model", isnan(r["score"]), sign * r["score"]))


def _value(key: str, cell: str) -> Any:
    if key in _WORDS:
        return restored(cell)
    return cell == "True" if key == "submitted" else float(cell or "nan")


def _headline(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return next((row for row in rows if row["submitted"]), rows[0])


def show(finished: Finished, as_json: bool, notes: list[str]) -> None:
    """`notes` are all of this command's, also those made after its record was written."""
    rows, record = _rows(finished), finished.record
    if as_json:
        print(json.dumps(_summary(finished, rows, notes)))
        return
    models = [row for row in rows if row["kind"] == "model"]
    shown = [
        r
        for place, r in enumerate(rows)
        if not _MOST_MODELS <= place < len(models) or r["submitted"]
    ]
    headers = ["", "name", "kind", f">{record['metric']}", ">gain", ">95% interval", ">time"]
    chosen = next((place for place, row in enumerate(shown) if row["submitted"]), None)
    terminal.say("")
    terminal.table(headers, [_cells(row) for row in shown], chosen)
    if len(shown) < len(rows):
        terminal.say(f"{len(rows) - len(shown)} more models are in metrics.csv.")
    terminal.say("")
    if record["submitted"]:
        terminal.wrapped(f"Submitted {record['submitted']}: {record['reason']}.")
    if record["expected"]:
        terminal.wrapped(as_expectation(record["metric"], record["expected"]), "bold")
    if caveat := record["folds"]["caveat"]:
        terminal.wrapped(caveat, "yellow")
    for what, path in _places(finished).items():
        terminal.say(f"  {what:<11}{terminal.near(path)}")
    if record["submitted"] and "submission" not in _places(finished):
        terminal.say("There is no submission.csv, since the config has no data.test.")


def _cells(row: dict[str, Any]) -> list[str]:
    margin = as_gain(row["gain_high"] - row["gain"]).replace("+", "±")
    return [
        "*" if row["submitted"] else "",
        row["name"],
        row["kind"],
        as_score(row["score"]),
        as_gain(row["gain"]),
        "" if margin == "0" else margin,
        duration(row["seconds"]),
    ]


def _places(finished: Finished) -> dict[str, str]:
    named = {"submission": "submission.csv", "report": "report.html"}
    if not finished.record["submitted"]:
        named = {"features": "meta_train.csv", "metrics": "metrics.csv"}
    paths = {what: finished.output / name for what, name in named.items()}
    return {what: str(path) for what, path in paths.items() if path.exists()}


def _summary(finished: Finished, rows: list[dict[str, Any]], notes: list[str]) -> dict[str, Any]:
    record = finished.record
    rows = [{key: None if value != value else value for key, value in row.items()} for row in rows]
    return {
        "run": finished.number,
        **{
            key: record[key]
            for key in ("metric", "expected", "submitted", "reason", "folds", "skipped")
        },
        "notes": list(dict.fromkeys([*record["notes"], *notes])),
        "score": record["scores"][_headline(rows)["name"]],
        "output": str(finished.output),
        **_places(finished),
        "metrics": rows,
    }


def require(finished: Finished, bar: float) -> None:
    row, sign = _headline(_rows(finished)), 1 if finished.record["greater_is_better"] else -1
    if not sign * row["score"] >= sign * bar:
        score = as_score(row["score"]) or "blank"
        raise RunError(
            f"The {row['metric']} of {row['name']} is {score}, worse than --min-score {bar:g}."
        )
