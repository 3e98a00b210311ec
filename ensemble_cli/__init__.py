"""Model ensembles on tabular data: `run`, `oof`, `blend` and `predict`, as on the command line."""

from typing import TYPE_CHECKING, Any

from ensemble_cli.core.errors import EnsembleError, InputError, RunError

if TYPE_CHECKING:
    from ensemble_cli.api import Result, blend, oof, predict, run

__all__ = ["EnsembleError", "InputError", "Result", "RunError", "blend", "oof", "predict", "run"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the command line starts without pandas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ensemble_cli import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
