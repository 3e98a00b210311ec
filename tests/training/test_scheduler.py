"""A source that chooses each model from the results so far, as a search does."""

from contextlib import closing
from pathlib import Path

import numpy as np
from models.test_model_contract import workload_of

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.events import Listener
from ensemble_cli.store.fits import Store
from ensemble_cli.training.plan import Setting
from ensemble_cli.training.scheduler import Scheduler, Source
from ensemble_cli.training.trainer import Trainer


class Descent(Source):
    """Divides the penalty by ten for as long as that gains a hundredth."""

    def __init__(self, trainer):
        self.trainer, self.next, self.errors = trainer, 1e4, []

    @property
    def waiting(self):
        return int(self.next is not None)

    def ask(self, work):
        alpha, self.next = self.next, None
        spec = ModelSpec(type="ridge", params={"alpha": alpha})
        return [self.trainer.plan(str(alpha), spec)] if alpha else []

    def tell(self, outcome):
        store, workload = outcome.plan.setting.store, outcome.plan.setting.workload
        oof = outcome.plan.stored().oof(store, workload.folds, 1)[:, 0]
        self.errors.append(np.mean((oof - workload.target.y) ** 2))
        if len(self.errors) < 2 or self.errors[-1] < 0.99 * self.errors[-2]:
            self.next = outcome.plan.spec.params["alpha"] / 10


def test_a_search_is_asked_and_told_and_resumes_from_the_store(work):
    setting = Setting(workload_of("regression"), Store(Path("store")), Path(), 0, False)
    with closing(Trainer(setting, Listener())) as trainer:
        for _ in range(2):
            source = Descent(trainer)
            tried = list(Scheduler(trainer.pool, Listener(), trainer.estimates, source).run())
            assert [outcome.plan.name for outcome in tried[:3]] == ["10000.0", "1000.0", "100.0"]
            assert len(work.jobs) == 3 * len(tried) == 3 * len(source.errors)
