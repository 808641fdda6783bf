"""Reads an SPI flash in order."""

from dataclasses import dataclass
from typing import Protocol

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.registers import named

SEEK_BYTES = 512
_WAKE = [0xAB]
_ENABLE_QUAD = [[0x50], [0x31, 0x02]]
"""Until the power goes, so the flash's stored settings stay as they are."""

_READ_DUAL, _READ_QUAD = 0x3B, 0x6B
_ADDRESS_BITS, _BLOCK_BITS = 24, 15
_WAKE_BITS = 10
_GAP = _DUMMY = 8


@dataclass(frozen=True)
class FlashSpec:
    """The image lies at `address`, and has at most `room` bytes.

    A period of the flash's clock takes `pace` cycles. At a pace of 1, four bits come in each. That
    takes a flash with Winbond's commands, and a clock pin that falls and rises within a cycle.
    Otherwise two bits come, which any flash and any pin can do.
    """

    address: int
    room: int
    pace: int

    @property
    def quad(self) -> bool:
        return self.pace == 1

    @property
    def lanes(self) -> int:
        return 4 if self.quad else 2

    @property
    def pins(self) -> wiring.Signature:
        levels = {"cs_n": Out(1, init=1), "clock": Out(1, init=1)}
        data = {"drives": Out(1), "written": Out(1), "read": In(self.lanes)}
        return wiring.Signature(levels | data)


class _Pins(Protocol):
    cs_n: Signal
    clock: Signal
    drives: Signal
    written: Signal
    read: Signal


class FlashReader(Component):
    """Wake the flash, and give its contents in words of `width` bits, lowest byte first.

    The clock rests high (SPI mode 3), and stops while `o` waits. Each of the `pins` must pass
    through one more register. With `quad`, the clock pin is high in the second half of any cycle.
    """

    rewind: Signal  # in: start again. Not before the first word has come
    block: Signal  # in, if it `seeks`: the high bits of the address at which to start
    o: stream.Interface  # out
    pins: _Pins  # out

    def __init__(
        self, *, spec: FlashSpec, width: int, seeks: bool = False, block_bits: int = _BLOCK_BITS
    ) -> None:
        if width // spec.lanes * spec.pace < spec.pace + 3:
            raise ValueError("a word must take longer than the way to the flash and back")
        self._spec, self._seeks = spec, seeks
        block = {"block": In(block_bits)} if seeks else {}
        super().__init__(
            {"rewind": In(1), **block, "o": Out(stream.Signature(width)), "pins": Out(spec.pins)}
        )

    def elaborate(self, platform: object) -> Module:
        m, spec, pins = Module(), self._spec, self.pins
        phase = Signal(spec.pace, init=1)
        m.d.sync += phase.eq(phase.rotate_left(1))
        reading = Signal()
        pulses = self._send_commands(m, phase[0], reading)

        # A word is begun only if the one before it will have somewhere to go.
        width = len(self.o.payload)
        place = Signal(range(width // spec.lanes))
        free = named(m, ~self.o.valid | self.o.ready, "free")
        fetches = named(m, reading & phase[0] & (free | (place != 0)), "fetches")
        with m.If(phase[0]):
            m.d.sync += pins.clock.eq(~(pulses | fetches))
        with m.Elif(phase[spec.pace // 2]):
            m.d.sync += pins.clock.eq(1)
        fetched, ended = Signal(spec.pace + 2), Signal(spec.pace + 2)
        m.d.sync += [fetched.eq(Cat(fetches, fetched)), place.eq(place + fetches)]
        m.d.sync += ended.eq(Cat(fetches & place.all(), ended))

        gathered = Signal(width, reset_less=True)
        word = Signal(width, reset_less=True)
        full = Signal()
        m.d.comb += self.o.payload.eq(word)
        with m.If(fetched[-1]):
            m.d.sync += gathered.eq(Cat(pins.read, gathered))
        with m.If(free):
            in_order = (gathered.word_select(byte, 8) for byte in reversed(range(width // 8)))
            m.d.sync += [word.eq(Cat(in_order)), self.o.valid.eq(full), full.eq(0)]
        with m.If(ended[-1]):
            m.d.sync += full.eq(1)
        with m.If(self.rewind):
            m.d.sync += [s.eq(0) for s in (reading, place, fetched, ended, full, self.o.valid)]
        return m

    def _send_commands(self, m: Module, tick: Signal, reading: Signal) -> Signal:
        """Raises `reading` when the data comes next. Returns whether the clock pulses."""
        spec, pins = self._spec, self.pins
        read = [
            _READ_QUAD if spec.quad else _READ_DUAL,
            *(0 if self._seeks else spec.address).to_bytes(3),
        ]
        # For each step: whether the flash is selected, the clock pulses, we drive, and the bit.
        script: list[tuple[int, ...]] = []
        for command in [_WAKE, *_ENABLE_QUAD * spec.quad, read]:
            last_gap = len(script)
            script += [(0, 0, 0, 0)] * (_GAP - 1) + [(1, 0, 1, 0)]
            script += [(1, 1, 1, int(bit)) for byte in command for bit in f"{byte:08b}"]
        script += [(1, 1, 0, 0)] * _DUMMY

        step = Signal(range(len(script)))
        selects, pulses, drives, written = (
            named(m, Const(int("".join(map(str, bits)), 2), len(script)).bit_select(step, 1), name)
            for name, bits in zip(
                ("selects", "pulses", "drives", "written"),
                zip(*reversed(script), strict=True),
                strict=True,
            )
        )
        if self._seeks:
            first = len(script) - _DUMMY - _ADDRESS_BITS
            given = Cat(Const(0, first), self.block[::-1]).bit_select(step, 1)
            written = named(m, written | given, "with_block")
        waking = Signal(_WAKE_BITS + 1)
        asleep = named(m, step[(_GAP + 8).bit_length() - 1] & ~waking[-1], "asleep")
        with m.If(tick & ~reading):
            m.d.sync += [pins.cs_n.eq(~selects), pins.drives.eq(drives), pins.written.eq(written)]
            with m.If(asleep):
                m.d.sync += waking.eq(waking + 1)
            with m.Else():
                m.d.sync += [step.eq(step + 1), reading.eq(step == len(script) - 1)]
        with m.If(self.rewind):
            m.d.sync += step.eq(last_gap)
        return named(m, pulses & ~reading, "sends")
