"""The golden model's convolutions and rescaling for long runs, as loops that Numba compiles."""

import inspect
import math
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit
from numba.extending import register_jitable

from hwgen.graph import Shape
from hwgen.graph.rounding import Rounding
from hwgen.integer import lanes, rounding
from hwgen.integer.lanes import LANES, add_products, load, repeat, store
from hwgen.integer.primitives import Conv, Rescale
from hwgen.integer.rounding import SHIFTS, magnitude, narrow_type
from hwgen.integer.windows import padded, positions

_TILE = 8  # positions that share each load of weights
_CACHED_POSITIONS = 12 * _TILE
_LEAST_LINE = 256
_INT16, _INT32 = 1 << 15, 1 << 31

for _shift in SHIFTS.values():
    register_jitable(_shift)


def _compile(function: Callable[..., None], variant: str = "") -> Callable[..., None]:
    # Numba keeps machine code by the function's name, and notices changes only in its own file.
    sources = (inspect.getsource(module) for module in (lanes, rounding))
    function.__qualname__ += f"_{variant}{zlib.crc32(''.join(sources).encode()):08x}"
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # no folder can take the machine code
        return njit(function)


def _within(values: np.ndarray, largest: int, bits: int = 64) -> bool:
    """Whether no value is larger in size, and all fit in signed `bits`. Often their type tells."""
    high = min(largest, (1 << bits - 1) - 1)
    if values.dtype.kind == "i" and 1 << 8 * values.itemsize - 1 <= min(largest, high + 1):
        return True
    return -min(largest, high + 1) <= int(values.min()) and int(values.max()) <= high


class _Convolution:
    """With values and weights of 16 bits, and sums of 32."""

    def __init__(self, step: Conv) -> None:
        outputs, *_, depth = step.weights.shape
        self.is_depthwise = step.groups == outputs and depth == 1
        self.largest = -1
        """The greatest size of an input for which the sums fit."""
        fits = max(magnitude(step.weights), abs(step.fill)) < _INT16
        if fits and (step.groups == 1 or self.is_depthwise):
            gain = int(np.abs(step.weights, dtype=np.int64).sum(axis=(1, 2, 3)).max())
            self.largest = (_INT32 - 1 - magnitude(step.bias)) // max(gain, 1)
        if self.largest < abs(step.fill):
            return
        more = -outputs % LANES
        self.spare = more if self.is_depthwise else depth % 2
        self.bias = np.pad(step.bias, (0, more)).astype(np.int32)
        # A depthwise weight pairs with a zero, which meets the upper half of its widened value.
        weights = np.pad(step.weights.astype(np.int16), [(0, more), (0, 0), (0, 0), (0, depth % 2)])
        if self.is_depthwise:
            pairs = weights[..., 0].view(np.uint16).astype(np.int32)
        else:
            pairs = np.ascontiguousarray(weights).view(np.int32)
        self.weights = pairs.reshape(len(pairs) // LANES, LANES, -1).swapaxes(1, 2).ravel()
        self.places: dict[tuple[Shape, Shape], tuple[np.ndarray, np.ndarray]] = {}

    def sums(self, step: Conv, shape: Shape, maps: np.ndarray) -> np.ndarray | None:
        if self.largest < abs(step.fill) or not _within(maps, self.largest, 16):
            return None
        # The loops check no index, and a stored program can be inconsistent.
        outputs, *kernel, depth = step.weights.shape
        sizes = maps.shape[3], shape[2], step.bias.size, *step.kernel
        is_ragged = shape[0] % step.run[0] or shape[1] % step.run[1]
        if sizes != (depth * step.groups, outputs, outputs, *kernel) or is_ragged:
            return None
        maps = np.ascontiguousarray(maps, np.int16)
        maps, top, left = padded(step, maps, shape, self.spare)
        if not self.is_depthwise:
            maps = maps.view(np.int32)
        if (key := (maps.shape, shape)) not in self.places:
            self.places = {key: self._places(step, shape, maps.shape, top, left)}
        starts, taps = self.places[key]
        sums = np.empty(len(starts) * shape[2] + LANES, np.int32)
        loop = _each_channel if self.is_depthwise else _all_channels
        loop(maps.ravel(), starts, taps, self.weights, self.bias, sums, shape[2])
        return sums[: len(maps) * math.prod(shape)].reshape(len(maps), *shape)

    def _places(
        self, step: Conv, shape: Shape, maps: Shape, top: int, left: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where each window starts in the flat maps, and how far from there it reads."""
        samples, height, width, depth = maps
        rows = (positions(step, shape, 0) + top) * width * depth
        columns = (positions(step, shape, 1) + left) * depth
        firsts = np.arange(samples) * height * width * depth
        starts = np.add.outer(firsts, np.add.outer(rows[:, 0], columns[:, 0])).ravel()
        taps = np.add.outer(rows[0] - rows[0, 0], columns[0] - columns[0, 0])
        taps = np.add.outer(taps, np.arange(1 if self.is_depthwise else depth))
        return np.pad(starts, (0, -len(starts) % _TILE), "edge"), taps.ravel()


# In both loops, the last block of channels may run over into the next position. So it goes first.
@_compile
def _all_channels(
    pairs: Any, starts: Any, taps: Any, weights: Any, bias: Any, sums: Any, outputs: int
) -> None:
    for first in range(0, len(starts), _CACHED_POSITIONS):
        for block in range(len(bias) - LANES, -1, -LANES):
            for tile in range(first, min(first + _CACHED_POSITIONS, len(starts)), _TILE):
                p0, p1, p2, p3, p4, p5, p6, p7 = starts[tile : tile + _TILE]
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(bias, block)
                for number, tap in enumerate(taps):
                    factors = load(weights, block * len(taps) + number * LANES)
                    s0 = add_products(s0, repeat(pairs, p0 + tap), factors)
                    s1 = add_products(s1, repeat(pairs, p1 + tap), factors)
                    s2 = add_products(s2, repeat(pairs, p2 + tap), factors)
                    s3 = add_products(s3, repeat(pairs, p3 + tap), factors)
                    s4 = add_products(s4, repeat(pairs, p4 + tap), factors)
                    s5 = add_products(s5, repeat(pairs, p5 + tap), factors)
                    s6 = add_products(s6, repeat(pairs, p6 + tap), factors)
                    s7 = add_products(s7, repeat(pairs, p7 + tap), factors)
                for number, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(sums, (tile + number) * outputs + block, total)


@_compile
def _each_channel(
    values: Any, starts: Any, taps: Any, weights: Any, bias: Any, sums: Any, outputs: int
) -> None:
    for first in range(0, len(starts), _CACHED_POSITIONS):
        for block in range(len(bias) - LANES, -1, -LANES):
            for tile in range(first, min(first + _CACHED_POSITIONS, len(starts)), 4):
                p0, p1, p2, p3 = starts[tile : tile + 4]
                s0 = s1 = s2 = s3 = load(bias, block)
                for number, tap in enumerate(taps):
                    factors = load(weights, block * len(taps) + number * LANES)
                    s0 = add_products(s0, load(values, p0 + block + tap), factors)
                    s1 = add_products(s1, load(values, p1 + block + tap), factors)
                    s2 = add_products(s2, load(values, p2 + block + tap), factors)
                    s3 = add_products(s3, load(values, p3 + block + tap), factors)
                for number, total in enumerate((s0, s1, s2, s3)):
                    store(sums, (tile + number) * outputs + block, total)


class _Scaling:
    """With constants for each channel, and products within 64 bits."""

    def __init__(self, step: Rescale) -> None:
        constants = step.offset, step.multiplier, step.shift
        shape = np.broadcast_shapes(*(each.shape for each in constants))
        channels = math.prod(shape)
        self.largest = -1
        """The greatest size of an input for which the products fit."""
        if channels == math.prod(shape[-1:]) and (shift := magnitude(step.shift)) < 63:
            room = 2**63 - 2**shift - abs(step.zero_point)
            self.largest = room // max(magnitude(step.multiplier), 1) - magnitude(step.offset) - 1
        if self.largest >= 0:
            line = channels * math.ceil(_LEAST_LINE / channels)
            each = (np.broadcast_to(constant, shape).astype(np.int64) for constant in constants)
            self.lines = [np.resize(constant, line) for constant in each]

    def codes(self, step: Rescale, values: np.ndarray) -> np.ndarray | None:
        if not _within(values, self.largest):
            return None
        if values.dtype != np.int32:
            values = values.astype(np.int64, copy=False)
        codes = np.empty(values.shape, narrow_type(max(-step.low - 1, step.high)))
        limits = map(int, (step.zero_point, step.low, step.high))
        _scaling_loop(step.rounding)(values.ravel(), *self.lines, *limits, codes.ravel())
        return codes


@cache
def _scaling_loop(rule: Rounding) -> Callable[..., None]:
    shifted = SHIFTS[rule]

    def loop(
        values: Any,
        offset: Any,
        multiplier: Any,
        shift: Any,
        zero_point: int,
        low: int,
        high: int,
        codes: Any,
    ) -> None:
        for first in range(0, len(values), len(shift)):
            line, results = values[first : first + len(shift)], codes[first:]
            for n in range(len(line)):
                scaled = shifted((line[n] + offset[n]) * multiplier[n], shift[n])
                results[n] = min(max(scaled + zero_point, low), high)

    return _compile(loop, rule.name)


_convolutions: WeakKeyDictionary[Conv, _Convolution] = WeakKeyDictionary()
_scalings: WeakKeyDictionary[Rescale, _Scaling] = WeakKeyDictionary()


def compiled_result(step: Conv | Rescale, shape: Shape, values: np.ndarray) -> np.ndarray | None:
    """The step's result in some integer type, or None if its numbers are too wide for the loops."""
    if isinstance(step, Conv):
        if step not in _convolutions:
            _convolutions[step] = _Convolution(step)
        return _convolutions[step].sums(step, shape, values)
    if step not in _scalings:
        _scalings[step] = _Scaling(step)
    return _scalings[step].codes(step, values)
