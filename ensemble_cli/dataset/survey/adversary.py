"""A classifier that tries to tell two samples of binned rows apart.

It adds up a table of log odds for each column, and one for the most telling pair of columns.
Half of the rows make the tables and the other half score them, so chance scores 0.5.
"""

import numpy as np

from ensemble_cli.core.task import Array
from ensemble_cli.dataset.survey.evidence import ranks

BINS = 15
_COARSE = 4  # bins of each column in a pair
_PAIRED_COLUMNS = 64
_RUNS = 40
_FEWEST_ROWS = 40
_LEAST_AUC = 0.6
_LEAST_AUC_OF_GROUPS = 0.75  # two sets of groups differ more by chance than two sets of rows
_CERTAIN = 4.5  # standard errors


def told_apart(old: Array, new: Array, has_groups: bool) -> tuple[float, list[int]]:
    """The AUC, and the columns that it rests on: none unless it is clearly above chance."""
    if min(len(old), len(new)) < _FEWEST_ROWS or not old.shape[1]:
        return 0.5, []
    bins, is_new = np.r_[old, new].astype(np.intp), np.arange(len(old) + len(new)) >= len(old)
    # In runs of rows, since neighbours are often of one person, whom the tables would recognise.
    runs = [np.arange(n) * min(n, _RUNS) // n for n in map(len, (old, new))]
    learns = np.concatenate(runs) % 2 == 0
    odds, strengths = _log_odds(bins, is_new, learns, BINS)
    telling = np.flatnonzero(strengths > 2)
    columns = [[int(place)] for place in telling[np.argsort(-strengths[telling])]]
    trials = [(odds[:, telling].sum(axis=1), columns)]
    if pair := _best_pair(bins[learns, :_PAIRED_COLUMNS] // _COARSE, is_new[learns]):
        cells = (bins[:, pair] // _COARSE) @ [[_COARSE], [1]]
        trials.append((_log_odds(cells, is_new, learns, _COARSE**2)[0][:, 0], [pair]))
    for scores, parts in trials:
        auc, errors = _auc(scores[~learns], is_new[~learns])
        if auc >= (_LEAST_AUC_OF_GROUPS if has_groups else _LEAST_AUC) and errors > _CERTAIN:
            alone = [p for p in parts if _auc(odds[~learns, p[0]], is_new[~learns])[1] > 3]
            return auc, [place for part in alone or parts for place in part]
    return 0.5, []


def _log_odds(bins: Array, is_new: Array, learns: Array, size: int) -> tuple[Array, Array]:
    """Each cell's log odds of being new, and how far each column is from chance."""
    cells = bins + size * np.arange(bins.shape[1])
    old, new = (
        np.bincount(cells[learns & side].ravel(), minlength=size * bins.shape[1]).reshape(-1, size)
        for side in (~is_new, is_new)
    )
    share, totals = is_new[learns].mean(), old + new
    odds = np.log((new + 5 * share) / (old + 5 * (1 - share)))
    freedom = np.maximum((totals > 0).sum(axis=1) - 1, 1)
    strengths = (_chi_squares(new, totals, share).sum(axis=1) - freedom) / np.sqrt(2 * freedom)
    return odds.ravel()[cells], strengths


def _chi_squares(new: Array, totals: Array, share: float) -> Array:
    return (new - share * totals) ** 2 / (share * (1 - share) * np.maximum(totals, 1))


def _best_pair(bins: Array, is_new: Array) -> list[int]:
    count = bins.shape[1]
    flags = np.eye(_COARSE, dtype=np.float32)[bins].reshape(len(bins), -1)
    cells = _chi_squares(flags[is_new].T @ flags[is_new], flags.T @ flags, is_new.mean())
    tables = np.triu(cells.reshape(count, _COARSE, count, _COARSE).sum(axis=(1, 3)), 1)
    return [int(place) for place in divmod(tables.argmax(), count)] if tables.any() else []


def _auc(scores: Array, is_new: Array) -> tuple[float, float]:
    """And its distance from chance, in standard errors."""
    new, old = is_new.sum(), (~is_new).sum()
    auc = (ranks(scores)[is_new].mean() - new / 2) / old
    return float(auc), float((auc - 0.5) / np.sqrt((new + old) / (12 * new * old)))
