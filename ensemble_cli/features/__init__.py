"""Turning columns into what a model takes. Everything here is fitted inside the fold."""

# Names that `features:` accepts besides recipes; they choose the encoding.
RAW, FRAME = "raw", "frame"
# A column that a model does not see, but adds to what it predicts.
BASELINE = "\x1fbaseline"
