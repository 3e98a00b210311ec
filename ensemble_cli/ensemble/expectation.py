"""The score to expect on new rows, with the choice of what to submit counted."""

import numpy as np

from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Expected
from ensemble_cli.core.task import Array
from ensemble_cli.ensemble.comparison import Comparison, Scores
from ensemble_cli.ensemble.resampling import Spread, by_period, draws
from ensemble_cli.metrics import Judged

_BATCH = 12
_OUT_OF_REACH = 3.5  # standard errors behind the top score
_PERIOD_REACH = 3  # deviations; so few periods measure theirs only roughly
_MOST_OVERREACH = 3
_TRIAL_ROWS = 50_000


def expected_score(
    comparison: Comparison,
    chosen: Scores,
    rivals: list[Scores],
    new_rows: int,
    overreach: float = 1.0,
    luck: float = 0.0,
) -> Expected | None:
    """`rivals` are those that `chosen` was picked from by their scores, best first. The new rows
    lie `overreach` times as far ahead in time as the scored ones. `luck` is what all the scores
    owe to an earlier choice."""
    if np.isnan(chosen.pooled):
        return None
    sign, rows = comparison.metric.sign, len(comparison.target)
    score = sign * chosen.pooled  # from here on, greater is better
    if len(contenders := _contenders(comparison, rivals)) > 1:
        score = min(score, _out_of_bag(np.stack([_by_block(comparison, s) for s in contenders])))
    score -= luck
    perfect, blind, worst = (sign * value for value in _extremes(comparison))
    # The new rows have their own luck, on top of that of the scored ones.
    down, up = _margins(comparison, chosen, (1 + rows / new_rows) ** 0.5)
    if comparison.folds.times is not None:
        down *= min(overreach, _MOST_OVERREACH)
        up /= 1 + (up / (perfect - score) if perfect > score else 0)  # periods differ by a ratio
    if not down:  # no mistake among the scored rows does not mean none among new ones
        down = np.nan_to_num(abs(perfect - blind)) * min(6 / min(rows, new_rows), 1)
    up += _gain_from_all_rows(comparison, score, perfect, blind)
    lowest = min(np.fmax(score - down, worst), score)
    highest = max(np.fmin(score + up, perfect), score, sign * chosen.pooled)
    low, high = sorted([float(sign * lowest) + 0.0, float(sign * highest) + 0.0])
    return Expected(sign * score + 0.0, low, high)


def _margins(comparison: Comparison, chosen: Scores, widening: float) -> tuple[float, float]:
    """On the worse side, and on the better."""
    spread = Spread.of(comparison.metric.sign * comparison.replicates(chosen))
    if np.isnan(error := spread.error * widening):
        return 0.0, 0.0
    if comparison.folds.times is None:
        return spread.down * error, spread.up * error
    margin = _PERIOD_REACH * max(error, _between_periods(comparison, chosen))
    return margin, margin


def _contenders(comparison: Comparison, rivals: list[Scores]) -> list[Scores]:
    """Those that luck could have put on top. The rest of a long list need not be resampled."""
    found: list[Scores] = []
    for start in range(0, len(rivals), _BATCH):
        batch = rivals[start : start + _BATCH]
        in_threads(comparison.replicates, batch)
        found += batch
        leads = (_by_block(comparison, rivals[0]) - _by_block(comparison, s) for s in batch)
        if all(lead.mean() > _OUT_OF_REACH * lead.std() / len(lead) ** 0.5 for lead in leads):
            break
    return found


def _by_block(comparison: Comparison, scores: Scores) -> Array:
    """What each block says of the score; their mean is the score on all rows."""
    replicates = comparison.replicates(scores)
    filled = replicates[~np.isnan(replicates)]
    deviations = np.nan_to_num(replicates - (filled.mean() if len(filled) else 0))
    return comparison.metric.sign * (scores.pooled + deviations)


def _out_of_bag(values: Array) -> float:
    """Bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis 2018): choose on a
    resample of the blocks, and score that choice on the blocks that it left out."""
    drawn = draws(values.shape[1])
    winners, left_out = (drawn @ values.T).argmax(axis=1), drawn == 0
    if not left_out.any():
        return np.inf
    # Against the mean of all entries, so that the luck of the draws themselves cancels.
    usual = values.mean(axis=0)
    return float(usual.mean() + (values[winners] - usual)[left_out].mean())


def _between_periods(comparison: Comparison, chosen: Scores) -> float:
    """The test period is one more period, and they differ by more than their rows' luck."""
    by_fold = [score for score in chosen.by_fold if not np.isnan(score)]
    scores = by_period(comparison.replicates(chosen)), by_fold
    return max((float(np.std(own, ddof=1)) for own in scores if len(own) > 1), default=0.0)


def _extremes(comparison: Comparison) -> tuple[float, float, float]:
    """The scores of a perfect prediction, of the mean outcome, and the worst if there is one."""
    target = comparison.target.take(slice(None, None, len(comparison.target) // _TRIAL_ROWS + 1))
    truth = target.as_prediction()
    mean = np.broadcast_to(np.average(truth, 0, target.weights), truth.shape).copy()
    wrong = 1 - truth if target.task.kind != "multiclass" else np.roll(truth, 1, axis=1)
    perfect, blind = comparison.metric.perfect(target), comparison.metric(Judged(target, mean))
    is_bounded = not target.task.is_regression
    return perfect, blind, comparison.metric(Judged(target, wrong)) if is_bounded else np.nan


def _gain_from_all_rows(
    comparison: Comparison, score: float, perfect: float, blind: float
) -> float:
    """The submission learns from all rows, and each fold from fewer.

    An error falls at most with the root of the rows, and only as far as rows have helped so far.
    """
    error, start = perfect - score, perfect - blind
    if not 0 < error < start < np.inf:
        return 0.0
    return float(error * (1 - (1 - 1 / comparison.folds.count) ** 0.5) * (1 - error / start))
