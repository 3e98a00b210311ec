"""Turning columns into what a model takes. Everything here is fitted inside the fold."""

# Names that `features:` accepts besides recipes; they choose the encoding.
RAW, FRAME = "raw", "frame"
# A column that a model does not see, but adds to what it predicts.
BASELINE = "\x1fbaseline"
# Each counts one unit of time within another, from a first number.
DATE_PARTS = {
    "year": ("Y", None, 1970),
    "month": ("M", "Y", 1),
    "day": ("D", "M", 1),
    "day_of_week": ("D", "W", 3),  # NumPy's weeks begin on Thursday
    "day_of_year": ("D", "Y", 1),
    "hour": ("h", "D", 0),
    "minute": ("m", "h", 0),
}
