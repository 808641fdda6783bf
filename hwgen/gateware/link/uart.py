"""A UART with 8 data bits, no parity and one stop bit, each `bit_cycles` long."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component

BYTE_PORTS = {"byte": Out(8), "arrives": Out(1), "i": In(stream.Signature(8))}


class Uart(Component):
    """Pulse `arrives` in the middle of each good stop bit, and send bytes with no gap between."""

    bit_cycles: Signal  # in: the cycles of one bit
    uart_rx: Signal  # in: from the pin
    uart_tx: Signal  # out: to the pin
    byte: Signal  # out: what came; it holds for one more bit
    arrives: Signal  # out
    i: stream.Interface  # in: the bytes to send

    def __init__(self, *, timer_bits: int) -> None:
        self.pins = {
            "bit_cycles": In(timer_bits),
            "uart_rx": In(1, init=1),
            "uart_tx": Out(1, init=1),
        }
        super().__init__({**self.pins, **BYTE_PORTS})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._receive(m)
        self._send(m)
        return m

    def _receive(self, m: Module) -> None:
        level = Signal(init=1)
        active = Signal()
        middle = Signal()
        bit = Signal(range(10), reset_less=True)
        m.submodules.synchronizer = FFSynchronizer(self.uart_rx, level, init=1)
        # The count starts at the start bit's edge, and is halfway in the middle of each bit.
        timer = Signal(len(self.bit_cycles), reset_less=True)
        wraps = Signal(reset_less=True)
        m.d.sync += [
            timer.eq(Mux(wraps | ~active, 2, timer + 1)),
            wraps.eq(active & (timer == self.bit_cycles)),
            middle.eq(active & (timer == self.bit_cycles >> 1)),
            self.arrives.eq(0),
        ]
        with m.If(~active):
            m.d.sync += [active.eq(~level), bit.eq(0)]
        with m.Elif(middle):
            m.d.sync += bit.eq(bit + 1)
            with m.If(bit[0] & bit[3]):  # the stop bit
                m.d.sync += [active.eq(0), self.arrives.eq(level)]
            with m.Else():
                m.d.sync += self.byte.eq(Cat(self.byte[1:], level))
            with m.If((bit == 0) & level):  # a glitch, not a start bit
                m.d.sync += active.eq(0)

    def _send(self, m: Module) -> None:
        timer = Signal(len(self.bit_cycles), name="send_timer", reset_less=True)
        tick = Signal(init=1)
        m.d.sync += [timer.eq(Mux(tick, 2, timer + 1)), tick.eq(~tick & (timer == self.bit_cycles))]
        bits = Signal(10, reset_less=True)
        sending = Signal()
        m.d.comb += self.i.ready.eq(~sending)
        with m.If(~sending):
            m.d.sync += [bits.eq(Cat(0, self.i.payload, 1)), sending.eq(self.i.valid)]
        with m.Elif(tick):
            m.d.sync += [self.uart_tx.eq(bits[0]), bits.eq(bits >> 1), sending.eq(bits[1:].any())]
