"""Built-in members, chosen by a table's size and kinds of column, and steered by the metric."""

from functools import cache
from importlib import resources
from string import Template
from typing import Any

import yaml

TIERS = ("fast", "default", "best")

Facts = dict[str, Any]
_USUAL: Facts = {
    "targets": 1,
    "sign": "any",
    "series": 0,
    "test_rows": 0,
    "ordinal": 0,
    "label_sets": 0,
}


@cache
def read(name: str) -> dict[Any, Any]:
    text = resources.files(__name__).joinpath(name).read_text()
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def members_of(tier: str) -> dict[str, Any]:
    included = TIERS[: TIERS.index(tier) + 1]
    return {name: m for name, m in read("members.yaml").items() if m["portfolio"] in included}


def portfolio(tier: str, facts: Facts) -> dict[str, dict[str, Any]]:
    """Model settings by name, in order of expected gain per second.

    Ordered classes are also learnt as a quantity, and labels that exclude each other as classes.
    Those members lead, and take turns with the others.
    """
    facts = _USUAL | facts
    own = _in_order(tier, facts)
    if facts["ordinal"]:
        recast = {"task": "regression", "loss": "squared", "classes": 1}
    elif facts["label_sets"]:
        recast = {"task": "multiclass", "classes": facts["label_sets"]}
    else:
        return own
    kind, others = recast["task"], _in_order(tier, facts | recast).items()
    leading = {f"{name}_{kind}": model | {"task": kind} for name, model in others}
    turns = {name: float(place) for place, name in enumerate(leading)}
    pace = max(facts["targets"], 2)  # the others need a fit for each target
    turns |= {name: pace * (place + 1) - 0.5 for place, name in enumerate(own)}
    return dict(sorted((leading | own).items(), key=lambda member: turns[member[0]]))


def _in_order(tier: str, facts: Facts) -> dict[str, dict[str, Any]]:
    members, orders = members_of(tier), read("order.yaml")
    order = orders[max(least for least in orders if least <= facts["rows"])]
    leading = [n for n, own in members.items() if "leads" in own and _holds(own["leads"], facts)]
    # The usual first member can neither extrapolate nor read.
    is_unusual = facts["series"] or facts["texts"] >= facts["columns"] / 3
    first = [*leading, order[0]] if is_unusual else [order[0], *leading]
    names = dict.fromkeys(name for name in (*first, *order, *members) if name in members)
    return adapted({name: members[name] for name in names}, facts)


def adapted(members: dict[str, Any], facts: Facts) -> dict[str, dict[str, Any]]:
    """The settings of those that suit the table."""
    chosen, facts = {}, _USUAL | facts
    for name, member in members.items():
        if _holds(member.get("when", {}), facts):
            model = _adapted(member["model"], member.get("adapt", []), facts)
            common = read("every_member.yaml")["adapt"]
            own = {"type": model["type"], "recipes": len(model.get("features", ()))}
            own |= {"learns": model.get("task", facts["task"])}
            chosen[name] = _adapted(model, common, facts | own)
    return chosen


def _adapted(model: dict[str, Any], changes: list[Any], facts: Facts) -> dict[str, Any]:
    for change in changes:
        if _holds(change["when"], facts):
            params = {k: _filled(v, facts) for k, v in change["model"].get("params", {}).items()}
            params = model.get("params", {}) | params
            model = model | change["model"] | {"params": params}
    return model


def _filled(value: Any, facts: Facts) -> Any:
    """`$quantile` stands for that fact."""
    if not isinstance(value, str):
        return value
    return facts[value[1:]] if value.startswith("$") else Template(value).substitute(facts)


def _holds(conditions: dict[str, Any], facts: Facts) -> bool:
    return all(_meets(facts[fact], wanted) for fact, wanted in conditions.items())


def _meets(value: Any, wanted: list[Any]) -> bool:
    """A word must be in the list; a number within [least, most], where null is open."""
    if isinstance(value, str):
        return value in wanted
    least, most = wanted
    return (least is None or value >= least) and (most is None or value <= most)
