"""What every multiply array offers to the core around it, and to the mapper."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from amaranth import Module, Shape, Value

from hwgen.gateware.adder_tree import Term
from hwgen.gateware.cost import Cost
from hwgen.gateware.products import Product, RowProduct

Rows = Sequence[Sequence[Value]]
"""An operand for each output and input."""

P = TypeVar("P", bound=Product | RowProduct)


class MultiplyArray(ABC):
    """`outputs` sums of `inputs` products each. It takes new values and factors in every cycle.

    The hardware depends on which weights can occur, and not on where they do, so the memory of
    weights may be written at run time. Whoever fills it asks for the `stored` form of each block,
    and takes the `excess` out of a bias. Both take weights whose last axes are (outputs, inputs).
    """

    @property
    @abstractmethod
    def inputs(self) -> int: ...

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    @property
    @abstractmethod
    def source(self) -> Shape:
        """That of a value."""

    @property
    @abstractmethod
    def stored_bits(self) -> int:
        """The width of a factor."""

    @property
    def scale_bits(self) -> int:
        """The width of the block's scale that follows each factor, from a memory of its own."""
        return 0

    @property
    @abstractmethod
    def latency(self) -> int:
        """The cycles from operands to sums."""

    @property
    def within_limits(self) -> bool:
        """Whether it can be built with these sizes and widths."""
        return True

    @property
    def needs_preparation(self) -> bool:
        """If not, factors are plain numbers and there is no excess, so a stream can supply them."""
        return True

    @property
    def coding(self) -> str:
        """How weights are stored, in words."""
        return "as binary numbers"

    @abstractmethod
    def cost(self, *, fixed: bool = False) -> Cost:
        """With `fixed` factors, synthesis takes away what they do not need."""

    def stored(self, weights: np.ndarray) -> np.ndarray:
        return weights & ((1 << self.stored_bits) - 1)

    def excess(self, weights: np.ndarray) -> np.ndarray:
        """By how much each sum passes the true one, whatever the values."""
        return np.zeros(weights.shape[:-1], np.int64)

    @abstractmethod
    def outline(self) -> Term:
        """The range of a sum."""

    @abstractmethod
    def sums(self, m: Module, values: Rows, factors: Rows, name: str) -> list[Value]:
        """The rows of `values` are equal, but may be copies that lie near their outputs."""


@dataclass(frozen=True)
class ProductArray(MultiplyArray, Generic[P]):
    """An array whose values and factors are those of one `product`."""

    product: P
    inputs: int = 1
    outputs: int = 1

    @property
    def source(self) -> Shape:
        return self.product.source

    @property
    def stored_bits(self) -> int:
        return self.product.stored_bits
