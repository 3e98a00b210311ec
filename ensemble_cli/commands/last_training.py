"""The options of the last `oof` or `run`, and the models that it finished, which `blend` takes.

They come from the store, which may be someone else's or a copy. So they can name no code, and
no place outside the project.
"""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ensemble_cli.commands.trust import needing_trust
from ensemble_cli.config.project import ConfigSource, Options, Project, load_project
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.files import digest, is_inside, read_json, relative, write_json
from ensemble_cli.ensemble.members import Members
from ensemble_cli.ensemble.training import ModelTraining
from ensemble_cli.store.claims import place_of, read_claims
from ensemble_cli.store.history import History
from ensemble_cli.training.plan import Plan
from ensemble_cli.training.sampling import Point


class _Taken(BaseModel, defer_build=True):
    folds: int | None = None
    seed: int | None = None
    time_limit: float | None = None
    output: str | None = None
    set: list[str] = []
    only: list[str] = []
    device: str | None = None


class Last(BaseModel, defer_build=True):
    options: _Taken
    models: dict[str, dict[str, Any]] = {}
    place: list[str] = []  # of --output
    keys: list[str] = []
    variants: list[tuple[str, list[int]]] = []  # each one's member and steps
    trials: list[tuple[str, int, Point]] = []  # each one's entry and number


def _path(project: Project) -> Path:
    place = str(Path(relative(project.folder, project.store)))
    return project.store / "last" / f"{digest(place, project.name, project.config.output)}.json"


def _read(path: Path) -> Last | None:
    try:
        return Last.model_validate(read_json(path))
    except ValidationError:
        return None


def recorded(project: Project) -> Last:
    return _read(_path(project)) or Last(options=_Taken())


def remember(training: ModelTraining, plans: list[Plan], trained: Members) -> None:
    """Called before training in case it is killed, and again after it."""
    project, members = training.project, trained.stored
    options = {key: getattr(project.options, key) for key in _Taken.model_fields}
    options["output"] = options["output"] and str(project.output)
    variants = {node.name: node for node in trained.variants}
    models = {
        name: {
            "asked": digest(node.spec.changed()),
            "made": (own := members.get(name)) and own.spec,
        }
        for name, node in (training.graph.trained | variants).items()
    }
    searches = training.graph.searches
    nodes = (node for own in trained.searches.values() for node in own if node.trial)
    trials = [(n.entry, n.trial, searches[n.entry].point_of(n.spec)) for n in nodes]
    keys = {fit.key for member in members.values() for fit in member.fits}
    keys |= set(trained.aside)
    keys |= {f.key for plan in plans if plan.name not in members for f in plan.fits if f.base_key}
    place = place_of(project.output, project.store) if options["output"] else []
    record = {"options": options, "models": models, "place": place, "keys": sorted(keys)}
    steps = [(node.entry, node.steps) for node in variants.values()]
    write_json(_path(project), record | {"variants": steps, "trials": trials})


def keys_to_blend(store: Path) -> list[set[str]]:
    """For each config, the fits of its last training, even if that never reached the history."""
    return [set(last.keys) for path in store.glob("last/*.json") if (last := _read(path))]


def with_its_options(project: Project, source: ConfigSource, listener: Listener) -> Project:
    if (last := _read(_path(project))) is None:
        if _path(project).exists():
            listener.note("The last training's options are damaged, so only the config counts.")
        return project
    options, earlier = project.options, _still_fitting(last.options.set, project, source, listener)
    taken = last.options.model_dump(exclude_defaults=True, exclude={"set"})
    taken = {key: value for key, value in taken.items() if getattr(options, key) in (None, [])}
    if "output" in taken:
        taken["output"] = _own_output(last, project)
    if not (taken or earlier):
        return project
    merged = load_project(source, replace(options, **taken, set=[*earlier, *options.set]))
    is_redirected = merged.options.output != taken.get("output", options.output)
    if is_redirected or needing_trust(merged) - needing_trust(project):
        problem = "The last training's --set names code or paths, which blend takes only from you."
        raise InputError(f"{problem} If it is yours, pass it again: {_shown({'set': earlier})}")
    listener.say(f"Using the options of the last training: {_shown(taken | {'set': earlier})}")
    return merged


def _still_fitting(
    settings: list[str], project: Project, source: ConfigSource, listener: Listener
) -> list[str]:
    def fit(some: list[str]) -> bool:
        try:
            load_project(source, replace(project.options, set=[*some, *project.options.set]))
        except InputError:
            return False
        return True

    if not settings or fit(settings):
        return settings
    kept: list[str] = []
    for setting in settings:
        if fit([*kept, setting]):
            kept.append(setting)
        else:
            listener.note(f"--set {setting} no longer fits the config, and is left out.")
    return kept


def _shown(options: dict[str, Any]) -> str:
    listed = {key: value if isinstance(value, list) else [value] for key, value in options.items()}
    pairs = ((f"--{key.replace('_', '-')}", str(v)) for key, vs in listed.items() for v in vs)
    return shlex.join(word for pair in pairs for word in pair)


def where_last_written(source: ConfigSource, options: Options) -> Project:
    """For `predict`, which needs only the last run's output folder."""
    project = load_project(source, options)
    if options.output or not (last := _read(_path(project))) or not last.options.output:
        return project
    return replace(project, options=replace(options, output=_own_output(last, project)))


def _own_output(last: Last, project: Project) -> str:
    """The last --output, as this project has it now that it may have been copied or moved."""
    written = Path(last.options.output or "")
    claimed = (c.places for c in read_claims(project.store) if c.places[1] == written.resolve())
    places = [project.store / place for place in last.place] or next(claimed, [written])
    for place in places:
        if is_inside(place, project.folder) or _was_written_by(project, place):
            return str(place.resolve())
    problem = f"The last training wrote to {written}, which is outside this project."
    raise InputError(f"{problem} Pass --output {shlex.quote(str(written))}, or another folder.")


def _was_written_by(project: Project, output: Path) -> bool:
    """The folder's own history says so, which no store can forge."""
    if is_inside(output, project.store) or (run := History(output).latest()) is None:
        return False
    try:
        return load_project(run.folder / "resolved.yaml").folder == project.folder.resolve()
    except InputError:
        return False
