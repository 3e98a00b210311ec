"""What to submit, and how far its gain can be believed.

docs/honest-scores.md has the measurements behind the policy of `submit: best`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.events import Listener
from ensemble_cli.core.numbers import as_score
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Expected
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble.comparison import Comparison, Scores
from ensemble_cli.ensemble.crossfit import Blender
from ensemble_cli.ensemble.expectation import expected_score
from ensemble_cli.ensemble.fitted import needed
from ensemble_cli.ensemble.graph import RuleNode
from ensemble_cli.ensemble.imported import look_in_sample
from ensemble_cli.ensemble.lineup import FORECAST_MEAN, adjusts
from ensemble_cli.ensemble.members import Member, Members
from ensemble_cli.training.study import pruning_checks

_MODELS_TUNED = 10
_ENOUGH_PERIODS, _LUCKY_SHARE = 3, 0.3  # of the error


@dataclass(frozen=True)
class Verdict:
    submitted: str
    reason: str
    expected: Expected | None


def tuned_singles(blender: Blender, comparison: Comparison) -> list[Member]:
    """The best single models with the last step that ensembles get, best first: tuned thresholds,
    or a quantity's adjustment. Against untuned models, the tuning would pass for their gain."""
    metric = blender.metric
    spec = EnsembleSpec(rule="mean", calibrate=adjusts(blender.target.task, metric))
    if not (metric.needs == "label" or spec.calibrate):
        return []
    tuning, tuned = partial(RuleNode, spec=spec, declared=False), []
    models = (scores.predictions for scores in comparison.ranked(models_only=True))
    for made in islice((m for m in models if m.output != "label"), _MODELS_TUNED):
        node = tuning(name=f"{made.name}_tuned", inputs=(made.name,), output=made.output)
        tuned.append(blender.build(node, [made]))
    return sorted(tuned, key=lambda m: -metric.sign * metric.score(m.predictions, blender.target))


def verdict(
    wanted: str,
    dataset: Dataset,
    comparison: Comparison,
    built: Members,
    tuned: list[Member],
    models: Members,
    listener: Listener,
) -> Verdict:
    baseline = _baseline(comparison, tuned[0], listener) if tuned else None
    # One that the config names may have been picked by these same scores, as in resolved.yaml.
    name, reason, every = wanted, "the config names it", _eligible(dataset, comparison)
    rivals, trials = every, {n for n, search in models.trials.items() if search in built.done}
    if wanted.removesuffix("_tuned") not in trials:  # their blend stands for them, without the luck
        rivals = [s for s in every if s.predictions.name not in trials] or every
        tuned = [member for member in tuned if member.node.inputs[0] not in trials]
    if wanted not in comparison.scores:
        if wanted != "best":
            listener.note(f"This run lacks {wanted}, so the best of the rest is submitted.")
        variants = [node.name for node in models.variants]
        name, reason = choose(comparison, rivals, built.rule_nodes, baseline, variants)
        if rivals[0] is not every[0] and rivals[0].pooled != every[0].pooled:
            lucky = every[0].predictions.name
            reason = f"{lucky} scores better, but the best of a search's trials is partly lucky"
    if tuned and tuned[0].node.name in comparison.scores:  # it was picked from among these
        rivals += in_threads(comparison.score, [member.predictions for member in tuned[1:]])
        rivals.sort(key=lambda scores: -comparison.metric.sign * scores.pooled)
    entries = (scores.predictions for scores in comparison.scores.values())
    members = [entry for entry in entries if entry.origin != "ensemble"]
    used = needed(name, built.rules.values())[1]
    if doubted := [n for n in look_in_sample(members, comparison.target) if n in used]:
        reason += f"; but {some(doubted)} looks in-sample, so do not trust it"
    rows = len(dataset.test.ids if dataset.test else comparison.target)
    chosen, reach = comparison.scores[name], dataset.folds.overreach
    luck = _luck_of_searches(comparison, models, used)
    return Verdict(name, reason, expected_score(comparison, chosen, rivals, rows, reach, luck))


def _luck_of_searches(comparison: Comparison, models: Members, used: Collection[str]) -> float:
    lucks = [
        _luck_of_pruning(comparison, search, first.name)
        for search, (first, *rest) in models.searches.items()
        if search in comparison.scores and any(trial.name in used for trial in rest)
    ]
    return float(np.mean(lucks or [0]))


def _luck_of_pruning(comparison: Comparison, search: str, first_trial: str) -> float:
    """Trials that went on were lucky on the folds that judged them. The first always goes on, so
    a lead of their blend over it that shows only on those folds is that luck."""
    judged = list({split for check in pruning_checks(comparison.folds) for split in check})
    blend, first = (pd.Series(comparison.scores[name].by_fold) for name in (search, first_trial))
    leads = comparison.metric.sign * (blend - first)
    return float(np.fmax(leads.mean() - leads.drop(judged, errors="ignore").mean(), 0))


def _eligible(dataset: Dataset, comparison: Comparison) -> list[Scores]:
    usable = [s for s in comparison.ranked() if s.predictions.test is not None or not dataset.test]
    if not (dataset.test and comparison.metric.needs == "score"):
        return usable
    # A constant ranks nothing, whatever the differences between its folds have scored.
    return [s for s in usable if np.ptp(np.asarray(s.predictions.test), axis=0).any()] or usable


def _baseline(comparison: Comparison, tuned: Member, listener: Listener) -> Scores | None:
    scores = comparison.scores.get(tuned.node.name) or comparison.score(tuned.predictions)
    if comparison.gain(scores, comparison.ranked(models_only=True)[0])[0] <= 0:
        return None
    alone = f"{tuned.node.inputs[0]} alone scores {as_score(scores.pooled)}"
    listener.note(f"Gains are over untuned models. Tuned, {alone}.")
    return scores


def choose(
    comparison: Comparison,
    ranked: list[Scores],
    rules: dict[str, RuleNode],
    base: Scores | None,
    variants: Collection[str] = (),
) -> tuple[str, str]:
    """Which of `ranked` to submit, and a line that says why. `base` stands in for the best single
    model. A hedge must be beaten clearly.

    The best score, unless it belongs to a single model or a fixed average whose lead over the best
    learnt weights is noise: the best of many unlearnt scores is partly luck.
    """
    if not ranked:
        problem = f"Nothing can be submitted under {comparison.metric.name}"
        raise InputError(f"{problem}: no model or ensemble has the kind of output that it scores.")
    top = _simplest_of_the_best(ranked, list(comparison.scores))
    name, hedged = top.predictions.name, [n for n, node in rules.items() if node.is_hedge]
    if (hedge := next((s for s in ranked if s.predictions.name in hedged), None)) is top:
        return name, _reason(comparison, top, base)
    if hedge and not _clearly_beats(comparison, top, hedge, rules[hedge.predictions.name]):
        noise = "noise" if comparison.folds.times is None else "periods differ"
        return hedge.predictions.name, f"{name} scores better, but not by more than {noise}"
    weighted = (s for s in ranked if (node := rules.get(s.predictions.name)) and node.rule.learn)
    learnt, is_stack = next(weighted, top), name in rules and not rules[name].rule.apply
    is_luckiest = name.removesuffix("_tuned") in variants
    if learnt is not top and not is_stack and (comparison.metric.needs != "label" or is_luckiest):
        lead, margin = comparison.gain(top, learnt)
        if 1e-9 * abs(top.pooled) < lead <= margin:
            reason = "scores better, but only by noise; then a fitted blend is the safer bet"
            return learnt.predictions.name, f"{name} {reason}"
    return name, _reason(comparison, top, base)


def _clearly_beats(comparison: Comparison, top: Scores, hedge: Scores, node: RuleNode) -> bool:
    """A forecast that guessed the level of one or two periods has shown little, however many rows
    they have."""
    gain, margin = comparison.gain(top, hedge)
    if FORECAST_MEAN in node.inputs and comparison.folds.count < _ENOUGH_PERIODS:
        perfect = comparison.metric.perfect(comparison.target)
        margin = max(margin, _LUCKY_SHARE * abs(hedge.pooled - perfect))
    return gain > margin


def _simplest_of_the_best(ranked: list[Scores], order: list[str]) -> Scores:
    level = [s for s in ranked if abs(s.pooled - ranked[0].pooled) <= 1e-12 * abs(s.pooled)]
    return min(level, key=lambda scores: order.index(scores.predictions.name))


def _reason(comparison: Comparison, chosen: Scores, baseline: Scores | None) -> str:
    models = comparison.ranked(models_only=True)
    if chosen is baseline:
        return "no ensemble beats this single model, once it is tuned"
    if chosen.predictions.origin != "ensemble":
        tried = len(comparison.ranked()) > len(models)
        return "no ensemble beats this single model" if tried else "the best single model"
    if not models:
        return "the best out-of-fold score"
    baseline = baseline or models[0]
    gain, margin = comparison.gain(chosen, baseline)
    verdict = "more than noise" if gain > margin else "within noise"
    return f"the best score; its gain over {baseline.predictions.name} is {verdict}"
