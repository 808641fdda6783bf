"""One wide beat as several narrow ones."""

from dataclasses import dataclass

from amaranth import Module, Mux, Signal
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.component import FlowCore
from hwgen.gateware.loops import nested_loops
from hwgen.gateware.registers import pulse_chain
from hwgen.gateware.streams import LEAD


@dataclass(frozen=True, kw_only=True)
class SerializerSpec:
    """Each input gives `beats` beats of `width` bits, `pace` cycles apart.

    The last of every `folds` inputs gives only `last_beats`. If it is `directed`, an input gives
    one beat more than its `order`.
    """

    width: int
    beats: int = 1
    pace: int = 1
    folds: int = 1
    last_beats: int = 1
    directed: bool = False

    latency = 1

    def build(self) -> "Serializer":
        return Serializer(self)


class Serializer(FlowCore):
    """Hold a wide beat, and give it as `beats` narrow ones.

    Inputs must be `beats * pace` cycles apart. Beat k has a latency of `1 + k * pace`.
    """

    def __init__(self, spec: SerializerSpec) -> None:
        self._spec = spec
        order = spec.directed * (spec.beats - 1).bit_length()
        super().__init__(ArrayLayout(spec.width, spec.beats), spec.width, order)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        held = Signal(self.i.payload.shape(), reset_less=True)
        m.d.comb += self.o.payload.eq(held[0])
        if spec.beats == 1:
            m.d.sync += [self.o.start.eq(self.i.start), held.eq(self.i.payload)]
            return m

        folds = 1 if spec.last_beats == spec.beats else spec.folds
        (last_fold,) = nested_loops(m, [folds], self.i.start, "fold")
        remaining = Signal(range(spec.beats))
        due = Signal()
        busy = remaining != 0
        (waited,) = nested_loops(m, [spec.pace], busy, "wait")
        m.d.comb += due.eq(busy & waited)
        m.d.sync += self.o.start.eq(self.i.start | due)
        with m.If(self.i.start):
            counted = Mux(last_fold, spec.last_beats - 1, spec.beats - 1)
            m.d.sync += remaining.eq(self.order if spec.directed else counted)
        with m.Elif(due):
            m.d.sync += remaining.eq(remaining - 1)

        load = pulse_chain(m, self.i.start, LEAD, "load")[-1]
        # The enable of so many bits comes straight from a register.
        with m.If(pulse_chain(m, self.o.start, LEAD - spec.latency, "moving")[-1]):
            m.d.sync += held.eq(self.i.payload)
            with m.If(~load):
                m.d.sync += held[:-1].eq(held[1:])
        return m
