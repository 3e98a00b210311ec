"""The submitted ensemble as each fold has it: made of the fits that did not learn from its rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np

from ensemble_cli.config.project import Project
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.dataset.schema import Column
from ensemble_cli.ensemble.fitted import Answer, FittedEnsemble, FittedModel, needed
from ensemble_cli.ensemble.fitted_rule import FittedRule
from ensemble_cli.ensemble.restoring import loaded
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import Run
from ensemble_cli.store.models import StoredModel

_BATCH_CELLS = 8_000_000
_RESUBMIT = "Set `submit:` to one without them, and blend again."

Swap = tuple[Sequence[str], Array]  # these features take their cells from those rows


@dataclass(frozen=True)
class Part:
    """Rows that the same fits held out: a fold, unless a member was made on other folds."""

    fold: int
    rows: Array
    splits: dict[str, int]  # each model's


@dataclass(frozen=True, repr=False, eq=False)
class _Partial(FittedEnsemble):
    """The weighted mean of the members that it has stands in for each one that it lacks."""

    weights: dict[str, float] = field(default_factory=dict)

    def combine(self, values: dict[str, Array], stacked: Callable[[FittedRule], Any]) -> Answer:
        if lacking := self.weights.keys() - values.keys():
            mean = np.average(list(values.values()), 0, [self.weights[name] for name in values])
            values |= dict.fromkeys(lacking, mean)
        return super().combine(values, stacked)


class HeldOut:
    def __init__(self, run: Run, bare: FittedEnsemble, project: Project, dataset: Dataset) -> None:
        self.bare, self.project, self.dataset = bare, project, dataset
        self.names = needed(bare.name, bare.rules)[1]
        self.members = {name: own for name, own in run.models.items() if name in self.names}
        self.metas = {name: own for name, own in run.meta_learners.items() if name in self.names}
        self.store, self.features = Store(project.store), Frame.of(dataset.workload.features)
        self._loaded: dict[tuple[str, int, bool], FittedModel] = {}
        self._shared: dict[str, Any] = {}

    @property
    def stored(self) -> dict[str, StoredModel]:
        return self.members | self.metas

    def require_models(self) -> None:
        name, rules = self.bare.name, {rule.name for rule in self.bare.rules}
        if files := sorted(self.names - rules - self.members.keys()):
            problem = f"{name} needs {some(files)}, which came as predictions with no model"
            raise InputError(f"{problem}, so no column can be measured. {_RESUBMIT}")
        if earlier := [n for n, own in self.members.items() if not self._reads_alike(own)]:
            problem = (
                f"The submission needs {some(earlier)}, from another folder or on other columns"
            )
            raise InputError(f"{problem}, so no column can be measured. {_RESUBMIT}")
        for name, model in self.stored.items():
            if not all(self.store.model_path(fit.key).is_file() for fit in model.fits):
                problem = f"The store lacks the models of {name}, so no column can be measured."
                raise InputError(f"{problem} Run again with `keep_models: true`.")

    def _reads_alike(self, model: StoredModel) -> bool:
        if not model.is_recalled:
            return True
        if model.details.get("borrowed"):  # its folds may be of rows in another order
            return False
        sides = map(Column.from_json, model.details["columns"]), self.dataset.columns
        then, now = ({own.name: (own.kind, own.formula) for own in side} for side in sides)
        return all(now.get(name) == then[name] for name in model.columns)

    @cached_property
    def parts(self) -> list[Part]:
        """Of the first repeat, with the last fold first."""
        folds, splits = self.dataset.workload.folds, {}
        ours = folds.labels[0, folds.scored]
        for name, model in self.members.items():
            entry = self.store.entry(model.details["folds"]) if model.is_recalled else None
            if model.is_recalled and entry is None:
                raise InputError(f"{name} is no longer whole in the store. {_RESUBMIT}")
            splits[name] = entry.values[0, folds.scored] if entry else ours
        # With time folds a meta-learner has no past for the first period, and counts from the next.
        splits |= dict.fromkeys(self.metas, ours - (folds.times is not None))
        codes = np.zeros(len(ours), np.intp)
        for labels in {id(own): own for own in (ours, *splits.values())}.values():
            codes = np.unique(codes * 1002 + labels + 1, return_inverse=True)[1]
        places = (np.flatnonzero(codes == code) for code in range(codes.max(), -1, -1))
        parts = (
            Part(int(ours[at[0]]), folds.scored[at], {n: int(s[at[0]]) for n, s in splits.items()})
            for at in places
        )
        weights = self.dataset.workload.target.weights
        return [p for p in parts if min(p.splits.values()) >= 0 and weights[p.rows].any()]

    @cached_property
    def weights(self) -> dict[str, float]:
        """Roughly each member's share of the prediction, the heaviest first."""
        shares = defaultdict(float, {self.bare.name: 1.0})
        for rule in reversed(self.bare.rules):
            own = self._input_weights(rule)
            for name in rule.used:
                shares[name] += shares[rule.name] * own[name] / sum(own[n] for n in rule.used)
        return {
            name: float(shares[name]) for name in sorted(self.members, key=lambda n: -shares[n])
        }

    def _input_weights(self, rule: FittedRule) -> dict[str, float]:
        sizes = np.abs(rule.state["weights"])
        if rule.is_stack:
            lines = self.metas[rule.name].details["coefficients"].values()
            columns = map(self.dataset.task.columns_of, rule.inputs)
            sizes = np.array([sum(abs(k.get(c, 0)) for k in lines for c in own) for own in columns])
        return dict(zip(rule.inputs, sizes + 1e-9, strict=True))

    def seeds(self, name: str) -> int:
        model = self.stored[name]
        return len(model.fits) // len(model.with_first_seed().fits)

    def model(self, name: str, part: Part, one_seed: bool) -> FittedModel:
        one_seed = one_seed or self.seeds(name) == 1
        if (key := (name, part.splits[name], one_seed)) not in self._loaded:
            model = self.stored[name].with_first_seed() if one_seed else self.stored[name]
            share = 1 if one_seed else 1 / self.seeds(name)
            fits = [replace(f, share=share) for f in model.fits if f.split == part.splits[name]]
            own = replace(model, fits=fits)
            self._loaded[key] = loaded(own, self.bare.schema, self.project, self._shared)
        return self._loaded[key]

    def ensemble(self, part: Part, members: list[str], one_seed: bool) -> FittedEnsemble:
        models = {name: self.model(name, part, one_seed) for name in (*members, *self.metas)}
        return _Partial(**vars(replace(self.bare, models=models)), weights=self.weights)

    def alone(self, name: str, part: Part) -> FittedEnsemble:
        return replace(self.bare, name=name, models={name: self.model(name, part, True)}, rules=[])

    def answers(self, ensemble: FittedEnsemble, rows: Array, swaps: list[Swap]) -> Iterator[Answer]:
        """One for each swap. They go through the models together, since calls cost time too."""
        count = len(rows)
        step = _BATCH_CELLS // (count * len(self.features.columns)) + 1
        for batch in batched(swaps, step):
            copies, swapped = np.tile(rows, len(batch)), dict[str, Array]()
            for at, (names, donors) in enumerate(batch):
                for name in names:
                    swapped.setdefault(name, copies.copy())[at * count : (at + 1) * count] = donors
            columns = self.features.columns.items()
            frame = Frame({n: cells[swapped.get(n, copies)] for n, cells in columns}, len(copies))
            answer = ensemble.answer([frame] * len(ensemble.readings))
            yield from map(Answer, *(np.split(own, len(batch)) for own in answer))
