"""Model ensembles on tabular data: the commands, exported models, and scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ensemble_cli.core.errors import EnsembleError, InputError, RunError

if TYPE_CHECKING:
    from ensemble_cli.api import Result, blend, compare, explain, export, history, oof, predict, run
    from ensemble_cli.ensemble.explaining.explanation import Explanation
    from ensemble_cli.ensemble.fitted import FittedEnsemble, load
    from ensemble_cli.estimator import EnsembleClassifier, EnsembleRegressor

__all__ = [
    "EnsembleClassifier",
    "EnsembleError",
    "EnsembleRegressor",
    "Explanation",
    "FittedEnsemble",
    "InputError",
    "Result",
    "RunError",
    "blend",
    "compare",
    "explain",
    "export",
    "history",
    "load",
    "oof",
    "predict",
    "run",
]
_HOMES = dict.fromkeys(("EnsembleClassifier", "EnsembleRegressor"), "estimator")
_HOMES |= dict.fromkeys(("FittedEnsemble", "load"), "ensemble.fitted")
_HOMES |= {"Explanation": "ensemble.explaining.explanation"}


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the command line starts without pandas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
