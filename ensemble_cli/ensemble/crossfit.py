"""Builds one ensemble. Whatever it learns, each fold is predicted by a copy that never saw it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from ensemble_cli.core import combine
from ensemble_cli.core.calibration import learn_calibration
from ensemble_cli.core.parallel import in_threads
from ensemble_cli.core.predictions import Predictions
from ensemble_cli.dataset.dataset import Workload
from ensemble_cli.ensemble.fitted import Fitted, apply_rule, calibrate
from ensemble_cli.ensemble.lineup import Ensemble
from ensemble_cli.ensemble.stack import MetaTrainer, Nested, Stack
from ensemble_cli.metrics import Metric
from ensemble_cli.rules import RULES, cuts
from ensemble_cli.rules.base import State, TrainingRows
from ensemble_cli.task import Array

# Past these, a rule learns from an even sample of its rows. It is still applied to all of them.
_LEARNING_CELLS = 50_000_000
_SINGLE_PRECISION_CELLS = 4_000_000


@dataclass
class Blend:
    fitted: Fitted
    predictions: Predictions
    copies: list[State] = field(default_factory=list)  # one for each fold; empty if it had no past


class Blender:
    def __init__(
        self, workload: Workload, metric: Metric, train_meta: MetaTrainer, nested: dict[str, Nested]
    ) -> None:
        self.nested = nested
        self.workload, self.metric, self.train_meta = workload, metric, train_meta
        self.target, self.folds = workload.scored, workload.folds.for_blending()
        self.pairs = list(self.folds.pairs())

    def build(self, ensemble: Ensemble, members: list[Predictions]) -> Blend:
        started = time.monotonic()
        fitted = Fitted(ensemble, np.array([member.threshold for member in members]))
        copies: list[State] = []
        if RULES[ensemble.spec.rule].apply is None:
            stack = Stack(ensemble, members, self.workload, self.train_meta)
            fitted.meta, oof, test = stack.train(self.nested)
        else:
            fitted.state, copies = self._learn(fitted, members)
            oof, test = self.apply(fitted, members, copies), self._on_test(fitted, members)
        other_folds = any(member.other_folds for member in members)
        made = Predictions(ensemble.name, oof, test, ensemble.output, "ensemble", "", other_folds)
        if ensemble.spec.calibrate:
            made = self._calibrated(fitted, made)
        made = replace(self._decided(fitted, made), seconds=time.monotonic() - started)
        return Blend(fitted, made, copies)

    def _cross_fit(self, learn: Callable[[Array], State]) -> tuple[State, list[State]]:
        """The copy that learnt on all rows, and each fold's. The first period has no past."""
        lessons = [np.arange(len(self.target)), *(train for train, _ in self.pairs)]
        with threadpool_limits(1):  # also makes the result the same whatever --jobs is
            whole, *copies = in_threads(lambda rows: learn(rows) if len(rows) else {}, lessons)
        return whole, copies

    def _assemble(self, predict: Callable[[Array, State], Array], copies: list[State]) -> Array:
        held_out = [rows for _, rows in self.pairs]
        pieces = in_threads(lambda pair: predict(*pair), zip(held_out, copies, strict=True))
        whole = np.empty((len(self.target), *pieces[0].shape[1:]), pieces[0].dtype)
        whole[np.concatenate(held_out)] = np.concatenate(pieces)
        return whole

    def _learn(self, fitted: Fitted, members: list[Predictions]) -> tuple[State, list[State]]:
        spec, values = fitted.ensemble.spec, [member.oof for member in members]
        rule = RULES[spec.rule]
        fixed = rule.fixed(values)
        unlearnt = rule.unlearnt(spec, len(members)) | fixed
        if not rule.learns(spec):
            return unlearnt, [unlearnt] * len(self.pairs)
        cells = len(values) * values[0].size
        if cells > _SINGLE_PRECISION_CELLS and not self.target.task.is_regression:
            values = [member.astype(np.float32, copy=False) for member in values]

        def learn(rows: Array) -> State:
            rows = rows[:: cells // _LEARNING_CELLS + 1]
            target = self.target.take(rows)
            training = TrainingRows(values, fitted.thresholds, rows, target, self.metric, spec)
            return rule.fit(training) | fixed

        whole, copies = self._cross_fit(learn)
        return whole, [copy or ({} if rule.learn else unlearnt) for copy in copies]

    def apply(self, fitted: Fitted, members: list[Predictions], copies: list[State]) -> Array:
        """Out-of-fold values. Where there was nothing to learn from, the plain mean stands in."""
        values, equal = [member.oof for member in members], {"weights": np.ones(len(members))}

        def predict(rows: Array, copy: State) -> Array:
            rule = fitted.ensemble.spec.rule if copy else "mean"
            return apply_rule(rule, copy or equal, values, fitted.thresholds, rows)

        return self._assemble(predict, copies)

    def _on_test(self, fitted: Fitted, members: list[Predictions]) -> Array | None:
        values = [member.test for member in members if member.test is not None]
        if len(values) < len(members):
            return None
        return apply_rule(fitted.ensemble.spec.rule, fitted.state, values, fitted.thresholds)

    def _calibrated(self, fitted: Fitted, made: Predictions) -> Predictions:
        on_logits = made.oof.min() >= 0 and made.oof.max() <= 1
        scores = combine.logits(made.oof) if on_logits else made.oof

        def learn(rows: Array) -> State:
            line = learn_calibration(scores[rows], self.target.take(rows))
            return {"line": line, "on_logits": np.array(on_logits)}

        fitted.calibration, copies = self._cross_fit(learn)
        oof = self._assemble(lambda rows, copy: calibrate(made.oof[rows], copy), copies)
        test = None if made.test is None else calibrate(made.test, fitted.calibration)
        return replace(made, oof=oof, test=test)

    def _decided(self, fitted: Fitted, made: Predictions) -> Predictions:
        if (threshold := fitted.ensemble.spec.threshold) is not None:
            fitted.cuts = {"threshold": np.array(threshold)}
            return replace(made, threshold=threshold)
        if self.metric.needs != "label" or made.output == "label":
            return made
        scores = made.output == "score"
        fitted.cuts, copies = self._cross_fit(
            lambda rows: cuts.tune(made.oof[rows], self.target.take(rows), self.metric, scores)
        )
        return replace(
            made,
            oof_labels=self._assemble(lambda rows, copy: cuts.decide(made.oof[rows], copy), copies),
            test_labels=None if made.test is None else cuts.decide(made.test, fitted.cuts),
        )
