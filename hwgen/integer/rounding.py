"""Exact scaling of integers: what `Rescale` and its rounding rules mean."""

import numpy as np

from hwgen.graph.rounding import Rounding
from hwgen.integer.primitives import Rescale

FIRST_ROUNDING_BITS = 31
# Leaves room in int64 for the rounding constant and the zero point.
_SAFE_PRODUCT_BITS = 61


def magnitude(values: np.ndarray) -> int:
    """The greatest absolute value, as a Python integer that cannot overflow."""
    return max(-int(values.min(initial=0)), int(values.max(initial=0)))


def narrow_type(bound: int) -> type[np.signedinteger]:
    """A type for whole numbers from `-bound` to `bound`."""
    return np.int16 if bound < 1 << 15 else np.int32 if bound < 1 << 31 else np.int64


def _floor(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return values >> shift


def _half_up(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return (values + ((1 << shift) >> 1)) >> shift


def _half_away(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return _half_up(values - ((values < 0) & (shift > 0)), shift)


def _half_even(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    ties_go_down = ((values >> shift) & 1) == 0
    return _half_up(values - (ties_go_down & (shift > 0)), shift)


def _twice(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    first = np.minimum(shift, FIRST_ROUNDING_BITS)
    return _half_away(_half_up(values, first), shift - first)


SHIFTS = {
    Rounding.FLOOR: _floor,
    Rounding.HALF_UP: _half_up,
    Rounding.HALF_AWAY: _half_away,
    Rounding.HALF_EVEN: _half_even,
    Rounding.TWICE: _twice,
}
"""They take only operators that Numba also has for single numbers."""


def shift_right(values: np.ndarray, shift: np.ndarray, rounding: Rounding) -> np.ndarray:
    """`values / 2**shift`, rounded. Both are int64, or both hold Python integers."""
    return SHIFTS[rounding](values, shift)


def rescale(step: Rescale, values: np.ndarray) -> np.ndarray:
    """The result of `step`, in Python integers where int64 could overflow."""
    operand = magnitude(values) + magnitude(step.offset)
    product = max(operand, 1) * max(magnitude(step.multiplier), 1)
    fits = max(product.bit_length(), magnitude(step.shift)) <= _SAFE_PRODUCT_BITS
    codes, offset, multiplier, shift = (
        np.atleast_1d(array).astype(np.int64 if fits else object, copy=False)
        for array in (values, step.offset, step.multiplier, step.shift)
    )
    scaled = shift_right((codes + offset) * multiplier, shift, step.rounding)
    return np.clip(scaled + step.zero_point, step.low, step.high).astype(np.int64, copy=False)
