"""Charts of how good the members and ensembles are, and how alike."""

from collections import Counter

import numpy as np
import pandas as pd

from ensemble_cli.core.errors import some
from ensemble_cli.core.numbers import as_gain
from ensemble_cli.core.task import Array
from ensemble_cli.metrics import Judged
from ensemble_cli.outputs.report import drawing as d
from ensemble_cli.outputs.report.drawing import ACCENT, INK, MUTED, SECOND, Chart
from ensemble_cli.outputs.report.findings import Findings

_ROWS = 14
_NAMED_CELLS = 24
_FAR = 3  # times the range of the better half
_GENERATED = "(made of many)"


def _floor(values: pd.Series, lows: pd.Series, highs: pd.Series) -> float:
    """Below this, a value would flatten the rest of a chart. Each reaches from low to high."""
    better = values.nlargest((len(values) + 1) // 2).index
    low, high = lows[better].min(), highs[better].max()
    floor = min(2 * low - high, values[better].min() - _FAR * np.ptp(values[better]))
    return float(floor) if high > low else -np.inf


def gains(found: Findings) -> Chart | None:
    rows = found.shown.dropna(subset="gain_low")
    rows = rows[
        (np.arange(len(rows)) < _ROWS) | (rows.index == found.best_model) | rows["submitted"]
    ]
    if len(rows) < 2:
        return None
    axes = d.named_rows(list(rows.index), f"gain in {d.short(found.metric.name)}")
    colours = np.where(rows["submitted"], SECOND, np.where(rows["kind"] == "model", MUTED, ACCENT))
    axes.axvline(0, color=INK, linewidth=0.8)
    gain, low, high = rows["gain"], rows["gain_low"], rows["gain_high"]
    places = np.arange(len(rows))
    near = gain >= (floor := min(_floor(gain, low, high), 0))
    axes.hlines(places[near], low[near].clip(floor), high[near], list(colours[near]), linewidth=2)
    axes.scatter(gain[near], places[near], c=colours[near], zorder=3)
    for place in places[~near]:
        text, edge = f"◀ {as_gain(gain.iloc[place])}", axes.get_yaxis_transform()
        axes.text(0, place, text, transform=edge, color=colours[place], va="center", size=9)
    caption = (
        "Paired 95% intervals; right is better. Orange: submitted. Blue: ensembles. Grey: models."
    )
    return d.finish(axes, f"Gain over {d.short(found.best_model)}", caption)


def _bars(values: pd.Series, x: str, title: str, caption: str) -> Chart | None:
    values = values[values.abs() > 0]
    if values.empty:
        return None
    shown = values.loc[values.abs().nlargest(_ROWS).index].sort_values(ascending=False)
    axes = d.named_rows(list(shown.index), x)
    axes.barh(range(len(shown)), shown, 0.65, color=np.where(shown > 0, ACCENT, MUTED))
    rest = f" The {_ROWS} largest of {len(values)}." if len(values) > _ROWS else ""
    return d.finish(axes, title, caption + rest)


def weights(found: Findings) -> Chart | None:
    targets, table = found.target.task.targets, found.weights
    table = table[table["class"].isin(targets or [""]) & (table["member"] != "(intercept)")]
    names = (found.submitted.name, *found.ranked.index)
    name = next((name for name in names if name in set(table["ensemble"])), None)
    values = table[table["ensemble"] == name].groupby("member", sort=False)["weight"].mean()
    caption = "Learnt on all rows." + " The mean over the targets." * bool(targets)
    return _bars(values, "weight", f"Weights in {d.short(name)}", caption)


def losses(found: Findings) -> Chart | None:
    caption = "How much worse it scores when the member's weight is shared among the others."
    title = f"What {d.short(found.examined)} loses without each"
    losses = pd.Series(found.losses, dtype=float)
    return _bars(losses, f"loss in {d.short(found.metric.name)}", title, caption)


def importance(found: Findings) -> Chart | None:
    shares = Counter[str]()
    for label, share in pd.DataFrame(found.importances).fillna(0).mean().items():
        names = _made_from(str(label), found.features) or [_GENERATED]
        shares.update(dict.fromkeys(names, share / len(names)))
    caption = (
        "A first look, from the training rows, where noise gains too. "
        "A generated feature counts for the columns that it was made from."
    )
    values = pd.Series(shares, dtype=float)
    return _bars(values, "share of gain", "What the boosters split on", caption)


def _made_from(label: str, columns: list[str]) -> list[str]:
    """A generated name quotes its columns, or has one in brackets or before a part of it."""
    if label in columns:
        return [label]
    named = [name for name in columns if name in label]
    forms = ("({})", "({}.", "({}[", "({} (", "'{}'", '"{}"', "'{}.", "'{}[")
    return [name for name in named if any(f.format(name) in f"({label})" for f in forms)]


def cost(found: Findings) -> Chart | None:
    rows = found.ranked_models.dropna(subset="gain")
    rows = rows[rows["seconds"] > 0]
    if len(rows) < 2:
        return None
    usual = rows["gain"][rows.index.isin(found.shown.index)]
    near = rows["gain"] >= _floor(usual, usual, usual)
    far = [f"{d.short(name)} ({as_gain(gain)})" for name, gain in rows["gain"][~near].items()]
    rows = rows[near]
    axes = d.canvas("seconds of training", f"gain over {d.short(found.best_model)}")
    matters = np.array([found.losses.get(name, 0) > 0 for name in rows.index])
    axes.scatter(rows["seconds"], rows["gain"], c=np.where(matters, ACCENT, MUTED))
    axes.set_xlim(0, rows["seconds"].max() * 1.05)
    axes.grid()
    across = rows["seconds"] / rows["seconds"].max()
    down = (rows["gain"] - rows["gain"].max()) / (np.ptp(rows["gain"]) or 1)
    labelled: list[str] = []
    for name in list(rows.index[matters] if matters.any() else rows.index)[:_ROWS]:
        if not any(
            abs(across[name] - across[n]) < 0.5 and abs(down[name] - down[n]) < 0.07
            for n in labelled
        ):
            side, offset = ("right", -6) if across[name] > 0.6 else ("left", 6)
            point = rows["seconds"][name], rows["gain"][name]
            axes.annotate(
                d.short(name), point, (offset, -3), textcoords="offset points", ha=side, size=8.5
            )
            labelled.append(name)
    caption = "Blue members help the ensemble." + f" Far below: {some(far, 3)}." * bool(far)
    return d.finish(axes, "Score against training time", caption)


def climb(found: Findings) -> Chart | None:
    if len(found.climb) < 2:
        return None
    rows, total, path = found.sample[:: len(found.sample) // 50_000 + 1], np.zeros(()), []
    target = found.target.take(rows)
    for step, pick in enumerate(found.climb[:100], 1):
        total = total + pick.oof[rows]
        path.append(found.metric(Judged(target, total / step)))
    axes = d.canvas("picks", d.short(found.metric.name), left=0.95)
    axes.plot(range(1, len(path) + 1), path, color=ACCENT, marker=".")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.grid()
    first = ", ".join(d.short(pick.name) for pick in found.climb[:3])
    which = "the rows" if len(rows) == len(found.target) else "a sample of the rows"
    caption = f"It began with {first}. Scored on {which} that it learnt from."
    return d.finish(axes, "The hill climb's path", caption)


def _clustered(matrix: Array) -> Array:
    """Next is the member most like any so far. That keeps single-linkage clusters together,
    in less time than importing SciPy's clustering takes."""
    order, likeness = [matrix.sum(axis=1).argmin()], np.full(len(matrix), -np.inf)
    while len(order) < len(matrix):
        likeness = np.maximum(likeness, matrix[order[-1]])
        likeness[order] = -np.inf
        order.append(likeness.argmax())
    return np.array(order)


def correlations(found: Findings) -> Chart | None:
    names = found.correlations.index.intersection(found.shown.index)
    if len(table := found.correlations.loc[names, names]) < 2:
        return None
    order = _clustered(table.to_numpy())
    table = table.iloc[order, order]
    matrix, named = table.to_numpy(), len(table) <= _NAMED_CELLS
    labels = [f"{d.short(name)} {place}" for place, name in enumerate(table.index, 1)]
    left = d.margin_for(labels) if named else 0.3
    axes = d.canvas("", height=min(1.2 + 0.42 * len(table), 4.4), left=left, bottom=0.35)
    usual = table.median()
    near = usual >= _floor(usual, usual, pd.Series(1.0, usual.index))
    lowest = min(table.loc[near, near].min(axis=None), 0.999)
    axes.imshow(matrix, "Blues", vmin=lowest, vmax=1, aspect="auto", interpolation="none")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if named:
        d.label_rows(axes, labels, 9)
        for place in range(len(table)):
            under = axes.get_xaxis_transform()
            axes.text(
                place, -0.02, str(place + 1), transform=under, ha="center", va="top", size=7.5
            )
    if len(table) <= 7:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if value > lowest + 0.55 * (1 - lowest) else INK
            axes.text(column, row, f"{value:.3f}", ha="center", va="center", size=8, color=colour)
    white = f"{lowest:.3f}" + " or less" * (not near.all())
    caption = f"Similar members lie together. From {white} (white) to 1 (dark blue)."
    return d.finish(axes, "Correlation of errors", caption)


def averaging(found: Findings) -> Chart | None:
    if found.mean_correlation is None:
        return None
    count, correlation = len(found.correlations), found.mean_correlation
    sizes = np.arange(1, max(2 * count, 10) + 1)
    removed = 100 * (1 - correlation) * (1 - 1 / sizes)
    axes = d.canvas("members averaged", "variance removed, %")
    axes.plot(sizes, removed, color=ACCENT)
    axes.scatter([count], [removed[count - 1]], color=SECOND, zorder=3)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.grid()
    caption = (
        f"At a mean correlation of {correlation:.3f}, averaging these {count} removes "
        f"{removed[count - 1]:.1f}% of the error variance; any number removes at most "
        f"{100 * (1 - correlation):.1f}%."
    )
    return d.finish(axes, "What averaging can remove", caption)
