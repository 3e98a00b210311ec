"""When time is short, built-in members are tried on a first fold, and the best of them go on."""

import math
from collections.abc import Callable, Collection, Iterator

from ensemble_cli.training.evidence import Evidence, trial_fits
from ensemble_cli.training.plan import Fit, Plan
from ensemble_cli.training.scheduler import Outcome, Scheduler
from ensemble_cli.training.sources import TimeBudget, is_worth_starting

_TRYING = 0.4  # of the time that was free, after which whatever helps goes on before more trials
_MOST_TRYING = 0.45  # of all the time; what is left after that is better spent on seeds
_LEAST_TIME = 15  # core-seconds; in fewer, loading libraries blurs what a trial costs
_SURE_GAIN, _LEAST_GAIN = 0.1, 0.0005  # shares of the blend's squared error
_CHEAP = 0.025  # of all the time; to lose such a member by chance costs more than a trial saves
_MARGIN = 1.4  # on the cost of the member that is to go on


class Trials(TimeBudget):
    """`plans` include the finished ones, and `optional` names those that may be given up.

    If it `is_searched`, a search could use the time, so that always counts as short. `rivals` are
    the finished members of its earlier rounds.
    """

    def __init__(
        self,
        plans: list[Plan],
        end: Callable[[int], float],
        finished: int,
        optional: Collection[str],
        is_searched: bool,
        rivals: Collection[Plan],
    ) -> None:
        super().__init__([plan for plan in plans if plan.pending], end, finished)
        triable = [plan for plan in self.plans if plan.name in optional and trial_fits(plan)]
        self.untried = {plan: place for place, plan in enumerate(triable, 1)}
        self.kept = [*rivals, *(plan for plan in plans if not plan.pending)]
        self.is_searched, self.is_first_round = is_searched, not rivals
        self.tried: list[Plan] = []  # also those whose trial is still running
        self.evidence = Evidence()

    @property
    def waiting(self) -> int:
        return len(self.plans) + len(self.tried)

    def ask(self, work: Scheduler) -> list[Plan]:
        self._put_in_order(work)
        plan = self._next_to_finish(work)
        if self._should_wait(plan, work):
            return []
        if plan:
            self.tried.remove(plan)
            self.deferred.add(plan)  # so it may take all the time that is left
            self.plans.insert(0, plan)
        elif self.kept and self._spent(work) > _MOST_TRYING * self.whole(work):
            self.refused += [plan for plan in self.plans if plan in self.untried]
            self.plans = [plan for plan in self.plans if plan not in self.untried]
        return super().ask(work)

    def sharing(self, plan: Plan, work: Scheduler) -> int:
        return 1 if self._gets_a_trial(plan, work) else super().sharing(plan, work)

    def fits(self, plan: Plan, work: Scheduler) -> list[Fit]:
        is_on_trial = self._gets_a_trial(plan, work)
        (self.tried if is_on_trial else self.kept).append(plan)
        self.untried.pop(plan, None)
        return [fit for fit in trial_fits(plan) if fit.need] if is_on_trial else plan.pending

    def _put_in_order(self, work: Scheduler) -> None:
        """After the user's own, by promise, cost and place. Those that are too costly come last."""
        started = self.kept + self.tried
        if not (started and self._is_short(work)):
            return
        untried = [plan for plan in self.plans if plan in self.untried]
        worth = {
            plan: promise / self.untried[plan] / work.estimates.cost(plan) ** 0.5
            for plan, promise in zip(untried, self.evidence.promises(untried, started), strict=True)
            if self._can_outlast_a_trial(plan, work)
        }
        last = {*self.untried, *self.deferred}
        self.plans.sort(key=lambda plan: -worth.get(plan, 0 if plan in last else math.inf))

    def _gets_a_trial(self, plan: Plan, work: Scheduler) -> bool:
        is_triable = plan in self.untried and self.whole(work) >= _LEAST_TIME
        is_cheap = self.is_first_round and work.estimates.cost(plan) < _CHEAP * self.whole(work)
        is_triable = is_triable and not is_cheap
        return is_triable and self._can_outlast_a_trial(plan, work) and self._is_short(work, plan)

    def _can_outlast_a_trial(self, plan: Plan, work: Scheduler) -> bool:
        trial, slots = len(plan.targets), work.pool.slots
        turns = math.ceil(trial / slots) + math.ceil((len(plan.pending) - trial) / slots)
        needed = turns * work.pool.slots * work.estimates.seconds(plan)
        return is_worth_starting(plan, needed, self.room(work))

    def _is_short(self, work: Scheduler, *more: Plan) -> bool:
        if self.is_searched:
            return True
        plans = {*self.plans, *self.tried, *more}
        return len(plans) > 1 and sum(work.estimates.cost(plan) for plan in plans) > self.room(work)

    def _judged(self, work: Scheduler) -> list[Plan]:
        busy = {fit.plan for fit in (*work.queue, *work.running.values())}
        return self.evidence.known(plan for plan in self.tried if plan not in busy)

    def _next_to_finish(self, work: Scheduler) -> Plan | None:
        """None, if it is better to try another first."""
        if not (judged := self._judged(work)):
            return None
        if not (self.plans or self._is_short(work)):
            return judged[0]
        best, gain = self._best(judged, work)
        return best if best and (gain > _SURE_GAIN or self._has_tried_enough(best, work)) else None

    def _best(self, judged: list[Plan], work: Scheduler) -> tuple[Plan | None, float]:
        """With its gain, of those that there is still time for."""
        room = self.room(work)
        able = [plan for plan in judged if is_worth_starting(plan, work.estimates.cost(plan), room)]
        if not (kept := self.evidence.known(self.kept)):
            needed = [] if self.kept else [min(judged, key=lambda plan: work.estimates.cost(plan))]
            return min(able or needed, key=self.evidence.error, default=None), 0
        gains = {plan: self.evidence.gain(plan, kept) for plan in able}
        useful = [plan for plan in able if gains[plan] > _LEAST_GAIN]
        # By the root of the cost, or cheap small gains would crowd out a large one.
        best = max(
            useful, key=lambda plan: gains[plan] / work.estimates.cost(plan) ** 0.5, default=None
        )
        return best, gains[best] if best else 0

    def _has_tried_enough(self, best: Plan, work: Scheduler) -> bool:
        if not (self.plans and self._gets_a_trial(self.plans[0], work)):
            return True
        room, spent = self.room(work), self._spent(work)
        left = room - _trial_cost(self.plans[0], work)
        return spent > _TRYING * (spent + room) or left < _MARGIN * work.estimates.cost(best)

    def _should_wait(self, chosen: Plan | None, work: Scheduler) -> bool:
        """For a running trial, if the next step would leave its member no time to go on."""
        running = set(self.tried).intersection(fit.plan for fit in work.running.values())
        if not (running and self._judged(work) and (chosen or self.plans)):
            return False
        step = work.estimates.cost(chosen) if chosen else _trial_cost(self.plans[0], work)
        rests = (work.estimates.cost(plan) - work.estimates.seconds(plan) for plan in running)
        room = self.room(work)
        return any(room - step < rest < room for rest in rests)

    def _spent(self, work: Scheduler) -> float:
        """On the trials of those that have not gone on, also those that are still running."""
        fits = (fit for plan in self.tried for fit in plan.fits if fit.started)
        return sum(f.about.get("seconds") or work.estimates.seconds(f.plan) for f in fits)

    def tell(self, outcome: Outcome) -> None:
        super().tell(outcome)
        self.tried = [plan for plan in self.tried if plan is not outcome.plan]
        if outcome.status != "done":
            self.kept = [plan for plan in self.kept if plan is not outcome.plan]

    def given_up(self, work: Scheduler) -> Iterator[Outcome]:
        is_idle = not (self.plans or work.running or work.queue or self._next_to_finish(work))
        if is_idle or (self.finished and not self.seconds_left(work)):
            why = "others gained more on a first fold, and time was short"
            yield from [Outcome(plan, "skipped", why) for plan in self.tried]
        yield from super().given_up(work)


def _trial_cost(plan: Plan, work: Scheduler) -> float:
    """While it holds one core, another member's folds may need one more turn on all of them."""
    return work.estimates.seconds(plan) * max(len(trial_fits(plan)), min(work.pool.slots, 2))
