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
    forget_missing: Annotated[
        bool, typer.Option("--forget-missing", help="Also remove the fits of deleted outputs.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    settings: o.Set = None,
) -> None:
    """Show the store's size, and remove what no run uses.

    Submissions, metrics and what `predict` and `blend` need are never removed.

    \b
    Example:
      ensemble clean --keep 5
    """
    from rich.filesize import decimal

    from ensemble_cli.cli import terminal
    from ensemble_cli.commands.clean import Cleaner
    from ensemble_cli.config.project import Options, load_project
    from ensemble_cli.core.errors import some

    project = load_project(config, Options(set=settings or []))
    cleaner = Cleaner(project, keep, forget_missing)
    found = cleaner.survey()
    size = decimal(sum(found.unused.values()))
    terminal.say(f"{terminal.near(project.store)} holds {decimal(found.total_bytes)}.")
    if found.held_bytes:
        places = some(dict.fromkeys(terminal.near(claim.output) for claim in found.missing))
        terminal.say(f"{decimal(found.held_bytes)} is kept for runs no longer found in {places}.")
        terminal.say("If you deleted them, rather than moved them, --forget-missing frees it.")
    if not found.unused:
        terminal.say("Kept runs use all of it. With --keep N, only the last N runs count.")
    elif yes or _agrees(f"No kept run uses {size} of it. Remove that? [y/N] "):
        terminal.say(f"Removed {decimal(cleaner.remove(found))}.")
    else:
        terminal.say("Nothing was removed. --yes removes without asking.")


def _agrees(question: str) -> bool:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
