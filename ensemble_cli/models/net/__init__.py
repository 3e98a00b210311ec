"""A neural net for tables, in numpy and two small numba kernels."""

from ensemble_cli.models.net.settings import Settings
from ensemble_cli.models.net.training import Network, train

__all__ = ["Network", "Settings", "train"]
