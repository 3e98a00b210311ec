"""`compare`: two runs of a history against each other."""

from ensemble_cli.config.project import ConfigSource, Options, load_project
from ensemble_cli.core.errors import InputError, counted
from ensemble_cli.core.task import Target
from ensemble_cli.ensemble.contrast import Contrast, contrast
from ensemble_cli.metrics import Metric, built_in, find_metric
from ensemble_cli.store.history import History


def compare(a: int | None, b: int | None, source: ConfigSource, options: Options) -> Contrast:
    """Without `b`, the last run stands for it; without `a`, the one before `b`."""
    project = load_project(source, options)
    history, named = History(project.output), project.config.metric
    if len(numbers := history.numbers()) < 2 and None in (a, b):
        have = f"{history.folder} has {counted(len(numbers), 'run')}"
        raise InputError(f"{have}, and `compare` needs two. Change something, and run again.")
    second = history.run(numbers[-1] if b is None else b)
    if a is None and (a := max((n for n in numbers if n < second.number), default=None)) is None:
        raise InputError(f"No run comes before run {b}. Name both runs.")

    def own(name: str, target: Target) -> Metric | None:
        if named is None or built_in(named):
            return None
        metric = find_metric(named, target, project.folder)
        return metric if metric.name == name else None

    return contrast(history.run(a), second, own)
