"""The report's parts that `explain` fills in."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ensemble_cli.core.events import printable
from ensemble_cli.core.task import Array
from ensemble_cli.ensemble.explaining.columns import in_words
from ensemble_cli.ensemble.explaining.explanation import Explanation
from ensemble_cli.outputs.report import drawing as d
from ensemble_cli.outputs.report.drawing import ACCENT, Chart

_COLOURS = (ACCENT, d.SECOND, "#2e8b57", "#8456b0", d.MUTED)
_MOST_BARS, _LONGEST_OUTCOME = 200, 28
_SKEWED = 0.6  # of the axis, between two neighbouring values


def bars(found: Explanation) -> list[dict[str, Any]]:
    """Each column's figures, and where they lie across its bar in per cent. The page draws these
    itself, so that a long name can wrap."""
    table = found.importance[:_MOST_BARS]
    ends = table[["importance", "low", "high"]].fillna(0)
    low, high = min(ends.min(axis=None), 0), max(ends.max(axis=None), 0)
    across = (100 * (ends.assign(zero=0.0) - low) / (high - low or 1)).round(2)
    pairs = zip(table.to_dict("records"), across.to_dict("records"), strict=True)
    return [row | {"at": places, "moves": found.moves[row["column"]]} for row, places in pairs]


def effects(found: Explanation) -> list[Chart]:
    """On one scale, so that a weak effect looks weak."""
    if not found.effects:
        return []
    reach = pd.concat([own.max() - own.min() for own in found.effects.values()], axis=1).max(axis=1)
    lines = list(reach.nlargest(len(_COLOURS)).index)
    tables = [own[[name for name in own if name in lines]] for own in found.effects.values()]
    low, high = min(own.min(axis=None) for own in tables), max(own.max(axis=None) for own in tables)
    margin = 0.08 * (high - low) or 0.5
    return [_effect(table, found, (low - margin, high + margin)) for table in tables]


def _effect(table: pd.DataFrame, found: Explanation, limits: tuple[float, float]) -> Chart:
    outcome, scale = found.outcome.name, found.outcome.scale
    if len(outcome) > _LONGEST_OUTCOME:  # the text above the charts has it in full
        outcome = "probability" if outcome.startswith("probability") else "prediction"
    if by_level := table.index.dtype.kind == "O":
        table = table.sort_values(table.columns[0], ascending=False)
        axes, places, caption = _levels(table.index, outcome), np.arange(len(table)), ""
    else:
        axes = d.canvas("", outcome, 2.7, d.margin_for(scale) + 0.3 if scale else 0.95, 0.35)
        places, caption = _along(axes, table.index)
    key = list(zip(_COLOURS, table.columns, strict=False))
    for colour, name in key:
        points = (table[name], places, "o") if by_level else (places, table[name], ".-")
        axes.plot(*points, color=colour)
    axis = axes.xaxis if by_level else axes.yaxis
    axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
    if scale:
        limits = np.floor(limits[0] + 0.2) - 0.2, np.ceil(limits[1] - 0.2) + 0.2
        axis.set_ticks(range(len(scale)), map(d.short, scale))
    axes.set(**{"xlim" if by_level else "ylim": limits})
    return d.finish(axes, str(table.index.name), caption, key if len(key) > 1 else ())


def _levels(levels: pd.Index, outcome: str) -> Axes:
    """Each name stands above its line, where there is room for all of it."""
    axes = d.canvas(outcome, height=0.75 + 0.4 * len(levels), left=0.3)
    axes.set(yticks=[], ylim=(len(levels) - 0.6, -0.8))
    axes.spines["left"].set_visible(False)
    across = axes.get_yaxis_transform()
    axes.hlines(range(len(levels)), 0, 1, d.FAINT, transform=across, zorder=0)
    for row, level in enumerate(levels):
        axes.text(0, row - 0.22, printable(in_words(level)), transform=across)
    return axes


def _along(axes: Axes, values: pd.Index) -> tuple[Array, str]:
    """Where the values lie: at even steps, if a far one would squash the rest."""
    places = values.to_numpy().astype(float)
    are_few = len(places) <= 3 or (np.ptp(places) <= 10 and not (places % 1).any())
    if is_skewed := len(places) > 3 and np.diff(places).max() > _SKEWED * np.ptp(places):
        places = np.arange(len(places))
    if is_skewed or are_few or values.dtype.kind != "f":
        labels = [in_words(value) for value in values]
        count = min(len(labels), 44 // (max(map(len, labels)) + 3))
        ticks = np.unique(np.linspace(0, len(labels) - 1, count).round().astype(int))
        axes.set_xticks(places[ticks], [labels[at] for at in ticks], size=9)
        axes.margins(x=0.12)
    axes.grid()
    return places, "The values lie at even steps, not to scale." if is_skewed else ""
