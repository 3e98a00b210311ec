"""Reading and checking a library's parameters."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ensemble_cli.core.errors import SettingError, suggestion
from ensemble_cli.core.task import Task
from ensemble_cli.models.per_column import among

# Aliases are listed as LightGBM ranks them. The other libraries must not be given two.
SEED_NAMES = ("seed", "random_seed", "random_state")
_THREADS = ("n_jobs", "nthread", "nthreads", "num_thread", "num_threads", "thread_count")
_CHATTER = ("verbose", "verbosity", "silent", "logging_level", "allow_writing_files")
RUN_CONTROLLED = SEED_NAMES + _THREADS + _CHATTER


def number(params: dict[str, Any], default: float, *names: str) -> float:
    found = (params[name] for name in names if isinstance(params.get(name), int | float))
    return next((value for value in found if value > 0), default)


def check_names(params: Iterable[str], valid: Iterable[str], owner: str) -> None:
    valid = set(valid)
    for name in params:
        if name not in valid:
            hint = suggestion(name, sorted(valid))
            raise SettingError(("params", name), f"is not a parameter of {owner}. {hint}")


def take(params: dict[str, Any], names: Iterable[str], default: Any = None) -> Any:
    """Removes every alias of one parameter, and returns the first value that is set."""
    values = [params.pop(name) for name in names if name in params]
    return next((value for value in values if value is not None), default)


def check_aliases(params: dict[str, Any], groups: Iterable[Iterable[str]]) -> None:
    for group in groups:
        given = [name for name in group if params.get(name) is not None]
        if other := next((name for name in given if params[name] != params[given[0]]), None):
            problem = f"is another name for {given[0]}, which has another value. Remove one."
            raise SettingError(("params", other), problem)


def check_unused(params: dict[str, Any], names: Iterable[str], advice: str) -> None:
    for name in names:
        if params.get(name):
            raise SettingError(("params", name), f"cannot be used here. {advice}")


@contextmanager
def tried(params: dict[str, Any], library: str) -> Iterator[dict[str, Any]]:
    """Gives the parameters that need no data, and turns the library's refusal into ours."""
    functions = [name for name, value in params.items() if callable(value)]
    check_unused(params, functions, f"For a function, make {library}'s own estimator the type.")
    try:
        yield {k: v for k, v in params.items() if v is not None and k not in among(params)}
    except Exception as error:
        reason = re.sub(r"^(\[.*?] )?\S+:\d+: | at /.*", "", str(error).strip().partition("\n")[0])
        named = [name for name in params if re.search(rf"\b{re.escape(name)}\b", reason)]
        problem = f"{'is' if named else 'are'} refused by {library}: {reason:.300}"
        raise SettingError(("params", *named[:1]), problem) from None


def class_weights(params: dict[str, Any]) -> dict[str, dict[Any, float]]:
    named = {k: v for k, v in params.items() if k.endswith(("class_weight", "class_weights"))}
    return {name: value for name, value in named.items() if isinstance(value, dict)}


def by_class_index(params: dict[str, Any], task: Task) -> dict[str, Any]:
    """Users key class weights by label, but learners see class indices."""
    from ensemble_cli.tables.levels import positions

    translated = dict(params)
    for name, weights in class_weights(params).items():
        places = positions(list(map(str, weights)), task.classes)
        given = dict(zip(places, weights.values(), strict=True))
        translated[name] = {index: given.get(index, 1.0) for index in range(len(task.classes))}
    return translated


def object_params(source: Any) -> dict[str, Any]:
    has_params = hasattr(source, "get_params") and not isinstance(source, type)
    return source.get_params() if has_params else {}


def own_seed(source: Any) -> int | None:
    """The seed that an estimator object came with."""
    named = object_params(source).items()
    seeds = (value for name, value in named if name.rpartition("__")[2] in SEED_NAMES)
    return next((seed for seed in seeds if isinstance(seed, int)), None)
