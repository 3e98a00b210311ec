"""Numbers from free text: its topics, what its words say about the target, and its edges."""

from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Category, Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe

MAX_CHARACTERS, MAX_TERMS, MAX_ROWS, TOPICS = 2_000, 20_000, 50_000, 12
# Codes and names, such as "B/286/P", often carry a category at either end.
EDGES = {"first": r"^\W*(\w+)", "last": r"(\w+)\W*$"}


@stored("text", shared=True)
class Text(Recipe):
    @classmethod
    def seconds(cls, rows: int, axes: int) -> float:
        return rows * 2.5e-4

    def learn(self, frame: Frame, target: Target) -> Columns:
        names = frame.names("O")
        self.readers = {name: Reader() for name in names[: base.affordable(25 * len(frame), 8)]}
        return {
            f"{label}({name})": values
            for name, reader in self.readers.items()
            for label, values in reader.learn(_clean(frame[name]), target).items()
        }

    def generate(self, frame: Frame) -> Columns:
        return {
            f"{label}({name})": values
            for name, reader in self.readers.items()
            for label, values in reader.generate(_clean(frame[name])).items()
        }


def _clean(texts: Any) -> pd.Series:
    return pd.Series(texts).fillna("").astype("str").str.slice(0, MAX_CHARACTERS)


@stored("text_column")
class Reader:
    """One text column. Topics and target scores are both linear in the TF-IDF terms."""

    def learn(self, texts: pd.Series, target: Target) -> Columns:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.utils.extmath import randomized_svd

        rows = base.sample_rows(target, MAX_ROWS)
        self.edges = {edge: _common(_extract(texts.iloc[rows], EDGES[edge])) for edge in EDGES}
        self.terms: Any = TfidfVectorizer(
            token_pattern=r"\w+", ngram_range=(1, 2), min_df=2, max_features=MAX_TERMS
        ).set_params(sublinear_tf=True)
        try:
            self.terms.fit(texts.iloc[rows])
        except ValueError:  # No term occurs twice.
            self.terms = None
            return self._shape(texts)
        terms = self.terms.transform(texts)
        self.topics = randomized_svd(terms[rows], TOPICS, n_iter=3, random_state=0)[2].T
        signals, weights = base.signals(target), base.unit_weights(target)
        self.slopes = _ridge_slopes(terms[rows], signals[rows], weights[rows])
        parts = target.random_parts(5)
        scores = np.zeros((len(texts), self.slopes.shape[1]))
        for part in np.unique(parts):
            if len(others := rows[parts[rows] != part]):
                slopes = _ridge_slopes(terms[others], signals[others], weights[others])
                scores[parts == part] = terms[parts == part] @ slopes
        return self._shape(texts) | _named(terms @ self.topics, scores)

    def generate(self, texts: pd.Series) -> Columns:
        if self.terms is None:
            return self._shape(texts)
        # scikit-learn refuses to transform no rows at all.
        terms = self.terms.transform([*texts, ""])[:-1]
        return self._shape(texts) | _named(terms @ self.topics, terms @ self.slopes)

    def _shape(self, texts: pd.Series) -> Columns:
        columns = {"number": _extract(texts, "([0-9]{1,15})").astype(np.float64).to_numpy()}
        for edge, words in self.edges.items():
            if len(words):
                codes = pd.Index(words).get_indexer(_extract(texts, EDGES[edge]))
                columns[edge] = Category(codes, words)
        return columns


def _extract(texts: pd.Series, pattern: str) -> pd.Series:
    return texts.str.extract(pattern, expand=False)


def _common(words: pd.Series) -> list[str]:
    counts = words.value_counts()
    return list(counts.index[counts >= 10][:30])


def _ridge_slopes(terms: Any, signals: Array, weights: Array) -> Array:
    from sklearn.linear_model import Ridge

    ridge = Ridge(alpha=2.0, solver="sparse_cg", tol=1e-3).fit(terms, signals, weights)
    return ridge.coef_.reshape(signals.shape[1], -1).T


def _named(topics: Array, scores: Array) -> Columns:
    columns = {f"topic{index}": values for index, values in enumerate(topics.T)}
    return columns | {f"score{index}": values for index, values in enumerate(scores.T)}
