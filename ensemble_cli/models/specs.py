"""What can be told from a model's settings without importing its library."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.task import Task
from ensemble_cli.features import FRAME, RAW
from ensemble_cli.features.recipes import Recipe, recipe_of
from ensemble_cli.models import type_of
from ensemble_cli.models.base import Size
from ensemble_cli.models.params import SEED_NAMES, object_params, own_seed, take
from ensemble_cli.usercode.outline import modules_of


def layers(spec: ModelSpec) -> Iterator[ModelSpec]:
    """The model, then what it wraps."""
    yield spec
    if spec.base:
        yield from layers(spec.base)


def innermost(spec: ModelSpec) -> ModelSpec:
    return innermost(spec.base) if spec.base else spec


def settled(spec: ModelSpec, seed: int) -> tuple[ModelSpec, int]:
    """Lifts out of `params` what the run controls: seed, threads, device and early stopping."""
    own = take(dict(spec.params), SEED_NAMES, own_seed(spec.type))
    spec = spec.model_copy(update={"base": spec.base and settled(spec.base, seed)[0]})
    return type_of(spec.type).settled(spec), own if isinstance(own, int) else seed


def wants_gpu(spec: ModelSpec) -> bool:
    return innermost(settled(spec, 0)[0]).device == "cuda"


def moved_seeds(spec: ModelSpec, steps: int) -> dict[str, int]:
    """Seeds such as `bagging_seed` outrank the model's, so they must count up along with it."""
    core = innermost(spec)
    return {
        name: value + steps
        for name, value in (object_params(core.type) | core.params).items()
        if steps and name.endswith(SEED_NAMES) and type(value) is int
    }


def reseeded(spec: ModelSpec, steps: int) -> ModelSpec:
    if spec.base:
        return spec.model_copy(update={"base": reseeded(spec.base, steps)})
    return spec.model_copy(update={"params": spec.params | moved_seeds(spec, steps)})


def columns_used(spec: ModelSpec, columns: list[str]) -> list[str]:
    """Recipes would carry an ignored column into the model under another name."""
    core = innermost(spec)
    if not any(recipes(layer) for layer in layers(spec)) or (spec.base and core.columns):
        return columns
    return type_of(core.type).columns_used(core, columns)


def recipes(spec: ModelSpec) -> list[Any]:
    return [feature for feature in spec.features if feature not in (RAW, FRAME)]


def own_steps(spec: ModelSpec) -> list[Any]:
    return [step for step in recipes(spec) if not recipe_of(step)]


def forecasts(spec: ModelSpec) -> bool:
    return any((recipe_of(step) or Recipe).forecasts for step in spec.features)


def sees_later_rows(spec: ModelSpec) -> bool:
    return any((recipe_of(step) or Recipe).sees_later_rows for step in spec.features)


def own_code(spec: ModelSpec) -> list[Any]:
    """The import paths and objects that the model takes from the user."""
    sources = [source for layer in layers(spec) for source in (layer.type, *layer.features)]
    return [s for s in sources if not isinstance(s, str | dict) or usercode.is_import_path(s)]


def is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(item) for key, item in value.items())
    return value is None or isinstance(value, str | int | float)


def has_objects(spec: ModelSpec) -> bool:
    """Whether it was given classes or functions themselves, also among `params`."""
    return not all(is_plain([own.type, own.features, own.params]) for own in layers(spec))


def own_modules(spec: ModelSpec) -> list[str]:
    """The same as import paths; for objects, also among `params`, the modules of their parts."""
    paths = {source for source in own_code(spec) if isinstance(source, str)}
    objects = [source for source in own_code(spec) if not isinstance(source, str)]
    return sorted(paths | modules_of([objects, [layer.params for layer in layers(spec)]]))


def fixed_threads(spec: ModelSpec, task: Task) -> int | None:
    """None for a model that may have any number."""
    core = innermost(spec)
    return type_of(core.type).fixed_threads(core, task)


def stops_early(spec: ModelSpec) -> bool:
    return any(layer.early_stopping for layer in layers(spec))


def estimated_seconds(spec: ModelSpec, size: Size) -> float:
    """Of one fit, once its recipes are done."""
    added = len(recipes(spec)) * min(size.columns + 10, 40)
    rows = min(size.rows, spec.max_rows or size.rows)
    size = replace(size, rows=rows, columns=size.columns + added, stops_early=stops_early(spec))
    seconds = type_of(spec.type).seconds(size, spec.params)
    if spec.base:
        seconds *= estimated_seconds(spec.base, size)
    return 0.02 + seconds + (preparing_seconds(spec.base, size) if spec.base else 0)


def preparing_seconds(spec: ModelSpec, size: Size) -> float:
    rows = min(size.rows, spec.max_rows or size.rows)
    kinds = ((recipe_of(step) or Recipe) for step in recipes(spec))
    return sum(kind.seconds(rows, size.columns + 3 * size.categories) for kind in kinds)


def takes_device(spec: ModelSpec) -> bool:
    """Whether it could use a GPU, and names no device of its own."""
    core = innermost(settled(spec, 0)[0])
    return type_of(core.type).gpu and not core.device


def on_device(spec: ModelSpec, device: str, adapted: bool = True) -> ModelSpec:
    """If `adapted`, without the settings that the device refuses."""
    spec = type_of(spec.type).for_gpu(spec) if adapted and device == "cuda" else spec
    update = {"base": on_device(spec.base, device, False)} if spec.base else {"device": device}
    return spec.model_copy(update=update)
