"""Which ensembles to build, from which members, in which order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.errors import SettingError, counted, some, suggestion
from ensemble_cli.core.predictions import Output, model_output
from ensemble_cli.metrics import Metric
from ensemble_cli.rules import RULES
from ensemble_cli.task import Task

HEDGE = "hedge"
_HEDGED = ("mean", "hill_climb", "linear", "stacking")
_ANY_RULE = {"rule", "of", "threshold", "calibrate"}


@dataclass(frozen=True)
class Candidate:
    """What must be known of a member before it is trained."""

    output: Output
    group: str  # the config entry that it came from
    other_folds: bool = False
    negative: bool = False


@dataclass(frozen=True)
class Ensemble:
    name: str
    spec: EnsembleSpec
    members: list[str]
    output: Output
    declared: bool = field(default=True, compare=False)


def declared_lineup(
    specs: dict[str, EnsembleSpec], models: dict[str, Candidate], task: Task, metric: Metric
) -> list[Ensemble]:
    """Checked, and ordered so that each comes after its members."""
    members = {name: _members(name, spec, models, list(specs)) for name, spec in specs.items()}
    known, lineup = dict(models), []
    for name in _in_order(members):
        spec, own = specs[name], {member: known[member] for member in members[name]}
        try:
            if name in models:
                raise SettingError((), "is also the name of a model. Rename one of them.")
            _check_rule(spec, task)
            _check_members(spec, own, metric)
        except SettingError as error:
            raise error.under("ensembles", name) from None
        lineup.append(Ensemble(name, spec, members[name], _output(spec, own, task)))
        other_folds = any(member.other_folds for member in own.values())
        known[name] = Candidate(lineup[-1].output, name, other_folds)
    return lineup


def _members(
    name: str, spec: EnsembleSpec, models: dict[str, Candidate], ensembles: list[str]
) -> list[str]:
    """A glob looks among the models, and only failing that among the other ensembles."""
    found: list[str] = []
    for index, pattern in enumerate(spec.of or ()):
        matched = [pattern] if pattern in models or pattern in ensembles else []
        matched = matched or [
            m for m, c in models.items() if c.group == pattern or fnmatchcase(m, pattern)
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
        raise SettingError(
            ("rule",), f"{spec.rule} does not suit a {task.kind} task. Use {suitable}."
        )
    wrong = set(spec.changed()) - rule.options - _ANY_RULE
    if spec.threshold is not None and (task.kind != "binary" or rule.returns == "label"):
        wrong.add("threshold")
    if spec.calibrate and (task.is_regression or rule.returns == "label"):
        wrong.add("calibrate")
    if task.is_regression and spec.inputs != ["probabilities"]:
        wrong.add("inputs")
    if wrong:
        problem = f"does not apply to {spec.rule} on a {task.kind} task. Remove it."
        raise SettingError((min(wrong),), problem)


def _check_members(spec: EnsembleSpec, members: dict[str, Candidate], metric: Metric) -> None:
    having = f"it has {counted(len(members), 'member')} ({some(members)})"
    if spec.rule == "k_of_n" and not 1 <= (spec.k or 0) <= len(members):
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


def _unfit(spec: EnsembleSpec, member: Candidate, metric: Metric) -> str | None:
    rule = RULES[spec.rule]
    if member.other_folds and rule.learns(spec):
        return (
            "which was made on other folds: its predictions carry labels of the rows that "
            f"{spec.rule} is scored on. Use its folds (folds.column), or a plain average."
        )
    searches_blind = spec.rule == "hill_climb" and metric.needs == "probability"
    if member.output == "score" and (not rule.takes_scores or searches_blind):
        return (
            f"which gives scores, but {spec.rule} needs probabilities. Try rank_mean or stacking."
        )
    if member.negative and spec.rule == "geometric_mean":
        return "which has values of 0 or less, so it has no geometric mean. Use mean."
    return None


def _output(spec: EnsembleSpec, members: dict[str, Candidate], task: Task) -> Output:
    returns = RULES[spec.rule].returns
    if task.is_regression:
        return "value"
    if returns == "label":
        return "label"
    has_scores = returns == "average" and any(m.output == "score" for m in members.values())
    return "score" if (returns == "score" or has_scores) and not spec.calibrate else "probability"


def default_lineup(
    models: dict[str, Candidate], task: Task, metric: Metric, by_time: bool
) -> list[Ensemble]:
    """Every rule that suits the task and the metric, over the members that it can take."""
    lineup = []
    for name, spec in _default_specs(task):
        own = {m: c for m, c in models.items() if not _unfit(spec, c, metric)}
        if metric.needs == "probability":
            own = {m: c for m, c in own.items() if c.output == "probability"}
        output = _output(spec, own, task)
        if len(own) > 1 and metric.suits(output):
            spec = spec.model_copy(update={"k": len(own) // 2 + 1}) if name == "k_of_n" else spec
            unique = name if name not in models else f"{name}_ensemble"
            lineup.append(Ensemble(unique, spec, list(own), output, declared=False))
    return [*lineup, *_hedge(lineup, models, task)] if by_time else lineup


def _hedge(lineup: list[Ensemble], models: dict[str, Candidate], task: Task) -> Iterator[Ensemble]:
    """Weights from a period or two fit those periods, so several ways to weigh are averaged."""
    output = model_output(task)
    blends = [e for e in lineup if e.spec.rule in _HEDGED and e.output == output]
    names = [e.name for e in blends if not e.spec.weights]
    if len(names) > 1 and HEDGE not in models:
        yield Ensemble(HEDGE, EnsembleSpec(rule="mean"), names, output, declared=False)


def _default_specs(task: Task) -> Iterator[tuple[str, EnsembleSpec]]:
    for name, rule in RULES.items():
        if task.kind in rule.tasks and not (name == "borda" and task.kind == "binary"):
            yield name, EnsembleSpec(rule=name)
            if name in ("mean", "majority"):
                yield f"weighted_{name}", EnsembleSpec(rule=name, weights="validation")
            if name == "log_pool" and task.kind == "multiclass":
                yield "smooth_log_pool", EnsembleSpec(rule=name, smooth=True)


def narrowed(ensemble: Ensemble, available: set[str]) -> Ensemble | None:
    """Without the members that were skipped; None if too few are left."""
    kept = [index for index, name in enumerate(ensemble.members) if name in available]
    spec = ensemble.spec
    if isinstance(spec.weights, list):
        weights = [spec.weights[index] for index in kept]
        if not any(weights):
            return None
        spec = spec.model_copy(update={"weights": weights})
    if len(kept) < (spec.k or 1):
        return None
    members = [ensemble.members[index] for index in kept]
    return Ensemble(ensemble.name, spec, members, ensemble.output, ensemble.declared)
