"""The steps that every softmax shares, on values shaped (outer, row length, inner).

A softmax takes each value's gap to the largest of its row, turns that into a power, and sums the
powers. Once per row, it finds the reciprocal of the sum, which then scales the powers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwgen.graph import Node
from hwgen.integer import formula
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.formula import Expression
from hwgen.integer.lowering.context import step_fields
from hwgen.integer.primitives import Reduction
from hwgen.integer.program import Value


@dataclass(frozen=True)
class Rows:
    """The input of the softmax `node`, in which one step is `scale` after beta."""

    builder: ProgramBuilder
    node: Node
    codes: Value
    scale: float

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
        last = min(int(np.flatnonzero(entries)[-1]) + 1, self.span)
        gaps = self.of_gaps(lambda gap: formula.minimum(gap, last), "gaps")
        return self.builder.table(gaps, entries[: last + 1], first=0, **self.fields("powers"))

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
