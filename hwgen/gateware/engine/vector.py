"""The unit that runs whatever the array cannot, one value at a time."""

from dataclasses import dataclass
from typing import Protocol

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.data import View
from amaranth.lib.memory import ReadPort
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.engine.vector_spec import (
    VECTOR_BITS,
    VECTOR_STEP,
    VECTOR_STRIDE,
    Effect,
    Pace,
    Space,
)
from hwgen.gateware.formula_accumulator import Base, Beats, accumulate
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import delayed, named, register

_TO_STORE = 3
"""Cycles from fetching a digit of an operand to storing that digit of the result."""


@dataclass(frozen=True)
class Distances:
    """How many steps later a step's doing shows: in a `slot`, in the `latch`, and in the value to
    take after it set the address (`point`) or took the value before (`take`)."""

    slot: int
    latch: int
    point: int
    take: int

    @classmethod
    def of(cls, pace: Pace) -> "Distances":
        beats, delay = pace
        whole = beats + _TO_STORE
        cycles = _TO_STORE + 1, whole, whole + delay, 1 + delay
        return cls(*(-(-count // beats) for count in cycles))


def vector_cycles(steps: int, beats: int) -> int:
    """From `start` to `done`, for a program that takes so many steps."""
    return (steps + 1) * beats + _TO_STORE + 1


def slots_style(spec: EngineSpec) -> str:
    """Block RAM answers so late that it would set the clock of a large engine."""
    return "distributed" if spec.banked else "auto"


class DataPort(Protocol):
    """Values for a `space`. After `rewinds`, they go to the word `first` and those after it."""

    rewinds: Signal
    first: Signal
    space: Signal
    value: Signal
    valid: Signal


def data_port_of(spec: EngineSpec) -> wiring.Signature:
    widths = {"first": spec.address_bits, "space": range(len(Space)), "value": spec.value_bits}
    flags = dict.fromkeys(("rewinds", "valid"), Out(1))
    return wiring.Signature({name: Out(width) for name, width in widths.items()} | flags)


class VectorUnit(Component):
    """Run a small program on one accumulator, with numbers in slots and in the activations.

    While it rests, `data` fills its slots, its program or the activations. A
    program begins with a step that does nothing, and leaves room between steps that depend on each
    other. A value is `fetched` some cycles after its `address`.
    """

    data: DataPort  # in
    start: Signal  # in
    has_program: Signal  # in: or else it is `done` at once
    fresh: Signal  # in: the frame is the first of a stream
    done: Signal  # out
    address: Signal  # out: in values
    fetched: Signal  # in
    writes: Signal  # out: `value` goes to `address`
    value: Signal  # out

    def __init__(self, spec: EngineSpec) -> None:
        assert spec.vector
        self._spec, self._vector = spec, spec.vector
        own_bits = max(spec.vector.steps * VECTOR_STEP.size, spec.vector.slots * VECTOR_BITS)
        values = max(spec.lanes << spec.address_bits, own_bits // spec.value_bits)
        super().__init__(
            {
                "data": In(data_port_of(spec)),
                **dict.fromkeys(("start", "has_program", "fresh"), In(1)),
                "fetched": In(spec.value_bits),
                "address": Out(range(values)),
                "value": Out(spec.value_bits),
                **dict.fromkeys(("done", "writes"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, spec, beats = Module(), self._spec, self._vector.beats
        digit_bits = self._vector.digit_bits
        running = Signal()
        beat = Signal(range(beats))
        if beats > 1:
            m.d.sync += beat.eq(Mux(self.start, 0, beat + 1))

        def at(cycle: int) -> Value:
            """High so many cycles after a step's first digit is fetched."""
            return beat == cycle % beats if beats > 1 else Const(1)

        def later(value: Value, cycles: int, name: str) -> Value:
            """A step's field, while its digits are so many cycles past their fetch."""
            if 1 < cycles <= beats:
                return register(m, value, name, enable=at(cycles - 1))
            return delayed(m, value, cycles, name)

        total = Signal(signed(VECTOR_BITS), reset_less=True)
        latch = Signal(self._vector.latch_bits, reset_less=True)
        fetching = self._fetch(m, running, at(-1), latch[-1])
        forming = register(m, fetching, "forming")
        effect = later(fetching.effect, _TO_STORE, "effect")
        whole = named(m, running & at(_TO_STORE - 1), "whole")  # `total` is a step's result

        slots, stored = self._memory(
            m, "slots", digit_bits, self._vector.slots * beats, Space.SLOTS
        )
        write_address, write_data, write_enable = stored
        slot = later(fetching.slot, _TO_STORE, "slot")
        with m.If(running):
            m.d.comb += [
                write_address.eq(Cat((beat - _TO_STORE)[: len(beat)], slot)),
                write_data.eq(total[-digit_bits:]),
                write_enable.eq(-1),
            ]
        m.d.comb += slots.addr.eq(Cat(beat, fetching.operand))

        takes = fetching.effect[1:].all()
        outside = Mux(takes, self.fetched, self.fresh) if spec.state else self.fetched
        taken = register(m, outside, "taken", enable=at(0))
        extension = taken[-1] & forming.effect[0]
        low = Mux(at(1), taken, extension.replicate(len(taken)))
        given = register(m, fetching.effect >= Effect.FRESH, "given")
        operand = Mux(given, Cat(low, extension.replicate(digit_bits - len(low))), slots.data)

        with m.If(whole & later(fetching.latch, _TO_STORE, "latches")):
            m.d.sync += latch.eq(total)
        pair = Cat(Const(0, 1), fetching.bit[1 : (len(latch) - 1).bit_length()])
        window = register(m, Cat(Const(0, 1), latch).bit_select(pair, 3), "window")
        bit = Mux(forming.bit[0], window[2], window[1])
        digits = Beats(digit_bits, at(1), at(2), at(1)) if beats > 1 else None
        operand = named(m, operand, "operand")
        accumulate(m, total, forming, operand, window, bit, tuple(Base), VECTOR_STRIDE, digits)

        writes = whole & (effect == Effect.WRITE)
        with m.If(self.data.rewinds):
            m.d.sync += self.address.eq(self.data.first * spec.lanes)
        with m.Elif(whole & (effect == Effect.POINT)):
            m.d.sync += self.address.eq(total)
        with m.Elif(self.data.valid | writes | (running & takes & at(0))):
            m.d.sync += self.address.eq(self.address + 1)
        stops = whole & (effect == Effect.STOP)
        m.d.sync += [
            running.eq((self.start & self.has_program) | (running & ~stops)),
            self.done.eq((self.start & ~self.has_program) | stops),
        ]
        m.d.comb += [
            self.writes.eq(writes | (self.data.valid & (self.data.space == Space.ACTIVATIONS))),
            self.value.eq(Mux(running, total, self.data.value)),
        ]
        return m

    def _fetch(self, m: Module, running: Value, goes_on: Value, negative: Value) -> View:
        """The step whose operand is being fetched. At rest, that is the first."""
        program, _ = self._memory(m, "program", VECTOR_STEP.size, self._vector.steps, Space.PROGRAM)
        step = VECTOR_STEP(program.data)
        coming = Signal(range(self._vector.steps), reset_less=True)
        jumps = (step.effect == Effect.JUMP) & ~negative
        with m.If(~running):
            m.d.sync += coming.eq(0)
        with m.Elif(goes_on):
            m.d.sync += coming.eq(Mux(jumps, Cat(step.operand, step.bit), coming + 1))
        m.d.comb += [program.addr.eq(coming), program.en.eq(goes_on)]
        return step

    def _memory(
        self, m: Module, name: str, width: int, words: int, space: Space
    ) -> tuple[ReadPort, tuple[Signal, Signal, Signal]]:
        """A memory that `data` fills: its reader, and its writer's address, data and enables."""
        bits = self._spec.value_bits
        style = slots_style(self._spec) if space is Space.SLOTS else "auto"
        m.submodules[name] = memory = buffer_memory(width=width, words=words, style=style)
        write, parts = memory.write_port(granularity=bits), width // bits
        part_bits = (parts - 1).bit_length()
        m.d.comb += [
            write.addr.eq(self.address[part_bits:]),
            write.data.eq(self.data.value.replicate(parts)),
            write.en.eq((self.data.valid & (self.data.space == space)) << self.address[:part_bits]),
        ]
        return memory.read_port(), (write.addr, write.data, write.en)
