"""The model registry. It imports no library until a model is used."""

from functools import partial
from typing import Any

from ensemble_cli.models import classic
from ensemble_cli.models.bagging import Bagging
from ensemble_cli.models.base import ModelType
from ensemble_cli.models.boosting import histogram_seconds
from ensemble_cli.models.catboost import CatBoost
from ensemble_cli.models.forest import Forests, forest_seconds
from ensemble_cli.models.lightgbm import LightGBM
from ensemble_cli.models.net.type import NeuralNet
from ensemble_cli.models.scikit import OwnEstimator, Scikit
from ensemble_cli.models.xgboost import XGBoost

MODEL_TYPES: dict[str, ModelType] = {
    "lightgbm": LightGBM(),
    "xgboost": XGBoost(),
    "catboost": CatBoost(),
    "hist_gradient_boosting": classic.Histogram(
        "scikit-learn's gradient boosting",
        "ensemble.HistGradientBoosting*",
        "codes",
        histogram_seconds,
    ),
    "adaboost": Scikit(
        "SAMME; AdaBoost.R2 for regression",
        "ensemble.AdaBoost*",
        "filled",
        classic.adaboost_seconds,
    ),
    "decision_tree": Scikit("One tree", "tree.DecisionTree*", "codes", classic.tree_seconds),
    "random_forest": Forests(
        "Deep trees on bootstrap samples", "ensemble.RandomForest*", "codes", forest_seconds
    ),
    "extra_trees": Forests(
        "Deep trees with random splits",
        "ensemble.ExtraTrees*",
        "codes",
        partial(forest_seconds, effort=0.6),
    ),
    "logistic": classic.Linear(
        "Logistic regression", "linear_model.LogisticRegression", seeded=False
    ),
    "ridge": classic.Linear(
        "Ridge regression or classifier", "linear_model.RidgeClassifier Ridge", seeded=False
    ),
    "mlp": Scikit(
        "scikit-learn's perceptron",
        "neural_network.MLP*",
        cost=classic.mlp_seconds,
        scales_target=True,
    ),
    "neural_net": NeuralNet(),
    "knn": Scikit(
        "Nearest neighbours",
        "neighbors.KNeighbors*",
        cost=classic.knn_seconds,
        seeded=False,
        takes_weights=False,
    ),
    "svm": Scikit(
        "Support vector machine",
        "svm.SVC SVR",
        cost=classic.svm_seconds,
        seeded=False,
        scales_target=True,
    ),
    "naive_bayes": Scikit("Gaussian naive Bayes", "naive_bayes.GaussianNB", seeded=False),
    "bagging": Bagging("Any `base` on rows drawn with replacement", 1.0, 1.0, True),
    "random_subspace": Bagging("Any `base` on random sets of columns", 1.0, 0.5, False),
    "random_patches": Bagging("Any `base` on random rows and columns", 0.7, 0.7, True),
}
OWN_ESTIMATOR = OwnEstimator("An import path or an object", "base.*")
UNTRAINED_TYPES = {
    "files": "Predictions made elsewhere",
    "stored": "The models of an earlier run",
}


def type_of(name: Any) -> ModelType:
    return MODEL_TYPES.get(name, OWN_ESTIMATOR) if isinstance(name, str) else OWN_ESTIMATOR
