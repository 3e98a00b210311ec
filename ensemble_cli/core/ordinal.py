"""Between probabilities of ordered classes, and one number on their scale from 0."""

from functools import cache

import numpy as np

from ensemble_cli.core.combine import softmax
from ensemble_cli.core.task import Array


def expected_class(probabilities: Array) -> Array:
    # Class by class, so that a row's result does not depend on how rows are batched.
    return (probabilities * np.arange(probabilities.shape[-1])).sum(axis=-1)


def around(places: Array, classes: int) -> Array:
    """A bell of probabilities whose expected class is that place. So a mean of regressions on the
    classes is the same whether it is taken before or after this."""
    return _bells(np.interp(places, *_centres(classes)), classes)


def _bells(centres: Array, classes: int) -> Array:
    spread = max(0.7, classes / 10)
    return softmax(-0.5 * ((np.arange(classes) - centres[:, None]) / spread) ** 2)


@cache
def _centres(classes: int) -> tuple[Array, Array]:
    """The ends of the scale cut a bell off, which moves its mean from its centre."""
    centres = np.linspace(-classes, 2 * classes - 1, 3001)
    return expected_class(_bells(centres, classes)), centres
