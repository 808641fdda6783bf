"""A `Rescale` as a formula, also where its product is wider than the accumulator."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hwgen.gateware.engine.spec import POINT
from hwgen.graph.rounding import Rounding
from hwgen.integer.formula import Expression, clip, less, maximum, minimum, shift_right, trace
from hwgen.integer.primitives import Rescale
from hwgen.integer.range import Range
from hwgen.integer.terms import Term

_MOST_BITS = 61


def rescaling(step: Rescale, values: Range) -> tuple[tuple[np.ndarray, ...], tuple[Term, ...]]:
    """Three arrays, and a formula of a value and of an element of each."""
    offsets = Range.of(step.offset)
    operand = Range(values.low + offsets.low, values.high + offsets.high).magnitude.bit_length()
    dropped, multiplier, shift = _split(step, operand)
    spare = 0 if dropped else _spare_bits(step)
    arrays = step.offset, np.asarray(multiplier >> spare), shift
    ending = _Ending(step.rounding, step.zero_point, step.low, step.high)
    return arrays, _formula((values, *map(Range.of, arrays)), dropped, spare, ending, step.name)


class _Ending(NamedTuple):
    rounding: Rounding
    zero_point: int
    low: int
    high: int


@lru_cache(maxsize=256)  # every step of a loop asks for the same
def _formula(
    ranges: tuple[Range, ...], dropped: int, spare: int, ending: _Ending, layer: str
) -> tuple[Term, ...]:
    def rescaled(value: Expression, offset: Expression, *scale: Expression) -> Expression:
        if dropped:
            product, lowered = _without_low_bits(value + offset, scale[0], dropped), dropped - 1
        else:
            product, lowered = (value + offset) * scale[0], spare
        scaled = _shifted(product, scale[1], lowered, ending.rounding)
        return clip(scaled + ending.zero_point, ending.low, ending.high)

    return trace(rescaled, ranges, layer)


def _split(step: Rescale, operand_bits: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The fewest low bits of the product to drop, and a multiplier and a shift that allow it.

    If none do, it drops none, and the formula is refused as too wide.
    """
    for dropped in range(POINT):
        # The bit that decides the rounding must stay.
        lacking = np.maximum(dropped + bool(dropped) - step.shift, 0)
        multiplier = np.asarray(step.multiplier.astype(object) << lacking, object)
        bits = Range.of(multiplier).magnitude.bit_length()
        if max(operand_bits + bits - dropped, bits) <= _MOST_BITS:
            return dropped, multiplier.astype(np.int64), np.asarray(step.shift + lacking)
    return 0, step.multiplier, step.shift


def _spare_bits(step: Rescale) -> int:
    """The zeros that end every multiplier, as far as the shift would drop them again."""
    bits = int(np.bitwise_or.reduce(step.multiplier.ravel())) | 1 << POINT
    return min((bits & -bits).bit_length() - 1, int(step.shift.min()))


def _without_low_bits(value: Expression, multiplier: Expression, dropped: int) -> Expression:
    """One bit stands for the product's `dropped` lowest ones, as it is only asked if any is set."""
    is_wide = value.range.magnitude.bit_length() + dropped > _MOST_BITS
    whole, split = (multiplier, value) if is_wide else (value, multiplier)
    mask = (1 << dropped) - 1
    low = whole * (split & mask)
    return (whole * (split >> dropped) + (low >> dropped) << 1) + less(0, low & mask)


def _shifted(product: Expression, shift: Expression, done: int, rounding: Rounding) -> Expression:
    """Of a product that lacks its lowest `done` bits already."""
    if rounding is not Rounding.TWICE:
        return shift_right(product, shift - done, rounding)
    first = minimum(shift, POINT) - done
    rest = maximum(shift - POINT, 0)
    return shift_right(shift_right(product, first, Rounding.HALF_UP), rest, Rounding.HALF_AWAY)
