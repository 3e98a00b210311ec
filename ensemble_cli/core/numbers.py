"""Scores as they are shown to people."""

from collections.abc import Mapping
from math import isnan


def as_score(score: float | None) -> str:
    if score is None or isnan(score):
        return ""
    return f"{score:.5f}" if 0.01 <= abs(score) < 10 else f"{score:#.6g}".rstrip(".")


def as_interval(expected: Mapping[str, float]) -> str:
    score, low, high = (as_score(expected[key]) for key in ("score", "low", "high"))
    return f"{score} (95% interval {low} to {high})"


def as_expectation(metric: str, expected: Mapping[str, float]) -> str:
    return f"Expected {metric} on new rows: {as_interval(expected)}."


def as_gain(gain: float) -> str:
    if isnan(gain):
        return ""
    if gain == 0 or 1e-5 <= abs(gain) < 0.1:
        return f"{gain:+.5f}" if gain else "0"
    return f"{gain:+,.0f}" if abs(gain) >= 100 else f"{gain:+#.3g}"
