"""TF-IDF of words, pairs of words and runs of letters. They are hashed with array arithmetic,
which is several times quicker than counting them one by one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Array

_BITS = 21
_RUNS = (2, 3, 4, 5)
_BASE, _MIXER = 0x100000001B3, np.uint64(0x9E3779B97F4A7C15)
_BATCH_LETTERS = 1_000_000


@stored("grams")
class Grams:
    """Of up to so many `words` in a row, or else of the runs in so many first `letters`."""

    def __init__(self, words: int = 0, letters: int = 0) -> None:
        self.words, self.letters = words, letters

    def fit_transform(self, texts: pd.Series) -> Any:
        counts = self._counts(texts)
        having = np.bincount(counts.indices, minlength=1 << _BITS)
        self.buckets = np.flatnonzero(having > 1).astype(np.int32)
        self.rarity = (1 + np.log((len(texts) + 1) / (having[self.buckets] + 1))).astype(np.float32)
        return self._weighted(counts)

    def transform(self, texts: pd.Series) -> Any:
        return self._weighted(self._counts(texts))

    def _weighted(self, counts: Any) -> Any:
        from scipy import sparse

        places = self.buckets.searchsorted(counts.indices)
        is_known = np.r_[self.buckets, -1][places] == counts.indices
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        rows, places = rows[is_known], places[is_known]
        values = (1 + np.log(counts.data[is_known])) * self.rarity[places]
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        starts = rows.searchsorted(np.arange(counts.shape[0] + 1))
        return sparse.csr_array(
            (values, places.astype(np.int32), starts.astype(np.int32)),
            (counts.shape[0], len(self.buckets)),
        )

    def _counts(self, texts: pd.Series) -> Any:
        from scipy import sparse

        texts = texts.str.lower()
        if self.letters:
            texts = texts.str.slice(0, self.letters).str.replace(r"[\s\x00]+", " ", regex=True)
        else:
            texts = texts.str.replace(r"[^\p{L}\p{M}\p{N}]+", " ", regex=True)
        ends = (texts.str.len().to_numpy() + 3).cumsum()
        batches = np.split(
            texts.str.strip().to_numpy(object), np.flatnonzero(np.diff(ends // _BATCH_LETTERS)) + 1
        )
        return sparse.vstack([self._batch(batch) for batch in batches], "csr")

    def _batch(self, texts: Array) -> Any:
        from scipy import sparse

        joined = "".join(f" {text} \0" for text in texts).encode("utf-32-le", "replace")
        letters = np.frombuffer(joined, np.uint32)
        row_of = np.r_[0, (letters == 0).cumsum()]
        # A stretch's hash is a difference of running sums, moved back to the first place.
        powers, inverses = (
            np.full(len(letters), base, np.uint64).cumprod()
            for base in (_BASE, pow(_BASE, -1, 2**64))
        )
        sums = np.r_[np.uint64(0), (letters * powers).cumsum()]
        cells = []
        for starts, ends in self._stretches(letters):
            starts, ends = (own[row_of[starts] == row_of[ends]] for own in (starts, ends))
            buckets = ((sums[ends] - sums[starts]) * inverses[starts] * _MIXER) >> np.uint64(
                64 - _BITS
            )
            cells.append((row_of[starts] << _BITS) + buckets.astype(np.int64))
        found, counts = np.unique(np.concatenate(cells), return_counts=True)
        starts = found.searchsorted(np.arange(len(texts) + 1) << _BITS)
        return sparse.csr_array(
            (counts.astype(np.float32), found % (1 << _BITS), starts), (len(texts), 1 << _BITS)
        )

    def _stretches(self, letters: Array) -> Iterator[tuple[Array, Array]]:
        """A run may begin or end with a space, but stays within one word."""
        is_space = letters == ord(" ")
        if not self.letters:
            spaces = np.flatnonzero(is_space)
            yield from ((spaces[:-words], spaces[words:]) for words in range(1, self.words + 1))
            return
        before = is_space.cumsum()
        for size in _RUNS:
            starts = np.flatnonzero(before[size - 2 : -2] == before[:-size])
            yield starts, starts + size
