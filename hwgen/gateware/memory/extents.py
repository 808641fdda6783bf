"""Reads an image that is stored without its repeats.

Bands of rows repeat their layers' weights. A packed image is a list of extents, and then the words
that they name. An entry has 8 bytes: the length in words in three, `PACKED`, and in three more the
flash address in words. Where an entry has `PACKED`, a plain image has 0 and an erased flash 255.
"""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.memory.flash import FlashReader, FlashSpec
from hwgen.gateware.registers import named

PACKED = 0xA5
_WORD_BYTES, _WORD_ADDRESS_BITS = 8, 21


class ExtentReader(Component):
    """Give the bytes of the image in a flash, whether it is plain or packed."""

    rewind: Signal  # in: start again. Not before the first byte has come
    o: stream.Interface  # out
    pins: wiring.PureInterface  # out

    def __init__(self, *, spec: FlashSpec) -> None:
        self._spec = spec
        super().__init__({"rewind": In(1), "o": Out(stream.Signature(8)), "pins": Out(spec.pins)})

    def elaborate(self, platform: object) -> Module:
        m, first = Module(), self._spec.address // _WORD_BYTES
        m.submodules.reader = reader = FlashReader(
            spec=self._spec, width=8, seeks=True, block_bits=_WORD_ADDRESS_BITS
        )
        wiring.connect(m, reader.pins, wiring.flipped(self.pins))
        entry = Signal(8 * _WORD_BYTES, reset_less=True)
        next_entry = Signal(_WORD_ADDRESS_BITS, init=first)
        left = Signal(_WORD_ADDRESS_BITS, reset_less=True)
        byte = Signal(range(_WORD_BYTES))
        copying = Signal()
        is_packed = Signal()
        word_ended = Signal()
        seeking = Signal()
        address = Signal(_WORD_ADDRESS_BITS, init=first)
        listens = named(m, ~word_ended & ~seeking, "listens")
        m.d.comb += [
            reader.block.eq(address),
            reader.rewind.eq(seeking),
            reader.o.ready.eq(listens & (self.o.ready | ~copying)),
            self.o.valid.eq(reader.o.valid & listens & copying),
            self.o.payload.eq(reader.o.payload),
        ]
        m.d.sync += [word_ended.eq(0), seeking.eq(0)]
        with m.If(reader.o.valid & reader.o.ready):
            m.d.sync += [byte.eq(byte + 1), word_ended.eq(byte.all())]
            m.d.sync += entry.eq(Cat(entry[8:], reader.o.payload))
        with m.If(word_ended & ~copying):
            packed = named(m, entry[24:32] == PACKED, "packed_entry")
            m.d.sync += [copying.eq(1), seeking.eq(1), is_packed.eq(packed), left.eq(entry)]
            m.d.sync += [address.eq(Mux(packed, entry[32:], first)), next_entry.eq(next_entry + 1)]
        with m.Elif(word_ended):
            m.d.sync += left.eq(left - 1)
            with m.If(is_packed & (left == 1)):
                m.d.sync += [copying.eq(0), seeking.eq(1), address.eq(next_entry)]
        with m.If(self.rewind):
            m.d.sync += [copying.eq(0), seeking.eq(1), word_ended.eq(0), byte.eq(0)]
            m.d.sync += [address.eq(first), next_entry.eq(first)]
        return m
