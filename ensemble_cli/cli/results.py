"""The closing table of `run`, `oof` and `blend`."""

import json
from dataclasses import asdict
from typing import Any

import pandas as pd

from ensemble_cli.cli import terminal
from ensemble_cli.core.errors import RunError, counted
from ensemble_cli.core.events import duration
from ensemble_cli.core.numbers import as_expectation, as_gain, as_score
from ensemble_cli.ensemble.record import findings, rows_of
from ensemble_cli.ensemble.result import RunResult

_MOST_MODELS, _MOST_TRIALS = 25, 3


def show(result: RunResult, as_json: bool) -> None:
    best_first = [False, not result.metric.greater_is_better]  # the models, then the ensembles
    table = result.metrics.sort_values(["kind", "score"], ascending=best_first)
    if as_json:
        numbered = {"run": result.number, "score": result.headline[1], "output": str(result.output)}
        summary = rows_of(pd.DataFrame([numbered]))[0] | findings(result) | _places(result)
        summary["comparison"] = result.contrast and asdict(result.contrast)
        print(json.dumps(summary | {"metrics": rows_of(table)}))
        return
    rows = table.to_dict("records")
    listed = _best_models(result, [row["name"] for row in rows if row["kind"] == "model"])
    shown = [r for r in rows if r["name"] in listed or r["kind"] != "model" or r["submitted"]]
    headers = ["", "name", "kind", f">{result.metric.name}", ">gain", ">95% interval", ">time"]
    chosen = next((place for place, row in enumerate(shown) if row["submitted"]), None)
    terminal.say("")
    terminal.table(headers, [_cells(row) for row in shown], chosen)
    if len(shown) < len(rows):
        terminal.say(f"metrics.csv has {counted(len(rows) - len(shown), 'more model')}.")
    terminal.say("")
    if verdict := result.verdict:
        terminal.wrapped(f"Submitted {verdict.submitted}: {verdict.reason}.")
    if verdict and verdict.expected:
        terminal.wrapped(as_expectation(result.metric.name, asdict(verdict.expected)), "bold")
    if caveat := result.dataset.folds.caveat:
        terminal.wrapped(caveat, "yellow")
    for what, path in _places(result).items():
        terminal.say(f"  {what:<11}{terminal.near(path)}")
    if verdict and result.submission is None:
        terminal.say("There is no submission.csv, since the config has no data.test.")
    if found := result.contrast:
        terminal.say("")
        terminal.wrapped(found.line, "bold")
        terminal.wrapped(" ".join(found.details))


def _best_models(result: RunResult, best_first: list[str]) -> list[str]:
    """With only a few trials of each search."""
    entries = result.models.trials
    names = pd.Series(best_first, dtype=object)
    return (
        names.groupby([entries.get(n, n) for n in names]).head(_MOST_TRIALS)[:_MOST_MODELS].tolist()
    )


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


def _places(result: RunResult) -> dict[str, str]:
    named = {"submission": "submission.csv", "report": "report.html"}
    if not result.verdict:
        named = {"features": "meta_train.csv", "metrics": "metrics.csv"}
    paths = {what: result.output / name for what, name in named.items()}
    return {what: str(path) for what, path in paths.items() if path.exists()}


def require(result: RunResult, bar: float) -> None:
    (name, score), metric = result.headline, result.metric
    if not metric.sign * score >= metric.sign * bar:
        shown = as_score(score) or "blank"
        raise RunError(f"The {metric.name} of {name} is {shown}, worse than --min-score {bar:g}.")
