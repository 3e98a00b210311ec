"""The table that a meta-learner sees."""

from typing import Any

import pandas as pd

from ensemble_cli.config.schema import EnsembleSpec, ModelSpec
from ensemble_cli.core import combine
from ensemble_cli.core.task import Array, Task
from ensemble_cli.models import type_of


def meta_spec(spec: EnsembleSpec, task: Task, columns: list[str]) -> ModelSpec:
    """The meta-learner, with the recipes that `passthrough` names. It is refitted by default."""
    meta = spec.meta or ModelSpec(type="ridge" if task.is_regression else "logistic")
    listed = spec.passthrough if isinstance(spec.passthrough, list) else []
    features = [*(name for name in listed if name not in columns), *meta.features]
    refit = True if meta.refit is None else meta.refit
    return meta.model_copy(update={"features": features, "refit": refit})


def is_flexible(spec: EnsembleSpec) -> bool:
    """Whether it can do more than weigh its members."""
    is_linear = not spec.meta or (type_of(spec.meta.type).is_linear and not spec.meta.features)
    return bool(spec.passthrough) or not is_linear


def passed_columns(spec: EnsembleSpec, columns: list[str]) -> list[str]:
    """Those that are listed; or all, for `true` or for recipes that are listed alone."""
    if not spec.passthrough:
        return []
    listed = [] if spec.passthrough is True else spec.passthrough
    return [name for name in listed if name in columns] or columns


def meta_columns(
    inputs: list[Any], task: Task, members: dict[str, tuple[Array, float]]
) -> dict[str, Array]:
    """`members` holds each one's predictions and voting threshold."""
    columns: dict[str, Array] = {}
    for kind in dict.fromkeys(inputs):
        for name, (values, threshold) in members.items():
            values = task.by_target(values)
            if kind == "logits":
                values = combine.logits(values)
            elif kind == "labels":
                values = combine.certain(combine.decide(values, threshold), values.shape[-1])
            stem = name if kind == inputs[0] else f"{name}__{kind}"
            columns |= dict(
                zip(task.columns_of(stem), values.reshape(len(values), -1).T, strict=True)
            )
    return columns


def meta_table(columns: dict[str, Array], passed: pd.DataFrame) -> pd.DataFrame:
    """Members go by position, so that renaming one does not retrain the stack."""
    table = pd.DataFrame(columns, copy=False).set_axis(placeholders(len(columns)), axis=1)
    return pd.concat([table, passed.reset_index(drop=True)], axis=1) if passed.shape[1] else table


def placeholders(count: int) -> tuple[str, ...]:
    return tuple(f"<input {index}>" for index in range(count))
