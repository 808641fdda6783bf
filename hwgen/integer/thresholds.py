"""What a `Threshold` computes."""

import numpy as np

from hwgen.integer.primitives import Threshold


def count_thresholds(step: Threshold, values: np.ndarray) -> np.ndarray:
    """The result for `values`, which broadcast against the step's arrays.

    A binary search, since 16 bits have 65,535 thresholds per channel.
    """
    *channels, count = step.thresholds.shape
    signed = values * step.sign
    rows = np.arange(np.prod(channels, dtype=np.int64)).reshape(channels) * count
    flat = step.thresholds.ravel()
    reached = np.zeros(np.broadcast_shapes(np.shape(signed), rows.shape), np.int64)
    for bit in reversed(range(count.bit_length())):
        tried = np.minimum(reached + (1 << bit), count)
        reached = np.where(signed >= flat[rows + tried - 1], tried, reached)
    return np.asarray(reached + step.base)
