"""What the gradient boosting libraries have in common."""

from math import log2
from typing import Any

from ensemble_cli.config.schema import ModelSpec
from ensemble_cli.core.errors import SettingError
from ensemble_cli.models.base import ModelType, Size
from ensemble_cli.models.params import SEED_NAMES, check_aliases, check_unused, number, take

PATIENCE = (
    "early_stopping_round",
    "early_stopping",
    "n_iter_no_change",
    "early_stopping_rounds",
    "od_wait",
)
DEVICE_NAMES = ("device_type", "device", "task_type")
_CATEGORY_LISTS = {"categorical_feature", "categorical_column", "cat_feature", "cat_features"}
_CATEGORY_LISTS |= {"categorical_features", "cat_column", "feature_types"}
_UNSET = ("None", "auto")


class Boosting(ModelType):
    stops_early = interruptible = threaded = gpu = True
    ranks_aliases = False

    def check_settings(self, spec: ModelSpec) -> None:
        """Of the parameters that the run takes over, so that the library never sees them."""
        params = spec.params
        listed = [name for name in sorted(_CATEGORY_LISTS) if str(params.get(name)) not in _UNSET]
        if listed:
            problem = "is set by the run. List such columns under data.categorical."
            raise SettingError(("params", listed[0]), problem)
        for name in PATIENCE:
            if not isinstance(wait := params.get(name) or 0, int):
                raise SettingError(("params", name), f"is {wait!r}. Use a number of rounds.")
        if not self.ranks_aliases:
            check_aliases(params, [SEED_NAMES, PATIENCE])
        unfollowed = ["eval_fraction", *([] if spec.early_stopping else ["od_pval"])]
        check_unused(params, unfollowed, "Set the model's early_stopping in its place.")

    def settled(self, spec: ModelSpec) -> ModelSpec:
        params = super().settled(spec).params
        wait, named = take(params, PATIENCE), str(take(params, DEVICE_NAMES, "")).lower()
        take(params, ["devices"])
        patience = int(wait) if isinstance(wait, int) and wait > 0 else None
        device = "cuda" if named.startswith(("gpu", "cuda")) else "cpu" if named else None
        lifted = {"early_stopping": spec.early_stopping or patience, "params": params}
        return spec.model_copy(update=lifted | {"device": spec.device or device})


def expected_rounds(size: Size, params: dict[str, Any], rounds: int, rate: float) -> float:
    names = ("n_estimators", "iterations", "num_iterations", "num_boost_round", "max_iter")
    most = number(params, rounds, *names)
    expected = 40 + 1.5 * size.rows**0.25 / number(params, rate, "learning_rate", "eta")
    return min(most, expected) if size.stops_early else most


def histogram_seconds(size: Size, params: dict[str, Any]) -> float:
    columns = size.columns * number(params, 1, "colsample_bytree", "feature_fraction")
    leaves = min(number(params, 31, "num_leaves", "max_leaf_nodes"), size.rows / 20 + 1)
    tree = size.rows * (columns + 14) * log2(leaves + 1) * 8e-10 + leaves * (columns + 4) * 1e-6
    binning = min(size.rows, number(params, 200_000, "bin_construct_sample_cnt")) * size.columns
    boosting = expected_rounds(size, params, 100, 0.1) * size.width * tree
    return binning * 1.5e-7 + size.cells * 3e-8 + boosting
