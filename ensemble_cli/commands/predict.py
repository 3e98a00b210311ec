"""`predict`: the submitted ensemble on the rows of a file, a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble_cli.commands import last_training
from ensemble_cli.config.project import ConfigSource, Options, Project, load_project
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.dataset import matching
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.dataset.inputs import for_submissions, read_named
from ensemble_cli.dataset.rows import NAME, as_table
from ensemble_cli.dataset.sample import SubmissionRows
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.dataset.survey.drift import DriftWatch
from ensemble_cli.ensemble.fitted import Answer, FittedEnsemble, load
from ensemble_cli.ensemble.record import plain
from ensemble_cli.ensemble.restoring import restore
from ensemble_cli.store.history import ARRAYS, History, Run, read_record
from ensemble_cli.tables.reading import is_path, read_parts
from ensemble_cli.tables.table import Table

_PART_ROWS = 100_000
_PART_CELLS = 10_000_000  # of the predictions


def predict(
    new: Any,
    source: ConfigSource,
    options: Options,
    listener: Listener,
    model: Any = None,
    run: int | None = None,
    proba: bool = False,
) -> tuple[Iterator[pa.Table], list[Path]]:
    """`new` is a path or rows. Gives the submission in consecutive parts, and the files in use."""
    if model is not None and (run or options.output):
        raise InputError("--model names the ensemble itself, so leave out --run and --output.")
    if model is not None:
        project = load_project({"data": {"train": "", "target": ""}}, options)
        inputs = [] if isinstance(model, FittedEnsemble) else [Path(model)]
        ensemble = load(model, trust=options.trust) if inputs else model
    else:
        project = last_training.where_last_written(source, options)
        chosen = run_to_use(project, run)
        which = f"run {chosen.number}" if chosen.number else str(chosen.folder)
        which += f" in {project.output}" if chosen.number and project.options.output else ""
        listener.say(f"Predicting with {chosen.record['submitted']} of {which}.")
        ensemble, inputs = restore(chosen, project), [*project.files, *project.records]
    ensemble = replace(ensemble, schema=ensemble.schema.overruled_by(project.config.data))
    watch = DriftWatch(ensemble.profile, {column.name for column in ensemble.readings[0]})
    predictor = _Predictor(ensemble, _shape(ensemble, proba, listener), proba, watch, listener)
    if _is_the_test_file(new, project):
        return iter([predictor.in_order_of_sample(project)]), inputs
    new = pd.DataFrame(rows) if isinstance(rows := as_table(new), list) else rows
    parts = read_parts(new, None if is_path(new) else NAME, ensemble.schema.files)
    return predictor.submissions(parts), inputs


def run_to_use(project: Project, number: int | None) -> Run:
    """That one, or the last of this config with a submission."""
    if number is not None:
        if not (run := History(project.output).run(number)).record["submitted"]:
            raise InputError(f"Run {number} submitted nothing. `ensemble history` lists others.")
        return run
    kind = Run(0, Path(), {"config": plain(project.config.changed())}).kind(project.file is None)
    for run in _newest_first(project.output):
        if run.record["submitted"] and run.kind(project.file is None) == kind:
            return run
    raise InputError(f"{project.output} has no run of this config to predict with. Run it first.")


def _newest_first(output: Path) -> Iterator[Run]:
    """The outputs themselves serve if their history has been deleted."""
    yield from History(output).runs(newest_first=True)
    if (record := read_record(output)) and (output / ARRAYS).is_file():
        yield Run(0, output, record)


def _is_the_test_file(new: Any, project: Project) -> bool:
    """The config's own test file comes out in the sample's order, as submission.csv does."""
    test, sample = project.config.data.test, project.config.data.sample_submission
    if sample is None or not (is_path(new) and isinstance(test, str)):
        return sample is not None and new is test
    return project.path(test).resolve() == Path(new).resolve()


def _shape(ensemble: FittedEnsemble, proba: bool, listener: Listener) -> Format:
    output = ensemble.rules[-1].output if ensemble.rules else "probability"
    if not proba:
        return ensemble.shape.submitting(output)
    ensemble.require_classes()
    if output != "probability":
        listener.note(
            f"{ensemble.name} gives {output}s, so these are its members' mean probabilities."
        )
    return ensemble.shape.for_probabilities()


@dataclass(frozen=True)
class _Predictor:
    ensemble: FittedEnsemble
    shape: Format
    proba: bool
    watch: DriftWatch
    listener: Listener

    def submissions(self, parts: Iterator[Table]) -> Iterator[pa.Table]:
        done = 0
        for part in parts:
            has_ids = self._own_rows(part.part(slice(0))) is not None
            shape = self.shape if has_ids else self.shape.by_row_number()
            for table in self._parts(matching.rows_to_predict(part, has_ids, None, self.listener)):
                rows = self._own_rows(table) or matching.numbered_rows(done, len(table))
                yield shape.table(rows, *self._predict(table))
                done += len(table)
                self.listener.progress(f"{done:,} rows", 0, None)
        self._note_drift()

    def _note_drift(self) -> None:
        for note in self.watch.notes("new"):
            self.listener.note(note)

    def _own_rows(self, table: Table) -> SubmissionRows | None:
        ensemble = self.ensemble
        return matching.own_rows(self.shape.form, table, ensemble.id_name, ensemble.schema.dates)

    def in_order_of_sample(self, project: Project) -> pa.Table:
        spec, schema, id_name = project.config.data, self.ensemble.schema, self.ensemble.id_name
        test = read_named(project, spec.test, "test", schema.files)
        options = for_submissions(schema.files)
        sample = read_named(project, spec.sample_submission, "sample_submission", options)
        if lacking := [key for key in self.shape.form.keys if key not in sample.columns]:
            raise InputError(f"{sample.absent(lacking[0])} The sample has changed; run again.")
        test = matching.rows_to_predict(test, bool(test.find(id_name)), sample, self.listener)
        rows = matching.match_sample(self.shape.form, sample, test, id_name, [], schema.dates)[1]
        values, labels = zip(*map(self._predict, self._parts(test)), strict=True)
        self._note_drift()
        return self.shape.table(rows, np.concatenate(values), np.concatenate(labels))

    def _parts(self, table: Table) -> Iterator[Table]:
        for remark in table.remarks:
            self.listener.note(remark)
        step = min(_PART_ROWS, _PART_CELLS // self.shape.task.width)
        return (table.part(slice(start, start + step)) for start in range(0, len(table), step))

    def _predict(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        table = self.ensemble.joined(table, self.listener)
        reader = ColumnReader(table, self.ensemble.schema.spec, self.listener)
        frames = [reader.follow(list(own), "the training file") for own in self.ensemble.readings]
        self.watch.see(frames[0])
        answer: Answer = self.ensemble.answer([Frame.of(frame) for frame in frames])
        return answer.probabilities if self.proba else answer.values, answer.labels
