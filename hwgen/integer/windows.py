"""Which input positions a sliding window reads."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hwgen.graph import Shape
from hwgen.integer.primitives import Windowed
from hwgen.integer.range import Range


def positions(step: Windowed, result: Shape, axis: int) -> np.ndarray:
    """The row or column of the input that each output reads at each kernel position."""
    runs, within = np.divmod(np.arange(result[axis]), step.run[axis])
    starts = runs * step.stride[axis] + within * step.run_stride[axis] - step.padding[axis]
    return starts[:, None] + np.arange(step.kernel[axis]) * step.dilation[axis]


def margins(step: Windowed, source: Shape, result: Shape, axis: int) -> tuple[int, int]:
    """How far the windows go past each end of the input."""
    spans = (
        (result[axis] // step.run[axis] - 1) * step.stride[axis],
        (step.run[axis] - 1) * step.run_stride[axis],
        (step.kernel[axis] - 1) * step.dilation[axis],
    )
    first, last = (sum(end(span, 0) for span in spans) - step.padding[axis] for end in (min, max))
    return max(-first, 0), max(last + 1 - source[axis], 0)


def reads_padding(step: Windowed, source: Shape, result: Shape) -> bool:
    return any(any(margins(step, source, result, axis)) for axis in (0, 1))


def window_range(step: Windowed, source: Shape, result: Shape, values: Range) -> Range:
    """What a window can hold: the input's `values` and, if any window leaves it, the fill."""
    return values.including(step.fill) if reads_padding(step, source, result) else values


def taps(step: Windowed, maps: np.ndarray, result: Shape) -> Iterator[np.ndarray]:
    """For each kernel position, row by row, what every output position reads there.

    `maps` is (samples, height, width, channels).
    """
    view = window_view(step, maps, result)
    for y, x in np.ndindex(step.kernel):
        yield view[..., y, x, :].reshape(len(maps), *result[:2], maps.shape[3])


def padded(
    step: Windowed, maps: np.ndarray, result: Shape, spare: int = 0
) -> tuple[np.ndarray, int, int]:
    """The maps with all the fill that windows read, and how much of it is above and to the left.

    They get `spare` more channels, which hold anything.
    """
    samples, height, width, channels = maps.shape
    (top, bottom), (left, right) = (margins(step, (height, width), result, axis) for axis in (0, 1))
    if not (top or bottom or left or right or spare):
        return maps, 0, 0
    shape = samples, top + height + bottom, left + width + right, channels + spare
    wider = np.empty(shape, maps.dtype)
    wider[:, :top] = wider[:, top + height :] = step.fill
    wider[:, :, :left] = wider[:, :, left + width :] = step.fill
    wider[:, top : top + height, left : left + width, :channels] = maps
    return wider, top, left


def window_view(step: Windowed, maps: np.ndarray, result: Shape) -> np.ndarray:
    """Every window of (samples, height, width, channels), without a copy of each.

    Its axes are the sample, a run of rows and the row in it, the same for columns, the kernel's row
    and column, and the channel.
    """
    (samples, *_, channels), (maps, top, left) = maps.shape, padded(step, maps, result)
    axes = [(samples, maps.strides[0])]
    for axis, unit in enumerate(maps.strides[1:3]):
        axes.append((result[axis] // step.run[axis], step.stride[axis] * unit))
        axes.append((step.run[axis], step.run_stride[axis] * unit))
    axes += [(step.kernel[axis], step.dilation[axis] * maps.strides[axis + 1]) for axis in (0, 1)]
    lengths, strides = zip(*axes, (channels, maps.strides[3]), strict=True)
    first = maps[:, top - step.padding[0] :, left - step.padding[1] :]
    return as_strided(first, lengths, strides, writeable=False)
