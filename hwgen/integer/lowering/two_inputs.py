"""Lowers the elementwise functions of two inputs that are no links of a chain."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hwgen.graph import Node
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.lowering import quotients
from hwgen.integer.lowering.broadcast import broadcasting_shapes
from hwgen.integer.lowering.context import LOWERINGS, Lowering, NotQuantizedError, Operand
from hwgen.integer.lowering.pairs import (
    FLOAT_PRECISION,
    Scaled,
    aligned_pair,
    broadcast_to,
    paired,
    result_grid,
    result_mantissa,
)
from hwgen.integer.lowering.unrounded import join
from hwgen.ops import traits

# Each approximation stays this many bits below a step of the result.
_SPARE_BITS, _MANTISSA_SPARE_BITS = 5, 7


class _Need(NamedTuple):
    """A result matters to `precision` bits, and saturates before `steps` times its `step`."""

    step: float
    steps: int
    precision: int

    @classmethod
    def of(cls, lowering: Lowering, node: Node) -> "_Need":
        if (grid := result_grid(lowering, node)) is None:
            raise NotQuantizedError(node, node.outputs[0])
        steps = math.ceil(max(grid.high - grid.zero_point, grid.zero_point - grid.low)) + 1
        precision = (grid.high - grid.low).bit_length() + _SPARE_BITS
        least = 0 if lowering.has_target else FLOAT_PRECISION
        return cls(float(grid.scale), steps, max(precision, least))

    @property
    def reach(self) -> float:
        return self.step * self.steps

    @property
    def tolerance(self) -> float:
        return math.ldexp(self.reach, -self.precision)


def _tolerance(lowering: Lowering, node: Node, *sides: Scaled) -> float:
    """For a result that may also stay unrounded."""
    bits = result_mantissa(lowering, node)
    if bits is not None and all(s.real is None for s in sides):
        # The error is that of a factor, so it shrinks with the values, as the format's steps do.
        return math.ldexp(min(side.reach for side in sides), -bits - _MANTISSA_SPARE_BITS)
    if result_grid(lowering, node):
        return _Need.of(lowering, node).tolerance
    return math.ldexp(sum(side.reach for side in sides if side.real is None), -FLOAT_PRECISION)


@LOWERINGS.register("add", "mul", "sub")
def _arithmetic(lowering: Lowering, node: Node) -> Operand:
    tensors = lowering.inputs(node)
    if lowering.rounding is Rounding.HALF_EVEN and node.inputs[1] in lowering.operands:
        return join(lowering, node)
    if tensors[1].data is not None and traits(node).affine:
        # Once the input is as large as the result, the constant is a link like any other.
        views = broadcasting_shapes([tensor.shape for tensor in tensors])
        source = broadcast_to(
            lowering, node, lowering.codes(node, views[0]), np.broadcast_shapes(*views)
        )
        return replace(source, chain=(node,))

    def combine(first: Scaled, second: Scaled) -> Scaled:
        if node.operator == "mul":
            return Scaled(first.centred * second.centred, first.scale * second.scale)
        a, b = aligned_pair(first, second, _tolerance(lowering, node, first, second))
        if node.operator == "sub":
            return Scaled(a.codes - b.codes, a.scale)
        return Scaled(a.codes + b.codes, a.scale, 2 * a.zero_point)

    return paired(lowering, node, combine)


@LOWERINGS.register("min", "max")
def _extreme(lowering: Lowering, node: Node) -> Operand:
    pick: Callable[..., formula.Expression]
    pick = formula.minimum if node.operator == "min" else formula.maximum
    grid = result_grid(lowering, node)

    def extreme(first: Scaled, second: Scaled) -> Scaled:
        if second.real is not None:
            # A constant beyond all that the input or the result can be need be no larger.
            reach = max(first.reach, _Need.of(lowering, node).reach) if grid else math.inf
            second = Scaled.of_constant(second.real.clip(-reach, reach))
        a, b = aligned_pair(first, second, _tolerance(lowering, node, first, second))
        return replace(a, codes=pick(a.codes, b.codes))

    return paired(lowering, node, extreme)


@LOWERINGS.register("squared_difference")
def _squared_difference(lowering: Lowering, node: Node) -> Operand:
    need = _Need.of(lowering, node)
    widest = math.sqrt(need.reach)
    tolerance = need.tolerance / (2 * widest)

    def square(first: Scaled, second: Scaled) -> Scaled:
        a, b = aligned_pair(first, second, tolerance)
        apart = Scaled(quotients.magnitude(a.codes - b.codes), a.scale).coarsened(tolerance)
        size = formula.minimum(apart.codes, min(math.ceil(widest / apart.scale), apart.largest))
        return Scaled(size * size, apart.scale**2).coarsened(need.tolerance)

    return paired(lowering, node, square)


@LOWERINGS.register("div")
def _divide(lowering: Lowering, node: Node) -> Operand:
    need = _Need.of(lowering, node)
    return paired(lowering, node, lambda a, b: quotients.quotient(a, b, *need))


@LOWERINGS.register("floor_div")
def _floor_divide(lowering: Lowering, node: Node) -> Operand:
    need = _Need.of(lowering, node)
    reach = math.ceil(need.reach) + 1
    return paired(
        lowering, node, lambda a, b: quotients.floored_quotient(a, b, reach, need.precision)
    )


@LOWERINGS.register("pow")
def _power(lowering: Lowering, node: Node) -> Operand:
    need = _Need.of(lowering, node)
    return paired(lowering, node, lambda a, b: quotients.power(a, b, *need))
