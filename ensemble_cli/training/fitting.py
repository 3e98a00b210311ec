"""The one fold loop's body. A worker of any pool runs this, and nothing else."""

import shutil
import time
import traceback
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from filelock import FileLock
from threadpoolctl import threadpool_limits

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError, located
from ensemble_cli.core.files import atomic
from ensemble_cli.core.task import Array, Target, Task, sample_of
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.frame import Frame, Prepared
from ensemble_cli.features.own_steps import UserFunction, own_step
from ensemble_cli.features.recipes import recipe_of
from ensemble_cli.features.steps import Steps
from ensemble_cli.models import specs, type_of
from ensemble_cli.models.base import Context, Pace
from ensemble_cli.models.model import (
    Model,
    check_with_library,
    fit_estimator,
    steps_for,
    with_frames,
)
from ensemble_cli.models.recasting import Recast, is_recast, learn_recast, learnt_task
from ensemble_cli.models.single import Labelled
from ensemble_cli.store import archives, plain
from ensemble_cli.training.job import Job, JobError, Result
from ensemble_cli.training.pseudo_labels import stacked

Features = tuple[Steps, Frame, Frame | None, Frame | None]


def run_job(workload: Workload, job: Job, scratch: Path) -> Result:
    started = time.monotonic()
    try:
        import_libraries([job.spec])  # first, so that the thread limits reach them
        for path in specs.own_modules(job.spec):
            usercode.forget_if_edited(path, job.folder)
        limits = {"blas": 1, "openmp": job.threads}
        with warnings.catch_warnings(action="ignore"), threadpool_limits(limits):
            return _predict(workload, job) if job.model else _fit(workload, job, scratch, started)
    except (archives.DamagedModelError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise JobError(_describe(error, job.folder)) from None


def _describe(error: BaseException, folder: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == folder]
    place = f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
    first_line = str(error).strip().partition("\n")[0]
    notes = [note.partition("\n")[0][:200] for note in getattr(error, "__notes__", ())]
    return ". ".join([f"{type(error).__name__}: {first_line:.400}{place}", *notes[-1:]])


def _predict(workload: Workload, job: Job) -> Result:
    assert job.model and workload.test is not None
    is_declared = bool(specs.own_code(job.spec)) or specs.has_objects(job.spec)
    with archives.noticing_damage():  # one that cannot be loaded is trained again
        model = archives.unpack(archives.read_files(job.model), trusted=is_declared)
    return Result(test=_finite(model.predict(Prepared(_frame(workload.test, job)), job.threads)))


def _fit(workload: Workload, job: Job, scratch: Path, started: float) -> Result:
    began = time.monotonic()
    train_rows = _training_rows(workload, job)
    held_rows = None if job.split is None else workload.folds.held_out(job.split)
    recast, target, held_target = _targets(workload, job, train_rows, held_rows)
    spec, context = with_frames(job.spec, target.task, _context(workload, job, started))
    prepare = partial(
        _prepare, workload, job, steps_for(spec, context), target, train_rows, held_rows
    )
    steps, train, held, test = _shared(scratch, job, prepare)
    held_out, preparing = None, time.monotonic() - began
    if held is not None and held_target is not None:
        held_out = Labelled(held, held_target)
    estimator, predicted = fit_estimator(spec, Labelled(train, target), held_out, context)
    fitted = Model(steps, estimator, recast)
    predicted = np.empty((0, 1)) if predicted is None else fitted.outer(_finite(predicted))
    on_test = None
    if test is not None:
        on_test = fitted.outer(_finite(estimator.predict(Prepared(test), job.threads)))
    about = {"rounds": estimator.rounds, **estimator.details(bool(workload.unscaled))}
    model = _packed(fitted, job) if job.keep_model else None
    if model and archives.holds_code(model):
        about["python"] = plain.PYTHON
    about |= {"seconds": time.monotonic() - began, "preparing": preparing}
    return Result(predicted, on_test, model, context.pace.cut_at, about)


def _targets(
    workload: Workload, job: Job, train_rows: Array, held_rows: Array | None
) -> tuple[Recast | None, Target, Target | None]:
    """The training rows' and the held-out rows', as the model learns them."""
    whole = workload.target
    train, held = whole.take(train_rows), None if held_rows is None else whole.take(held_rows)
    train = job.pseudo_labels.after(train) if job.pseudo_labels else train
    if job.target is not None:
        train = replace(train, known=None).column(job.target)
        return None, train, held and _watchable(held.column(job.target))
    if not is_recast(job.spec, train.task):
        return None, train, held
    recast = learn_recast(job.spec, _training_frame(workload, job, train_rows), train)
    return recast, recast.inner(train), held and recast.inner(held)


def _watchable(target: Target) -> Target:
    """Half a fold may have no known label, and the libraries refuse weights that sum to 0."""
    return target if target.weight is None else replace(target, weight=target.weight.clip(1e-9))


def _context(workload: Workload, job: Job, started: float) -> Context:
    pace = Pace(job.last_round)
    if job.seconds is not None:
        pace.deadline, pace.at_least = started + job.seconds, job.seconds / 2
    own = job.folder, job.seed, job.threads, job.gpu, pace, job.rounds
    by_time = workload.folds.times is not None
    context = Context(*own, by_time, stops_blind=job.stops_blind)
    return replace(context, unscaled=workload.unscaled, columns=tuple(job.columns))


def _training_rows(workload: Workload, job: Job) -> Array:
    rows, most = workload.folds.training(job.split), job.spec.max_rows
    if (known := workload.target.known) is not None:
        rows = rows[known[rows].all(axis=1) if job.target is None else known[rows, job.target]]
    return rows if most is None else rows[sample_of(len(rows), most)]


def _prepare(
    workload: Workload,
    job: Job,
    steps: Steps,
    target: Target,
    train_rows: Array,
    held_rows: Array | None,
) -> Features:
    held = None if held_rows is None else _frame(workload.features, job).take(held_rows)
    test = _frame(workload.test, job) if job.predict_test and workload.test is not None else None
    later = [rows for rows in (held, test) if rows and specs.sees_later_rows(job.spec)]
    train = steps.fit_transform(_training_frame(workload, job, train_rows), target, later)
    held, test = (f if f is None else steps.transform(Prepared(f)).value for f in (held, test))
    return steps, train, held, test


def _training_frame(workload: Workload, job: Job, rows: Array) -> Frame:
    frame = _frame(workload.features, job).take(rows)
    if job.pseudo_labels is None:
        return frame
    return stacked(frame, _frame(workload.test, job).take(job.pseudo_labels.rows), workload.target)


def _frame(table: pd.DataFrame, job: Job) -> Frame:
    names = specs.columns_used(job.spec, job.columns)
    return Frame.of({name: table[name] for name in names}, len(table))


def _shared(scratch: Path, job: Job, prepare: Any) -> Features:
    """Generated features are computed by the first job that needs them, and read by the rest."""
    if job.feature_key is None:
        return prepare()
    path = scratch / job.feature_key
    with FileLock(f"{path}.lock"):
        if not path.exists():
            prepared = prepare()
            cells = len(prepared[1]) * len(prepared[1].columns)
            if shutil.disk_usage(scratch).free > 160 * cells + 2**30:
                with atomic(path) as file:
                    cloudpickle.dump(prepared, file, protocol=5)
            return prepared
    return cloudpickle.loads(path.read_bytes())


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("it predicted values that are missing or infinite")
    return values


def _packed(model: Model, job: Job) -> bytes:
    """The user's own classes go in whole, so that later edits cannot change a stored model."""
    whole = usercode.self_contained(model, specs.own_modules(job.spec), job.folder)
    return archives.pack(whole)


def import_libraries(models: list[ModelSpec]) -> None:
    for spec in models:
        for layer in specs.layers(spec):
            type_of(layer.type).load()


def check_models(models: dict[tuple[str, ...], ModelSpec], task: Task, context: Context) -> None:
    """`models` is keyed by each one's place in the config."""
    for place, spec in models.items():
        with located(*place), warnings.catch_warnings(action="ignore"):
            check_with_library(spec, learnt_task(spec, task), context)


def check_steps(steps: list[Any], rows: pd.DataFrame, target: Target, folder: Path) -> None:
    """Those that every model shares, so that a fault is told once. Only the functions at their
    start are run: a step that learns might need more rows."""
    frame: Frame | None = Frame.of(rows)
    for index, source in enumerate(steps):
        with located("features", index), warnings.catch_warnings(action="ignore"):
            step = None if recipe_of(source) else own_step(source, folder)
            try:
                frame = (
                    step.fit_transform(frame, target)
                    if frame and isinstance(step, UserFunction)
                    else None
                )
            except (Exception, SystemExit) as error:
                raise SettingError((), f"fails: {_describe(error, folder)}") from None


def count_gpus() -> int:
    from catboost.utils import get_gpu_device_count

    return int(get_gpu_device_count())


def has_gpu(spec: ModelSpec) -> bool:
    return type_of(spec.type).has_gpu(spec)
