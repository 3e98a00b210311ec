"""A member's settings, moved one random step within spaces.yaml."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ensemble_cli.portfolios import read

Settings = dict[str, Any]

_STEP = 0.33  # the spread of a move, as a share of the range
_MOVED = 0.5  # the share of the params that move
_OTHER_RECIPES = 0.3  # the share of the steps that take another member's
_ROUNDS = ("n_estimators", "iterations")


def can_vary(type_name: object) -> bool:
    return type_name in read("spaces.yaml")


def variant(settings: Settings, others: list[Settings], random: Generator) -> Settings:
    """It may also take the recipes of one of the `others`."""
    space, params = read("spaces.yaml")[settings["type"]], settings.get("params", {})
    moving = [name for name in space if random.random() < _MOVED or len(space) <= 2]
    moved = {name: _moved(params.get(name), space[name], random) for name in moving}
    settings = _at_its_pace(settings | {"params": params | moved}, params.get("learning_rate"))
    if random.random() < _OTHER_RECIPES and "series" not in settings:
        return _with_recipes(settings, others, random)
    return settings


def _moved(value: Any, space: Any, random: Generator) -> Any:
    if isinstance(space, dict):
        return space["one_of"][random.integers(len(space["one_of"]))]
    least, default, most = space
    value = np.clip(value if isinstance(value, int | float) else default, least, most)
    step = random.normal() * _STEP
    value = value * (most / least) ** step if least else value + most * step
    value = np.clip(value, least, most)
    return round(value) if isinstance(default, int) else float(f"{value:.2g}")


def _at_its_pace(settings: Settings, earlier_rate: float | None) -> Settings:
    """A booster that learns more slowly needs more rounds, and more patience."""
    params = settings["params"]
    if not (earlier_rate and (rounds := [name for name in _ROUNDS if name in params])):
        return settings
    slower = earlier_rate / params["learning_rate"]
    return settings | {
        "params": params | {name: math.ceil(params[name] * slower) for name in rounds},
        "early_stopping": math.ceil(settings.get("early_stopping", 0) * slower) or None,
    }


def _with_recipes(settings: Settings, others: list[Settings], random: Generator) -> Settings:
    """Before its own, or in their place. A recipe that remembers rows brings `refit` along."""
    users: dict[tuple[str, ...], list[Settings]] = {}
    for other in others:
        users.setdefault(tuple(other.get("features", ())), []).append(other)
    recipes, own = sorted(users)[random.integers(len(users))], settings.get("features", [])
    text, kept = ["text"] * ("text" in own), own if random.random() < 0.5 else []
    features = list(dict.fromkeys([*text, *(name for name in recipes if name not in kept), *kept]))
    needs_refit = all(other.get("refit") for other in users[recipes])
    return settings | {"features": features} | ({"refit": True} if needs_refit else {})
