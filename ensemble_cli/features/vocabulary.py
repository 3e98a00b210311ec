"""The first step of every model: the same columns and category codes for all rows."""

from functools import cached_property

import numpy as np

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Target
from ensemble_cli.dataset.frame import Category, Frame
from ensemble_cli.tables.levels import Known


@stored("vocabulary", shared=True)
class Vocabulary:
    """Gives later rows the training rows' columns and category codes; new levels are missing."""

    def __init__(self, keeps_new_levels: bool = False) -> None:
        self.keeps_new_levels = keeps_new_levels  # for an estimator with its own way with them

    def fit_transform(self, frame: Frame, target: Target) -> Frame:
        self.columns = list(frame.columns)
        self.levels = {name: frame.columns[name].levels for name in frame.names("i")}
        return frame

    @cached_property
    def _known(self) -> dict[str, Known]:
        return {name: Known(levels) for name, levels in self.levels.items()}

    def transform(self, frame: Frame) -> Frame:
        frame = frame.select(self.columns)
        for name, levels in self.levels.items():
            if (given := frame.columns[name]).levels != levels:
                places = self._known[name].positions(given.levels)
                if self.keeps_new_levels:
                    new = np.flatnonzero(places < 0)
                    places[new] = len(levels) + np.arange(len(new))
                    levels = [*levels, *(given.levels[at] for at in new)]
                frame.columns[name] = Category(np.concatenate([places, [-1]])[given.codes], levels)
        return frame
