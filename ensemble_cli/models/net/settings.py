"""The net's hyperparameters."""

from dataclasses import dataclass
from typing import Literal

from ensemble_cli.core.tags import stored


@stored("net_settings")
@dataclass(frozen=True)
class Settings:
    """`dropout` and the decays are upper limits: they apply in full only to pure noise.

    Training multiplies them by the share of the target that the net leaves unexplained.
    """

    hidden: tuple[int, ...] = (80, 80, 80)
    members: int = 1  # nets trained side by side, whose predictions are averaged
    loss: Literal["squared", "absolute"] = "squared"  # regression only
    quantile: float = 0.5  # that the absolute loss aims at
    epochs: int | None = None  # None: chosen from the number of rows
    effort: float = 1.0  # multiplies that choice
    batch_size: int | None = None  # None: chosen from the number of rows
    learning_rate: float = 0.008
    dropout: float = 0.35
    weight_decay: float = 1.5  # up to 5,000 rows; larger tables get less
    curve_decay: float = 5.0  # relative to weight_decay; more keeps a number's effect smoother
    number_width: int = 4  # curves learnt per numeric column
    bins: int = 16  # linear pieces in each curve
    waves: int = 8  # sine waves in each curve
    frequency: float = 5.0  # their typical number of periods over the column's range
    category_width: int = 8  # most numbers learnt per level
    value_width: int = 2  # the same, per repeated value of a numeric column that acts as a code
    least_noise: float = 0.0  # the share of dropout and decay that even a clean target gets
    jitter: float = 0.0  # the spread of the noise that training adds to a number's rank
    level_dropout: float = 0.0  # the share of uses in which even a common level is hidden

    def __post_init__(self) -> None:
        counts = ("members", "epochs", "batch_size", "number_width", "bins", "category_width")
        for name in (*counts, "effort", "learning_rate"):
            if (value := getattr(self, name)) is not None and value <= 0:
                raise ValueError(f"{name} must be above 0, but is {value}.")
        for name in ("dropout", "least_noise", "jitter", "level_dropout", "quantile"):
            if not 0 <= (value := getattr(self, name)) < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, but is {value}.")
        if self.loss not in ("squared", "absolute"):
            raise ValueError(f"loss must be 'squared' or 'absolute', but is {self.loss!r}.")

    def epochs_for(self, rows: int) -> int:
        return self.epochs or max(1, round(self.effort * min(100, 20 * (5_000 / rows) ** 0.25)))

    def batch_size_for(self, rows: int) -> int:
        return self.batch_size or min(1024, max(32, round(192 * (rows / 5_000) ** 0.4)))
