"""The Python API, for notebooks and scripts."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd
import pyarrow as pa

from ensemble_cli.commands.compare import compare as compared
from ensemble_cli.commands.history import annotate, overview
from ensemble_cli.commands.predict import predict as predicted
from ensemble_cli.commands.run import execute
from ensemble_cli.config.project import ConfigSource, Options, load_project
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener, PlainListener
from ensemble_cli.core.numbers import as_expectation, as_score
from ensemble_cli.core.predictions import Expected
from ensemble_cli.dataset.rows import as_typed
from ensemble_cli.ensemble.contrast import Contrast
from ensemble_cli.ensemble.explaining.explanation import Explanation
from ensemble_cli.ensemble.finals import Finals, Tracking
from ensemble_cli.ensemble.fitted import FittedEnsemble
from ensemble_cli.ensemble.result import Command, RunResult
from ensemble_cli.ensemble.submitted import submitted_by
from ensemble_cli.outputs import meta

FilePath = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    """The command line's options. `scheduler` is an address or a `distributed.Client`."""

    folds: int
    seed: int
    time_limit: float
    output: FilePath
    set: Sequence[str]
    only: Sequence[str]
    jobs: int
    scheduler: Any
    device: str
    trust: bool
    quiet: bool


@dataclass(frozen=True, repr=False)
class Result:
    """The tables of a run, as in its output folder. One that the run did not make is None."""

    submission: pd.DataFrame | None
    metrics: pd.DataFrame
    meta_train: pd.DataFrame
    meta_test: pd.DataFrame | None
    weights: pd.DataFrame | None
    submitted: str | None
    score: float | None
    output: Path
    expected: Expected | None
    oof: pd.DataFrame | None
    comparison: Contrast | None = None  # with the run before
    run: int = 0  # its number in the history

    def __repr__(self) -> str:
        table = self.metrics[["name", "kind", "score", "gain", "gain_low", "gain_high"]]
        lines = [table.to_string(index=False)]
        if self.submitted:
            lines.append(f"Submitted {self.submitted} ({as_score(self.score)} out of fold).")
        if self.expected:
            lines.append(as_expectation(self.metrics["metric"][0], asdict(self.expected)))
        lines.append(f"Files are in {self.output}")
        return "\n".join([*lines, repr(self.comparison)] if self.comparison else lines)


@dataclass(frozen=True, repr=False)
class History:
    """A row for each run; how they track the leaderboard; and two final submissions."""

    runs: pd.DataFrame
    tracking: Tracking | None
    finals: Finals | None

    def __repr__(self) -> str:
        shown = self.runs.filter(["run", "metric", "name", "score", "leaderboard", "changed"])
        lines = [part.line for part in (self.tracking, self.finals) if part]
        return "\n".join([shown.to_string(index=False) if len(shown) else "No runs yet.", *lines])


def run(config: ConfigSource = "config.yaml", **options: Unpack[RunOptions]) -> Result:
    """Trains what the store lacks, blends, and writes the submission and the report.

    `config` is a path or a dict. In a dict, data may be DataFrames, a model may be an estimator
    object, and paths are relative to the current folder. Raises InputError or RunError.
    """
    return _execute("run", config, options)


def oof(config: ConfigSource = "config.yaml", **options: Unpack[RunOptions]) -> Result:
    """Trains what the store lacks; the result has the meta-features and the best model's score."""
    return _execute("oof", config, options)


def blend(config: ConfigSource = "config.yaml", **options: Unpack[RunOptions]) -> Result:
    """Applies and compares the rules on stored or imported predictions. Trains no base model."""
    return _execute("blend", config, options)


def predict(
    new: Any,
    config: ConfigSource = "config.yaml",
    *,
    model: FilePath | FittedEnsemble | None = None,
    run: int | None = None,
    proba: bool = False,
    trust: bool = False,
    output: FilePath | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Scores a file or rows with the last submitted ensemble, that of a `run`, or an exported
    `model`. The result has the submission's shape. `output` is the run's output folder."""
    options = Options(output=os.fspath(output) if output else None, trust=trust)
    return _frame(predicted(new, config, options, _listener(quiet), model, run, proba)[0])


def export(
    config: ConfigSource = "config.yaml",
    out: FilePath | None = None,
    *,
    run: int | None = None,
    latency: float | None = None,
    trust: bool = False,
    output: FilePath | None = None,
    quiet: bool = False,
) -> FittedEnsemble:
    """The submitted ensemble or, with `latency`, the best one that answers a row within so many
    milliseconds. It is also written to `out`."""
    from ensemble_cli.commands import export as command

    options = Options(output=os.fspath(output) if output else None, trust=trust)
    path = Path(out) if out else None
    return command.export(config, options, _listener(quiet), path, run, latency)


def compare(
    a: int | None = None,
    b: int | None = None,
    config: ConfigSource = "config.yaml",
    *,
    output: FilePath | None = None,
) -> Contrast:
    """Whether run `b` is better than run `a`, and what changed. Default: the last two."""
    return compared(a, b, config, Options(output=os.fspath(output) if output else None))


def history(
    config: ConfigSource = "config.yaml",
    *,
    run: int | None = None,
    note: str | None = None,
    leaderboard: float | None = None,
    output: FilePath | None = None,
) -> History:
    """The config's runs, after recording a `note` or a `leaderboard` score on one `run`."""
    project = load_project(config, Options(output=os.fspath(output) if output else None))
    annotate(project, run, note, None if leaderboard is None else float(leaderboard))
    found = overview(project)
    return History(pd.DataFrame(found.rows), found.tracking, found.finals)


def explain(
    config: ConfigSource = "config.yaml",
    *,
    time_limit: float | None = None,
    jobs: int | None = None,
    trust: bool = False,
    output: FilePath | None = None,
    quiet: bool = False,
) -> Explanation:
    """What the last run's submission relies on, and where it errs. It writes importance.csv and
    adds to the report, within the run's own time or `time_limit` seconds."""
    started = time.monotonic()
    from ensemble_cli.commands import explain as command

    options = Options(output=os.fspath(output) if output else None, jobs=jobs, trust=trust)
    return command.explain(config, options, _listener(quiet), started, time_limit)[0]


def _listener(quiet: bool) -> Listener:
    return Listener() if quiet else PlainListener()


def _execute(command: Command, config: ConfigSource, given: Mapping[str, Any]) -> Result:
    if unknown := given.keys() - RunOptions.__annotations__.keys():
        raise InputError(f"{command}() has no option {min(unknown)!r}. Put settings in the config.")
    options = dict(given)
    listener = _listener(options.pop("quiet", False))
    for key in ("set", "only"):
        listed = options.get(key) or []
        options[key] = [listed] if isinstance(listed, str) else list(listed)
    options["output"] = options.get("output") and os.fspath(options["output"])
    return _result(execute(command, config, Options(**options), listener, time.monotonic()))


def _result(result: RunResult) -> Result:
    tables = meta.tables(result.dataset, result.models.predictions)
    features, verdict = {name: _frame(parts) for name, parts in tables.items()}, result.verdict
    return Result(
        None if result.submission is None else _frame([result.submission]),
        result.metrics,
        features["meta_train"].astype({"fold": "int64"}),
        features.get("meta_test"),
        None if result.weights is None else _typed(result.weights.replace({"class": {"": None}})),
        verdict.submitted if verdict else None,
        result.headline[1],
        result.output,
        verdict.expected if verdict else None,
        _oof(result) if verdict else None,
        result.contrast,
        result.number,
    )


def _oof(result: RunResult) -> pd.DataFrame:
    parts = meta.oof_table(result.dataset, submitted_by(result).values)
    return _frame(parts).astype({"fold": "int64"})


def _frame(parts: Iterable[pa.Table]) -> pd.DataFrame:
    return _typed(pa.concat_tables(parts).to_pandas())


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.select_dtypes("str"):
        frame[name] = as_typed(frame[name])
    return frame
