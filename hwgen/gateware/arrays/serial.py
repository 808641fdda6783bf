"""A constant matrix as a graph of adders that each work on a few bits per cycle.

The words on a wire, with the zeros between them, are one long integer, lowest digit first, and the
graph multiplies such integers. So it needs no reset, enable or memory, and a shift is a delay.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.component import FlowCore
from hwgen.gateware.cost import Cost
from hwgen.gateware.loops import nested_loops
from hwgen.gateware.registers import named, pulse_chain, register
from hwgen.gateware.streams import LEAD

_RIPPLE_BITS = 1
"""A digit of up to this width is added in look-up tables, two for each bit."""

_CHAIN_BITS = 30
"""Wider digits share carry chains of at most this length."""

_NODE_LINE, _INPUT_LINE = (0.4, 0.25), (2, 2)
"""The mean length of a delay line: so many bits, and so many digits."""


class Tap(NamedTuple):
    """A node's bits, `delay` bits late. The inputs are the first nodes, and then the adders."""

    node: int
    delay: int
    negative: bool = False


@dataclass(frozen=True)
class Wiring:
    """Only an adder's second operand can be negative. An output that is None is always zero."""

    adders: Sequence[tuple[Tap, Tap]]
    outputs: Sequence[Tap | None]


@dataclass(frozen=True, kw_only=True)
class SerialArraySpec:
    """A vector comes as `steps` beats of `lanes` values, at least `pace` cycles apart.

    A word has `cycles` digits of `digit_bits`, which hold any sum and one less, with a sign, and
    `steps * pace` is at least `cycles`. Signed values are offset to start at zero, which gives each
    sum an excess. Sums leave modulo `2**sum_bits`.

    Finding the `wiring` takes long, so it is put off until the array is built. It has about so many
    `adders`, and its outputs lag by `depth` cycles. `matrix` tells it from any other.
    """

    source: Shape
    lanes: int
    steps: int
    pace: int
    outputs: int
    digit_bits: int
    cycles: int
    depth: int
    sum_bits: int
    adders: int
    matrix: str
    wiring: Callable[[], Wiring] = field(repr=False, compare=False)

    @property
    def wait(self) -> int:
        """The cycles that a whole vector waits, so that even a reset lets the last word end."""
        return max(1, self.cycles - (self.steps - 1) * self.pace - LEAD - 1)

    @property
    def latency(self) -> int:
        return self.wait + 1 + self.depth + self.cycles

    def cost(self) -> Cost:
        bits = self.digit_bits
        adder = Cost(2 * bits)
        if bits > _RIPPLE_BITS:  # half of the adders subtract
            chains = sum(0.5 / _chain_length(bits, subtracts) for subtracts in (False, True))
            adder = Cost(bits + 1.5, chains=chains)
        adder += Cost(flip_flops=bits + 1 + _NODE_LINE[0] + _NODE_LINE[1] * bits)
        width, word = self.source.width, min(self.cycles * bits, self.sum_bits + bits)
        inputs = Cost(max(width - bits, 0), 2 * width + _INPUT_LINE[0] + _INPUT_LINE[1] * bits)
        outputs = (adder + Cost(1, word)) * self.outputs
        control = Cost(8, self.latency + 8)
        return adder * self.adders + inputs * (self.lanes * self.steps) + outputs + control

    def build(self) -> "SerialArray":
        return SerialArray(self)


class SerialArray(FlowCore):
    """Multiply vectors by a constant matrix, with shifts and additions, a digit per cycle.

    Gives a beat of all sums for each vector. Latency, from the vector's last beat: a short wait,
    the depth of the adders, and a cycle per digit.

    Each `sum` register holds a digit, with the carry or borrow above it. A `past` register has the
    bits that came before the digit of its node, the oldest lowest.
    """

    def __init__(self, spec: SerialArraySpec) -> None:
        self._spec = spec
        sums = ArrayLayout(signed(spec.sum_bits), spec.outputs)
        super().__init__(ArrayLayout(spec.source, spec.lanes), sums)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        (last_step,) = nested_loops(m, [spec.steps], self.i.start, "step")
        since = pulse_chain(m, self.i.start & last_step, spec.latency + 1, "whole")
        m.d.comb += self.o.start.eq(since[spec.latency])
        load = LEAD + spec.wait
        digits = self._graph(m, self._input_digits(m, since[load]))

        more_digits = Signal()
        with m.If(since[load + spec.depth]):
            m.d.sync += more_digits.eq(1)
        with m.Elif(since[load + spec.depth + spec.cycles - 1]):
            m.d.sync += more_digits.eq(0)
        words = [self._word(m, digit, more_digits, f"output{n}") for n, digit in enumerate(digits)]
        m.d.comb += self.o.payload.eq(Cat(words))
        return m

    def _input_digits(self, m: Module, load: Value) -> list[Value]:
        spec = self._spec
        valid = pulse_chain(m, self.i.start, LEAD, "valid")[-1]
        beat = Cat(Cat(x[:-1], ~x[-1]) if spec.source.signed else x for x in self.i.payload)
        beats: list[Value] = []
        for step in reversed(range(spec.steps)):
            beats.insert(0, register(m, beats[0] if beats else beat, f"beat{step}", enable=valid))
        digits: list[Value] = []
        width = spec.source.width
        for held in beats:
            for low in range(0, len(held), width):
                rest = Signal(width, name=f"input{len(digits)}", reset_less=True)
                m.d.sync += rest.eq(Mux(load, held[low : low + width], rest[spec.digit_bits :]))
                digits.append(Cat(rest, Const(0, spec.digit_bits))[: spec.digit_bits])
        return digits

    def _graph(self, m: Module, inputs: list[Value]) -> list[Value]:
        """A digit of each output."""
        bits, wiring = self._spec.digit_bits, self._spec.wiring()
        longest: dict[int, int] = defaultdict(int)
        for tap in [*(tap for pair in wiring.adders for tap in pair), *wiring.outputs]:
            if tap:
                longest[tap.node] = max(longest[tap.node], tap.delay)
        in_chains = bits > _RIPPLE_BITS
        # In a chain, a subtractor keeps the inverse of its borrow.
        totals = [
            Signal(
                bits + 1, name=f"sum{n}", init=(in_chains and b.negative) << bits, reset_less=True
            )
            for n, (_, b) in enumerate(wiring.adders)
        ]
        lines: list[Value] = []
        for node, digit in enumerate([*inputs, *(total[:bits] for total in totals)]):
            lines.append(digit)
            if length := longest[node]:
                name = f"input{node}" if node < len(inputs) else f"sum{node - len(inputs)}"
                past = Signal(length, name=f"{name}_past", reset_less=True)
                lines[-1] = Cat(past, digit)
                m.d.sync += past.eq(lines[-1][bits:])

        def read(tap: Tap) -> Value:
            low = longest[tap.node] - tap.delay
            return lines[tap.node][low : low + bits]

        for subtracts in False, True:
            adders = [
                (totals[n], *map(read, wiring.adders[n]))
                for n in _by_neighbourhood(wiring, len(inputs))
                if wiring.adders[n][1].negative == subtracts
            ]
            if in_chains:
                count = _chain_length(bits, subtracts)
                for first in range(0, len(adders), count):
                    _chain(m, adders[first : first + count], subtracts)
            else:
                for total, a, b in adders:
                    m.d.sync += total.eq(a - b - total[-1] if subtracts else a + b + total[-1])
        # An inverted integer is one less than its negative, which `_word` takes for a borrow.
        return [
            (~read(tap) if tap.negative else read(tap)) if tap else Const(0, bits)
            for tap in wiring.outputs
        ]

    def _word(self, m: Module, digit: Value, more_digits: Value, name: str) -> Value:
        """If the integer so far is negative, it has borrowed 1 from the next word."""
        spec, bits = self._spec, self._spec.digit_bits
        carry = Signal(name=f"{name}_carry", reset_less=True)
        repaid = named(m, digit + carry, f"{name}_digit")
        word = Signal(signed(spec.cycles * bits), name=f"{name}_word", reset_less=True)
        m.d.sync += [
            carry.eq(Mux(more_digits, repaid[-1], digit[-1])),
            word.eq(Cat(word[bits:], repaid[:bits])),
        ]
        return named(m, word, name, signed(spec.sum_bits))


def _chain_length(bits: int, subtracts: bool) -> int:
    return (_CHAIN_BITS - (not subtracts)) // (bits + 1 + subtracts)


def _by_neighbourhood(wiring: Wiring, inputs: int) -> list[int]:
    """The adders, with those that should lie close together next to each other.

    One that has a single reader belongs to that reader's tree, and any other to its first input.
    """
    taps = [tap for pair in wiring.adders for tap in pair] + [*filter(None, wiring.outputs)]
    readers, origins = Counter(tap.node for tap in taps), list(range(inputs))
    for first, second in wiring.adders:
        origins.append(min(origins[first.node], origins[second.node]))
    places = [origins[n] if readers[n] > 1 else n for n in range(inputs, len(origins))]
    return sorted(range(len(places)), key=places.__getitem__)


def _chain(m: Module, adders: Sequence[tuple[Signal, Value, Value]], subtracts: bool) -> None:
    """Several adders as one long one, which spares each the cells that begin and end a chain.

    A place between two of them shows the carry of the lower, and gives the upper its own.
    """
    left, right = [], []
    for total, a, b in adders:
        left += [total[-1], a, *[Const(1)] * subtracts]
        right += [Const(1), b, Const(0)] if subtracts else [total[-1], b]
    whole = Cat(left) - Cat(right) if subtracts else Cat(left) + Cat(right)
    whole = named(m, whole, f"{adders[0][0].name}_chain", len(Cat(left)) + (not subtracts))
    for n, (total, _, _) in enumerate(adders):
        m.d.sync += total.eq(whole[1 + n * (len(total) + subtracts) :][: len(total)])
