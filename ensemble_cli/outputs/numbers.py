"""Scores as they are shown to people."""

from math import isnan


def as_score(score: float | None) -> str:
    if score is None or isnan(score):
        return ""
    return f"{score:.5f}" if 0.01 <= abs(score) < 10 else f"{score:#.6g}".rstrip(".")


def as_gain(gain: float) -> str:
    if isnan(gain):
        return ""
    if gain == 0 or 1e-5 <= abs(gain) < 0.1:
        return f"{gain:+.5f}" if gain else "0"
    return f"{gain:+,.0f}" if abs(gain) >= 100 else f"{gain:+#.3g}"
