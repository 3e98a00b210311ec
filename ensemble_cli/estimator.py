"""scikit-learn estimators, whose parameters are a config's top-level keys."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import validation
from sklearn.utils.multiclass import check_classification_targets

from ensemble_cli.commands.run import fit_only
from ensemble_cli.config.project import Options
from ensemble_cli.config.schema import is_frame
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener, PlainListener
from ensemble_cli.core.task import Array
from ensemble_cli.tables import typed
from ensemble_cli.tables.levels import meaning
from ensemble_cli.tables.number_spellings import MISSING


class InvalidInputError(InputError, ValueError):
    """scikit-learn and its users expect a ValueError."""


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InvalidInputError(str(error)) from None


class _Ensemble(BaseEstimator):
    def __init__(
        self,
        *,
        models: dict[str, Any] | None = None,
        features: Any = None,
        ensembles: dict[str, Any] | None = None,
        portfolio: str | None = None,
        time_limit: float | None = None,
        metric: Any = None,
        task: str | None = None,
        folds: Any = None,
        seed: int = 42,
        submit: str = "best",
        data: dict[str, Any] | None = None,
        store: Any = None,
        output: Any = None,
        root: Any = None,
        keep_models: bool = True,
        meta_format: str = "csv",
        jobs: int | None = None,
        quiet: bool = True,
    ) -> None:
        self.models, self.ensembles, self.portfolio = models, ensembles, portfolio
        self.time_limit, self.metric, self.task, self.folds = time_limit, metric, task, folds
        self.seed, self.submit, self.data, self.features = seed, submit, data, features
        self.root, self.keep_models, self.meta_format = root, keep_models, meta_format
        self.store, self.output, self.jobs, self.quiet = store, output, jobs, quiet

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time_limit is not None
        return tags

    def _rows(self, x: Any, fitting: bool) -> pd.DataFrame:
        """Columns are taken by position; scikit-learn checks their names."""
        if is_frame(x) and not isinstance(x, pd.DataFrame):
            x = typed.from_object(x, "X").cells.to_pandas()
        weight, known = (self.data or {}).get("weight"), getattr(self, "feature_names_in_", ())
        if not fitting and isinstance(x, pd.DataFrame) and weight in known and weight not in x:
            (x := x.copy(deep=False)).insert(min(list(known).index(weight), x.shape[1]), weight, 1)
        as_array = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": 1 + fitting}
        checked = validation.validate_data(
            self, x, reset=fitting, skip_check_array=isinstance(x, pd.DataFrame), **as_array
        )
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(self.n_features_in_)])
        frame = pd.DataFrame(checked).set_axis(list(names), axis=1).reset_index(drop=True)
        return frame if checked is x and isinstance(x, pd.DataFrame) else frame.infer_objects()

    def _fit(self, rows: pd.DataFrame, y: Any, task: str) -> Self:
        validation.check_consistent_length(rows, y)
        settings = {k: value for k, value in self.get_params(False).items() if value is not None}
        if hasattr(self.folds, "split"):
            raise ValueError("folds takes no splitter. Give a number, or {'group': 'column'}.")
        if not self.keep_models:
            raise ValueError("keep_models is False, which leaves nothing to predict with.")
        options = Options(jobs=settings.pop("jobs", None))
        listener, target = Listener() if settings.pop("quiet") else PlainListener(), "target"
        while rows.columns.str.strip("_ ").str.lower().str.fullmatch(rf"{target}\d*").any():
            target += "'"
        labels = {f"{target}{at}": own for at, own in enumerate(y.T)} if y.ndim > 1 else {target: y}
        data = (self.data or {}) | {"train": rows.assign(**labels), "target": list(labels)}
        with tempfile.TemporaryDirectory() as scratch, _as_value_errors():
            kept = {} if self.output else {"store": scratch}
            config = {"task": task, **kept, **settings, "data": data}
            result, self.ensemble_ = fit_only(config, options, listener)
        self.metrics_, self.notes_ = result.metrics, result.notes
        self.expected_ = result.verdict and result.verdict.expected
        return self

    def _answer(self, method: str, x: Any) -> Array:
        validation.check_is_fitted(self)
        with _as_value_errors():
            return np.array(getattr(self.ensemble_, method)(self._rows(x, fitting=False)))


def _targets(y: Any, **options: Any) -> Array:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = validation.check_array(y, ensure_2d=False, input_name="y", **options)
    return y if y.ndim == 2 and y.shape[1] > 1 else validation.column_or_1d(y, warn=True)


class EnsembleRegressor(RegressorMixin, _Ensemble):
    """Trains and blends as `ensemble run` does. It leaves files only in a `store` or `output`."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(self._rows(X, fitting=True), _targets(y, dtype=float), "regression")

    def predict(self, X: Any) -> Array:
        return self._answer("predict", X)


class EnsembleClassifier(ClassifierMixin, _Ensemble):
    """Trains and blends as `ensemble run` does. It leaves files only in a `store` or `output`."""

    def fit(self, X: Any, y: Any) -> Self:
        rows, labels = self._rows(X, fitting=True), _targets(y, dtype=None)
        check_classification_targets(labels)
        if labels.ndim > 1:  # a column of 0 and 1 for each label, as MLPClassifier takes them
            self.classes_, self._places = np.arange(labels.shape[1]), np.arange(labels.shape[1])
            return self._fit(rows, labels.astype(int), "binary")
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to learn.")
        # Settings name the labels, so they keep their spelling unless a file's would be merged.
        names = [str(label) for label in self.classes_]
        is_padded = any(name != name.strip() for name in names)
        if is_padded or len(set(map(meaning, names)) - MISSING) < len(names):
            names = [str(code) for code in range(len(names))]
        order = getattr(getattr(y, "dtype", None), "ordered", False) and y.dtype.categories
        spelt = pd.Categorical.from_codes(codes, names)
        if order is not False:
            ranked = [names[at] for at in order.get_indexer(self.classes_).argsort()]
            spelt = spelt.reorder_categories(ranked, ordered=True)
        self._fit(rows, spelt, "binary" if len(names) == 2 else "multiclass")
        self._places = np.array([self.ensemble_.shape.task.classes.index(name) for name in names])
        return self

    def predict(self, X: Any) -> Array:
        if (labels := self._answer("predict", X)).ndim > 1:
            return labels
        return self.classes_[pd.Index(self.ensemble_.classes[self._places]).get_indexer(labels)]

    def predict_proba(self, X: Any) -> Array:
        return self._answer("predict_proba", X)[:, self._places]
