"""A rescale whose constants can be anything of their widths."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Shape, Value, signed
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout, StructLayout

from hwgen.gateware.component import FlowCore
from hwgen.gateware.registers import delayed, named, pulse_chain, register
from hwgen.gateware.rescale import RescaleSpec, saturate
from hwgen.gateware.rom import Rom, RomPort, read_in_order

_FINE_BITS = 3
_ROUNDING_CYCLES = 6


@dataclass(frozen=True, kw_only=True)
class LoadedRescaleSpec:
    """`clip(round((product >> shift) / 2) + zero_point, low, high)`, where `scale` gives `product`.

    Halves go up if it `rounds`, unless `ties` go to even.
    """

    scale: RescaleSpec
    rounds: bool
    ties: bool
    result: Shape

    @property
    def shift_bits(self) -> int:
        return (self.scale.result.width - 1).bit_length()

    @property
    def latency(self) -> int:
        return self.scale.latency + _ROUNDING_CYCLES

    def build(self) -> "LoadedRescale":
        return LoadedRescale(self)


class LoadedRescale(FlowCore):
    """Add the bias, multiply, shift by each channel's own amount, round and clamp.

    Takes and gives beats at the pace of its multiplier, and needs 6 cycles after that.
    """

    biases: Rom  # as for `Rescale`
    scales: Rom  # as for `Rescale`
    shifts: Rom  # the shift of each lane
    limits: Rom  # the zero point, and the least and greatest result

    def __init__(self, spec: LoadedRescaleSpec) -> None:
        self._spec, scale = spec, spec.scale
        self._scale = scale.build()
        members = self._scale.signature.members
        limits = StructLayout(dict.fromkeys(("zero_point", "low", "high"), spec.result))
        super().__init__(
            ArrayLayout(scale.source, scale.lanes),
            ArrayLayout(spec.result, scale.lanes),
            biases=members["biases"].signature,
            scales=members["scales"].signature,
            shifts=RomPort(words=scale.words, shape=ArrayLayout(spec.shift_bits, scale.lanes)),
            limits=RomPort(words=1, shape=limits),
        )

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        m.submodules.scale = scale = self._scale
        for port in ("i", "biases", "scales"):
            wiring.connect(m, wiring.flipped(getattr(self, port)), getattr(scale, port))
        read_in_order(m, self.shifts, scale.o.start, spec.scale.words, spec.scale.repeats)
        lanes = enumerate(zip(scale.o.payload, self.shifts.data, strict=True))
        m.d.comb += [
            self.o.start.eq(pulse_chain(m, scale.o.start, _ROUNDING_CYCLES, "start")[-1]),
            self.o.payload.eq(Cat(self._round(m, *pair, f"lane{lane}") for lane, pair in lanes)),
        ]
        return m

    def _round(self, m: Module, product: Value, shift: Value, name: str) -> Value:
        spec, limits = self._spec, self.limits.data
        coarse_shift = Cat(Const(0, _FINE_BITS), shift[_FINE_BITS:])
        coarse = register(m, product >> coarse_shift, f"{name}_coarse")
        fine_shift = register(m, shift[:_FINE_BITS], f"{name}_fine_shift")
        # Whatever passes `kept` bits is clamped in any case.
        kept = spec.result.width + 3
        near = signed(kept + 2**_FINE_BITS)
        narrowed = named(m, saturate(coarse, near.width), f"{name}_near", near)
        fine = register(m, narrowed >> fine_shift, f"{name}_fine")
        halves = register(m, saturate(fine, kept), f"{name}_halves", shape=signed(kept))

        up = halves[0] if spec.rounds else Const(0, 1)
        if spec.ties:
            dropped = Cat(product[bit] & (shift > bit) for bit in range(len(product) - 1))
            inexact = register(m, dropped, f"{name}_dropped").any()
            up &= delayed(m, inexact, 2, f"{name}_inexact") | halves[1]
        level = register(m, halves.shift_right(1) + limits.zero_point + up, f"{name}_level")
        below = register(m, level < limits.low, f"{name}_below")
        above = register(m, level > limits.high, f"{name}_above")
        inside = register(m, level, f"{name}_inside", shape=spec.result)
        clamped = Mux(below, limits.low, Mux(above, limits.high, inside))
        return register(m, clamped, f"{name}_result", shape=spec.result)
