"""Whole numbers in floating-point types, which NumPy computes several times faster than int64.

Each function rules out any rounding that would change a result. A float32 is at most 2**24 in size.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile
from weakref import WeakKeyDictionary

import numpy as np

from hwgen.graph import Shape
from hwgen.graph.rounding import Rounding
from hwgen.integer.primitives import Rescale
from hwgen.integer.rounding import FIRST_ROUNDING_BITS, magnitude, rescale

BLOCK_ELEMENTS = 1 << 15
"""So many values stay in the processor's cache from one operation to the next."""
_FLOAT32_WHOLE = 1 << 24
_FRACTION_BITS = 14  # with fewer, too many values would be in doubt
_MOST_DOUBTFUL = 1 / 8
_MOST_SHIFT = 100  # float32 ends near 2**-126
_estimates: WeakKeyDictionary[Rescale, dict[type, list[np.ndarray]]] = WeakKeyDictionary()


def exact_type(bound: int) -> type[np.number]:
    """The fastest type that holds every integer up to `bound`.

    BLAS then rounds nothing, in whatever order it sums.
    """
    if bound <= _FLOAT32_WHOLE:
        return np.float32
    return np.float64 if bound <= 1 << 53 else np.int64


def in_blocks(shape: Shape, *constants: np.ndarray) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """Parts of a flattened array of `shape`, each with the constants that broadcast against it.

    NumPy is slow along a short axis, such as that of a few channels.
    """
    shapes = [tuple(dropwhile(lambda length: length == 1, c.shape)) for c in constants]
    period, size = shape[len(shape) - max(map(len, shapes), default=0) :], math.prod(shape)
    repeats = math.ceil(min(size, BLOCK_ELEMENTS) / math.prod(period))
    length, lines = repeats * math.prod(period), []
    for constant, own in zip(constants, shapes, strict=True):
        lines.append(np.empty(length, constant.dtype) if own else constant.reshape(()))
        if own:
            lines[-1].reshape(repeats, *period)[...] = constant.reshape(own)
    for first in range(0, size, length):
        if size - first < length:
            lines = [line[: size - first] if line.ndim else line for line in lines]
        yield slice(first, first + length), lines


def rescale_in_floats(step: Rescale, values: np.ndarray) -> np.ndarray | None:
    """The result of `step` as floats, or None where integers do better.

    Each value is estimated from above, and rounded down. Where the true value, a little less, could
    round otherwise, integers decide.
    """
    operand = _FLOAT32_WHOLE if values.dtype == np.float32 else magnitude(values)
    estimates, least = _estimates.setdefault(step, {}), exact_type(operand)
    if least not in estimates:
        estimates[least] = _estimate(step, operand)
    if not (constants := estimates[least]):
        return None
    dtype = constants[0].dtype.type
    flat = values.astype(dtype, copy=False).ravel()
    result, doubtful = np.empty_like(flat), np.empty(flat.shape, bool)
    low, high = dtype(step.low + 0.5), dtype(step.high + 0.5)
    for block, (factor, addend, doubt, *offset) in in_blocks(values.shape, *constants):
        scaled = (flat[block] + offset[0] if offset else flat[block]) * factor
        scaled += addend
        scaled.clip(low, high, out=scaled)
        scaled -= np.floor(scaled, out=result[block])
        np.less(scaled, doubt, out=doubtful[block])
    places = np.flatnonzero(doubtful)
    if len(places) > _MOST_DOUBTFUL * values.size:
        return None
    result = result.reshape(values.shape)
    if len(places):
        _redo(step, values, result, places)
    return result


def _estimate(step: Rescale, operand: int) -> list[np.ndarray]:
    """A factor, an addend, the fraction below which a result is in doubt, and any offset.

    There are none if no float can estimate the step for inputs up to `operand`.
    """
    reach = max(abs(step.low), abs(step.high)) + abs(step.zero_point) + 2
    dtype = exact_type(max(operand, magnitude(step.offset), reach << _FRACTION_BITS))
    if dtype is np.int64 or magnitude(step.shift) > _MOST_SHIFT:
        return []
    # Six roundings, each by at most half of the last bit. A larger value is clipped.
    error = 4 * reach * 2.0 ** (-23 if dtype is np.float32 else -52)
    half, less_if_negative = _rounding_terms(step)
    constants = (
        np.ldexp(step.multiplier.astype(np.float64), -step.shift),
        half + step.zero_point + error,
        2 * error + (less_if_negative if step.low < step.zero_point else 0),
        *[step.offset] * bool(step.offset.any()),
    )
    return [np.asarray(constant, dtype) for constant in constants]


def _rounding_terms(step: Rescale) -> tuple[np.ndarray, np.ndarray]:
    """What is added before rounding down, ties aside, and how much less to a negative value."""
    half = np.full(step.shift.shape, 0.5)
    if step.rounding is Rounding.FLOOR:
        return half * (step.shift == 0), 0 * half  # a whole number is safest in the middle
    if step.rounding is not Rounding.TWICE:
        return half, 0 * half
    first_unit = np.ldexp(1.0, FIRST_ROUNDING_BITS - step.shift) * (
        step.shift > FIRST_ROUNDING_BITS
    )
    return half + first_unit / 2, first_unit


def _redo(step: Rescale, values: np.ndarray, result: np.ndarray, places: np.ndarray) -> None:
    """Computes the `result` at these flat `places` in integers."""
    index = np.unravel_index(places, values.shape)
    offset, multiplier, shift = (
        np.broadcast_to(array, values.shape)[index]
        for array in (step.offset, step.multiplier, step.shift)
    )
    there = replace(step, offset=offset, multiplier=multiplier, shift=shift)
    result[index] = rescale(there, values[index].astype(np.int64))
