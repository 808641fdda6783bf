"""From accumulators to the output type."""

from dataclasses import dataclass
from functools import reduce

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.adder_tree import Term, adder_tree, plus, tree_levels
from hwgen.gateware.comparisons import at_least
from hwgen.gateware.component import FlowCore
from hwgen.gateware.products import Product
from hwgen.gateware.registers import delayed, named, pulse_chain, register
from hwgen.gateware.rom import Field, Rom, RomPort, read_in_order, unpack_word, word_layout
from hwgen.gateware.streams import LEAD, limits, shape_for


@dataclass(frozen=True, kw_only=True)
class RescaleSpec:
    """`clip((x * multiplier + offset) >> shift, low, high)` for each of `lanes` values.

    `x` is the input, inverted where `invert` is set, plus `bias`. It wraps around at `biased_bits`
    and then saturates to the product's source. Where `x` is negative and there is a
    `negative_offset`, that replaces `offset`. With `tie_parity`, a result that the shift divides
    exactly is lowered to that parity, which turns rounding half up into half to even.

    The multiplier is applied in `passes` pieces of `pass_bits`, lowest first; `multiplier` is the
    stored form of all of them. Each of the `words` sets of constants serves `repeats` beats,
    or if it is `directed`, the beats that come with its number as their `order`.
    """

    source: Shape
    lanes: int
    words: int = 1
    repeats: int = 1
    directed: bool = False
    invert: Field = Field(0, 0)  # noqa: RUF009 (it is frozen)
    bias: Field
    biased_bits: int
    product: Product
    passes: int = 1
    pass_bits: int = 0
    multiplier: Field
    offset: Field
    negative_offset: Field | None = None
    shift: int
    tie_parity: int | None = None
    low: int
    high: int
    result: Shape

    @property
    def bias_fields(self) -> dict[str, Field]:
        return {"bias": self.bias, "invert": self.invert}

    @property
    def scale_fields(self) -> dict[str, Field]:
        negative = {"negative_offset": self.negative_offset} if self.negative_offset else {}
        return {"multiplier": self.multiplier, "offset": self.offset, **negative}

    @property
    def offsets(self) -> list[Field]:
        return [self.offset, *filter(None, [self.negative_offset])]

    @property
    def product_latency(self) -> int:
        return self.product.latency + tree_levels(len(self.product.outline()))

    @property
    def total_shape(self) -> Shape:
        """Holds the running sum of the passes, each of which at least halves what came before."""
        product = reduce(Term.plus, self.product.outline())
        reach = max(-product.low, product.high) << (product.shift + (self.passes > 1))
        reach += max(field.magnitude for field in self.offsets)
        return shape_for(-reach, reach)

    @property
    def latency(self) -> int:
        return 2 + self.product_latency + self.passes + 2

    def build(self) -> "Rescale":
        return Rescale(self)


class Rescale(FlowCore):
    """Add the bias, multiply, round and clamp.

    Takes and gives one beat every `passes` cycles. Latency: 4 + the product's + `passes` cycles.
    """

    biases: Rom  # the `bias_fields` of each lane, if they take memory
    scales: Rom  # the `scale_fields`, likewise

    def __init__(self, spec: RescaleSpec) -> None:
        self._spec = spec
        roms = {
            port: RomPort(words=spec.words, shape=word)
            for port, fields in (("biases", spec.bias_fields), ("scales", spec.scale_fields))
            if (word := word_layout(fields, spec.lanes)).size
        }
        source, result = ArrayLayout(spec.source, spec.lanes), ArrayLayout(spec.result, spec.lanes)
        order = spec.directed * max(1, (spec.words - 1).bit_length())
        super().__init__(source, result, order, **roms)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        start = pulse_chain(m, self.i.start, spec.latency, "start")
        m.d.comb += self.o.start.eq(start[-1])
        biases = self._constants(m, "biases", spec.bias_fields, start, 0)
        scales = self._constants(m, "scales", spec.scale_fields, start, 1)

        results = []
        for lane, value in enumerate(self.i.payload):
            name = f"lane{lane}"
            bias, invert = biases[lane]
            extended = named(m, value, f"{name}_input", signed(spec.biased_bits))
            biased = register(
                m, Mux(invert, ~extended, extended) + bias, f"{name}_biased", shape=extended.shape()
            )
            total = self._multiply(m, biased, scales[lane], start[LEAD + 1 :], name)
            results.append(self._round(m, total, name))
        m.d.comb += self.o.payload.eq(Cat(results))
        return m

    def _constants(
        self, m: Module, port: str, fields: dict[str, Field], start: list[Value], lag: int
    ) -> list[list[Value]]:
        if port not in self.signature.members:
            return unpack_word(None, fields, self._spec.lanes)
        if self._spec.directed:
            m.d.comb += getattr(self, port).addr.eq(delayed(m, self.order, lag, f"{port}_word"))
        else:
            read_in_order(m, getattr(self, port), start[lag], self._spec.words, self._spec.repeats)
        return unpack_word(getattr(self, port).data, fields, self._spec.lanes)

    def _multiply(
        self, m: Module, biased: Value, scale: list[Value], due: list[Value], name: str
    ) -> Value:
        """The whole of `x * multiplier + offset`. `due[n]` is high n cycles after `biased` is."""
        spec = self._spec
        serial, piece_bits = spec.passes > 1, spec.product.stored_bits
        multiplier, offset, *negative_offset = scale
        x = register(
            m,
            saturate(biased, spec.product.source.width),
            f"{name}_x",
            shape=spec.product.source,
            enable=due[0] if serial else 1,
        )
        pieces = Signal(max(1, spec.passes * piece_bits), name=f"{name}_pieces", reset_less=True)
        if serial:
            m.d.sync += pieces.eq(Mux(due[0], multiplier, pieces >> piece_bits))
        else:
            m.d.sync += pieces.eq(multiplier)
        terms = spec.product.terms(m, x, pieces[:piece_bits], f"{name}_product")
        addend = adder_tree(m, sorted(terms, key=lambda term: term.shift), f"{name}_sum")

        if negative_offset:
            offset = Mux(biased[-1], negative_offset[0], offset)
        return sum_of_passes(
            m,
            addend,
            kept_for(m, offset, spec.product_latency + 1, due, spec.passes, f"{name}_offset"),
            first=due[1 + spec.product_latency],
            passes=spec.passes,
            pass_bits=spec.pass_bits,
            shape=spec.total_shape,
            name=name,
        )

    def _round(self, m: Module, total: Value, name: str) -> Value:
        spec = self._spec
        exact = named(m, total.shift_right(spec.shift), f"{name}_exact")
        whole = register(m, exact, f"{name}_whole", shape=spec.result)
        # A tie must not be lowered from `low`.
        least = spec.low + (spec.tie_parity is not None)
        below = register(m, ~at_least(exact, least), f"{name}_below")
        above = register(m, at_least(exact, spec.high + 1), f"{name}_above")
        if spec.tie_parity is not None:
            tie = register(m, total[: spec.shift] == 0, f"{name}_tie")
            whole = whole - (tie & (whole[0] ^ spec.tie_parity))
        low, high = Const(spec.low, spec.result), Const(spec.high, spec.result)
        clamped = Mux(below, low, Mux(above, high, whole))
        return register(m, clamped, f"{name}_result", shape=spec.result)


def kept_for(
    m: Module, value: Value, cycles: int, due: list[Value], passes: int, name: str
) -> Value:
    """`value` so many `cycles` later. `due[n]` is high n cycles after it is there, and values come
    `passes` cycles apart, so each register can keep one for that long."""
    for wait in range(0, cycles, passes):
        value = register(m, value, f"{name}{wait}", enable=due[wait] if passes > 1 else 1)
    return value


def sum_of_passes(
    m: Module,
    addend: Term,
    offset: Value,
    *,
    first: Value,
    passes: int,
    pass_bits: int,
    shape: Shape,
    name: str,
) -> Value:
    """`offset` plus the addends of so many cycles from `first` on, each `pass_bits` higher than
    the one before. The running sum has `shape`."""
    total = Signal(shape, name=f"{name}_total", reset_less=True)
    before = Mux(first, offset, total.shift_right(pass_bits)) if passes > 1 else offset
    m.d.sync += total.eq(plus(before, addend.shifted(), addend.carry))
    if passes == 1:
        return total
    finished = Signal((passes - 1) * pass_bits, name=f"{name}_low", reset_less=True)
    low_bits = named(m, total, f"{name}_leaving", pass_bits)
    m.d.sync += finished.eq(Cat(finished[pass_bits:], low_bits))
    return Cat(finished, total).as_signed()


def saturate(value: Value, bits: int) -> Value:
    if bits >= len(value):
        return value
    low, high = limits(signed(bits))
    above = value[bits - 1 :]
    return Mux(above.all() | ~above.any(), value, Mux(value[-1], low, high))
