"""`ensemble history`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ensemble_cli.cli import options as o
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.numbers import as_interval, as_score

if TYPE_CHECKING:
    from ensemble_cli.commands.history import Overview


def history(
    config: o.Config = o.DEFAULT_CONFIG,
    models: Annotated[
        bool, Option("--models", help="List stored models that fit this data and these folds.")
    ] = False,
    run: Annotated[int | None, Option(metavar="N", help="The run to show or to annotate.")] = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="Record a note on --run.")] = None,
    leaderboard: Annotated[
        float | None, Option(metavar="X", help="Record how --run scored.")
    ] = None,
    summary: Annotated[
        bool, Option("--summary", help="Only the leaderboard's tracking and the final submissions.")
    ] = False,
    folds: o.Folds = None,
    output: o.Output = None,
    settings: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """List earlier runs, record how one did, and suggest two final submissions.

    \b
    Examples:
      ensemble history
      ensemble history --run 3 --note "added the net" --leaderboard 0.812
    """
    from ensemble_cli.commands import history as command
    from ensemble_cli.config.project import Options, load_project

    project = load_project(config, Options(folds=folds, output=output, set=settings or []))
    command.annotate(project, run, note, leaderboard)
    if models and summary:
        raise InputError("--summary is about runs, so leave out --models.")
    if models:
        from ensemble_cli.commands.reading import read

        with project.pointing_at_lines():
            rows = command.list_models(project, read(project, Listener())[0].fingerprints)
    else:
        rows = (overview := command.overview(project)).rows
    rows = [row for row in rows if run in (None, row["run"])]
    if as_json and summary:
        print(json.dumps({key: asdict(overview)[key] for key in ("tracking", "finals")}))
    elif as_json:
        print(json.dumps(rows))
    elif not rows:
        print("No stored model fits this data and these folds." if models else "No runs yet.")
    elif models:
        _show_models(rows)
    else:
        _show_runs([] if summary else rows)
        _show_summary(overview, alone=summary)


def _show_summary(overview: "Overview", alone: bool) -> None:
    from ensemble_cli.cli import terminal

    if overview.lines and not alone:
        terminal.say("")
    for line in overview.lines or ["No leaderboard score, and no two submissions, yet."] * alone:
        terminal.wrapped(line)
    for path in overview.finals.submissions if overview.finals else ():
        terminal.say(f"  {terminal.near(path)}")


def _show_runs(rows: list[dict[str, Any]]) -> None:
    from ensemble_cli.cli import terminal

    for row in rows:
        when = row["finished"][:16].replace("T", " ")
        board = "" if row["leaderboard"] is None else f"  leaderboard {row['leaderboard']}"
        score = f"{row['metric']} {as_score(row['score'])}"
        terminal.say(f"{row['run']:>3}  {when}  {score}  {row['name']}{board}")
        submission = (
            terminal.near(row["submission"]) if row["submission"] else f"none ({row['command']})"
        )
        for label, text in (
            ("expected", row["expected"] and as_interval(row["expected"])),
            ("changed", row["changed"]),
            ("note", row["note"]),
            ("submission", submission),
        ):
            if text:
                terminal.say(f"     {label}: {text}")


def _show_models(rows: list[dict[str, Any]]) -> None:
    from ensemble_cli.cli import terminal

    def cells(row: dict[str, Any]) -> list[str]:
        name = row["name"] + (" (cut short)" if row["cut_short"] else "")
        score = f"{row['metric']} {as_score(row['score'])}"
        return [name, row["type"], score, str(row["run"]), terminal.near(row["output"])]

    terminal.table(["model", "type", ">score", ">run", "output"], [cells(row) for row in rows])
    terminal.say("To blend one: {type: stored, run: N, models: NAME, output: FOLDER}")
