"""The steps that softmax and the norms share, on values shaped (outer, row length, inner).

A softmax takes each value's gap to the largest of its row, turns that into a power, and sums the
powers. Once per row, it finds the reciprocal of the sum, which then scales the powers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwgen.graph import Node, Quantization, Shape
from hwgen.integer import formula
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.formula import Expression
from hwgen.integer.lowering.context import Lowering, Operand, as_map, refit, step_fields
from hwgen.integer.primitives import Reduction, Walk
from hwgen.integer.program import Value
from hwgen.integer.range import Range


@dataclass(frozen=True)
class Rows:
    """The input of `node`, a tensor of `shape` whose axes are taken in `order`."""

    builder: ProgramBuilder
    node: Node
    codes: Value
    scale: float
    zero_point: int
    shape: Shape
    order: tuple[int, ...]

    @classmethod
    def of(cls, lowering: Lowering, node: Node, gain: float = 1.0) -> "Rows":
        """The rows along the node's `axes`, with `gain` as part of their scale."""
        shape, axes = lowering.source_shape(node), node.attributes["axes"]
        order = _gathering_order(shape, axes)
        source = lowering.codes(node)
        places = [place for place, axis in enumerate(order) if axis in axes]
        moved = tuple(shape[axis] for axis in order)
        length = math.prod(moved[place] for place in places)
        outer = math.prod(moved[: next((p for p in places if moved[p] > 1), len(moved))])
        rows_shape = (outer, length, source.value.size // (outer * length))
        codes = _transpose(lowering.builder, node, source.value, shape, order, rows_shape)
        scale, zero_point = float(source.scale) * gain, int(source.zero_point)
        return cls(lowering.builder, node, codes, scale, zero_point, shape, order)

    @property
    def axes(self) -> tuple[int, ...]:
        return self.node.attributes["axes"]

    @property
    def length(self) -> int:
        return self.codes.shape[1]

    def per_row(self, constant: np.ndarray) -> np.ndarray:
        """A constant of the tensor, the same along each row, as one that broadcasts to the rows."""
        moved = np.broadcast_to(constant, self.shape).transpose(self.order)
        return refit(moved, moved.shape, self.codes.shape)

    def rounded(self, value: Value, grid: Quantization) -> Operand:
        """The node's result, from rows of codes on `grid`."""
        return Operand.of_codes(self._restored(value, value.shape), grid, self.shape)

    def unrounded(self, value: Value, unit: np.ndarray) -> Operand:
        """The node's result, from rows of multiples of `unit`, a constant of the tensor."""
        value = self._restored(value, as_map(self.shape))
        return Operand(value, refit(unit, self.shape, value.shape), np.array(0), layer=self.node)

    def _restored(self, value: Value, shape: Shape) -> Value:
        moved = tuple(self.shape[axis] for axis in self.order)
        back = tuple(np.argsort(self.order).tolist())
        return _transpose(self.builder, self.node, value, moved, back, shape)

    @property
    def span(self) -> int:
        """The largest gap."""
        return self.codes.range.high - self.codes.range.low

    def fields(self, role: str) -> dict[str, Any]:
        return step_fields(self.node, f"{self.node.outputs[0]}.{role}")

    def of_gaps(self, function: Callable[[Expression], Expression], role: str) -> Value:
        largest = self.builder.reduce(self.codes, Reduction.MAX, **self.fields("largest"))
        mask = (1 << self.span.bit_length()) - 1
        return self.builder.elementwise(
            [self.codes, largest], lambda x, top: function((top - x) & mask), **self.fields(role)
        )

    def powers_from_table(self, entries: np.ndarray) -> Value:
        """`entries[gap]`. Of the zeros that end the table, only one is stored."""
        loaded = Range(0, int(entries[0])) if self.builder.declared else None
        last = self.span if loaded else min(int(np.flatnonzero(entries)[-1]) + 1, self.span)
        gaps = self.of_gaps(lambda gap: formula.minimum(gap, last), "gaps")
        return self.builder.table(
            gaps, entries[: last + 1], first=0, loaded=loaded, **self.fields("powers")
        )

    def divide(
        self,
        powers: Value,
        terms: Value,
        invert: Callable[[Expression, int], Expression],
        *,
        least_bits: int,
        shift: int,
        nudge: int = 0,
        zero_point: int,
        low: int,
        high: int,
    ) -> Value:
        """`(powers * reciprocal + nudge) / 2**(shift + excess)` as codes, rounded half up.

        The sum of `terms` has `least_bits + excess` bits. `invert` gives the reciprocal from the
        sum, shifted left to fill a width, and that width.
        """
        sums = self.builder.reduce(terms, Reduction.SUM, **self.fields("sums"))
        most = (sums.range.high >> least_bits).bit_length()
        width, excess_bits = least_bits + most, most.bit_length()

        # The excess travels in the lowest bits of the reciprocal, so that one stream holds both.
        def per_row(total: Expression) -> Expression:
            excess = formula.bit_length(total >> least_bits)
            filled = (total << (most - excess)) & ((1 << width) - 1)
            return (invert(filled, width) << excess_bits) + excess

        def per_value(power: Expression, row: Expression) -> Expression:
            halves = (power * (row >> excess_bits) + nudge) >> (shift - 1)
            halves >>= row & ((1 << excess_bits) - 1)
            return formula.clip((halves + (2 * zero_point + 1)) >> 1, low, high)

        factors = self.builder.elementwise([sums], per_row, **self.fields("reciprocals"))
        fields = step_fields(self.node, self.node.outputs[0])
        return self.builder.elementwise([powers, factors], per_value, **fields)


def _gathering_order(shape: Shape, axes: tuple[int, ...]) -> tuple[int, ...]:
    """An order of all axes in which no other long axis lies between two long ones of `axes`."""
    inside = [axis in axes for axis, size in enumerate(shape) if size > 1]
    together = np.count_nonzero(np.diff([False, *inside, False])) <= 2
    return tuple(sorted(range(len(shape)), key=lambda axis: not together and axis in axes))


def _transpose(
    builder: ProgramBuilder, node: Node, value: Value, view: Shape, order: Shape, shape: Shape
) -> Value:
    fields = step_fields(node, f"{node.name}.rows")
    if list(order) == sorted(order):
        return builder.reshape(value, shape, **fields)
    walks = [Walk(view[axis], axis) for axis in order]
    return builder.rearrange(value, walks, view=view, shape=shape, **fields)
