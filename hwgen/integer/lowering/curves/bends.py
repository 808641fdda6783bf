"""PReLU, leaky ReLU and abs as one multiplication, whose factor the input's sign picks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hwgen.graph import Quantization
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.lowering.context import Lowering, Operand
from hwgen.integer.program import Value

Factor = tuple[np.ndarray, np.ndarray]
"""A multiplier and a right shift."""


def two_lines(
    lowering: Lowering,
    source: Operand,
    factors: Sequence[Factor],
    rounding: Rounding,
    grid: Quantization,
    fields: dict[str, Any],
    *,
    mirrored: bool = False,
) -> Value:
    """The codes on `grid`, with the first of `factors` below zero and the second from there on.

    If `mirrored`, ties below zero go down where they would go up.
    """

    def line(value: formula.Expression) -> formula.Expression:
        centred = value - source.zero_point
        negative = formula.less(centred, 0)
        multiplier, shift = (formula.select(negative, *x) for x in zip(*factors, strict=True))
        product = centred * multiplier
        steps = formula.shift_right(product - negative if mirrored else product, shift, rounding)
        return formula.clip(steps + int(grid.zero_point), grid.low, grid.high)

    return lowering.builder.elementwise([source.value], line, **fields)


def near_factors(
    source: Operand, slopes: np.ndarray, grid: Quantization, guard_bits: int
) -> list[Factor]:
    """Factors with one shift, whose products are right to `guard_bits` below a step."""
    limits = source.value.range
    reach = max(abs(end - source.zero_point).max() for end in (limits.low, limits.high))
    shift = np.array(int(reach).bit_length() + guard_bits)
    # Beyond this, any input but zero saturates.
    most, gain = grid.high - grid.low + 1, source.scale / float(grid.scale)
    factors = (np.clip(factor, -most, most) for factor in (gain * slopes, gain))
    return [(np.rint(np.ldexp(factor, shift)).astype(np.int64), shift) for factor in factors]
