"""`predict`: the submitted ensemble, at all its levels, on new rows, a batch at a time."""

import codecs
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from ensemble_cli.config.project import ConfigSource, Options, Project
from ensemble_cli.core import combine
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.parallel import streamed
from ensemble_cli.dataset import matching
from ensemble_cli.dataset.inputs import for_submissions, read_named
from ensemble_cli.dataset.sample import SubmissionRows
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.dataset.survey.drift import DriftWatch, Profile
from ensemble_cli.ensemble.fitted import Fitted, apply_rule, calibrate
from ensemble_cli.rules import cuts, stacking
from ensemble_cli.store import upgrades
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import History, Run, read_record
from ensemble_cli.tables.reading import is_path, read_parts
from ensemble_cli.tables.table import FileOptions, Table
from ensemble_cli.task import Array
from ensemble_cli.workflow import takeover
from ensemble_cli.workflow.frames import Frames, columns_of, schema_of
from ensemble_cli.workflow.loaded import load_parts
from ensemble_cli.workflow.record import plain

_BATCH_ROWS = 100_000
_BATCH_CELLS = 10_000_000  # of the members' predictions


def predict(
    new: Any, source: ConfigSource, options: Options, listener: Listener
) -> Iterator[pa.Table]:
    """`new` is a path or a frame. Yields the submission in consecutive parts."""
    project = takeover.where_last_written(source, options)
    run = _run_to_use(project, by_content=isinstance(source, Mapping))
    which = f"run {run.number}" if run.number else run.folder
    listener.say(f"Predicting with {run.record['submitted']} of {which}.")
    predictor = Predictor(run, Store(project.store), project, listener)
    if _is_the_test_file(new, project):
        return iter([predictor.in_order_of_sample()])
    name = None if is_path(new) else "the new rows"
    return predictor.submissions(read_parts(new, name, predictor.files))


def _run_to_use(project: Project, by_content: bool) -> Run:
    """The last run with a submission. Dict configs share a folder, so theirs must also match."""
    config = plain(project.config.changed())
    for run in _newest_first(project.output):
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


def _newest_first(output: Path) -> Iterator[Run]:
    """The outputs themselves serve if their history has been deleted."""
    yield from History(output).runs(newest_first=True)
    if (record := read_record(output)) and (output / "ensemble.npz").is_file():
        yield Run(0, output, record)


def _is_the_test_file(new: Any, project: Project) -> bool:
    """The config's own test file comes out in the sample's order, as submission.csv does."""
    test, sample = project.config.data.test, project.config.data.sample_submission
    if sample is None or not (is_path(new) and isinstance(test, str)):
        return sample is not None and new is test
    return project.path(test).resolve() == Path(new).resolve()


class Predictor:
    def __init__(self, run: Run, store: Store, project: Project, listener: Listener) -> None:
        self.record, self.project, self.listener = run.record, project, listener
        self.format, self.schema = Format.restore(run.record), schema_of(run.record)
        self.task = self.format.task
        with np.load(run.folder / "ensemble.npz", allow_pickle=False) as arrays:
            self.levels, profile = _levels(run, arrays), Profile.from_arrays(arrays)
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
        # A member from an earlier run reads its columns in its own way.
        self.watched = [member for member in self.members if "columns" not in member.details]
        self.watch = DriftWatch(profile, {name for m in self.watched for name in m.columns})
        metas = [level.meta for level in self.levels if level.meta]
        self.models = {member.name: load_parts(member, store) for member in (*self.members, *metas)}
        if (
            self.levels
            and self.levels[-1].ensemble.output == "label"
            and not self.format.form.classes
        ):
            self.format = self.format.for_labels()

    @property
    def files(self) -> FileOptions:
        """As the run learnt them, unless the config now says otherwise."""
        files, spec = self.schema.files, self.project.config.data
        encoding = codecs.lookup(spec.encoding).name if spec.encoding else files.encoding
        return replace(files, encoding=encoding, sheet=spec.sheet or files.sheet)

    def submissions(self, parts: Iterator[Table]) -> Iterator[pa.Table]:
        done = 0
        for part in parts:
            has_ids = self._own_rows(part.part(slice(0))) is not None
            shape = self.format if has_ids else self.format.by_row_number()
            part = matching.rows_to_predict(part, has_ids, None, self.listener)
            for table in self._batches(part):
                rows = self._own_rows(table) or matching.numbered_rows(done, len(table))
                yield shape.table(rows, *self._predict(table))
                done += len(table)
                self.listener.progress(f"{done:,} rows", 0, None)
        self._note_drift()

    def _note_drift(self) -> None:
        for note in self.watch.notes("new"):
            self.listener.note(note)

    def _own_rows(self, table: Table) -> SubmissionRows | None:
        return matching.own_rows(self.format.form, table, self.record["test_id"], self.schema.dates)

    def in_order_of_sample(self) -> pa.Table:
        project, id_name = self.project, self.record["test_id"]
        spec, files = project.config.data, self.files
        test = read_named(project, spec.test, "test", files)
        sample = read_named(
            project, spec.sample_submission, "sample_submission", for_submissions(files)
        )
        if lacking := [key for key in self.format.form.keys if key not in sample.columns]:
            raise InputError(f"{sample.absent(lacking[0])} The sample has changed; run again.")
        test = matching.rows_to_predict(test, bool(test.find(id_name)), sample, self.listener)
        rows = matching.match_sample(
            self.format.form, sample, test, id_name, [], self.schema.dates
        )[1]
        values, labels = zip(*map(self._predict, self._batches(test)), strict=True)
        self._note_drift()
        return self.format.table(rows, np.concatenate(values), np.concatenate(labels))

    def _batches(self, part: Table) -> Iterator[Table]:
        for remark in part.remarks:
            self.listener.note(remark)
        step = min(_BATCH_ROWS, _BATCH_CELLS // (len(self.models) * self.task.width) + 1)
        return (part.part(slice(start, start + step)) for start in range(0, len(part), step))

    def _predict(self, table: Table) -> tuple[Array, Array]:
        with threadpool_limits(1):
            return self._values_and_labels(Frames(table, self.project.config.data, self.listener))

    def _values_and_labels(self, frames: Frames) -> tuple[Array, Array]:
        inputs = {m.name: frames.of(columns_of(m, self.schema)) for m in self.members}
        self.watch.see(inputs[m.name] for m in self.watched)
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
            table = stacking.meta_table(columns, frames.of(columns_of(level.meta, self.schema)))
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


def _levels(run: Run, arrays: Mapping[str, Array]) -> list[Fitted]:
    """The ensembles that the submission rests on, each after its members."""
    levels: list[Fitted] = []
    needed = {run.record["submitted"]}
    for place, about in reversed(list(enumerate(run.record["ensembles"]))):
        if about["name"] in needed:
            state = {k.partition(".")[2]: arrays[k] for k in arrays if k.startswith(f"{place}.")}
            levels.insert(0, Fitted.restore(about, upgrades.rule_state(state)))
            needed.update(_used(levels[0]))
    return levels
