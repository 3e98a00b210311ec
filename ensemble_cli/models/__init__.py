"""The model registry. It imports no library until a model is used."""

from typing import Any

from ensemble_cli.models import classic
from ensemble_cli.models.additive import Additive
from ensemble_cli.models.bagging import Bagging
from ensemble_cli.models.base import ModelType
from ensemble_cli.models.catboost import CatBoost
from ensemble_cli.models.forest import Forests, OneTree
from ensemble_cli.models.lightgbm import LightGBM
from ensemble_cli.models.net.type import NeuralNet
from ensemble_cli.models.scikit import OwnEstimator
from ensemble_cli.models.xgboost import XGBoost

MODEL_TYPES: dict[str, ModelType] = {
    "lightgbm": LightGBM(),
    "xgboost": XGBoost(),
    "catboost": CatBoost(),
    "hist_gradient_boosting": classic.Histogram(
        "scikit-learn's gradient boosting", "ensemble.HistGradientBoosting*"
    ),
    "adaboost": classic.AdaBoost("SAMME; AdaBoost.R2 for regression", "ensemble.AdaBoost*"),
    "decision_tree": OneTree("One tree", "tree.DecisionTree*"),
    "random_forest": Forests("Deep trees on bootstrap samples", "ensemble.RandomForest*"),
    "extra_trees": Forests("Deep trees with random splits", "ensemble.ExtraTrees*", effort=0.6),
    "logistic": classic.Linear("Logistic regression", "linear_model.LogisticRegression"),
    "ridge": classic.Linear("Ridge regression or classifier", "linear_model.RidgeClassifier Ridge"),
    "additive": Additive(),
    "mlp": classic.Perceptron("scikit-learn's perceptron", "neural_network.MLP*"),
    "neural_net": NeuralNet(),
    "knn": classic.Neighbours("Nearest neighbours", "neighbors.KNeighbors*"),
    "svm": classic.SupportVectors("Support vector machine", "svm.SVC SVR"),
    "naive_bayes": classic.Unseeded("Gaussian naive Bayes", "naive_bayes.GaussianNB"),
    "bagging": Bagging("Any `base` on rows drawn with replacement", 1.0, 1.0, True),
    "random_subspace": Bagging("Any `base` on random sets of columns", 1.0, 0.5, False),
    "random_patches": Bagging("Any `base` on random rows and columns", 0.7, 0.7, True),
}
OWN_ESTIMATOR = OwnEstimator("An import path or an object", "base.*")
UNTRAINED_TYPES = {"files": "Predictions made elsewhere", "stored": "The models of an earlier run"}


def type_of(name: Any) -> ModelType:
    return MODEL_TYPES.get(name, OWN_ESTIMATOR) if isinstance(name, str) else OWN_ESTIMATOR
