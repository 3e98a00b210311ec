"""The recipe `drop`: it keeps columns from the model, once the steps before it have used them."""

from ensemble_cli.core.tags import stored
from ensemble_cli.core.task import Target
from ensemble_cli.dataset.frame import Frame
from ensemble_cli.features import DATE_PARTS
from ensemble_cli.features.recipes.base import Columns, Recipe
from ensemble_cli.features.recipes.options import OnAnyColumns


@stored("drop", shared=True)
class Drop(Recipe):
    takes = OnAnyColumns

    def learn(self, frame: Frame, target: Target) -> Columns:
        return {}

    def generate(self, frame: Frame) -> Columns:
        return {}

    def _given(self, frame: Frame) -> Frame:
        return frame

    def _extend(self, frame: Frame, columns: Columns) -> Frame:
        named = self.only or ()
        gone = {*named, *(f"{name}.{part}" for name in named for part in DATE_PARTS)}
        return frame.select(name for name in frame.columns if name not in gone)
