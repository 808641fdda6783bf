"""Paired products in logic, where one product of two sums is cheaper than two of their parts."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Value, signed

from hwgen.gateware.adder_tree import Term, adder_tree, plus, tree_cost, tree_levels
from hwgen.gateware.arrays.array import ProductArray, Rows
from hwgen.gateware.cost import Cost, adder_cost
from hwgen.gateware.products import RowProduct, as_number
from hwgen.gateware.registers import named, register
from hwgen.gateware.streams import limits

_FEWEST_BITS = 5


class PairedRowsArray(ProductArray[RowProduct]):
    """As `PairedArray`, with the shapes of `product` and a row of logic for every two bits.

    Values are centred on zero. Each two bits of `x1 + w0` are read as a digit that is one less than
    they are, from -1 to 2, so nothing has to be recoded. That only adds a constant to the sum.
    """

    @property
    def latency(self) -> int:
        return 2 + tree_levels(len(self._rows))

    @property
    def within_limits(self) -> bool:
        weights = self.product.constant
        is_wide = weights.signed and min(self.source.width, weights.width) >= _FEWEST_BITS
        return is_wide and self.outputs > 1 and self.inputs % 2 == 0

    def cost(self, *, fixed: bool = False) -> Cost:
        pairs, total = self.inputs // 2, self.outline().shape.width
        adding = (adder_cost(self._bits) + Cost(flip_flops=self._bits)) * self.inputs
        ending = adder_cost(total + 1) + Cost(flip_flops=total)
        return (_product_cost(self._bits, pairs) + ending) * (
            self.outputs + 1
        ) + adding * self.outputs

    def excess(self, weights: np.ndarray) -> np.ndarray:
        raised = (1 << self._bits - 1) - 4 ** (self._bits // 2) // 3
        centre = sum(limits(self.source)) + 1 >> 1
        crossed = (weights[..., ::2] + raised) * weights[..., 1::2]
        return crossed.sum(axis=-1) - centre * weights.sum(axis=-1)

    def outline(self) -> Term:
        reach = self.inputs << 2 * self._bits - 2
        return Term(-reach, reach - 1)

    def sums(self, m: Module, values: Rows, factors: Rows, name: str) -> list[Value]:
        def centred(row: Sequence[Value]) -> list[Value]:
            return [x if self.source.signed else Cat(x[:-1], ~x[-1]).as_signed() for x in row]

        shape, operand = self.outline().shape, signed(self._bits)
        alone = [
            named(m, x, f"{name}shared_{n}", operand) for n, x in enumerate(centred(values[0]))
        ]
        term = self._products(m, alone, f"{name}shared")
        shared = register(m, -term.value - term.carry, f"{name}shared_negated", shape=shape)
        sums = []
        for output, (row, stored) in enumerate(zip(values, factors, strict=True)):
            weights, own = (
                [as_number(w, self.product.constant) for w in stored],
                f"{name}sum{output}",
            )
            operands = [
                register(m, x + weights[n ^ 1], f"{own}_operand{n}", shape=operand)
                for n, x in enumerate(centred(row))
            ]
            total = self._products(m, operands, own)
            sums.append(register(m, plus(total.value, shared, total.carry), own, shape=shape))
        return sums

    def _products(self, m: Module, operands: Sequence[Value], name: str) -> Term:
        """The sum over all pairs. A row of -1 is inverted, and its carry makes it the negative."""
        terms = []
        for index, term in enumerate(self._rows):
            pair = index % (self.inputs // 2)
            value, digits = operands[2 * pair], operands[2 * pair + 1]
            low, *high = Cat(digits[:-1], ~digits[-1])[term.shift :][:2]
            row, carry = Mux(low, value, 0), None
            if high:
                row = Mux(high[0], Mux(low, value.shift_left(1), value), Mux(low, 0, ~value))
                carry = ~low & ~high[0]
            row = named(m, row, f"{name}_pair{pair}_{term.shift // 2}", term.shape)
            terms.append(Term(term.low, term.high, term.shift, row, carry))
        return adder_tree(m, terms, name)

    @property
    def _bits(self) -> int:
        return max(self.source.width, self.product.constant.width) + 1

    @property
    def _rows(self) -> list[Term]:
        return _rows(self._bits, self.inputs // 2)


def _rows(bits: int, pairs: int) -> list[Term]:
    """Those of equal weight follow each other. An odd top bit has a narrower one."""
    shapes = [(low, Shape(bits + (low + 1 < bits), True)) for low in range(0, bits, 2)]
    return [Term(*limits(shape), low) for low, shape in shapes for _ in range(pairs)]


@lru_cache(maxsize=1024)
def _product_cost(bits: int, pairs: int) -> Cost:
    rows, carries = _rows(bits, pairs), bits // 2 * pairs
    return tree_cost(rows) + Cost(sum(row.shape.width for row in rows) + 2 * carries, carries)
