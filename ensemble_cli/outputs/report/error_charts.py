"""Charts of where the submitted predictions are wrong."""

from collections.abc import Iterator

import numpy as np

from ensemble_cli.core.combine import decide
from ensemble_cli.core.task import Array, Target
from ensemble_cli.metrics import Judged
from ensemble_cli.metrics.ranking import Ranking
from ensemble_cli.outputs.report import drawing as d
from ensemble_cli.outputs.report.drawing import ACCENT, FAINT, INK, MUTED, SECOND, Chart
from ensemble_cli.outputs.report.findings import Findings

_POINTS, _CURVES = 200, 7
_NAMED_CLASSES = 20


def folds(found: Findings) -> Chart | None:
    axes = d.canvas("fold", d.short(found.metric.name), left=0.95)
    colours = {found.best_model: MUTED, found.submitted.name: SECOND}
    lines = [
        axes.plot(found.fold_scores[name], "o", color=colour)[0] for name, colour in colours.items()
    ]
    axes.legend(lines, [d.short(name) for name in colours], fontsize=9, frameon=True)
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=10)  # type: ignore[call-arg]
    axes.margins(0.12, 0.25)
    axes.grid(axis="y")
    return d.finish(axes, "Scores by fold", "A real gain shows in most folds.")


def _thinned(*curves: Array) -> list[Array]:
    keep = np.unique(np.linspace(0, len(curves[0]) - 1, _POINTS).astype(int))
    return [curve[keep] for curve in curves]


def roc(found: Findings) -> Chart | None:
    task, target = found.target.task, found.target.take(found.sample)
    if task.is_regression or found.submitted.output == "label":
        return None
    axes = d.canvas("false positive rate", "true positive rate")
    values = found.submitted.oof[found.sample]
    axes.plot([0, 1], [0, 1], color=FAINT)
    lines = {}
    for name, ranking, weights in _rankings(values, target):
        steps = ranking.steps(weights)
        true, false = (np.r_[0, c / max(c[-1], 1e-300)] for c in _thinned(steps.true, steps.false))
        lines[name] = axes.plot(false, true)[0]
    axes.legend(lines.values(), map(d.short, lines), loc="lower right", fontsize=9)
    is_many = task.kind == "multiclass"
    caption = "Each of the commonest classes against the rest." if is_many else "Out of fold."
    return d.finish(axes, "ROC curve", caption)


def _rankings(values: Array, target: Target) -> Iterator[tuple[str, Ranking, Array]]:
    task = target.task
    for place, name in enumerate(task.targets[:_CURVES]):
        yield name, Ranking(values[:, place], target.y[:, place] == 1), target.each[place].weights
    if not task.targets:
        for label in [1] if task.width == 1 else np.argsort(-np.bincount(target.y))[:_CURVES]:
            ranking = Ranking(values[:, min(label, task.width - 1)], target.y == label)
            yield task.classes[label], ranking, target.weights


def targets(found: Findings) -> Chart | None:
    if not (names := found.target.task.targets):
        return None
    scores = found.ranked[[f"score__{name}" for name in names]].set_axis(names, axis=1).T
    ascending, submitted = found.metric.greater_is_better, found.submitted.name
    scores = scores.sort_values(submitted, ascending=ascending)[:_NAMED_CLASSES]
    axes = d.named_rows(list(scores.index), d.short(found.metric.name))
    for name, colour in {found.best_model: MUTED, submitted: SECOND}.items():
        axes.scatter(scores[name], range(len(scores)), color=colour, zorder=3)
    caption = "The hardest come first. Orange: submitted. Grey: the best single model."
    return d.finish(axes, "Scores by target", caption)


def _pooled(found: Findings) -> tuple[Array, Target]:
    """The sample's predictions and labels. Several targets come one below the other."""
    values, target = found.submitted.oof[found.sample], found.target.take(found.sample)
    if not target.task.targets:
        return values, target
    weights = np.concatenate([own.weights for own in target.each])
    known = weights > 0
    pooled = Target(target.task.each[0], target.y.T.ravel()[known], weights[known])
    return values.T.reshape(-1, 1)[known], pooled


def calibration(found: Findings) -> Chart | None:
    if found.submitted.output != "probability":
        return None
    values, target = _pooled(found)
    binary = values.shape[1] == 1
    came_true = target.y == (1 if binary else decide(values))
    axes = d.canvas("predicted probability", "share that came true")
    said, seen = _binned(values.max(axis=1), came_true, target.weights, 10)
    axes.plot([0, 1], [0, 1], color=FAINT)
    axes.plot(said, seen, color=ACCENT, marker="o")
    which = "the positive class" if binary else "each row's most probable class"
    return d.finish(axes, "Calibration", f"Tenths of the rows, for {which}. The diagonal is ideal.")


def _binned(x: Array, y: Array, weights: Array, count: int) -> tuple[Array, Array]:
    bins = np.unique(np.quantile(x, np.arange(1, count) / count)).searchsorted(x)
    total, x_sum, y_sum = (np.bincount(bins, weights * v) for v in (1, x, y))
    return x_sum[total > 0] / total[total > 0], y_sum[total > 0] / total[total > 0]


def confusion(found: Findings) -> Chart | None:
    classes, submitted = found.target.task.classes, found.submitted
    if not classes or found.target.task.targets:
        return None
    judged = Judged(found.target, submitted.oof, submitted.decided_oof(found.target.task))
    counts = judged.confusion(found.target.weights)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    named = len(classes) <= _NAMED_CLASSES
    axes = d.canvas("predicted", "true", left=0.3 + (d.margin_for(classes) if named else 0.2))
    axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if named:
        d.label_rows(axes, list(classes), 9)
        room = max(36 // len(classes), 2)
        axes.set_xticks(range(len(classes)), [d.short(label)[:room] for label in classes], size=9)
    if len(classes) <= 8:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else INK
            axes.text(column, row, f"{count:,.0f}", ha="center", va="center", size=9, color=colour)
    return d.finish(axes, "Confusion matrix", "Shaded by the share of each true class.")


def residuals(found: Findings) -> Chart | None:
    if not found.target.task.is_regression:
        return None
    values, target = _pooled(found)
    predicted = values[:, 0]
    errors, step = target.y - predicted, len(predicted) // 1500 + 1
    axes = d.canvas(f"predicted {d.short(found.target_name)}", "true less predicted")
    axes.plot(predicted[::step], errors[::step], ".", color=ACCENT, alpha=0.3, markeredgewidth=0)
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.plot(*_binned(predicted, errors, target.weights, 12), color=SECOND, linewidth=2)
    return d.finish(axes, "Residuals", "A sample of rows. The orange line is the mean error.")


def votes(found: Findings) -> Chart | None:
    target, rows, count = found.target.take(found.sample), found.sample, len(found.models)
    if target.task.kind != "binary" or target.task.targets or count < 2:
        return None
    agreeing = sum(decide(model.oof[rows], model.threshold) for model in found.models)
    true, every = (
        np.bincount(agreeing, w, count + 1)[::-1].cumsum()[::-1][1:]
        for w in (target.weights * target.y, target.weights)
    )
    if not every.any() or not target.y.any():
        return None
    true, every = true[every > 0], every[every > 0]
    recall, precision = true / (target.weights @ target.y), true / every
    axes = d.canvas("recall", "precision")
    axes.plot(recall, precision, color=ACCENT, marker="o", markersize=4)
    strictest = "AND" if len(recall) == count else f"k = {len(recall)}"
    for name, end in (("OR", 0), (strictest, -1)):
        axes.annotate(name, (recall[end], precision[end]), (6, 4), textcoords="offset points")
    axes.margins(0.15)
    axes.grid()
    caption = f"Positive when at least k of the {count} models vote so."
    return d.finish(axes, "From OR to AND", caption)


def shift(found: Findings) -> Chart | None:
    submitted = found.submitted
    if submitted.test is None:
        return None
    task = found.target.task
    sides = [
        task.by_target(v[:: v.size // 100_000 + 1]).max(axis=-1).ravel()
        for v in (submitted.oof, submitted.test)
    ]
    low, high = np.quantile(np.concatenate(sides), [0.002, 0.998])
    edges = np.linspace(low, max(high, low + 1e-6 * (1 + abs(low))), 31)
    shown = "top probability" if task.kind == "multiclass" else "prediction"
    axes = d.canvas(shown, "share of rows")
    oof, test = (np.histogram(side.clip(low, high), edges)[0] / len(side) for side in sides)
    axes.stairs(oof, edges, fill=True, color=FAINT, label="out of fold")
    axes.stairs(test, edges, color=ACCENT, linewidth=1.8, label="test")
    axes.legend(fontsize=9)
    caption = "Unlike shapes mean that the test rows differ."
    return d.finish(axes, "Out-of-fold and test predictions", caption)
