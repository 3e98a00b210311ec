"""Numbers from free text: its topics, what its words say about the target, and its edges."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.combine import correlations
from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.frame import Category, Frame
from ensemble_cli.features.recipes import base
from ensemble_cli.features.recipes.base import Columns, Recipe
from ensemble_cli.features.recipes.grams import Grams
from ensemble_cli.features.recipes.options import OnText

MAX_CHARACTERS, MAX_TERMS, MAX_ROWS, TOPICS = 2_000, 20_000, 50_000, 12
_MOST_LETTERS, _ALL_LETTERS = 500, 6_000_000  # of each text, and of all, whose runs count
_MOST_CLASSES, _ALPHAS = 32, (2.0, 0.5)
# Codes and names, such as "B/286/P", often carry a category at either end.
EDGES = {"first": r"^\W*(\w+)", "last": r"(\w+)\W*$"}


@stored("text", shared=True)
class Text(Recipe):
    """Each text's shape, its topics, and what its words and letters predict."""

    takes = OnText

    @classmethod
    def seconds(cls, rows: int, axes: int) -> float:
        return rows * 4e-4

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
    """One text column. Topics and target scores are both linear in TF-IDF terms."""

    # Models of release 0.1.0 have no scorers, and score the topics' terms with `slopes`.
    scorers: "Sequence[Scorer]" = ()
    slopes: Array

    def learn(self, texts: pd.Series, target: Target) -> Columns:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.utils.extmath import randomized_svd

        rows = base.sample_rows(target, MAX_ROWS)
        self.edges = {edge: _common(_extract(texts.iloc[rows], EDGES[edge])) for edge in EDGES}
        self.terms: Any = TfidfVectorizer(
            token_pattern=r"\w+", ngram_range=(1, 2), min_df=2, max_features=MAX_TERMS
        ).set_params(sublinear_tf=True)
        try:
            sample = self.terms.fit_transform(texts.iloc[rows])
        except ValueError:  # No term occurs twice.
            self.terms = None
            return self._shape(texts)
        # Apart, so that a kind of term that says nothing does not dilute the others.
        letters = min(_MOST_LETTERS, _ALL_LETTERS // len(texts))
        kinds = [Grams(words=1), Grams(words=2), *[Grams(letters=letters)] * (letters >= 20)]
        self.scorers = [Scorer(grams) for grams in kinds]
        scores = np.hstack([scorer.learn(texts, target) for scorer in self.scorers])
        terms = sample if len(rows) == len(texts) else self.terms.transform(texts)
        self.topics = randomized_svd(sample, TOPICS, n_iter=3, random_state=0)[2].T
        return self._shape(texts) | _named(terms @ self.topics, scores)

    def generate(self, texts: pd.Series) -> Columns:
        if self.terms is None:
            return self._shape(texts)
        # scikit-learn refuses to transform no rows at all.
        terms = self.terms.transform([*texts, ""])[:-1]
        scores = np.hstack(
            [scorer.scores(texts) for scorer in self.scorers] or [terms @ self.slopes]
        )
        return self._shape(texts) | _named(terms @ self.topics, scores)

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


@stored("text_scorer", "grams", "slopes")
class Scorer:
    """A ridge regression on one kind of term. Training rows' scores are cross-fitted."""

    def __init__(self, grams: Grams) -> None:
        self.grams = grams

    def learn(self, texts: pd.Series, target: Target) -> Array:
        terms = self.grams.fit_transform(texts)
        signals, weights = base.signals(target, _MOST_CLASSES), base.unit_weights(target)
        signals = signals.astype(np.float32)
        parts, scores = target.random_parts(5), np.zeros(signals.shape)

        @cache
        def without(part: int, alpha: float) -> Array:
            rows = parts != part
            return _ridge_slopes(terms[rows], signals[rows], weights[rows], alpha)

        def likeness(alpha: float) -> float:
            """A correlation, since the model that takes the scores will scale them."""
            pair = _scores(terms[parts == 0], without(0, alpha)), signals[parts == 0]
            return float(
                correlations(np.stack([(own - own.mean(0)).ravel() for own in pair]))[0, 1]
            )

        alpha = max(_ALPHAS, key=likeness)
        for part in np.unique(parts):
            scores[parts == part] = _scores(terms[parts == part], without(part, alpha))
        self.slopes = without(-1, alpha)
        return scores

    def scores(self, texts: pd.Series) -> Array:
        return _scores(self.grams.transform(texts), self.slopes)


def _ridge_slopes(terms: Any, signals: Array, weights: Array, alpha: float) -> Array:
    from sklearn.linear_model import Ridge

    if not (weights.any() and terms.shape[1]):
        return np.zeros((terms.shape[1] + 1, signals.shape[1]), np.float32)
    ridge = Ridge(alpha, solver="sparse_cg", tol=0.01).fit(terms, signals, weights)
    return np.vstack(
        [ridge.coef_.reshape(signals.shape[1], -1).T, ridge.intercept_], dtype=np.float32
    )


def _scores(terms: Any, slopes: Array) -> Array:
    """The last slope is the intercept."""
    return np.asarray(terms @ slopes[:-1] + slopes[-1], float)


def _named(topics: Array, scores: Array) -> Columns:
    columns = {f"topic{index}": values for index, values in enumerate(topics.T)}
    return columns | {f"score{index}": values for index, values in enumerate(scores.T)}
