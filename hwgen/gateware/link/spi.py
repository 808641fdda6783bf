"""An SPI peripheral in mode 0, highest bit first, which samples its pins with the core's clock."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.link.protocol import FLAG
from hwgen.gateware.link.uart import BYTE_PORTS
from hwgen.gateware.registers import named, register


class Spi(Component):
    """Exchange a byte with the host for every 8 clocks. With nothing to send, it sends flags.

    `spi_miso` changes 2 to 3 cycles after the rising edge on which the host has read it, and not
    at the falling edge. That leaves the bit most of a period to reach the host.
    """

    spi_sck: Signal  # in: high and low for at least 2 cycles each
    spi_mosi: Signal  # in
    spi_cs_n: Signal  # in: high between any two bytes, or never
    spi_miso: Signal  # out
    byte: Signal  # out: what came; it holds for one more bit
    arrives: Signal  # out
    i: stream.Interface  # in: the bytes to send

    def __init__(self) -> None:
        inputs = {"spi_sck": In(1), "spi_mosi": In(1), "spi_cs_n": In(1, init=1)}
        self.pins = {**inputs, "spi_miso": Out(1)}
        super().__init__({**self.pins, **BYTE_PORTS})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        clock, level, ignored = Signal(name="clock"), Signal(name="level"), Signal(name="ignored")
        m.submodules.synchronizer = FFSynchronizer(
            Cat(self.spi_sck, self.spi_mosi, self.spi_cs_n), Cat(clock, level, ignored), init=0b100
        )
        rises = named(m, clock & ~register(m, clock, "was_high") & ~ignored, "rises")
        bit = Signal(3)
        ends = Signal()
        leaving = Signal(8, init=FLAG)
        m.d.comb += [self.spi_miso.eq(leaving[-1]), self.i.ready.eq(rises & ends)]
        m.d.sync += [ends.eq(bit == 7), self.arrives.eq(rises & ends)]
        with m.If(rises):
            following = Mux(self.i.valid, self.i.payload, FLAG)
            m.d.sync += [bit.eq(bit + 1), self.byte.eq(Cat(level, self.byte))]
            m.d.sync += leaving.eq(Mux(ends, following, leaving << 1))
        with m.If(ignored):
            m.d.sync += bit.eq(0)
        return m
