"""Packets on a line: bytes between flags, with the flag and the escape byte escaped."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.link.protocol import (
    ABORT_ESCAPES,
    ESCAPE,
    ESCAPE_FLIP,
    FLAG,
    QUEUED_BYTE_CYCLES,
)
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import pulse_chain, register

TOKEN = StructLayout({"data": 8, "control": 1})
"""A packet's byte or, with `control`, a flag or the end of a chunk."""
FLAG_BIT = 6
"""Set in a flag and in what stands for an escaped byte, and clear in the end of a chunk."""


class Unframer(Component):
    """Turn the line's bytes into tokens. Of several flags in a row, only the first counts."""

    byte: Signal  # in: it holds for 3 more cycles
    arrives: Signal  # in
    token: View  # out: it holds for as long as `byte`
    valid: Signal  # out
    abort: Signal  # out: a pulse

    def __init__(self) -> None:
        line = {"byte": In(8), "arrives": In(1)}
        super().__init__({**line, "token": Out(TOKEN), "valid": Out(1), "abort": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_flag = register(m, self.byte == FLAG, "is_flag")
        is_escape = register(m, self.byte == ESCAPE, "is_escape")
        examined = pulse_chain(m, self.arrives, 1, "examined")[-1]
        escapes = Signal(ABORT_ESCAPES - 1)
        after_flag = Signal()
        flip = Signal(reset_less=True)
        control = Signal(reset_less=True)
        m.d.comb += self.token.eq(Cat(self.byte ^ Mux(flip, ESCAPE_FLIP, 0), control))
        m.d.sync += [
            self.valid.eq(examined & ~is_escape & ~(is_flag & after_flag)),
            self.abort.eq(examined & is_escape & escapes.all()),
        ]
        with m.If(examined):
            m.d.sync += [
                escapes.eq(Mux(is_escape, Cat(1, escapes), 0)),
                after_flag.eq(is_flag),
                flip.eq(escapes[0]),
                control.eq(is_flag | (escapes[0] & ~self.byte[FLAG_BIT])),
            ]
        return m


class TokenQueue(Component):
    """Keep the requests that the host sends ahead. The host never sends more than fit.

    If it did, the packets' checksums or their sequence numbers would show it.
    """

    arriving: Signal  # in: a token
    push: Signal  # in
    wanted: Signal  # in: a token may come in the next cycle
    token: Signal  # out
    valid: Signal  # out: a pulse, at most every `QUEUED_BYTE_CYCLES`

    def __init__(self, *, words: int) -> None:
        self._words = words
        inputs = {"arriving": In(TOKEN.size), "push": In(1), "wanted": In(1)}
        super().__init__({**inputs, "token": Out(TOKEN.size), "valid": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.store = store = buffer_memory(
            width=TOKEN.size, words=self._words, style="auto"
        )
        write, read = store.write_port(), store.read_port()
        pushed = Signal(range(self._words))
        fetched = Signal(range(self._words))
        waiting = Signal()
        m.d.comb += [write.addr.eq(pushed), write.data.eq(self.arriving), write.en.eq(self.push)]
        m.d.comb += [read.addr.eq(fetched), self.token.eq(register(m, read.data, "oldest"))]
        recent = Cat(pulse_chain(m, self.valid, QUEUED_BYTE_CYCLES - 2, "gave")).any()
        m.d.sync += [waiting.eq(pushed != fetched), self.valid.eq(waiting & self.wanted & ~recent)]
        with m.If(self.push):
            m.d.sync += pushed.eq(pushed + 1)
        with m.If(self.valid):
            m.d.sync += fetched.eq(fetched + 1)
        return m


class Framer(Component):
    """Send `data`, or a flag if `flag`. Both hold while `valid`, which `sent` or the user ends."""

    data: Signal  # in
    flag: Signal  # in
    valid: Signal  # in
    sent: Signal  # out: the line has taken all of it
    o: stream.Interface  # out: the line's bytes

    def __init__(self) -> None:
        inputs = {"data": In(8), "flag": In(1), "valid": In(1)}
        super().__init__({**inputs, "sent": Out(1), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        reserved = register(m, ~self.flag & self.data.matches(FLAG, ESCAPE), "reserved")
        escaped = Signal()
        escape = reserved & ~escaped
        plain = self.data ^ Mux(escaped, ESCAPE_FLIP, 0)
        moves = self.o.valid & self.o.ready
        m.d.comb += self.o.payload.eq(Mux(self.flag, FLAG, Mux(escape, ESCAPE, plain)))
        m.d.sync += [
            self.sent.eq(moves & ~escape),
            self.o.valid.eq(self.valid & ~moves & ~self.sent),
            escaped.eq(self.valid & (escaped | moves) & ~self.sent),
        ]
        return m
