"""Whether one run is better than another: the paired difference, its interval, and what changed."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ensemble_cli.core.errors import RunError, SettingError, some
from ensemble_cli.core.numbers import as_gain, as_score
from ensemble_cli.core.task import Target, Task
from ensemble_cli.ensemble.comparison import Comparison, Scores
from ensemble_cli.ensemble.kept import Kept
from ensemble_cli.ensemble.pairing import Paired, pair
from ensemble_cli.ensemble.resampling import paired_margin
from ensemble_cli.metrics import Metric, built_in, find_metric
from ensemble_cli.store import changes
from ensemble_cli.store.history import Run

Verdict = Literal["better", "worse", "within noise", "same", "unknown"]
# The user's metric of that name, if they have named it themselves: a record may be anyone's.
OwnMetric = Callable[[str, Target], Metric | None]

_SAYS = {
    "better": "is better than",
    "worse": "is worse than",
    "within noise": "is within noise of",
    "same": "scores the same as",
    "unknown": "cannot be ranked against",
}


@dataclass(frozen=True, repr=False)
class Contrast:
    """Run `b` against run `a`. `gain` is positive if `b` is better, whatever the metric."""

    a: int
    b: int
    name_a: str | None
    name_b: str | None
    changed: list[str]
    metric: str
    verdict: Verdict = "unknown"
    score_a: float | None = None
    score_b: float | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    paired: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def line(self) -> str:
        line = f"Run {self.b} {_SAYS[self.verdict]} run {self.a}"
        if self.gain is None or self.verdict == "same":
            return f"{line}."
        line += f": {self.metric} {as_score(self.score_a)} -> {as_score(self.score_b)}"
        line += f", a gain of {as_gain(self.gain)}"
        if self.gain_low is None or self.gain_high is None:
            return f"{line}."
        return f"{line} (95% interval {as_gain(self.gain_low)} to {as_gain(self.gain_high)})."

    @property
    def details(self) -> list[str]:
        return [f"Changed: {changes.summary(self.changed)}.", *self.notes]

    def __repr__(self) -> str:
        return "\n".join([self.line, *self.details])


def contrast(a: Run, b: Run, own: OwnMetric, may_rescore: bool = True) -> Contrast:
    changed = changes.between(a.record, b.record)
    blank = Contrast(a.number, b.number, a.headline, b.headline, changed, b.record["metric"])
    if not have_one_target(a, b):
        return replace(blank, notes=["They predict different things."])
    is_own = not _is_built_in(blank.metric)  # whose code may have been edited since
    found = _from_records(blank, a, b) if a.is_scored_like(b) else None
    if may_rescore and (found is None or is_own):
        rescored = _from_predictions(blank, a, b, own)
        found = rescored if rescored.paired else found or _unpaired(rescored, a, b)
    elif found is None:
        hint = f"The time limit leaves the interval to `ensemble compare {a.number} {b.number}`."
        found = replace(blank, notes=[hint])
    found = replace(found, notes=[*found.notes, *_cautions(a, b)])
    return replace(found, verdict="unknown") if _is_unfair(a, b) else found


def have_one_target(a: Run, b: Run) -> bool:
    first, second = (Task.from_json(run.record["task"]) for run in (a, b))
    names = {str(run.record["config"]["data"]["target"]).casefold() for run in (a, b)}
    is_reordered = first.kind == second.kind and sorted(first.classes) == sorted(second.classes)
    return len(names) == 1 and (first == second or (is_reordered and not first.targets))


def _judged(
    blank: Contrast, scores: list[float], sign: int, margin: float, luck: float = 0.0
) -> Contrast:
    """`luck` is the part of the gain that may be owed to choosing among more candidates."""
    gain = sign * (scores[1] - scores[0]) + 0.0
    found = replace(blank, score_a=scores[0], score_b=scores[1], gain=gain)
    if not math.isfinite(margin):
        return found
    if max(abs(gain), margin) <= 1e-9 * abs(scores[1]):
        return replace(found, verdict="same", gain_low=gain - margin, gain_high=gain + margin)
    low, high = gain - margin - max(luck, 0), gain + margin - min(luck, 0)
    verdict: Verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
    return replace(found, verdict=verdict, gain_low=low, gain_high=high)


def _from_records(blank: Contrast, a: Run, b: Run) -> Contrast:
    by_time = "time" in b.record["scoring"]["apart"]
    margin, luck = paired_margin(b.replicates, a.replicates, by_time), _luck(b) - _luck(a)
    return replace(_judged(blank, [a.score, b.score], b.sign, margin, luck), paired=True)


def _luck(run: Run) -> float:
    expected = run.record["expected"]
    return float(run.sign * (run.score - expected["score"])) if expected else 0.0


def _from_predictions(blank: Contrast, a: Run, b: Run, own: OwnMetric) -> Contrast:
    """If they cannot be paired, the notes say why."""
    first, second = Kept.of(a), Kept.of(b)
    if first is None or second is None:
        lacking = b if first else a
        return replace(blank, notes=[f"Run {lacking.number} kept no out-of-fold predictions."])
    if (paired := pair(first, second)) is None:
        return replace(blank, notes=["They share too few rows with the same ids and labels."])
    for run in (b, a):
        if metric := _metric_of(run, paired.target, own):
            with suppress(RunError):  # the user's metric may fail on another run's predictions
                if found := _rescored(blank, a, b, paired, metric):
                    return found
    names = " or ".join(dict.fromkeys(run.record["metric"] for run in (a, b)))
    problem = f"They cannot both be scored by {names}"
    return replace(blank, notes=[f"{problem}; your own metric must be the config's."])


def _is_built_in(name: str) -> bool:
    with suppress(SettingError):
        return (metric := built_in(name)) is not None and metric.name == name
    return False


def _metric_of(run: Run, target: Target, own: OwnMetric) -> Metric | None:
    with suppress(SettingError):  # these rows may not suit it
        name = run.record["metric"]
        metric = find_metric(name, target, Path()) if _is_built_in(name) else own(name, target)
        return metric and replace(metric, whole=run.record["submission"].get("whole", False))
    return None


def _rescored(blank: Contrast, a: Run, b: Run, paired: Paired, metric: Metric) -> Contrast | None:
    scores = [
        Scores(made, metric.score(made, paired.target), [], {}) for made in paired.predictions
    ]
    pooled = [own.pooled for own in scores]
    if not np.isfinite(pooled).all():
        return None
    if a.is_scored_like(b) and np.allclose(pooled, [a.score, b.score], rtol=1e-6, atol=0):
        return _from_records(blank, a, b)
    margin = Comparison(paired.target, paired.folds, metric).gain(scores[1], scores[0])[1]
    others = [run for run in (a, b) if run.record["metric"] != metric.name]
    notes = [f"Run {r.number} aimed at {r.record['metric']}, not {metric.name}." for r in others]
    blank = replace(blank, metric=metric.name, paired=True, notes=[*paired.notes, *notes])
    return _judged(blank, pooled, metric.sign, margin)


def _unpaired(blank: Contrast, a: Run, b: Run) -> Contrast:
    """By the recorded scores, and by each run's own interval where that is for this metric."""
    for judge in (b, a):
        name = judge.record["metric"]
        first, second = (run.score_by(name) for run in (a, b))
        if first is None or second is None:
            continue
        own = [r.record["expected"] for r in (a, b) if r.record["metric"] == name]
        is_alike = all(a.record["data"][k] == b.record["data"][k] for k in ("labels", "folds"))
        if len(own) == 2 and all(own) and is_alike:
            margin = math.hypot(*((e["high"] - e["low"]) / 2 for e in own))
            note = "So the interval is not paired, and much wider than it need be."
        else:
            margin, note = math.nan, "So these are their own scores, with no interval."
        blank = replace(blank, metric=name, notes=[" ".join([*blank.notes, note])])
        return _judged(blank, [first, second], judge.sign, margin)
    return blank


def _is_unfair(a: Run, b: Run) -> bool:
    """Folds that mix related rows give the higher score, to a run that is no better."""
    scorings = [run.record["scoring"] for run in (a, b) if "scoring" in run.record]
    return len({tuple(own["apart"]) for own in scorings}) > 1


def _cautions(a: Run, b: Run) -> Iterator[str]:
    if _is_unfair(a, b):
        kinds = [" and ".join(run.record["scoring"]["apart"]) or "random" for run in (a, b)]
        yield f"Scores on {kinds[0]} folds and on {kinds[1]} folds measure different things."
    elif changes.folds(a.record, b.record):
        yield "Other folds alone can move a score, and more of them raise it."
    for run in (a, b):
        if run.record.get("scoring", {}).get("flatters"):
            yield f"The score of run {run.number} may flatter, through members on other folds."
    if unblended := [str(run.number) for run in (a, b) if not run.record["submitted"]]:
        yield f"For run {some(unblended)}, which blended nothing, the best model counts."
