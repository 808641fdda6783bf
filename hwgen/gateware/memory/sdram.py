"""A controller for SDR SDRAM that is written and read in order."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.registers import named, register

# In cycles, enough for speed grade 7 at up to 133 MHz.
_POWER_UP = 27_000
_PRECHARGE, _ACTIVATE, _REFRESH, _SET_MODE, _LEAST_OPEN = 3, 3, 9, 3, 6
_CAS_LATENCY = 3
_FIRST_REFRESHES = 8
_ALL_BANKS = 1 << 10
READ_LATENCY = _CAS_LATENCY + 3
"""The command's register, and one in the pins each way."""


class Command(IntEnum):
    """The levels of ras_n, cas_n and we_n, from the highest bit."""

    SET_MODE = 0
    REFRESH = 1
    PRECHARGE = 2
    ACTIVATE = 3
    WRITE = 4
    READ = 5
    NOTHING = 7


@dataclass(frozen=True)
class SdramSpec:
    """A refresh is due every `refresh_cycles`."""

    data_bits: int
    row_bits: int
    column_bits: int
    refresh_cycles: int

    @property
    def size(self) -> int:
        """In bytes."""
        return self.data_bits // 8 << 2 + self.row_bits + self.column_bits

    @property
    def efficiency(self) -> float:
        """The share of the cycles of a long read that carry data."""
        row = 1 << self.column_bits
        return row / (row + _PRECHARGE + _ACTIVATE) * (1 - _REFRESH / self.refresh_cycles)

    @property
    def pins(self) -> wiring.Signature:
        return wiring.Signature(
            {
                "command": Out(3, init=Command.NOTHING),
                "bank": Out(2),
                "address": Out(self.row_bits),
                "masked": Out(1, init=1),
                "drives": Out(1),
                "written": Out(self.data_bits),
                "read": In(self.data_bits),
            }
        )


class _Pins(Protocol):
    command: Signal
    bank: Signal
    address: Signal
    masked: Signal
    drives: Signal
    written: Signal
    read: Signal


class _Returns(Component):
    """Say when the data of a read is on the pins."""

    asked: Signal  # in
    arrives: Signal  # out

    def __init__(self) -> None:
        super().__init__({"asked": In(1), "arrives": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, on_the_way = Module(), Signal(READ_LATENCY)
        m.d.sync += on_the_way.eq(Cat(self.asked, on_the_way))
        m.d.comb += self.arrives.eq(on_the_way[-1])
        return m


class SdramController(Component):
    """Start the chip, keep it refreshed, and move one word per cycle at rising addresses.

    A row stays open until its end. Refreshes wait for that, or for a pause. Each of the `pins`
    must pass through one more register, in the FPGA's I/O cell.
    """

    rewind: Signal  # in: go back to address 0, and forget the reads on their way
    i: stream.Interface  # in: words to write
    wants: Signal  # in: read a word. Low while writing, and a rewind lies between the two
    arrives: Signal  # out: `pins.read` holds the next word that was read
    pins: _Pins  # out

    def __init__(self, spec: SdramSpec) -> None:
        self._spec = spec
        ports = {"rewind": In(1), "i": In(stream.Signature(spec.data_bits)), "wants": In(1)}
        super().__init__({**ports, "arrives": Out(1), "pins": Out(spec.pins)})

    def elaborate(self, platform: object) -> Module:
        m, spec, pins = Module(), self._spec, self.pins
        returns = _Returns()
        m.submodules.returns = ResetInserter(self.rewind)(returns)
        m.d.comb += self.arrives.eq(returns.arrives)

        # Timers count down to -1, so that their sign says when they are over.
        power_up = Signal(range(-1, _POWER_UP + 1), init=_POWER_UP)
        until_refresh = Signal(range(-1, spec.refresh_cycles), init=spec.refresh_cycles - 2)
        owed = Signal(range(-1, 2 * _FIRST_REFRESHES), init=_FIRST_REFRESHES - 1)
        refreshed = Signal()
        with m.If(~power_up[-1]):
            m.d.sync += power_up.eq(power_up - 1)
        with m.Elif(until_refresh[-1]):
            m.d.sync += until_refresh.eq(until_refresh.init)
        with m.Else():
            m.d.sync += until_refresh.eq(until_refresh - 1)
        m.d.sync += [owed.eq(owed + until_refresh[-1] - refreshed), refreshed.eq(0)]
        owes = ~owed[-1]

        # A one in each of these shifts out after as many cycles as the chip needs.
        busy = Signal(_REFRESH - 1)
        must_stay_open = Signal(_LEAST_OPEN - 1)
        m.d.sync += [busy.eq(busy >> 1), must_stay_open.eq(must_stay_open >> 1)]

        def issue(command: Command, cycles: int) -> None:
            m.d.sync += [pins.command.eq(command), busy.eq((1 << cycles - 1) - 1)]

        column = Signal(spec.column_bits)
        page = Signal(2 + spec.row_bits)
        ends_row = Signal()
        rewound = Signal()
        moves = Signal()
        asks = named(m, self.i.valid | self.wants, "asks")
        m.d.comb += [self.i.ready.eq(moves), returns.asked.eq(moves & ~self.i.valid)]
        m.d.comb += pins.written.eq(register(m, self.i.payload, "written"))
        m.d.sync += [pins.command.eq(Command.NOTHING), pins.drives.eq(moves & self.i.valid)]
        with m.FSM():
            with m.State("POWER_UP"), m.If(power_up[-1]):
                m.next = "CLOSE"
            with m.State("CLOSE"):
                m.d.sync += pins.address.eq(_ALL_BANKS)
                with m.If(~must_stay_open[0]):
                    issue(Command.PRECHARGE, _PRECHARGE)
                    m.next = "CLOSED"
            with m.State("CLOSED"):
                m.d.sync += [pins.bank.eq(page), rewound.eq(0)]
                m.d.sync += pins.address.eq(Mux(pins.masked, _CAS_LATENCY << 4, page[2:]))
                with m.If(~busy[0]):
                    with m.If(owes):
                        issue(Command.REFRESH, _REFRESH)
                        m.d.sync += refreshed.eq(1)
                    with m.Elif(pins.masked):
                        issue(Command.SET_MODE, _SET_MODE)
                        m.d.sync += pins.masked.eq(0)
                    with m.Elif(asks):
                        issue(Command.ACTIVATE, _ACTIVATE)
                        m.d.sync += must_stay_open.eq(-1)
                        m.next = "OPEN"
            with m.State("OPEN"):
                m.d.sync += pins.address.eq(column)
                with m.If(rewound | (owes & ~asks)):
                    m.next = "CLOSE"
                with m.Elif(asks & ~busy[0]):
                    m.d.comb += moves.eq(1)
                    m.d.sync += pins.command.eq(Mux(self.i.valid, Command.WRITE, Command.READ))
                    with m.If(self.i.valid):
                        m.d.sync += must_stay_open[0].eq(1)
                    with m.If(ends_row):
                        m.next = "CLOSE"
        with m.If(moves):
            m.d.sync += [column.eq(column + 1), ends_row.eq(column == (1 << len(column)) - 2)]
        next_page = Signal()
        m.d.sync += next_page.eq(moves & ends_row)
        with m.If(next_page):
            m.d.sync += page.eq(page + 1)
        with m.If(self.rewind):
            m.d.sync += [signal.eq(0) for signal in (column, page, ends_row, next_page)]
            m.d.sync += rewound.eq(1)
        return m
