"""A whole fitted model: feature steps, then one learner or a bag of models."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError, located
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Task
from ensemble_cli.dataset.frame import Prepared
from ensemble_cli.features import BASELINE, FRAME
from ensemble_cli.features.own_steps import own_step
from ensemble_cli.features.steps import Steps
from ensemble_cli.models import OWN_ESTIMATOR, per_column, specs, type_of
from ensemble_cli.models.bagging import Bagging, Draws
from ensemble_cli.models.base import Context, Pace
from ensemble_cli.models.parts import combine_parts
from ensemble_cli.models.recasting import Recast
from ensemble_cli.models.scikit import frames
from ensemble_cli.models.single import Labelled, Single, fit_single

_INHERITED = ("target_transform", "extrapolation")  # from a bag, by its base


@stored("model")
@dataclass
class Model:
    steps: Steps
    estimator: "Single | Bag"
    recast: Recast | None = None

    @property
    def stages(self) -> list[int]:
        """In this order, models that share a preparation come together."""
        return [id(step) for step in (*self.steps.steps, getattr(self.estimator, "encoder", None))]

    def predict(self, rows: Prepared, threads: int) -> Array:
        return self.outer(self.estimator.predict(self.steps.transform(rows), threads))

    def outer(self, predicted: Array) -> Array:
        return self.recast.outer(predicted) if self.recast else predicted


@stored("bag")
@dataclass
class Bag:
    parts: list[Model]
    rule: str | None

    @property
    def rounds(self) -> int | None:
        counts = [part.estimator.rounds for part in self.parts if part.estimator.rounds]
        return round(sum(counts) / len(counts)) if counts else None

    def predict(self, rows: Prepared, threads: int) -> Array:
        return combine_parts((part.predict(rows, threads) for part in self.parts), self.rule)

    def details(self, with_coefficients: bool) -> dict[str, Any]:
        return {}


def steps_for(spec: ModelSpec, context: Context) -> Steps:
    with_recipes = any(specs.recipes(layer) for layer in specs.layers(spec))
    return Steps.named(
        spec.features, context.folder, bool(context.dtypes) and not with_recipes, spec.series
    )


def with_frames(spec: ModelSpec, task: Task, context: Context) -> tuple[ModelSpec, Context]:
    """Gives the DataFrame to a user's estimator that picks columns from one."""
    core = specs.innermost(spec)
    if not type_of(core.type).is_own:
        return spec, context
    dtypes = OWN_ESTIMATOR.wanted_dtypes(core, task, context)
    return _framed(spec) if dtypes else spec, replace(context, dtypes=dtypes)


def _framed(spec: ModelSpec) -> ModelSpec:
    update = {"features": [*spec.features, FRAME], "base": spec.base and _framed(spec.base)}
    return spec.model_copy(update=update)


def fit_estimator(
    spec: ModelSpec, train: Labelled, held_out: Labelled | None, context: Context
) -> tuple[Single | Bag, Array | None]:
    """Fits on rows that have been through the model's steps; also predicts the held-out ones."""
    if spec.base is None:
        return fit_single(spec, train, held_out, context)
    draws, random = _draws(spec), np.random.default_rng(context.seed)
    inherited = [key for key in _INHERITED if getattr(spec.base, key) is None]
    base = spec.base.model_copy(update={key: getattr(spec, key) for key in inherited})
    if base.columns:
        train = replace(train, frame=train.frame.select(base.columns))
        context = replace(context, columns=tuple(base.columns))
    parts: list[tuple[Model, Any]] = []
    while not parts or not context.pace.stop_after(len(parts), draws.n_estimators):
        own = replace(context, seed=int(random.integers(2**30)), pace=Pace())
        parts.append(_fit_part(base, _drawn(train, base, draws, random), held_out, own))
    predicted = combine_parts((own for _, own in parts), spec.rule) if held_out else None
    return Bag([model for model, _ in parts], spec.rule), predicted


def _draws(spec: ModelSpec) -> Draws:
    return cast(Bagging, type_of(spec.type)).draws(spec)


def _drawn(train: Labelled, base: ModelSpec, draws: Draws, random: np.random.Generator) -> Labelled:
    rows = draws.rows(len(train.target), random)
    drawn = train.take(rows)
    target = drawn.target
    if target.groups is None:  # copies of a row must stay on one side of every inner split
        target = replace(target, groups=rows)
    names = [name for name in drawn.frame.columns if name != BASELINE]
    kept = [names[at] for at in draws.columns(len(names), random)]
    kept += drawn.frame.columns.keys() & {BASELINE}
    return Labelled(drawn.frame.select(kept), target)


def _fit_part(
    spec: ModelSpec, train: Labelled, held_out: Labelled | None, context: Context
) -> tuple[Model, Array | None]:
    steps = steps_for(spec, context)
    train = replace(train, frame=steps.fit_transform(train.frame, train.target))
    held_out = held_out and replace(held_out, frame=steps.transform(Prepared(held_out.frame)).value)
    estimator, predicted = fit_estimator(spec, train, held_out, context)
    return Model(steps, estimator), predicted


def check_with_library(spec: ModelSpec, task: Task, context: Context) -> None:
    """The checks that need the model's library, or the user's code, to be imported."""
    context = replace(context, columns=_columns_known(spec, context))
    type_of(spec.type).check(spec, task, context)
    if context.columns:
        params = type_of(spec.type).library_params(spec)
        per_column.check(params, context.columns, context.categories)
    with located("features"):
        for step in specs.own_steps(spec):
            own_step(step, context.folder)
    if spec.base:
        with located("base"):
            check_with_library(spec.base, task, context)
        _check_draws(spec, task, context)


def _columns_known(spec: ModelSpec, context: Context) -> tuple[str, ...]:
    """None are, before training, where the user's own step adds some."""
    if specs.own_steps(spec):
        return ()
    return tuple(spec.columns or context.columns) if context.columns else ()


def _check_draws(spec: ModelSpec, task: Task, context: Context) -> None:
    core, amount = specs.innermost(spec), _draws(spec).max_features
    if not type_of(core.type).is_own or (isinstance(amount, float) and amount == 1):
        return
    if named := frames.named_columns(OWN_ESTIMATOR.build(core, task, context)):
        problem = f"picks {named[0]!r} by name, but this bag gives each part only some columns."
        raise SettingError(("base",), f"{problem} Set max_features: 1.0.")
