"""The store's keys: a digest of everything that can change a fit's result."""

from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from ensemble_cli import usercode
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.files import digest
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.models import specs, type_of

# Raise this with any change to reading, features or models that alters a fit's result.
TRAINING_VERSION = 5
LIBRARIES = ("numpy", "pandas", "scikit-learn", "lightgbm", "xgboost", "catboost")
NO_EFFECT_ON_A_FIT = {"seeds", "refit", "threshold", "max_rounds", "columns"}
NO_EFFECT_ON_A_FIT |= {"pseudo_labels", "trial"}  # a teacher counts by its labels


def ingredients(
    spec: ModelSpec, columns: list[str], seed: int, workload: Workload, folder: Path
) -> dict[str, str]:
    """Their names are part of the store's format."""
    versions = {name: usercode.library_version(name) for name in libraries_of(spec)}
    objects = [_pickled(own) for own in specs.own_code(spec) if not isinstance(own, str)]
    modules = [usercode.fingerprint(path, folder) for path in specs.own_modules(spec)]
    read = [(name, workload.column_fingerprints[name]) for name in columns]
    return {
        "settings": digest(_what_shapes_a_fit(spec), workload.unscaled),
        "code": digest(objects, modules),
        "columns": digest(read),
        "target": workload.target_fingerprint,
        "libraries": digest(TRAINING_VERSION, versions),
        "folds": digest(workload.folds.fingerprints),
        "seed": digest(seed),
    }


def libraries_of(spec: ModelSpec) -> set[str]:
    libraries = {"numpy", *(type_of(layer.type).library for layer in specs.layers(spec))}
    return libraries | ({"scikit-learn", "pandas"} if specs.recipes(spec) else set())


def of_fit(
    ingredients: dict[str, str], folds: Folds, split: int | None, seed: int, rounds: int | None
) -> str:
    """With only its own fold and seed, so that adding repeats or seeds leaves it valid."""
    shared = {k: v for k, v in ingredients.items() if k not in ("folds", "seed")}
    rows = digest(folds.times, folds.groups) if split is None else folds.fingerprints[split]
    return digest(shared, rows, seed, rounds)


def of_test(workload: Workload, columns: list[str]) -> str | None:
    if workload.test is None:
        return None
    return digest([(name, workload.test_fingerprints[name]) for name in columns])


def _what_shapes_a_fit(spec: ModelSpec) -> dict[str, Any]:
    def named(source: Any) -> Any:
        return source if isinstance(source, str | dict) else "object"

    settings = {k: v for k, v in spec.changed().items() if k not in NO_EFFECT_ON_A_FIT}
    return settings | {
        "type": named(spec.type),
        "features": [named(feature) for feature in spec.features],
        "params": {k: v if specs.is_plain(v) else _pickled(v) for k, v in spec.params.items()},
        "device": spec.device or "cpu",
        "base": spec.base and [_what_shapes_a_fit(spec.base), spec.base.columns],
    }


def _pickled(value: Any) -> str:
    """joblib's hash is the same in every session, but knows classes only by name."""
    whole = cloudpickle.dumps(value)
    return digest(whole) if b"cloudpickle" in whole else str(joblib.hash(value))
