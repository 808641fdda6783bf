"""A `Rescale` as a formula, also where its product is wider than the accumulator."""

from collections.abc import Callable

import numpy as np

from hwgen.graph.rounding import Rounding
from hwgen.integer.formula import Expression, clip, less, maximum, minimum, shift_right
from hwgen.integer.primitives import Rescale
from hwgen.integer.range import Range
from hwgen.integer.rounding import FIRST_ROUNDING_BITS

_MOST_BITS = 61


def rescaling(
    step: Rescale, values: Range
) -> tuple[tuple[np.ndarray, ...], Callable[..., Expression]]:
    """Three arrays, and a function of a value and of an element of each."""
    offsets = Range.of(step.offset)
    operand = Range(values.low + offsets.low, values.high + offsets.high).magnitude.bit_length()
    dropped, multiplier, shift = _split(step, operand)

    def rescaled(value: Expression, offset: Expression, *scale: Expression) -> Expression:
        if dropped:
            scaled = _in_two_parts(value + offset, *scale, dropped=dropped, rounding=step.rounding)
        else:
            scaled = shift_right((value + offset) * scale[0], scale[1], step.rounding)
        return clip(scaled + step.zero_point, step.low, step.high)

    return (step.offset, multiplier, shift), rescaled


def _split(step: Rescale, operand_bits: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The fewest low bits of the product to drop, and a multiplier and a shift that allow it.

    If none do, it drops none, and the formula is refused as too wide.
    """
    for dropped in range(FIRST_ROUNDING_BITS):
        # The bit that decides the rounding must stay.
        lacking = np.maximum(dropped + bool(dropped) - step.shift, 0)
        multiplier = np.asarray(step.multiplier.astype(object) << lacking, object)
        bits = Range.of(multiplier).magnitude.bit_length()
        if max(operand_bits + bits - dropped, bits) <= _MOST_BITS:
            return dropped, multiplier.astype(np.int64), np.asarray(step.shift + lacking)
    return 0, step.multiplier, step.shift


def _in_two_parts(
    value: Expression, *scale: Expression, dropped: int, rounding: Rounding
) -> Expression:
    """One bit stands for the product's `dropped` lowest ones, as it is only asked if any is set."""
    (multiplier, shift), mask = scale, (1 << dropped) - 1
    low = value * (multiplier & mask)
    product = (value * (multiplier >> dropped) + (low >> dropped) << 1) + less(0, low & mask)
    if rounding is not Rounding.TWICE:
        return shift_right(product, shift - (dropped - 1), rounding)
    first = minimum(shift, FIRST_ROUNDING_BITS) - (dropped - 1)
    rest = maximum(shift - FIRST_ROUNDING_BITS, 0)
    return shift_right(shift_right(product, first, Rounding.HALF_UP), rest, Rounding.HALF_AWAY)
