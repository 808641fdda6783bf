"""A stream cut into beats of another number of lanes."""

import math
from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.loops import nested_loops


@dataclass(frozen=True)
class Move:
    """One cycle's work: whether a beat comes in, and whether one then goes out.

    `gives` is the number of lanes from the outgoing beat's first to the end of the newest input.
    """

    takes: bool
    gives: int | None


def moves(values: int, source: int, result: int) -> list[Move]:
    """The cycles that turn a row of `values` from `source` lanes into `result` lanes."""
    plan, taken, given = [], 0, 0
    while given < values:
        wanted = min(given + result, values)
        takes = taken < wanted
        taken += source * takes
        plan.append(Move(takes, taken - given if taken >= wanted else None))
        given += result * (taken >= wanted)
    return plan


def row_plan(row: int, source: int, result: int) -> tuple[list[Move], int, list[Move]]:
    """The moves of a row as a pattern, how often it repeats, and the moves that end the row."""
    period = math.lcm(source, result)
    repeats, rest = divmod(row, period)
    return moves(period, source, result) if repeats else [], repeats, moves(rest, source, result)


class WidthConverter(Component):
    """Turn rows of `row` values of `bits` from `source` lanes per beat into `result` lanes.

    Any two lane counts work, and each row starts a new beat on both sides. Inputs shift into a
    register, from which the output is picked. Makes one of `moves` per cycle. Latency: 1 cycle.
    """

    i0: stream.Interface  # in: `source` lanes, as plain bits
    o0: stream.Interface  # out: `result` lanes, as plain bits

    def __init__(self, *, bits: int, row: int, source: int, result: int) -> None:
        self._bits, self._plan = bits, row_plan(row, source, result)
        super().__init__(
            {"i0": In(stream.Signature(source * bits)), "o0": Out(stream.Signature(result * bits))}
        )

    @property
    def latency(self) -> int:
        return 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pattern, repeats, ending = self._plan
        plan = pattern + ending
        reaches = sorted({move.gives for move in plan if move.gives is not None})

        phase = Signal(range(max(2, len(plan))))
        step = Signal()

        def by_phase(values: list[int], name: str) -> Signal:
            width = max(1, max(values).bit_length())
            picked = Signal(width, name=name)
            table = Cat(Const(value, width) for value in values)
            m.d.comb += picked.eq(
                values[0] if len(set(values)) == 1 else table.word_select(phase, width)
            )
            return picked

        takes = by_phase([move.takes for move in plan], "takes")
        gives = by_phase([move.gives is not None for move in plan], "gives")
        pick = by_phase([reaches.index(move.gives or reaches[0]) for move in plan], "pick")
        free = ~self.o0.valid | self.o0.ready
        m.d.comb += [self.i0.ready.eq(free & takes), step.eq(free & (self.i0.valid | ~takes))]

        ends_plan = phase == len(plan) - 1
        if pattern and ending and repeats > 1:
            ends_pattern = phase == len(pattern) - 1
            (last_repeat,) = nested_loops(m, [repeats], step & ends_pattern, "repeat")
            ends_plan |= ends_pattern & ~last_repeat
        with m.If(step):
            m.d.sync += phase.eq(Mux(ends_plan, 0, phase + 1))

        width = len(self.i0.payload)
        recent = Signal(max(width, reaches[-1] * self._bits), reset_less=True)
        picked = Signal.like(pick, reset_less=True)
        # The sender may be far away, so the enable of these many bits does not wait for `valid`.
        with m.If(self.i0.ready):
            m.d.sync += recent[-width:].eq(self.i0.payload)
            if len(recent) > width:
                newest_counts = Signal()
                m.d.sync += newest_counts.eq(self.i0.valid)
                with m.If(newest_counts):
                    m.d.sync += recent[:-width].eq(recent[width:])
        with m.If(free):
            m.d.sync += [self.o0.valid.eq(step & gives), picked.eq(pick)]
        with m.Switch(picked):
            for index, reach in enumerate(reaches):
                with m.Case(index) if index < len(reaches) - 1 else m.Default():
                    m.d.comb += self.o0.payload.eq(recent[len(recent) - reach * self._bits :])
        return m
