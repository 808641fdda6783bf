"""Two arrays that share the inputs out, so that a layer can take any number of DSP blocks."""

from dataclasses import dataclass

import numpy as np
from amaranth import Module, Shape, Value

from hwgen.gateware.adder_tree import Term
from hwgen.gateware.arrays.array import MultiplyArray, Rows
from hwgen.gateware.cost import Cost, adder_cost
from hwgen.gateware.registers import delayed, register


@dataclass(frozen=True)
class MixedArray(MultiplyArray):
    """The first inputs go to the array in DSP `blocks`, and the others to that in `logic`."""

    blocks: MultiplyArray
    logic: MultiplyArray

    @property
    def inputs(self) -> int:
        return self.blocks.inputs + self.logic.inputs

    @property
    def outputs(self) -> int:
        return self.blocks.outputs

    @property
    def source(self) -> Shape:
        return self.blocks.source

    @property
    def stored_bits(self) -> int:
        return max(self.blocks.stored_bits, self.logic.stored_bits)

    @property
    def scale_bits(self) -> int:
        return self.blocks.scale_bits

    @property
    def latency(self) -> int:
        return max(self.blocks.latency, self.logic.latency) + 1

    @property
    def within_limits(self) -> bool:
        return self.blocks.within_limits and self.logic.within_limits

    @property
    def needs_preparation(self) -> bool:
        return self.blocks.needs_preparation or self.logic.needs_preparation

    @property
    def coding(self) -> str:
        first = f"the first {self.blocks.inputs} of an output {self.blocks.coding}"
        return f"({first}, the others {self.logic.coding})"

    def cost(self, *, fixed: bool = False) -> Cost:
        bits = self.outline().shape.width
        waiting = bits * abs(self.blocks.latency - self.logic.latency)
        joining = adder_cost(bits) + Cost(flip_flops=bits + waiting)
        return self.blocks.cost(fixed=fixed) + self.logic.cost(fixed=fixed) + joining * self.outputs

    def stored(self, weights: np.ndarray) -> np.ndarray:
        return np.concatenate([part.stored(weights[..., own]) for part, own in self._shares], -1)

    def excess(self, weights: np.ndarray) -> np.ndarray:
        first, second = (part.excess(weights[..., own]) for part, own in self._shares)
        return first + second

    def outline(self) -> Term:
        return self.blocks.outline().plus(self.logic.outline())

    def sums(self, m: Module, values: Rows, factors: Rows, name: str) -> list[Value]:
        halves = []
        for (part, own), label in zip(self._shares, ("block_", "logic_"), strict=True):
            narrowed = [
                [factor[: part.stored_bits + part.scale_bits] for factor in row[own]]
                for row in factors
            ]
            sums = part.sums(m, [row[own] for row in values], narrowed, name + label)
            early = self.latency - 1 - part.latency
            halves.append(
                [delayed(m, total, early, f"{name}{label}wait{n}") for n, total in enumerate(sums)]
            )
        return [
            register(m, first + second, f"{name}sum{n}_joined")
            for n, (first, second) in enumerate(zip(*halves, strict=True))
        ]

    @property
    def _shares(self) -> list[tuple[MultiplyArray, slice]]:
        border = self.blocks.inputs
        return [(self.blocks, slice(border)), (self.logic, slice(border, None))]
