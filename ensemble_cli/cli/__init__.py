"""The `ensemble` command. Heavy libraries are imported inside the commands that need them."""

import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from ensemble_cli.cli import (
    blend,
    clean,
    compare,
    explain,
    export,
    history,
    init,
    listing,
    predict,
    run,
)
from ensemble_cli.core.errors import EnsembleError, disk_problem
from ensemble_cli.core.events import printable
from ensemble_cli.core.memory import tune_own_process

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # loading rich would double the time of --help
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ensemble {version('ensemble-cli')}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_show_version, is_eager=True, help="Show the version."
)


@app.callback()
def _about(version: Annotated[bool, _VERSION] = False) -> None:
    """Train, store and blend model ensembles on tabular data.

    \b
    In a competition's folder:
      ensemble init && ensemble run --time-limit 60
    """


_COMMANDS: dict[str, Callable[..., None]] = {
    "init": init.init,
    "run": run.run,
    "oof": run.oof,
    "blend": blend.blend,
    "explain": explain.explain,
    "predict": predict.predict,
    "export": export.export,
    "history": history.history,
    "compare": compare.compare,
    "list": listing.list_names,
    "clean": clean.clean,
    "schema": listing.schema,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)


def invoke(arguments: list[str]) -> int:
    """Runs one command, and returns its exit status."""
    try:
        app(arguments, prog_name="ensemble")
    except EnsembleError as error:
        print(printable(error), file=sys.stderr)
        return error.exit_status
    except MemoryError:
        print("Out of memory. Finished folds are kept; try a lower --jobs.", file=sys.stderr)
        return 1
    except OSError as error:
        print(printable(disk_problem(error)), file=sys.stderr)
        return 1
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def main() -> None:
    tune_own_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's names may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    status = invoke(sys.argv[1:])
    if status == 130:
        print("Stopped. Finished folds are kept; the next run goes on from them.", file=sys.stderr)
    sys.stdout.flush()
    # Every file is closed by now. Waiting for threads and tearing down libraries only takes time.
    os._exit(status)
