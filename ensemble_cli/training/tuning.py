"""A study as a source for the scheduler."""

import time
from collections.abc import Callable, Iterator

from ensemble_cli.training.plan import Fit, Plan
from ensemble_cli.training.scheduler import Outcome, Scheduler, Source
from ensemble_cli.training.study import Study, Trial


class Tuning(Source):
    """Earlier trials go first. Nothing is begun after `turn`, and at `end` all is dropped."""

    def __init__(self, study: Study, turn: Callable[[], float], end: Callable[[], float]) -> None:
        self.study, self.turn, self.end = study, turn, end
        self.ended: list[Trial] = []
        self.is_late = False

    @property
    def waiting(self) -> int:
        return 0 if self.is_late else len(self.study.open) + len(self.ended)

    def ask(self, work: Scheduler) -> list[Plan]:
        self.ended += self.study.advance()
        waiting = (trial.plan for trial in self.study.open if self.fits(trial.plan, work))
        return [] if self.is_late else [*filter(None, [next(waiting, None)])]

    def fits(self, plan: Plan, work: Scheduler) -> list[Fit]:
        missing = self.study.missing(self._trial(plan))
        return [fit for fit in missing if not fit.started and fit not in work.queue]

    def is_done(self, plan: Plan) -> bool:
        return False  # even with all its fits stored, a trial may be one that is pruned

    def tell(self, outcome: Outcome) -> None:
        if outcome.status == "failed":
            self._trial(outcome.plan).state = "failed"

    def given_up(self, work: Scheduler) -> Iterator[Outcome]:
        ended, self.ended = [*self.ended, *self.study.advance()], []
        yield from (outcome_of(trial) for trial in ended)
        self.is_late = time.monotonic() > self.turn()
        if time.monotonic() > self.end():
            for trial in self.study.open:
                for fit in trial.plan.pending:
                    fit.started = 0  # it may be started again, if others leave time
                yield Outcome(trial.plan, "skipped")

    def seconds_left(self, work: Scheduler) -> float:
        ran = [trial for trial in self.study.trials if trial.state != "open"]
        ran = [trial for trial in ran if any(fit.started for fit in trial.plan.fits)]
        now, left = time.monotonic(), self.study.left
        return max(min((now - work.began) / max(len(ran), 1) * left, self.turn() - now), 0)

    def _trial(self, plan: Plan) -> Trial:
        return next(trial for trial in reversed(self.study.trials) if trial.plan is plan)


def outcome_of(trial: Trial) -> Outcome:
    return Outcome(trial.plan, "done" if trial.state == "done" else "pruned")
