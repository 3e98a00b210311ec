"""What a run found. The terminal, the Python API and every file are made from this."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa

from ensemble_cli.core.task import Task
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.ensemble.choice import Verdict
from ensemble_cli.ensemble.comparison import Comparison
from ensemble_cli.ensemble.contrast import Contrast
from ensemble_cli.ensemble.diversity import Diversity
from ensemble_cli.ensemble.fitted_rule import FittedRule, parts_of
from ensemble_cli.ensemble.members import Members
from ensemble_cli.metrics import Metric
from ensemble_cli.rules import RULES
from ensemble_cli.store.models import StoredModel

Command = Literal["run", "oof", "blend"]


@dataclass(frozen=True)
class Blended:
    """What only a fresh blend has; a run that changes nothing leaves its files as they are."""

    comparison: Comparison
    ensembles: Members = field(default_factory=Members)
    diversity: Diversity | None = None
    nested: list[str] = field(default_factory=list)  # the keys of those fits

    @property
    def is_complete(self) -> bool:
        cut_short = any(meta.cut_short for meta in self.ensembles.stored.values())
        return not (cut_short or self.ensembles.missing)


@dataclass(frozen=True)
class RunResult:
    dataset: Dataset
    metric: Metric
    models: Members
    metrics: pd.DataFrame
    verdict: Verdict | None = None  # `oof` has none of these three
    weights: pd.DataFrame | None = None
    submission: pa.Table | None = None
    notes: list[str] = field(default_factory=list)
    number: int = 0  # in the history
    output: Path = Path()
    contrast: Contrast | None = None  # with the run before

    @property
    def headline(self) -> tuple[str, float]:
        """What was submitted or else the best model, and its score."""
        scores = self.metrics.set_index("name")["score"]
        doubted = [made.name for made in self.models.predictions if made.flatters]
        ranked = (self.metric.sign * scores).sort_values(ascending=False, kind="stable")
        best = next(
            (name for name in ranked.dropna().index if name not in doubted), ranked.index[0]
        )
        name = self.verdict.submitted if self.verdict else best
        return name, float(scores[name])


def weights_table(
    rules: list[FittedRule], metas: dict[str, StoredModel], weighted: set[str], task: Task
) -> pd.DataFrame:
    """`weighted` are those whose settings ask for weights."""
    rows: list[tuple[str, str, str, float]] = []
    for rule in rules:
        if meta := metas.get(rule.name):
            for label, line in meta.details["coefficients"].items():
                rows += [(rule.name, column, label, weight) for column, weight in line.items()]
        elif rule.name in weighted or RULES[rule.rule].learn:
            for target, part in zip(task.targets or [""], parts_of(rule), strict=True):
                pairs = zip(rule.inputs, part.state["weights"].tolist(), strict=True)
                rows += [(rule.name, member, target, weight) for member, weight in pairs]
    return pd.DataFrame(rows, columns=["ensemble", "member", "class", "weight"])
