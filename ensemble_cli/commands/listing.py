"""The names that a config can use, from the registries."""

from typing import Any

from ensemble_cli.core.task import ALL_TASKS, CLASSIFICATION, TaskKind
from ensemble_cli.metrics import METRICS
from ensemble_cli.models import MODEL_TYPES, UNTRAINED_TYPES
from ensemble_cli.portfolios import TIERS, members_of
from ensemble_cli.rules import RULES


def _only(tasks: tuple[TaskKind, ...]) -> str:
    return (
        ""
        if tasks == ALL_TASKS
        else f" ({'classes' if tasks == CLASSIFICATION else ', '.join(tasks)})"
    )


def catalogue() -> dict[str, dict[str, str]]:
    metrics = {
        name: f"{'Higher' if metric.greater_is_better else 'Lower'} is better{_only(metric.tasks)}"
        for name, metric in METRICS.items()
    }
    return {
        "model_types": {n: t.about + _only(t.tasks) for n, t in MODEL_TYPES.items()}
        | UNTRAINED_TYPES,
        "rules": {name: rule.about + _only(rule.tasks) for name, rule in RULES.items()},
        "metrics": metrics
        | {
            "map@K": "Higher is better; submits the top K labels (classes)",
            "pinball@Q": "Lower is better; submits the quantile Q, such as 0.9 (regression)",
        },
        "portfolios": {
            tier: f"Those of {len(members_of(tier))} tuned members that suit the table"
            for tier in TIERS
        },
    }


def json_schema() -> dict[str, Any]:
    from ensemble_cli.config.schema import Config

    schema, names = Config.model_json_schema(), catalogue()
    import_path = {"type": "string", "pattern": r"^\w+(\.\w+)+$"}
    definitions = schema["$defs"]
    types = [{"enum": list(names["model_types"])}, import_path]
    definitions["ModelSpec"]["properties"]["type"]["anyOf"] = types
    definitions["EnsembleSpec"]["properties"]["rule"]["enum"] = list(RULES)
    schema["properties"]["metric"]["anyOf"] = [{"enum": list(METRICS)}, {"type": "string"}]
    return schema
