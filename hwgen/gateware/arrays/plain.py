"""A product for each weight, and a tree of adders for each output."""

from functools import lru_cache, reduce

import numpy as np
from amaranth import Module, Value

from hwgen.gateware.adder_tree import Term, adder_tree, tree_cost, tree_levels
from hwgen.gateware.arrays.array import ProductArray, Rows
from hwgen.gateware.cost import Cost
from hwgen.gateware.products import DigitProduct, ExactDigits, Product, RowProduct
from hwgen.gateware.registers import delayed


class PlainArray(ProductArray[Product | RowProduct]):
    """In DSP blocks or in logic, as its `product` is."""

    @property
    def latency(self) -> int:
        terms = self.inputs * len(self.product.outline())
        return max(1, self.product.latency + tree_levels(terms))

    @property
    def needs_preparation(self) -> bool:
        return isinstance(self.product, DigitProduct)

    @property
    def coding(self) -> str:
        if isinstance(self.product, DigitProduct):
            return f"as indices into the radix-4 digits {list(map(list, self.product.digits))}"
        return super().coding

    def cost(self, *, fixed: bool = False) -> Cost:
        return sum_cost(self.product, self.inputs, fixed=fixed) * self.outputs

    def stored(self, weights: np.ndarray) -> np.ndarray:
        return self.product.stored(weights)

    def excess(self, weights: np.ndarray) -> np.ndarray:
        return self.product.excess(weights).sum(axis=-1)

    def outline(self) -> Term:
        return reduce(Term.plus, self.product.outline()).times(self.inputs)

    def sums(self, m: Module, values: Rows, factors: Rows, name: str) -> list[Value]:
        sums = []
        for output, row in enumerate(zip(values, factors, strict=True)):
            terms = [
                term
                for place, (value, factor) in enumerate(zip(*row, strict=True))
                for term in self.product.terms(m, value, factor, f"{name}product{output}_{place}")
            ]
            total = adder_tree(m, _by_size(terms), f"{name}sum{output}").shifted()
            spare = self.latency - self.product.latency - tree_levels(len(terms))
            sums.append(delayed(m, total, spare, f"{name}sum{output}_late"))
        return sums


@lru_cache(maxsize=4096)
def sum_cost(
    product: Product | RowProduct | ExactDigits, count: int, *, fixed: bool = False
) -> Cost:
    """`count` products and their sum. With `fixed` constants, rows are wires and zeros vanish."""
    tree = tree_cost(_by_size(product.outline() * count))
    if fixed and isinstance(product, DigitProduct):
        digits = [digit for choices in product.digits if choices != (0,) for digit in choices]
        return tree * (1 - digits.count(0) / max(len(digits), 1))
    return tree + product.cost * count


def _by_size(terms: list[Term]) -> list[Term]:
    """Terms of equal weight and size add in the narrowest adders."""
    return sorted(terms, key=lambda term: (term.shift, -term.high))
