"""`ensemble compare`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ensemble_cli.cli import options as o


def compare(
    a: Annotated[int | None, Argument(help="A run's number. Default: the one before B.")] = None,
    b: Annotated[int | None, Argument(help="The run to judge. Default: the last.")] = None,
    config: Annotated[Path, Option(metavar="CONFIG", help="The YAML config.")] = o.DEFAULT_CONFIG,
    output: o.Output = None,
    settings: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Say whether run B is better than run A, and what changed.

    \b
    Examples:
      ensemble compare 3 7
      ensemble compare
    """
    from ensemble_cli.cli import terminal
    from ensemble_cli.commands import compare as command
    from ensemble_cli.config.project import Options

    found = command.compare(a, b, config, Options(output=output, set=settings or []))
    if as_json:
        print(json.dumps(asdict(found)))
        return
    terminal.wrapped(found.line, "bold")
    for note in found.notes:
        terminal.wrapped(note, "yellow")
    terminal.say(f"Judged: {found.name_a} of run {found.a}, and {found.name_b} of run {found.b}.")
    terminal.say("Changed:" if found.changed else "Changed: nothing.")
    for change in found.changed:
        terminal.say(f"  {change}")
