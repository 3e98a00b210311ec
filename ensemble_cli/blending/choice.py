"""`submit: best`. docs/honest-scores.md has the measurements behind this policy."""

from ensemble_cli.blending.comparison import Comparison, Scores
from ensemble_cli.errors import InputError


def choose(comparison: Comparison, needs_test: bool) -> tuple[str, str]:
    """The best cross-fitted score; of equals, the simplest. Also a line that says why."""
    ranked = [s for s in comparison.ranked() if s.predictions.test is not None or not needs_test]
    if not ranked:
        problem = f"Nothing can be submitted under {comparison.metric.name}"
        raise InputError(f"{problem}: no model or ensemble has the kind of output that it scores.")
    level = [s for s in ranked if abs(s.pooled - ranked[0].pooled) <= 1e-12 * abs(s.pooled)]
    order = list(comparison.scores)
    chosen = min(level, key=lambda scores: order.index(scores.predictions.name))
    return chosen.predictions.name, _reason(comparison, chosen)


def _reason(comparison: Comparison, chosen: Scores) -> str:
    models = comparison.ranked(models_only=True)
    if chosen.predictions.origin != "ensemble":
        tried = len(comparison.ranked()) > len(models)
        return "no ensemble beats this single model" if tried else "the best single model"
    if not models:
        return "the best out-of-fold score"
    gain, margin = comparison.gain(chosen, models[0])
    verdict = "more than noise" if gain > margin else "within noise"
    return f"the best score; its gain over {models[0].predictions.name} is {verdict}"
