"""The Python API, for notebooks and scripts."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd
import pyarrow as pa

from ensemble_cli.config.project import ConfigSource, Options
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener, PlainListener
from ensemble_cli.core.predictions import Expected
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.outputs.numbers import as_expectation, as_score
from ensemble_cli.tables.formulas import restored
from ensemble_cli.workflow.commands import execute
from ensemble_cli.workflow.outcome import Command, Finished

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

    def __repr__(self) -> str:
        table = self.metrics[["name", "kind", "score", "gain", "gain_low", "gain_high"]]
        lines = [table.to_string(index=False)]
        if self.submitted:
            lines.append(f"Submitted {self.submitted} ({as_score(self.score)} out of fold).")
        if self.expected:
            lines.append(as_expectation(self.metrics["metric"][0], asdict(self.expected)))
        return "\n".join([*lines, f"Files are in {self.output}"])


def run(config: ConfigSource = "config.yaml", **options: Unpack[RunOptions]) -> Result:
    """Trains what the store lacks, blends, and writes the submission and the report.

    `config` is a path or a dict. In a dict, data may be DataFrames, a model may be an estimator
    object, and paths are relative to the current folder. Raises InputError or RunError.
    """
    return _execute("run", config, options)


def oof(config: ConfigSource = "config.yaml", **options: Unpack[RunOptions]) -> Result:
    """Trains what the store lacks; the result has the meta-features and the models' metrics."""
    return _execute("oof", config, options)


def blend(config: ConfigSource = "config.yaml", **options: Unpack[RunOptions]) -> Result:
    """Applies and compares the rules on stored or imported predictions. Trains no base model."""
    return _execute("blend", config, options)


def predict(
    new: pd.DataFrame | pa.Table | FilePath,
    config: ConfigSource = "config.yaml",
    *,
    output: FilePath | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Scores new rows with the last submitted ensemble. `output` is that run's output folder."""
    from ensemble_cli.workflow import predict as workflow

    options = Options(output=os.fspath(output) if output else None)
    return _frame(workflow.predict(new, config, options, _listener(quiet)))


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
    return _result(execute(command, config, Options(**options), listener))


def _result(finished: Finished) -> Result:
    record, output = finished.record, finished.output
    meta = {name: _frame(parts) for name, parts in finished.meta_features().items()}
    return Result(
        _read_submission(output / "submission.csv", Format.restore(record)),
        _read_names(output / "metrics.csv", ["name"]),
        meta["meta_train"].astype({"fold": "int64"}),
        meta.get("meta_test"),
        _read_names(output / "weights.csv", ["ensemble", "member", "class"]),
        record["submitted"],
        record["scores"].get(record["submitted"]),
        output,
        record["expected"] and Expected(**record["expected"]),
    )


def _read_submission(path: Path, shape: Format) -> Any:
    has_labels = shape.wants_labels or shape.forces_labels or shape.top
    labels = shape.form.columns if has_labels and not shape.form.classes else []
    texts = [*shape.form.keys, *labels]
    return _read(path, defaultdict(lambda: "float64", dict.fromkeys(texts, "str")))


def _read(path: Path, kinds: Mapping[str, str]) -> Any:
    if not path.exists():
        return None
    exact = {"keep_default_na": False, "na_values": [""]}
    return _typed(pd.read_csv(path, dtype=kinds, **exact))


def _read_names(path: Path, names: list[str]) -> Any:
    if (frame := _read(path, dict.fromkeys(names, "str"))) is not None:
        for name in frame.select_dtypes("str"):
            frame[name] = frame[name].map(restored, na_action="ignore").astype("str")
    return frame


def _frame(parts: Iterable[pa.Table]) -> pd.DataFrame:
    return _typed(pa.concat_tables(parts).to_pandas())


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Ids and labels become numbers or booleans only where that loses nothing: `007` stays text."""
    for name in frame.select_dtypes("str"):
        column = frame[name]
        if column.isin(["True", "False"]).all():
            frame[name] = column == "True"
        elif column.str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
            frame[name] = column.astype("int64")
    return frame
