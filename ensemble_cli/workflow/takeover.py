"""`blend` takes over the last `oof`'s or `run`'s options, and the members that it finished."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ensemble_cli.config.project import ConfigSource, Options, Project, load_project
from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.errors import InputError
from ensemble_cli.events import Listener
from ensemble_cli.files import digest, read_json, write_json
from ensemble_cli.store.members import Member
from ensemble_cli.workflow import devices

_TAKEN = ("folds", "seed", "time_limit", "output", "set", "only", "device")
_DECIDED_BY_THE_RUN = ("seeds", "max_rounds", "max_rows")


def _path(project: Project) -> Path:
    place = os.path.relpath(project.folder.resolve(), project.store.resolve())
    return project.store / "last" / f"{digest(place, project.name, project.config.output)}.json"


def remember(project: Project, asked: dict[str, ModelSpec], members: dict[str, Member]) -> None:
    """Called before training in case it is stopped, and again after it."""
    options = {key: getattr(project.options, key) for key in _TAKEN}
    options["output"] = options["output"] and str(project.output)
    overridden = options["output"] or ("output",) in project.document.overrides
    elsewhere = str(project.output) if overridden else None
    models = {
        name: {"asked": digest(spec.changed()), "made": members.get(name) and members[name].spec}
        for name, spec in asked.items()
    }
    write_json(_path(project), {"options": options, "models": models, "output": elsewhere})


def taken_over(project: Project, source: ConfigSource, listener: Listener) -> Project:
    last, options = read_json(_path(project)) or {"options": {}}, project.options
    taken = {k: v for k, v in last["options"].items() if v not in (None, [])}
    taken = {k: v for k, v in taken.items() if k == "set" or getattr(options, k) in (None, [])}
    if not taken:
        return project
    shown = " ".join(f"--{k.replace('_', '-')} {v}" for k, vs in taken.items() for v in _listed(vs))
    listener.say(f"Using the options of the last training: {shown}")
    earlier = taken.pop("set", [])
    options = replace(options, **taken)
    try:
        return load_project(source, replace(options, set=[*earlier, *options.set]))
    except InputError:
        listener.note("Its --set no longer fits the config, and is left out.")
        return load_project(source, options)


def where_last_written(source: ConfigSource, options: Options) -> Project:
    """For `predict`, which needs only the last run's output folder."""
    last = read_json(_path(load_project(source, options))) or {}
    return load_project(source, replace(options, output=options.output or last.get("output")))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_last_trained(project: Project, asked: dict[str, ModelSpec]) -> dict[str, ModelSpec | None]:
    """Each model as the last training left it; None where that did not finish it."""
    last = (read_json(_path(project)) or {}).get("models", {})
    models: dict[str, ModelSpec | None] = dict(asked)
    for name, spec in asked.items():
        if name in last and last[name]["asked"] == digest(spec.changed()):
            models[name] = (made := last[name]["made"]) and _as_made(spec, made)
    return models


def _as_made(spec: ModelSpec, made: dict[str, Any]) -> ModelSpec:
    spec = spec.model_copy(update={key: made[key] for key in _DECIDED_BY_THE_RUN if key in made})
    while "base" in made:
        made = made["base"]
    return devices.on_device(spec, made["device"]) if "device" in made else spec
