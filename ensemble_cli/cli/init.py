"""`ensemble init`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, prompt

from ensemble_cli.cli.options import DEFAULT_CONFIG


def _ask(question: str, default: str) -> str:
    return str(prompt(question, default))


def init(
    place: Annotated[Path, Argument(metavar="[FOLDER or TRAIN_FILE]", show_default=False)] = Path(),
    target: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The column to predict; repeat it for several."),
    ] = None,
    metric: Annotated[str | None, Option(metavar="M", help="See `ensemble list`.")] = None,
    task: Annotated[
        str | None, Option(metavar="T", help="binary, multiclass or regression.")
    ] = None,
    order: Annotated[
        str | None, Option(metavar="A,B,C", help="Ordered labels, lowest first.")
    ] = None,
    out: Annotated[
        Path, Option("-o", "--out", metavar="CONFIG", help="Never overwritten.")
    ] = DEFAULT_CONFIG,
) -> None:
    """Write a config from the data.

    \b
    Examples:
      ensemble init
      ensemble init sales.csv --target price --metric rmsle
    """
    from ensemble_cli.cli import terminal
    from ensemble_cli.commands import init as command
    from ensemble_cli.commands.download import Wishes
    from ensemble_cli.commands.run import explaining_disk_errors
    from ensemble_cli.core.events import PlainListener

    with explaining_disk_errors():
        labels = [label.strip() for label in order.split(",")] if order else []
        ask = _ask if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() else None
        command.init(place, Wishes(target or [], metric, task, labels), out, PlainListener(), ask)
    argument = "" if out == DEFAULT_CONFIG else f" {shlex.quote(str(out))}"
    terminal.say(f"Wrote {out}. Next: ensemble run{argument} --time-limit 60")
