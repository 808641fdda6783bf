"""A straight-line formula worked out step by step in one accumulator."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib.data import ArrayLayout, StructLayout, View

from hwgen.gateware.component import FlowCore
from hwgen.gateware.formula_accumulator import Addend, Base, Guard, accumulate
from hwgen.gateware.formula_sources import Constants, Input, Lookup, Number, memory_ports
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import delayed, named, pulse_chain, register
from hwgen.gateware.rom import Rom, RomPort, read_in_order
from hwgen.gateware.streams import LEAD

STORE_DISTANCE = 4
"""What an instruction stores or latches can be read this many instructions later."""

LOOKUP_DISTANCE = 3 + LEAD
"""A `Lookup` gives the entry for the result of the instruction this far before."""


@dataclass(frozen=True, kw_only=True)
class FormulaSequencerSpec:
    """A machine for a program of `steps` instructions, of which the first does nothing.

    It has an accumulator of `bits`, `slots` words of memory, and a latch whose lowest `latch_bits`
    can be examined. It only knows the `bases` that its program uses.
    """

    width: int
    result: Shape
    bits: int
    latch_bits: int
    slots: int
    stride: int
    bases: tuple[Base, ...]
    sources: tuple[Number | Input | Constants | Lookup, ...]
    steps: int
    style: str = "auto"

    @property
    def instruction(self) -> StructLayout:
        """The operand is slot `operand` if `recall` is set, and otherwise that of the `sources`.

        The result also goes to `slot` if `store` is set, and to the latch if `latch` is.
        """
        return StructLayout(
            {
                "base": range(len(Base)),
                "addend": range(len(Addend)),
                "guard": range(len(Guard)),
                "recall": 1,
                "operand": range(max(self.slots, len(self.sources), 2)),
                "bit": range(max(self.latch_bits, 2)),
                "latch": 1,
                "store": 1,
                "slot": range(max(self.slots, 2)),
            }
        )

    @property
    def latency(self) -> int:
        return self.steps + 2

    def build(self) -> "FormulaSequencer":
        return FormulaSequencer(self)


class FormulaSequencer(FlowCore):
    """Compute a formula step by step, on one adder that a small program drives.

    Takes and gives one value every `steps` cycles. Latency: `steps` + 2.

    One instruction from the memory on `program` starts in each cycle, whatever the data. It takes
    a cycle each to fetch its operand, to form the addend, to add, and to store.
    """

    program: Rom  # the instructions

    def __init__(self, spec: FormulaSequencerSpec) -> None:
        self._spec = spec
        program = RomPort(words=spec.steps, shape=spec.instruction)
        result = ArrayLayout(spec.result, 1)
        super().__init__(spec.width, result, program=program, **memory_ports(spec.sources))

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        self._count(m)
        fetching = self.program.data
        forming = register(m, fetching, "forming")
        storing = delayed(m, forming, 2, "storing")
        total = Signal(signed(spec.bits), reset_less=True)

        operand = register(m, self._source(m, fetching.operand, total), "source")
        if spec.slots:
            recalled = self._memory(m, fetching.operand, storing, total)
            operand = named(m, Mux(forming.recall, recalled, operand), "operand")
        latch = register(m, total, "latch", shape=spec.latch_bits + 1, enable=storing.latch)
        window = register(m, Cat(Const(0, 1), latch).bit_select(fetching.bit, 3), "window")

        accumulate(m, total, forming, operand, window, window[1], spec.bases, spec.stride)
        m.d.comb += self.o.payload.eq(total)
        return m

    def _count(self, m: Module) -> None:
        """The address rests at the first instruction."""
        step = Signal(range(self._spec.steps))
        last = Signal()
        m.d.comb += [self.program.addr.eq(step), last.eq(step == self._spec.steps - 1)]
        with m.If(last):
            m.d.sync += step.eq(0)
        with m.Elif(self.i.start | step.any()):
            m.d.sync += step.eq(step + 1)
        m.d.comb += self.o.start.eq(pulse_chain(m, last, 3, "finishing")[-1])

    def _source(self, m: Module, index: Value, total: Signal) -> Signal:
        arrived = pulse_chain(m, self.i.start, LEAD, "arrived")[-1]
        chosen = Signal(total.shape())
        values = []
        for number, source in enumerate(self._spec.sources):
            match source:
                case Number(constant):
                    value: Value = Const(constant)
                case Input():
                    (value,) = source.values(self.i.payload)
                case Constants(port=port, words=words, repeats=repeats):
                    read_in_order(m, getattr(self, port), self.i.start, words, repeats)
                    (value,) = getattr(self, port).data
                case Lookup(ports=ports):
                    m.d.comb += getattr(self, ports[0]).addr.eq(total)
                    (value,) = getattr(self, ports[0]).data
            if isinstance(source, Input | Constants):
                value = register(m, value, f"held{number}", enable=arrived)
            values.append(value)
        with m.Switch(index):
            for number, value in enumerate(values):
                with m.Case(number):
                    m.d.comb += chosen.eq(value)
        return chosen

    def _memory(self, m: Module, slot: Value, storing: View, total: Signal) -> Value:
        spec = self._spec
        m.submodules.slots = slots = buffer_memory(
            width=spec.bits, words=max(spec.slots, 2), style=spec.style
        )
        write, read = slots.write_port(), slots.read_port()
        m.d.comb += [
            write.addr.eq(storing.slot),
            write.data.eq(total),
            write.en.eq(storing.store),
            read.addr.eq(slot),
        ]
        return read.data.as_signed()
