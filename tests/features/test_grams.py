"""Hashed TF-IDF, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from ensemble_cli.features.recipes import grams

WORDS = ["forest", "Fire", "near", "ronge", "évacué", "東京都", "water", "flood", "calm", "sunny"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ({"words": 2}, {"ngram_range": (1, 2)}),
        ({"letters": 500}, {"analyzer": "char_wb", "ngram_range": (2, 5)}),
    ],
)
def test_texts_are_as_alike_as_under_scikit_learn(kind, options, monkeypatch):
    monkeypatch.setattr(grams, "_BATCH_LETTERS", 300)
    random = np.random.default_rng(0)
    texts = pd.Series(
        ["  ".join(random.choice(WORDS, size)) for size in random.integers(1, 6, size=80)]
    )
    ours, theirs = grams.Grams(**kind), TfidfVectorizer(min_df=2, sublinear_tf=True, **options)
    products = [
        own.fit_transform(texts[:60]) @ own.transform(texts[60:]).T for own in (ours, theirs)
    ]
    np.testing.assert_allclose(*(own.toarray() for own in products), atol=1e-5)
