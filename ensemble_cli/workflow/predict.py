"""`predict`: the submitted ensemble, at all its levels, on new rows, a batch at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from ensemble_cli import combine
from ensemble_cli.blending.fitted import Fitted, apply_rule, calibrate
from ensemble_cli.config.project import ConfigSource, Options, Project
from ensemble_cli.data.ids import row_numbers
from ensemble_cli.data.reading import read_parts, read_table
from ensemble_cli.data.sample import Rows, sample_rows
from ensemble_cli.data.table import Table
from ensemble_cli.errors import InputError, some
from ensemble_cli.events import Listener
from ensemble_cli.outputs.submissions import Format
from ensemble_cli.parallel import streamed
from ensemble_cli.rules import cuts, stacking
from ensemble_cli.store import upgrades
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import History, Run
from ensemble_cli.task import Array
from ensemble_cli.workflow import takeover
from ensemble_cli.workflow.frames import Frames
from ensemble_cli.workflow.loaded import load_parts
from ensemble_cli.workflow.record import plain

_BATCH_ROWS = 100_000
_BATCH_CELLS = 10_000_000  # of the members' predictions


def predict(
    new: Any, source: ConfigSource, options: Options, listener: Listener
) -> Iterator[pa.Table]:
    """`new` is a path or a DataFrame. Yields the submission in consecutive parts."""
    project = takeover.where_last_written(source, options)
    run = _run_to_use(project, by_content=isinstance(source, Mapping))
    listener.say(f"Predicting with {run.record['submitted']} of run {run.number}.")
    predictor = Predictor(run, Store(project.store), project, listener)
    batches = predictor.batches(
        read_parts(new, "the new rows" if hasattr(new, "columns") else None)
    )
    if (sample := _sample_for(new, project)) is None:
        return (predictor.format.table(Rows(ids, slice(None)), *made) for ids, _, *made in batches)
    ids, named, values, labels = zip(*batches, strict=True)
    joined = pa.concat_arrays(ids)
    rows = sample_rows(
        sample, predictor.format.form.id, str(new), len(joined), joined if all(named) else None
    )
    return iter([predictor.format.table(rows, np.concatenate(values), np.concatenate(labels))])


def _run_to_use(project: Project, by_content: bool) -> Run:
    """The last run with a submission. Dict configs share a folder, so theirs must also match."""
    config = plain(project.config.changed())
    for run in History(project.output).runs(newest_first=True):
        theirs = run.record["config"]
        same_models = (
            not by_content or theirs.get("models", {}).keys() == config.get("models", {}).keys()
        )
        if (
            run.record["submitted"]
            and theirs["data"]["target"] == config["data"]["target"]
            and same_models
        ):
            return run
    raise InputError(f"{project.output} has no run of this config to predict with. Run it first.")


def _sample_for(new: Any, project: Project) -> Table | None:
    """The config's own test file comes out in the sample's order, as submission.csv does."""
    test, sample = project.config.data.test, project.config.data.sample_submission
    if sample is None or test is None:
        return None
    if hasattr(new, "columns") or not isinstance(test, str):
        is_test = new is test
    else:
        is_test = project.path(test).resolve() == Path(new).resolve()
    return (
        read_table(project.path(sample) if isinstance(sample, str) else sample, "the sample")
        if is_test
        else None
    )


class Predictor:
    def __init__(self, run: Run, store: Store, project: Project, listener: Listener) -> None:
        self.record, self.project, self.listener = run.record, project, listener
        self.format = Format.restore(run.record)
        self.task = self.format.task
        self.levels = _levels(run)
        submitted, names = run.record["submitted"], {level.ensemble.name for level in self.levels}
        needed = (
            {m for level in self.levels for m in _used(level)} - names if names else {submitted}
        )
        if outsiders := sorted(needed - run.members.keys()):
            problem = (
                f"{submitted} needs {some(outsiders)}, which came as predictions with no model."
            )
            raise InputError(f"{problem} Set `submit:` to one without them, and blend again.")
        self.members = [member for name, member in run.members.items() if name in needed]
        metas = [level.meta for level in self.levels if level.meta]
        self.models = {member.name: load_parts(member, store) for member in (*self.members, *metas)}
        if (
            self.levels
            and self.levels[-1].ensemble.output == "label"
            and not self.format.form.classes
        ):
            self.format = self.format.for_labels()

    def batches(self, parts: Iterator[Table]) -> Iterator[tuple[pa.Array, bool, Array, Array]]:
        """The ids, whether the file has its own, the values and the labels."""
        done, step = 0, min(_BATCH_ROWS, _BATCH_CELLS // (len(self.models) * self.task.width) + 1)
        for part in parts:
            for start in range(0, len(part), step):
                table = part.part(slice(start, start + step))
                column = table.find(self.record["test_id"]) or table.find(self.format.form.id)
                ids = table.text(column) if column else row_numbers(done + np.arange(len(table)))
                with threadpool_limits(1):
                    made = self._predict(table)
                yield ids, column is not None, *made
                done += len(table)
                self.listener.progress(f"{done:,} rows", 0, None)

    def _predict(self, table: Table) -> tuple[Array, Array]:
        frames = Frames(table, self.project.config.data.decimal, self.listener)
        inputs = {member.name: frames.of(member, self.record["columns"]) for member in self.members}
        values = self._from_models(inputs)
        thresholds = dict(self.record["thresholds"])
        decided: dict[str, Array] = {
            "threshold": np.array(thresholds.get(self.record["submitted"], 0.5))
        }
        for level in self.levels:
            values[level.ensemble.name], decided = self._apply(level, values, frames), level.cuts
        result = values[self.record["submitted"]]
        return result, combine.decide(result) if self.task.is_regression else cuts.decide(
            result, decided
        )

    def _from_models(self, inputs: dict[str, Any]) -> dict[str, Array]:
        jobs = [(name, part, model) for name in inputs for part, model in self.models[name]]
        made = streamed(lambda job: job[1].share * job[2].predict(inputs[job[0]], 1), jobs)
        totals: dict[str, Array] = {}
        for (name, _, _), values in zip(jobs, made, strict=True):
            totals[name] = values + totals.get(name, 0)
        return totals

    def _apply(self, level: Fitted, values: dict[str, Array], frames: Frames) -> Array:
        spec, unused = level.ensemble.spec, np.zeros_like(next(iter(values.values())))
        own = [values.get(name, unused) for name in level.ensemble.members]
        if level.meta is None:
            made = apply_rule(spec.rule, level.state, own, level.thresholds)
        else:
            named = dict(
                zip(level.ensemble.members, zip(own, level.thresholds, strict=True), strict=True)
            )
            columns = stacking.meta_columns(spec, self.task, named)
            table = stacking.meta_table(columns, frames.of(level.meta, self.record["columns"]))
            made = self._from_models({level.meta.name: table})[level.meta.name]
        return calibrate(made, level.calibration) if spec.calibrate else made


def _used(level: Fitted) -> list[str]:
    """A member to which a weighted sum gives no weight need not be loaded."""
    members = level.ensemble.members
    if level.ensemble.spec.rule not in ("hill_climb", "linear", "log_pool", "mean"):
        return members
    return [
        m for m, weight in zip(members, level.state["weights"], strict=True) if weight
    ] or members


def _levels(run: Run) -> list[Fitted]:
    """The ensembles that the submission rests on, each after its members."""
    levels: list[Fitted] = []
    needed = {run.record["submitted"]}
    with np.load(run.folder / "ensemble.npz", allow_pickle=False) as arrays:
        for place, about in reversed(list(enumerate(run.record["ensembles"]))):
            if about["name"] in needed:
                state = {
                    k.partition(".")[2]: arrays[k] for k in arrays if k.startswith(f"{place}.")
                }
                levels.insert(0, Fitted.restore(about, upgrades.rule_state(state)))
                needed.update(_used(levels[0]))
    return levels
