"""Real factors as an integer multiplier and a right shift."""

import itertools
from collections.abc import Iterator

import numpy as np

_MULTIPLIER_BITS = 31
LARGEST_FACTOR = 2.0 ** (_MULTIPLIER_BITS - 1)


def fixed_point(factor: np.ndarray, largest: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The 31-bit multiplier and the shift that TFLite's `QuantizeMultiplier` chooses.

    TFLite drops a factor that takes all 32-bit values to zero. For wider values, give the `largest`
    size that they have.
    """
    # Beyond this any input but zero saturates, and the shift would be negative.
    fraction, exponent = np.frexp(np.minimum(np.abs(factor), LARGEST_FACTOR))
    multiplier = np.floor(np.ldexp(fraction, _MULTIPLIER_BITS) + 0.5).astype(np.int64)
    carry = multiplier >> _MULTIPLIER_BITS
    multiplier, exponent = multiplier >> carry, exponent + carry
    vanishes = exponent < -max(_MULTIPLIER_BITS, largest.bit_length())
    return (
        np.where(vanishes, 0, multiplier * np.sign(factor).astype(np.int64)),
        _MULTIPLIER_BITS - np.where(vanishes, 0, exponent),
    )


def short_fixed_point(factor: np.ndarray, bits: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """The least multiplier and shift that keep the first `bits` bits of `factor`."""
    multiplier, shift = fixed_point(factor, largest)
    dropped = max(_MULTIPLIER_BITS - bits, 0)
    multiplier = (multiplier + (1 << dropped >> 1)) >> dropped << dropped
    zeros = np.log2(np.where(multiplier, multiplier & -multiplier, 1 << shift)).astype(np.int64)
    spare = np.minimum(zeros, shift)
    return multiplier >> spare, shift - spare


def reciprocal(divisor: np.ndarray, largest: int) -> tuple[np.ndarray, int]:
    """The least multiplier and shift that, with `HALF_AWAY`, round `x / divisor` exactly.

    The multiplier is rounded up, so ties still go away from zero. Any other quotient is at least
    `1 / (2 * divisor)` short of a tie, and for `|x| <= largest` the excess stays below that.
    """
    excess = (int((-(1 << shift) % divisor).max()) for shift in itertools.count())
    shift = next(shift for shift, most in enumerate(excess) if 2 * most * largest < 1 << shift)
    return -(-(1 << shift) // divisor), shift


def unit_divisors() -> Iterator[int]:
    """What to divide a step by, in search of a common one: simple ratios, then powers of two."""
    return itertools.chain(range(1, 65), (1 << bits for bits in itertools.count(7)))
