"""`ensemble explain`."""

import json
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ensemble_cli.cli import options as o
from ensemble_cli.core.numbers import as_gain

if TYPE_CHECKING:
    from ensemble_cli.ensemble.explaining.explanation import Explanation

_COLUMNS, _SEGMENTS = 15, 5
_LIMIT = Option(metavar="SECONDS", help="Default: as long as the run took.")


def explain(
    config: o.Config = o.DEFAULT_CONFIG,
    time_limit: Annotated[float | None, _LIMIT] = None,
    trust: o.Trust = False,
    output: o.Output = None,
    settings: o.Set = None,
    jobs: o.Jobs = None,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Show what the submission relies on, and where it errs.

    Writes importance.csv, and adds to the last run's report. Trains nothing.

    \b
    Examples:
      ensemble explain
      ensemble explain big.yaml --time-limit 600
    """
    started = time.monotonic()
    from ensemble_cli.cli import terminal
    from ensemble_cli.commands import explain as command
    from ensemble_cli.config.project import Options
    from ensemble_cli.outputs import explained
    from ensemble_cli.outputs.manifest import IMPORTANCE, REPORT

    options = Options(output=output, set=settings or [], jobs=jobs, trust=trust)
    with terminal.listening(quiet) as listener:
        found, folder = command.explain(config, options, listener, started, time_limit)
    if as_json:
        print(json.dumps(explained.as_json(found) | {"output": str(folder)}))
        return
    _show_importance(found)
    _show_segments(found)
    terminal.wrapped(" ".join(found.notes))
    for what, name in (("importance", IMPORTANCE), ("report", REPORT)):
        if (folder / name).exists():
            terminal.say(f"  {what:<11}{terminal.near(folder / name)}")


def _show_importance(found: "Explanation") -> None:
    from ensemble_cli.cli import terminal

    rows = [
        [name, as_gain(loss), f"{as_gain(low)} to {as_gain(high)}"]
        for name, loss, low, high in found.importance[:_COLUMNS].itertuples(index=False)
    ]
    terminal.say("")
    terminal.table(["column", f">{found.metric} lost if shuffled", ">95% interval"], rows)
    if more := len(found.importance) - len(rows):
        terminal.say(f"{more:,} more in importance.csv.")
    terminal.say("")


def _show_segments(found: "Explanation") -> None:
    from ensemble_cli.cli import terminal
    from ensemble_cli.ensemble.explaining.columns import as_figure

    rows = [
        [row["segment"], f"{row['rows']:,}", as_figure(row["error"]), as_figure(row["elsewhere"])]
        for row in found.segments[:_SEGMENTS].to_dict("records")
    ]
    if rows:
        terminal.table(["errs most where", ">rows", f">{found.error}", ">elsewhere"], rows)
    else:
        terminal.say("No segment of the rows errs more than the others, beyond noise.")
    terminal.say("")
