"""AUC from a histogram in place of a sort, for searching only."""

import numpy as np

from ensemble_cli.core.compiling import compiled
from ensemble_cli.core.task import Array

# A bin is the top bits of a float32's distance to 0 or to 1, whichever is nearer. So bins are
# finest at both ends, where the probabilities of rare classes crowd: 256 for each halving.
_SHIFT = 15
_SMALLEST = np.float32(2.0**-20)
_FIRST = int(_SMALLEST.view(np.int32)) >> _SHIFT
_HALF = (int(np.float32(0.5).view(np.int32)) >> _SHIFT) - _FIRST + 1
_BLOCK = 2048


@compiled(error_model="numpy")
def binned_aucs(
    values: Array, candidates: Array, total: Array, size: int, positive: Array, weights: Array
) -> Array:
    """The AUC of (total + values[candidate]) / size, for each candidate."""
    areas, counts = np.empty(len(candidates)), np.empty(4 * _HALF, dtype=np.float64)
    cells, scale = np.empty(_BLOCK, dtype=np.uint32), np.float32(1 / size)
    for place in range(len(candidates)):
        member = values[candidates[place]]
        counts[:] = 0
        for start in range(0, len(total), _BLOCK):
            end = min(start + _BLOCK, len(total))
            sums, own, labels = total[start:end], member[start:end], positive[start:end]
            for row in range(end - start):  # apart from the counting, so that it is vectorised
                p = (sums[row] + own[row]) * scale
                near = np.float32(max(min(p, np.float32(1) - p), _SMALLEST))
                step = (near.view(np.int32) >> _SHIFT) - _FIRST
                cells[row] = 2 * (step if p < 0.5 else 2 * _HALF - 1 - step) + labels[row]
            block_weights = weights[start:end]
            for row in range(end - start):
                counts[cells[row]] += block_weights[row]
        area = negatives = positives = 0.0
        for cell in range(0, len(counts), 2):
            area += counts[cell + 1] * (negatives + counts[cell] / 2)
            negatives += counts[cell]
            positives += counts[cell + 1]
        areas[place] = area / (negatives * positives)
    return areas
