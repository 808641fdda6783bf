"""The 32-bit fixed-point functions behind TFLite's 8-bit kernels, with every rounding in place.

Results have 31 fraction bits, and `ONE` is the largest of them.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from hwgen.integer.formula import Expression
from hwgen.integer.primitives import Rounding
from hwgen.integer.rounding import shift_right

ONE = 2**31 - 1
NEWTON_BITS = 29
# The first guess is within 1/17 of the reciprocal, and each step squares the error.
_NEWTON_ERROR_BITS = (26, 22, 14)

Number = TypeVar("Number", np.ndarray, Expression)


def product(a: Number, b: Number | int, bits: int = 31) -> Number:
    """`a * b / 2**bits`, with ties rounded up."""
    return (a * b + (1 << (bits - 1))) >> bits


def halve(values: np.ndarray, times: int) -> np.ndarray:
    """`values / 2**times`, with ties rounded away from zero."""
    return shift_right(values, np.array(times), Rounding.HALF_AWAY)


def round_away(values: np.ndarray) -> np.ndarray:
    """C's `round`, in the type of `values`."""
    return np.trunc(values.astype(np.float64) + np.copysign(0.5, values)).astype(values.dtype)


def _fixed(real: float, bits: int = 31) -> int:
    return round(math.ldexp(real, bits))


def exp_negative(values: np.ndarray, fraction_bits: int) -> np.ndarray:
    """`exp(x)` for `x <= 0`: a polynomial within a quarter, times a factor per higher bit."""
    quarter = 1 << (fraction_bits - 2)
    within = values % quarter - quarter
    x = (within << (31 - fraction_bits)) + _fixed(1 / 8)
    square = product(x, x)
    higher = halve(product(square, square), 2) + product(square, x)
    series = x + halve(product(higher, _fixed(1 / 3)) + square, 1)
    centre = _fixed(math.exp(-1 / 8))
    result = centre + product(series, centre)
    for bit in range(fraction_bits - 2, 31):
        factor = _fixed(math.exp(-(2.0 ** (bit - fraction_bits))))
        result = np.where((within - values) >> bit & 1, product(result, factor), result)
    return np.where(values == 0, ONE, result)


def reciprocal(
    divisor: Number, bits: int, narrow: Callable[[Number, int], Number] = lambda x, width: x
) -> Number:
    """`1 / d` with `NEWTON_BITS` fraction bits, for `d = divisor / 2**bits` from 1/2 to 1.

    `narrow` is told how many signed bits each error fits in.
    """
    slope, intercept = _fixed(-32 / 17, NEWTON_BITS), _fixed(48 / 17, NEWTON_BITS)
    guess = product(divisor, slope, bits) + intercept
    for width in _NEWTON_ERROR_BITS:
        error = narrow((1 << NEWTON_BITS) - product(divisor, guess, bits), width)
        guess = guess + (product(guess, error) << 2)
    return guess


def _two_over_one_plus(values: np.ndarray) -> np.ndarray:
    return reciprocal((values + (1 << 31)) >> 1, 31)


def logistic(values: np.ndarray, fraction_bits: int) -> np.ndarray:
    upper = np.minimum(_two_over_one_plus(exp_negative(-abs(values), fraction_bits)) << 1, ONE)
    return np.select([values > 0, values < 0], [upper, ONE - upper], 1 << 30)


def tanh(values: np.ndarray, fraction_bits: int) -> np.ndarray:
    power = exp_negative(-abs(values), fraction_bits - 1)
    return np.sign(values) * np.minimum((_two_over_one_plus(power) - (1 << NEWTON_BITS)) << 2, ONE)
