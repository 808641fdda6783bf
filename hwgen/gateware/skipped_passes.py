"""What the passes over the padding below a map would have added to its last row."""

from dataclasses import dataclass

from amaranth import Cat, Module, Mux, Shape
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.component import FlowCore
from hwgen.gateware.loops import Passes, wrapping_counter
from hwgen.gateware.registers import delayed, pulse_chain, register
from hwgen.gateware.rom import Rom, RomPort
from hwgen.gateware.streams import LEAD


@dataclass(frozen=True, kw_only=True)
class SkippedPassesSpec:
    """A pass is `repeats` times `words` beats. Sums wrap around in `shape`."""

    shape: Shape
    lanes: int
    passes: Passes
    repeats: int
    words: int

    latency = 1

    def build(self) -> "SkippedPasses":
        return SkippedPasses(self)


class SkippedPasses(FlowCore):
    """Add a constant to each beat of a frame's last pass. Latency: 1."""

    skipped: Rom  # the constants

    def __init__(self, spec: SkippedPassesSpec) -> None:
        self._spec, beat = spec, ArrayLayout(spec.shape, spec.lanes)
        super().__init__(beat, beat, skipped=RomPort(words=spec.words, shape=beat))

    def elaborate(self, platform: object) -> Module:
        m, spec, start = Module(), self._spec, self.i.start
        last_row, last_pass, _ = spec.passes.loops(m, [spec.repeats * spec.words], start)
        adding = delayed(m, last_row & last_pass, LEAD, "adding")
        totals = (
            register(m, value + Mux(adding, constant, 0), f"lane{lane}", shape=spec.shape)
            for lane, (value, constant) in enumerate(
                zip(self.i.payload, self.skipped.data, strict=True)
            )
        )
        m.d.comb += [
            self.skipped.addr.eq(wrapping_counter(m, spec.words, start, "word")),
            self.o.start.eq(pulse_chain(m, start, spec.latency, "start")[-1]),
            self.o.payload.eq(Cat(totals)),
        ]
        return m
