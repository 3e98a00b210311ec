"""Loads what blending and the report will need, on a thread beside the work in hand."""

import importlib
import threading

from ensemble_cli.rules import hill_climb
from ensemble_cli.workflow.session import Session


def preload(session: Session) -> None:
    """First-time costs, such as fonts and compilation, must not land at the end of a time limit."""
    threading.Thread(target=_load, args=(session,), daemon=True).start()


def _load(session: Session) -> None:
    declared = session.project.config.ensembles
    rules = {spec.rule for spec in (declared or {}).values()}
    if declared is None or "hill_climb" in rules:
        hill_climb.warm_up(session.metric)
    if declared is None or rules & {"linear", "log_pool"}:
        importlib.import_module("scipy.optimize")
    importlib.import_module("ensemble_cli.outputs.report")
