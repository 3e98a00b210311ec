"""`ensemble predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ensemble_cli.cli import options as o


def predict(
    new_file: Annotated[Path, Argument(help="Rows with the training file's columns.")],
    config: Annotated[Path, Option(metavar="CONFIG", help="The YAML config.")] = o.DEFAULT_CONFIG,
    out: o.Out = Path("predictions.csv"),
    model: Annotated[Path | None, Option(metavar="FILE", help="An exported ensemble.")] = None,
    run: o.Run = None,
    proba: Annotated[bool, Option("--proba", help="Probabilities, whatever the metric.")] = False,
    trust: o.Trust = False,
    output: o.Output = None,
    settings: o.Set = None,
    jobs: o.Jobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Score new rows with the submitted ensemble.

    \b
    Examples:
      ensemble predict new.csv -o scored.csv
      ensemble predict new.csv --model model.ensemble --proba
    """
    from ensemble_cli.cli import terminal
    from ensemble_cli.commands import predict as command
    from ensemble_cli.config.project import Options
    from ensemble_cli.core.parallel import within_cores
    from ensemble_cli.tables.writing import write_result

    options = Options(output=output, set=settings or [], trust=trust)
    with terminal.listening(quiet) as listener, within_cores(jobs):
        parts, inputs = command.predict(new_file, config, options, listener, model, run, proba)
        write_result(out, parts, [new_file, *inputs])
    terminal.say(f"Wrote {out}.")
