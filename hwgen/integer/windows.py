"""Which input positions a sliding window reads."""

from collections.abc import Iterator

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.primitives import Pair, Windowed


def reach(step: Windowed, result: Shape) -> Pair:
    """How many rows and columns the window covers, from the start of the padding."""
    rows, columns = (
        (result[axis] - 1) * step.stride[axis] + (step.kernel[axis] - 1) * step.dilation[axis] + 1
        for axis in (0, 1)
    )
    return rows, columns


def reads_padding(step: Windowed, source: Shape, result: Shape) -> bool:
    rows, columns = reach(step, result)
    return any(step.padding) or rows > source[0] or columns > source[1]


def taps(step: Windowed, maps: np.ndarray, result: Shape) -> Iterator[np.ndarray]:
    """For each kernel position, row by row, what every output position reads there.

    `maps` is (samples, height, width, channels).
    """
    rows, columns = reach(step, result)
    top, left = step.padding
    below, right = max(rows - top - maps.shape[1], 0), max(columns - left - maps.shape[2], 0)
    padded = np.pad(maps, ((0, 0), (top, below), (left, right), (0, 0)), constant_values=step.fill)
    for y, x in np.ndindex(step.kernel):
        moved = padded[:, y * step.dilation[0] :, x * step.dilation[1] :]
        yield moved[:, :: step.stride[0], :: step.stride[1]][:, : result[0], : result[1]]
