"""`ensemble run` and `ensemble oof`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ensemble_cli.cli import options as o

if TYPE_CHECKING:
    from ensemble_cli.config.project import Options
    from ensemble_cli.ensemble.result import Command


def perform(
    command: "Command",
    config: Path,
    options: "Options",
    quiet: bool,
    as_json: bool,
    min_score: float | None,
) -> None:
    started = time.monotonic()
    from ensemble_cli.config.project import load_project

    load_project(config, options)  # a malformed one is refused before the libraries load
    from ensemble_cli.cli import results, terminal
    from ensemble_cli.commands.run import execute

    with terminal.listening(quiet) as listener:
        result = execute(command, config, options, listener, started)
    results.show(result, as_json)
    if min_score is not None:
        results.require(result, min_score)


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
        trust: o.Trust = False,
    ) -> None:
        from ensemble_cli.config.project import Options

        changes = folds, seed, time_limit, output, settings or [], only or []
        options = Options(*changes, jobs, scheduler, device, trust)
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
