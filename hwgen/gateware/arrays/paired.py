"""Two exact products per multiplier, by Winograd's inner product."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from amaranth import Module, Value

from hwgen.gateware.adder_tree import Term, adder_tree, tree_cost, tree_levels
from hwgen.gateware.arrays.array import ProductArray, Rows
from hwgen.gateware.arrays.plain import sum_cost
from hwgen.gateware.cost import Cost, adder_cost
from hwgen.gateware.products import BlockProduct, as_number
from hwgen.gateware.registers import own_register, register
from hwgen.gateware.streams import limits, shape_for

_NEIGHBOURS = 4
"""As many outputs as lie close to one register."""


class CrossedArray(ProductArray[BlockProduct]):
    """`(x0 + w1) * (x1 + w0) = x0*w0 + x1*w1 + w0*w1 + x0*x1`, with the operands of `product`.

    The weights' term is the excess. The values' term stays in the sums. It is the same for all
    outputs, so the core that follows can take it out with the sum of one whose weights are zero.
    An odd last input has a product of its own.
    """

    @property
    def latency(self) -> int:
        return self.product.latency + tree_levels((self.inputs + 1) // 2)

    @property
    def within_limits(self) -> bool:
        return self.inputs > 1 and len(self._crossed.outline()) == 1

    def cost(self, *, fixed: bool = False) -> Cost:
        return _row_cost(self._crossed, self.product, self.inputs) * self.outputs

    def excess(self, weights: np.ndarray) -> np.ndarray:
        return (weights[..., :-1:2] * weights[..., 1::2]).sum(axis=-1)

    def outline(self) -> Term:
        (pair,), (single,) = self._crossed.outline(), self.product.outline()
        return pair.times(self.inputs // 2).plus(single.times(self.inputs % 2))

    def sums(self, m: Module, values: Rows, factors: Rows, name: str) -> list[Value]:
        return [
            adder_tree(m, self._row(m, *row, f"{name}product{n}"), f"{name}sum{n}").value
            for n, row in enumerate(zip(values, factors, strict=True))
        ]

    def _row(
        self, m: Module, x: Sequence[Value], factors: Sequence[Value], name: str
    ) -> list[Term]:
        w = [as_number(factor, self.product.constant) for factor in factors]
        terms = []
        for n in range(0, self.inputs - 1, 2):
            terms += self._crossed.terms(m, x[n] + w[n + 1], x[n + 1] + w[n], f"{name}_{n}")
        if self.inputs % 2:
            terms += self.product.terms(m, x[-1], w[-1], f"{name}_{self.inputs - 1}")
        return terms

    @property
    def _crossed(self) -> BlockProduct:
        ends = zip(limits(self.source), limits(self.product.constant), strict=True)
        operand = shape_for(*map(sum, ends))
        return self.product.with_operands(operand, operand)


class PairedArray(CrossedArray):
    """One more row of multipliers makes the values' term, and each output subtracts it."""

    @property
    def latency(self) -> int:
        return super().latency + 1

    @property
    def within_limits(self) -> bool:
        return self.outputs > 1 and super().within_limits

    def cost(self, *, fixed: bool = False) -> Cost:
        bits = self.outline().shape.width
        subtracting = (adder_cost(bits) + Cost(flip_flops=bits)) * self.outputs
        return super().cost() + subtracting + sum_cost(self._of_values, self.inputs // 2)

    def outline(self) -> Term:
        (single,) = self.product.outline()
        constant = self.product.constant
        corners = [a * b for a in limits(constant) for b in limits(constant)]
        return single.times(self.inputs).plus(
            Term(min(corners), max(corners)).times(self.inputs // 2)
        )

    def sums(self, m: Module, values: Rows, factors: Rows, name: str) -> list[Value]:
        x, terms = values[0], []
        for n in range(0, self.inputs - 1, 2):
            terms += self._of_values.terms(m, x[n], x[n + 1], f"{name}shared_{n}")
        levels = tree_levels((self.inputs + 1) // 2)
        shared = adder_tree(m, terms, f"{name}shared_sum", levels).value
        pairs = self._brought_together(m, super().sums(m, values, factors, name), shared, name)
        return [
            register(m, total - term, f"{name}sum{n}_net", shape=self.outline().shape)
            for n, (total, term) in enumerate(pairs)
        ]

    def _brought_together(
        self, m: Module, totals: list[Value], shared: Value, name: str
    ) -> list[tuple[Value, Value]]:
        return [(total, shared) for total in totals]

    @property
    def _of_values(self) -> BlockProduct:
        return self.product.with_operands(self.source, self.source)


class SpreadPairedArray(PairedArray):
    """For an array that spans a chip: the values' term has a cycle to reach the outputs."""

    @property
    def latency(self) -> int:
        return super().latency + 1

    def cost(self, *, fixed: bool = False) -> Cost:
        held = self.outputs + len(range(0, self.outputs, _NEIGHBOURS))
        return super().cost() + Cost(flip_flops=self.outline().shape.width * held)

    def _brought_together(
        self, m: Module, totals: list[Value], shared: Value, name: str
    ) -> list[tuple[Value, Value]]:
        firsts = range(0, self.outputs, _NEIGHBOURS)
        copies = [own_register(m, shared, f"{name}shared_copy{n}") for n in firsts]
        return [
            (register(m, total, f"{name}sum{n}_held"), copies[n // _NEIGHBOURS])
            for n, total in enumerate(totals)
        ]


@lru_cache(maxsize=4096)
def _row_cost(crossed: BlockProduct, single: BlockProduct, inputs: int) -> Cost:
    pairs, odd = divmod(inputs, 2)
    pair = crossed.cost + adder_cost(crossed.source.width) * 2
    tree = tree_cost(crossed.outline() * pairs + single.outline() * odd)
    return pair * pairs + single.cost * odd + tree
