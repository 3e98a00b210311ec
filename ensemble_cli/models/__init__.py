"""The model registry: a plain table, which imports no library until a model is used.

Each type's module has `check(spec, task, context)`, which raises SettingError, and
`fit(fit) -> Learner`. Bagging types wrap another model and have no encoding of their own.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ensemble_cli.models import costs
from ensemble_cli.task import ALL_TASKS, CLASSIFICATION, TaskKind

if TYPE_CHECKING:
    from ensemble_cli.features.encoding import Style


@dataclass(frozen=True)
class ModelType:
    about: str
    module: str
    encoding: "Style"
    cost: Callable[[costs.Size, dict[str, Any]], float]
    library: str = "scikit-learn"
    tasks: tuple[TaskKind, ...] = ALL_TASKS
    stops_early: bool = False
    interruptible: bool = False  # a time limit can stop it and still get a model
    threaded: bool = False  # the same result on any number of threads; see `fixed_threads`
    combines: bool = False  # takes `rule`
    gpu: bool = False
    scales_target: bool = False

    def load(self) -> Any:
        return importlib.import_module(f"{__name__}.{self.module}")


def _booster(about: str, name: str, cost: Any) -> ModelType:
    flags = {"stops_early": True, "interruptible": True, "threaded": True, "gpu": True}
    return ModelType(about, name, "codes", cost, name, ALL_TASKS, **flags)


def _forest(about: str, cost: Any) -> ModelType:
    return ModelType(
        about, "forest", "codes", cost, interruptible=True, threaded=True, combines=True
    )


def _bag(about: str) -> ModelType:
    return ModelType(
        about, "bagging", "codes", costs.bag, "numpy", interruptible=True, combines=True
    )


MODEL_TYPES: dict[str, ModelType] = {
    "lightgbm": _booster("LightGBM gradient boosting", "lightgbm", costs.lightgbm),
    "xgboost": _booster("XGBoost gradient boosting", "xgboost", costs.xgboost),
    "catboost": _booster("CatBoost gradient boosting", "catboost", costs.catboost),
    "hist_gradient_boosting": ModelType(
        "scikit-learn's gradient boosting", "scikit", "codes", costs.lightgbm
    ),
    "adaboost": ModelType("SAMME; AdaBoost.R2 for regression", "scikit", "filled", costs.adaboost),
    "decision_tree": ModelType("One tree", "scikit", "codes", costs.tree),
    "random_forest": _forest("Deep trees on bootstrap samples", costs.random_forest),
    "extra_trees": _forest("Deep trees with random splits", costs.extra_trees),
    "logistic": ModelType(
        "Logistic regression", "scikit", "scaled", costs.linear, tasks=CLASSIFICATION
    ),
    "ridge": ModelType("Ridge regression or classifier", "scikit", "scaled", costs.linear),
    "mlp": ModelType(
        "scikit-learn's perceptron", "scikit", "scaled", costs.mlp, scales_target=True
    ),
    "neural_net": ModelType(
        "A net made for tables, fast on a CPU",
        "neural",
        "codes",
        costs.net,
        "numpy",
        interruptible=True,
    ),
    "knn": ModelType("Nearest neighbours", "scikit", "scaled", costs.knn),
    "svm": ModelType("Support vector machine", "scikit", "scaled", costs.svm, scales_target=True),
    "naive_bayes": ModelType(
        "Gaussian naive Bayes", "scikit", "scaled", costs.linear, tasks=CLASSIFICATION
    ),
    "bagging": _bag("Any `base` on rows drawn with replacement"),
    "random_subspace": _bag("Any `base` on random sets of columns"),
    "random_patches": _bag("Any `base` on random rows and columns"),
}
OWN_ESTIMATOR = ModelType("An import path or an object", "scikit", "scaled", costs.linear)
UNTRAINED_TYPES = {
    "files": "Predictions made elsewhere",
    "stored": "The models of an earlier run",
}


def type_of(name: Any) -> ModelType:
    return MODEL_TYPES.get(name, OWN_ESTIMATOR) if isinstance(name, str) else OWN_ESTIMATOR
