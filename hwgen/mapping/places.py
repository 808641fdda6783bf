"""Which input values a step reads, worked out for the hardware.

The golden model has its own code for this, so that a mistake in either shows as a mismatch. It
slices padded maps, whereas this counts through loops, as the hardware does.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.primitives import Rearrange, Windowed
from hwgen.integer.range import Range

OUTSIDE = -1
"""The place of a value that is padding."""

Loops = Sequence[tuple[int, int]]
"""The count and the step of each loop, the outermost first."""


def with_rank(sizes: Shape, rank: int) -> Shape:
    """The shape as which `sizes` broadcasts against one of that rank."""
    return tuple(sizes[axis] if -axis <= len(sizes) else 1 for axis in range(-rank, 0))


def window_places(step: Windowed, source: Shape, result: Shape) -> np.ndarray:
    """For each output position, kernel position and channel, the place in the flat input."""
    rows, columns = (_window_lines(step, result, axis) for axis in (0, 1))
    at = rows[:, None, :, None, None], columns[:, None, :, None], np.arange(source[2])
    return _flat(at, source).reshape(result[0] * result[1], -1, source[2])


def reads_own_pixel(step: Windowed, source: Shape, result: Shape) -> bool:
    return step.kernel == (1, 1) and all(
        _window_lines(step, result, axis).ravel().tolist() == list(range(source[axis]))
        for axis in (0, 1)
    )


def window_has_padding(step: Windowed, source: Shape, result: Shape) -> bool:
    return any(
        _leaves(-step.padding[axis], _window_loops(step, result, axis), source[axis])
        for axis in (0, 1)
    )


def range_in_window(step: Windowed, source: Shape, result: Shape, values: Range) -> Range:
    """The input's `values` and, if any window holds it, the fill."""
    return values.including(step.fill) if window_has_padding(step, source, result) else values


def source_places(step: Rearrange) -> np.ndarray:
    """For each element of the output, its place in the flat input."""
    at = []
    for axis, start in enumerate(step.start):
        loops = [(w.count, w.step) if w.axis == axis else (1, 0) for w in step.walks]
        at.append(_counted(start, loops))
    return np.broadcast_to(_flat(at, step.view), [walk.count for walk in step.walks]).ravel()


def move_has_padding(step: Rearrange) -> bool:
    return any(
        _leaves(start, [(w.count, w.step) for w in step.walks if w.axis == axis], step.view[axis])
        for axis, start in enumerate(step.start)
    )


def _window_loops(step: Windowed, result: Shape, axis: int) -> Loops:
    return [
        (result[axis] // step.run[axis], step.stride[axis]),
        (step.run[axis], step.run_stride[axis]),
        (step.kernel[axis], step.dilation[axis]),
    ]


def _window_lines(step: Windowed, result: Shape, axis: int) -> np.ndarray:
    """(outputs, kernel positions) rows or columns of the input."""
    lines = _counted(-step.padding[axis], _window_loops(step, result, axis))
    return lines.reshape(result[axis], step.kernel[axis])


def _counted(start: int, loops: Loops) -> np.ndarray:
    """What a counter holds in each turn, with an axis for each loop."""
    moves = (np.arange(count) * step for count, step in loops)
    return reduce(np.add.outer, moves, np.array(start))


def _leaves(start: int, loops: Loops, size: int) -> bool:
    travel = sum((count - 1) * abs(step) for count, step in loops)
    lowest = start + sum((count - 1) * min(step, 0) for count, step in loops)
    return not 0 <= lowest < size - travel


def _flat(coordinates: Sequence[np.ndarray], shape: Shape) -> np.ndarray:
    beyond = ((at < 0) | (at >= size) for at, size in zip(coordinates, shape, strict=True))
    nearest = np.ravel_multi_index(tuple(coordinates), shape, mode="clip")
    return np.where(reduce(np.logical_or, beyond), OUTSIDE, nearest)
