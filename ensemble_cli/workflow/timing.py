"""How much of a time limit must be kept for what follows training."""

from ensemble_cli.ensemble.lineup import Ensemble
from ensemble_cli.rules import RULES
from ensemble_cli.workflow.session import Session

_FIXED_SECONDS = 0.6  # the report
_GRACE = 0.03
_LARGEST_RESERVE = 0.15  # of the limit; rules that do not fit in it are skipped


def writing_seconds(session: Session, members: int) -> float:
    """Scoring the members, and writing every file."""
    return _FIXED_SECONDS + session.cells * (members + 4) * 1.3e-7


def rule_seconds(session: Session, ensemble: Ensemble) -> float:
    learns = RULES[ensemble.spec.rule].learns(ensemble.spec) and ensemble.spec.weights is None
    return _blending_seconds(session, len(ensemble.members), learns)


def _blending_seconds(session: Session, members: int, learns: bool) -> float:
    if session.task.width > 10:  # with many classes, little of the work is per row
        return session.cells * members * (1e-7 if learns else 2e-8)
    return session.cells * ((2e-6 + members * 2e-7) if learns else (5e-7 + members * 2e-8))


def training_end(session: Session, members: int) -> float:
    deadline, limit = session.deadline, session.project.config.time_limit
    assert deadline is not None and limit is not None
    if members == 0:  # a first model is worth going slightly over for
        return deadline + _GRACE * limit - writing_seconds(session, 1) / 2
    blending = 0.4 + 3 * _blending_seconds(session, members, learns=True)
    reserve = writing_seconds(session, members)
    return deadline - min(
        max(reserve, min(reserve + blending, _LARGEST_RESERVE * limit)), 0.5 * limit
    )
