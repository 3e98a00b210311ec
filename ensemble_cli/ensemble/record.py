"""run.json and ensemble.npz: what was run, and all that is needed to use it again."""

import platform
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli import usercode
from ensemble_cli.config.project import Project
from ensemble_cli.config.schema import is_frame
from ensemble_cli.core.events import Stopwatch
from ensemble_cli.core.files import digest
from ensemble_cli.core.predictions import Expected
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.submissions import Format
from ensemble_cli.ensemble import kept
from ensemble_cli.ensemble.choice import Verdict
from ensemble_cli.ensemble.fitted import needed
from ensemble_cli.ensemble.fitted_rule import FittedRule, RuleByTarget
from ensemble_cli.ensemble.graph import RuleNode
from ensemble_cli.ensemble.members import Member, Members
from ensemble_cli.ensemble.restoring import arrays_of, outline, rules_of
from ensemble_cli.ensemble.result import Blended, RunResult, weights_table
from ensemble_cli.ensemble.submitted import Submitted
from ensemble_cli.metrics import Metric
from ensemble_cli.models import specs
from ensemble_cli.rules import RULES
from ensemble_cli.rules.base import State
from ensemble_cli.store import FORMAT
from ensemble_cli.store.fits import Store
from ensemble_cli.store.history import Run
from ensemble_cli.tables.table import text_digest
from ensemble_cli.training.keys import LIBRARIES, TRAINING_VERSION


def versions() -> dict[str, str]:
    libraries = {name: usercode.library_version(name) for name in ("ensemble-cli", *LIBRARIES)}
    return {"python": platform.python_version(), **libraries}


def plain(value: Any) -> Any:
    """Settings as JSON and YAML can hold them; an object is shown as its text."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_frame(value):
        return "<DataFrame>"
    return value if value is None or type(value) in (str, int, float, bool) else str(value)


def identities(
    project: Project, dataset: Dataset, models: Members, nested: list[str], blended: bool
) -> dict[str, str]:
    """Digests of everything that the outputs depend on, so that a rerun can leave them be."""
    config = project.config
    members = [(m.name, m.identity, m.threshold) for m in models.predictions]
    names = (*dataset.targets, dataset.train.id_name, dataset.test and dataset.test.id_name)
    meta = digest(members, dataset.fingerprints, names, dataset.train.file_rows, config.meta_format)
    rows = dataset.submission_rows
    order = rows and (
        [text_digest(ids) for ids in (rows.ids, *rows.more_ids.values())],
        None if isinstance(rows.order, slice) else digest(rows.order),
    )
    stacks = [e for e in (config.ensembles or {}).values() if not RULES[e.rule].apply]
    own: list[Any] = [config.metric, *(s for e in stacks if e.meta for s in specs.own_code(e.meta))]
    own += [item for e in stacks if isinstance(e.passthrough, list) for item in e.passthrough]
    if any(source is not None and not isinstance(source, str) for source in own):
        return {"meta": meta}  # a function or an object may have changed unseen
    code = [usercode.fingerprint(s, project.folder) for s in own if usercode.is_import_path(s)]
    folds = dataset.folds.line, dataset.folds.caveat
    settings = plain(config.changed()), asdict(dataset.form), models.left_out, *folds
    reading = dataset.schema.to_json(), nested, FORMAT
    return {"meta": meta, "all": digest(meta, blended, settings, reading, order, code, versions())}


def stamp(command: str, clock: Stopwatch) -> dict[str, Any]:
    finished = datetime.now().astimezone().isoformat(timespec="seconds")
    return {"command": command, "finished": finished, "seconds": clock.seconds}


def findings(result: RunResult) -> dict[str, Any]:
    """What both the record and `--json` say."""
    unblended = {"submitted": None, "reason": "", "expected": None}
    return {
        "metric": result.metric.name,
        **(asdict(result.verdict) if result.verdict else unblended),
        "folds": _folds(result.dataset),
        "skipped": result.models.left_out,
        "notes": result.notes,
    }


def _folds(dataset: Dataset) -> dict[str, Any]:
    return {"setting": dataset.folds.text, "why": dataset.folds.why, "caveat": dataset.folds.caveat}


def setup(project: Project, dataset: Dataset) -> dict[str, Any]:
    """The part of the record that is known before training."""
    return {
        "folds": _folds(dataset),
        "versions": versions(),
        "training_version": TRAINING_VERSION,
        "data": dataset.fingerprints,
        "contents": dataset.contents,
        "config": plain(project.config.changed()),
        **dataset.schema.to_json(),
    }


def run_record(project: Project, result: RunResult, blended: Blended) -> dict[str, Any]:
    dataset, metric, models = result.dataset, result.metric, result.models
    rows = rows_of(result.metrics)
    return {
        "format": FORMAT,
        **findings(result),
        "task": asdict(dataset.task),
        "greater_is_better": metric.greater_is_better,
        "scores": {row["name"]: row["score"] for row in rows},
        "scoring": kept.scoring(dataset, blended.comparison, result.headline[0]),
        **setup(project, dataset),
        "test_id": (dataset.test or dataset.train).id_name,
        "submission": {k: v for k, v in asdict(Format.of(dataset, metric)).items() if k != "task"},
        "metrics": rows,
        "members": [plain(stored.to_json()) for stored in models.stored.values()],
        "nested": blended.nested,
        "thresholds": {made.name: made.threshold for made in models.predictions},
        "ensembles": [plain(_about(member)) for member in blended.ensembles.done.values()],
    }


def rows_of(metrics: pd.DataFrame) -> list[dict[str, Any]]:
    return [{k: v if v == v else None for k, v in r.items()} for r in metrics.to_dict("records")]


def _about(member: Member) -> dict[str, Any]:
    node, rule = member.node, member.rule
    assert rule and isinstance(node, RuleNode)
    return {
        "name": rule.name,
        "spec": {key: value for key, value in node.spec.changed().items() if key != "meta"},
        "members": rule.inputs,
        "output": rule.output,
        "thresholds": rule.thresholds.tolist(),
        **_learnt(rule),
        "meta": member.stored and member.stored.to_json(),
    } | ({"targets": list(map(_learnt, rule.parts))} if isinstance(rule, RuleByTarget) else {})


def _learnt(rule: FittedRule) -> dict[str, Any]:
    return {
        "weights": None if rule.is_stack else rule.state["weights"].tolist(),
        "cuts": {key: value.tolist() for key, value in rule.cuts.items()},
        "calibration": {key: value.tolist() for key, value in rule.calibration.items()},
    }


def _state(rule: FittedRule) -> State:
    if not isinstance(rule, RuleByTarget):
        return rule.state
    return {f"{at}.{k}": v for at, part in enumerate(rule.parts) for k, v in part.state.items()}


def arrays(result: RunResult, blended: Blended) -> dict[str, Any]:
    """The state of each rule that the submission needs, keyed by its place in the record; and
    what a later run is compared by."""
    rules, submitted = blended.ensembles.rules, result.headline[0]
    places, used = {name: at for at, name in enumerate(rules)}, needed(submitted, rules.values())[0]
    states = {f"{places[rule.name]}.{k}": v for rule in used for k, v in _state(rule).items()}
    of_rows = kept.to_arrays(result.dataset) | Submitted.of(submitted, blended).to_arrays()
    return states | result.dataset.profile.to_arrays() | of_rows


def is_still_whole(earlier: Run, store: Store, keep_models: bool) -> bool:
    """Whether there still is what only blending writes: the scoring, the folds and the
    meta-learners."""
    if "scoring" not in earlier.record:
        return False
    metas = earlier.meta_learners.values()
    fits = [fit for meta in metas for fit in meta.predicting]
    has_models = not keep_models or all(store.has_model(fit.key) for fit in fits)
    has_values = all(meta.test_values(store) is not None for meta in metas if meta.test)
    return has_models and has_values and bool(store.entry(earlier.record["data"]["folds"]))


def standing(
    run: Run, dataset: Dataset, metric: Metric, models: Members, store: Store
) -> RunResult:
    """The result of a run that would only repeat this one."""
    record, metas = run.record, run.meta_learners
    rows = [{k: np.nan if v is None else v for k, v in row.items()} for row in record["metrics"]]
    result = RunResult(dataset, metric, models, pd.DataFrame(rows), notes=record["notes"])
    if not (name := record["submitted"]):
        return result
    verdict = Verdict(name, record["reason"], record["expected"] and Expected(**record["expected"]))
    weighted = {about["name"] for about in record["ensembles"] if about["spec"].get("weights")}
    weights = weights_table(rules_of(record, {}), metas, weighted, dataset.task)
    result = replace(result, verdict=verdict, weights=weights)
    if dataset.submission_rows is None:
        return result
    bare = outline(run, arrays_of(run))
    on_test: dict[str, Any] = {made.name: made.test for made in models.predictions}
    values, labels, _ = bare.combine(on_test, lambda stack: metas[stack.name].test_values(store))
    output = bare.rules[-1].output if bare.rules else models.done[name].predictions.output
    table = bare.shape.submitting(output).table(dataset.submission_rows, values, labels)
    return replace(result, submission=table)
