"""The golden model's convolution, as matrix products in a type that keeps them exact."""

import math
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.floats import BLOCK_ELEMENTS, exact_type, in_blocks
from hwgen.integer.primitives import Conv
from hwgen.integer.rounding import magnitude
from hwgen.integer.windows import window_view

# BLAS repacks the weights for each product, which takes some rows to repay.
_FEWEST_ROWS = 256
_MOST_WINDOW_ELEMENTS = 1 << 22
_prepared: WeakKeyDictionary[Conv, tuple[int, np.ndarray]] = WeakKeyDictionary()


def convolve(step: Conv, shape: Shape, maps: np.ndarray) -> np.ndarray:
    """Whole numbers, as are the `maps`, in any type that holds them."""
    if step not in _prepared:
        widest = exact_type(magnitude(step.weights))
        weights = step.weights.astype(widest).reshape(step.groups, -1, step.weights[0].size)
        gains = np.abs(weights).sum(axis=2, dtype=np.int64)
        _prepared[step] = int(gains.max()), weights
    gain, weights = _prepared[step]
    dtype = exact_type(gain * max(magnitude(maps), abs(step.fill), 1) + magnitude(step.bias))
    maps, weights = maps.astype(dtype, copy=False), weights.astype(dtype, copy=False)
    is_depthwise = step.groups > 1 and step.weights.shape[3] == 1
    sums = (_each_channel if is_depthwise else _products)(step, shape, maps, weights)
    sums = sums.reshape(len(maps), *shape)
    flat = sums.ravel()
    for block, [bias] in in_blocks(sums.shape, step.bias.astype(dtype)):
        part = flat[block]
        part += bias
    return sums


def _products(step: Conv, shape: Shape, maps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights` is (groups, outputs, values in a window)."""
    groups, outputs, depth = weights.shape
    view = window_view(step, maps, shape)
    view = np.moveaxis(view.reshape(*view.shape[:-1], groups, -1), -2, -4)
    sums = np.empty((*view.shape[:-4], groups, outputs), maps.dtype)
    rows = max(4 * BLOCK_ELEMENTS // (groups * depth), _FEWEST_ROWS)
    for block in _blocks(sums.shape[:-2], min(rows, _MOST_WINDOW_ELEMENTS // (groups * depth))):
        windows = np.ascontiguousarray(view[block]).reshape(-1, groups, depth)
        result = sums[block].reshape(-1, groups, outputs)
        np.matmul(windows.swapaxes(0, 1), weights.swapaxes(1, 2), out=result.swapaxes(0, 1))
    return sums


def _each_channel(step: Conv, shape: Shape, maps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if weights.shape[1] > 1:
        maps = maps.repeat(weights.shape[1], axis=3)
    view = np.moveaxis(window_view(step, maps, shape), (5, 6), (3, 4))
    # With weights for a whole line of outputs, NumPy's inner loop runs along all of it.
    line = np.tile(weights.reshape(shape[2], *step.kernel).transpose(1, 2, 0), shape[1])
    sums = np.empty((*view.shape[:3], line.shape[2]), maps.dtype)
    for block in _blocks(sums.shape[:3], BLOCK_ELEMENTS // line.shape[2]):
        lines = view[block].reshape(*sums[block].shape[:-1], *line.shape)
        np.einsum("...ijx,ijx->...x", lines, line, out=sums[block])
    return sums


def _blocks(shape: Shape, most: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into contiguous parts of up to `most` elements, or else of one."""
    most = max(most, 1)
    axis = next(n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= most)
    length = most // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for first in range(0, shape[axis], length):
            yield (*outer, slice(first, first + length))
