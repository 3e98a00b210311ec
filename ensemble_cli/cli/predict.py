"""`ensemble predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ensemble_cli.cli import options as o


def predict(
    new_file: Annotated[Path, Argument(help="Rows with the training file's columns.")],
    config: Annotated[Path, Option(metavar="CONFIG", help="The YAML config.")] = o.DEFAULT_CONFIG,
    out: Annotated[Path, Option("-o", "--out", metavar="FILE", help="CSV or Parquet.")] = Path(
        "predictions.csv"
    ),
    output: o.Output = None,
    settings: o.Set = None,
    jobs: o.Jobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Score new rows with the submitted ensemble.

    \b
    Example:
      ensemble predict new.csv -o scored.csv
    """
    from ensemble_cli.cli import terminal
    from ensemble_cli.config.project import Options, load_project
    from ensemble_cli.core.parallel import within_cores
    from ensemble_cli.tables.writing import write_result
    from ensemble_cli.workflow import predict as workflow

    options = Options(output=output, set=settings or [])
    with terminal.listening(quiet) as listener, within_cores(jobs):
        inputs = [new_file, config, *load_project(config, options).inputs]
        write_result(out, workflow.predict(new_file, config, options, listener), inputs)
    terminal.say(f"Wrote {out}.")
