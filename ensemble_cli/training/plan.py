"""The fits that one model consists of, and which of them the store lacks."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.files import digest
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.models import specs
from ensemble_cli.models.costs import Size
from ensemble_cli.store.fits import Store, cut_key
from ensemble_cli.store.members import Member, Part
from ensemble_cli.training import keys
from ensemble_cli.training.footprint import footprint
from ensemble_cli.training.job import Job, Result

_REFIT_ROUNDS = 1.1  # more rows support more rounds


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


@dataclass
class Slot:
    seed: int
    split: int | None
    share: float
    last_round: int | None
    base_key: str = ""
    rounds: int | None = None
    need: Literal["folds", "fit", "test", None] = "folds"
    about: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return cut_key(self.base_key, self.last_round)


class Plan:
    def __init__(self, name: str, spec: ModelSpec, setting: Setting) -> None:
        self.name, self.declared, self.setting = name, spec, setting
        self.spec, self.seed = specs.settled(spec, setting.seed)
        self.wants_gpu = specs.innermost(self.spec).device == "cuda"
        self.threads = specs.fixed_threads(self.spec, setting.workload.target.task)
        self.columns = spec.columns or list(setting.workload.features.columns)
        self.ingredients = keys.ingredients(
            self.spec, self.columns, self.seed, setting.workload, setting.folder
        )
        self.test = keys.of_test(setting.workload, self.columns)
        self.slots = self._slots()
        self.refresh()

    @property
    def recipes(self) -> list[Any]:
        return specs.recipes(self.spec)

    @property
    def refit(self) -> bool:
        by_time = self.setting.workload.folds.times is not None
        return (by_time or self.setting.refit) if self.spec.refit is None else self.spec.refit

    def _slots(self) -> list[Slot]:
        splits, seeds = self.setting.workload.folds.splits, self.spec.seeds
        whole = float(self.refit)
        shares: dict[int | None, float] = dict.fromkeys(splits, (1 - whole) / len(splits) / seeds)
        shares |= {None: whole / seeds} if whole else {}
        caps = iter(self.spec.max_rounds or ())
        return [
            Slot(self.seed + extra, split, share, next(caps, None))
            for extra in range(seeds)
            for split, share in shares.items()
        ]

    def refresh(self) -> None:
        """Looks up every fit whose key has become known."""
        for slot in self.slots:
            if slot.need == "folds" and self._settle_key(slot):
                self.look_up(slot)

    def _settle_key(self, slot: Slot) -> bool:
        folds = self.setting.workload.folds
        if slot.split is None and specs.stops_early(self.spec):
            peers = [s for s in self.slots if s.seed == slot.seed and s.split is not None]
            if any(peer.need in ("folds", "fit") for peer in peers):
                return False
            slot.rounds = self._refit_rounds(peers)
        ingredients = self.ingredients
        if moved := specs.moved_seeds(self.spec, slot.seed - self.seed):
            ingredients = ingredients | {"its other seeds": digest(moved)}
        slot.base_key = keys.of_fit(ingredients, folds, slot.split, slot.seed, slot.rounds)
        return True

    def _refit_rounds(self, peers: list[Slot]) -> int:
        folds, counts = self.setting.workload.folds, [peer.about["rounds"] or 1 for peer in peers]
        if folds.times is None:
            return round(_REFIT_ROUNDS * sum(counts) / len(counts))
        # A period unlike those before it stops a fit too soon, so the longest fit is the guide.
        growth = len(folds.times) / len(folds.training(peers[-1].split))
        return round(_REFIT_ROUNDS * min(growth, 2) * max(counts))

    def look_up(self, slot: Slot) -> None:
        store, slot.need = self.setting.store, "fit"
        if (entry := store.entry(slot.key)) is None:
            return
        slot.about = entry.about
        has_model = bool(slot.share) and store.has_model(slot.key)
        if self.setting.keep_models and slot.share and not has_model:
            return
        if not (self.test and slot.share) or store.test_values(slot.key, self.test) is not None:
            slot.need = None
        elif has_model and self.setting.may_load_models:
            slot.need = "test"

    def use_stopped_fits(self, at_least_seconds: float = 0) -> None:
        """Where a time limit has no room to do better, takes what an earlier one left."""
        for slot in self.slots:
            if slot.need == "fit" and slot.last_round is None:
                slot.last_round = self.setting.store.longest_cut(slot.base_key)
                if slot.last_round:
                    self.look_up(slot)
                    if slot.need == "fit" or slot.about["seconds"] < at_least_seconds:
                        slot.last_round, slot.need = None, "fit"
            self.refresh()

    @property
    def pending(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.need]

    @property
    def needs_training(self) -> bool:
        return any(slot.need != "test" for slot in self.pending)

    @cached_property
    def size(self) -> Size:
        workload = self.setting.workload
        kinds, count = workload.features.dtypes[self.columns], workload.folds.count
        rows = max(len(workload.target) * max(count - 1, 1) // count, 1)
        categories = sum(kind.name == "category" for kind in kinds)
        return Size(rows, len(kinds), categories, workload.target.task.width, False)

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

    def feature_key(self, slot: Slot) -> str | None:
        if not self.recipes or not all(isinstance(step, str) for step in self.recipes):
            return None
        wanted = (slot.split, self.spec.max_rows, bool(slot.share))
        return digest(self.spec.features, specs.columns_used(self.spec, self.columns), wanted)

    def job(self, slot: Slot, share_features: bool) -> Job:
        setting = self.setting
        return Job(
            specs.reseeded(self.spec, slot.seed - self.seed),
            self.columns,
            slot.split,
            slot.seed,
            setting.folder,
            slot.rounds,
            slot.last_round,
            predict_test=bool(slot.share),
            keep_model=setting.keep_models,
            model=setting.store.model_path(slot.key).read_bytes() if slot.need == "test" else None,
            feature_key=self.feature_key(slot) if share_features else None,
        )

    def record(self, slot: Slot, result: Result) -> None:
        """The held-out predictions are written last: they mark the entry as whole."""
        store = self.setting.store
        slot.last_round = result.cut_at or slot.last_round
        if result.model is not None:
            store.put_model(slot.key, result.model)
        if result.test is not None and self.test:
            store.put_test(slot.key, self.test, result.test)
        if result.held_out is not None:
            store.put(slot.key, result.held_out, result.about)
            slot.about = result.about
        slot.need = None
        self.refresh()

    def member(self) -> Member:
        caps = [slot.last_round for slot in self.slots]
        update = {"max_rounds": caps if any(caps) else None, "refit": self.refit}
        return Member(
            self.name,
            self.declared.model_copy(update=update).changed(),
            [Part(slot.key, slot.split, slot.share) for slot in self.slots],
            self.columns,
            self.ingredients,
            self.test,
            sum(slot.about["seconds"] for slot in self.slots),
            any(caps),
            self._details(),
        )

    def _details(self) -> dict[str, Any]:
        importance: Counter[str] = Counter()
        for slot in self.slots:
            importance.update(slot.about.get("importance", {}))
        return {
            "rounds": [slot.rounds or slot.about["rounds"] for slot in self.slots],
            "importance": {k: v / len(self.slots) for k, v in importance.most_common(30)},
            "coefficients": self.slots[-1].about.get("coefficients"),
        }
