"""Between minifloat activations as short codes and as numbers.

A code is the exponent above the mantissa, and its two's complement for a negative number.
"""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Shape, Value, unsigned
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.component import FlowCore
from hwgen.gateware.cost import Cost, shifter_cost
from hwgen.gateware.registers import delayed, named, pulse_chain, register
from hwgen.gateware.streams import shape_for

DECODING_CYCLES, ENCODING_CYCLES = 2, 4


@dataclass(frozen=True)
class ValueCode:
    """Codes of the shape `code`, for whole numbers of the shape `number`."""

    mantissa_bits: int
    code: Shape
    number: Shape

    def of(self, number: int) -> int:
        """The code of a constant, which must be one of the format's numbers."""
        if number < 0:
            return -self.of(-number)
        if number < 2 << self.mantissa_bits:
            return number
        assert number % 2 == 0
        return self.of(number // 2) + (1 << self.mantissa_bits)

    @property
    def significand(self) -> Shape:
        return Shape(self.mantissa_bits + 1 + self.code.signed, self.code.signed)

    @property
    def most_shift(self) -> int:
        # The lowest number of a signed shape has one digit more than the others.
        return max(0, self.number.width - self.mantissa_bits - 1)

    @property
    def parted(self) -> Shape:
        """A significand, and above it a shift."""
        return unsigned(self.significand.width + self.most_shift.bit_length())

    @property
    def parting_cost(self) -> Cost:
        signs = (self.code.width + self.significand.width) * self.code.signed
        return Cost(1 + self.most_shift.bit_length() + signs, self.parted.width)

    @property
    def decoding_cost(self) -> Cost:
        shifter = shifter_cost(self.significand.width, self.most_shift)
        return self.parting_cost + shifter + Cost(flip_flops=self.number.width)

    def parts(self, m: Module, code: Value, name: str) -> Value:
        """As in `parted`, one cycle later."""
        size = code
        if self.code.signed:
            size = named(m, Mux(code[-1], -code, code), f"{name}_size", len(code))
        size = Cat(size, Const(0, max(0, self.mantissa_bits + 1 - len(size))))
        exponent = size[self.mantissa_bits :]
        digits = named(m, Cat(size[: self.mantissa_bits], exponent.any()), f"{name}_digits")
        significand = Mux(code[-1], -digits, digits) if self.code.signed else digits
        both = Cat(
            named(m, significand, f"{name}_significand", self.significand),
            Mux(digits[-1], exponent - 1, 0),
        )
        return register(m, both, f"{name}_parts", shape=self.parted)

    def split(self, parts: Value) -> tuple[Value, Value]:
        width = self.significand.width
        significand = parts[:width].as_signed() if self.code.signed else parts[:width]
        return significand, parts[width:] if self.most_shift else Const(0)

    def decoded(self, m: Module, code: Value, name: str) -> Value:
        """The number, `DECODING_CYCLES` later."""
        significand, shift = self.split(self.parts(m, code, name))
        return register(m, significand << shift, f"{name}_number", shape=self.number)


@dataclass(frozen=True)
class Encoding:
    """To the nearest `code`, ties to even, from a `source` with `guard_bits` below its step."""

    mantissa_bits: int
    guard_bits: int
    source: Shape
    code: Shape

    @property
    def most_shift(self) -> int:
        return max(0, self.source.width - self.guard_bits - self.mantissa_bits - 1)

    @property
    def cost(self) -> Cost:
        wide, short, most = self.source.width, self.code.width, self.most_shift
        shifter = shifter_cost(self.mantissa_bits + 2, most)
        cells = wide + 2 * most + short + (wide + short) * self.source.signed
        return shifter + Cost(cells, wide + 3 * (short + most.bit_length()) + 5)

    def encoded(self, m: Module, value: Value, name: str) -> Value:
        """The code, `ENCODING_CYCLES` later."""
        kept, most = self.mantissa_bits + 1, self.most_shift
        negative = value[-1] if self.source.signed else Const(0)
        size = Mux(negative, -value, value) if self.source.signed else value
        size = register(m, size, f"{name}_size", shape=self.guard_bits + kept + most)

        rest: Value = size[self.guard_bits - 1 :]
        inexact, exponent = size[: self.guard_bits - 1].any(), list[Value]()

        def shift_by(distances: list[int]) -> None:
            """Each step finds its own bit of the exponent."""
            nonlocal rest, inexact
            for distance in distances:
                moves = named(m, rest[kept + distance :].any(), f"{name}_moves{distance}")
                inexact |= moves & rest[:distance].any()
                shifted = Mux(moves, rest[distance:], rest)
                rest = named(m, shifted, f"{name}_shifted{distance}", kept + distance)
                exponent.insert(0, moves)

        distances = [1 << bit for bit in reversed(range(most.bit_length()))]
        shift_by(distances[:-2])
        rest, inexact = register(m, rest, f"{name}_near"), register(m, inexact, f"{name}_inexact")
        exponent[:] = [register(m, bit, f"{name}_far{n}") for n, bit in enumerate(exponent)]
        shift_by(distances[-2:])
        up = register(m, rest[0] & (inexact | rest[1]), f"{name}_up")
        mantissa = register(m, rest[1:], f"{name}_mantissa")
        octave = register(m, Cat(*exponent, 0), f"{name}_octave", shape=shape_for(0, most))

        # The leading 1 of a normal number carries into the exponent.
        code = Cat(Const(0, self.mantissa_bits), octave) + mantissa + up
        if self.source.signed:
            negative = delayed(m, negative, ENCODING_CYCLES - 1, f"{name}_negative")
            code = named(m, code, f"{name}_unsigned", self.code.width)
            code = Mux(negative, -code, code)
        return register(m, code, f"{name}_code", shape=self.code)


@dataclass(frozen=True, kw_only=True)
class DecodeSpec:
    """With `parted`, it leaves each shift to the multipliers."""

    code: ValueCode
    lanes: int
    parted: bool = False

    @property
    def latency(self) -> int:
        return DECODING_CYCLES - self.parted

    def build(self) -> "Decode":
        return Decode(self)


class Decode(FlowCore):
    """Turn minifloat codes into whole numbers, or into a significand with a shift above it.

    Takes and gives one beat per cycle. Latency: 2 cycles, or 1 if `parted`.
    """

    def __init__(self, spec: DecodeSpec) -> None:
        self._spec, code = spec, spec.code
        result = code.parted if spec.parted else code.number
        super().__init__(ArrayLayout(code.code, spec.lanes), ArrayLayout(result, spec.lanes))

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        decode = spec.code.parts if spec.parted else spec.code.decoded
        results = [decode(m, code, f"lane{n}") for n, code in enumerate(self.i.payload)]
        m.d.comb += [
            self.o.start.eq(pulse_chain(m, self.i.start, spec.latency, "start")[-1]),
            self.o.payload.eq(Cat(results)),
        ]
        return m


@dataclass(frozen=True, kw_only=True)
class EncodeSpec:
    encoding: Encoding
    lanes: int

    latency = ENCODING_CYCLES

    def build(self) -> "Encode":
        return Encode(self)


class Encode(FlowCore):
    """Round fixed-point numbers to a minifloat, and give its codes.

    Takes and gives one beat per cycle. Latency: 4 cycles.
    """

    def __init__(self, spec: EncodeSpec) -> None:
        self._spec, sides = spec, (spec.encoding.source, spec.encoding.code)
        super().__init__(*(ArrayLayout(shape, spec.lanes) for shape in sides))

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        codes = [spec.encoding.encoded(m, x, f"lane{n}") for n, x in enumerate(self.i.payload)]
        m.d.comb += [
            self.o.start.eq(pulse_chain(m, self.i.start, spec.latency, "start")[-1]),
            self.o.payload.eq(Cat(codes)),
        ]
        return m
