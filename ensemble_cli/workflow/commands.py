"""`run`, `oof` and `blend`, up to the point where they need pandas."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ensemble_cli.config.project import ConfigSource, Options, load_project
from ensemble_cli.core.errors import RunError, disk_problem
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import within_cores
from ensemble_cli.workflow.outcome import Command, Finished
from ensemble_cli.workflow.workers import Workers


def execute(
    command: Command, source: ConfigSource, options: Options, listener: Listener
) -> Finished:
    started = time.monotonic()
    project = load_project(source, options)
    if command == "blend":
        from ensemble_cli.workflow.takeover import taken_over

        project = taken_over(project, source, listener)
    with (
        project.pointing_at_lines(),
        within_cores(options.jobs),
        explaining_disk_errors(),
        closing(Workers(project, listener)) as workers,
    ):
        if command != "blend":
            workers.start_if_likely_needed()
        from ensemble_cli.workflow import stages

        return stages.perform(command, project, workers, listener, started)


@contextmanager
def explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Finished folds are kept; fix that and run again."
        raise RunError(f"{disk_problem(error)} {hint}") from None
