"""`ensemble clean`."""

import sys
from typing import Annotated

import typer

from ensemble_cli.cli import options as o


def clean(
    config: o.Config = o.DEFAULT_CONFIG,
    keep: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Keep only what each config's last N runs use."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    settings: o.Set = None,
) -> None:
    """Show the store's size, and remove what no run uses.

    Submissions and metrics in the history are never removed.

    \b
    Example:
      ensemble clean --keep 5
    """
    from rich.filesize import decimal

    from ensemble_cli.cli import terminal
    from ensemble_cli.config.project import Options, load_project
    from ensemble_cli.workflow.library import find_unused

    project = load_project(config, Options(set=settings or []))
    unused = find_unused(project, keep)
    size = decimal(unused.unused_bytes)
    terminal.say(f"{terminal.near(project.store)} holds {decimal(unused.total_bytes)}.")
    if not unused.files:
        terminal.say("Kept runs use all of it. With --keep N, only the last N runs count.")
    elif yes or _agrees(f"No kept run uses {size} of it. Remove that? [y/N] "):
        unused.remove()
        terminal.say(f"Removed {size}.")
    else:
        terminal.say("Nothing was removed. --yes removes without asking.")


def _agrees(question: str) -> bool:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
