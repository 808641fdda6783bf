"""The multipliers of a convolution or a dense layer."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

from amaranth import Cat, Module, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.adder_tree import adder_tree, tree_levels
from hwgen.gateware.products import Product
from hwgen.gateware.registers import delayed, named, pulse_chain
from hwgen.gateware.rom import RomPort, read_in_order
from hwgen.gateware.streams import flow_of, split_lanes


@dataclass(frozen=True, kw_only=True)
class MatVecSpec:
    """Input lanes are (pixels, taps, groups, inputs); output lanes are (pixels, groups, outputs).

    Each of the `words` weight words is (groups, outputs, taps, inputs), and serves all pixels. A
    depthwise layer has a group per channel. Sums are modulo `2**sum_bits`.
    """

    product: Product
    pixels: int = 1
    taps: int = 1
    groups: int = 1
    inputs: int
    outputs: int
    words: int
    sum_bits: int

    @property
    def weights(self) -> int:
        return self.taps * self.groups * self.inputs * self.outputs

    @property
    def multipliers(self) -> int:
        return self.pixels * self.weights

    @property
    def sums(self) -> int:
        return self.pixels * self.groups * self.outputs

    @property
    def latency(self) -> int:
        terms = self.taps * self.inputs * len(self.product.outline())
        return max(1, self.product.latency + tree_levels(terms))

    def build(self) -> "MatVec":
        return MatVec(self)


class MatVec(wiring.Component):
    """Multiply each beat by the next block of weights, and sum the products of each output.

    Takes and gives one beat per cycle. Latency: the product's, plus one cycle per adder level.
    """

    i: Any
    o: Any
    weights: Any

    def __init__(self, spec: MatVecSpec) -> None:
        self._spec = spec
        members = {
            "i": In(flow_of(spec.multipliers // spec.outputs * spec.product.source.width)),
            "o": Out(flow_of(spec.sums * spec.sum_bits)),
        }
        if width := spec.weights * spec.product.stored_bits:
            members["weights"] = Out(RomPort(words=spec.words, width=width))
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m, spec = Module(), self._spec
        bits = spec.product.stored_bits
        if bits:
            read_in_order(m, self.weights, self.i.start, spec.words)
        word = self.weights.data if bits else Cat()
        weights = cycle(word[index * bits : (index + 1) * bits] for index in range(spec.weights))
        values = split_lanes(self.i.payload, spec.product.source)

        sums = []
        for output in range(spec.sums):
            pixel, group = divmod(output // spec.outputs, spec.groups)
            lanes = [
                ((pixel * spec.taps + tap) * spec.groups + group) * spec.inputs + channel
                for tap in range(spec.taps)
                for channel in range(spec.inputs)
            ]
            terms = [
                term
                for lane in lanes
                for term in spec.product.terms(
                    m, values[lane], next(weights), f"product{output}_{lane}"
                )
            ]
            # Terms of equal weight add in the narrowest adders.
            total = adder_tree(m, sorted(terms, key=lambda term: term.shift), f"sum{output}")
            wide = named(
                m, total.value.shift_left(total.shift), f"sum{output}", signed(spec.sum_bits)
            )
            spare = spec.latency - spec.product.latency - tree_levels(len(terms))
            sums.append(delayed(m, wide, spare, f"sum{output}"))

        m.d.comb += [
            self.o.start.eq(pulse_chain(m, self.i.start, spec.latency, "start")[-1]),
            self.o.payload.eq(Cat(sums)),
        ]
        return m
