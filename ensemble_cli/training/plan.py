"""The fits that one model consists of, and which of them the store lacks."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import RunError
from ensemble_cli.core.files import digest
from ensemble_cli.core.task import Array
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.models import specs
from ensemble_cli.models.base import Size
from ensemble_cli.models.recasting import is_recast, learnt_task
from ensemble_cli.store.fits import Store, cut_key
from ensemble_cli.store.models import StoredFit, StoredModel, weighted_total
from ensemble_cli.store.plain import PYTHON
from ensemble_cli.training import keys
from ensemble_cli.training.footprint import footprint
from ensemble_cli.training.job import Job, Result
from ensemble_cli.training.pseudo_labels import PseudoLabels

_REFIT_ROUNDS = 1.1  # more rows support more rounds
_REFIT_EFFORT = 1.6  # a kernel's cost grows faster than its rows


@dataclass(frozen=True)
class Setting:
    """What all the models of a run share."""

    workload: Workload
    store: Store
    folder: Path
    seed: int
    keep_models: bool
    may_load_models: bool = True
    refit: bool = False  # for models that do not say
    ordinal: bool = False  # only the expected class counts
    pseudo_labels: Mapping[int | None, PseudoLabels] | None = None  # by split
    teaches: frozenset[int] | None = None  # only these splits are wanted, to label the test rows


@dataclass(eq=False)
class Fit:
    """One keyed job: a model on one split with one seed, and for one of several targets."""

    plan: "Plan"
    seed: int
    split: int | None
    share: float
    last_round: int | None
    target: int | None = None
    base_key: str = ""
    rounds: int | None = None
    need: Literal["folds", "fit", "test", None] = "folds"
    about: dict[str, Any] = field(default_factory=dict)
    allowance: float = math.inf  # in seconds
    started: float = 0.0
    alone: bool = False  # its worker died once

    @property
    def key(self) -> str:
        return cut_key(self.base_key, self.last_round)

    @property
    def effort(self) -> float:
        """Its time, over a fold's."""
        return _REFIT_EFFORT if self.split is None else 1


class Plan:
    def __init__(self, name: str, spec: ModelSpec, setting: Setting) -> None:
        self.name, self.declared, self.setting = name, spec, setting
        self.spec, self.seed = specs.settled(spec, setting.seed)
        self.task = learnt_task(spec, setting.workload.target.task)
        self.wants_gpu = specs.wants_gpu(self.spec)
        self.threads = specs.fixed_threads(self.spec, self.task)
        self.columns = columns = spec.columns or list(setting.workload.features.columns)
        workload, folder = setting.workload, setting.folder
        self.ingredients = keys.ingredients(self.spec, columns, self.seed, workload, folder)
        self.test = keys.of_test(workload, columns)
        if setting.pseudo_labels:
            taught = [own.fingerprint for own in setting.pseudo_labels.values()]
            self.ingredients["teacher"] = digest(taught, self.test)
        # Or it would pass on to its student which round the held-out labels prefer.
        self.stops_blind = bool(setting.teaches) and specs.stops_early(self.spec)
        self.fits = self._fits()
        self.refresh()

    @property
    def recipes(self) -> list[Any]:
        return specs.recipes(self.spec)

    @property
    def refit(self) -> bool:
        folds = self.setting.workload.folds
        folds_lack_rows = folds.times is not None or folds.withheld is not None
        return (
            (folds_lack_rows or self.setting.refit) if self.spec.refit is None else self.spec.refit
        )

    def _fits(self) -> list[Fit]:
        splits, seeds = self.setting.workload.folds.splits, self.spec.seeds
        whole = float(self.refit)
        shares: dict[int | None, float] = dict.fromkeys(splits, (1 - whole) / len(splits) / seeds)
        shares |= {None: whole / seeds} if whole else {}
        if self.setting.teaches:
            shares = dict.fromkeys(sorted(self.setting.teaches), 1 / seeds)
        caps = iter(self.spec.max_rounds or ())
        return [
            Fit(self, self.seed + extra, split, share, next(caps, None), target)
            for extra in range(seeds)
            for split, share in shares.items()
            for target in self.targets
        ]

    @property
    def targets(self) -> Sequence[int | None]:
        """Each of several gets its own fits, unless the model learns them all as classes."""
        task = self.setting.workload.target.task
        return (
            range(len(task.targets)) if task.targets and not is_recast(self.spec, task) else [None]
        )

    def refresh(self) -> None:
        """Looks up every fit whose key has become known."""
        for fit in self.fits:
            if fit.need == "folds" and self._settle_key(fit):
                self.look_up(fit)

    def _settle_key(self, fit: Fit) -> bool:
        folds = self.setting.workload.folds
        if fit.split is None and specs.stops_early(self.spec):
            peers = self._folds_of[fit.seed, fit.target]
            if any(peer.need in ("folds", "fit") for peer in peers):
                return False
            fit.rounds = self._refit_rounds(peers)
        ingredients = self.ingredients
        if fit.target is not None:
            own = self.setting.workload.target_fingerprints[fit.target]
            ingredients = ingredients | {"target": own}
        if fit.share and specs.sees_later_rows(self.spec):
            ingredients = ingredients | {"test": str(self.test)}
        if labels := self._pseudo_labels(fit):
            ingredients = ingredients | {"teacher": digest(labels.fingerprint, self.test)}
        if self.stops_blind:
            ingredients = ingredients | {"stopping": "blind"}
        if moved := specs.moved_seeds(self.spec, fit.seed - self.seed):
            ingredients = ingredients | {"other_seeds": digest(moved)}
        fit.base_key = keys.of_fit(ingredients, folds, fit.split, fit.seed, fit.rounds)
        return True

    def _pseudo_labels(self, fit: Fit) -> PseudoLabels | None:
        by_split = self.setting.pseudo_labels
        return by_split[fit.split].at_most(self.spec.max_rows) if by_split else None

    @cached_property
    def _folds_of(self) -> dict[tuple[int, int | None], list[Fit]]:
        found = defaultdict(list)
        for fit in (fit for fit in self.fits if fit.split is not None):
            found[fit.seed, fit.target].append(fit)
        return found

    def _refit_rounds(self, peers: list[Fit]) -> int:
        folds, counts = self.setting.workload.folds, [peer.about["rounds"] or 1 for peer in peers]
        if folds.times is None:
            return round(_REFIT_ROUNDS * sum(counts) / len(counts))
        # A period unlike those before it stops a fit too soon, so the longest fit is the guide.
        growth = len(folds.times) / len(folds.training(peers[-1].split))
        return round(_REFIT_ROUNDS * min(growth, 2) * max(counts))

    def look_up(self, fit: Fit) -> None:
        store, fit.need = self.setting.store, "fit"
        if (entry := store.entry(fit.key)) is None:
            return
        fit.about = entry.about
        is_loadable = bool(fit.share) and entry.about.get("python", PYTHON) == PYTHON
        has_model = is_loadable and store.has_model(fit.key)
        # `explain` needs the folds' models also where a refit predicts the test rows.
        if self.setting.keep_models and not (has_model if fit.share else store.has_model(fit.key)):
            return
        if not (self.test and fit.share) or store.test_values(fit.key, self.test) is not None:
            fit.need = None
        elif has_model and self.setting.may_load_models:
            fit.need = "test"

    def use_stopped_fits(self, at_least_seconds: float = 0) -> None:
        """Where a time limit has no room to do better, takes what an earlier one left."""
        for fit in self.fits:
            if fit.need == "fit" and fit.last_round is None:
                fit.last_round = self.setting.store.longest_cut(fit.base_key)
                if fit.last_round:
                    self.look_up(fit)
                    if fit.need == "fit" or fit.about["seconds"] < at_least_seconds:
                        fit.last_round, fit.need = None, "fit"
            self.refresh()

    @property
    def pending(self) -> list[Fit]:
        return [fit for fit in self.fits if fit.need]

    @property
    def needs_training(self) -> bool:
        return any(fit.need != "test" for fit in self.pending)

    @cached_property
    def size(self) -> Size:
        workload = self.setting.workload
        kinds, count = workload.features.dtypes[self.columns], workload.folds.count
        rows = max(len(workload.target) * max(count - 1, 1) // count, 1)
        categories = sum(kind.name == "category" for kind in kinds)
        return Size(rows, len(kinds), categories, self.task.width, False)

    @property
    def fitted_rows(self) -> int:
        return min(self.size.rows, self.spec.max_rows or self.size.rows)

    @property
    def predicted_rows(self) -> int:
        """Those that one fit holds out, and the test rows."""
        workload = self.setting.workload
        on_test = 0 if workload.test is None else len(workload.test)
        return len(workload.target) - self.size.rows + on_test

    @cached_property
    def memory(self) -> float:
        kinds = self.setting.workload.features.dtypes[self.columns]
        return footprint(self.spec, self.size, kinds, self.fitted_rows, self.predicted_rows)

    @cached_property
    def shared_recipes(self) -> str | None:
        """Equal for models whose fits have the same generated features."""
        return self.feature_key(self.fits[0])

    def feature_key(self, fit: Fit) -> str | None:
        if not self.recipes:
            return None
        steps = [step if specs.is_plain(step) else id(step) for step in self.spec.features]
        spec, rows = self.spec, (fit.split, self.spec.max_rows, bool(fit.share))
        wanted: tuple[Any, ...] = (
            *rows,
            fit.target,
            spec.task,
            spec.series and spec.series.changed(),
        )
        wanted += (labels.fingerprint,) if (labels := self._pseudo_labels(fit)) else ()
        return digest(steps, specs.columns_used(self.spec, self.columns), wanted)

    def job(self, fit: Fit, share_features: bool) -> Job:
        setting = self.setting
        return Job(
            specs.reseeded(self.spec, fit.seed - self.seed),
            self.columns,
            fit.split,
            fit.seed,
            setting.folder,
            fit.rounds,
            fit.last_round,
            predict_test=bool(fit.share),
            keep_model=setting.keep_models,
            model=setting.store.model_path(fit.key).read_bytes() if fit.need == "test" else None,
            feature_key=self.feature_key(fit) if share_features else None,
            target=fit.target,
            pseudo_labels=self._pseudo_labels(fit),
            stops_blind=self.stops_blind,
        )

    def record(self, fit: Fit, result: Result) -> None:
        """The held-out predictions are written last: they mark the entry as whole."""
        store = self.setting.store
        fit.last_round = result.cut_at or fit.last_round
        if result.model is not None:
            store.put_model(fit.key, result.model)
        if result.test is not None and self.test:
            store.put_test(fit.key, self.test, result.test)
        if result.held_out is not None:
            store.put(fit.key, result.held_out, result.about)
            fit.about = result.about
        fit.need = None
        self.refresh()

    def changes_since(self, before: StoredModel) -> list[str]:
        return [k for k, now in self.ingredients.items() if before.ingredients.get(k) != now]

    def stored(self) -> StoredModel:
        caps = [fit.last_round for fit in self.fits]
        update = {"max_rounds": caps if any(caps) else None, "refit": self.refit}
        return StoredModel(
            self.name,
            self.declared.model_copy(update=update).changed(),
            [StoredFit(fit.key, fit.split, fit.share, fit.target) for fit in self.fits],
            self.columns,
            self.ingredients,
            self.test,
            sum(fit.about["seconds"] for fit in self.fits),
            any(caps),
            self._details(),
        )

    def _details(self) -> dict[str, Any]:
        importance: Counter[str] = Counter()
        for fit in self.fits:
            importance.update(fit.about.get("importance", {}))
        return {
            "rounds": [fit.rounds or fit.about["rounds"] for fit in self.fits],
            "importance": {k: v / len(self.fits) for k, v in importance.most_common(30)},
            "coefficients": self._coefficients(),
        }

    def _coefficients(self) -> dict[str, Any] | None:
        """By class, or by target."""
        last = [fit.about.get("coefficients") for fit in self.fits[-len(self.targets) :]]
        if len(last) == 1:
            return last[0]
        named = zip(self.setting.workload.target.task.targets, last, strict=True)
        return {name: own[""] for name, own in named if own}

    def held_out(self, split: int) -> Array | None:
        """The mean over its seeds, for a split whose fits are all stored."""
        fits = [fit for fit in self.fits if fit.split == split]
        entries = [self.setting.store.entry(fit.key) for fit in fits if not fit.need]
        if len(values := [entry.values for entry in entries if entry]) < len(fits):
            return None
        return weighted_total([1 / self.spec.seeds] * len(fits), values, [f.target for f in fits])

    def held_out_of(self, splits: Iterable[int]) -> Array:
        """Those of several splits, one after another."""
        parts = list(map(self.held_out, splits))
        if any(own is None for own in parts):
            raise RunError(f"The store lost a fit of {self.name} during the run. Run again.")
        return np.concatenate([own for own in parts if own is not None])
