"""Builds one ensemble. Whatever it learns, each fold is predicted by a copy that never saw it."""

from collections.abc import Callable
from copy import copy as shallow_copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from ensemble_cli.core import combine
from ensemble_cli.core.calibration import learn_calibration
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.core.task import Array, Task
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.ensemble.fitted_rule import FittedRule, RuleByTarget, apply_rule, calibrate
from ensemble_cli.ensemble.graph import RuleNode
from ensemble_cli.ensemble.members import Member
from ensemble_cli.ensemble.other_folds import flatters
from ensemble_cli.metrics import Metric
from ensemble_cli.rules import cuts
from ensemble_cli.rules.adjusting import learn_adjustment
from ensemble_cli.rules.base import State, TrainingRows

# Past these, a rule learns from an even sample of its rows. It is still applied to all of them.
_LEARNING_CELLS = 50_000_000
_SINGLE_PRECISION_CELLS = 4_000_000

Values = tuple[Array, Array | None]  # out of fold, and on the test rows


class Blender:
    def __init__(self, workload: Workload, metric: Metric) -> None:
        self.target, self.metric = workload.scored, metric
        self.folds = workload.folds.for_blending()
        self.pairs = list(self.folds.pairs())

    @cached_property
    def each(self) -> list["Blender"]:
        """One for each of several targets."""
        blenders = [shallow_copy(self) for _ in self.target.task.targets]
        for blender, target in zip(blenders, self.target.each, strict=False):
            blender.target, blender.each = target, []
        return blenders

    def _by_target(
        self, inputs: list[Predictions], build: Callable[[int, list[Predictions]], Member]
    ) -> Member:
        columns = ([made.column(at) for made in inputs] for at in range(len(self.each)))
        return _side_by_side([build(at, own) for at, own in enumerate(columns)])

    def build(self, node: RuleNode, inputs: list[Predictions]) -> Member:
        if self.each:
            return self._by_target(inputs, lambda at, own: self.each[at].build(node, own))
        rule, values = _unfitted(node, inputs), [made.oof for made in inputs]
        state, copies = self._learn(node, rule.thresholds, values)
        rule, on_test = replace(rule, state=state), {made.name: made.test for made in inputs}
        test = None if any(own is None for own in on_test.values()) else rule.combined(on_test)
        member = self.finish(node, inputs, (self._apply(rule, values, copies), test), rule)
        return replace(member, copies=copies)

    def finish(
        self, node: RuleNode, inputs: list[Predictions], values: Values, rule: FittedRule | None
    ) -> Member:
        """Adds the calibration and the cuts. A stack brings values, and no `rule`."""
        (oof, test), rule = values, rule or _unfitted(node, inputs)
        if self.each:
            columns = [
                (oof[:, [at]], None if test is None else test[:, [at]])
                for at in range(oof.shape[1])
            ]
            return self._by_target(
                inputs, lambda at, own: self.each[at].finish(node, own, columns[at], None)
            )
        other_folds = any(made.other_folds for made in inputs)
        made = Predictions(node.name, oof, None, node.output, "ensemble", "", other_folds)
        made = replace(made, flatters=flatters(node.spec, inputs))
        if node.spec.calibrate:
            calibration, oof = (
                self._adjustment(oof) if made.output == "value" else self._calibration(oof)
            )
            rule, made = replace(rule, calibration=calibration), replace(made, oof=oof)
        if (threshold := node.spec.threshold) is not None:
            rule = replace(rule, cuts={"threshold": np.array(threshold)})
            made = replace(made, threshold=threshold)
        elif self.metric.needs == "label" and made.output != "label":
            tuned, labels = self._cuts(made)
            rule, made = replace(rule, cuts=tuned), replace(made, oof_labels=labels)
        if test is not None:
            test = rule.calibrated(test)
            made = replace(made, test=test, test_labels=rule.labels(test) if rule.cuts else None)
        return Member(node, made, rule=rule)

    def _cross_fit(self, learn: Callable[[Array], State]) -> tuple[State, list[State]]:
        """The copy that learnt on all rows, and each fold's. The first period has no past."""
        parts = [np.arange(len(self.target)), *(train for train, _ in self.pairs)]
        with threadpool_limits(1):  # also makes the result the same whatever --jobs is
            whole, *copies = in_threads(
                lambda rows: learn(rows) if self.target.weights[rows].any() else {}, parts
            )
        return whole, copies

    def _assemble(self, predict: Callable[[Array, State], Array], copies: list[State]) -> Array:
        held_out = [rows for _, rows in self.pairs]
        pieces = in_threads(lambda pair: predict(*pair), zip(held_out, copies, strict=True))
        whole = np.empty((len(self.target), *pieces[0].shape[1:]), pieces[0].dtype)
        whole[np.concatenate(held_out)] = np.concatenate(pieces)
        return whole

    def _learn(
        self, node: RuleNode, thresholds: Array, values: list[Array]
    ) -> tuple[State, list[State]]:
        spec, rule = node.spec, node.rule
        fixed = rule.fixed(values)
        unlearnt = rule.unlearnt(spec, len(values)) | fixed
        if not rule.learns(spec):
            return unlearnt, [unlearnt] * len(self.pairs)
        cells = len(values) * values[0].size
        if cells > _SINGLE_PRECISION_CELLS and not self.target.task.is_regression:
            values = [member.astype(np.float32, copy=False) for member in values]

        def learn(rows: Array) -> State:
            rows = rows[:: cells // _LEARNING_CELLS + 1]
            target = self.target.take(rows)
            training = TrainingRows(values, thresholds, rows, target, self.metric, spec)
            return rule.fit(training) | fixed

        whole, copies = self._cross_fit(learn)
        return whole, [copy or ({} if rule.learn else unlearnt) for copy in copies]

    def _apply(self, rule: FittedRule, values: list[Array], copies: list[State]) -> Array:
        """Out-of-fold values. Where there was nothing to learn from, the plain mean stands in."""

        def predict(rows: Array, copy: State) -> Array:
            name, state = (rule.rule, copy) if copy else ("mean", {"weights": np.ones(len(values))})
            return apply_rule(name, state, values, rule.thresholds, rows)

        return self._assemble(predict, copies)

    def _calibration(self, oof: Array) -> tuple[State, Array]:
        on_logits = oof.min() >= 0 and oof.max() <= 1
        scores = combine.logits(oof) if on_logits else oof

        def learn(rows: Array) -> State:
            line = learn_calibration(scores[rows], self.target.take(rows))
            return {"line": line, "on_logits": np.array(on_logits)}

        whole, copies = self._cross_fit(learn)
        return whole, self._assemble(lambda rows, own: calibrate(oof[rows], own), copies)

    def _adjustment(self, oof: Array) -> tuple[State, Array]:
        may_move = self.folds.times is None
        whole, copies = self._cross_fit(
            lambda rows: learn_adjustment(oof[rows], self.target.take(rows), self.metric, may_move)
        )
        return whole, self._assemble(
            lambda rows, own: calibrate(oof[rows], own) if own else oof[rows], copies
        )

    def _cuts(self, made: Predictions) -> tuple[State, Array]:
        oof, scores = made.oof, made.output == "score"
        whole, copies = self._cross_fit(
            lambda rows: cuts.tune(oof[rows], self.target.take(rows), self.metric, scores)
        )
        return whole, self._assemble(lambda rows, copy: cuts.decide(oof[rows], copy), copies)


def _side_by_side(parts: list[Member]) -> Member:
    made, task = [part.predictions for part in parts], Task("binary")
    whole = replace(made[0], oof=np.hstack([own.oof for own in made]))
    if whole.test is not None:
        whole = replace(whole, test=np.hstack([np.asarray(own.test) for own in made]))
    if whole.oof_labels is not None:
        whole = replace(whole, oof_labels=np.column_stack([m.decided_oof(task) for m in made]))
    if whole.oof_labels is not None and whole.test is not None:
        whole = replace(whole, test_labels=np.column_stack([m.decided_test(task) for m in made]))
    rule = RuleByTarget.of([part.rule for part in parts if part.rule])
    return Member(parts[0].node, whole, rule=rule, parts=parts)


def _unfitted(node: RuleNode, inputs: list[Predictions]) -> FittedRule:
    thresholds, spec = np.array([made.threshold for made in inputs]), node.spec
    names, kinds = list(node.inputs), list(map(str, spec.inputs))
    return FittedRule(node.name, spec.rule, names, node.output, thresholds, meta_inputs=kinds)
