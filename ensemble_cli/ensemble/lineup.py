"""Which ensembles to build, from which members, in which order."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.errors import SettingError, counted, located, some, suggestion
from ensemble_cli.core.predictions import Output, model_output
from ensemble_cli.core.task import Task
from ensemble_cli.dataset.folds import Folds
from ensemble_cli.ensemble.graph import ModelNode, Node, RuleNode
from ensemble_cli.metrics import Metric
from ensemble_cli.rules import RULES
from ensemble_cli.rules.base import Rule

_SMOOTH = ("squared", "log", "pairs")  # the losses that those rules' own stand in for
FORECAST_MEAN = "forecast_mean"
_MOST_STACKED = 10
_ANY_RULE = {"rule", "of", "threshold", "calibrate"}


def declared_lineup(
    specs: dict[str, EnsembleSpec], models: dict[str, ModelNode], task: Task, metric: Metric
) -> list[RuleNode]:
    """Checked, and ordered so that each comes after its members."""
    members = {name: _members(name, spec, models, list(specs)) for name, spec in specs.items()}
    known: dict[str, Node] = dict(models)
    lineup = []
    for name in _in_order(members):
        spec, own = specs[name], {member: known[member] for member in members[name]}
        with located("ensembles", name):
            if name in models:
                raise SettingError((), "is also the name of a model. Rename one of them.")
            _check_rule(spec, task)
            _check_members(spec, own, metric)
        lineup.append(_node(name, spec, own, task))
        known[name] = lineup[-1]
    return lineup


def _members(
    name: str, spec: EnsembleSpec, models: dict[str, ModelNode], ensembles: list[str]
) -> list[str]:
    """A glob looks among the models, and only failing that among the other ensembles."""
    found: list[str] = []
    for index, pattern in enumerate(spec.of or ()):
        matched = [pattern] if pattern in models or pattern in ensembles else []
        matched = matched or [
            m for m, c in models.items() if c.entry == pattern or fnmatchcase(m, pattern)
        ]
        matched = matched or [e for e in ensembles if e != name and fnmatchcase(e, pattern)]
        if not matched:
            hint = suggestion(pattern, [*models, *ensembles])
            problem = f"has {pattern!r}, which is no model or ensemble. {hint}"
            raise SettingError(("ensembles", name, "of", index), problem)
        found += matched
    if spec.of == []:
        raise SettingError(("ensembles", name, "of"), "is empty. Name members, or remove it.")
    return list(dict.fromkeys(found or models))


def _in_order(members: dict[str, list[str]]) -> list[str]:
    graph = {name: [m for m in own if m in members] for name, own in members.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
        problem = f"is part of a cycle ({' -> '.join(cycle)}). Remove one of the links."
        raise SettingError(("ensembles", cycle[0], "of"), problem) from None


def _check_rule(spec: EnsembleSpec, task: Task) -> None:
    if spec.rule not in RULES:
        hint = suggestion(spec.rule, RULES)
        raise SettingError(("rule",), f"is {spec.rule!r}, which is not a rule. {hint}")
    rule = RULES[spec.rule]
    if task.kind not in rule.tasks:
        suitable = some((name for name, other in RULES.items() if task.kind in other.tasks), 20)
        problem = f"{spec.rule} does not suit a {task.kind} task. Use {suitable}."
        raise SettingError(("rule",), problem)
    wrong = set(spec.changed()) - {*rule.options} - _ANY_RULE
    if spec.threshold is not None and (task.kind != "binary" or rule.returns == "label"):
        wrong.add("threshold")
    if spec.calibrate and rule.returns == "label":
        wrong.add("calibrate")
    if task.is_regression and spec.inputs != ["probabilities"]:
        wrong.add("inputs")
    if wrong:
        problem = f"does not apply to {spec.rule} on a {task.kind} task. Remove it."
        raise SettingError((min(wrong),), problem)


def _check_members(spec: EnsembleSpec, members: dict[str, Node], metric: Metric) -> None:
    having = f"it has {counted(len(members), 'member')} ({some(members)})"
    if "k" in RULES[spec.rule].options and not 1 <= (spec.k or 0) <= len(members):
        given = "is required" if spec.k is None else f"is {spec.k}"
        raise SettingError(("k",), f"{given}, but {having}. Use 1 to {len(members)}.")
    if isinstance(spec.weights, list) and (
        len(spec.weights) != len(members) or not any(spec.weights)
    ):
        problem = f"is {spec.weights}, but {having}. Give one each, and not all 0."
        raise SettingError(("weights",), problem)
    for name, member in members.items():
        if reason := _unfit(spec, member, metric):
            raise SettingError(("of",), f"has {name}, {reason}")


def _unfit(spec: EnsembleSpec, member: Node, metric: Metric) -> str | None:
    rule = RULES[spec.rule]
    searches_blind = rule.calls_metric and metric.needs == "probability"
    if member.output == "score" and (not rule.takes_scores or searches_blind):
        return (
            f"which gives scores, but {spec.rule} needs probabilities. Try rank_mean or stacking."
        )
    if member.negative and rule.needs_positive:
        return (
            f"which has values of 0 or less, so it has no {spec.rule.replace('_', ' ')}. Use mean."
        )
    return None


def _output(spec: EnsembleSpec, members: dict[str, Node], task: Task) -> Output:
    returns = RULES[spec.rule].returns
    if task.is_regression:
        return "value"
    if returns == "label":
        return "label"
    has_scores = returns == "average" and any(m.output == "score" for m in members.values())
    return "score" if (returns == "score" or has_scores) and not spec.calibrate else "probability"


def _node(name: str, spec: EnsembleSpec, inputs: dict[str, Node], task: Task) -> RuleNode:
    return RuleNode(name=name, spec=spec, inputs=tuple(inputs), output=_output(spec, inputs, task))


def adjusts(task: Task, metric: Metric) -> bool:
    """Whether a quantity's predictions may gain by a last step, as labels do by tuned cuts."""
    return task.is_regression and metric.steering not in ("squared", "squared_log")


def _suits(rule: Rule, task: Task) -> bool:
    """A stack gives each target all the others' columns, so its time grows with their square."""
    return task.kind in rule.tasks and bool(rule.apply or len(task.targets) <= _MOST_STACKED)


def _forecast_mean(models: Mapping[str, Node], task: Task) -> RuleNode | None:
    own = {n: m for n, m in models.items() if isinstance(m, ModelNode) and m.spec.series}
    if len(own) < 2 or FORECAST_MEAN in models:
        return None
    spec = EnsembleSpec(rule="mean", weights="validation")
    return replace(_node(FORECAST_MEAN, spec, dict(own), task), is_vital=True)


def search_blends(
    searches: dict[str, list[ModelNode]], task: Task, metric: Metric
) -> list[RuleNode]:
    """A search's name stands for the blend of its trials. That is cross-fitted, while the best
    trial's score is partly luck."""
    spec, found = EnsembleSpec(rule="hill_climb", calibrate=adjusts(task, metric)), []
    for name, own in searches.items():
        node = _node(name, spec, {trial.name: trial for trial in own}, task)
        found.append(replace(node, declared=False, is_vital=True))
    return found


def default_lineup(
    models: Mapping[str, Node], task: Task, metric: Metric, folds: Folds
) -> list[RuleNode]:
    """Every rule that suits the task and the metric, over the members that it can take."""
    lineup, usable = [], dict(models)
    taken = {*models, *(node.entry for node in models.values() if isinstance(node, ModelNode))}
    if metric.needs == "probability":
        usable = {name: node for name, node in models.items() if node.output == "probability"}
    for rule in (name for name in RULES if _suits(RULES[name], task)):
        for pattern, settings in RULES[rule].defaults(task, len(usable)).items():
            spec, name = EnsembleSpec(rule=rule, **settings), pattern.format(rule)
            own = {m: node for m, node in usable.items() if not _unfit(spec, node, metric)}
            settings = RULES[rule].defaults(task, len(own))[pattern]
            is_adjusted = adjusts(task, metric) and RULES[rule].learns(EnsembleSpec(rule=rule))
            spec = EnsembleSpec(rule=rule, **settings, calibrate=is_adjusted)
            node = _node(f"{name}_ensemble" if name in taken else name, spec, own, task)
            lineup += [node] if len(own) > 1 and metric.suits(node.output) else []
    if folds.times is not None and (forecasts := _forecast_mean(models, task)):
        lineup.append(forecasts)
    if (hedge := _hedge(lineup, task, metric, folds)) and "hedge" not in taken:
        lineup.append(hedge)
    return [replace(node, declared=False) for node in lineup]


def _hedge(lineup: list[RuleNode], task: Task, metric: Metric, folds: Folds) -> RuleNode | None:
    """Each way to weigh fits some noise, or some period, and their mean fits less of it."""
    plain = [n for n in lineup if n.rule.hedged and not n.spec.weights]
    climbs, weights = [node for node in lineup if node.rule.calls_metric], None
    if forecasts := [node for node in lineup if node.name == FORECAST_MEAN]:
        # The other rules would learn one period's level, or average in members that know none.
        plain, weights = [*climbs, *forecasts], [folds.count - 1.0] * len(climbs) + [2.0]
    elif metric.loss == "kappa":  # grades are noisy, and equal weights are hard to beat
        plain = [node for node in plain if node.rule.returns == "average"]
    elif folds.times is None:
        is_measured = metric.loss in _SMOOTH and folds.groups is None
        plain = [n for n in lineup if n.rule.learn and not n.spec.smooth and is_measured]
    hedged: dict[str, Node] = {n.name: n for n in plain if n.output == model_output(task)}
    spec = EnsembleSpec(rule="mean", weights=weights, calibrate=adjusts(task, metric))
    return (
        replace(_node("hedge", spec, hedged, task), is_hedge=True, is_vital=True)
        if len(hedged) > 1
        else None
    )


def narrowed(node: RuleNode, available: set[str]) -> RuleNode | None:
    """Without the inputs that were skipped; None if too few are left."""
    kept, spec = [index for index, name in enumerate(node.inputs) if name in available], node.spec
    if isinstance(spec.weights, list):
        spec = spec.model_copy(update={"weights": [spec.weights[index] for index in kept]})
    if len(kept) < (spec.k or 1) or (spec.weights is not None and not any(spec.weights)):
        return None
    return replace(node, spec=spec, inputs=tuple(node.inputs[index] for index in kept))
