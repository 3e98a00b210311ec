"""What to submit, and how far its gain can be believed."""

import numpy as np

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core.errors import some
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Expected
from ensemble_cli.ensemble.choice import choose
from ensemble_cli.ensemble.comparison import Comparison, Scores
from ensemble_cli.ensemble.crossfit import Blend, Blender
from ensemble_cli.ensemble.expectation import expected_score
from ensemble_cli.ensemble.lineup import HEDGE, Ensemble
from ensemble_cli.outputs.numbers import as_score
from ensemble_cli.workflow.session import Session

_MODELS_TUNED = 10


def tuned_singles(session: Session, blender: Blender, comparison: Comparison) -> list[Blend]:
    """Under a label metric, the best single models once their thresholds are tuned, best first.

    Ensembles get tuned thresholds, so against untuned models the tuning would pass for their gain.
    """
    models = [scores.predictions for scores in comparison.ranked(models_only=True)]
    models = [model for model in models if model.output != "label"][:_MODELS_TUNED]
    if session.metric.needs != "label" or not models:
        return []
    spec, metric = EnsembleSpec(rule="mean"), session.metric
    blends = [
        blender.build(Ensemble(f"{m.name}_tuned", spec, [m.name], m.output, False), [m])
        for m in models
    ]
    return sorted(blends, key=lambda b: -metric.sign * metric.score(b.predictions, blender.target))


def pick(
    session: Session, comparison: Comparison, blends: dict[str, Blend], tuned: Blend | None
) -> tuple[str, str]:
    wanted, baseline = session.project.config.submit, _baseline(session, comparison, tuned)
    if wanted in comparison.scores:
        return wanted, "the config names it"
    if wanted != "best":
        session.listener.note(f"This run lacks {wanted}, so the best of the rest is submitted.")
    rules = {name: blend.fitted.ensemble.spec.rule for name, blend in blends.items()}
    hedged = HEDGE if HEDGE in blends and not blends[HEDGE].fitted.ensemble.declared else None
    return choose(comparison, _eligible(session, comparison), rules, baseline, hedged)


def _eligible(session: Session, comparison: Comparison) -> list[Scores]:
    needs_test = session.dataset.test is not None
    usable = [s for s in comparison.ranked() if s.predictions.test is not None or not needs_test]
    if not (needs_test and session.metric.needs == "score"):
        return usable
    # A constant ranks nothing, whatever the differences between its folds have scored.
    return [s for s in usable if np.ptp(np.asarray(s.predictions.test), axis=0).any()] or usable


def expect(
    session: Session, comparison: Comparison, name: str, tuned: list[Blend]
) -> Expected | None:
    """`tuned` are the models from which one was picked to be compared."""
    rivals = [] if name == session.project.config.submit else _eligible(session, comparison)
    if rivals and tuned and tuned[0].predictions.name in comparison.scores:
        rivals += in_threads(comparison.score, [blend.predictions for blend in tuned[1:]])
        rivals.sort(key=lambda scores: -session.metric.sign * scores.pooled)
    test = session.dataset.test
    new_rows = len(test.ids) if test else len(comparison.target)
    return expected_score(
        comparison, comparison.scores[name], rivals, new_rows, session.dataset.folds.overreach
    )


def _baseline(session: Session, comparison: Comparison, tuned: Blend | None) -> Scores | None:
    if tuned is None:
        return None
    scores = comparison.scores.get(tuned.predictions.name) or comparison.score(tuned.predictions)
    if comparison.gain(scores, comparison.ranked(models_only=True)[0])[0] <= 0:
        return None
    model, score = tuned.fitted.ensemble.members[0], as_score(scores.pooled)
    session.listener.note(
        f"Gains are over untuned models. With tuned thresholds, {model} alone scores {score}."
    )
    return scores


def with_doubts(reason: str, used: list[str], suspects: list[str]) -> str:
    doubted = [name for name in suspects if name in used]
    return (
        f"{reason}; but {some(doubted)} looks in-sample, so do not trust it" if doubted else reason
    )
