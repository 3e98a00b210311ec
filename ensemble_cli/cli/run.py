"""`ensemble run` and `ensemble oof`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ensemble_cli.cli import options as o

if TYPE_CHECKING:
    from ensemble_cli.config.project import Options
    from ensemble_cli.workflow.outcome import Command


def perform(
    command: "Command",
    config: Path,
    options: "Options",
    quiet: bool,
    as_json: bool,
    min_score: float | None,
) -> None:
    from ensemble_cli.cli import results, terminal
    from ensemble_cli.workflow.commands import execute

    with terminal.listening(quiet) as listener:
        finished = execute(command, config, options, listener)
    results.show(finished, as_json, listener.notes)
    if min_score is not None:
        results.require(finished, min_score)


def _training_command(command: "Command", about: str) -> Callable[..., None]:
    def train(
        config: o.Config = o.DEFAULT_CONFIG,
        folds: o.Folds = None,
        seed: o.Seed = None,
        time_limit: o.TimeLimit = None,
        output: o.Output = None,
        settings: o.Set = None,
        only: o.Only = None,
        jobs: o.Jobs = None,
        scheduler: o.Scheduler = None,
        device: o.Device = None,
        quiet: o.Quiet = False,
        as_json: o.Json = False,
        min_score: o.MinScore = None,
    ) -> None:
        from ensemble_cli.config.project import Options

        options = Options(
            folds, seed, time_limit, output, settings or [], only or [], jobs, scheduler, device
        )
        perform(command, config, options, quiet, as_json, min_score)

    train.__doc__ = about
    return train


run = _training_command(
    "run",
    """Train, blend and write a submission.

    Trains only what the store lacks.

    \b
    Examples:
      ensemble run --time-limit 60
      ensemble run big.yaml --set models.lgbm.params.num_leaves=63
    """,
)
oof = _training_command(
    "oof",
    """Train and write meta-features, without blending.

    \b
    Example:
      ensemble oof --folds 7 --only 'lgbm*'
    """,
)
