"""`blend a.csv b.csv`: combines finished submissions, with rules that need no training."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa

from ensemble_cli.config.schema import EnsembleSpec
from ensemble_cli.core import combine
from ensemble_cli.core.errors import InputError, suggestion
from ensemble_cli.core.task import Array
from ensemble_cli.dataset import finished
from ensemble_cli.dataset.finished import Contents
from ensemble_cli.ensemble.fitted_rule import apply_rule
from ensemble_cli.rules import RULES

_UNTRAINED = [name for name, rule in RULES.items() if rule.apply and not rule.learn]


@dataclass(frozen=True)
class Combined:
    table: pa.Table
    rule: str
    holds: str
    measure: str
    agreement: Array  # (files, files)
    remarks: list[str]


def combine_files(
    paths: list[Path],
    rule: str | None,
    weights: list[float] | None,
    k: int | None,
    sample: Path | None,
) -> Combined:
    votes = rule is not None and rule in RULES and RULES[rule].returns == "label"
    files = finished.read_aligned(paths)
    template = finished.read_submission(sample) if sample else files[0]
    contents = finished.read_contents(files, averaged=rule is not None and not votes)
    rule = rule or ("majority" if contents.holds == "labels" else "mean")
    spec = _checked(rule, weights, k, contents)
    state = RULES[rule].unlearnt(spec, len(paths)) | RULES[rule].fixed(contents.values)
    values = apply_rule(rule, state, contents.values, np.full(len(paths), 0.5))
    if contents.holds == "values" and RULES[rule].returns == "score":
        values = _on_own_scale(values, contents.values, state["weights"])
    columns = _columns(values, contents, RULES[rule].returns == "label")
    table = finished.in_shape_of(template, columns, files[0], contents.classes)
    remarks = [*(r for file in files for r in file.table.remarks), *_remarks(rule, contents)]
    return Combined(table, rule, contents.holds, *_agreement(contents), remarks)


def _checked(
    rule: str, weights: list[float] | None, k: int | None, contents: Contents
) -> EnsembleSpec:
    count, holds, width = len(contents.values), contents.holds, contents.values[0].shape[1]
    if rule not in _UNTRAINED:
        learns = "learns from out-of-fold predictions: use `type: files` in a config"
        why = learns if rule in RULES else "is not a rule"
        raise InputError(f"--rule {rule} {why}. {suggestion(rule, _UNTRAINED)}")
    kind, votes = RULES[rule], RULES[rule].returns == "label"
    if holds == "labels" and not votes:
        raise InputError(f"--rule {rule} cannot average labels. Use majority.")
    if holds == "values" and votes:
        raise InputError(f"--rule {rule} needs labels or probabilities. Use mean.")
    if holds == "values" and width > 1 and not kind.by_column:
        raise InputError("Columns that do not sum to 1 take --rule mean.")
    if kind.tasks == ("binary",) and len(contents.classes) > 2:
        raise InputError(f"--rule {rule} needs two classes. Use majority.")
    if kind.needs_positive and min(values.min() for values in contents.values) < 0:
        raise InputError(f"Negative values have no {rule.replace('_', ' ')}.")
    if k is not None and "k" not in kind.options:
        raise InputError("--k is for --rule k_of_n.")
    if "k" in kind.options and not 1 <= (k or 0) <= count:
        raise InputError(f"--rule k_of_n needs --k from 1 to {count}.")
    if weights is not None and "weights" not in kind.options:
        raise InputError(f"--rule {rule} takes no --weights.")
    if weights is not None and len(weights) != count:
        raise InputError(f"--weights needs {count} numbers, one for each file.")
    if weights is not None and not (min(weights) >= 0 and 0 < sum(weights) < np.inf):
        raise InputError("--weights must be 0 or more, and not all 0.")
    return EnsembleSpec(rule=rule, weights=weights, k=k)


def _on_own_scale(ranks: Array, members: list[Array], weights: Array) -> Array:
    """The value that the files have, on average, at each rank. That keeps the ranks' order."""
    ordered = sum(w * np.sort(member[:, 0]) for w, member in zip(weights, members, strict=True))
    levels, counts = np.unique(ordered / weights.sum(), return_counts=True)
    return np.interp(ranks, (counts.cumsum() - counts / 2) / len(ranks), levels)


def _columns(values: Array, contents: Contents, votes: bool) -> list[Array | pa.Array]:
    return [pa.array(contents.classes).take(combine.decide(values))] if votes else list(values.T)


def _remarks(rule: str, contents: Contents) -> list[str]:
    if contents.holds != "values":
        return []
    if RULES[rule].returns == "score":
        return ["The mean ranks are written as the values that the files have at those ranks."]
    spreads = [np.abs(values).mean() for values in contents.values]
    if max(spreads) > 5 * min(spreads):
        return ["The files are on very different scales. Check that they predict the same thing."]
    return []


def _agreement(contents: Contents) -> tuple[str, Array]:
    step = contents.values[0].size // 200_000 + 1
    values = [member[::step] for member in contents.values]
    if contents.holds != "labels":
        centred = np.stack([(member - member.mean(axis=0)).ravel() for member in values])
        return "correlation", combine.correlations(centred)
    labels, shares = [combine.decide(member) for member in values], np.eye(len(values))
    for a, b in combinations(range(len(values)), 2):
        shares[a, b] = shares[b, a] = np.mean(labels[a] == labels[b])
    return "share of equal labels", shares
