"""`submit: best`. docs/honest-scores.md has the measurements behind this policy."""

from ensemble_cli.core.errors import InputError
from ensemble_cli.ensemble.comparison import Comparison, Scores
from ensemble_cli.rules import RULES


def choose(
    comparison: Comparison,
    ranked: list[Scores],
    rules: dict[str, str],
    baseline: Scores | None,
    hedged: str | None,
) -> tuple[str, str]:
    """Which of `ranked` to submit, and a line that says why. `rules` gives each ensemble's rule,
    and `baseline` stands in for the best single model. `hedged` must be beaten clearly.

    The best score, unless it belongs to a single model or a fixed average whose lead over the best
    learnt weights is noise: the best of many unlearnt scores is partly luck.
    """
    if not ranked:
        problem = f"Nothing can be submitted under {comparison.metric.name}"
        raise InputError(f"{problem}: no model or ensemble has the kind of output that it scores.")
    top = _simplest_of_the_best(ranked, list(comparison.scores))
    name = top.predictions.name
    if (hedge := next((s for s in ranked if s.predictions.name == hedged), None)) is top:
        return name, _reason(comparison, top, baseline)
    if hedge and (gain := comparison.gain(top, hedge))[0] <= gain[1]:
        return hedge.predictions.name, f"{name} scores better, but not by more than periods differ"
    weighted = (s for s in ranked if (rule := rules.get(s.predictions.name)) and RULES[rule].learn)
    learnt = next(weighted, top)
    if learnt is not top and rules.get(name) != "stacking" and comparison.metric.needs != "label":
        lead, margin = comparison.gain(top, learnt)
        if 1e-9 * abs(top.pooled) < lead <= margin:
            reason = (
                f"{name} scores better, but only by noise; then a fitted blend is the safer bet"
            )
            return learnt.predictions.name, reason
    return name, _reason(comparison, top, baseline)


def _simplest_of_the_best(ranked: list[Scores], order: list[str]) -> Scores:
    level = [s for s in ranked if abs(s.pooled - ranked[0].pooled) <= 1e-12 * abs(s.pooled)]
    return min(level, key=lambda scores: order.index(scores.predictions.name))


def _reason(comparison: Comparison, chosen: Scores, baseline: Scores | None) -> str:
    models = comparison.ranked(models_only=True)
    if chosen is baseline:
        return "no ensemble beats this single model with tuned thresholds"
    if chosen.predictions.origin != "ensemble":
        tried = len(comparison.ranked()) > len(models)
        return "no ensemble beats this single model" if tried else "the best single model"
    if not models:
        return "the best out-of-fold score"
    baseline = baseline or models[0]
    gain, margin = comparison.gain(chosen, baseline)
    verdict = "more than noise" if gain > margin else "within noise"
    return f"the best score; its gain over {baseline.predictions.name} is {verdict}"
