"""The multipliers of a convolution or a dense layer."""

import itertools
from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Module, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.adder_tree import Term, adder_tree, tree_levels
from hwgen.gateware.products import PairedProduct, Product
from hwgen.gateware.registers import delayed, named, own_register, pulse_chain
from hwgen.gateware.rom import RomPort, read_in_order
from hwgen.gateware.streams import flow_of, split_lanes


@dataclass(frozen=True, kw_only=True)
class MatVecSpec:
    """Input lanes are (pixels, taps, groups, inputs); output lanes are (pixels, groups, outputs).

    Each of the `words` weight words is (groups, outputs, taps, inputs), and serves all pixels. A
    depthwise layer has a group per channel. Sums are modulo `2**sum_bits`. A `PairedProduct`
    needs an even number of outputs.

    With `spread`, each multiplier has its own register for its value. That gives the value a whole
    cycle to reach DSP blocks that lie far apart.
    """

    product: Product
    pixels: int = 1
    taps: int = 1
    groups: int = 1
    inputs: int
    outputs: int
    words: int
    sum_bits: int
    spread: bool = False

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
        return self.spread + max(1, self.product.latency + tree_levels(terms))

    def build(self) -> "MatVec":
        return MatVec(self)


class MatVec(wiring.Component):
    """Multiply each beat by the next block of weights, and sum the products of each output.

    Takes and gives one beat per cycle. Latency: the product's, plus one cycle per adder level
    and one for `spread`.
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
        start = pulse_chain(m, self.i.start, spec.latency, "start")
        if bits:
            read_in_order(m, self.weights, start[spec.spread], spec.words)
        word = self.weights.data if bits else Cat()
        weights = [word[index * bits : (index + 1) * bits] for index in range(spec.weights)]

        sums = []
        for output, terms in enumerate(self._products(m, weights)):
            # Terms of equal weight and size add in the narrowest adders.
            terms.sort(key=lambda term: (term.shift, -term.high))
            total = adder_tree(m, terms, f"sum{output}")
            wide = named(
                m, total.value.shift_left(total.shift), f"sum{output}", signed(spec.sum_bits)
            )
            spare = spec.latency - spec.spread - spec.product.latency - tree_levels(len(terms))
            sums.append(delayed(m, wide, spare, f"sum{output}"))

        m.d.comb += [
            self.o.start.eq(start[-1]),
            self.o.payload.eq(Cat(sums)),
        ]
        return m

    def _products(self, m: Module, weights: list[Any]) -> list[list[Term]]:
        """The terms of each sum."""
        spec, product = self._spec, self._spec.product
        values, row = split_lanes(self.i.payload, product.source), spec.taps * spec.inputs
        terms: list[list[Term]] = [[] for _ in range(spec.sums)]
        for output, place in itertools.product(range(spec.sums), range(row)):
            pixel, group = divmod(output // spec.outputs, spec.groups)
            tap, channel = divmod(place, spec.inputs)
            value = values[
                ((pixel * spec.taps + tap) * spec.groups + group) * spec.inputs + channel
            ]
            index, name = (output * row + place) % spec.weights, f"product{output}_{place}"
            if isinstance(product, PairedProduct) and output % 2:
                continue
            if spec.spread:
                value = own_register(m, value, f"{name}_value")
            if isinstance(product, PairedProduct):
                lower, upper = product.pair(m, value, weights[index], weights[index + row], name)
                terms[output] += lower
                terms[output + 1] += upper
            else:
                terms[output] += product.terms(m, value, weights[index], name)
        return terms
