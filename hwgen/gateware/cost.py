"""What a piece of arithmetic is built of, whatever the FPGA family."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cost:
    """`cells` are look-up tables and bits of adders, which form so many carry `chains`.

    `multipliers` counts the `*` operators by the widths of their operands. The `block_registers`
    are the flip-flops directly before and after those, which a DSP block can take in.
    """

    cells: float = 0
    flip_flops: float = 0
    chains: float = 0
    multipliers: Mapping[tuple[int, int], float] = field(default_factory=dict)
    block_registers: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        ours, theirs = self.multipliers, other.multipliers
        return Cost(
            self.cells + other.cells,
            self.flip_flops + other.flip_flops,
            self.chains + other.chains,
            {bits: ours.get(bits, 0) + theirs.get(bits, 0) for bits in {**ours, **theirs}},
            self.block_registers + other.block_registers,
        )

    def __mul__(self, count: float) -> "Cost":
        return Cost(
            self.cells * count,
            self.flip_flops * count,
            self.chains * count,
            {bits: number * count for bits, number in self.multipliers.items()},
            self.block_registers * count,
        )


_PLAIN_ADDER_BITS = 3
"""A sum of up to this width takes no carry chain."""


def adder_cost(bits: int) -> Cost:
    """An adder with a sum of `bits`, without its register."""
    return Cost(bits, chains=1) if bits > _PLAIN_ADDER_BITS else Cost(bits - 0.5)


def shifter_cost(bits: int, most: int) -> Cost:
    """A look-up table chooses between two bits, and two of them with their mux between four."""
    levels = range(1, most.bit_length() + 1)
    return Cost(sum(bits + min(most, (1 << level) - 1) for level in levels))
